//! `postern reject`.

use super::{Api, Outcome, Reviewer};
use crate::cli::output;
use crate::operator::operations::decide::Rejection;
use crate::operator::operations::queue::Shown;
use crate::operator::segment;

#[derive(clap::Args)]
pub(in crate::cli) struct Reject {
    /// The proposal's id, or the start of it
    id: String,
    /// What to tell the agent
    #[arg(long, value_name = "TEXT")]
    reason: Option<String>,
    #[command(flatten)]
    reviewer: Reviewer,
}

impl Reject {
    pub async fn run(self, api: &Api<'_>) -> Outcome {
        let path = format!("/proposals/{}/reject", segment(&self.id));
        let rejection = Rejection {
            reason: self.reason,
        };
        let rejected: Shown = api.acting(&self.reviewer).post(&path, &rejection).await?;
        output::line(format!(
            "Rejected {}: {}/{}",
            rejected.id, rejected.server, rejected.tool
        ))
    }
}
