//! `postern blocks`.

use super::{Api, Outcome, Reviewer, age};
use crate::cli::output::{self, Format};
use crate::ledger::BlockRecord;
use crate::operator::operations::steer::Done;
use crate::operator::segment;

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
    pub async fn run(self, api: &Api<'_>) -> Outcome {
        if let Some(Action::Clear { id, reviewer }) = self.action {
            let path = format!("/blocks/{}", segment(&id));
            let Done { id } = api.acting(&reviewer).delete(&path).await?;
            return output::line(format!("Cleared block {id}."));
        }
        let blocks: Vec<BlockRecord> = api.client().get("/blocks").await?;
        let headings = ["id", "environment", "run", "age", "proposal", "tool"];
        self.format.list(&blocks, headings, |block| {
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
