//! Proofs that have been verified, so that a signature is checked once.

use foldhash::HashMap;
use parking_lot::Mutex;

use crate::policy::callers::Sha256;

const CAPACITY: usize = 16_384;

/// Keyed by digest: entries have one size, and no token stays in memory.
pub(super) struct Memo<T>(Mutex<HashMap<Sha256, T>>);

impl<T: Clone> Memo<T> {
    pub fn new() -> Self {
        Self(Mutex::default())
    }

    pub fn get(&self, proof: &Sha256) -> Option<T> {
        self.0.lock().get(proof).cloned()
    }

    /// Starting afresh when full costs each live caller one more verification.
    pub fn insert(&self, proof: Sha256, verified: T) {
        let mut entries = self.0.lock();
        if entries.len() == CAPACITY {
            entries.clear();
        }
        entries.insert(proof, verified);
    }
}
