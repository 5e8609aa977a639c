//! Removes known secrets from whatever is bound for an agent, a log or the store.
//!
//! The set of secrets is process-wide: a value learned for one server is kept out of every other
//! server's answers too.

mod escape;
mod finder;
pub mod guess;
mod known;
mod mask;
mod needle;
mod splice;
mod stream;
#[cfg(test)]
mod tests;
mod visible;

use std::fmt;
use std::ops::Deref;
use std::sync::LazyLock;

use serde::Serialize;

use crate::wire::{Json, Object};
use finder::Finder;
pub use known::{Learned, learn};
pub use mask::{mask_arguments, mask_shapes};
pub use stream::Stream;
pub use visible::{inert, visible, visible_lines};

/// A shorter secret would be found in ordinary text.
pub const SHORTEST_SECRET: usize = 12;

/// What replaces a secret is this, the credential's name and `]`.
const MARKER: &str = "[REDACTED:postern:";

/// Proof that a value has been through the redactor.
#[derive(Debug, Clone, PartialEq, Eq, Serialize)]
#[serde(transparent)]
pub struct Redacted<T>(T);

impl<T> Redacted<T> {
    pub fn into_inner(self) -> T {
        self.0
    }
}

impl<T> Deref for Redacted<T> {
    type Target = T;

    fn deref(&self) -> &T {
        &self.0
    }
}

impl<T: fmt::Display> fmt::Display for Redacted<T> {
    fn fmt(&self, formatter: &mut fmt::Formatter<'_>) -> fmt::Result {
        self.0.fmt(formatter)
    }
}

pub trait Redact: Sized {
    /// Replaces every known secret with a marker. A value that holds none is returned as it is.
    fn redact(self) -> Redacted<Self>;
}

impl Redact for String {
    fn redact(self) -> Redacted<Self> {
        Redacted(known::with_finder(|finder| splice::text(&self, finder)).unwrap_or(self))
    }
}

impl Redact for Json {
    fn redact(self) -> Redacted<Self> {
        Redacted(known::with_finder(|finder| splice::json(&self, finder)).unwrap_or(self))
    }
}

impl Redact for Object {
    fn redact(self) -> Redacted<Self> {
        let changed = known::with_finder(|finder| splice::json(self.json(), finder));
        Redacted(changed.map_or(self, |json| {
            Object::of(json).expect("redaction keeps the structure")
        }))
    }
}

/// Whether `json` carries a known secret, in any form that would be redacted.
pub fn finds(json: &Json) -> bool {
    known::with_finder(|finder| !finder.find(json.as_bytes()).is_empty())
}

/// The name of the first known secret that `bytes` carry.
pub fn carried(bytes: &[u8]) -> Option<String> {
    known::with_finder(|finder| {
        let marker = finder.find(bytes).first()?.marker;
        Some(marker[MARKER.len()..marker.len() - 1].to_owned())
    })
}

/// Whether `json` holds the redaction marker, which a write would put in place of the real value.
pub fn has_marker(json: &Json) -> bool {
    static FINDER: LazyLock<Finder> = LazyLock::new(|| Finder::new([("marker", MARKER)]));
    !FINDER.find(json.as_bytes()).is_empty()
}
