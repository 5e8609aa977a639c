//! The built-in risk tables for well-known servers, from `policies/catalog`.
//!
//! An entry is parsed when it is first asked for, so a proxy pays only for the servers it fronts.

mod entry;
mod package;
mod recognise;

use std::sync::{LazyLock, OnceLock};

use include_dir::{Dir, include_dir};

pub use entry::{Connect, Entry, Rule, Runs};
pub use package::{Package, Registry};
pub use recognise::{by_target, by_tools};

static FILES: Dir = include_dir!("$CARGO_MANIFEST_DIR/policies/catalog");

struct Source {
    name: &'static str,
    text: &'static str,
    parsed: OnceLock<Entry>,
}

static SOURCES: LazyLock<Vec<Source>> = LazyLock::new(|| {
    let sources = FILES.files().filter_map(|file| {
        Some(Source {
            name: file.path().to_str()?.strip_suffix(".yaml")?,
            text: file.contents_utf8()?,
            parsed: OnceLock::new(),
        })
    });
    sources.collect()
});

impl Source {
    fn entry(&self) -> &Entry {
        self.parsed.get_or_init(|| Entry {
            name: self.name.to_owned(),
            ..serde_saphyr::from_str(self.text).expect("the tests parse every built-in entry")
        })
    }
}

pub fn names() -> impl Iterator<Item = &'static str> {
    SOURCES.iter().map(|source| source.name)
}

pub fn entry(name: &str) -> Option<&'static Entry> {
    let source = SOURCES.iter().find(|source| source.name == name);
    source.map(Source::entry)
}

#[cfg(test)]
mod decision_tests;
#[cfg(test)]
mod tests;
