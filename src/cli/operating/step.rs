//! `postern step`.

use super::{Api, Outcome, Reviewer};
use crate::cli::output;
use crate::operator::operations::steer::{Done, StepOrder};
use crate::operator::segment;

#[derive(clap::Args)]
pub(in crate::cli) struct Step {
    run: String,
    #[arg(required_unless_present = "none")]
    step: Option<String>,
    /// Leave the step, for the profile's own tools
    #[arg(long, conflicts_with = "step")]
    none: bool,
    #[command(flatten)]
    reviewer: Reviewer,
}

impl Step {
    pub async fn run(self, api: &Api<'_>) -> Outcome {
        let (run, order) = (&self.run, StepOrder { step: self.step });
        let path = format!("/runs/{}/step", segment(run));
        api.acting(&self.reviewer)
            .post::<Done>(&path, &order)
            .await?;
        output::line(match order.step {
            Some(step) => format!("Run {run} is at step {step}."),
            None => format!("Run {run} is at no step."),
        })
    }
}
