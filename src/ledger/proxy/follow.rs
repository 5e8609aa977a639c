//! Keeps a proxy's runs and waiters up to date. A change costs the same however many wait.

use std::sync::Arc;
use std::time::Duration;

use tokio::time::{Instant, sleep_until};

use super::Shared;
use crate::ledger::store::Listener;
use crate::ledger::{Result, Time, record};

/// A process's death rings no bell, so while a proposal is under way it is looked for this often.
pub(in crate::ledger) const ALERT: Duration = Duration::from_millis(250);
/// Otherwise only expiries and lost rings are left to notice.
const CALM: Duration = Duration::from_secs(2);

pub(super) async fn background(shared: Arc<Shared>, listener: Listener) {
    let upkeep = record::upkeep(&shared.store, &shared.journal);
    tokio::join!(follow(&shared, &listener), tidy(&shared), upkeep);
}

async fn follow(shared: &Shared, listener: &Listener) {
    let mut next_sweep = Instant::now();
    let mut failing = false;
    loop {
        let done = tokio::select! {
            () = listener.rung() => {
                next_sweep = next_sweep.min(Instant::now() + ALERT);
                shared.catch_up().await
            }
            () = sleep_until(next_sweep) => {
                let under_way = shared.sweep().await;
                let pause = if matches!(under_way, Ok(true)) { ALERT } else { CALM };
                next_sweep = Instant::now() + pause;
                under_way.and(shared.catch_up().await)
            }
        };
        if let (Err(error), false) = (&done, failing) {
            tracing::error!(%error, "cannot follow the ledger");
        }
        failing = done.is_err();
    }
}

/// Writes that nobody waits for. What fails here is done by the next attempt.
async fn tidy(shared: &Shared) {
    loop {
        let done = tokio::select! {
            () = shared.journal.batch_ready.notified() => shared.store.index().await,
            () = shared.departure.notified() => shared.note_departures().await,
        };
        if let Err(error) = done {
            tracing::warn!(%error, "cannot update the ledger");
        }
    }
}

impl Shared {
    async fn sweep(&self) -> Result<bool> {
        // Whoever appended has been told of the failure.
        let _ = self.journal.flush();
        self.runs.lock().forget_unused();
        let under_way = self.store.sweep().await?;
        if under_way {
            self.approval.notify_one();
        }
        Ok(under_way)
    }

    pub(super) async fn catch_up(&self) -> Result<()> {
        let mut known = self.revision.lock().await;
        let mark = self.steering.mark()?;
        *known = self.changes_since(*known).await?;
        self.steering.caught_up(mark);
        Ok(())
    }

    /// Passes on what has changed, and returns the revision that it has reached.
    async fn changes_since(&self, known: i64) -> Result<i64> {
        let sql = &mut *self.store.read().await?;
        let origin = &self.service.origin;
        let (latest, stops, pins): (i64, i64, i64) = sqlx::query_as(
            "SELECT revision, (SELECT COUNT(*) FROM stops WHERE revision > $1),
             (SELECT COUNT(*) FROM pins WHERE revision > $1 AND origin = $2) FROM ledger",
        )
        .bind(known)
        .bind(origin)
        .fetch_one(&mut *sql)
        .await?;
        if latest == known {
            return Ok(latest);
        }

        let changed = sqlx::query_scalar("SELECT id FROM runs WHERE revision > $1").bind(known);
        let changed: Vec<String> = changed.fetch_all(&mut *sql).await?;
        let stale = match stops {
            0 => self.runs.lock().among(&changed),
            _ => self.runs.lock().all(),
        };
        for run in stale {
            run.reload(sql, origin).await?;
        }

        let proposals: Vec<(String, String, String, i64, i64)> = sqlx::query_as(
            "SELECT id, run, tool, joinable_until, under_way FROM proposals
             WHERE revision > $1 AND origin = $2",
        )
        .bind(known)
        .bind(origin)
        .fetch_all(sql)
        .await?;
        for (id, run, tool, joinable_until, under_way) in proposals {
            self.waiting.lock().wake(&id);
            if let Some(run) = self.runs.lock().get(&run) {
                run.note_proposal(tool, id, Time(joinable_until));
            }
            if under_way != 0 {
                self.approval.notify_one();
            }
        }
        self.changed.send_replace(());
        if pins > 0 {
            self.pins_changed.send_replace(());
        }
        Ok(latest)
    }
}
