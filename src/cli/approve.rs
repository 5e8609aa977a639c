//! `postern approve`: records an approval, sees that the call is run, and prints its outcome.

use std::path::Path;
use std::time::Duration;

use super::{Exit, Outcome, Places, output};
use crate::gate::{self, Gate, Options};
use crate::ledger::{self, Approval, NewGrant, Operator, Proposal, Status};
use crate::policy::{Policy, Source};

/// How long an approval may wait to be taken up, on top of its server's time to start.
const MARGIN: Duration = Duration::from_secs(120);

#[derive(clap::Args)]
pub(super) struct Args {
    /// The proposal's id, or enough of its start
    id: String,
    /// Run it although an earlier attempt may have acted
    #[arg(long)]
    again: bool,
    /// Refuse unless the proposal has this digest, as `show` prints it
    #[arg(long, value_name = "DIGEST")]
    digest: Option<String>,
    /// Also allow more calls of this tool in this run, without a prompt each
    #[arg(long)]
    similar: bool,
    /// How long similar calls are allowed
    #[arg(long = "for", requires = "similar", value_name = "DURATION", default_value = "30m", value_parser = humantime::parse_duration)]
    lasts: Duration,
    /// How many similar calls are allowed
    #[arg(long, requires = "similar", value_name = "N", default_value_t = 50, value_parser = clap::value_parser!(u32).range(1..))]
    count: u32,
    #[command(flatten)]
    reviewer: super::operating::Reviewer,
}

pub(super) async fn run(args: Args, places: &Places) -> Outcome {
    let state = places.state_folder()?;
    let operator = Operator::open(&state).await?;
    let proposal = operator.proposal(&args.id).await?;
    let reviewer = &args.reviewer.name();

    // A running proxy keeps its last good policy, so a broken file need not stop an approval.
    let policy = match policy_of(&proposal, &state) {
        Err(_) if operator.has_executor(&proposal).await? => None,
        loaded => Some(loaded?),
    };
    if let Some(policy) = policy
        .as_ref()
        .filter(|_| proposal.state.status == Status::Pending)
    {
        let (pins, run) = (
            operator.pins(&proposal.origin).await?,
            operator.run_state(&proposal.run, &proposal.origin).await?,
        );
        if let Some(why) = gate::obstacle(policy, &pins, &run, &proposal) {
            return Err(Exit::Failed(format!(
                "Refused: {}. The proposal stays pending.",
                output::visible(&why)
            )));
        }
    }
    let connection = policy.as_ref().and_then(|policy| {
        policy.connection(&proposal.server, proposal.call.terms.profile.as_deref())
    });
    let within = MARGIN
        + connection
            .map(|connection| connection.start_timeout)
            .unwrap_or_default();
    let approval = Approval {
        reviewer,
        digest: args.digest.as_deref(),
        again: args.again,
        within,
    };
    let approved = operator.approve(&proposal.id, approval).await?;
    if !approved.state.is_under_way() {
        return output::line(format_args!(
            "Approved by {reviewer}. It runs once {} different reviewers have approved it.",
            approved.call.terms.approvals_needed
        ));
    }
    // Before the result frees the agent, whose next call may follow at once.
    let mut grant = None;
    if args.similar {
        grant = Some(
            operator
                .grant(
                    NewGrant::similar_to(&approved, args.count),
                    args.lasts,
                    reviewer,
                )
                .await?,
        );
    }

    let mut outcome = operator.outcome(&approved).await?;
    if outcome.state.status == Status::Pending && outcome.state.is_under_way() {
        let policy = policy.map_or_else(|| policy_of(&proposal, &state), Ok)?;
        execute_here(policy, &state, &outcome).await?;
        outcome = operator.outcome(&approved).await?;
    }
    if let Some(grant) = grant {
        let (count, tool, until) = (
            args.count,
            output::visible(&approved.tool),
            grant.expires_at,
        );
        eprintln!(
            "Grant {} allows {count} more calls of {}/{tool} in this run, until {until}.",
            grant.id, approved.server
        );
    }
    report(&outcome)
}

/// The policy or command line that a proposal came from, as it is today.
fn policy_of(proposal: &Proposal, state: &Path) -> Result<Policy, Exit> {
    let source: Source = serde_json::from_str(&proposal.origin)?;
    Policy::load(&source, state).map_err(Exit::usage)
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

fn report(proposal: &Proposal) -> Outcome {
    let Proposal { id, state, .. } = proposal;
    let summary = output::visible_lines(state.summary.as_deref().unwrap_or_default());
    let failure = output::visible(state.failure.as_deref().unwrap_or_default());
    Err(Exit::Failed(match state.status {
        Status::Executed if state.is_error => {
            format!("{id} was executed, and the server answered with an error:\n{summary}")
        }
        Status::Executed => {
            return output::text(format_args!(
                "{id} was executed.\n{}",
                state.summary.as_deref().unwrap_or_default()
            ));
        }
        Status::Pending if state.outcome_unknown => {
            format!(
                "{failure}\nThe outcome is unknown: the call may have run. Check the server; to run it again, pass --again."
            )
        }
        Status::Pending => format!("{failure}\nThe call has not run, and is pending again."),
        status => format!("{id} is {status}."),
    }))
}
