//! The record: what happened, in hash chains.
//!
//! A process appends each event to its own journal, where it stays. The database holds an index
//! with one row for a whole batch of events, which is why recording a call costs so little. The
//! events of a change to the ledger commit with it, and are kept in their batch's row.

mod batch;
mod event;
mod index;
mod journal;
mod line;
mod query;
mod verify;

pub use event::{Body, Event, Kind};
pub(super) use index::Index;
pub(super) use journal::Journal;
pub(super) use line::Chain;
pub use query::{Entries, Entry, Filter};
pub use verify::Verified;
pub(super) use verify::verify;

/// The writer whose chain every process extends, inside a transaction.
pub(super) const SHARED_WRITER: i64 = 0;
