//! `postern lock`

use std::path::PathBuf;

use super::history::remembered;
use super::review::{changes, heading};
use super::{Surveyed, count, load, survey};
use crate::cli::{Exit, Outcome, Places, output};
use crate::ledger::Operator;
use crate::operator::operations::tools::described;
use crate::policy::{Lock, PinMode, Policy, lock_file};

#[derive(clap::Args)]
pub(in crate::cli) struct LockArgs {
    /// Write nothing; fail unless the lock file matches the policy and its servers
    #[arg(long, env = "POSTERN_CHECK", value_parser = clap::builder::FalseyValueParser::new())]
    check: bool,
}

impl LockArgs {
    pub(super) async fn run(self, places: &Places) -> Outcome {
        let policy = load(places.policy_file()?, places)?;
        let Surveyed { policy, reached } = survey(policy, None, places).await?;
        reached?;
        let operator = Operator::open(&places.state_folder()?).await?;
        let mut stored = remembered(&operator, &policy.source().origin()).await?;

        // Pins are carried over and never renewed, or locking would accept a change unseen.
        let mut old = policy.lock().cloned().unwrap_or_default().servers;
        let (mut lock, mut added) = (Lock::default(), Vec::new());
        for server in policy.servers() {
            let (name, stored) = (&server.name, stored.remove(&server.name));
            let pins = match (old.remove(name), stored) {
                (_, Some(stored)) if server.pin == PinMode::None => stored.live,
                (Some(pins), _) => pins,
                (None, Some(stored)) if server.enabled => {
                    added.push(name);
                    stored.pins
                }
                (None, _) => continue,
            };
            lock.servers.insert(name.clone(), pins);
        }

        if self.check {
            let mut changes = changes(&operator, &policy).await?;
            changes.retain(|change| !added.contains(&&change.server));
            let lacking = added.iter().map(|name| format!("{name} is not locked"));
            let spare = old
                .keys()
                .map(|name| format!("{name} is not in the policy"));
            let changes: Vec<_> = described(&policy, changes).collect();
            let faults = lacking.chain(spare).chain(changes.iter().map(heading));
            let remedy = match (added.is_empty() && old.is_empty(), changes.is_empty()) {
                (_, true) => "run `postern lock`",
                (true, false) => {
                    "review `postern tools diff`, then run `postern tools accept SERVER`"
                }
                (false, false) => {
                    "run `postern lock`, review `postern tools diff`, then run `postern tools accept SERVER`"
                }
            };
            return report(&policy, &faults.collect::<Vec<_>>(), remedy);
        }
        let file = write(&lock, &policy)?;
        let tools = lock.servers.values().map(|pins| pins.tools.len()).sum();
        output::line(format_args!(
            "Wrote {}: {} of {}. Commit it.",
            file.display(),
            count(tools, "tool"),
            count(lock.servers.len(), "server")
        ))?;
        let unreviewed = changes(&operator, &load(places.policy_file()?, places)?).await?;
        if !unreviewed.is_empty() {
            output::remark(format_args!(
                "Left out until accepted: {}. See `postern tools diff`.",
                count(unreviewed.len(), "change")
            ));
        }
        Ok(())
    }
}

fn report(policy: &Policy, faults: &[String], remedy: &str) -> Outcome {
    faults.iter().try_for_each(output::line)?;
    let file = lock_file(&policy.files()[0]);
    let file = file.display();
    match (policy.lock(), faults) {
        (None, _) => Err(Exit::Failed(format!(
            "there is no {file}; run `postern lock`"
        ))),
        (_, []) => output::line(format_args!("{file} is up to date.")),
        _ => Err(Exit::Failed(format!("{file} is out of date; {remedy}"))),
    }
}

/// For a policy that came from a file.
pub(super) fn write(lock: &Lock, policy: &Policy) -> Result<PathBuf, Exit> {
    let file = lock_file(&policy.files()[0]);
    match lock.write(&file) {
        Ok(()) => Ok(file),
        Err(cause) => Err(Exit::Failed(format!(
            "cannot write {}: {cause}",
            file.display()
        ))),
    }
}
