//! All that one kind of caller can reach at one endpoint, compiled: a call costs one look-up, and
//! the answer to `tools/list` is already written.

use std::hash::{DefaultHasher, Hash, Hasher};
use std::sync::{Arc, OnceLock};
use std::time::SystemTime;

use foldhash::HashMap;
use parking_lot::Mutex;
use tokio::sync::watch;

use super::upstreams::{Stock, Upstream};
use super::{Endpoint, Gate, Visit, names, results};
use crate::ledger::Run;
use crate::policy::{self, Policy, Scope, ToolView, View};
use crate::redact::{Redact, Redacted};
use crate::upstream::{Failure, Hello, Link, Outgoing};
use crate::wire::routing::ParamHeaders;
use crate::wire::{Builder, Era, Json, Object, Version};

/// One server's part of a menu.
pub struct Section {
    pub settings: Arc<policy::Server>,
    /// What precedes its names at this endpoint.
    pub prefix: String,
    /// `None` until its tools are known.
    pub view: Option<Arc<View>>,
    /// Why it cannot be reached just now.
    pub failure: Option<Failure>,
    pub(super) upstream: Arc<Upstream>,
    stock: Option<Arc<Stock>>,
}

impl Section {
    /// What it said of itself. `None` until it has been listed in this process.
    pub fn hello(&self) -> Option<&Hello> {
        Some(&self.stock.as_ref()?.catalog.as_ref()?.hello)
    }

    /// The visitor's link to it. Listing comes first, since that decides which child a run gets.
    pub(super) async fn link(&self, visit: &Visit, run: &Run) -> Result<Arc<Link>, Failure> {
        self.upstream.server.catalog().await?;
        Ok(self.listed_link(visit, run))
    }

    /// As [`Self::link`], for a server that is known to have been listed.
    pub(super) fn listed_link(&self, visit: &Visit, run: &Run) -> Arc<Link> {
        self.upstream.server.link(visit.owner(&run.id().into()))
    }

    pub(super) fn is_starting(&self) -> bool {
        self.hello().is_none() && self.failure.is_none()
    }
}

/// Where a name leads.
pub(super) struct Route {
    pub section: usize,
    /// The server's own name for the tool.
    pub tool: Redacted<String>,
    pub listed: bool,
    pub sending: OnceLock<Sending>,
}

/// What a tool's definition asks of whoever sends a call to it.
pub(super) struct Sending {
    pub headers: ParamHeaders,
    task_support: Option<String>,
}

impl Sending {
    pub fn of(tool: &ToolView) -> Self {
        let task_support = tool
            .live
            .get("execution")
            .and_then(|execution| execution.string("taskSupport"));
        Self {
            headers: ParamHeaders::of(&tool.live).unwrap_or_default(),
            task_support,
        }
    }

    pub fn outgoing(&self, params: Object, arguments: &Json, task_wished: bool) -> Outgoing {
        let as_task = matches!(
            (self.task_support.as_deref(), task_wished),
            (Some("required"), _) | (Some("optional"), true)
        );
        Outgoing {
            method: "tools/call".to_owned(),
            params,
            headers: self.headers.mirror(arguments),
            as_task,
        }
    }
}

pub struct Menu {
    pub policy: Arc<Policy>,
    pub sections: Vec<Section>,
    /// Tools that are left out because an earlier one has their name, each said in a sentence.
    pub clashes: Vec<String>,
    pub(super) routes: HashMap<String, Route>,
    /// Whether some listed tool can be held, which puts `postern_wait` on the list.
    pub(super) holds: bool,
    /// The listed names, in order.
    order: Vec<String>,
    /// For versions before 2025-11-25, for that one, and for the newer era.
    lists: [OnceLock<Redacted<Object>>; 3],
    mark: OnceLock<u64>,
    changed: watch::Receiver<()>,
}

#[derive(Default)]
pub(super) struct Menus(Mutex<HashMap<(Endpoint, Scope), Arc<Menu>>>);

impl Menus {
    pub fn clear(&self) {
        self.0.lock().clear();
    }
}

impl Gate {
    pub(super) async fn menu(&self, endpoint: &Endpoint, scope: Scope) -> Arc<Menu> {
        let key = (endpoint.clone(), scope);
        let last = self.menus.0.lock().get(&key).cloned();
        match last {
            Some(menu) if !menu.is_stale() => menu,
            last => Box::pin(self.compile(key, last)).await,
        }
    }

    /// The merged menu, once every server has been listed or has failed.
    pub async fn inventory(&self, scope: &Scope) -> Arc<Menu> {
        loop {
            let menu = self.menu(&Endpoint::All, scope.clone()).await;
            if !menu.sections.iter().any(Section::is_starting) {
                return menu;
            }
            menu.staled().await;
        }
    }

    async fn compile(&self, key: (Endpoint, Scope), last: Option<Arc<Menu>>) -> Arc<Menu> {
        let (endpoint, scope) = &key;
        let (changed, policy) = (self.changed.subscribe(), self.policy());
        let here = |name: &str| {
            !matches!(endpoint, Endpoint::One(only) if **only != *name)
                && policy.reaches(name, scope)
        };
        // All at once and before any wait, so that no server of a replaced policy is started.
        let reached = policy.servers().filter(|server| here(&server.name));
        let reached = reached.filter_map(|server| {
            Some((
                server.clone(),
                self.upstreams
                    .get(&policy, &server.name, scope.profile.as_deref())?,
            ))
        });

        let mut sections = Vec::new();
        for (settings, upstream) in reached.collect::<Vec<_>>() {
            let (stock, failure) = match upstream.stock().await {
                Ok(stock) => (stock, upstream.server.health().failure),
                Err(failure) => (None, Some(failure)),
            };
            // Another request may have compiled the same menu during the wait.
            let newest = self.menus.0.lock().get(&key).cloned().or(last.clone());
            let view = stock.as_ref().and_then(|stock| {
                let same = |old: &&Section| {
                    Arc::ptr_eq(&old.settings, &settings)
                        && old
                            .stock
                            .as_ref()
                            .is_some_and(|old| Arc::ptr_eq(old, stock))
                };
                let kept = newest
                    .iter()
                    .flat_map(|menu| &menu.sections)
                    .find(same)
                    .and_then(|old| old.view.clone());
                kept.or_else(|| {
                    policy
                        .view(&settings.name, &stock.listing, Some(&stock.pins), scope)
                        .map(Arc::new)
                })
            });
            let prefix = if *endpoint == Endpoint::All {
                settings.prefix.clone()
            } else {
                String::new()
            };
            sections.push(Section {
                settings,
                prefix,
                view,
                failure,
                upstream,
                stock,
            });
        }
        let menu = Arc::new(Menu::new(policy, sections, changed));
        for clash in menu.clashes.iter().filter(|clash| {
            last.as_ref()
                .is_none_or(|last| !last.clashes.contains(clash))
        }) {
            tracing::warn!("{clash}");
        }
        self.menus.0.lock().insert(key, menu.clone());
        menu
    }
}

impl Menu {
    fn new(policy: Arc<Policy>, sections: Vec<Section>, changed: watch::Receiver<()>) -> Self {
        let now = SystemTime::now();
        let views = || {
            sections
                .iter()
                .enumerate()
                .filter_map(|(index, section)| Some((index, section, section.view.as_deref()?)))
        };
        let holds = views().any(|(_, _, view)| view.listed(now).any(|tool| tool.may_hold));
        let (mut routes, mut order, mut clashes) =
            (HashMap::<String, Route>::default(), Vec::new(), Vec::new());
        let route = |section, tool: &ToolView, listed| Route {
            section,
            tool: tool.name.clone().redact(),
            listed,
            sending: OnceLock::new(),
        };
        for (index, section, view) in views() {
            let is_route = section.settings.route().is_some();
            let callable =
                |tool: &&ToolView| !is_route || policy::egress::Route::grants_leases(&tool.name);
            for tool in view.listed(now).filter(callable) {
                let name = names::merged(&section.prefix, &tool.name);
                let taken_by = match routes.get(&name) {
                    Some(first) => &sections[first.section].settings.name,
                    None if holds && name == results::WAIT_TOOL => "Postern itself",
                    None => {
                        routes.insert(name.clone(), route(index, tool, true));
                        order.push(name);
                        continue;
                    }
                };
                clashes.push(format!(
                    "{}/{} is left out: its name {name} is taken by {taken_by}",
                    section.settings.name, tool.name
                ));
            }
        }
        // A hidden tool has a route too, so that the record can say what was reached for and why not.
        for (index, section, view) in views() {
            for tool in view.tools() {
                routes
                    .entry(names::merged(&section.prefix, &tool.name))
                    .or_insert_with(|| route(index, tool, false));
            }
        }
        Self {
            policy,
            sections,
            clashes,
            routes,
            holds,
            order,
            lists: Default::default(),
            mark: OnceLock::new(),
            changed,
        }
    }

    pub(super) fn is_stale(&self) -> bool {
        self.changed.has_changed().unwrap_or(true)
    }

    pub(super) async fn staled(&self) {
        let _ = self.changed.clone().changed().await;
    }

    /// The one server that shows through unchanged, if the endpoint is no more than that.
    pub(super) fn sole(&self) -> Option<&Section> {
        match &self.sections[..] {
            [section] if section.prefix.is_empty() => Some(section),
            _ => None,
        }
    }

    /// The result of `tools/list`.
    pub(super) fn list(&self, version: Version) -> &Redacted<Object> {
        let form = usize::from(version >= Version::V2025_11_25)
            + usize::from(version.era() == Era::Modern);
        self.lists[form].get_or_init(|| {
            let down = self
                .sections
                .iter()
                .filter(|section| section.hello().is_none() || section.failure.is_some());
            let list = Builder::new().json("tools", &self.tools(version));
            list.maybe(
                "_meta",
                results::unavailable(down.map(|section| &*section.settings.name)).as_ref(),
            )
            .object()
            .redact()
        })
    }

    /// Differs between two menus when their lists of tools do.
    pub(super) fn mark(&self) -> u64 {
        *self.mark.get_or_init(|| {
            let mut hasher = DefaultHasher::new();
            self.tools(Version::V2025_11_25).hash(&mut hasher);
            hasher.finish()
        })
    }

    fn tools(&self, version: Version) -> Json {
        let shown = self.order.iter().filter_map(|name| {
            let route = self.routes.get(name)?;
            Some(shown(
                self.sections[route.section]
                    .view
                    .as_ref()?
                    .tool(&route.tool)?,
                name,
                version,
            ))
        });
        Json::array(shown.chain(self.holds.then(results::wait_tool)))
    }
}

fn shown(tool: &ToolView, name: &str, version: Version) -> Json {
    let mut definition = Object::of(tool.definition.clone()).unwrap_or_default();
    if name != tool.name {
        definition = definition.with("name", &Json::of(name));
    }
    // Before 2026-07-28 an output schema must be an object's, and clients refuse a list with another.
    let output = definition
        .get("outputSchema")
        .map(|schema| schema.string("type"));
    if version.era() == Era::Legacy && output.is_some_and(|kind| kind.as_deref() != Some("object"))
    {
        definition = definition.without(&["outputSchema"]).object();
    }
    let execution = definition.object("execution").unwrap_or_default();
    if version == Version::V2025_11_25
        && tool.may_hold
        && execution.str("taskSupport").as_deref() != Some("optional")
    {
        definition = definition.with(
            "execution",
            execution.with("taskSupport", &Json::of("optional")).json(),
        );
    }
    definition.into_json()
}
