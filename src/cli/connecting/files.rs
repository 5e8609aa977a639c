//! Writes a user's files so that none is ever seen half written, or by the wrong people.

use std::fs::{self, File};
use std::io::{self, Write};
use std::os::unix::fs::OpenOptionsExt;
use std::path::Path;

use crate::cli::Exit;

/// Creates a file that only its owner can read. It must not exist.
pub(super) fn create_private(path: &Path, text: &str) -> io::Result<()> {
    let mut options = File::options();
    let mut file = options
        .write(true)
        .create_new(true)
        .mode(0o600)
        .open(path)?;
    file.write_all(text.as_bytes())?;
    file.sync_all()
}

/// Replaces a file at once, keeping its permissions and any link that leads to it.
pub(super) fn replace(path: &Path, text: &str) -> Result<(), Exit> {
    let target = path.canonicalize().unwrap_or_else(|_| path.to_owned());
    let draft = target.with_file_name(format!(".postern-{}.tmp", std::process::id()));
    let replaced = create_private(&draft, text).and_then(|()| {
        if let Ok(old) = target.metadata() {
            fs::set_permissions(&draft, old.permissions())?;
        }
        fs::rename(&draft, &target)
    });
    replaced.map_err(|cause| {
        let _ = fs::remove_file(&draft);
        cannot("write", path, cause)
    })
}

pub(super) fn cannot(verb: &str, path: &Path, cause: io::Error) -> Exit {
    Exit::Failed(format!("cannot {verb} {}: {cause}", path.display()))
}

/// The line ending that `text` uses.
pub(super) fn line_ending(text: &str) -> &'static str {
    if text.contains("\r\n") { "\r\n" } else { "\n" }
}
