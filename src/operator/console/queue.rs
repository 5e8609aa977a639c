//! The queue, and one proposal.

use askama::Template;
use axum::extract::{Path, Query};
use serde::Deserialize;
use serde_json::json;

use super::{Frame, Page, render, text};
use crate::ledger::{Section, Status};
use crate::operator::access::Right;
use crate::operator::operations::queue::{QueueQuery, Shown};
use crate::operator::{Operations, segment};
use crate::wire::Json;

const PAGE: u32 = 25;
/// A larger proposal is not shown in the queue, and so is decided on its own page.
const LARGEST_CARD: usize = 24 << 10;

/// Each tab's name, label and statuses.
const TABS: [(&str, &str, &str); 5] = [
    ("", "Pending", "pending,executing"),
    ("executed", "Executed", "executed"),
    ("rejected", "Rejected", "rejected"),
    ("other", "Other", "withdrawn,exported,expired"),
    ("all", "All", ""),
];

#[derive(Default, Deserialize)]
#[serde(default)]
pub(super) struct Choice {
    tab: String,
    search: String,
    server: String,
    run: String,
    after: String,
}

impl Choice {
    fn link(&self, tab: &str, after: &str) -> String {
        let (search, server, run) = (&*self.search, &*self.server, &*self.run);
        let fields = [
            ("tab", tab),
            ("search", search),
            ("server", server),
            ("run", run),
            ("after", after),
        ];
        let given = fields.into_iter().filter(|(_, value)| !value.is_empty());
        let query: Vec<_> = given
            .map(|(name, value)| format!("{name}={}", segment(value)))
            .collect();
        format!("/?{}", query.join("&"))
    }

    fn is_narrowed(&self) -> bool {
        !(self.search.is_empty() && self.server.is_empty() && self.run.is_empty())
    }
}

/// A proposal, as this person sees it.
struct Card {
    shown: Shown,
    may_decide: bool,
    /// Whether this person's approval is already among its approvals.
    approved: bool,
    /// Whether all of it is on the page. Only then can it be approved there.
    whole: bool,
}

impl Card {
    fn new(shown: Shown, frame: &Frame, room: usize) -> Self {
        let previews = shown.sections().iter().map(|part| part.text.len());
        let sent = shown.arguments.as_bytes().len() + shown.params.as_bytes().len();
        Self {
            whole: sent + previews.sum::<usize>() <= room,
            approved: shown.approvals.contains(&frame.who.name),
            may_decide: frame.who.may(Right::Decide {
                server: Some(&shown.server),
                workspace: shown.workspace.as_deref(),
            }),
            shown,
        }
    }

    fn is_undecided(&self) -> bool {
        self.shown.status == Status::Pending && self.shown.approved_until.is_none()
    }

    fn can_approve(&self) -> bool {
        let unhindered = self.shown.obstacle.is_none() && !self.approved;
        self.is_undecided() && self.may_decide && self.whole && unhindered
    }

    /// Whether one more approval runs it.
    fn is_last_approval(&self) -> bool {
        self.shown.approvals.len() + 1 >= self.shown.approvals_needed as usize
    }

    /// The arguments, but for a text that the preview has just shown in full.
    fn fields(&self) -> Vec<text::Field> {
        let mut fields = text::fields(&self.shown.arguments);
        for part in self.shown.sections() {
            fields.retain(|field| !stands_for(part, field));
        }
        if let Some(place) = self.folded(&fields) {
            fields[place].folded = true;
        }
        fields
    }

    /// The place of the argument that a diff stands for, which is folded away beneath it.
    fn folded(&self, fields: &[text::Field]) -> Option<usize> {
        let diff = self
            .shown
            .sections()
            .iter()
            .find(|part| part.kind == "diff")?;
        let new = diff
            .text
            .lines()
            .filter_map(|line| line.strip_prefix(['+', ' ']));
        sole(fields, |field| {
            let mut own = field.text.lines();
            field.text.contains('\n') && new.clone().all(|line| own.any(|own| own == line))
        })
    }

    fn has_params(&self) -> bool {
        self.shown.params.members().next().is_some()
    }
}

/// Whether a section shows this very argument. The same text is not enough: an agent could repeat
/// the name of a database among its statements, and so take the database off the card.
fn stands_for(part: &Section, field: &text::Field) -> bool {
    let is_named = match &*part.kind {
        "text" => field.name == part.title,
        "sql" => field.name == "sql",
        _ => false,
    };
    is_named && !field.literal && field.text == part.text
}

/// The place of the one string that fits. Where two do, neither is left out: one may be a decoy.
fn sole(fields: &[text::Field], fits: impl Fn(&text::Field) -> bool) -> Option<usize> {
    let mut places =
        (0..fields.len()).filter(|&place| !fields[place].literal && fits(&fields[place]));
    places.next().filter(|_| places.next().is_none())
}

/// The open proposals of one run that are on this page.
struct Group {
    run: String,
    cards: Vec<Card>,
}

impl Group {
    /// What deciding them together would send, if each is plain to see and ready to run.
    fn batch(&self) -> Option<String> {
        let ready = |card: &Card| {
            card.can_approve() && card.is_last_approval() && !card.shown.outcome_unknown
        };
        let seen = |Card { shown, .. }: &Card| json!({"id": shown.id, "digest": shown.digest});
        (self.cards.len() > 1 && self.cards.iter().all(ready))
            .then(|| serde_json::Value::from_iter(self.cards.iter().map(seen)).to_string())
    }
}

#[derive(Template)]
#[template(path = "queue.html")]
struct Queue {
    frame: Frame,
    choice: Choice,
    servers: Vec<String>,
    groups: Vec<Group>,
    /// In every tab but the first.
    rows: Vec<Shown>,
    next: Option<String>,
}

pub(super) async fn list(
    frame: Frame,
    operations: Operations,
    Query(mut choice): Query<Choice>,
) -> Page {
    let tab = TABS.into_iter().find(|tab| tab.0 == choice.tab);
    let (name, _, statuses) = tab.unwrap_or(TABS[0]);
    choice.tab = name.into();
    let query = QueueQuery {
        status: Some(statuses.into()),
        server: Some(choice.server.clone()),
        run: Some(choice.run.clone()),
        search: Some(choice.search.clone()),
        after: Some(choice.after.clone()),
        // New arrivals go to the end of the pending ones, so that nothing moves under a reader.
        newest_first: !name.is_empty(),
        limit: Some(PAGE),
    };
    let page = operations.proposals(query).await?;
    let (mut rows, mut groups) = (page.proposals, Vec::<Group>::new());
    for shown in rows.extract_if(.., |_| name.is_empty()) {
        let (run, card) = (shown.run.clone(), Card::new(shown, &frame, LARGEST_CARD));
        match groups.iter_mut().find(|group| group.run == run) {
            Some(group) => group.cards.push(card),
            None => groups.push(Group {
                run,
                cards: vec![card],
            }),
        }
    }
    let policies = operations.office.policies().await.unwrap_or_default();
    let servers = policies.iter().flat_map(|policy| policy.servers());
    let mut servers: Vec<_> = servers.map(|server| server.name.clone()).collect();
    servers.extend(Some(choice.server.clone()).filter(|name| !name.is_empty()));
    servers.sort();
    servers.dedup();
    render(&Queue {
        frame,
        choice,
        servers,
        groups,
        rows,
        next: page.next,
    })
}

#[derive(Template)]
#[template(path = "proposal.html")]
struct One {
    frame: Frame,
    card: Card,
    lead_up: Vec<Json>,
}

pub(super) async fn one(frame: Frame, operations: Operations, Path(id): Path<String>) -> Page {
    let shown = operations.proposal(&id).await?;
    render(&One {
        lead_up: operations.lead_up(&shown).await?,
        card: Card::new(shown, &frame, usize::MAX),
        frame,
    })
}
