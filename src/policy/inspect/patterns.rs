//! The paths and commands that put a call on an axis.

use std::collections::BTreeMap;
use std::ops::Range;
use std::path::Path;
use std::sync::LazyLock;

use globset::{Glob, GlobBuilder, GlobSet};
use schemars::JsonSchema;
use serde::Deserialize;

use super::shell::Word;
use crate::policy::Axis;

pub(super) static BUILT_IN: LazyLock<Matcher> = LazyLock::new(|| {
    let patterns = serde_saphyr::from_str(include_str!("../../../policies/inspect/axes.yaml"));
    Matcher::new(&patterns.expect("the built-in patterns are valid YAML"))
        .expect("the built-in patterns are valid globs")
});

/// What puts a call on one axis.
#[derive(Debug, Clone, Default, PartialEq, Eq, Deserialize, JsonSchema)]
#[serde(default, deny_unknown_fields)]
pub struct Patterns {
    /// Globs over written paths. One that does not start with `/` matches at any depth.
    pub paths: Vec<String>,
    /// A program, then words that follow it in order, such as `terraform apply`. Each is a glob.
    pub commands: Vec<String>,
}

#[derive(Debug, thiserror::Error)]
#[error("`{pattern}` is not a pattern: {cause}")]
pub struct BadPattern {
    pub pattern: String,
    cause: String,
}

/// Compiled patterns.
#[derive(Debug, Default)]
pub(super) struct Matcher {
    paths: Vec<(Axis, GlobSet)>,
    /// The words of all command patterns, which `commands` indexes.
    words: GlobSet,
    commands: Vec<(Axis, Range<usize>)>,
}

impl Matcher {
    pub(super) fn new(patterns: &BTreeMap<Axis, Patterns>) -> Result<Self, BadPattern> {
        let (mut paths, mut words, mut commands) = (Vec::new(), Vec::new(), Vec::new());
        for (&axis, patterns) in patterns {
            let globs = patterns.paths.iter().map(|pattern| path_glob(pattern));
            paths.push((axis, set(globs.collect::<Result<_, _>>()?)?));
            for pattern in &patterns.commands {
                let first = words.len();
                for word in pattern.split_whitespace() {
                    words.push(Glob::new(word).map_err(|error| bad(pattern, error.kind()))?);
                }
                if words.len() == first {
                    return Err(bad(pattern, "it names no program"));
                }
                commands.push((axis, first..words.len()));
            }
        }
        Ok(Self {
            paths,
            words: set(words)?,
            commands,
        })
    }

    pub(super) fn path(&self, path: &Path) -> impl Iterator<Item = Axis> {
        // It may be a folder that is moved or removed with all that it holds.
        let as_folder = path.join("*");
        self.paths
            .iter()
            .filter(move |(_, globs)| globs.is_match(path) || globs.is_match(&as_folder))
            .map(|(axis, _)| *axis)
    }

    /// A program counts wherever it stands among `words`, so wrappers need not be known.
    pub(super) fn command(&self, words: &[Word]) -> Vec<Axis> {
        let globs_of = |word: &Word| {
            let mut globs = self.words.matches(&word.text);
            if word.program() != word.text {
                globs.extend(self.words.matches(word.program()));
            }
            globs
        };
        let words: Vec<_> = words.iter().map(|word| (word, globs_of(word))).collect();
        let matches = |pattern: &Range<usize>| {
            let start = words.iter().position(|(_, it)| it.contains(&pattern.start));
            start.is_some_and(|at| follow(&words[at + 1..], pattern.start + 1..pattern.end))
        };
        let found = self.commands.iter().filter(|(_, pattern)| matches(pattern));
        found.map(|(axis, _)| *axis).collect()
    }
}

/// Whether words match the `wanted` globs in order, or may once the shell has expanded them.
fn follow(words: &[(&Word, Vec<usize>)], mut wanted: Range<usize>) -> bool {
    let (mut other_subcommand, mut after_option) = (false, false);
    for (word, globs) in words {
        if wanted.is_empty() || word.expands() && !other_subcommand {
            return true;
        }
        if globs.contains(&wanted.start) {
            wanted.start += 1;
            other_subcommand = false;
        } else {
            other_subcommand |= !word.is_option() && !after_option;
        }
        after_option = word.is_option();
    }
    wanted.is_empty()
}

fn path_glob(pattern: &str) -> Result<Glob, BadPattern> {
    let relative = pattern.trim_start_matches("./");
    let start = if pattern.starts_with('/') { "" } else { "**/" };
    let end = if pattern.ends_with('/') { "**" } else { "" };
    GlobBuilder::new(&format!("{start}{relative}{end}"))
        .case_insensitive(true)
        .literal_separator(true)
        .build()
        .map_err(|error| bad(pattern, error.kind()))
}

fn set(globs: Vec<Glob>) -> Result<GlobSet, BadPattern> {
    GlobSet::new(globs).map_err(|error| bad(error.glob().unwrap_or_default(), error.kind()))
}

fn bad(pattern: &str, cause: impl ToString) -> BadPattern {
    BadPattern {
        pattern: pattern.to_owned(),
        cause: cause.to_string(),
    }
}
