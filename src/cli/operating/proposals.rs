//! `postern proposals`, and a proposal as JSON.

use serde::Serialize;

use super::outlook::Outlook;
use super::{Exit, Outcome, Places, age, excerpt};
use crate::cli::output::{self, Format};
use crate::ledger::{Answer, Operator, Proposal, Status, Time};
use crate::policy::{Axis, Risk};
use crate::wire::Json;

/// Arguments may be large, so few proposals are in memory at once.
const PAGE: u32 = 32;

#[derive(clap::Args)]
pub(in crate::cli) struct Proposals {
    /// Only those with this status
    #[arg(long, ignore_case = true)]
    status: Option<Status>,
    #[command(flatten)]
    format: Format,
}

impl Proposals {
    pub async fn run(self, ledger: &Operator, places: &Places) -> Outcome {
        let mut outlook = Outlook::new(ledger, places)?;
        let headings = ["id", "status", "age", "run", "tool", "arguments", "note"];
        let mut listing = self.format.listing(headings);
        let mut last = None;
        while !output::reader_left() {
            let mut page = ledger.proposals(self.status, last.as_ref(), PAGE).await?;
            for proposal in &page {
                let shown = Shown::of(proposal, &mut outlook).await?;
                listing.push(|| serde_json::to_string(&shown), || shown.row())?;
            }
            last = page.pop();
            if last.is_none() {
                break;
            }
        }
        listing.finish()
    }
}

/// What a reviewer is shown. Where the server was is left out: its settings may hold secrets.
#[derive(Serialize)]
pub(super) struct Shown<'a> {
    id: &'a str,
    status: Status,
    server: &'a str,
    tool: &'a str,
    arguments: &'a Json,
    params: &'a Json,
    caller: &'a str,
    person: &'a Option<String>,
    run: &'a str,
    profile: &'a Option<String>,
    step: &'a Option<String>,
    risk: Risk,
    axes: &'a [Axis],
    reason: &'a str,
    rule: &'a Option<String>,
    digest: &'a str,
    created_at: Time,
    expires_at: Option<Time>,
    agent_waiting: bool,
    obstacle: Option<String>,
    approvals: &'a [String],
    approvals_needed: u32,
    approved_until: Option<Time>,
    failure: &'a Option<String>,
    outcome_unknown: bool,
    summary: &'a Option<String>,
    is_error: bool,
    closed_at: Option<Time>,
    closed_by: &'a Option<String>,
    closed_because: &'a Option<String>,
    #[serde(flatten)]
    answer: &'a Option<Answer<Json>>,
}

impl<'a> Shown<'a> {
    pub async fn of(proposal: &'a Proposal, outlook: &mut Outlook<'_>) -> Result<Self, Exit> {
        let (state, terms) = (&proposal.state, &proposal.call.terms);
        Ok(Self {
            id: &proposal.id,
            status: state.status,
            server: &proposal.server,
            tool: &proposal.tool,
            arguments: &proposal.call.arguments,
            params: &proposal.call.params,
            caller: &terms.caller.name,
            person: &terms.caller.person,
            run: &proposal.run,
            profile: &terms.profile,
            step: &terms.step,
            risk: terms.risk,
            axes: &terms.axes,
            reason: &terms.reason,
            rule: &terms.rule,
            digest: &proposal.digest,
            created_at: proposal.created_at,
            expires_at: state.expires_at,
            agent_waiting: state.status.is_open() && outlook.ledger.is_awaited(proposal).await?,
            obstacle: outlook.obstacle(proposal).await?,
            approvals: &state.approvals,
            approvals_needed: terms.approvals_needed,
            approved_until: state.approved_until,
            failure: &state.failure,
            outcome_unknown: state.outcome_unknown,
            summary: &state.summary,
            is_error: state.is_error,
            closed_at: state.closed_at,
            closed_by: &state.closed_by,
            closed_because: &state.closed_because,
            answer: &proposal.answer,
        })
    }

    fn row(&self) -> [String; 7] {
        [
            self.id.to_owned(),
            self.status.to_string(),
            age(self.created_at),
            self.run.to_owned(),
            format!("{}/{}", self.server, self.tool),
            excerpt(self.arguments.as_text()),
            self.notes().join("; "),
        ]
    }

    /// What a reviewer should know before deciding, the gravest first.
    pub fn notes(&self) -> Vec<String> {
        let pending = self.status == Status::Pending;
        let (given, needed) = (self.approvals.len(), self.approvals_needed);
        let notes = [
            self.outcome_unknown
                .then(|| "OUTCOME UNKNOWN: it may have run".into()),
            self.obstacle
                .as_ref()
                .map(|why| format!("CANNOT RUN: {why}")),
            self.failure.clone().filter(|_| pending),
            self.is_error
                .then(|| "the server answered with an error".into()),
            self.approved_until.map(|_| "approved, about to run".into()),
            (pending && needed > 1).then(|| format!("{given} of {needed} approvals")),
            self.closed_because.clone(),
            self.agent_waiting.then(|| "the agent is waiting".into()),
        ];
        notes.into_iter().flatten().collect()
    }
}
