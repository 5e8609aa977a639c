//! Commands that bring servers into a policy.

mod add;
mod catalog;
mod draft;
mod files;
mod import;
mod policy_file;
mod yaml;

use super::{Outcome, Places};

#[derive(clap::Subcommand)]
pub(super) enum Command {
    /// Connect to a server, test it, and write it into the policy
    Add(add::Add),
    /// List the servers whose risks are built in, or show one
    Catalog(catalog::Catalog),
    /// Copy the servers of an MCP client's config into the policy
    Import(import::Import),
}

impl Command {
    pub(super) async fn run(self, places: &Places) -> Outcome {
        match self {
            Self::Add(add) => add.run(places).await,
            Self::Catalog(catalog) => catalog.run(),
            Self::Import(import) => import.run(places),
        }
    }
}
