//! Checks every chain from its first event to its last.

use std::collections::BTreeMap;

use serde::Serialize;

use super::query::Batches;
use super::{Chain, Filter, SHARED_WRITER};
use crate::ledger::store::Store;
use crate::ledger::{Error, Result};

/// What an intact record holds.
#[derive(Debug, PartialEq, Eq, Serialize)]
pub struct Verified {
    pub events: i64,
    /// How many writers recorded them.
    pub chains: usize,
}

pub(in crate::ledger) async fn verify(store: &Store) -> Result<Verified> {
    store.index().await?;
    // One statement, so that the count and the heads are of one moment.
    let ends: Vec<(i64, i64, String, i64)> = sqlx::query_as(
        "SELECT $1, chain_length, chain_head, events FROM ledger UNION ALL
         SELECT id, w.chain_length, w.chain_head, events FROM writers w, ledger",
    )
    .bind(SHARED_WRITER)
    .fetch_all(&mut *store.read().await?)
    .await?;
    let events = ends.first().map_or(0, |end| end.3);

    let mut chains = BTreeMap::new();
    let mut batches = Batches::new(store, Filter::default(), events);
    let mut due = 1;
    let broken = |seq, fault: String| Error::Broken { seq, fault };
    while let Some(batch) = batches.next().await? {
        for (seq, line) in batch.lines() {
            let line = line.filter(|_| seq == due);
            let line = line.ok_or_else(|| broken(due, "it is missing or damaged".into()))?;
            let chain = chains.entry(line.writer);
            let chain = chain.or_insert_with(|| Chain::start(line.writer));
            chain.follow(&line).map_err(|fault| broken(seq, fault))?;
            due += 1;
        }
    }
    if due <= events {
        return Err(broken(due, "it and all later events are missing".into()));
    }
    for (writer, length, head, _) in ends.into_iter().filter(|end| end.1 > 0) {
        let found = chains.get(&writer);
        if found.is_none_or(|chain| (chain.length(), chain.head()) != (length, head)) {
            let fault = format!("the chain of writer {writer} does not end where the index says");
            return Err(broken(events, fault));
        }
    }
    let chains = chains.len();
    Ok(Verified { events, chains })
}
