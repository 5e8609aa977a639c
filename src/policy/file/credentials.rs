//! Checks `credentials`.

use std::time::Duration;

use indexmap::IndexMap;

use super::mistake::LoadError;
use super::parts::{Definition, Definitions};
use super::schema::CredentialText;
use super::targets::program;
use crate::policy::{Credential, CredentialSource};

const CREDENTIAL_TTL: Duration = Duration::from_secs(300);

pub(super) type Credentials = IndexMap<String, Credential>;

pub(super) fn compile(all: &Definitions<CredentialText>) -> Result<Credentials, LoadError> {
    let compile = |&Definition {
                       document,
                       name,
                       text,
                   }: &Definition<CredentialText>| {
        let source = match (&text.env, &text.file, text.command.as_deref()) {
            (Some(variable), None, None) if is_variable(variable) => {
                CredentialSource::Env(variable.value.clone())
            }
            (Some(variable), None, None) => {
                return Err(document.mistake(
                    variable,
                    "expected a variable's name, without `$` and not its value",
                ));
            }
            (None, Some(file), None) => CredentialSource::File(document.resolve(file)),
            (None, None, Some([first, rest @ ..])) => CredentialSource::Command {
                argv: [&[program(document, first)], rest].concat(),
                cwd: document.folder().to_owned(),
                ttl: text.ttl.as_ref().map_or(CREDENTIAL_TTL, |ttl| ttl.0),
            },
            _ => {
                return Err(document.mistake(
                    name,
                    "a credential takes exactly one of `env`, `file` and `command`",
                ));
            }
        };
        if let (Some(ttl), None) = (&text.ttl, &text.command) {
            return Err(document.mistake(ttl, "`ttl` applies to a `command` only"));
        }
        let redact = text.redact.unwrap_or(true);
        Ok((
            name.value.clone(),
            Credential {
                name: name.value.clone(),
                source,
                redact,
            },
        ))
    };
    all.values().map(compile).collect()
}

fn is_variable(name: &str) -> bool {
    !name.is_empty() && name.bytes().all(|b| b.is_ascii_alphanumeric() || b == b'_')
}
