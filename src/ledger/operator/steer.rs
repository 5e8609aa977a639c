//! Steering runs: steps, blocks and stops.

use serde::{Deserialize, Serialize};
use sqlx::any::AnyRow;
use sqlx::{AnyConnection, Row};

use super::Operator;
use crate::ledger::store::Change;
use crate::ledger::{Error, Event, Kind, Result, StopRecord, Time, id, runs};
use crate::policy::{self, Caller};
use crate::redact::Redact;

#[derive(Debug, Clone, Serialize, Deserialize, utoipa::ToSchema)]
pub struct RunRecord {
    pub id: String,
    pub caller: String,
    pub profile: Option<String>,
    pub step: Option<String>,
    pub labels: Vec<String>,
    /// `active`, `paused`, `stopped` or `ended`.
    pub status: String,
    /// How many of its proposals are pending.
    pub pending: i64,
    pub started_at: Time,
    /// Its last request, to within a minute.
    pub active_at: Time,
}

/// An open block.
#[derive(Debug, Clone, Serialize, Deserialize, utoipa::ToSchema)]
pub struct BlockRecord {
    pub id: String,
    pub environment: String,
    pub run: String,
    pub proposal: String,
    pub server: String,
    pub tool: String,
    pub created_at: Time,
}

impl Operator {
    /// The runs that have not ended, or all of them; oldest first.
    pub async fn runs(&self, with_ended: bool) -> Result<Vec<RunRecord>> {
        self.store.sweep().await?;
        let mut change = self.store.change().await?;
        runs::end_idle(&mut change, None).await?;
        change.commit().await?;
        let query = sqlx::query(
            "SELECT id, caller, profile, step, labels, started_at, active_at,
             (SELECT COUNT(*) FROM proposals
              WHERE run = r.id AND joinable_until > 0 AND status = 'pending') AS pending,
             CASE WHEN ended_at IS NOT NULL THEN 'ended'
                  WHEN EXISTS (SELECT 1 FROM stops WHERE lifted_at IS NULL AND server IS NULL
                               AND COALESCE(run, r.id) IN (r.id, r.name)) THEN 'stopped'
                  WHEN EXISTS (SELECT 1 FROM blocks WHERE run = r.id AND lifted_at IS NULL)
                  THEN 'paused' ELSE 'active' END AS status
             FROM runs r WHERE ended_at IS NULL OR $1 = 1 ORDER BY started_at",
        );
        let query = query.bind(i64::from(with_ended));
        let rows = query.fetch_all(&mut *self.store.read().await?).await?;
        let run = |row: &AnyRow| {
            Ok(RunRecord {
                id: row.try_get("id")?,
                caller: row.try_get("caller")?,
                profile: row.try_get("profile")?,
                step: row.try_get("step")?,
                labels: serde_json::from_str(row.try_get("labels")?)?,
                status: row.try_get("status")?,
                pending: row.try_get("pending")?,
                started_at: Time(row.try_get("started_at")?),
                active_at: Time(row.try_get("active_at")?),
            })
        };
        rows.iter().map(run).collect()
    }

    /// A run as the decision would see it under the policy of `origin`.
    pub async fn run_state(&self, run: &str, origin: &str) -> Result<policy::Run> {
        let sql = &mut *self.store.read().await?;
        Ok(runs::load(sql, run, origin).await?.0)
    }

    /// The profile that the run's caller last named.
    pub async fn profile_of(&self, run: &str) -> Result<Option<String>> {
        let query = sqlx::query_scalar("SELECT profile FROM runs WHERE id = $1").bind(run);
        let profile = query.fetch_optional(&mut *self.store.read().await?).await?;
        profile.ok_or_else(|| runs::unknown(run))
    }

    /// Starts a run ahead of its first request, so that it can be given a step or a grant.
    pub async fn start_run(&self, caller: &Caller) -> Result<String> {
        let mut change = self.store.change().await?;
        let id = runs::resolve(&mut change, caller).await?;
        change.commit().await?;
        Ok(id)
    }

    /// Ends a run with its step, labels and grants. Its proposals, blocks and stops remain.
    pub async fn end_run(&self, run: &str, reviewer: &str) -> Result<()> {
        let mut change = self.store.change().await?;
        runs::end(&mut change, run, Some(reviewer)).await?;
        change.commit().await
    }

    /// Moves a run to a step, or out of any.
    pub async fn step(&self, run: &str, step: Option<&str>, reviewer: &str) -> Result<()> {
        let mut change = self.store.change().await?;
        must_be_open(change.sql(), run).await?;
        let query = sqlx::query("UPDATE runs SET step = $2, active_at = $3 WHERE id = $1");
        query
            .bind(run)
            .bind(step)
            .bind(change.now.0)
            .execute(change.sql())
            .await?;
        let (reviewer, outcome) = (Some(reviewer), Some("moved"));
        let event = Event {
            kind: Kind::Step,
            reviewer,
            outcome,
            step,
            ..Event::default()
        };
        runs::announce(&mut change, run, event).await?;
        change.commit().await
    }

    /// The open blocks, oldest first.
    pub async fn blocks(&self) -> Result<Vec<BlockRecord>> {
        let query = sqlx::query_as(
            "SELECT b.id, environment, b.run, proposal, server, tool, b.created_at FROM blocks b
             JOIN proposals p ON p.id = proposal WHERE lifted_at IS NULL ORDER BY b.created_at",
        );
        let block = |(id, environment, run, proposal, server, tool, created_at)| {
            let created_at = Time(created_at);
            BlockRecord {
                id,
                environment,
                run,
                proposal,
                server,
                tool,
                created_at,
            }
        };
        let rows = query.fetch_all(&mut *self.store.read().await?).await?;
        Ok(rows.into_iter().map(block).collect())
    }

    /// Lifts a block and leaves its proposal as it is. Returns the block's whole id.
    pub async fn clear_block(&self, id: &str, reviewer: &str) -> Result<String> {
        let mut change = self.store.change().await?;
        let id = id::complete(change.sql(), "block", id).await?;
        let query = sqlx::query_as("SELECT run, proposal FROM blocks WHERE id = $1").bind(&id);
        let (run, proposal): (String, String) = query.fetch_one(change.sql()).await?;
        if runs::lift_blocks(&mut change, &run, &proposal, Some(reviewer)).await? == 0 {
            return Err(Error::Ended { what: "block", id });
        }
        change.commit().await?;
        Ok(id)
    }

    /// Halts the calls of one run, to one server, or both; with neither, every call.
    pub async fn stop(
        &self,
        run: Option<&str>,
        server: Option<&str>,
        reason: Option<&str>,
        reviewer: &str,
    ) -> Result<StopRecord> {
        let mut change = self.store.change().await?;
        let stop = StopRecord {
            id: id::short()?,
            run: run.map(str::to_owned),
            server: server.map(str::to_owned),
            reason: reason.map(str::to_owned),
            reviewer: reviewer.to_owned(),
            created_at: change.now,
        };
        sqlx::query("INSERT INTO stops VALUES ($1, $2, $3, $4, $5, $6, NULL, $7)")
            .bind(&stop.id)
            .bind(run)
            .bind(server)
            .bind(reason)
            .bind(reviewer)
            .bind(change.now.0)
            .bind(change.revision)
            .execute(change.sql())
            .await?;
        note_stop(&mut change, &stop, "stopped", reviewer).await?;
        change.commit().await?;
        Ok(stop)
    }

    /// The stops in force, oldest first.
    pub async fn stops(&self) -> Result<Vec<StopRecord>> {
        runs::stops(&mut *self.store.read().await?).await
    }

    pub async fn lift_stop(&self, id: &str, reviewer: &str) -> Result<StopRecord> {
        let mut change = self.store.change().await?;
        let id = id::complete(change.sql(), "stop", id).await?;
        let in_force = runs::stops(change.sql()).await?;
        let Some(stop) = in_force.into_iter().find(|stop| stop.id == id) else {
            return Err(Error::Ended { what: "stop", id });
        };
        sqlx::query("UPDATE stops SET lifted_at = $2, revision = $3 WHERE id = $1")
            .bind(&id)
            .bind(change.now.0)
            .bind(change.revision)
            .execute(change.sql())
            .await?;
        note_stop(&mut change, &stop, "lifted", reviewer).await?;
        change.commit().await?;
        Ok(stop)
    }
}

/// Fails for a run that does not exist, so that a slip of the hand never passes for a stop.
async fn note_stop(
    change: &mut Change<'_>,
    stop: &StopRecord,
    outcome: &str,
    reviewer: &str,
) -> Result<()> {
    let reason = stop.reason.clone().map(Redact::redact);
    let detail = serde_json::json!({"stop": stop.id});
    let event = Event {
        kind: Kind::Stop,
        server: stop.server.as_deref(),
        reviewer: Some(reviewer),
        outcome: Some(outcome),
        reason: reason.as_ref(),
        detail: Some(&detail),
        ..Event::default()
    };
    change.steers = true;
    match &stop.run {
        Some(run) => runs::announce(change, run, event).await?,
        None => change.note(&event),
    }
    Ok(())
}

pub(super) async fn must_be_open(sql: &mut AnyConnection, run: &str) -> Result<()> {
    let query = sqlx::query_scalar::<_, Option<i64>>("SELECT ended_at FROM runs WHERE id = $1");
    match query.bind(run).fetch_optional(sql).await? {
        Some(None) => Ok(()),
        Some(Some(_)) => Err(Error::Ended {
            what: "run",
            id: run.to_owned(),
        }),
        None => Err(runs::unknown(run)),
    }
}
