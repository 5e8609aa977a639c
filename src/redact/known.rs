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
static VALUES: Mutex<BTreeMap<String, VecDeque<Arc<str>>>> = Mutex::new(BTreeMap::new());

/// Empty from a change until the next search, so that learning many secrets builds one index.
static FINDER: ArcSwapOption<Finder> = ArcSwapOption::const_empty();

/// While this lives, its secret stays known, however many newer ones share its name.
pub struct Learned {
    _value: Arc<str>,
}

/// Redacts `text` from now on, unless it is shorter than [`SHORTEST_SECRET`].
pub fn learn(name: &str, text: &str) -> Option<Learned> {
    if text.len() < SHORTEST_SECRET {
        return None;
    }
    let mut all = VALUES.lock();
    let values = all.entry(name.to_owned()).or_default();
    let index = values.iter().position(|known| **known == *text);
    let value = index.and_then(|index| values.remove(index));
    let value = value.unwrap_or_else(|| {
        FINDER.store(None);
        Arc::from(text)
    });
    values.push_back(value.clone());
    let mut old = values.len().saturating_sub(VALUES_PER_NAME);
    values.retain(|value| {
        let keep = old == 0 || Arc::strong_count(value) > 1;
        old = old.saturating_sub(1);
        keep
    });
    Some(Learned { _value: value })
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
        .flat_map(|(name, values)| values.iter().map(|value| (name.as_str(), &**value)));
    let finder = Arc::new(Finder::new(secrets));
    FINDER.store(Some(finder.clone()));
    finder
}
