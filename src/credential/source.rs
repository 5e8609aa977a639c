//! Fetches a value, tidies it and teaches it to the redactor.

use std::os::unix::ffi::OsStringExt;
use std::path::Path;
use std::time::Duration;

use super::{CredentialError, Problem, Value};
use crate::policy::Credential;
use crate::redact::{self, SHORTEST_SECRET};
use crate::system::{file, process};

pub(super) const LONGEST: usize = 64 * 1024;
const COMMAND_TIMEOUT: Duration = Duration::from_secs(30);

pub(super) type Fetched = Result<Value, CredentialError>;

pub(super) fn from_env(definition: &Credential, variable: &str) -> Fetched {
    let raw = std::env::var_os(variable).ok_or_else(|| Problem::Unset(variable.to_owned()));
    admit(definition, raw.map(OsStringExt::into_vec))
}

pub(super) fn from_file(definition: &Credential, path: &Path) -> Fetched {
    let raw = file::read_small(path, LONGEST);
    let unreadable = |cause| Problem::Unreadable(path.display().to_string(), cause);
    admit(definition, raw.map_err(unreadable))
}

pub(super) async fn from_command(definition: &Credential, argv: &[String], cwd: &Path) -> Fetched {
    let (program, args) = argv.split_first().map_or(("", argv), |it| (it.0, it.1));
    let raw = process::run(program, args, cwd, COMMAND_TIMEOUT, LONGEST).await;
    let failed = |cause| Problem::Command(program.to_owned(), cause);
    admit(definition, raw.map_err(failed))
}

fn admit(definition: &Credential, raw: Result<Vec<u8>, Problem>) -> Fetched {
    let checked = raw.and_then(|raw| {
        let text = str::from_utf8(&raw).map_err(|_| Problem::NotText)?;
        let text = text.trim_start_matches('\u{feff}').trim_ascii();
        match text.len() {
            _ if text.contains('\0') => Err(Problem::NotText),
            0 => Err(Problem::Empty),
            ..SHORTEST_SECRET if definition.redact => Err(Problem::TooShort),
            length if length > LONGEST => Err(Problem::TooLong),
            _ => Ok(Value::new(text)),
        }
    });
    let value = checked.map_err(|problem| CredentialError::new(&definition.name, problem))?;
    if definition.redact {
        redact::learn(&definition.name, value.expose());
    }
    Ok(value)
}
