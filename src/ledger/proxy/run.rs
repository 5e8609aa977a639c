//! The runs that this process serves, kept in memory for the path of a call.

use std::collections::BTreeSet;
use std::sync::{Arc, Weak};

use foldhash::HashMap;
use parking_lot::Mutex;
use sqlx::AnyConnection;
use tokio::sync::watch;

use super::Proxy;
use crate::ledger::runs::{self, ACTIVITY_GRAIN};
use crate::ledger::{Event, Kind, Result, Time};
use crate::policy::{self, Caller};

/// A run, kept up to date in the background. Reading it makes no query and never waits.
pub struct Run {
    id: String,
    state: watch::Sender<Arc<policy::Run>>,
    /// Until when this is known to be its caller's run.
    confirmed_until: Mutex<Time>,
    /// For each tool, the proposals that a call might join, and until when.
    joinable: Mutex<HashMap<String, HashMap<String, Time>>>,
}

impl Run {
    pub fn id(&self) -> &str {
        &self.id
    }

    /// What the decision needs.
    pub fn state(&self) -> Arc<policy::Run> {
        Arc::clone(&self.state.borrow())
    }

    /// Changes with the step, labels, grants, blocks and stops. Keep the `Run` to keep it changing.
    pub fn watch(&self) -> watch::Receiver<Arc<policy::Run>> {
        self.state.subscribe()
    }

    /// Whether [`Proxy::join`] could find anything for a tool of this name.
    pub fn may_join(&self, tool: &str) -> bool {
        let mut joinable = self.joinable.lock();
        let Some(proposals) = joinable.get(tool) else {
            return false;
        };
        let now = Time::now();
        let any = proposals.values().any(|&until| until > now);
        if !any {
            joinable.remove(tool);
        }
        any
    }

    pub(super) fn note_proposal(&self, tool: String, id: String, joinable_until: Time) {
        let mut joinable = self.joinable.lock();
        let proposals = joinable.entry(tool).or_default();
        if joinable_until > Time::now() {
            proposals.insert(id, joinable_until);
        } else {
            proposals.remove(&id);
        }
    }

    pub(super) async fn reload(&self, sql: &mut AnyConnection, origin: &str) -> Result<()> {
        let (state, ended) = runs::load(sql, &self.id, origin).await?;
        if ended {
            *self.confirmed_until.lock() = Time::default();
        }
        if **self.state.borrow() != state {
            self.state.send_replace(Arc::new(state));
        }
        Ok(())
    }

    fn is_confirmed(&self, now: Time) -> bool {
        *self.confirmed_until.lock() > now
    }
}

#[derive(Default)]
pub(super) struct Runs {
    by_caller: HashMap<Caller, Arc<Run>>,
    by_id: HashMap<String, Weak<Run>>,
}

impl Runs {
    pub fn get(&self, id: &str) -> Option<Arc<Run>> {
        self.by_id.get(id)?.upgrade()
    }

    pub fn among(&self, ids: &[String]) -> Vec<Arc<Run>> {
        ids.iter().filter_map(|id| self.get(id)).collect()
    }

    pub fn all(&self) -> Vec<Arc<Run>> {
        self.by_id.values().filter_map(Weak::upgrade).collect()
    }

    pub fn forget_unused(&mut self) {
        let lately = Time::now() - ACTIVITY_GRAIN;
        self.by_caller.retain(|_, run| run.is_confirmed(lately));
        self.by_id.retain(|_, run| run.strong_count() > 0);
    }

    fn of(&self, caller: &Caller) -> Option<Arc<Run>> {
        let run = self.by_caller.get(caller)?;
        run.is_confirmed(Time::now()).then(|| Arc::clone(run))
    }
}

impl Proxy {
    /// The run that the caller names, or else its unnamed run; either is started if need be.
    ///
    /// Ask for each request. That keeps the run from going idle, finds the next one after it has
    /// ended, and ensures that it shows every stop, step, grant, block and label made before now. It
    /// makes a query only after one of those, and once a minute for each caller.
    pub async fn run(&self, caller: &Caller) -> Result<Arc<Run>> {
        if self.shared.steering.has_news()? {
            Box::pin(self.refresh()).await?;
        }
        let known = self.shared.runs.lock().of(caller);
        match known {
            Some(run) => Ok(run),
            None => Box::pin(self.resolve(caller)).await,
        }
    }

    /// A run as it is stored this instant, for deciding an approved call again.
    pub async fn run_state(&self, id: &str) -> Result<policy::Run> {
        let sql = &mut *self.store().read().await?;
        Ok(runs::load(sql, id, self.origin()).await?.0)
    }

    /// Adds labels, durably; the run carries them when this returns. Free if it already does.
    pub async fn label(
        &self,
        run: &Run,
        labels: impl IntoIterator<Item = impl AsRef<str>>,
    ) -> Result<()> {
        let added: Vec<String> = {
            let state = run.state.borrow();
            let added = labels
                .into_iter()
                .filter(|label| !state.labels.contains(label.as_ref()));
            added.map(|label| label.as_ref().to_owned()).collect()
        };
        if added.is_empty() {
            return Ok(());
        }
        Box::pin(self.add_labels(run.id(), added)).await
    }

    /// Takes one use of a grant, durably. `false` means that it was used up, revoked or expired:
    /// the run no longer has it, so decide again.
    pub async fn spend(&self, run: &Run, grant: &str) -> Result<bool> {
        let mut change = self.store().change().await?;
        let left: Option<i64> = sqlx::query_scalar(
            "UPDATE grants SET used = used + 1 WHERE id = $1 AND run = $2 AND expires_at > $3
             AND revoked_at IS NULL AND used < allowed RETURNING allowed - used",
        )
        .bind(grant)
        .bind(run.id())
        .bind(change.now.0)
        .fetch_optional(change.sql())
        .await?;
        if left == Some(0) {
            let (grant, outcome) = (Some(grant), Some("used_up"));
            let event = Event {
                kind: Kind::Grant,
                grant,
                outcome,
                ..Event::default()
            };
            runs::announce(&mut change, run.id(), event).await?;
        }
        change.commit().await?;
        if left.is_none_or(|left| left == 0) {
            let _in_order = self.shared.revision.lock().await;
            run.reload(&mut *self.store().read().await?, self.origin())
                .await?;
        }
        Ok(left.is_some())
    }

    async fn add_labels(&self, run: &str, added: Vec<String>) -> Result<()> {
        let mut change = self.store().change().await?;
        let query = sqlx::query_scalar("SELECT labels FROM runs WHERE id = $1").bind(run);
        let labels: String = query.fetch_one(change.sql()).await?;
        let mut labels: BTreeSet<String> = serde_json::from_str(&labels)?;
        if added.iter().any(|label| !labels.contains(label)) {
            labels.extend(added);
            let query = sqlx::query("UPDATE runs SET labels = $2 WHERE id = $1").bind(run);
            query
                .bind(serde_json::to_string(&labels)?)
                .execute(change.sql())
                .await?;
            let detail = serde_json::json!({"labels": labels});
            let (outcome, detail) = (Some("labelled"), Some(&detail));
            let event = Event {
                kind: Kind::Run,
                outcome,
                detail,
                ..Event::default()
            };
            runs::announce(&mut change, run, event).await?;
        }
        change.commit().await?;
        self.refresh().await
    }

    async fn resolve(&self, caller: &Caller) -> Result<Arc<Run>> {
        // No change can slip between reading a run and following it, and a burst resolves once.
        let _in_order = self.shared.revision.lock().await;
        if let Some(run) = self.shared.runs.lock().of(caller) {
            return Ok(run);
        }
        let mut change = self.store().change().await?;
        let id = runs::resolve(&mut change, caller).await?;
        let confirmed_until = change.now + ACTIVITY_GRAIN;
        change.commit().await?;

        let sql = &mut *self.store().read().await?;
        let known = self.shared.runs.lock().get(&id);
        let run = match known {
            Some(run) => run,
            None => Arc::new(self.load_run(sql, id).await?),
        };
        run.reload(sql, self.origin()).await?;
        *run.confirmed_until.lock() = confirmed_until;
        let mut runs = self.shared.runs.lock();
        runs.by_id.insert(run.id.clone(), Arc::downgrade(&run));
        runs.by_caller.insert(caller.clone(), Arc::clone(&run));
        Ok(run)
    }

    async fn load_run(&self, sql: &mut AnyConnection, id: String) -> Result<Run> {
        let query = sqlx::query_as(
            "SELECT tool, id, joinable_until FROM proposals
             WHERE run = $1 AND joinable_until > $2 AND origin = $3",
        );
        let query = query.bind(&id).bind(Time::now().0).bind(self.origin());
        let proposals: Vec<(String, String, i64)> = query.fetch_all(sql).await?;
        let run = Run {
            id,
            state: watch::Sender::default(),
            confirmed_until: Mutex::default(),
            joinable: Mutex::default(),
        };
        for (tool, id, until) in proposals {
            run.note_proposal(tool, id, Time(until));
        }
        Ok(run)
    }
}
