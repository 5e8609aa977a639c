//! Closes files with Landlock, by allowing everything beside them.

use std::io;

use landlock::{
    ABI, Access, AccessFs, CompatLevel, Compatible, PathBeneath, PathFd, Ruleset, RulesetAttr,
    RulesetCreated, RulesetCreatedAttr, RulesetError, Scope, path_beneath_rules,
};

use super::{Fence, resolve};

/// The first version that can forbid truncating a file.
const NEEDED: ABI = ABI::V3;

fn ruleset() -> Result<RulesetCreated, RulesetError> {
    let strict = Ruleset::default().set_compatibility(CompatLevel::HardRequirement);
    strict.handle_access(AccessFs::from_all(NEEDED))?.create()
}

pub fn is_available() -> bool {
    ruleset().is_ok()
}

pub fn close(fence: &Fence) -> io::Result<()> {
    let approaches = fence.approaches();
    let hidden: Vec<_> = fence.hidden().map(|path| resolve(path)).collect();
    let read_only: Vec<_> = fence.read_only.iter().map(|path| resolve(path)).collect();
    let (mut open, mut readable) = (Vec::new(), Vec::new());
    // A right on a folder holds for all below it, so those on the way get none but listing.
    let ways = approaches.iter().filter(|entry| !entry.is_symlink());
    for entry in ways.filter_map(|folder| folder.read_dir().ok()).flatten() {
        let path = entry?.path();
        let below =
            |closed: &[std::path::PathBuf]| closed.iter().any(|closed| path.starts_with(closed));
        if path.is_symlink()
            || below(&hidden)
            || hidden.iter().any(|hidden| hidden.starts_with(&path))
        {
        } else if below(&read_only) {
            readable.push(path);
        } else if !approaches.contains(&path) {
            open.push(path);
        }
    }
    let root = PathFd::new("/").map_err(io::Error::other)?;
    let restrict = || {
        ruleset()?
            .add_rule(PathBeneath::new(root, AccessFs::ReadDir))?
            .add_rules(path_beneath_rules(open, AccessFs::from_all(NEEDED)))?
            .add_rules(path_beneath_rules(readable, AccessFs::from_read(NEEDED)))?
            .restrict_self()
    };
    restrict().map(drop).map_err(io::Error::other)
}

/// Forbids signals to Postern, and to every other process outside. It does nothing before Linux 6.12.
pub fn keep_signals_in() -> io::Result<()> {
    let restrict = || {
        Ruleset::default()
            .scope(Scope::Signal)?
            .create()?
            .restrict_self()
    };
    restrict().map(drop).map_err(io::Error::other)
}
