//! `postern environments`.

use std::collections::BTreeSet;

use super::{Api, Outcome};
use crate::cli::output::Format;
use crate::operator::operations::steer::Environment;

#[derive(clap::Args)]
pub(in crate::cli) struct Environments {
    #[command(flatten)]
    format: Format,
}

impl Environments {
    pub async fn run(self, api: &Api<'_>) -> Outcome {
        let all: Vec<Environment> = api.client().get("/environments").await?;
        let headings = ["name", "health", "blocks", "paused runs", "propose only"];
        self.format.list(&all, headings, |environment| {
            let paused: BTreeSet<_> = environment.blocks.iter().map(|block| &*block.run).collect();
            let axes = environment.propose_only.iter().map(|axis| axis.as_str());
            [
                environment.name.clone(),
                environment.health.clone(),
                environment.blocks.len().to_string(),
                Vec::from_iter(paused).join(", "),
                Vec::from_iter(axes).join(", "),
            ]
        })
    }
}
