//! Everything that must outlive a request: proposals, runs, pins and the record.
//!
//! The ledger has two faces. A [`Proxy`] records, proposes, waits and executes, and cannot
//! approve anything. An [`Operator`] decides, steers and queries. Any number of each may share one
//! state folder: every change is one transaction that checks what it replaces.
//!
//! A held call passes through them like this:
//!
//! 1. [`Proxy::run`] gives the caller's [`Run`]. [`Proxy::join`] or [`Proxy::propose`] gives a
//!    [`Waiter`].
//! 2. [`Operator::approve`] records an approval, and runs nothing.
//! 3. [`Proxy::next_approved`] hands the [`Proposal`] to one process, which decides it again and
//!    calls [`Proxy::refuse`], [`Proxy::fail`] or [`Proxy::claim`].
//! 4. The [`Claim`] is finished or failed, which wakes the waiters in every process.

mod console;
mod error;
mod id;
mod operator;
mod outbox;
mod pins;
mod previews;
mod proposal;
mod proxy;
mod record;
mod runs;
mod seal;
mod store;
#[cfg(test)]
mod tests;
mod time;

pub use console::Advertisement;
pub use error::Error;
pub use operator::{Approval, BlockRecord, GrantRecord, NewGrant, Operator, RunRecord};
pub use operator::{NewToken, Search, TokenKind, TokenRecord};
pub use outbox::{Delivery, HeldCall, Letter, News, Notice, Outbox, Setback};
pub use pins::Pins;
pub use previews::{Part, Preview, Section, hunks};
pub use proposal::{Answer, Call, Proposal, State, Status, Terms};
pub use proxy::{
    Claim, Doubt, Lease, LeaseTerms, NewProposal, Proxy, Run, Service, Spent, TokenLock, Waiter,
};
pub use record::{
    Archive, Archived, Body, Checkpoint, Entries, Entry, Event, Filter, Hour, Kind, Progress,
    PublicKey, SigningKey, Trust, Use, Verified,
};
pub use runs::StopRecord;
pub use time::Time;

type Result<T> = std::result::Result<T, Error>;
