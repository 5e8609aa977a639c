//! `postern approve`: records an approval, sees that the call is run, and prints its outcome.

use std::path::Path;
use std::time::Duration;

use super::outlook::{Outlook, inner_tool, policy_of};
use super::proposals::Shown;
use super::{Exit, Outcome, Places, Reviewer};
use crate::cli::output::{self, Format};
use crate::gate::{Gate, Options};
use crate::ledger::{self, Approval, GrantRecord, NewGrant, Operator, Proposal, Status};
use crate::policy::Policy;

/// How long an approval may wait to be taken up, on top of its server's time to start.
const MARGIN: Duration = Duration::from_secs(120);

#[derive(clap::Args)]
pub(in crate::cli) struct Approve {
    /// The proposal's id, or enough of its start
    id: String,
    /// Run it although an earlier attempt may have acted
    #[arg(long)]
    again: bool,
    /// Refuse unless the proposal has this digest, as `show` prints it
    #[arg(long, value_name = "DIGEST")]
    digest: Option<String>,
    /// Also allow more calls of this tool in this run (on a stateful server, any write), without a prompt each
    #[arg(long)]
    similar: bool,
    /// How long similar calls are allowed
    #[arg(long = "for", requires = "similar", value_name = "DURATION", default_value = "30m", value_parser = humantime::parse_duration)]
    lasts: Duration,
    /// How many similar calls are allowed
    #[arg(long, requires = "similar", value_name = "N", default_value_t = 50, value_parser = clap::value_parser!(u32).range(1..))]
    count: u32,
    #[command(flatten)]
    reviewer: Reviewer,
    #[command(flatten)]
    format: Format,
}

impl Approve {
    pub async fn run(self, ledger: &Operator, places: &Places) -> Outcome {
        let state = places.state_folder()?;
        let proposal = ledger.proposal(&self.id).await?;
        // A running proxy keeps its last good policy, so a broken file need not stop an approval.
        let policy = match policy_of(&proposal, &state) {
            Err(_) if ledger.has_executor(&proposal).await? => None,
            loaded => Some(loaded.map_err(Exit::Usage)?),
        };
        let mut outlook = Outlook::new(ledger, places)?;
        if let Some(why) = outlook.obstacle(&proposal).await? {
            let why = output::visible(&why);
            return Err(Exit::Failed(format!(
                "Refused: {why}. The proposal stays pending."
            )));
        }

        let profile = proposal.call.terms.profile.as_deref();
        let connection = policy
            .as_ref()
            .and_then(|policy| policy.connection(&proposal.server, profile));
        let approval = Approval {
            reviewer: &self.reviewer.name(),
            digest: self.digest.as_deref(),
            again: self.again,
            within: MARGIN + connection.map_or(Duration::ZERO, |to| to.start_timeout),
        };
        let mut proposal = ledger.approve(&proposal.id, approval).await?;
        if proposal.state.is_under_way() {
            // Before the result frees the agent, whose next call may follow at once.
            let grant = self
                .grant_similar(ledger, policy.as_ref(), &proposal)
                .await?;
            let outcome = see_it_run(ledger, policy, &state, &proposal).await;
            if let Some(grant) = grant {
                let executed =
                    matches!(&outcome, Ok(done) if done.state.status == Status::Executed);
                self.settle(ledger, &grant, executed).await?;
            }
            proposal = outcome?;
        }

        let verdict = report(&proposal);
        if self.format.json {
            let shown = Shown::of(&proposal, &mut outlook).await?;
            output::json(&serde_json::to_string(&shown)?)?;
            return verdict.map(drop);
        }
        output::text(verdict?)
    }

    async fn grant_similar(
        &self,
        ledger: &Operator,
        policy: Option<&Policy>,
        approved: &Proposal,
    ) -> Result<Option<GrantRecord>, Exit> {
        if !self.similar {
            return Ok(None);
        }
        let pins = ledger.pins(&approved.origin).await?;
        let inner = policy.and_then(|policy| inner_tool(policy, &pins, approved));
        let tool = inner.as_ref().unwrap_or(&approved.tool);
        let Some(covers) = NewGrant::similar_to(approved, tool, self.count) else {
            output::remark(format!(
                "No grant was left: no pattern matches `{tool}` alone."
            ));
            return Ok(None);
        };
        Ok(Some(
            ledger
                .grant(covers, self.lasts, &self.reviewer.name())
                .await?,
        ))
    }

    /// A grant stands only if the call that it resembles was executed.
    async fn settle(&self, ledger: &Operator, grant: &GrantRecord, executed: bool) -> Outcome {
        let GrantRecord {
            id,
            covers,
            expires_at,
            ..
        } = grant;
        if executed {
            let (count, tools) = (covers.count, covers.tools.join(", "));
            output::remark(format!(
                "Grant {id} allows {count} more calls of {tools} in this run, until {expires_at}."
            ));
            return Ok(());
        }
        match ledger.revoke(id, &self.reviewer.name()).await {
            Ok(_) | Err(ledger::Error::Ended { .. }) => output::remark("No grant was left."),
            Err(error) => return Err(error.into()),
        }
        Ok(())
    }
}

async fn see_it_run(
    ledger: &Operator,
    policy: Option<Policy>,
    state: &Path,
    approved: &Proposal,
) -> Result<Proposal, Exit> {
    let outcome = ledger.outcome(approved).await?;
    if outcome.state.approved_until.is_none() {
        return Ok(outcome);
    }
    let policy = policy.map_or_else(|| policy_of(approved, state), Ok);
    execute_here(policy.map_err(Exit::Usage)?, state, &outcome).await?;
    Ok(ledger.outcome(approved).await?)
}

/// No proxy is left to run the call, so this process does.
async fn execute_here(policy: Policy, state: &Path, approved: &Proposal) -> Outcome {
    let gate = Gate::open(policy, state, Options::default()).await?;
    let executed = gate.execute(approved).await;
    gate.shut_down().await?;
    match executed {
        Err(ledger::Error::ApprovalGone) => Ok(()),
        executed => Ok(executed?),
    }
}

/// What to tell the reviewer, as a success or as a failure.
fn report(proposal: &Proposal) -> Result<String, Exit> {
    let Proposal { id, state, .. } = proposal;
    let summary = state.summary.as_deref().unwrap_or_default();
    let failure = output::visible(state.failure.as_deref().unwrap_or_default());
    let (given, needed) = (state.approvals.len(), proposal.call.terms.approvals_needed);
    Err(Exit::Failed(match state.status {
        Status::Executed if state.is_error => {
            format!("{id} was executed, and the server answered with an error:\n{summary}")
        }
        Status::Executed => return Ok(format!("{id} was executed.\n{summary}")),
        Status::Pending if (1..needed as usize).contains(&given) => {
            return Ok(format!(
                "{id} has {given} of {needed} approvals, and has not run yet."
            ));
        }
        Status::Pending if state.outcome_unknown => format!(
            "{failure}\nThe outcome is unknown: the call may have run. Check the server; to run it again, pass --again."
        ),
        Status::Pending => format!("{failure}\nThe call has not run, and is pending again."),
        status => format!("{id} is {status}."),
    }))
}
