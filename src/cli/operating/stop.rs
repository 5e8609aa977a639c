//! `postern stop`.

use super::{Exit, Outcome, Places, Reviewer, age, or_dash, policies};
use crate::cli::output::{self, Format};
use crate::ledger::{Operator, StopRecord};
use crate::policy::{Policy, did_you_mean};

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
    pub async fn run(self, ledger: &Operator, places: &Places) -> Outcome {
        match self.action {
            Some(Action::List(format)) => list(ledger, format).await,
            Some(Action::Lift { id, reviewer }) => lift(ledger, id, &reviewer.name()).await,
            None => self.order(ledger, places).await,
        }
    }

    async fn order(self, ledger: &Operator, places: &Places) -> Outcome {
        let [run, server, reason] = [&self.run, &self.server, &self.reason].map(Option::as_deref);
        let stop = ledger
            .stop(run, server, reason, &self.reviewer.name())
            .await?;
        // Only a warning: a stop must work even while the policy does not load.
        if let Some(server) = server
            && let Ok(policies) = policies(ledger, places).await
            && policies
                .iter()
                .all(|policy| policy.server(server).is_none())
        {
            let known = policies.iter().flat_map(Policy::servers);
            let hint = did_you_mean(server, known.map(|known| &*known.name));
            output::remark(format!(
                "warning: no policy in use has a server `{server}`{hint}"
            ));
        }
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

async fn list(ledger: &Operator, format: Format) -> Outcome {
    let headings = ["id", "halts", "age", "reviewer", "reason"];
    format.list(&ledger.stops().await?, headings, |stop| {
        [
            stop.id.clone(),
            scope(stop),
            age(stop.created_at),
            stop.reviewer.clone(),
            or_dash(&stop.reason),
        ]
    })
}

async fn lift(ledger: &Operator, id: Option<String>, reviewer: &str) -> Outcome {
    let id = match (id, &ledger.stops().await?[..]) {
        (Some(id), _) => id,
        (None, [only]) => only.id.clone(),
        (None, []) => return Err(Exit::Failed("no stop is in force".into())),
        (None, _) => {
            return Err(Exit::usage(
                "name the stop to lift; see `postern stop list`",
            ));
        }
    };
    let lifted = ledger.lift_stop(&id, reviewer).await?;
    output::line(format!("Lifted the stop on {}.", scope(&lifted)))
}

fn scope(stop: &StopRecord) -> String {
    match (&stop.run, &stop.server) {
        (None, None) => "everything".to_owned(),
        (Some(run), None) => format!("run {run}"),
        (None, Some(server)) => format!("server {server}"),
        (Some(run), Some(server)) => format!("server {server} for run {run}"),
    }
}
