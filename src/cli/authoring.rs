//! Commands that work on a policy.

mod at_hub;
mod check;
mod explain;
mod history;
mod lock;
mod replay;
mod review;
mod suggest;
mod test;
mod tools;

use std::sync::Arc;

use super::{Exit, Outcome, Places, output};
use crate::gate::{Gate, Options};
use crate::ledger::Operator;
use crate::policy::{NoSuchProfile, Policy, Source, Stop, did_you_mean};
use crate::upstream::Failure;

#[derive(clap::Subcommand)]
pub(super) enum Command {
    /// List every tool with its risk and mode, or review what has changed
    Tools(tools::Tools),
    /// Write the pinned tools to a lock file, to commit beside the policy
    Lock(lock::LockArgs),
    /// Check a policy, and warn of rules that say nothing
    Check(check::Check),
    /// Run YAML cases against a policy and its lock file, with no server
    Test(test::Test),
    /// Show each step of the decision on one call, without making it
    Explain(explain::Explain),
    /// Decide the recorded calls again under a candidate policy, and list what would change
    Replay(replay::Replay),
    /// Print the policy narrowed to what the record shows in use
    Suggest(suggest::Suggest),
}

impl Command {
    pub(super) async fn run(self, places: &Places) -> Outcome {
        match self {
            Self::Tools(command) => command.run(places).await,
            Self::Lock(command) => command.run(places).await,
            Self::Check(command) => command.run(places).await,
            Self::Test(command) => command.run(places),
            Self::Explain(command) => command.run(places).await,
            Self::Replay(command) => command.run(places).await,
            Self::Suggest(command) => command.run(places).await,
        }
    }
}

fn load(file: std::path::PathBuf, places: &Places) -> Result<Policy, Exit> {
    super::places::load(&Source::File(file), &places.state_folder()?)
}

/// A policy whose servers' listings have just been stored.
struct Surveyed {
    policy: Arc<Policy>,
    /// Fails if some server could not be listed.
    reached: Outcome,
}

/// Connects to every enabled server, or to one.
async fn survey(policy: Policy, only: Option<&str>, places: &Places) -> Result<Surveyed, Exit> {
    let gate = Gate::open(policy, &places.state_folder()?, Options::default()).await?;
    let failures = gate.survey(only).await;
    gate.shut_down().await?;
    Ok(Surveyed {
        policy: gate.policy(),
        reached: reached(failures),
    })
}

fn reached(failures: impl IntoIterator<Item = (String, Failure)>) -> Outcome {
    let line = |(server, failure)| format!("cannot reach `{server}`: {failure}");
    let lines: Vec<_> = failures.into_iter().map(line).collect();
    match lines.is_empty() {
        true => Ok(()),
        false => Err(Exit::Failed(lines.join("\n"))),
    }
}

fn check_server(policy: &Policy, name: &str) -> Outcome {
    if policy.server(name).is_some() {
        return Ok(());
    }
    let hint = did_you_mean(name, policy.servers().map(|server| server.name.as_str()));
    Err(Exit::usage(format_args!(
        "the policy has no server `{}`{hint}",
        output::visible(name)
    )))
}

/// Refuses a profile or step that the policy lacks.
fn check_scope(policy: &Policy, profile: Option<&str>, step: Option<&str>) -> Outcome {
    let profile = policy.profile(profile).map_err(|missing| match missing {
        NoSuchProfile::Default => Exit::usage(no_default_profile(policy)),
        named => Exit::usage(named),
    })?;
    let steps = || profile.iter().flat_map(|profile| profile.steps());
    match step.filter(|step| steps().all(|known| known != *step)) {
        Some(step) => Err(Exit::usage(format_args!(
            "the profile has no step `{}`{}",
            output::visible(step),
            did_you_mean(step, steps())
        ))),
        None => Ok(()),
    }
}

fn no_default_profile(policy: &Policy) -> String {
    let flags = policy
        .profiles()
        .map(|it| format!("`--profile {}`", it.name));
    format!(
        "no profile is called `default`, so a caller has no tools without {}",
        flags.collect::<Vec<_>>().join(" or ")
    )
}

/// The stops that concern every run.
async fn general_stops(operator: &Operator) -> Result<Vec<Stop>, Exit> {
    let all = operator.stops().await?.into_iter();
    let general = all.filter(|stop| stop.run.is_none()).map(|stop| Stop {
        server: stop.server,
        reason: stop.reason,
    });
    Ok(general.collect())
}

/// `1 rule`, `2 rules`.
fn count(number: usize, noun: &str) -> String {
    format!("{number} {noun}{}", if number == 1 { "" } else { "s" })
}
