//! `postern check`

use std::time::SystemTime;

use super::history::pinned;
use super::{Surveyed, count, load, no_default_profile, survey};
use crate::cli::{Exit, Outcome, Places, output};
use crate::ledger::Operator;
use crate::policy::{Lock, Policy, json_schema};

#[derive(clap::Args)]
pub(in crate::cli) struct Check {
    /// Print the policy file's JSON Schema, for an editor
    #[arg(long, env = "POSTERN_SCHEMA", value_parser = clap::builder::FalseyValueParser::new())]
    schema: bool,
    /// Fail on a warning
    #[arg(long, env = "POSTERN_STRICT", value_parser = clap::builder::FalseyValueParser::new())]
    strict: bool,
    /// Also connect to each server, to check the names of tools and arguments against it
    #[arg(long, env = "POSTERN_CONNECT", value_parser = clap::builder::FalseyValueParser::new())]
    connect: bool,
}

impl Check {
    pub(super) async fn run(self, places: &Places) -> Outcome {
        if self.schema {
            return output::json(&json_schema());
        }
        let policy = load(places.policy_file()?, places)?;
        let policy = if self.connect {
            let Surveyed { policy, reached } = survey(policy, None, places).await?;
            reached?;
            policy
        } else {
            policy.into()
        };
        let known = known_tools(&policy, places).await?;
        let warnings = policy.warnings(&known, SystemTime::now());
        warnings.iter().try_for_each(output::line)?;
        let found = count(warnings.len(), "warning");
        output::line(format_args!(
            "{} is valid: {}, {found}",
            policy.source(),
            count(policy.servers().count(), "server")
        ))?;
        // Not a warning: it is how a policy makes every caller name a profile.
        if policy.profile(None).is_err() {
            output::line(format_args!("Note: {}.", no_default_profile(&policy)))?;
        }
        let is_known = |name| known.servers.contains_key(name);
        let mut enabled = policy.servers().filter(|server| server.enabled);
        if !enabled.all(|server| is_known(&server.name)) {
            output::line(
                "With --connect or a lock file, the names of tools and arguments are checked too.",
            )?;
        }
        if self.strict && !warnings.is_empty() {
            return Err(Exit::Failed(format!("{found} under --strict")));
        }
        Ok(())
    }
}

/// The lock file, or else the stored pins. A check makes no state folder.
async fn known_tools(policy: &Policy, places: &Places) -> Result<Lock, Exit> {
    let state = places.state_folder()?;
    if policy.lock().is_some() || !state.exists() {
        return Ok(policy.lock().cloned().unwrap_or_default());
    }
    pinned(&Operator::open(&state).await?, &policy.source().origin()).await
}
