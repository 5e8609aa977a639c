//! The files that a load looked at, and how they stood.

use std::io;
use std::os::unix::fs::MetadataExt;
use std::path::{Path, PathBuf};

use crate::policy::pattern::matches;

/// Each path is a file, which need not exist, or has `*` in its last part.
#[derive(Debug, Clone, Default, PartialEq, Eq)]
pub struct Inputs(Vec<(PathBuf, Vec<Stamp>)>);

/// Changes with any write or replacement. Links are followed, so a ConfigMap swap counts.
#[derive(Debug, Clone, PartialEq, Eq)]
struct Stamp {
    file: (u64, u64),
    size: u64,
    changed: (i64, i64),
    modified: (i64, i64),
}

impl Inputs {
    /// Call before reading, so that a write during the read shows as a change.
    pub(super) fn note(&mut self, path: &Path) {
        self.0.push((path.to_owned(), stamps(path)));
    }

    /// The same paths as they stand now.
    pub(super) fn again(&self) -> Self {
        Self(
            self.0
                .iter()
                .map(|(path, _)| (path.clone(), stamps(path)))
                .collect(),
        )
    }

    pub fn paths(&self) -> impl Iterator<Item = &Path> {
        self.0.iter().map(|(path, _)| path.as_path())
    }
}

fn stamps(path: &Path) -> Vec<Stamp> {
    let files = expand(path).unwrap_or_default();
    let found = files.iter().filter_map(|file| file.metadata().ok());
    found
        .map(|file| Stamp {
            file: (file.dev(), file.ino()),
            size: file.size(),
            changed: (file.ctime(), file.ctime_nsec()),
            modified: (file.mtime(), file.mtime_nsec()),
        })
        .collect()
}

/// The files that `path` names, in order. As in a shell, `*` skips hidden files.
pub(super) fn expand(path: &Path) -> io::Result<Vec<PathBuf>> {
    let name = path.file_name().unwrap_or_default().to_string_lossy();
    let Some(folder) = path.parent().filter(|_| name.contains('*')) else {
        return Ok(vec![path.to_owned()]);
    };
    let mut files = Vec::new();
    for entry in folder.read_dir()? {
        let entry = entry?;
        let found = entry.file_name().to_string_lossy().into_owned();
        if !found.starts_with('.') && matches(&name, &found) {
            files.push(entry.path());
        }
    }
    files.sort();
    Ok(files)
}
