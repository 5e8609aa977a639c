//! Counts of calls: by the hour, which the index keeps, and by who made them.

use std::collections::BTreeMap;

use serde::{Deserialize, Serialize};
use sqlx::AnyConnection;

use super::line::{self, Line};
use super::query::Batches;
use super::{Filter, Kind};
use crate::ledger::{Operator, Result, Time};
use crate::policy::Mode;

const HOUR: i64 = 3600 * 1_000_000;

/// The calls of one hour, by how they were decided.
#[derive(Debug, Clone, Copy, Serialize, utoipa::ToSchema)]
pub struct Hour {
    pub start: Time,
    pub allowed: i64,
    pub held: i64,
    pub denied: i64,
}

/// What a batch adds to its hours.
#[derive(Default)]
pub(super) struct Tally(BTreeMap<i64, [i64; 3]>);

impl Tally {
    pub fn add(&mut self, line: &Line<'_>) {
        let column = match line::keys(line.keys) {
            [br#""call""#, _, _, _, _, br#""allow""#, ..] => 0,
            [br#""call""#, _, _, _, _, br#""require_approval""#, ..] => 1,
            [br#""call""#, ..] => 2,
            _ => return,
        };
        self.0.entry(line.time.0 / HOUR).or_default()[column] += 1;
    }

    pub async fn save(&self, sql: &mut AnyConnection) -> Result<()> {
        for (hour, [allowed, held, denied]) in &self.0 {
            sqlx::query(
                "INSERT INTO hours VALUES ($1, $2, $3, $4) ON CONFLICT (hour) DO UPDATE SET
                 allowed = hours.allowed + $2, held = hours.held + $3, denied = hours.denied + $4",
            )
            .bind(hour)
            .bind(allowed)
            .bind(held)
            .bind(denied)
            .execute(&mut *sql)
            .await?;
        }
        Ok(())
    }
}

/// One caller's calls of one tool that were allowed or held, under one profile and policy version.
#[derive(Debug, Clone)]
pub struct Use {
    pub caller: String,
    pub workspace: Option<String>,
    pub profile: Option<String>,
    pub policy: Option<String>,
    pub server: String,
    pub tool: String,
    pub calls: u64,
    pub last: Time,
}

#[derive(Deserialize, PartialEq, Eq, PartialOrd, Ord)]
struct Terms {
    workspace: Option<String>,
    profile: Option<String>,
    policy: Option<String>,
}

/// The caller, server and tool as a line spells them.
type Subject = ([Vec<u8>; 3], Terms);
type Uses = BTreeMap<Subject, (u64, Time)>;

impl Operator {
    /// The last `count` hours, of which the last is this one.
    pub async fn hours(&self, count: u16) -> Result<Vec<Hour>> {
        self.store().index().await?;
        let end = Time::now().0 / HOUR + 1;
        let wanted = end - i64::from(count)..end;
        let rows: Vec<(i64, i64, i64, i64)> =
            sqlx::query_as("SELECT hour, allowed, held, denied FROM hours WHERE hour >= $1")
                .bind(wanted.start)
                .fetch_all(&mut *self.store().read().await?)
                .await?;
        let hour = |hour| {
            let row = rows.iter().find(|row| row.0 == hour);
            let (_, allowed, held, denied) = row.copied().unwrap_or_default();
            Hour {
                start: Time(hour * HOUR),
                allowed,
                held,
                denied,
            }
        };
        Ok(wanted.map(hour).collect())
    }

    /// Reads every call since a time.
    pub async fn uses(&self, since: Option<Time>) -> Result<Vec<Use>> {
        let calls = Filter {
            kind: Some(Kind::Call),
            since,
            ..Filter::default()
        };
        let mut batches = Batches::search(self.store(), calls).await?;
        let mut all = Uses::new();
        loop {
            let sieve = batches.sieve.clone();
            let counted = batches.next(move |batch| {
                let mut uses = Uses::new();
                let lines = batch.lines();
                let lines = lines.filter(|(seq, line)| sieve.passes(*seq, line.as_ref()));
                for (key, time) in lines.filter_map(|(_, line)| used(&line?)) {
                    add(uses.entry(key).or_default(), (1, time));
                }
                Ok(uses)
            });
            let Some(uses) = counted.await? else { break };
            for (key, more) in uses {
                add(all.entry(key).or_default(), more);
            }
        }
        let text = |json: &[u8]| serde_json::from_slice(json).ok();
        let uses = all
            .into_iter()
            .filter_map(|((names, terms), (calls, last))| {
                Some(Use {
                    caller: text(&names[0])?,
                    workspace: terms.workspace,
                    profile: terms.profile,
                    policy: terms.policy,
                    server: text(&names[1])?,
                    tool: text(&names[2])?,
                    calls,
                    last,
                })
            });
        Ok(uses.collect())
    }
}

/// Denied calls are left out, and with them every name that an agent made up.
fn used(line: &Line<'_>) -> Option<(Subject, Time)> {
    let [_, caller, _, server, tool, mode, ..] = line::keys(line.keys);
    (serde_json::from_slice::<Mode>(mode).ok()? != Mode::Deny).then_some(())?;
    let terms = serde_json::from_slice(line.facts).ok()?;
    Some((([caller, server, tool].map(Vec::from), terms), line.time))
}

fn add(sum: &mut (u64, Time), (calls, last): (u64, Time)) {
    *sum = (sum.0 + calls, sum.1.max(last));
}
