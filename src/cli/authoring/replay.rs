//! `postern replay`

mod judge;

use std::collections::BTreeMap;
use std::path::PathBuf;

use serde::Serialize;

use super::history::{History, Selection, remembered};
use super::{count, load};
use crate::cli::output::{self, Format};
use crate::cli::{Outcome, Places};
use crate::ledger::Kind;
use crate::policy::{Mode, Source};
use judge::Judge;

#[derive(clap::Args)]
pub(in crate::cli) struct Replay {
    /// The policy to try [default: the policy file]
    #[arg(value_name = "CANDIDATE")]
    candidate: Option<PathBuf>,
    #[command(flatten)]
    selection: Selection,
    #[command(flatten)]
    format: Format,
}

/// In the order of the report.
#[derive(Clone, Copy, PartialEq, Eq, PartialOrd, Ord, Serialize)]
#[serde(rename_all = "snake_case")]
enum Change {
    NewlyAllowed,
    NoLongerDenied,
    NewlyHeld,
    NewlyDenied,
    CannotJudge,
}

impl Change {
    fn between(before: Mode, after: Mode) -> Option<Self> {
        (before != after).then_some(match (before, after) {
            (_, Mode::Allow) => Self::NewlyAllowed,
            (Mode::Deny, _) => Self::NoLongerDenied,
            (_, Mode::RequireApproval) => Self::NewlyHeld,
            (_, Mode::Deny) => Self::NewlyDenied,
        })
    }

    fn words(self) -> &'static str {
        [
            "newly allowed",
            "no longer denied",
            "newly held",
            "newly denied",
            "cannot judge",
        ][self as usize]
    }
}

/// What calls that change alike have in common.
#[derive(PartialEq, Eq, PartialOrd, Ord, Serialize)]
struct Group {
    change: Change,
    server: Option<String>,
    tool: Option<String>,
    before: Option<Mode>,
    after: Option<Mode>,
    reason: String,
}

#[derive(Serialize)]
struct Row {
    #[serde(flatten)]
    group: Group,
    calls: usize,
    /// The first few.
    events: Vec<i64>,
}

impl Replay {
    pub(super) async fn run(self, places: &Places) -> Outcome {
        const EVENTS_SHOWN: usize = 5;
        let current = places.policy_file()?;
        let policy = load(self.candidate.unwrap_or_else(|| current.clone()), places)?;
        let history = History::open(&places.state_folder()?).await?;
        let origin = history.subject(&Source::File(current));
        let servers = remembered(&history.operator, origin.as_deref().unwrap_or_default()).await?;
        let mut judge = Judge::new(&policy, servers);

        let (mut groups, mut total) = (BTreeMap::<Group, (usize, Vec<i64>)>::new(), 0);
        let mut calls = history
            .events(Kind::Call, &self.selection, origin.as_deref())
            .await?;
        while let Some(call) = calls.next().await? {
            let (change, after, reason) = match judge.again(&call) {
                Ok(None) => continue,
                Ok(Some((after, reason))) => (
                    call.mode.and_then(|before| Change::between(before, after)),
                    Some(after),
                    reason,
                ),
                Err(why) => (Some(Change::CannotJudge), None, why),
            };
            total += 1;
            if let Some(change) = change {
                let group = Group {
                    change,
                    server: call.server,
                    tool: call.tool,
                    before: call.mode,
                    after,
                    reason,
                };
                let (calls, events) = groups.entry(group).or_default();
                *calls += 1;
                events.extend((events.len() < EVENTS_SHOWN).then_some(call.seq));
            }
        }

        let rows: Vec<_> = groups
            .into_iter()
            .map(|(group, (calls, events))| Row {
                group,
                calls,
                events,
            })
            .collect();
        if self.format.json || !rows.is_empty() {
            self.format.list(
                &rows,
                ["change", "tool", "was", "calls", "events", "reason"],
                Row::cells,
            )?;
        }
        if self.format.json {
            return Ok(());
        }
        let sum = |judged: bool| -> usize {
            rows.iter()
                .filter(|row| row.group.after.is_some() == judged)
                .map(|row| row.calls)
                .sum()
        };
        output::line(format_args!(
            "{}: {} would change, {} cannot be judged",
            count(total, "recorded call"),
            sum(true),
            sum(false)
        ))
    }
}

impl Row {
    fn cells(&self) -> [String; 6] {
        let Group {
            change,
            server,
            tool,
            before,
            reason,
            ..
        } = &self.group;
        [
            change.words().into(),
            format!(
                "{}/{}",
                server.as_deref().unwrap_or("?"),
                tool.as_deref().unwrap_or("?")
            ),
            before.map(|mode| mode.to_string()).unwrap_or_default(),
            self.calls.to_string(),
            self.events
                .iter()
                .map(i64::to_string)
                .collect::<Vec<_>>()
                .join(","),
            reason.clone(),
        ]
    }
}
