//! The lock file.

use std::collections::BTreeMap;
use std::fs::Permissions;
use std::io::{self, Write};
use std::os::unix::fs::PermissionsExt;
use std::path::Path;

use serde::{Deserialize, Serialize};

use super::Pins;
use crate::wire::Json;

/// The pins of every server, in the form that is committed beside a policy.
#[derive(Debug, Clone, Default, PartialEq, Eq)]
pub struct Lock {
    pub servers: BTreeMap<String, Pins>,
}

#[derive(Serialize, Deserialize)]
#[serde(deny_unknown_fields)]
struct LockText {
    version: u32,
    servers: BTreeMap<String, Pins>,
}

impl Lock {
    pub(in crate::policy) fn parse(text: &str) -> Result<Self, String> {
        match serde_json::from_str::<LockText>(text) {
            Ok(LockText {
                version: 1,
                servers,
            }) => Ok(Self { servers }),
            Ok(_) => Err("this Postern reads lock files of version 1 only".into()),
            Err(cause) => {
                let damage = if text.lines().any(|line| line.starts_with("<<<<<<<")) {
                    "it holds an unresolved merge conflict".into()
                } else if cause.is_eof() {
                    "it is empty or cut short".into()
                } else {
                    format!("line {} is not as `postern lock` writes it", cause.line())
                };
                Err(format!(
                    "not a valid lock file: {damage}; restore it, or delete it and run `postern lock`"
                ))
            }
        }
    }

    /// Replaces the file at once, since a running proxy follows it.
    pub fn write(&self, path: &Path) -> io::Result<()> {
        let path = path.canonicalize().unwrap_or_else(|_| path.to_owned());
        let mut draft = tempfile::Builder::new()
            .permissions(Permissions::from_mode(0o644))
            .tempfile_in(path.parent().unwrap_or(Path::new(".")))?;
        draft.write_all(self.render().as_bytes())?;
        draft.as_file().sync_all()?;
        draft.persist(path)?;
        Ok(())
    }

    /// Indented, with tools in order of name, so that a change reads well in a pull request.
    pub fn render(&self) -> String {
        let mut servers = self.servers.clone();
        for pins in servers.values_mut() {
            pins.tools.sort_by(|a, b| a.name.cmp(&b.name));
        }
        Json::of(&LockText {
            version: 1,
            servers,
        })
        .pretty()
            + "\n"
    }
}
