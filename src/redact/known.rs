//! The secrets that this process has seen.

use std::collections::{BTreeMap, VecDeque};
use std::sync::Arc;

use arc_swap::ArcSwapOption;
use parking_lot::Mutex;

use super::SHORTEST_SECRET;
use super::finder::Finder;

/// A rotated-out value often stays valid for a while, and a server may still echo it.
pub(super) const VALUES_PER_NAME: usize = 32;

/// Each credential's values, oldest first.
static VALUES: Mutex<BTreeMap<String, VecDeque<String>>> = Mutex::new(BTreeMap::new());

/// Empty from a change until the next search, so that learning many secrets builds one index.
static FINDER: ArcSwapOption<Finder> = ArcSwapOption::const_empty();

/// Redacts `value` from now on, unless it is shorter than [`SHORTEST_SECRET`].
pub fn learn(name: &str, value: &str) {
    if value.len() < SHORTEST_SECRET {
        return;
    }
    let mut all = VALUES.lock();
    let values = all.entry(name.to_owned()).or_default();
    match values.iter().position(|known| known == value) {
        Some(index) => drop(values.remove(index)),
        None => FINDER.store(None),
    }
    values.push_back(value.to_owned());
    if values.len() > VALUES_PER_NAME {
        values.pop_front();
    }
}

pub(super) fn with_finder<T>(search: impl FnOnce(&Finder) -> T) -> T {
    match &*FINDER.load() {
        Some(finder) => search(finder),
        None => search(&rebuild()),
    }
}

fn rebuild() -> Arc<Finder> {
    let all = VALUES.lock();
    let secrets = all
        .iter()
        .flat_map(|(name, values)| values.iter().map(|value| (name.as_str(), value.as_str())));
    let finder = Arc::new(Finder::new(secrets));
    FINDER.store(Some(finder.clone()));
    finder
}
