//! Variables, headers and arguments that belong in `credentials`.

use std::collections::BTreeSet;

use crate::policy::{Connection, Policy, Server, Setting, Target};
use crate::redact::guess::is_plainly_secret;

impl Policy {
    /// The variables and headers whose value is a secret written in the policy itself.
    pub fn inline_secrets(&self) -> impl Iterator<Item = (&str, &str)> {
        let settings = self.servers().flat_map(|server| plain_settings(server));
        settings.filter(|(name, value)| !is_reference(value) && is_plainly_secret(name, value))
    }
}

fn connections(server: &Server) -> impl Iterator<Item = &Connection> {
    std::iter::once(&server.connection).chain(server.environments.values())
}

fn plain_settings(server: &Server) -> impl Iterator<Item = (&str, &str)> {
    let settings = connections(server).flat_map(|it| it.target.settings());
    settings.filter_map(|(name, setting)| match setting {
        Setting::Plain(value) => Some((name.as_str(), value.as_str())),
        _ => None,
    })
}

/// Whether a shell would put a variable in its place.
fn is_reference(value: &str) -> bool {
    let is_name = |name: &str| {
        name.starts_with(|c: char| c.is_ascii_uppercase())
            && (name.chars()).all(|c| c.is_ascii_uppercase() || c.is_ascii_digit() || c == '_')
    };
    let mut words = value.split([' ', '/', ':', '=']);
    value.contains("${") || words.any(|word| word.strip_prefix('$').is_some_and(is_name))
}

/// No fault quotes a value.
pub(super) fn faults(server: &Server) -> BTreeSet<String> {
    let mut faults = BTreeSet::new();
    for (name, value) in plain_settings(server) {
        let (fault, source) = if is_reference(value) {
            (
                "is sent as written, since `$` is not expanded",
                "env: VARIABLE",
            )
        } else if is_plainly_secret(name, value) {
            ("seems to be a secret, written in the policy", "file: PATH")
        } else {
            continue;
        };
        faults.insert(format!(
            "`{name}` {fault}; write `{{credential: NAME}}`, and `NAME: {{{source}}}` under `credentials`"
        ));
    }
    for connection in connections(server) {
        if let Target::Command { args, .. } = &connection.target
            && (args.iter()).any(|arg| !is_reference(arg) && is_plainly_secret("", arg))
        {
            faults.insert("`args` seems to hold a secret, which is not redacted; pass it in `env` from `credentials`, as `postern add` does".into());
        }
    }
    faults
}
