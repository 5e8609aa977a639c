//! The services that issue credentials, and what Postern asks of each.

use std::collections::BTreeMap;
use std::path::PathBuf;
use std::time::Duration;

use schemars::JsonSchema;
use serde::{Deserialize, Serialize};

use super::Credential;

/// A person signs in to the server, with `postern login`.
#[derive(Debug, Clone, PartialEq, Eq, Hash, Serialize)]
pub struct Oauth {
    /// `None` has Postern introduce itself.
    pub client: Option<Client>,
    /// The address of a client ID metadata document.
    pub client_metadata: Option<String>,
    /// The only issuer to accept from the server.
    pub issuer: Option<String>,
    /// In place of those that the server suggests.
    pub scopes: Vec<String>,
    pub port: Option<u16>,
    pub ca: Option<PathBuf>,
}

/// A client that an issuer already knows.
#[derive(Debug, Clone, PartialEq, Eq, Hash, Serialize)]
pub struct Client {
    pub id: String,
    pub secret: Option<Credential>,
    /// `None` follows the issuer's metadata.
    pub secret_in: Option<SecretIn>,
    pub private_key: Option<Credential>,
    pub key_id: Option<String>,
}

/// Where a token request carries the client's secret.
#[derive(Debug, Clone, Copy, PartialEq, Eq, Hash, Serialize, Deserialize, JsonSchema)]
#[serde(rename_all = "snake_case")]
pub enum SecretIn {
    Header,
    Body,
}

/// A token for the client itself or, with a subject, in exchange for another (RFC 8693).
#[derive(Debug, Clone, PartialEq, Eq, Hash, Serialize)]
pub struct TokenRequest {
    pub endpoint: TokenEndpoint,
    pub client: Option<Client>,
    /// With its token type.
    pub subject: Option<(Subject, String)>,
    pub scopes: Vec<String>,
    /// `None` is the server's URL; an empty one is not sent.
    pub resource: Option<String>,
    pub audience: Option<String>,
    pub ca: Option<PathBuf>,
}

#[derive(Debug, Clone, PartialEq, Eq, Hash, Serialize)]
#[serde(rename_all = "snake_case")]
pub enum TokenEndpoint {
    Url(String),
    OfIssuer(String),
}

#[derive(Debug, Clone, PartialEq, Eq, Hash, Serialize)]
#[serde(rename_all = "snake_case")]
pub enum Subject {
    /// The JWT with which the caller proved itself to Postern.
    Caller,
    Token(Credential),
}

#[derive(Debug, Clone, PartialEq, Eq, Hash, Serialize)]
pub struct GithubApp {
    /// Without a final slash.
    pub api: String,
    pub app_id: u64,
    pub installation_id: u64,
    pub private_key: Credential,
    pub permissions: BTreeMap<String, String>,
    pub repositories: Vec<String>,
    /// The argument of an action that names its repository.
    pub repository_argument: String,
    pub ca: Option<PathBuf>,
}

#[derive(Debug, Clone, PartialEq, Eq, Hash, Serialize)]
pub struct Vault {
    /// Without a final slash.
    pub address: String,
    pub namespace: Option<String>,
    /// The token to use or, with `kubernetes`, the one to log in with.
    pub token: Credential,
    pub kubernetes: Option<KubernetesLogin>,
    pub path: String,
    /// Text with `{FIELD}` in it. `None` gives all the fields, as JSON.
    pub template: Option<String>,
    /// How long a secret that has no lease is kept.
    pub ttl: Duration,
    pub ca: Option<PathBuf>,
}

#[derive(Debug, Clone, PartialEq, Eq, Hash, Serialize)]
pub struct KubernetesLogin {
    pub mount: String,
    pub role: String,
}

impl Client {
    pub(super) fn secrets(&self) -> impl Iterator<Item = &Credential> {
        self.secret.iter().chain(&self.private_key)
    }
}
