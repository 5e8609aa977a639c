//! What an agent on this host can reach.

use std::os::unix::fs::PermissionsExt;
use std::path::{Path, PathBuf};

use super::finding::{Finding, Kind, Private};
use crate::cli::Exit;
use crate::policy::{CredentialSource, Policy};

pub(super) fn check(
    policy: &Policy,
    private: &[Private],
    agent_dirs: &[PathBuf],
) -> Result<Vec<Finding>, Exit> {
    let mut findings: Vec<_> = private.iter().filter_map(open_to_others).collect();
    for folder in agent_dirs {
        let folder = (folder.canonicalize())
            .map_err(|cause| Exit::Usage(format!("--agent-dir {}: {cause}", folder.display())))?;
        // Whoever can replace a link on the way to a file decides what is read.
        let reached = private.iter().filter(|it| {
            let links = it.path.ancestors().filter(|step| step.is_symlink());
            let mut places = links.filter_map(Path::parent).chain([it.path.as_path()]);
            places.any(|place| real(place).starts_with(&folder))
                || folder.starts_with(real(&it.path))
        });
        findings.extend(reached.map(|it| {
            let problem = format!(
                "{it} is within reach of the agent's folder {}",
                folder.display()
            );
            Finding::error(
                "reachable",
                problem,
                "Move it out, or name the agent's real folders with --agent-dir.",
            )
        }));
    }
    for credential in policy.credentials().flat_map(|it| it.parts()) {
        if let CredentialSource::Env(variable) = &credential.source
            && std::env::var_os(variable).is_some()
        {
            findings.push(Finding::warning(
                "inherited",
                format!(
                    "the credential {} is in this shell's environment, as {variable}",
                    credential.name
                ),
                "An agent started from here inherits it. Use a file or a command instead.",
            ));
        }
    }
    Ok(findings)
}

fn open_to_others(private: &Private) -> Option<Finding> {
    let mode = private.path.metadata().ok()?.permissions().mode();
    let (bits, access, remedy) = match private.kind {
        Kind::Policy => (0o002, "writable by", "Run chmod o-w on it."),
        Kind::State | Kind::Secret => (0o006, "open to", "Run chmod o-rwx on it."),
    };
    (mode & bits != 0).then(|| {
        Finding::error(
            "permissions",
            format!("{private} is {access} every user"),
            remedy,
        )
    })
}

/// The path with its links followed, as far as it exists.
pub(super) fn real(path: &Path) -> PathBuf {
    let resolved = path.ancestors().find_map(|existing| {
        Some(
            existing
                .canonicalize()
                .ok()?
                .join(path.strip_prefix(existing).ok()?),
        )
    });
    resolved.unwrap_or_else(|| path.to_owned())
}
