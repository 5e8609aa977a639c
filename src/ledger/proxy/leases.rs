//! Leases: one operation on an egress route, once, for one caller, briefly.

use std::time::Duration;

use serde::{Deserialize, Serialize};
use serde_json::json;

use super::Proxy;
use crate::ledger::store::Change;
use crate::ledger::{Error, Event, Kind, Result, Time, id};
use crate::policy::Caller;
use crate::redact::Redact;
use crate::wire::Json;

/// What a lease is for, and whose it is.
#[derive(Debug, Clone, Serialize, Deserialize)]
pub struct LeaseTerms {
    pub caller: Caller,
    pub run: String,
    pub server: String,
    /// Where the route led, and with which credential, as a proposal freezes it.
    pub target: String,
    pub credential: Option<String>,
    pub tool: String,
    /// As JSON text.
    pub arguments: String,
    pub proposal: Option<String>,
}

#[derive(Debug, Clone)]
pub struct Lease {
    pub id: String,
    pub terms: LeaseTerms,
    pub expires_at: Time,
    pub used: bool,
}

/// The proof that a lease's one use has been taken, on disk.
pub struct Spent(());

impl Proxy {
    pub async fn grant_lease(&self, terms: LeaseTerms, ttl: Duration) -> Result<Lease> {
        let mut change = self.store().change().await?;
        expire(&mut change).await?;
        let lease = Lease {
            id: id::unguessable()?,
            terms,
            expires_at: change.now + ttl,
            used: false,
        };
        sqlx::query("INSERT INTO leases VALUES ($1, $2, $3, 'granted', $4)")
            .bind(&lease.id)
            .bind(self.origin())
            .bind(serde_json::to_string(&lease.terms)?)
            .bind(lease.expires_at.0)
            .execute(change.sql())
            .await?;
        lease.with_event("granted", |event| change.note(&event))?;
        change.commit().await?;
        Ok(lease)
    }

    pub async fn lease(&self, id: &str) -> Result<Option<Lease>> {
        let row = sqlx::query_as(
            "SELECT id, terms, status, expires_at FROM leases WHERE id = $1 AND origin = $2",
        )
        .bind(id)
        .bind(self.origin())
        .fetch_optional(&mut *self.store().read().await?)
        .await?;
        row.map(Lease::of).transpose()
    }

    /// `None` if it has expired, or another request came first.
    pub async fn spend_lease(&self, lease: &Lease) -> Result<Option<Spent>> {
        let mut change = self.store().change().await?;
        let spent = sqlx::query("UPDATE leases SET status = 'used' WHERE id = $1 AND status = 'granted' AND expires_at > $2")
            .bind(&lease.id)
            .bind(change.now.0)
            .execute(change.sql())
            .await?;
        if spent.rows_affected() == 0 {
            return Ok(None);
        }
        lease.with_event("used", |event| change.note(&event))?;
        change.commit().await?;
        Ok(Some(Spent(())))
    }

    /// Deletes the leases that have run out, since their arguments are not masked, and puts the
    /// unused ones on record. They are dead whether or not this runs.
    pub async fn expire_leases(&self) -> Result<()> {
        let mut change = self.store().change().await?;
        expire(&mut change).await?;
        change.commit().await
    }
}

async fn expire(change: &mut Change<'_>) -> Result<()> {
    let rows = sqlx::query_as(
        "DELETE FROM leases WHERE expires_at <= $1 RETURNING id, terms, status, expires_at",
    )
    .bind(change.now.0)
    .fetch_all(change.sql())
    .await?;
    for row in rows {
        let lease = Lease::of(row)?;
        if !lease.used {
            lease.with_event("expired", |event| change.note(&event))?;
        }
    }
    Ok(())
}

impl Lease {
    fn of((id, terms, status, expires_at): (String, String, String, i64)) -> Result<Self> {
        Ok(Self {
            id,
            terms: serde_json::from_str(&terms)?,
            expires_at: Time(expires_at),
            used: status == "used",
        })
    }

    pub fn arguments(&self) -> Result<Json> {
        Json::parse(self.terms.arguments.clone()).map_err(|error| Error::Damaged(error.to_string()))
    }

    fn with_event(&self, outcome: &str, use_it: impl FnOnce(Event)) -> Result<()> {
        let terms = &self.terms;
        use_it(Event {
            kind: Kind::Lease,
            outcome: Some(outcome),
            caller: Some(&terms.caller.name),
            run: Some(&terms.run),
            server: Some(&terms.server),
            tool: Some(&terms.tool.clone().redact()),
            proposal: terms.proposal.as_deref(),
            arguments: Some((&self.arguments()?.redact()).into()),
            credential: terms.credential.as_deref(),
            detail: Some(&json!({"lease": self.id, "expires_at": self.expires_at})),
            ..Event::default()
        });
        Ok(())
    }
}
