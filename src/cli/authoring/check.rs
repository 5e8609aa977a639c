//! `postern check`

use std::time::SystemTime;

use super::{count, load};
use crate::cli::{Exit, Outcome, Places, output};
use crate::policy::{Lock, json_schema};

#[derive(clap::Args)]
pub(in crate::cli) struct Check {
    /// Print the policy file's JSON Schema, for an editor
    #[arg(long, env = "POSTERN_SCHEMA", value_parser = clap::builder::FalseyValueParser::new())]
    schema: bool,
    /// Fail on a warning
    #[arg(long, env = "POSTERN_STRICT", value_parser = clap::builder::FalseyValueParser::new())]
    strict: bool,
}

impl Check {
    pub(super) fn run(self, places: &Places) -> Outcome {
        if self.schema {
            return output::json(&json_schema());
        }
        let policy = load(places.policy_file()?, places)?;
        let warnings =
            policy.warnings(policy.lock().unwrap_or(&Lock::default()), SystemTime::now());
        warnings.iter().try_for_each(output::line)?;
        let found = count(warnings.len(), "warning");
        output::line(format_args!(
            "{} is valid: {}, {found}",
            policy.source(),
            count(policy.servers().count(), "server")
        ))?;
        if policy.lock().is_none() {
            output::line(
                "With a lock file (`postern lock`), the names of tools and arguments are checked too.",
            )?;
        }
        if self.strict && !warnings.is_empty() {
            return Err(Exit::Failed(format!("{found} under --strict")));
        }
        Ok(())
    }
}
