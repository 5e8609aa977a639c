//! Commands that work on a policy.

mod check;
mod explain;
mod history;
mod replay;
mod suggest;
mod test;

use super::{Exit, Outcome, Places};
use crate::policy::{Policy, Source};

#[derive(clap::Subcommand)]
pub(super) enum Command {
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
            Self::Check(command) => command.run(places),
            Self::Test(command) => command.run(places),
            Self::Explain(command) => command.run(places).await,
            Self::Replay(command) => command.run(places).await,
            Self::Suggest(command) => command.run(places).await,
        }
    }
}

fn load(file: std::path::PathBuf, places: &Places) -> Result<Policy, Exit> {
    Policy::load(&Source::File(file), &places.state_folder()?).map_err(Exit::usage)
}

/// `1 rule`, `2 rules`.
fn count(number: usize, noun: &str) -> String {
    format!("{number} {noun}{}", if number == 1 { "" } else { "s" })
}
