//! What `doctor` looks after, and what it reports.

use std::fmt;
use std::path::{Path, PathBuf};

use serde::Serialize;

#[derive(Debug, PartialEq, Eq, PartialOrd, Ord, Serialize)]
pub(super) struct Finding {
    pub level: Level,
    pub check: &'static str,
    pub problem: String,
    pub remedy: &'static str,
}

#[derive(Debug, Clone, Copy, PartialEq, Eq, PartialOrd, Ord, Serialize)]
#[serde(rename_all = "snake_case")]
pub(super) enum Level {
    /// A way round the proxy.
    Error,
    Warning,
}

impl Finding {
    pub fn error(check: &'static str, problem: String, remedy: &'static str) -> Self {
        Self {
            level: Level::Error,
            check,
            problem,
            remedy,
        }
    }

    pub fn warning(check: &'static str, problem: String, remedy: &'static str) -> Self {
        Self {
            level: Level::Warning,
            ..Self::error(check, problem, remedy)
        }
    }
}

impl fmt::Display for Level {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.write_str(match self {
            Self::Error => "error",
            Self::Warning => "warning",
        })
    }
}

/// A file or folder that must lie outside the agent's reach.
pub(super) struct Private {
    pub kind: Kind,
    pub path: PathBuf,
}

#[derive(Clone, Copy, PartialEq)]
pub(super) enum Kind {
    Policy,
    State,
    Secret,
}

impl Private {
    pub fn all(policy: &[PathBuf], state: &Path, secrets: &[PathBuf]) -> Vec<Self> {
        let policy = policy.iter().map(|path| (Kind::Policy, path.as_path()));
        let secrets = secrets.iter().map(|path| (Kind::Secret, path.as_path()));
        let all = policy.chain([(Kind::State, state)]).chain(secrets);
        all.map(|(kind, path)| Self {
            kind,
            path: path.to_owned(),
        })
        .collect()
    }
}

impl fmt::Display for Private {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(f, "{} {}", self.kind, self.path.display())
    }
}

impl fmt::Display for Kind {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.write_str(match self {
            Self::Policy => "the policy",
            Self::State => "the state folder",
            Self::Secret => "the secret",
        })
    }
}
