//! A request that waits for a proposal.

use foldhash::HashMap;
use tokio::sync::watch;

use super::{Proxy, Shared};
use crate::ledger::proposal::table::{self, Head};
use crate::ledger::store::Change;
use crate::ledger::{Error, Proposal, Result, Status};

/// While it exists, every process can tell that somebody waits. Dropping it ends only the waiting.
pub struct Waiter {
    proxy: Proxy,
    id: String,
    joined: bool,
    changes: watch::Receiver<()>,
}

impl Waiter {
    pub(super) async fn enter(
        proxy: &Proxy,
        change: &mut Change<'_>,
        id: String,
        joined: bool,
    ) -> Result<Self> {
        let waiter = Self::new(proxy, id, joined);
        let query = sqlx::query("INSERT INTO waiters VALUES ($1, $2) ON CONFLICT DO NOTHING");
        let query = query.bind(&waiter.id).bind(proxy.shared.writer);
        query.execute(change.sql()).await?;
        Ok(waiter)
    }

    fn new(proxy: &Proxy, id: String, joined: bool) -> Self {
        let changes = proxy.shared.waiting.lock().enter(&id);
        let proxy = proxy.clone();
        Self {
            proxy,
            id,
            joined,
            changes,
        }
    }

    /// The proposal's id.
    pub fn id(&self) -> &str {
        &self.id
    }

    /// Whether the proposal existed before this request.
    pub fn joined(&self) -> bool {
        self.joined
    }

    /// Returns when the proposal may have changed since it was last read. It is safe to cancel,
    /// and costs nothing while it waits.
    pub async fn changed(&mut self) {
        // The sender lives as long as any waiter does.
        let _ = self.changes.changed().await;
    }

    /// The proposal as it stands, to be told to the agent: a result that is read here counts as
    /// seen, so the next identical call is a new one. The run is then up to date with it.
    pub async fn read(&mut self) -> Result<Proposal> {
        let proposal = self.look().await?;
        if proposal.state.status == Status::Executed && !proposal.state.seen {
            // The agent is owed its result even if this cannot be noted.
            if let Err(error) = self.mark_seen().await {
                tracing::warn!(%error, "cannot note that a result was delivered");
            }
        }
        if !proposal.state.status.is_open() {
            self.proxy.refresh().await?;
        }
        Ok(proposal)
    }

    /// As [`Waiter::read`], but a result does not count as seen: the agent has yet to fetch it.
    pub async fn look(&mut self) -> Result<Proposal> {
        self.changes.mark_unchanged();
        table::load(&mut *self.proxy.store().read().await?, &self.id).await
    }

    /// The agent has cancelled. Withdraws the proposal if it is pending, has never been sent, and
    /// nobody else waits for it; returns whether it did. Its block stays.
    pub async fn cancel(self) -> Result<bool> {
        let (proxy, id) = (self.proxy.clone(), self.id.clone());
        drop(self);
        let Shared {
            store,
            waiting,
            writer,
            ..
        } = &*proxy.shared;
        let mut change = store.change().await?;
        let mut head = Head::take(&mut change, &id).await?;
        let awaited_here = waiting.lock().proposals.contains_key(&id);
        if awaited_here
            || head.state.status != Status::Pending
            || head.state.outcome_unknown
            || store.is_awaited(change.sql(), &id, Some(*writer)).await?
        {
            return Ok(false);
        }
        let because = Some("the agent cancelled the call");
        let transition = head
            .state
            .close(Status::Withdrawn, None, because, change.now)?;
        head.save(&mut change, transition, None).await?;
        change.commit().await?;
        Ok(true)
    }

    async fn mark_seen(&self) -> Result<()> {
        let mut change = self.proxy.store().change().await?;
        let mut head = Head::read(change.sql(), &self.id).await?;
        head.state.seen = true;
        head.store(&mut change).await?;
        change.commit().await
    }
}

impl Drop for Waiter {
    fn drop(&mut self) {
        let shared = &self.proxy.shared;
        if shared.waiting.lock().leave(&self.id) {
            shared.departure.notify_one();
        }
    }
}

impl Proxy {
    /// Waits for a proposal by its whole id, whatever its status. `None` if there is none, or it is
    /// not this origin's and this caller's.
    pub async fn wait_for(&self, id: &str, caller: &str) -> Result<Option<Waiter>> {
        let Some(head) = self.owned(id, caller).await? else {
            return Ok(None);
        };
        if !head.state.status.is_open() {
            return Ok(Some(Waiter::new(self, head.id, true)));
        }
        let mut change = self.store().change().await?;
        let waiter = Waiter::enter(self, &mut change, head.id, true).await?;
        change.commit().await?;
        Ok(Some(waiter))
    }

    /// As [`Proxy::wait_for`], but only looks: nobody waits, and no result counts as seen.
    pub async fn peek(&self, id: &str, caller: &str) -> Result<Option<Proposal>> {
        if self.owned(id, caller).await?.is_none() {
            return Ok(None);
        }
        table::load(&mut *self.store().read().await?, id)
            .await
            .map(Some)
    }

    async fn owned(&self, id: &str, caller: &str) -> Result<Option<Head>> {
        match Head::read(&mut *self.store().read().await?, id).await {
            Ok(head) => Ok((head.caller == caller && head.origin == self.origin()).then_some(head)),
            Err(Error::Unknown { .. }) => Ok(None),
            Err(error) => Err(error),
        }
    }
}

/// The proposals that requests of this process wait for.
#[derive(Default)]
pub(super) struct Waiting {
    /// Each with the number of its waiters.
    proposals: HashMap<String, (usize, watch::Sender<()>)>,
    /// Those that the database may still show as awaited here.
    departed: Vec<String>,
}

impl Waiting {
    pub fn wake(&self, id: &str) {
        if let Some((_, changes)) = self.proposals.get(id) {
            changes.send_replace(());
        }
    }

    fn enter(&mut self, id: &str) -> watch::Receiver<()> {
        let (count, changes) = self.proposals.entry(id.to_owned()).or_default();
        *count += 1;
        changes.subscribe()
    }

    /// Returns whether that was the last waiter.
    fn leave(&mut self, id: &str) -> bool {
        if let Some((count @ 2.., _)) = self.proposals.get_mut(id) {
            *count -= 1;
            return false;
        }
        self.proposals.remove(id);
        self.departed.push(id.to_owned());
        true
    }
}

impl Shared {
    pub(super) async fn note_departures(&self) -> Result<()> {
        let mut change = self.store.change().await?;
        let departed = std::mem::take(&mut self.waiting.lock().departed);
        for id in departed {
            if !self.waiting.lock().proposals.contains_key(&id) {
                let query = sqlx::query("DELETE FROM waiters WHERE proposal = $1 AND writer = $2");
                query
                    .bind(id)
                    .bind(self.writer)
                    .execute(change.sql())
                    .await?;
            }
        }
        change.commit().await
    }
}
