//! Commands that help to deploy Postern.

mod caller_token;
mod probe;

use super::{Outcome, Places};

#[derive(clap::Subcommand)]
pub(super) enum Command {
    /// Make a static token for a caller, and the lines that admit it in a policy
    CallerToken(caller_token::CallerToken),
    /// Exit 0 if the Postern on this host answers its probe, for images with no shell
    Probe(probe::Probe),
}

impl Command {
    pub(super) async fn run(self, _places: &Places) -> Outcome {
        match self {
            Self::CallerToken(command) => command.run(),
            Self::Probe(command) => command.run().await,
        }
    }
}
