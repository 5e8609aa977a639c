//! Follows every chain at once, an event at a time.

use std::collections::BTreeMap;

use super::batch::Batch;
use super::checkpoint::Position;
use super::line::Line;
use super::query::Batches;
use super::{Chain, Checkpoint};
use crate::ledger::store::blocking;
use crate::ledger::{Error, Result};

/// Is told how much of a long job is done, and how much there is in all.
pub type Progress<'a> = &'a (dyn Fn(u64, u64) + Send + Sync);

pub(super) struct Walk {
    /// The `seq` of the last event that passed.
    pub events: i64,
    chains: BTreeMap<i64, Chain>,
    /// A checkpoint's position, which every chain must pass through.
    pledged: Position,
}

impl Walk {
    pub fn new(start: &Position, checkpoint: Option<&Checkpoint>) -> Result<Self> {
        let pledged = checkpoint.map(|checkpoint| checkpoint.position.clone());
        let mut walk = Self {
            events: start.events,
            chains: BTreeMap::new(),
            pledged: pledged.unwrap_or_default(),
        };
        for (&writer, (length, head)) in &start.chains {
            let chain = Chain::resume(writer, *length, head);
            walk.pledged.admits(writer, &chain, start.events)?;
            walk.chains.insert(writer, chain);
        }
        Ok(walk)
    }

    /// Moves past the next event, which claims this `seq`.
    pub fn step(&mut self, seq: i64, line: Option<&Line<'_>>) -> Result<()> {
        let line = line.filter(|_| self.events.checked_add(1) == Some(seq));
        let line = line.ok_or_else(|| self.broken("it is missing, out of place or damaged"))?;
        let chain = self.chains.entry(line.writer);
        let chain = chain.or_insert_with(|| Chain::start(line.writer));
        let followed = chain.follow(line);
        followed.map_err(|fault| Error::Broken { seq, fault })?;
        self.pledged.admits(line.writer, chain, seq)?;
        self.events = seq;
        Ok(())
    }

    /// Walks the batches to their last event, and hands each one that is intact to `then`.
    pub async fn through<T: Send + 'static>(
        mut self,
        batches: &mut Batches<'_>,
        mut state: T,
        then: fn(&mut T, &Batch) -> Result<()>,
        progress: Progress<'_>,
    ) -> Result<(Self, T)> {
        let first = self.events;
        while let Some(row) = batches.next_row().await? {
            let folder = batches.store.folder.clone();
            (self, state) = blocking(move || {
                let batch = Batch::read(row, &folder)?;
                for (seq, line) in batch.lines() {
                    self.step(seq, line.as_ref())?;
                }
                then(&mut state, &batch)?;
                Ok((self, state))
            })
            .await?;
            progress(self.events.abs_diff(first), batches.last.abs_diff(first));
        }
        match self.events < batches.last {
            true => Err(self.broken("it and all later events are missing")),
            false => Ok((self, state)),
        }
    }

    /// Checks that no chain has fallen short of the checkpoint.
    pub fn finish(&self) -> Result<Position> {
        let pledged = self.pledged.events;
        if self.events < pledged {
            let fault = format!("the record ends before it, and the checkpoint has {pledged}");
            return Err(self.broken(fault));
        }
        for (writer, (length, _)) in &self.pledged.chains {
            let found = self.chains.get(writer).map_or(0, Chain::length);
            if found < *length {
                return Err(Error::Unproven(format!(
                    "the checkpoint has {length} events of writer {writer}, whose chain was cut to {found}"
                )));
            }
        }
        Ok(self.position())
    }

    pub fn position(&self) -> Position {
        let end = |(&writer, chain): (&i64, &Chain)| (writer, (chain.length(), chain.head()));
        Position {
            events: self.events,
            chains: self.chains.iter().map(end).collect(),
        }
    }

    /// A fault of the next event.
    pub fn broken(&self, fault: impl Into<String>) -> Error {
        let (seq, fault) = (self.events.saturating_add(1), fault.into());
        Error::Broken { seq, fault }
    }
}

impl Position {
    /// Whether a chain, whose last event has this `seq`, agrees with this position.
    fn admits(&self, writer: i64, chain: &Chain, seq: i64) -> Result<()> {
        let (length, head) = self.chains.get(&writer).map(|end| (end.0, &end.1)).unzip();
        let fault = match chain.length().cmp(&length.unwrap_or(0)) {
            std::cmp::Ordering::Equal if head != Some(&chain.head()) => {
                format!(
                    "it or an earlier event of writer {writer} was rewritten since the checkpoint"
                )
            }
            std::cmp::Ordering::Greater if seq <= self.events => {
                "the checkpoint has another event in its place".into()
            }
            _ => return Ok(()),
        };
        Err(Error::Broken { seq, fault })
    }
}
