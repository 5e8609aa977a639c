//! `postern runs`.

use super::{Api, Outcome, Reviewer, age, or_dash};
use crate::cli::output::{self, Format};
use crate::ledger::RunRecord;
use crate::operator::operations::steer::{Done, RunOrder};
use crate::operator::segment;

#[derive(clap::Args)]
pub(in crate::cli) struct Runs {
    #[command(subcommand)]
    action: Option<Action>,
    /// Also those that have ended
    #[arg(long)]
    all: bool,
    #[command(flatten)]
    format: Format,
}

#[derive(clap::Subcommand)]
enum Action {
    /// Start a named run before its agent does, to give it a step or a grant; prints its id
    Start {
        #[arg(value_parser = clap::builder::NonEmptyStringValueParser::new())]
        name: String,
        /// Whose run it is
        #[arg(long, default_value = "local")]
        caller: String,
        /// The profile that it will have
        #[arg(long)]
        profile: Option<String>,
    },
    /// End a run, with its step, labels and grants
    End {
        run: String,
        #[command(flatten)]
        reviewer: Reviewer,
    },
}

impl Runs {
    pub async fn run(self, api: &Api<'_>) -> Outcome {
        match self.action {
            Some(Action::Start {
                name,
                caller,
                profile,
            }) => {
                let order = RunOrder {
                    name,
                    caller: Some(caller),
                    profile,
                };
                let Done { id } = api.client().post("/runs", &order).await?;
                output::line(id)
            }
            Some(Action::End { run, reviewer }) => {
                let path = format!("/runs/{}/end", segment(&run));
                api.acting(&reviewer).post::<Done>(&path, &()).await?;
                output::line(format!("Ended run {run}."))
            }
            None => self.format.list(
                &api.client()
                    .get::<Vec<RunRecord>>(&format!("/runs?all={}", self.all))
                    .await?,
                [
                    "id", "status", "caller", "profile", "step", "pending", "idle", "labels",
                ],
                |run| {
                    [
                        run.id.clone(),
                        run.status.clone(),
                        run.caller.clone(),
                        or_dash(&run.profile),
                        or_dash(&run.step),
                        run.pending.to_string(),
                        age(run.active_at),
                        run.labels.join(", "),
                    ]
                },
            ),
        }
    }
}
