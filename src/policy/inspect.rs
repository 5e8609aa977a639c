//! Reads SQL, paths and shell commands to find what a call would change.
//!
//! Everything here looks at text alone: no file is opened and no link is followed.

mod arguments;
mod command;
mod files;
mod location;
mod patterns;
mod shell;
mod sql;
mod sql_client;

use std::collections::{BTreeMap, BTreeSet};

pub use arguments::{Arguments, WORKING_FOLDERS, strings};
pub use location::{host, inside, normalise};
pub use patterns::{BadPattern, Patterns};
pub use sql::{SqlClass, sql_class};

use super::Axis;
use patterns::{BUILT_IN, Matcher};

pub type Axes = BTreeSet<Axis>;

/// Finds axes with the built-in patterns and a policy's own.
#[derive(Debug, Default)]
pub struct Inspector {
    extra: Matcher,
}

impl Inspector {
    pub fn new(extra: &BTreeMap<Axis, Patterns>) -> Result<Self, BadPattern> {
        Matcher::new(extra).map(|extra| Self { extra })
    }

    /// The axes of a file or folder that is written. One that no pattern knows is code.
    pub fn path_axes(&self, path: &str) -> Axes {
        let path = normalise(&path.replace('\\', "/"));
        let mut axes: Axes = self
            .matchers()
            .flat_map(|matcher| matcher.path(&path))
            .collect();
        if axes.is_empty() {
            axes.insert(Axis::Code);
        }
        axes
    }

    /// The axes of a shell script that starts in `folder`: every one, if what it runs cannot be
    /// told from its text.
    pub fn command_axes(&self, script: &str, folder: &str) -> Axes {
        command::axes(self, script, folder).unwrap_or_else(every_axis)
    }

    fn matchers(&self) -> impl Iterator<Item = &Matcher> {
        [&*BUILT_IN, &self.extra].into_iter()
    }
}

fn every_axis() -> Axes {
    Axis::ALL.iter().copied().collect()
}

#[cfg(test)]
mod tests;
