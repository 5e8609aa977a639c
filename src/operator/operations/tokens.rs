//! API tokens, one-time links and sessions.

use std::time::Duration;

use serde::{Deserialize, Serialize};
use utoipa::ToSchema;

use super::{Operations, duration};
use crate::exchange;
use crate::ledger::{NewToken, Time, TokenKind, TokenRecord};
use crate::operator::access::Right;
use crate::operator::{Error, Office, Principal, Result};
use crate::policy::operators::{Remit, Role};
use crate::redact::visible;

const LINK: Duration = Duration::from_secs(5 * 60);
pub const SESSION: Duration = Duration::from_secs(12 * 60 * 60);

/// Where a holder's roles come from.
#[derive(Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
pub(in crate::operator) enum Standing {
    Roles(Vec<Remit>),
    /// Mapped at each request, so that a change of the policy holds at once.
    Member {
        issuer: String,
        groups: Vec<String>,
    },
}

#[derive(Serialize, Deserialize, ToSchema)]
#[serde(deny_unknown_fields)]
pub struct TokenOrder {
    pub role: Role,
    /// The name under which its holder goes on record; by default, its maker's.
    pub name: Option<String>,
    /// An approver's only servers.
    pub servers: Option<Vec<String>>,
    /// An approver's only workspaces.
    pub workspaces: Option<Vec<String>>,
    /// How long it lasts; by default `90d`.
    #[serde(rename = "for")]
    pub lasts: Option<String>,
}

#[derive(Serialize, Deserialize, ToSchema)]
pub struct Token {
    pub id: String,
    pub kind: TokenKind,
    pub name: String,
    pub roles: Vec<Remit>,
    pub created_by: String,
    pub created_at: Time,
    pub expires_at: Time,
    /// The secret. It is given once, when it is made.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub token: Option<String>,
}

#[derive(Serialize, Deserialize, ToSchema)]
pub struct Link {
    /// To be opened, once, at the console's address.
    pub path: String,
    pub expires_at: Time,
}

impl Token {
    pub fn describe_roles(&self) -> String {
        Vec::from_iter(self.roles.iter().map(Remit::to_string)).join("; ")
    }
}

impl Operations {
    pub async fn create_token(&self, order: TokenOrder) -> Result<Token> {
        self.who.must(Right::Administer)?;
        let remit = Remit {
            role: order.role,
            servers: order.servers,
            workspaces: order.workspaces,
        };
        remit.check().map_err(Error::invalid)?;
        let name = order.name.as_deref().unwrap_or(&self.who.name).trim();
        if name.is_empty() || visible(name) != name {
            return Err(Error::invalid("a token's name must be plain, visible text"));
        }
        let secret = format!("postern_{}", secret());
        let new = NewToken {
            kind: TokenKind::Api,
            secret: &secret,
            name,
            standing: serde_json::to_value(Standing::Roles(vec![remit]))?,
            lasts: duration(order.lasts.as_deref().unwrap_or("90d"))?,
        };
        let record = self.office.ledger.issue_token(new, &self.who.name).await?;
        Ok(Token {
            token: Some(secret),
            ..self.office.describe(record)?
        })
    }

    /// API tokens, unused links and sessions.
    pub async fn tokens(&self) -> Result<Vec<Token>> {
        self.who.must(Right::Administer)?;
        let records = self.office.ledger.tokens().await?.into_iter();
        records.map(|token| self.office.describe(token)).collect()
    }

    /// Anyone may revoke the one that they hold, which is how to sign out.
    pub async fn revoke_token(&self, id: &str) -> Result<Token> {
        if self.who.token.as_deref() != Some(id) {
            self.who.must(Right::Administer)?;
        }
        let revoked = self.office.ledger.revoke_token(id, &self.who.name).await?;
        self.office.describe(revoked)
    }

    /// A link that signs a browser in as this person. The session would outlive the token that
    /// asked for it, so it takes an admin, who could make a new token anyway.
    pub async fn create_link(&self) -> Result<Link> {
        self.who.must(Right::Administer)?;
        let code = secret();
        let new = NewToken {
            kind: TokenKind::Link,
            secret: &code,
            name: &self.who.name,
            standing: serde_json::to_value(Standing::Roles(vec![Role::Admin.into()]))?,
            lasts: LINK,
        };
        let link = self.office.ledger.issue_token(new, &self.who.name).await?;
        Ok(Link {
            path: format!("/sign-in/link?code={code}"),
            expires_at: link.expires_at,
        })
    }
}

impl Office {
    /// Who holds this secret, if anyone with a role does.
    pub(in crate::operator) async fn holder(
        &self,
        kind: TokenKind,
        secret: &str,
    ) -> Result<Option<Principal>> {
        let Some(record) = self.ledger.token(kind, secret).await? else {
            return Ok(None);
        };
        let Token {
            id, name, roles, ..
        } = self.describe(record)?;
        let token = Some(id);
        Ok((!roles.is_empty()).then_some(Principal { name, roles, token }))
    }

    /// Returns the session's key.
    pub(in crate::operator) async fn open_session(
        &self,
        name: &str,
        standing: serde_json::Value,
    ) -> Result<String> {
        let key = secret();
        let new = NewToken {
            kind: TokenKind::Session,
            secret: &session_of(&key),
            name,
            standing,
            lasts: SESSION,
        };
        self.ledger.issue_token(new, name).await?;
        Ok(key)
    }

    fn describe(&self, record: TokenRecord) -> Result<Token> {
        let roles = match serde_json::from_value(record.standing)? {
            Standing::Roles(roles) => roles,
            Standing::Member { issuer, groups } => {
                let operators = self.operators();
                match &operators.oidc {
                    Some(provider) if provider.issuer.as_written() == issuer => {
                        operators.remits(&record.name, &groups)
                    }
                    _ => Vec::new(),
                }
            }
        };
        Ok(Token {
            id: record.id,
            kind: record.kind,
            name: record.name,
            roles,
            created_by: record.created_by,
            created_at: record.created_at,
            expires_at: record.expires_at,
            token: None,
        })
    }
}

/// The cookie that goes with a session's key. The key cannot be worked out from it.
pub(in crate::operator) fn session_of(key: &str) -> String {
    blake3::hash(key.as_bytes()).to_string()
}

/// 256 random bits.
pub(in crate::operator) fn secret() -> String {
    exchange::token() + &exchange::token()
}
