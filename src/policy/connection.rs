//! How to reach a server, with paths and credential names resolved.
//!
//! Equal connections are interchangeable: a reload keeps the links of a server whose connection
//! did not change.

use std::path::PathBuf;
use std::time::Duration;

use schemars::JsonSchema;
use serde::{Deserialize, Serialize};
use url::Url;

#[derive(Debug, Clone, PartialEq, Eq, Hash)]
pub struct Connection {
    pub target: Target,
    /// A protocol version to speak instead of detecting one.
    pub protocol: Option<String>,
    pub client_features: ClientFeatures,
    pub isolate: Isolate,
    pub start_timeout: Duration,
}

/// Where a server is. A proposal freezes this.
#[derive(Debug, Clone, PartialEq, Eq, Hash, Serialize)]
#[serde(rename_all = "snake_case")]
pub enum Target {
    Command {
        program: String,
        args: Vec<String>,
        cwd: PathBuf,
        env: Vec<(String, Setting)>,
    },
    Url {
        url: Url,
        /// `None` is detected.
        transport: Option<Transport>,
        headers: Vec<(String, Setting)>,
        tls: ClientTls,
    },
}

#[derive(Debug, Clone, Copy, PartialEq, Eq, Hash, Serialize, Deserialize, JsonSchema)]
#[serde(rename_all = "snake_case")]
pub enum Transport {
    /// Streamable HTTP.
    Http,
    /// The 2024 HTTP+SSE transport.
    Sse,
}

/// The value of a header or an environment variable.
#[derive(Debug, Clone, PartialEq, Eq, Hash, Serialize)]
#[serde(rename_all = "snake_case")]
pub enum Setting {
    Plain(String),
    /// `prefix` (such as `Bearer `), then the secret.
    Secret {
        prefix: String,
        credential: Credential,
    },
}

/// The definition of a secret, never its value.
#[derive(Debug, Clone, PartialEq, Eq, Hash, Serialize)]
pub struct Credential {
    pub name: String,
    pub source: CredentialSource,
    pub redact: bool,
}

#[derive(Debug, Clone, PartialEq, Eq, Hash, Serialize)]
#[serde(rename_all = "snake_case")]
pub enum CredentialSource {
    Env(String),
    File(PathBuf),
    Command {
        argv: Vec<String>,
        cwd: PathBuf,
        ttl: Duration,
    },
}

/// PEM files for TLS towards a server.
#[derive(Debug, Clone, Default, PartialEq, Eq, Hash, Serialize)]
pub struct ClientTls {
    pub ca: Option<PathBuf>,
    /// A client certificate and its key.
    pub identity: Option<(PathBuf, PathBuf)>,
}

/// What a server may ask of an agent's client.
#[derive(Debug, Clone, Copy, Default, PartialEq, Eq, Hash)]
pub struct ClientFeatures {
    pub elicitation: bool,
    pub sampling: bool,
    pub roots: bool,
}

/// Who shares a stdio child.
#[derive(Debug, Clone, Copy, Default, PartialEq, Eq, Hash, Deserialize, JsonSchema)]
#[serde(rename_all = "snake_case")]
pub enum Isolate {
    #[default]
    Run,
    Session,
}
