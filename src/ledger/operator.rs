//! What a person, or a program that acts for one, may do.

mod grants;
mod queue;
mod search;
mod steer;
mod tokens;

use std::collections::BTreeSet;
use std::path::Path;

pub use grants::{GrantRecord, NewGrant};
pub use queue::Approval;
pub use search::Search;
pub use steer::{BlockRecord, RunRecord};
pub use tokens::{NewToken, TokenKind, TokenRecord};

use super::store::Store;
use super::{Entries, Filter, Result, Verified, record};

/// The ledger as an operator sees it. It cannot run anything.
///
/// Wherever it takes the id of a proposal, grant, block or stop, a unique prefix will do.
pub struct Operator {
    store: Store,
}

impl Operator {
    /// Opens the state folder, making it if need be.
    pub async fn open(folder: &Path) -> Result<Self> {
        let store = Store::open(folder).await?;
        Ok(Self { store })
    }

    /// Searches the record, which holds every event that any process has appended so far.
    pub async fn events(&self, filter: Filter) -> Result<Entries<'_>> {
        self.store.sweep().await?;
        Entries::search(&self.store, filter).await
    }

    /// Checks every chain. [`Error::Broken`](super::Error::Broken) names the first bad event.
    pub async fn verify(&self) -> Result<Verified> {
        record::verify(&self.store).await
    }

    /// The origins that live processes serve.
    pub async fn origins(&self) -> Result<BTreeSet<String>> {
        let query = sqlx::query_as("SELECT id, origin FROM writers WHERE ended_at IS NULL");
        let writers: Vec<(i64, String)> = query.fetch_all(&mut *self.store.read().await?).await?;
        let live = |(writer, origin)| self.store.folder.is_alive(writer).then_some(origin);
        Ok(writers.into_iter().filter_map(live).collect())
    }

    /// Closes the database, which folds its log into the main file if nobody else has it open.
    pub async fn close(&self) {
        self.store.close().await;
    }

    pub(super) fn store(&self) -> &Store {
        &self.store
    }
}
