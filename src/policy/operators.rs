//! The `operators:` section: where the console is, who signs in to it, and with which roles.

use std::fmt;
use std::path::{Path, PathBuf};

use indexmap::IndexMap;
use schemars::JsonSchema;
use serde::{Deserialize, Serialize};
use utoipa::ToSchema;

use super::callers::TrustedUrl;
use super::{Credential, did_you_mean};

#[derive(Debug, Clone, Default, Deserialize, JsonSchema)]
#[serde(default, deny_unknown_fields)]
pub struct Operators {
    /// The address at which people reach the console, for links and for signing in.
    pub url: Option<TrustedUrl>,
    /// Sign-in through an OpenID Connect provider.
    pub oidc: Option<Provider>,
    /// Who has which role after signing in there. Anyone else is refused.
    pub roles: Vec<Assignment>,
}

#[derive(Debug, Clone, Deserialize, JsonSchema)]
#[serde(deny_unknown_fields)]
pub struct Provider {
    /// The `iss` claim, exactly.
    pub issuer: TrustedUrl,
    pub client_id: String,
    /// The credential that holds the client's secret; none for a public client.
    pub credential: Option<String>,
    /// Asked for besides `openid`.
    #[serde(default = "usual_scopes")]
    pub scopes: Vec<String>,
    /// The claim that names a person on record.
    #[serde(default = "usual_name_claim")]
    pub name_claim: String,
    /// The claim that lists a person's groups.
    #[serde(default = "usual_groups_claim")]
    pub groups_claim: String,
    /// The PEM file of a private CA that signed the provider's certificate.
    pub ca: Option<PathBuf>,
}

#[derive(Debug, Clone, Deserialize, JsonSchema)]
#[serde(deny_unknown_fields)]
pub struct Assignment {
    pub role: Role,
    /// Members of any of these groups have the role.
    #[serde(default)]
    pub groups: Vec<String>,
    /// So do these people, by the name claim.
    #[serde(default)]
    pub people: Vec<String>,
    /// An approver decides only calls to these servers.
    #[serde(default, deserialize_with = "listed")]
    pub servers: Option<Vec<String>>,
    /// An approver decides only calls from these workspaces.
    #[serde(default, deserialize_with = "listed")]
    pub workspaces: Option<Vec<String>>,
}

#[derive(
    Debug, Clone, Copy, PartialEq, Eq, Serialize, Deserialize, JsonSchema, ToSchema, clap::ValueEnum,
)]
#[serde(rename_all = "snake_case")]
pub enum Role {
    /// Sees everything and changes nothing
    Viewer,
    /// Decides proposals and makes grants
    Approver,
    /// Starts, steps, ends and stops runs, and approves nothing
    Orchestrator,
    /// Does all of it, accepts changed tools and makes tokens
    Admin,
}

/// A role, and how far it reaches. `None` is everywhere.
#[derive(Debug, Clone, PartialEq, Eq, Serialize, Deserialize, ToSchema)]
pub struct Remit {
    pub role: Role,
    pub servers: Option<Vec<String>>,
    pub workspaces: Option<Vec<String>>,
}

#[derive(Debug, thiserror::Error)]
pub enum Invalid {
    #[error("operators.url must have no path and no query")]
    Path,
    #[error("operators.roles needs operators.oidc; a token has its own role")]
    NoProvider,
    #[error("operators.oidc needs operators.roles, or nobody could sign in")]
    NoRoles,
    #[error("operators.roles: an entry for {0} names no groups and no people")]
    Nobody(Role),
    #[error("only an approver can be limited to servers or workspaces, and this role is {0}")]
    Unlimitable(Role),
    #[error("operators.oidc: there is no credential `{0}`{1}")]
    Credential(String, String),
}

impl Operators {
    /// `url`, with no final slash.
    pub fn address(&self) -> Option<String> {
        Some(self.url.as_ref()?.url().origin().ascii_serialization())
    }

    /// The roles of a person who signed in through the provider.
    pub fn remits(&self, name: &str, groups: &[String]) -> Vec<Remit> {
        let applies = |entry: &&Assignment| {
            (entry.people.iter()).any(|person| person.eq_ignore_ascii_case(name))
                || entry.groups.iter().any(|group| groups.contains(group))
        };
        let entries = self.roles.iter().filter(applies);
        entries.map(Assignment::remit).collect()
    }

    /// Starts relative paths at `base`, and checks what no single value can show.
    pub(super) fn resolve(
        &mut self,
        base: &Path,
        credentials: &IndexMap<String, Credential>,
    ) -> Result<(), Invalid> {
        let url = self.url.as_ref().map(TrustedUrl::url);
        if url.is_some_and(|url| url.path() != "/" || url.query().is_some()) {
            return Err(Invalid::Path);
        }
        for entry in &self.roles {
            entry.remit().check()?;
            if entry.groups.is_empty() && entry.people.is_empty() {
                return Err(Invalid::Nobody(entry.role));
            }
        }
        let provider = match (&mut self.oidc, self.roles.is_empty()) {
            (None, true) => return Ok(()),
            (None, false) => return Err(Invalid::NoProvider),
            (Some(_), true) => return Err(Invalid::NoRoles),
            (Some(provider), false) => provider,
        };
        provider.ca = provider.ca.take().map(|ca| base.join(ca));
        match &provider.credential {
            Some(name) if !credentials.contains_key(name) => {
                let hint = did_you_mean(name, credentials.keys().map(String::as_str));
                Err(Invalid::Credential(name.clone(), hint))
            }
            _ => Ok(()),
        }
    }
}

impl Assignment {
    pub fn remit(&self) -> Remit {
        Remit {
            role: self.role,
            servers: self.servers.clone(),
            workspaces: self.workspaces.clone(),
        }
    }
}

impl Remit {
    pub fn is_limited(&self) -> bool {
        self.servers.is_some() || self.workspaces.is_some()
    }

    pub fn check(&self) -> Result<(), Invalid> {
        match self.is_limited() && self.role != Role::Approver {
            true => Err(Invalid::Unlimitable(self.role)),
            false => Ok(()),
        }
    }
}

impl From<Role> for Remit {
    fn from(role: Role) -> Self {
        Self {
            role,
            servers: None,
            workspaces: None,
        }
    }
}

impl fmt::Display for Role {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.pad(match self {
            Self::Viewer => "viewer",
            Self::Approver => "approver",
            Self::Orchestrator => "orchestrator",
            Self::Admin => "admin",
        })
    }
}

impl fmt::Display for Remit {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(f, "{}", self.role)?;
        if let Some(servers) = &self.servers {
            write!(f, " for {}", servers.join(", "))?;
        }
        match &self.workspaces {
            Some(workspaces) => write!(f, " in {}", workspaces.join(", ")),
            None => Ok(()),
        }
    }
}

/// A key that is left blank lists nothing; it must not mean everything.
fn listed<'de, D: serde::Deserializer<'de>>(from: D) -> Result<Option<Vec<String>>, D::Error> {
    Ok(Some(Option::deserialize(from)?.unwrap_or_default()))
}

fn usual_scopes() -> Vec<String> {
    vec!["email".into(), "profile".into()]
}

fn usual_name_claim() -> String {
    "email".into()
}

fn usual_groups_claim() -> String {
    "groups".into()
}
