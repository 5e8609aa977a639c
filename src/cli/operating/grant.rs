//! `postern grant`.

use std::time::Duration;

use super::{Outcome, Places, Reviewer, or_dash, roughly, step};
use crate::cli::output::{self, Format};
use crate::ledger::{NewGrant, Operator, Time};
use crate::policy::{BadCondition, Condition, ToolPattern};

#[derive(clap::Args)]
#[command(group = clap::ArgGroup::new("covered").args(["tools", "step"]).multiple(true).requires("run"))]
pub(in crate::cli) struct Grant {
    #[command(subcommand)]
    action: Option<Action>,
    /// The run whose calls are approved; without it, the grants in force are listed
    #[arg(requires = "covered")]
    run: Option<String>,
    /// The tools that it covers [default with --step: all]
    #[arg(long, alias = "tool", value_name = "SERVER/TOOL", value_delimiter = ',', value_parser = ToolPattern::parse)]
    tools: Vec<ToolPattern>,
    /// Only while the run is at this step
    #[arg(long)]
    step: Option<String>,
    /// Only calls for which this condition holds
    #[arg(long, value_name = "CEL", value_parser = condition, requires = "run")]
    when: Option<String>,
    /// How long it lasts
    #[arg(long = "for", value_name = "DURATION", default_value = "30m", value_parser = humantime::parse_duration)]
    lasts: Duration,
    /// How many calls it covers
    #[arg(long, default_value_t = 50, value_parser = clap::value_parser!(u32).range(1..))]
    count: u32,
    #[command(flatten)]
    reviewer: Reviewer,
    #[command(flatten)]
    format: Format,
}

#[derive(clap::Subcommand)]
enum Action {
    /// List the grants in force
    List(Format),
    /// Take a grant back
    Revoke {
        id: String,
        #[command(flatten)]
        reviewer: Reviewer,
    },
}

impl Grant {
    pub async fn run(mut self, ledger: &Operator, places: &Places) -> Outcome {
        match (self.action.take(), self.run.take()) {
            (Some(Action::Revoke { id, reviewer }), _) => {
                let id = ledger.revoke(&id, &reviewer.name()).await?;
                output::line(format!("Revoked grant {id}."))
            }
            (Some(Action::List(format)), _) => list(ledger, format).await,
            (None, None) => list(ledger, self.format).await,
            (None, Some(run)) => self.make(run, ledger, places).await,
        }
    }

    async fn make(self, run: String, ledger: &Operator, places: &Places) -> Outcome {
        if let Some(step) = &self.step {
            step::must_exist(ledger, places, &run, step).await?;
        }
        let tools = match self.tools.is_empty() {
            true => vec!["*/*".to_owned()],
            false => self.tools.iter().map(ToString::to_string).collect(),
        };
        let Self {
            step, when, count, ..
        } = self;
        let covers = NewGrant {
            run,
            origin: None,
            step,
            tools,
            when,
            count,
        };
        let grant = ledger
            .grant(covers, self.lasts, &self.reviewer.name())
            .await?;
        if self.format.json {
            return output::json(&serde_json::to_string(&grant)?);
        }
        output::line(format!(
            "Grant {} lets run {} make up to {count} calls to {} until {}.",
            grant.id,
            grant.covers.run,
            grant.covers.tools.join(", "),
            grant.expires_at,
        ))
    }
}

async fn list(ledger: &Operator, format: Format) -> Outcome {
    let headings = [
        "id", "run", "step", "tools", "used", "left", "reviewer", "when",
    ];
    format.list(&ledger.grants().await?, headings, |grant| {
        [
            grant.id.clone(),
            grant.covers.run.clone(),
            or_dash(&grant.covers.step),
            grant.covers.tools.join(", "),
            format!("{} of {}", grant.used, grant.covers.count),
            roughly(grant.expires_at.since(Time::now())),
            grant.reviewer.clone(),
            or_dash(&grant.covers.when),
        ]
    })
}

fn condition(text: &str) -> Result<String, BadCondition> {
    Condition::compile(text).map(|_| text.to_owned())
}
