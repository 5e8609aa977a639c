//! The lock file.

use std::collections::BTreeMap;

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
            Err(cause) => Err(format!(
                "not a valid lock file: {cause}; restore it, or delete it and run `postern lock`"
            )),
        }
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
