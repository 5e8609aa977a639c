//! Local servers that are given a folder holding Postern's own files.

use std::path::{Path, PathBuf};

use super::finding::{Finding, Kind, Private};
use crate::policy::{Policy, Setting, Target};

/// `locate` says where a path really leads.
pub(super) fn check(
    policy: &Policy,
    private: &[Private],
    locate: impl Fn(&Path) -> PathBuf,
) -> Vec<Finding> {
    let mut findings = Vec::new();
    for (server, connection) in super::connections(policy) {
        for root in named_paths(&connection.target)
            .iter()
            .map(|path| locate(path))
        {
            let covered = private.iter().filter(|it| {
                let path = locate(&it.path);
                match it.kind {
                    // Naming the one file is how a server is handed its own key.
                    Kind::Secret => path.starts_with(&root) && path != root,
                    Kind::Policy | Kind::State => {
                        path.starts_with(&root) || root.starts_with(&path)
                    }
                }
            });
            findings.extend(covered.map(|it| {
                let problem = format!(
                    "the server {} is given {}, and with it {it}",
                    server.name,
                    root.display()
                );
                Finding::error(
                    "rooted",
                    problem,
                    "Give the server a folder that holds none of Postern's files.",
                )
            }));
        }
    }
    findings
}

/// Any part of an argument or a variable may be a path, as in `--root=/srv` or `-v /srv:/data`.
fn named_paths(target: &Target) -> Vec<PathBuf> {
    let Target::Command { args, cwd, env, .. } = target else {
        return Vec::new();
    };
    let values = env.iter().filter_map(|(name, value)| match value {
        Setting::Plain(text) if !matches!(&**name, "HOME" | "PATH" | "PYTHONPATH") => Some(text),
        _ => None,
    });
    let parts = args
        .iter()
        .chain(values)
        .flat_map(|text| text.split(['=', ':', ',']));
    let paths = parts.filter(|part| !part.is_empty()).map(Path::new);
    paths
        .map(
            |path| match (path.strip_prefix("~"), std::env::home_dir()) {
                (Ok(rest), Some(home)) => home.join(rest),
                _ => cwd.join(path),
            },
        )
        .collect()
}
