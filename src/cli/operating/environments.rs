//! `postern environments`.

use std::collections::{BTreeMap, BTreeSet};

use serde::Serialize;

use super::{Outcome, Places, policies};
use crate::cli::output::Format;
use crate::ledger::{BlockRecord, Operator};
use crate::policy::{Axis, Policy};

#[derive(clap::Args)]
pub(in crate::cli) struct Environments {
    #[command(flatten)]
    format: Format,
}

#[derive(Serialize)]
struct Health<'a> {
    name: &'a str,
    /// `healthy` or `blocked`.
    health: &'static str,
    propose_only: &'a [Axis],
    blocks: Vec<&'a BlockRecord>,
}

impl<'a> Health<'a> {
    fn new(name: &'a str, propose_only: &'a [Axis]) -> Self {
        let (health, blocks) = ("healthy", Vec::new());
        Self {
            name,
            health,
            propose_only,
            blocks,
        }
    }

    fn row(&self) -> [String; 5] {
        let paused: BTreeSet<_> = self.blocks.iter().map(|block| block.run.as_str()).collect();
        let axes: Vec<_> = self.propose_only.iter().map(|axis| axis.as_str()).collect();
        [
            self.name.to_owned(),
            self.health.to_owned(),
            self.blocks.len().to_string(),
            Vec::from_iter(paused).join(", "),
            axes.join(", "),
        ]
    }
}

impl Environments {
    pub async fn run(self, ledger: &Operator, places: &Places) -> Outcome {
        let (policies, blocks) = (policies(ledger, places).await?, ledger.blocks().await?);
        let mut all = BTreeMap::new();
        for declared in policies.iter().flat_map(Policy::environments) {
            all.insert(
                &declared.name,
                Health::new(&declared.name, &declared.propose_only),
            );
        }
        // A block outlives the removal of its environment from the policy.
        for block in &blocks {
            let name = &block.environment;
            let environment = all.entry(name).or_insert_with(|| Health::new(name, &[]));
            environment.health = "blocked";
            environment.blocks.push(block);
        }
        let headings = ["name", "health", "blocks", "paused runs", "propose only"];
        self.format
            .list(&Vec::from_iter(all.into_values()), headings, Health::row)
    }
}
