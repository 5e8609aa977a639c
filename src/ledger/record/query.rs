//! Finds events, in constant memory.

use std::collections::VecDeque;
use std::fmt::Write;

use serde::de::IgnoredAny;
use sqlx::AssertSqlSafe;

use super::Kind;
use super::batch::{Batch, Row};
use super::line::{self, KEYS, Line};
use crate::ledger::store::{Store, blocking};
use crate::ledger::{Error, Result, Time};
use crate::policy::Mode;

/// Which events are wanted: those that match every field that is set.
#[derive(Debug, Clone, Default)]
pub struct Filter {
    pub kind: Option<Kind>,
    pub caller: Option<String>,
    pub run: Option<String>,
    pub server: Option<String>,
    pub tool: Option<String>,
    pub mode: Option<Mode>,
    pub reviewer: Option<String>,
    pub proposal: Option<String>,
    pub since: Option<Time>,
    pub until: Option<Time>,
    /// Only events with a greater `seq`.
    pub after: i64,
    pub newest_first: bool,
}

impl Filter {
    /// The wanted value of each of [`KEYS`], spelled as in a line.
    fn keys(&self) -> Vec<Option<String>> {
        let Self {
            kind,
            caller,
            run,
            server,
            tool,
            mode,
            reviewer,
            proposal,
            ..
        } = self;
        let values = serde_json::json!([kind, caller, run, server, tool, mode, reviewer, proposal]);
        let values = values.as_array().into_iter().flatten();
        values
            .map(|value| (!value.is_null()).then(|| value.to_string()))
            .collect()
    }
}

/// An event as it was recorded.
#[derive(Debug, Clone)]
pub struct Entry {
    /// Its place among the events of all writers, from 1. It never changes.
    pub seq: i64,
    /// The whole event as a JSON object.
    pub json: String,
}

impl Entry {
    /// `None` if the line is damaged.
    fn of(seq: i64, line: &Line<'_>) -> Option<Self> {
        let time = serde_json::to_string(&line.time).ok()?;
        let mut json = format!(r#"{{"seq":{seq},"time":{time}"#);
        for (key, value) in KEYS.into_iter().zip(line::fields(line.keys)) {
            write!(json, r#","{key}":{}"#, value_or_null(value)?).ok()?;
        }
        let facts = value_or_null(line.facts)?;
        let facts = facts.strip_prefix('{')?.strip_suffix('}')?;
        if !facts.trim().is_empty() {
            write!(json, ",{facts}").ok()?;
        }
        for (key, body) in ["arguments", "result"].into_iter().zip(line.bodies()) {
            match body.strip_prefix(b"~") {
                None => write!(json, r#","{key}":{}"#, value_or_null(body)?).ok()?,
                Some(cut) => {
                    let (size, head) = str::from_utf8(cut).ok()?.split_once(' ')?;
                    let size: u64 = size.parse().ok()?;
                    let head = serde_json::to_string(head).ok()?;
                    write!(
                        json,
                        r#","{key}":{{"head":{head},"size":{size}}},"{key}_cut":true"#
                    )
                    .ok()?;
                }
            }
        }
        let (writer, hash) = (line.writer, hex_digits(line.hash)?);
        write!(json, r#","writer":{writer},"hash":"{hash}"}}"#).ok()?;
        Some(Self { seq, json })
    }

    fn damaged(seq: i64) -> Self {
        let json =
            format!(r#"{{"seq":{seq},"time":null,"kind":"damaged","caller":null,"run":null}}"#);
        Self { seq, json }
    }
}

fn value_or_null(field: &[u8]) -> Option<&str> {
    let text = str::from_utf8(field).ok()?;
    if text.is_empty() {
        return Some("null");
    }
    serde_json::from_str::<IgnoredAny>(text).ok().map(|_| text)
}

fn hex_digits(field: &[u8]) -> Option<&str> {
    let digits = field.iter().all(u8::is_ascii_hexdigit);
    str::from_utf8(field).ok().filter(|_| digits)
}

/// The events that match a filter, among those recorded before the search began.
pub struct Entries<'a> {
    batches: Batches<'a>,
    keys: Vec<Option<String>>,
    found: VecDeque<Entry>,
}

impl<'a> Entries<'a> {
    pub(in crate::ledger) async fn search(store: &'a Store, filter: Filter) -> Result<Self> {
        store.index().await?;
        let last: i64 = sqlx::query_scalar("SELECT events FROM ledger")
            .fetch_one(&mut *store.read().await?)
            .await?;
        Ok(Self {
            keys: filter.keys(),
            batches: Batches::new(store, filter, last),
            found: VecDeque::new(),
        })
    }

    /// A damaged event might have matched, so it is always given, with the kind `damaged`.
    pub async fn next(&mut self) -> Result<Option<Entry>> {
        while self.found.is_empty() {
            let Some(batch) = self.batches.next().await? else {
                return Ok(None);
            };
            for (seq, line) in batch.lines() {
                if seq > self.batches.filter.after
                    && line.as_ref().is_none_or(|line| self.wants(line))
                {
                    let entry = line.and_then(|line| Entry::of(seq, &line));
                    self.found
                        .push_back(entry.unwrap_or_else(|| Entry::damaged(seq)));
                }
            }
        }
        Ok(match self.batches.filter.newest_first {
            true => self.found.pop_back(),
            false => self.found.pop_front(),
        })
    }

    fn wants(&self, line: &Line<'_>) -> bool {
        let filter = &self.batches.filter;
        let mut keys = self.keys.iter().zip(line::fields(line.keys));
        filter.since.is_none_or(|since| line.time >= since)
            && filter.until.is_none_or(|until| line.time <= until)
            && keys.all(|(wanted, found)| wanted.as_ref().is_none_or(|key| key.as_bytes() == found))
    }
}

/// The batches that may hold events for a filter.
pub(super) struct Batches<'a> {
    store: &'a Store,
    filter: Filter,
    /// The first and last `seq` of the batches still to be fetched.
    remaining: (i64, i64),
    fetched: VecDeque<Row>,
}

impl<'a> Batches<'a> {
    pub fn new(store: &'a Store, filter: Filter, last: i64) -> Self {
        Self {
            store,
            filter,
            remaining: (0, last),
            fetched: VecDeque::new(),
        }
    }

    pub async fn next(&mut self) -> Result<Option<Batch>> {
        if self.fetched.is_empty() {
            self.fetch().await?;
        }
        let Some(row) = self.fetched.pop_front() else {
            return Ok(None);
        };
        match self.filter.newest_first {
            true => self.remaining.1 = row.0 - 1,
            false => self.remaining.0 = row.0 + 1,
        }
        let folder = self.store.folder.clone();
        blocking(move || Batch::read(row, &folder).map(Some)).await
    }

    async fn fetch(&mut self) -> Result<()> {
        let filter = &self.filter;
        let terms: Vec<i64> = KEYS
            .into_iter()
            .zip(filter.keys())
            .filter_map(|(key, value)| Some(line::term(key, value?.as_bytes())))
            .collect();
        let mentions: String = (0..terms.len())
            .map(|n| {
                format!(
                    " JOIN terms t{n} ON t{n}.seq = b.seq AND t{n}.term = ${}",
                    n + 6
                )
            })
            .collect();
        let seq = if terms.is_empty() { "b.seq" } else { "t0.seq" };
        let order = if filter.newest_first { "DESC" } else { "ASC" };
        let query = sqlx::query_as(AssertSqlSafe(format!(
            "SELECT b.seq, events, stretches, lines FROM batches b{mentions}
             WHERE {seq} BETWEEN $1 AND $2 AND b.seq + events - 1 > $3
             AND latest >= $4 AND earliest <= $5 ORDER BY {seq} {order} LIMIT 128"
        )))
        .bind(self.remaining.0)
        .bind(self.remaining.1)
        .bind(filter.after)
        .bind(filter.since.unwrap_or_default().0)
        .bind(filter.until.unwrap_or(Time::NEVER).0);
        let query = terms.iter().fold(query, |query, term| query.bind(term));
        let rows = query.fetch_all(&mut *self.store.read().await?).await;
        self.fetched = rows.map_err(Error::Sql)?.into();
        Ok(())
    }
}
