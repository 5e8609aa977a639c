//! Approving many calls at once.

use std::time::Duration;

use serde::{Deserialize, Serialize};
use sqlx::Row;

use super::Operator;
use super::steer::must_be_open;
use crate::ledger::{Error, Event, Kind, Proposal, Result, Time, id, runs};
use crate::policy::Risk;

/// What a grant covers. Its maker checks that the patterns and the condition are valid.
#[derive(Debug, Clone, Serialize, Deserialize, utoipa::ToSchema)]
pub struct NewGrant {
    /// The run's id.
    pub run: String,
    /// The policy under which it holds; `None` is any.
    #[serde(skip)]
    pub origin: Option<String>,
    /// The step during which it holds; `None` is any.
    pub step: Option<String>,
    /// `SERVER/TOOL` patterns.
    pub tools: Vec<String>,
    /// A CEL condition.
    pub when: Option<String>,
    pub count: u32,
}

impl NewGrant {
    /// For more calls of a tool of the proposal's server, in its run and step and under its policy.
    /// `None` for a name with a `*`, which as a pattern would cover other tools.
    pub fn similar_to(proposal: &Proposal, tool: &str, count: u32) -> Option<Self> {
        // A task on a stateful server is many kinds of write: navigate, type, click.
        let is_task = proposal.link.is_some()
            && proposal.call.terms.risk == Risk::Write
            && tool == proposal.tool;
        let tools = if is_task { "*" } else { tool };
        (!tool.contains('*')).then(|| Self {
            run: proposal.run.clone(),
            origin: Some(proposal.origin.clone()),
            step: proposal.call.terms.step.clone(),
            tools: vec![format!("{}/{tools}", proposal.server)],
            when: is_task.then(|| "tool.risk == 'write'".to_owned()),
            count,
        })
    }
}

#[derive(Debug, Clone, Serialize, Deserialize, utoipa::ToSchema)]
pub struct GrantRecord {
    pub id: String,
    #[serde(flatten)]
    pub covers: NewGrant,
    pub used: i64,
    pub reviewer: String,
    pub created_at: Time,
    pub expires_at: Time,
}

impl Operator {
    /// Lets the run make the calls that `covers` describes, for `lasts`, without a prompt each.
    pub async fn grant(
        &self,
        covers: NewGrant,
        lasts: Duration,
        reviewer: &str,
    ) -> Result<GrantRecord> {
        let mut change = self.store.change().await?;
        must_be_open(change.sql(), &covers.run).await?;
        let grant = GrantRecord {
            id: id::short()?,
            covers,
            used: 0,
            reviewer: reviewer.to_owned(),
            created_at: change.now,
            expires_at: change.now + lasts,
        };
        let covers = &grant.covers;
        sqlx::query("INSERT INTO grants VALUES ($1, $2, $3, $4, $5, $6, $7, 0, $8, $9, $10, NULL)")
            .bind(&grant.id)
            .bind(&covers.run)
            .bind(&covers.origin)
            .bind(&covers.step)
            .bind(serde_json::to_string(&covers.tools)?)
            .bind(&covers.when)
            .bind(i64::from(covers.count))
            .bind(reviewer)
            .bind(grant.created_at.0)
            .bind(grant.expires_at.0)
            .execute(change.sql())
            .await?;
        let detail = serde_json::json!({
            "tools": covers.tools,
            "when": covers.when,
            "count": covers.count,
            "expires_at": grant.expires_at,
        });
        let (step, detail) = (covers.step.as_deref(), Some(&detail));
        let event = Event {
            step,
            detail,
            ..event(&grant.id, "granted", reviewer)
        };
        runs::announce(&mut change, &covers.run, event).await?;
        change.commit().await?;
        Ok(grant)
    }

    /// The grants that can still be used, oldest first.
    pub async fn grants(&self) -> Result<Vec<GrantRecord>> {
        let query = sqlx::query(
            "SELECT * FROM grants WHERE expires_at > $1 AND revoked_at IS NULL AND used < allowed
             ORDER BY created_at",
        );
        let rows = query
            .bind(Time::now().0)
            .fetch_all(&mut *self.store.read().await?)
            .await?;
        let grant = |row: &sqlx::any::AnyRow| {
            Ok(GrantRecord {
                id: row.try_get("id")?,
                covers: NewGrant {
                    run: row.try_get("run")?,
                    origin: row.try_get("origin")?,
                    step: row.try_get("step")?,
                    tools: serde_json::from_str(row.try_get("tools")?)?,
                    when: row.try_get("only_when")?,
                    count: row.try_get::<i64, _>("allowed")? as u32,
                },
                used: row.try_get("used")?,
                reviewer: row.try_get("reviewer")?,
                created_at: Time(row.try_get("created_at")?),
                expires_at: Time(row.try_get("expires_at")?),
            })
        };
        rows.iter().map(grant).collect()
    }

    /// No call can use the grant once this returns. Returns its whole id.
    pub async fn revoke(&self, id: &str, reviewer: &str) -> Result<String> {
        let mut change = self.store.change().await?;
        let id = id::complete(change.sql(), "grant", id).await?;
        let query =
            "UPDATE grants SET revoked_at = $2 WHERE id = $1 AND revoked_at IS NULL RETURNING run";
        let query = sqlx::query_scalar::<_, String>(query)
            .bind(&id)
            .bind(change.now.0);
        let Some(run) = query.fetch_optional(change.sql()).await? else {
            return Err(Error::Ended { what: "grant", id });
        };
        runs::announce(&mut change, &run, event(&id, "revoked", reviewer)).await?;
        change.commit().await?;
        Ok(id)
    }
}

fn event<'a>(grant: &'a str, outcome: &'a str, reviewer: &'a str) -> Event<'a> {
    Event {
        kind: Kind::Grant,
        reviewer: Some(reviewer),
        grant: Some(grant),
        outcome: Some(outcome),
        ..Event::default()
    }
}
