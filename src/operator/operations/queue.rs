//! Looking at proposals.

use std::time::Duration;

use serde::{Deserialize, Serialize};
use tokio::time::{Instant, sleep};
use utoipa::{IntoParams, ToSchema};

use super::Operations;
use super::outlook::Outlook;
use crate::ledger::{Answer, Filter, Kind, Preview, Proposal, Search, Section, Status, Time};
use crate::operator::{Error, Result};
use crate::policy::{Axis, Risk, Source};
use crate::wire::Json;

const LEAD_UP: usize = 8;
/// How long to wait for a preview whose read is in flight.
const PATIENCE: Duration = Duration::from_secs(5);

/// What a reviewer is shown. Where the server was is left out: its settings may hold secrets.
#[derive(Serialize, Deserialize, ToSchema)]
#[schema(as = Proposal)]
pub struct Shown {
    pub id: String,
    pub status: Status,
    pub server: String,
    pub tool: String,
    /// As the agent sent them, and as they are run.
    #[schema(value_type = Object)]
    pub arguments: Json,
    /// The request's other params.
    #[schema(value_type = Object)]
    pub params: Json,
    /// What the call would change, as diffs and readable text.
    pub preview: Option<Vec<Section>>,
    pub caller: String,
    pub person: Option<String>,
    pub workspace: Option<String>,
    pub run: String,
    pub profile: Option<String>,
    pub step: Option<String>,
    /// The policy file or server that it came by.
    pub policy: Option<String>,
    pub risk: Risk,
    pub axes: Vec<Axis>,
    /// Why it was held.
    pub reason: String,
    pub rule: Option<String>,
    /// Covers all that is frozen, and the preview. An approval names it.
    pub digest: String,
    pub created_at: Time,
    pub expires_at: Option<Time>,
    pub agent_waiting: bool,
    /// Whether it belongs to one link of a stateful server.
    pub stateful: bool,
    /// Why it would be refused if it were approved now.
    pub obstacle: Option<String>,
    pub approvals: Vec<String>,
    pub approvals_needed: u32,
    pub approved_until: Option<Time>,
    /// How many times it has been fully approved.
    pub attempts: u64,
    pub failure: Option<String>,
    /// Whether an earlier attempt may have acted.
    pub outcome_unknown: bool,
    pub summary: Option<String>,
    pub is_error: bool,
    pub closed_at: Option<Time>,
    pub closed_by: Option<String>,
    pub closed_because: Option<String>,
    /// The server's result. A listing leaves it out.
    #[serde(skip_serializing_if = "Option::is_none")]
    #[schema(value_type = Option<Object>)]
    pub result: Option<Json>,
    /// The server's JSON-RPC error. A listing leaves it out.
    #[serde(skip_serializing_if = "Option::is_none")]
    #[schema(value_type = Option<Object>)]
    pub error: Option<Json>,
}

#[derive(Clone, Default, Serialize, Deserialize, IntoParams)]
#[serde(default, deny_unknown_fields)]
#[into_params(parameter_in = Query)]
pub struct QueueQuery {
    /// Statuses, with commas between them.
    pub status: Option<String>,
    pub server: Option<String>,
    pub run: Option<String>,
    /// Part of the id, caller, run, tool or arguments.
    pub search: Option<String>,
    /// The `next` of the page before.
    pub after: Option<String>,
    pub newest_first: bool,
    /// 50 by default, and 500 at most.
    pub limit: Option<u32>,
}

#[derive(Serialize, Deserialize, ToSchema)]
pub struct QueuePage {
    pub proposals: Vec<Shown>,
    /// The `after` of the next page, if there is one.
    pub next: Option<String>,
}

impl Operations {
    pub async fn proposals(&self, query: QueueQuery) -> Result<QueuePage> {
        let given = |field: Option<String>| field.filter(|text| !text.trim().is_empty());
        let status = |word: &str| {
            clap::ValueEnum::from_str(word.trim(), true)
                .map_err(|_| Error::invalid(format!("`{word}` is not a status")))
        };
        let words = given(query.status);
        let words = words.iter().flat_map(|words| words.split(','));
        let mut statuses: Vec<Status> = words.map(status).collect::<Result<_>>()?;
        statuses.sort_by_key(|status| status.as_str());
        statuses.dedup();
        let search = Search {
            statuses,
            server: given(query.server),
            run: given(query.run),
            text: given(query.search),
            after: given(query.after),
            newest_first: query.newest_first,
        };
        let limit = query.limit.unwrap_or(50).clamp(1, 500);
        let (found, more) = self.office.ledger.search(&search, limit).await?;
        let next = found.last().filter(|_| more).map(|last| last.id.clone());
        let (mut outlook, mut proposals) = (Outlook::new(&self.office), Vec::new());
        for proposal in found {
            proposals.push(Shown::of(proposal, &mut outlook).await?);
        }
        Ok(QueuePage { proposals, next })
    }

    pub async fn proposal(&self, id: &str) -> Result<Shown> {
        let (ledger, give_up) = (&self.office.ledger, Instant::now() + PATIENCE);
        loop {
            let proposal = ledger.proposal(id).await?;
            let preview = ledger.preview(&proposal).await?;
            let is_coming = proposal.state.status == Status::Pending
                && preview.as_ref().is_some_and(Preview::is_reading)
                && Instant::now() < give_up;
            if is_coming {
                sleep(Duration::from_millis(50)).await;
                continue;
            }
            let shown = self.show(proposal).await?;
            if preview.is_none() || ledger.proposal(id).await?.digest == shown.digest {
                return Ok(shown);
            }
        }
    }

    /// The preview with each file whole, from which a patch can be made.
    pub async fn preview(&self, id: &str) -> Result<Option<Preview>> {
        let ledger = &self.office.ledger;
        Ok(ledger.preview(&ledger.proposal(id).await?).await?)
    }

    pub(super) async fn show(&self, proposal: Proposal) -> Result<Shown> {
        Shown::of(proposal, &mut Outlook::new(&self.office)).await
    }

    /// The last calls that the run made before the proposal, oldest first, as the record has them.
    pub async fn lead_up(&self, proposal: &Shown) -> Result<Vec<Json>> {
        let filter = Filter {
            kind: Some(Kind::Call),
            run: Some(proposal.run.clone()),
            until: Some(proposal.created_at),
            newest_first: true,
            ..Filter::default()
        };
        let (mut entries, mut calls) = (self.office.ledger.events(filter).await?, Vec::new());
        while calls.len() < LEAD_UP
            && let Some(entry) = entries.next().await?
        {
            calls.push(Json::parse_lenient(entry.json).map_err(Error::failed)?);
        }
        calls.reverse();
        Ok(calls)
    }
}

impl Shown {
    pub fn sections(&self) -> &[Section] {
        self.preview.as_deref().unwrap_or_default()
    }

    async fn of(proposal: Proposal, outlook: &mut Outlook<'_>) -> Result<Self> {
        let ledger = &outlook.office.ledger;
        let open = proposal.state.status.is_open();
        let agent_waiting = open && ledger.is_awaited(&proposal).await?;
        let preview = ledger.preview(&proposal).await?;
        let preview = preview.map(|preview| preview.sections());
        let obstacle = outlook.obstacle(&proposal).await?;
        let (state, terms) = (proposal.state, proposal.call.terms);
        let (result, error) = match proposal.answer {
            Some(Answer::Result(result)) => (Some(result), None),
            Some(Answer::Error(error)) => (None, Some(error)),
            None => (None, None),
        };
        Ok(Self {
            id: proposal.id,
            status: state.status,
            server: proposal.server,
            tool: proposal.tool,
            arguments: proposal.call.arguments,
            params: proposal.call.params,
            preview,
            caller: terms.caller.name,
            person: terms.caller.person,
            workspace: terms.caller.workspace,
            run: proposal.run,
            profile: terms.profile,
            step: terms.step,
            policy: Source::from_origin(&proposal.origin).map(|source| source.to_string()),
            risk: terms.risk,
            axes: terms.axes,
            reason: terms.reason,
            rule: terms.rule,
            digest: proposal.digest,
            created_at: proposal.created_at,
            expires_at: state.expires_at,
            agent_waiting,
            stateful: proposal.link.is_some(),
            obstacle,
            approvals: state.approvals,
            approvals_needed: terms.approvals_needed,
            approved_until: state.approved_until,
            attempts: state.round,
            failure: state.failure,
            outcome_unknown: state.outcome_unknown,
            summary: state.summary,
            is_error: state.is_error,
            closed_at: state.closed_at,
            closed_by: state.closed_by,
            closed_because: state.closed_because,
            result,
            error,
        })
    }
}
