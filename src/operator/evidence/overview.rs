//! How calls were decided today, and how long people took this week.

use std::collections::HashMap;
use std::time::Duration;

use serde::Serialize;
use utoipa::ToSchema;

use super::Event;
use crate::ledger::{Filter, Hour, Kind, Time};
use crate::operator::{Operations, Result};

const WEEK: Duration = Duration::from_secs(7 * 86_400);
/// Each span's name, and the seconds that it is shorter than.
const SPANS: [(&str, u64); 7] = [
    ("<15s", 15),
    ("<1m", 60),
    ("<5m", 300),
    ("<30m", 1800),
    ("<4h", 14_400),
    ("<1d", 86_400),
    ("longer", u64::MAX),
];

#[derive(Serialize, ToSchema)]
pub struct Overview {
    /// The last 24 hours, oldest first.
    pub hours: Vec<Hour>,
    /// The proposals of the last seven days, by the time to their first approval.
    pub approvals: Vec<Span>,
    pub median_approval_seconds: Option<u64>,
}

#[derive(Serialize, ToSchema)]
pub struct Span {
    pub name: &'static str,
    pub proposals: usize,
}

impl Operations {
    pub async fn overview(&self) -> Result<Overview> {
        let ledger = &self.office.ledger;
        let recent = Filter {
            kind: Some(Kind::Proposal),
            since: Some(Time::now() - WEEK),
            ..Filter::default()
        };
        let mut steps = ledger.events(recent).await?;
        let (mut made, mut waits) = (HashMap::new(), Vec::new());
        while let Some(entry) = steps.next().await? {
            let event = Event::parse(&entry.json);
            match (event.outcome.as_deref(), event.time) {
                (Some("proposed"), Some(time)) => drop(made.insert(event.proposal, time)),
                (Some("approved"), Some(time)) => {
                    let made = made.remove(&event.proposal);
                    waits.extend(made.map(|made| time.since(made).as_secs()));
                }
                _ => {}
            }
        }
        waits.sort_unstable();
        let mut counted = 0;
        let span = |(name, end)| {
            let proposals = waits.partition_point(|&wait| wait < end) - counted;
            counted += proposals;
            Span { name, proposals }
        };
        Ok(Overview {
            approvals: SPANS.map(span).into(),
            median_approval_seconds: waits.get(waits.len() / 2).copied(),
            hours: ledger.hours(24).await?,
        })
    }
}
