//! Tells the other processes on this machine that the ledger has changed.
//!
//! The bell is a small file. Any write to it wakes the listeners. It begins with the revision of
//! the last change that steered a run, for those who cannot wait to be woken.

use std::fs::{File, OpenOptions};
use std::os::unix::fs::FileExt;
use std::sync::Arc;
use std::sync::atomic::{AtomicI64, Ordering};

use notify::{RecommendedWatcher, RecursiveMode, Watcher};
use tokio::sync::Notify;

use super::Store;
use crate::ledger::{Error, Result};

const REVISION_BYTES: usize = size_of::<i64>();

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

/// Tells, for the price of one small read, whether a run has been steered.
pub(in crate::ledger) struct Steering {
    bell: File,
    known: AtomicI64,
}

impl Steering {
    /// Processes may ring out of order, so marks can only be equal or not.
    pub fn mark(&self) -> Result<i64> {
        let mut revision = [0; REVISION_BYTES];
        self.bell
            .read_at(&mut revision, 0)
            .map_err(Error::Unreadable)?;
        Ok(i64::from_le_bytes(revision))
    }

    /// Everything up to `mark` has been taken into account.
    pub fn caught_up(&self, mark: i64) {
        self.known.store(mark, Ordering::Release);
    }

    pub fn has_news(&self) -> Result<bool> {
        Ok(self.mark()? != self.known.load(Ordering::Acquire))
    }
}

impl Store {
    pub fn steering(&self) -> Result<Steering> {
        let bell = File::open(self.folder.bell()).map_err(Error::Unreadable)?;
        let known = AtomicI64::default();
        Ok(Steering { bell, known })
    }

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

    /// Overwrites bytes in place, which needs no room. Listeners also look unprompted now and
    /// then, so a ring that is lost only delays them.
    pub(super) fn ring(&self, steered_at: Option<i64>) {
        let bell = OpenOptions::new().write(true).open(self.folder.bell());
        let rung = bell.and_then(|bell| match steered_at {
            Some(revision) => bell.write_all_at(&revision.to_le_bytes(), 0),
            None => bell.write_all_at(&[0], REVISION_BYTES as u64),
        });
        if let Err(error) = rung {
            tracing::warn!(%error, "cannot tell other processes of a change");
        }
    }
}
