//! `postern blocks`.

use super::{Outcome, Reviewer, age};
use crate::cli::output::{self, Format};
use crate::ledger::Operator;

#[derive(clap::Args)]
pub(in crate::cli) struct Blocks {
    #[command(subcommand)]
    action: Option<Action>,
    #[command(flatten)]
    format: Format,
}

#[derive(clap::Subcommand)]
enum Action {
    /// Let the run go on without deciding the block's proposal
    Clear {
        id: String,
        #[command(flatten)]
        reviewer: Reviewer,
    },
}

impl Blocks {
    pub async fn run(self, ledger: &Operator) -> Outcome {
        if let Some(Action::Clear { id, reviewer }) = self.action {
            let id = ledger.clear_block(&id, &reviewer.name()).await?;
            return output::line(format!("Cleared block {id}."));
        }
        let headings = ["id", "environment", "run", "age", "proposal", "tool"];
        self.format
            .list(&ledger.blocks().await?, headings, |block| {
                [
                    block.id.clone(),
                    block.environment.clone(),
                    block.run.clone(),
                    age(block.created_at),
                    block.proposal.clone(),
                    format!("{}/{}", block.server, block.tool),
                ]
            })
    }
}
