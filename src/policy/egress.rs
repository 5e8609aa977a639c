//! Egress routes: plain HTTP and Git to one origin.
//!
//! A route is a server of the policy whose tools are Postern's own, so one decision serves both.
//! A request is decided as a call of `read` or `fetch`; the two other tools grant leases.

mod path;
mod tools;

use std::time::Duration;

use serde::{Deserialize, Serialize};

use crate::wire::Json;
pub use path::{BadPath, PathPattern, RequestPattern, normalise};

pub const READ: &str = "read";
pub const FETCH: &str = "fetch";
pub const LEASE_WRITE: &str = "lease_write";
pub const LEASE_PUSH: &str = "lease_push";

#[derive(Debug, Clone, PartialEq, Eq, Hash)]
pub struct Route {
    pub(super) read: Vec<RequestPattern>,
    pub(super) write: Vec<RequestPattern>,
    pub(super) repositories: Vec<PathPattern>,
    pub(super) lease_ttl: Option<Duration>,
    /// Sends the bearer credential as this user's password instead.
    pub username: Option<String>,
    pub largest_body: usize,
    /// Variables for `postern exec`, in which `{url}` stands for the route's address.
    pub variables: Vec<(String, String)>,
}

/// What a call of one of a route's tools asks for. It serialises as the call's arguments.
#[derive(Debug, Clone, PartialEq, Eq, Serialize)]
#[serde(untagged)]
pub enum Operation {
    Read(Request),
    Write(Request),
    Fetch(Fetch),
    Push(Push),
}

#[derive(Debug, Clone, PartialEq, Eq, Serialize, Deserialize)]
#[serde(deny_unknown_fields)]
pub struct Request {
    pub method: String,
    pub path: String,
    #[serde(default)]
    pub query: String,
    /// Of a write only.
    #[serde(default, skip_serializing_if = "String::is_empty")]
    pub body: String,
}

#[derive(Debug, Clone, PartialEq, Eq, Serialize, Deserialize)]
#[serde(deny_unknown_fields)]
pub struct Fetch {
    #[serde(rename = "repo")]
    pub repository: String,
}

#[derive(Debug, Clone, PartialEq, Eq, Serialize, Deserialize)]
#[serde(deny_unknown_fields)]
pub struct Push {
    #[serde(rename = "repo")]
    pub repository: String,
    pub branch: String,
    pub old: String,
    pub new: String,
}

/// Why an operation is not one of a route's.
#[derive(Debug, thiserror::Error)]
pub enum OffRoute {
    #[error("the arguments are invalid: {0}")]
    Arguments(#[from] serde_json::Error),
    #[error(transparent)]
    Path(#[from] BadPath),
    #[error("spell it in its normal form, {0}")]
    Spelling(String),
    #[error("this method and path are not on the route's `{0}` list")]
    Request(&'static str),
    #[error("an origin may take this for `{0}`, which is on the route's `write` list")]
    NearWrite(RequestPattern),
    #[error("an origin may take `_method` in a query for the request's method")]
    MethodOverride,
    #[error("this repository is not on the route's `git` list")]
    Repository,
    #[error("`branch` must be a branch's name, without refs/heads/")]
    Branch,
    #[error(
        "`old` and `new` must be whole commit ids, in lower case; `old` is all zeros for a new branch"
    )]
    Commit,
    #[error("a lease cannot delete a branch")]
    Deletion,
}

impl Operation {
    pub fn of(tool: &str, arguments: &Json) -> Result<Self, OffRoute> {
        let text = arguments.as_text();
        Ok(match tool {
            READ => Self::Read(serde_json::from_str(text)?),
            FETCH => Self::Fetch(serde_json::from_str(text)?),
            LEASE_PUSH => Self::Push(serde_json::from_str(text)?),
            _ => Self::Write(serde_json::from_str(text)?),
        })
    }

    pub fn tool(&self) -> &'static str {
        match self {
            Self::Read(_) => READ,
            Self::Write(_) => LEASE_WRITE,
            Self::Fetch(_) => FETCH,
            Self::Push(_) => LEASE_PUSH,
        }
    }
}

impl Route {
    /// Whether an MCP client can call the tool. The others stand for HTTP requests.
    pub fn grants_leases(tool: &str) -> bool {
        matches!(tool, LEASE_WRITE | LEASE_PUSH)
    }

    pub fn is_git(&self) -> bool {
        !self.repositories.is_empty()
    }

    /// A request that is on both lists is a write.
    pub fn is_write(&self, method: &str, path: &str) -> bool {
        self.write.iter().any(|it| it.matches(method, path))
    }

    pub fn lease_ttl(&self, tool: &str) -> Duration {
        let minutes = if tool == LEASE_PUSH { 10 } else { 1 };
        self.lease_ttl.unwrap_or(Duration::from_secs(60 * minutes))
    }

    /// The allowlist. Only normal forms pass, so rules and reviewers see what will be sent.
    pub(super) fn check(&self, tool: &str, arguments: &Json) -> Result<(), OffRoute> {
        match Operation::of(tool, arguments)? {
            Operation::Read(request) => {
                let (method, path) = request.unambiguous()?;
                if !self.read.iter().any(|it| it.matches(method, path)) {
                    return Err(OffRoute::Request("read"));
                }
                let write = self.write.iter().find(|it| it.resembles(method, path));
                write.map_or(Ok(()), |it| Err(OffRoute::NearWrite(it.clone())))
            }
            Operation::Write(request) => {
                let (method, path) = request.unambiguous()?;
                self.is_write(method, path)
                    .then_some(())
                    .ok_or(OffRoute::Request("write"))
            }
            Operation::Fetch(fetch) => self.check_repository(&fetch.repository),
            Operation::Push(push) => self.check_repository(&push.repository).and(push.check()),
        }
    }

    fn check_repository(&self, name: &str) -> Result<(), OffRoute> {
        let path = normalise(&format!("/{name}"))?;
        if repository(&path) != name {
            return Err(OffRoute::Spelling(repository(&path).to_owned()));
        }
        (self.repositories.iter().any(|it| it.matches(&path)))
            .then_some(())
            .ok_or(OffRoute::Repository)
    }
}

/// The name of the repository at a path. Hosts serve it with and without `.git`.
pub fn repository(path: &str) -> &str {
    let path = path.trim_matches('/');
    path.strip_suffix(".git").unwrap_or(path)
}

impl Request {
    /// The method and the path, unless an origin could read others in it.
    fn unambiguous(&self) -> Result<(&str, &str), OffRoute> {
        let normal = normalise(&self.path)?;
        if normal != self.path {
            Err(OffRoute::Spelling(normal))
        } else if url::form_urlencoded::parse(self.query.as_bytes())
            .any(|(key, _)| key == "_method")
        {
            Err(OffRoute::MethodOverride)
        } else {
            Ok((&self.method, &self.path))
        }
    }
}

impl Push {
    fn check(&self) -> Result<(), OffRoute> {
        let is_id = |id: &str| {
            matches!(id.len(), 40 | 64)
                && id.bytes().all(|b| matches!(b, b'0'..=b'9' | b'a'..=b'f'))
        };
        if self.branch.is_empty()
            || self.branch.starts_with("refs/")
            || self
                .branch
                .contains(|c: char| c.is_control() || c.is_whitespace())
        {
            Err(OffRoute::Branch)
        } else if !is_id(&self.old) || !is_id(&self.new) {
            Err(OffRoute::Commit)
        } else if self.new.bytes().all(|digit| digit == b'0') {
            Err(OffRoute::Deletion)
        } else {
            Ok(())
        }
    }
}
