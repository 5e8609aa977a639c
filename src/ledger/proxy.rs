//! What a process that serves agents may do.

mod execute;
mod follow;
mod leases;
mod propose;
mod run;
mod sealed;
mod waiter;

use std::fs::File;
use std::path::Path;
use std::sync::Arc;

use parking_lot::Mutex;
use tokio::sync::{Notify, watch};
use tokio_util::task::AbortOnDropHandle;

pub use execute::{Claim, Doubt};
pub use leases::{Lease, LeaseTerms, Spent};
pub use propose::NewProposal;
pub use run::Run;
pub use sealed::TokenLock;
pub use waiter::Waiter;

use super::record::{self, Journal};
use super::store::{Steering, Store};
use super::{Event, Result};
use crate::policy::Record;

/// Which approved calls a process can run.
#[derive(Debug, Clone, Default)]
pub struct Service {
    /// The policy or command line that it serves. Proposals and pins belong to their origin.
    pub origin: String,
    /// Set if it serves only this one of the origin's servers.
    pub only_server: Option<String>,
    /// Whether it takes work from [`Proxy::next_approved`]. A command that is about to exit says no,
    /// and can still claim a proposal that it names.
    pub executes: bool,
}

/// The ledger as a proxy sees it. It cannot approve anything. Clones are cheap and are one writer.
#[derive(Clone)]
pub struct Proxy {
    shared: Arc<Shared>,
    _background: Arc<AbortOnDropHandle<()>>,
}

struct Shared {
    store: Store,
    service: Service,
    writer: i64,
    journal: Journal,
    runs: Mutex<run::Runs>,
    waiting: Mutex<waiter::Waiting>,
    /// Notified when the last request that waited for some proposal has left.
    departure: Notify,
    /// The revision that the runs and waiters have caught up with.
    revision: tokio::sync::Mutex<i64>,
    steering: Steering,
    changed: watch::Sender<()>,
    pins_changed: watch::Sender<()>,
    /// Notified when there may be a new approval to hand out.
    approval: Notify,
    handed_out: tokio::sync::Mutex<execute::HandedOut>,
    _alive: File,
}

impl Proxy {
    /// Opens the state folder, making it if need be, and becomes its next numbered writer.
    pub async fn open(folder: &Path, service: Service) -> Result<Self> {
        let store = Store::open(folder).await?;
        let listener = store.listen()?;
        let steering = store.steering()?;
        store.index().await?;

        let mut change = store.change().await?;
        let writer = sqlx::query_scalar(
            "INSERT INTO writers SELECT COALESCE(MAX(id), 0) + 1, $1, $2, $3, $4, NULL, 1, 0, 0, ''
             FROM writers RETURNING id",
        )
        .bind(&service.origin)
        .bind(&service.only_server)
        .bind(i64::from(service.executes))
        .bind(change.now.0)
        .fetch_one(change.sql())
        .await?;
        // Before the row can be seen, or others would take this writer for dead.
        let alive = store.folder.hold(writer)?;
        let journal = Journal::create(&store.folder, writer)?;
        let revision = change.revision;
        change.commit().await?;

        let shared = Arc::new(Shared {
            store,
            service,
            writer,
            journal,
            runs: Mutex::default(),
            waiting: Mutex::default(),
            departure: Notify::new(),
            revision: revision.into(),
            steering,
            changed: watch::Sender::new(()),
            pins_changed: watch::Sender::new(()),
            approval: Notify::new(),
            handed_out: tokio::sync::Mutex::default(),
            _alive: alive,
        });
        let background = tokio::spawn(follow::background(Arc::clone(&shared), listener));
        let _background = Arc::new(AbortOnDropHandle::new(background));
        Ok(Self {
            shared,
            _background,
        })
    }

    pub fn origin(&self) -> &str {
        &self.shared.service.origin
    }

    /// Puts a policy's `record:` in force.
    pub fn configure(&self, settings: &Record) {
        self.shared.journal.configure(settings);
    }

    /// Records an event with one `write`. On `Ok` it survives `kill -9` and every reader sees it.
    ///
    /// On an error the event waits in memory (up to 16 MiB of them) and is written once there is
    /// room. Until then [`Proxy::can_record`] fails.
    pub fn append(&self, event: &Event<'_>) -> Result<()> {
        self.shared.journal.append(event)
    }

    /// Ask before sending any call. It makes no system call unless an append has failed.
    pub fn can_record(&self) -> Result<()> {
        self.shared.journal.flush()
    }

    /// Returns once all that was appended would survive a power cut. Callers share one `fsync`.
    pub async fn sync(&self) -> Result<()> {
        self.shared.journal.sync().await
    }

    /// Changes whenever any process has changed the ledger.
    pub fn watch(&self) -> watch::Receiver<()> {
        self.shared.changed.subscribe()
    }

    /// Changes whenever a server of this origin is pinned, or an operator accepts a change.
    pub fn watch_pins(&self) -> watch::Receiver<()> {
        self.shared.pins_changed.subscribe()
    }

    /// Brings every [`Run`] up to date now. Changes arrive within milliseconds without it.
    pub async fn refresh(&self) -> Result<()> {
        self.shared.catch_up().await
    }

    /// Stops being the executor of any proposal. For the start of a shutdown; the rest still works.
    pub async fn retire(&self) -> Result<()> {
        let mut change = self.store().change().await?;
        let query = sqlx::query("UPDATE writers SET executes = 0 WHERE id = $1");
        query.bind(self.shared.writer).execute(change.sql()).await?;
        change.commit().await
    }

    /// Syncs and indexes the record, and closes the database. Nothing answered is lost without it.
    pub async fn close(&self) -> Result<()> {
        self._background.abort();
        let synced = self.sync().await.and(self.store().index().await);
        let streamed = record::stream(self.store(), &self.shared.journal).await;
        self.store().close().await;
        synced.and(streamed)
    }

    pub(super) fn writer(&self) -> i64 {
        self.shared.writer
    }

    pub(super) fn store(&self) -> &Store {
        &self.shared.store
    }
}
