// Keeps the console's pages fresh, and sends their forms to the API. It builds no markup from
// data: all that is shown was rendered, and made inert, by the server.

/** @typedef {Record<string, unknown>} Fields */
/**
 * @typedef {object} Answer What the API said; which fields it has depends on the route.
 * @property {string} [message]
 * @property {boolean} [ok]
 * @property {string} [token]
 * @property {string} [location] Where the browser goes next.
 */

const API = "/api/v1";
/** After the page moves by itself, a click is ignored for this long: it was aimed at something else. */
const SETTLE_MS = 500;
const HIDDEN_TAB_MS = 15_000;
const RETURN_WITHIN_MS = 15 * 60_000;
const HIDDEN = /[\p{C}\p{Default_Ignorable_Code_Point}\p{Z}\u2800]/gu;

/** Each live element's markup when it came from the server. @type {WeakMap<Element, string>} */
const served = new WeakMap();

/** @type {(selector: string, root?: ParentNode) => HTMLElement[]} */
const all = (selector, root = document) => Array.from(root.querySelectorAll(selector));
/** @type {(ms: number) => Promise<void>} */
const sleep = (ms) => new Promise((resolve) => setTimeout(resolve, ms));

/** @type {(text: string, tone: "good" | "bad" | "warn") => HTMLElement} */
function toast(text, tone) {
  const [note, words, close] = ["div", "span", "button"].map((tag) => document.createElement(tag));
  note.className = `notice ${tone}`;
  const spelled = text.replace(HIDDEN, (found) =>
    " \n".includes(found) ? found : `\\u{${found.codePointAt(0)?.toString(16)}}`,
  );
  words.textContent = spelled.charAt(0).toUpperCase() + spelled.slice(1);
  close.textContent = "×";
  close.ariaLabel = "Dismiss";
  close.onclick = () => note.remove();
  note.append(words, close);
  document.getElementById("toasts")?.append(note);
  if (tone === "good") setTimeout(() => note.remove(), 6000);
  return note;
}

/** @param {Element} element */
function remember(element) {
  for (const each of [element, ...element.querySelectorAll("*")]) {
    if (each.id || each.parentElement?.matches("[data-live], [data-list]")) {
      served.set(each, each.outerHTML);
    }
  }
}

/**
 * Makes the children of `current` those of `fresh`. What has not changed is left alone, with its
 * focus and whatever was typed into it.
 * @param {Element} current
 * @param {Element} fresh
 */
function patch(current, fresh) {
  const unclaimed = new Set(current.children);
  const wanted = Array.from(fresh.children, (child) => {
    const markup = child.outerHTML;
    const list = child.hasAttribute("data-list");
    const kept = [...unclaimed].find((old) => (list ? old.id === child.id : served.get(old) === markup));
    if (!kept) {
      remember(child);
      return child;
    }
    unclaimed.delete(kept);
    if (list) patch(kept, child);
    return kept;
  });
  unclaimed.forEach((old) => old.remove());
  wanted.forEach((child, place) => {
    if (current.children[place] !== child) current.insertBefore(child, current.children[place] ?? null);
  });
}

/** What each button would do, and where it is. */
const buttons = () =>
  all("form[data-api]")
    .filter((form) => form.checkVisibility())
    .map((form) => `${form.getBoundingClientRect().top} ${form.outerHTML}`);

let settledAt = 0;
let refreshes = 0;

async function refresh() {
  const turn = ++refreshes;
  const response = await fetch(location.href);
  if (response.status === 401) return location.reload();
  if (!response.ok) return;
  const fresh = new DOMParser().parseFromString(await response.text(), "text/html");
  if (turn !== refreshes) return;
  const [before, focused] = [buttons(), document.activeElement];
  for (const region of all("[data-live]")) {
    const replacement = fresh.getElementById(region.id);
    if (replacement) patch(region, replacement);
  }
  const after = new Set(buttons());
  if (before.some((button) => !after.has(button))) {
    settledAt = Date.now() + SETTLE_MS;
    document.body.classList.add("settling");
    setTimeout(() => document.body.classList.toggle("settling", Date.now() < settledAt), SETTLE_MS + 20);
  }
  // Never on to another button, where a second press would decide something else.
  if (focused && !focused.isConnected) document.getElementById("main")?.focus({ preventScroll: true });
  decorate();
}

/** @type {[Intl.RelativeTimeFormatUnit, number][]} */
const UNITS = [["day", 86_400], ["hour", 3600], ["minute", 60]];
const relative = new Intl.RelativeTimeFormat("en", { style: "short" });

function decorate() {
  for (const time of document.querySelectorAll("time[datetime]")) {
    const moment = new Date(time.getAttribute("datetime") ?? "");
    const seconds = (moment.getTime() - Date.now()) / 1000;
    const [unit, size] = UNITS.find(([, size]) => Math.abs(seconds) >= size) ?? [];
    const near = seconds > 5 ? "within a minute" : "just now";
    time.textContent = unit && size ? relative.format(Math.round(seconds / size), unit) : near;
    time.setAttribute("title", moment.toLocaleString());
  }
  const open = document.getElementById("open")?.textContent;
  document.title = (open ? `(${open}) ` : "") + document.title.replace(/^\(\d+\) /, "");
}

/** A hidden tab asks only now and then, since a browser has few connections to spare. */
async function follow() {
  let stamp = "";
  /** @type {HTMLElement | undefined} */
  let warning;
  let wake = () => undefined;
  document.addEventListener("visibilitychange", () => wake());
  for (;;) {
    const { signal } = (() => {
      const controller = new AbortController();
      wake = () => void controller.abort();
      return controller;
    })();
    try {
      const known = document.hidden || warning ? "" : stamp;
      const response = await fetch(`${API}/changes?stamp=${known}`, { signal });
      if (response.status === 401) return location.reload();
      if (!response.ok) throw new Error(response.statusText);
      stamp = (await response.json()).stamp;
      await refresh();
      warning?.remove();
      warning = undefined;
    } catch {
      if (signal.aborted) continue;
      warning ??= toast("Postern cannot be reached, so this page may be out of date.", "warn");
    }
    const woken = new Promise((resolve) => signal.addEventListener("abort", resolve));
    await Promise.race([woken, sleep(document.hidden ? HIDDEN_TAB_MS : warning ? 2000 : 150)]);
  }
}

/**
 * A form as JSON. A name such as `a.b` nests, an empty field is left out, and `data-type` says
 * that a value is `json` or a `list` with commas.
 * @param {HTMLFormElement} form
 */
function fields(form) {
  /** @type {Fields} */
  const body = {};
  for (const field of /** @type {HTMLInputElement[]} */ (all("[name]", form))) {
    if (field.value === "") continue;
    const [outer, inner] = field.name.split(".");
    const parent = inner ? /** @type {Fields} */ (body[outer] ??= {}) : body;
    parent[inner ?? outer] = value(field);
  }
  return body;
}

/** @param {HTMLInputElement} field */
function value(field) {
  if (field.type === "checkbox") return field.checked;
  if (field.type === "number") return field.valueAsNumber;
  if (field.dataset.type === "json") return JSON.parse(field.value);
  if (field.dataset.type === "list") return field.value.split(",").map((item) => item.trim());
  return field.value;
}

/** @param {HTMLFormElement} form */
async function send(form) {
  const { api, method = "POST", done, reveal } = form.dataset;
  const response = await fetch(API + api, {
    method,
    headers: { "content-type": "application/json", "postern-key": localStorage.getItem("key") ?? "" },
    body: JSON.stringify(fields(form)),
  });
  /** @type {Answer} */
  const answer = await response.json();
  const message = answer.message ?? done;
  if (message) toast(message, response.ok && answer.ok !== false ? "good" : "bad");
  if (!response.ok) return;
  if (answer.location) return location.assign(answer.location);
  form.reset();
  const place = reveal && document.getElementById(reveal);
  if (place) {
    place.hidden = false;
    all("pre", place).forEach((secret) => (secret.textContent = answer.token ?? ""));
  }
}

document.addEventListener("submit", async (event) => {
  const form = event.target;
  if (!(form instanceof HTMLFormElement) || !form.dataset.api) return;
  event.preventDefault();
  if (form.ariaBusy) return;
  form.ariaBusy = "true";
  try {
    await send(form);
    await refresh();
  } catch {
    toast("No answer came from Postern. Look at the page again before you repeat this.", "bad");
  } finally {
    form.ariaBusy = null;
  }
});

// A button with aria-controls opens that panel, and closes those of its neighbours.
document.addEventListener("click", ({ target }) => {
  const pressed = target instanceof Element && target.closest("button[aria-controls]");
  if (!pressed || !pressed.parentElement) return;
  for (const button of all("button[aria-controls]", pressed.parentElement)) {
    const open = button === pressed && button.ariaExpanded !== "true";
    const panel = document.getElementById(button.getAttribute("aria-controls") ?? "");
    if (!panel) continue;
    button.ariaExpanded = String(open);
    panel.hidden = !open;
    if (open) all("input:not([type=hidden]), select", panel)[0]?.focus();
  }
});

document.addEventListener("change", ({ target }) => {
  if (target instanceof HTMLSelectElement && target.form?.role === "search") target.form.requestSubmit();
});

// j and k move between proposals, and / goes to the search. No single key decides anything.
document.addEventListener("keydown", (event) => {
  const focused = document.activeElement;
  if (event.ctrlKey || event.metaKey || event.altKey || focused?.matches("input, select, textarea")) return;
  if (event.key === "/") {
    event.preventDefault();
    all("input[type=search]")[0]?.focus();
  } else if (event.key === "j" || event.key === "k") {
    const cards = all(".proposal");
    const here = cards.findIndex((card) => card.contains(focused));
    const next = cards[Math.max(0, here + (event.key === "j" ? 1 : -1))];
    next?.focus({ preventScroll: true });
    next?.scrollIntoView();
  }
});

/** Where the reader was going when they were asked to sign in. */
function destination() {
  const { path = "/", at = 0 } = JSON.parse(localStorage.getItem("next") ?? "{}");
  localStorage.removeItem("next");
  const wanted = new URL(path, location.origin);
  return wanted.origin === location.origin && Date.now() - at < RETURN_WITHIN_MS ? wanted.href : "/";
}

const { key, next } = all("main")[0].dataset;
if (key) {
  const wanted = destination();
  localStorage.setItem("key", key);
  location.replace(wanted);
} else if (next) {
  localStorage.setItem("next", JSON.stringify({ path: next, at: Date.now() }));
  addEventListener("storage", (event) => event.key === "key" && location.reload());
} else if (document.getElementById("main")) {
  all("[data-live]").forEach(remember);
  const [navigation, current] = all("#navigation, #navigation [aria-current]");
  if (current) navigation.scrollLeft = current.offsetLeft - navigation.clientWidth / 3;
  decorate();
  void follow();
  // Calls do not move the stamp, so a page that shows them asks by the clock.
  setInterval(() => !document.hidden && all("[data-poll]").length > 0 && refresh().catch(() => undefined), 2000);
}
