//! `postern step`.

use super::{Exit, Outcome, Places, Reviewer, policies};
use crate::cli::output;
use crate::ledger::Operator;
use crate::policy::{Profile, did_you_mean};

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
    pub async fn run(self, ledger: &Operator, places: &Places) -> Outcome {
        let (run, step) = (&self.run, self.step.as_deref());
        if let Some(step) = step {
            must_exist(ledger, places, run, step).await?;
        }
        ledger.step(run, step, &self.reviewer.name()).await?;
        output::line(match step {
            Some(step) => format!("Run {run} is at step {step}."),
            None => format!("Run {run} is at no step."),
        })
    }
}

/// Checks that the run's profile has this step.
pub(super) async fn must_exist(
    ledger: &Operator,
    places: &Places,
    run: &str,
    step: &str,
) -> Outcome {
    let profile = ledger.profile_of(run).await?;
    let policies = policies(ledger, places).await?;
    let profiles = policies
        .iter()
        .filter_map(|policy| policy.profile(profile.as_deref()).ok()?);
    let steps: Vec<_> = profiles.flat_map(Profile::steps).collect();
    if steps.contains(&step) {
        return Ok(());
    }
    Err(Exit::Failed(match steps.is_empty() {
        true => format!("run {run} has no profile with steps; name its policy with --config"),
        false => format!(
            "the profile of run {run} has no step `{step}`{}",
            did_you_mean(step, steps)
        ),
    }))
}
