//! `postern grant`.

use std::num::NonZeroU32;

use super::{Api, Outcome, Reviewer, or_dash, roughly};
use crate::cli::output::{self, Format};
use crate::ledger::{GrantRecord, Time};
use crate::operator::operations::steer::{Done, GrantOrder, Granted};
use crate::operator::segment;

#[derive(clap::Args)]
#[command(group = clap::ArgGroup::new("covered").args(["tools", "step"]).multiple(true).requires("run"))]
pub(in crate::cli) struct Grant {
    #[command(subcommand)]
    action: Option<Action>,
    /// The run whose calls are approved; without it, the grants in force are listed
    #[arg(requires = "covered")]
    run: Option<String>,
    /// The tools that it covers [default with --step: all]
    #[arg(
        long,
        alias = "tool",
        value_name = "SERVER/TOOL",
        value_delimiter = ','
    )]
    tools: Vec<String>,
    /// Only while the run is at this step
    #[arg(long)]
    step: Option<String>,
    /// Only calls for which this condition holds
    #[arg(long, value_name = "CEL", requires = "run")]
    when: Option<String>,
    /// How long it lasts
    #[arg(long = "for", value_name = "DURATION", default_value = "30m")]
    lasts: String,
    /// How many calls it covers
    #[arg(long, default_value = "50")]
    count: NonZeroU32,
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
    pub async fn run(mut self, api: &Api<'_>) -> Outcome {
        match (self.action.take(), self.run.take()) {
            (Some(Action::Revoke { id, reviewer }), _) => {
                let path = format!("/grants/{}", segment(&id));
                let Done { id } = api.acting(&reviewer).delete(&path).await?;
                output::line(format!("Revoked grant {id}."))
            }
            (Some(Action::List(format)), _) => list(api, format).await,
            (None, None) => list(api, self.format).await,
            (None, Some(run)) => self.make(run, api).await,
        }
    }

    async fn make(self, run: String, api: &Api<'_>) -> Outcome {
        let count = self.count;
        let order = GrantOrder {
            run,
            tools: self.tools,
            step: self.step,
            when: self.when,
            lasts: Some(self.lasts),
            count: Some(count),
        };
        let Granted { grant, warnings } =
            api.acting(&self.reviewer).post("/grants", &order).await?;
        for warning in warnings {
            output::remark(format!("warning: {warning}"));
        }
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

async fn list(api: &Api<'_>, format: Format) -> Outcome {
    let headings = [
        "id", "run", "step", "tools", "used", "left", "reviewer", "when",
    ];
    let grants: Vec<GrantRecord> = api.client().get("/grants").await?;
    format.list(&grants, headings, |grant| {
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
