//! `postern reject`.

use super::{Outcome, Reviewer};
use crate::cli::output;
use crate::ledger::Operator;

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
    pub async fn run(self, ledger: &Operator) -> Outcome {
        let (reviewer, reason) = (self.reviewer.name(), self.reason.as_deref());
        let rejected = ledger.reject(&self.id, &reviewer, reason).await?;
        output::line(format!(
            "Rejected {}: {}/{}",
            rejected.id, rejected.server, rejected.tool
        ))
    }
}
