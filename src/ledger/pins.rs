//! The reviewed definitions of each server's tools. The ledger does not look inside them.

use sqlx::AnyConnection;

use super::{Error, Event, Kind, Operator, Proxy, Result};
use crate::redact::Redacted;

/// What is stored for one server of one origin.
#[derive(Debug, Clone, PartialEq, Eq)]
pub struct Pins {
    pub server: String,
    pub pinned: String,
    /// The server's listing when a proxy last saw it.
    pub live: String,
}

async fn load(sql: &mut AnyConnection, origin: &str, server: Option<&str>) -> Result<Vec<Pins>> {
    let query = sqlx::query_as(
        "SELECT server, pinned, live FROM pins
         WHERE origin = $1 AND server = COALESCE($2, server) ORDER BY server",
    );
    let rows = query.bind(origin).bind(server).fetch_all(sql).await?;
    let pins = |(server, pinned, live)| Pins {
        server,
        pinned,
        live,
    };
    Ok(rows.into_iter().map(pins).collect())
}

impl Proxy {
    /// The pins of every server of this origin. [`Proxy::watch_pins`] says when to ask again.
    pub async fn pins(&self) -> Result<Vec<Pins>> {
        load(&mut *self.store().read().await?, self.origin(), None).await
    }

    /// Notes a server's live listing and returns its pins. The first listing that any process sees
    /// becomes the pins. Nothing is written if the listing is the one last seen.
    pub async fn pin(&self, server: &str, live: &Redacted<String>) -> Result<String> {
        let origin = self.origin();
        let known = load(&mut *self.store().read().await?, origin, Some(server)).await?;
        if let Some(pins) = known.into_iter().find(|pins| pins.live == **live) {
            return Ok(pins.pinned);
        }
        let mut change = self.store().change().await?;
        let (pinned, revision): (String, i64) = sqlx::query_as(
            "INSERT INTO pins VALUES ($1, $2, $3, $3, $4, $4)
             ON CONFLICT (origin, server) DO UPDATE SET live = $3, listed = $4
             RETURNING pinned, revision",
        )
        .bind(origin)
        .bind(server)
        .bind(live.as_str())
        .bind(change.revision)
        .fetch_one(change.sql())
        .await?;
        let outcome = if revision == change.revision {
            "pinned"
        } else {
            "listed"
        };
        if outcome == "pinned" || pinned != **live {
            let detail = serde_json::json!({"digest": digest(live)});
            change.note(&event(server, outcome, &detail));
        }
        change.commit().await?;
        Ok(pinned)
    }
}

impl Operator {
    /// The pins of every server of an origin.
    pub async fn pins(&self, origin: &str) -> Result<Vec<Pins>> {
        load(&mut *self.store().read().await?, origin, None).await
    }

    /// Every origin that has pins.
    pub async fn pinned_origins(&self) -> Result<Vec<String>> {
        let query = sqlx::query_scalar("SELECT DISTINCT origin FROM pins");
        Ok(query.fetch_all(&mut *self.store().read().await?).await?)
    }

    /// Replaces `reviewed.pinned` with `accepted`, unless the pins have changed since they were
    /// read. `tools` names, for the record, what was accepted.
    pub async fn accept(
        &self,
        origin: &str,
        reviewed: &Pins,
        accepted: &Redacted<String>,
        tools: &[String],
        reviewer: &str,
    ) -> Result<()> {
        let mut change = self.store().change().await?;
        let replaced = sqlx::query(
            "UPDATE pins SET pinned = $4, revision = $5
             WHERE origin = $1 AND server = $2 AND pinned = $3",
        );
        let replaced = replaced
            .bind(origin)
            .bind(&reviewed.server)
            .bind(&reviewed.pinned);
        let replaced = replaced.bind(accepted.as_str()).bind(change.revision);
        if replaced.execute(change.sql()).await?.rows_affected() == 0 {
            return Err(Error::PinsChanged);
        }
        let detail = serde_json::json!({"digest": digest(accepted), "tools": tools});
        let reviewer = Some(reviewer);
        change.note(&Event {
            reviewer,
            ..event(&reviewed.server, "accepted", &detail)
        });
        change.commit().await
    }
}

fn digest(listing: &str) -> String {
    blake3::hash(listing.as_bytes()).to_string()
}

fn event<'a>(server: &'a str, outcome: &'a str, detail: &'a serde_json::Value) -> Event<'a> {
    Event {
        kind: Kind::Pin,
        server: Some(server),
        outcome: Some(outcome),
        detail: Some(detail),
        ..Event::default()
    }
}
