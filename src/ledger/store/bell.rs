//! Tells the other processes on this machine that the ledger has changed.

use std::fs::OpenOptions;
use std::io::Write;
use std::sync::Arc;

use notify::{RecommendedWatcher, RecursiveMode, Watcher};
use tokio::sync::Notify;

use super::Store;
use crate::ledger::Result;

/// Hears every ring after its creation. Rings that come close together are heard as one.
pub(in crate::ledger) struct Listener {
    rung: Arc<Notify>,
    _watcher: RecommendedWatcher,
}

impl Listener {
    pub async fn rung(&self) {
        self.rung.notified().await;
    }
}

impl Store {
    pub fn listen(&self) -> Result<Listener> {
        let rung = Arc::new(Notify::new());
        let ring = Arc::clone(&rung);
        let mut watcher =
            notify::recommended_watcher(move |event: notify::Result<notify::Event>| {
                if !event.is_ok_and(|event| event.kind.is_access()) {
                    ring.notify_one();
                }
            })?;
        watcher.watch(&self.folder.bell(), RecursiveMode::NonRecursive)?;
        Ok(Listener {
            rung,
            _watcher: watcher,
        })
    }

    /// Overwrites the bell's one byte, which needs no room. Listeners also look unprompted now and
    /// then, so a ring that is lost only delays them.
    pub(super) fn ring(&self) {
        let bell = OpenOptions::new().write(true).open(self.folder.bell());
        if let Err(error) = bell.and_then(|mut bell| bell.write_all(b"\n")) {
            tracing::warn!(%error, "cannot tell other processes of a change");
        }
    }
}
