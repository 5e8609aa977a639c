//! Where secrets come from. Each value is taught to the redactor before anyone else gets it.

mod secret;
mod settings;
mod source;
#[cfg(test)]
mod tests;

pub use secret::{Secret, Value};
pub use settings::{Environment, Settings};

use crate::policy::{Credential, CredentialSource};
use crate::redact::SHORTEST_SECRET;
use crate::system::process::RunError;

/// Why a credential has no usable value. It never holds the value or a command's output.
#[derive(Debug, Clone, thiserror::Error)]
#[error("credential `{name}`: {problem}")]
pub struct CredentialError {
    name: String,
    problem: String,
}

impl CredentialError {
    fn new(name: &str, problem: Problem) -> Self {
        Self {
            name: name.to_owned(),
            problem: problem.to_string(),
        }
    }
}

#[derive(Debug, thiserror::Error)]
enum Problem {
    #[error("the environment variable {0} is not set")]
    Unset(String),
    #[error("cannot read {0}: {1}")]
    Unreadable(String, std::io::Error),
    #[error("`{0}` {1}")]
    Command(String, RunError),
    #[error("its command was interrupted")]
    Interrupted,
    #[error("its value is empty")]
    Empty,
    #[error("its value is not UTF-8 text")]
    NotText,
    #[error("its value is longer than {} KiB", source::LONGEST / 1024)]
    TooLong,
    #[error(
        "its value is under {SHORTEST_SECRET} bytes, too short to redact without mangling ordinary \
         text; set `redact: false` to use it unredacted"
    )]
    TooShort,
    #[error("it cannot be sent as the header `{0}`: it has a line break or a control character")]
    NotAHeader(String),
}

/// Learns the secrets in the environment and in files, so that they are redacted even before their
/// first use. One that is missing is reported when it is needed.
pub fn preload<'a>(definitions: impl IntoIterator<Item = &'a Credential>) {
    for definition in definitions {
        let loaded = match &definition.source {
            CredentialSource::Env(variable) => source::from_env(definition, variable),
            CredentialSource::File(path) => source::from_file(definition, path),
            CredentialSource::Command { .. } => continue,
        };
        if let Err(error) = loaded {
            tracing::debug!("{error}");
        }
    }
}
