//! Commands that bring servers into a policy.

use super::{Outcome, Places};

#[derive(clap::Subcommand)]
pub(super) enum Command {}

impl Command {
    pub(super) async fn run(self, _places: &Places) -> Outcome {
        match self {}
    }
}
