//! What operators sign in with. A secret is never stored: each is found by its digest.

use std::time::Duration;

use serde::{Deserialize, Serialize};
use sqlx::Row;
use sqlx::any::AnyRow;

use super::Operator;
use crate::ledger::store::Change;
use crate::ledger::{Error, Event, Kind, Result, Time, id};
use crate::wire::Json;

#[derive(Debug, Clone, Copy, PartialEq, Eq, Serialize, Deserialize, utoipa::ToSchema)]
#[serde(rename_all = "snake_case")]
pub enum TokenKind {
    /// For the API.
    Api,
    /// A one-time link, which becomes a session.
    Link,
    /// A browser's sign-in.
    Session,
}

pub struct NewToken<'a> {
    pub kind: TokenKind,
    pub secret: &'a str,
    /// The name under which its holder goes on record.
    pub name: &'a str,
    /// What its holder may do. The ledger does not look inside.
    pub standing: serde_json::Value,
    pub lasts: Duration,
}

#[derive(Debug, Clone)]
pub struct TokenRecord {
    pub id: String,
    pub kind: TokenKind,
    pub name: String,
    pub standing: serde_json::Value,
    pub created_by: String,
    pub created_at: Time,
    pub expires_at: Time,
}

impl Operator {
    pub async fn issue_token(&self, new: NewToken<'_>, reviewer: &str) -> Result<TokenRecord> {
        let mut change = self.store.change().await?;
        let expired = sqlx::query("DELETE FROM tokens WHERE expires_at <= $1").bind(change.now.0);
        expired.execute(change.sql()).await?;
        let token = TokenRecord {
            id: id::short()?,
            kind: new.kind,
            name: new.name.to_owned(),
            standing: new.standing,
            created_by: reviewer.to_owned(),
            created_at: change.now,
            expires_at: change.now + new.lasts,
        };
        sqlx::query("INSERT INTO tokens VALUES ($1, $2, $3, $4, $5, $6, $7, $8)")
            .bind(&token.id)
            .bind(digest(new.kind, new.secret))
            .bind(serde_json::to_string(&token.kind)?)
            .bind(&token.name)
            .bind(token.standing.to_string())
            .bind(reviewer)
            .bind(token.created_at.0)
            .bind(token.expires_at.0)
            .execute(change.sql())
            .await?;
        note(&mut change, &token, "issued", reviewer);
        change.commit().await?;
        Ok(token)
    }

    /// The token of this kind and secret, unless it has expired or was revoked.
    pub async fn token(&self, kind: TokenKind, secret: &str) -> Result<Option<TokenRecord>> {
        let query = sqlx::query("SELECT * FROM tokens WHERE digest = $1 AND expires_at > $2");
        let query = query.bind(digest(kind, secret)).bind(Time::now().0);
        let row = query.fetch_optional(&mut *self.store.read().await?).await?;
        row.as_ref().map(record).transpose()
    }

    /// Uses up a one-time link. Of those who race, one gets it.
    pub async fn redeem_link(&self, secret: &str) -> Result<Option<TokenRecord>> {
        let Some(link) = self.token(TokenKind::Link, secret).await? else {
            return Ok(None);
        };
        match self.remove_token(&link.id, "used", &link.name).await {
            Err(Error::Unknown { .. }) => Ok(None),
            removed => removed.map(Some),
        }
    }

    /// Those that still work, oldest first.
    pub async fn tokens(&self) -> Result<Vec<TokenRecord>> {
        let query = sqlx::query("SELECT * FROM tokens WHERE expires_at > $1 ORDER BY created_at");
        let query = query.bind(Time::now().0);
        let rows = query.fetch_all(&mut *self.store.read().await?).await?;
        rows.iter().map(record).collect()
    }

    pub async fn revoke_token(&self, id: &str, reviewer: &str) -> Result<TokenRecord> {
        self.remove_token(id, "revoked", reviewer).await
    }

    async fn remove_token(&self, id: &str, outcome: &str, reviewer: &str) -> Result<TokenRecord> {
        let mut change = self.store.change().await?;
        let id = id::complete(change.sql(), "token", id).await?;
        let query = sqlx::query("DELETE FROM tokens WHERE id = $1 RETURNING *").bind(id);
        let token = record(&query.fetch_one(change.sql()).await?)?;
        note(&mut change, &token, outcome, reviewer);
        change.commit().await?;
        Ok(token)
    }
}

/// The kind is part of it, so that no secret serves as one of another kind.
fn digest(kind: TokenKind, secret: &str) -> String {
    blake3::hash(Json::of(&(kind, secret)).as_bytes()).to_string()
}

fn record(row: &AnyRow) -> Result<TokenRecord> {
    Ok(TokenRecord {
        id: row.try_get("id")?,
        kind: serde_json::from_str(row.try_get("kind")?)?,
        name: row.try_get("name")?,
        standing: serde_json::from_str(row.try_get("standing")?)?,
        created_by: row.try_get("created_by")?,
        created_at: Time(row.try_get("created_at")?),
        expires_at: Time(row.try_get("expires_at")?),
    })
}

fn note(change: &mut Change<'_>, token: &TokenRecord, outcome: &str, reviewer: &str) {
    let detail = serde_json::json!({
        "token": token.id,
        "kind": token.kind,
        "name": token.name,
        "standing": token.standing,
        "expires_at": token.expires_at,
    });
    change.note(&Event {
        kind: match token.kind {
            TokenKind::Session => Kind::SignIn,
            TokenKind::Api | TokenKind::Link => Kind::Token,
        },
        reviewer: Some(reviewer),
        outcome: Some(outcome),
        detail: Some(&detail),
        ..Event::default()
    });
}
