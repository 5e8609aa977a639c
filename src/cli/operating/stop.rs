//! `postern stop`.

use super::{Api, Exit, Outcome, Reviewer, age, or_dash};
use crate::cli::output::{self, Format};
use crate::ledger::StopRecord;
use crate::operator::operations::steer::{StopOrder, scope};
use crate::operator::{Client, segment};

#[derive(clap::Args)]
pub(in crate::cli) struct Stop {
    #[command(subcommand)]
    action: Option<Action>,
    /// Halt only this run
    #[arg(long)]
    run: Option<String>,
    /// Halt only the calls to this server
    #[arg(long)]
    server: Option<String>,
    /// Halt everything, which is also the default
    #[arg(long, conflicts_with_all = ["run", "server"])]
    all: bool,
    /// What to tell the agents
    #[arg(long, value_name = "TEXT")]
    reason: Option<String>,
    #[command(flatten)]
    reviewer: Reviewer,
    #[command(flatten)]
    format: Format,
}

#[derive(clap::Subcommand)]
enum Action {
    /// List the stops in force
    List(Format),
    /// Lift a stop
    Lift {
        /// Needed when more than one is in force
        id: Option<String>,
        #[command(flatten)]
        reviewer: Reviewer,
    },
}

impl Stop {
    pub async fn run(self, api: &Api<'_>) -> Outcome {
        match self.action {
            Some(Action::List(format)) => list(api, format).await,
            Some(Action::Lift { id, reviewer }) => lift(&api.acting(&reviewer), id).await,
            None => self.order(api).await,
        }
    }

    async fn order(self, api: &Api<'_>) -> Outcome {
        let order = StopOrder {
            run: self.run,
            server: self.server,
            reason: self.reason,
        };
        let stop: StopRecord = api.acting(&self.reviewer).post("/stops", &order).await?;
        if self.format.json {
            return output::json(&serde_json::to_string(&stop)?);
        }
        output::line(format!(
            "Stopped {}. To resume: postern stop lift {}",
            scope(&stop),
            stop.id
        ))
    }
}

async fn list(api: &Api<'_>, format: Format) -> Outcome {
    let headings = ["id", "halts", "age", "reviewer", "reason"];
    let stops: Vec<StopRecord> = api.client().get("/stops").await?;
    format.list(&stops, headings, |stop| {
        [
            stop.id.clone(),
            scope(stop),
            age(stop.created_at),
            stop.reviewer.clone(),
            or_dash(&stop.reason),
        ]
    })
}

async fn lift(client: &Client, id: Option<String>) -> Outcome {
    let stops: Vec<StopRecord> = client.get("/stops").await?;
    let id = match (id, &stops[..]) {
        (Some(id), _) => id,
        (None, [only]) => only.id.clone(),
        (None, []) => return Err(Exit::Failed("no stop is in force".into())),
        (None, _) => {
            return Err(Exit::usage(
                "name the stop to lift; see `postern stop list`",
            ));
        }
    };
    let lifted = client.delete(&format!("/stops/{}", segment(&id))).await?;
    output::line(format!("Lifted the stop on {}.", scope(&lifted)))
}
