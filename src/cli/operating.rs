//! Commands that work on the ledger: the queue, runs and the record.

mod approve;
mod audit;
mod blocks;
mod environments;
mod export;
mod grant;
mod outlook;
mod preview;
mod proposals;
mod reject;
mod runs;
mod show;
mod step;
mod stop;

use std::time::Duration;

use super::{Exit, Outcome, Places};
use crate::ledger::{Operator, Time};
use crate::policy::{Policy, Source};

#[derive(clap::Subcommand)]
pub(super) enum Command {
    /// List the calls that were held for review
    Proposals(proposals::Proposals),
    /// Show one proposal in full
    Show(show::Show),
    /// Approve a proposal, wait for it to run, and print the outcome
    Approve(approve::Approve),
    /// Turn a proposal down; the agent is told why
    Reject(reject::Reject),
    /// Take a proposal's change as a patch or SQL file, instead of running it
    Export(export::Export),
    /// List runs, or start or end one
    Runs(runs::Runs),
    /// Move a run to a step of its profile
    Step(step::Step),
    /// Approve many calls of a run at once; list or revoke such grants
    Grant(grant::Grant),
    /// List what pauses runs, or clear a block
    Blocks(blocks::Blocks),
    /// Show each environment's health
    Environments(environments::Environments),
    /// Halt one run, one server or everything; list or lift stops
    Stop(stop::Stop),
    /// List the record, or verify it
    Audit(audit::Audit),
}

impl Command {
    pub(super) async fn run(self, places: &Places) -> Outcome {
        let ledger = &open(places).await?;
        let outcome = match self {
            Self::Proposals(command) => command.run(ledger, places).await,
            Self::Show(command) => command.run(ledger, places).await,
            Self::Approve(command) => command.run(ledger, places).await,
            Self::Reject(command) => command.run(ledger).await,
            Self::Export(command) => command.run(ledger).await,
            Self::Runs(command) => command.run(ledger).await,
            Self::Step(command) => command.run(ledger, places).await,
            Self::Grant(command) => command.run(ledger, places).await,
            Self::Blocks(command) => command.run(ledger).await,
            Self::Environments(command) => command.run(ledger, places).await,
            Self::Stop(command) => command.run(ledger, places).await,
            Self::Audit(command) => command.run(ledger).await,
        };
        ledger.close().await;
        outcome
    }
}

pub(super) async fn open(places: &Places) -> Result<Operator, Exit> {
    Ok(Operator::open(&places.state_folder()?).await?)
}

/// Who is deciding. Whoever can write the state folder is trusted to say.
#[derive(clap::Args)]
pub(super) struct Reviewer {
    /// The name to put on record [default: this user's]
    #[arg(long, env = "POSTERN_REVIEWER", value_name = "NAME")]
    reviewer: Option<String>,
}

impl Reviewer {
    pub fn name(&self) -> String {
        let names = [self.reviewer.clone(), std::env::var("USER").ok()];
        let name = names.into_iter().flatten().find(|name| !name.is_empty());
        name.unwrap_or_else(|| format!("uid {}", rustix::process::getuid().as_raw()))
    }
}

/// The policy that `--config` names, and those that are being served from this state folder.
async fn policies(ledger: &Operator, places: &Places) -> Result<Vec<Policy>, Exit> {
    let origins = ledger.origins().await?;
    let served = origins.iter().map(String::as_str);
    let mut sources: Vec<_> = served.filter_map(Source::from_origin).collect();
    if let Ok(file) = places.policy_file()
        && (places.config.is_some() || file.exists())
        && !sources.contains(&Source::File(file.clone()))
    {
        sources.push(Source::File(file));
    }
    let state = places.state_folder()?;
    let load = |source| Policy::load(source, &state).map_err(Exit::usage);
    sources.iter().map(load).collect()
}

/// The largest unit of a span of time, such as `5m`.
fn roughly(span: Duration) -> String {
    let text = humantime::format_duration(Duration::from_secs(span.as_secs())).to_string();
    text.split(' ').next().unwrap_or_default().to_owned()
}

fn age(time: Time) -> String {
    roughly(Time::now().since(time))
}

/// A cell's worth of `text`, which says so if there is more.
fn excerpt(text: &str) -> String {
    match text.char_indices().nth(60) {
        None => text.to_owned(),
        Some(_) => {
            let start: String = text.chars().take(44).collect();
            format!("{start}… ({} bytes)", text.len())
        }
    }
}

fn or_dash(text: &Option<String>) -> String {
    text.as_deref().unwrap_or("-").to_owned()
}
