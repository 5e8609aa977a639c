//! From an approval to an outcome. One approval yields at most one [`Claim`].

use std::time::Duration;

use foldhash::HashMap;

use super::{Proxy, follow};
use crate::ledger::proposal::table::{self, Head};
use crate::ledger::proposal::{Lease, Transition, summarise};
use crate::ledger::{Answer, Body, Proposal, Result, State};
use crate::redact::{Redact, Redacted};

/// For each approved proposal, the round that was last handed out.
pub(super) type HandedOut = HashMap<String, u64>;

/// What is known of a call that got no answer.
#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub enum Doubt {
    /// The server certainly did not act.
    NotActed,
    /// It may have. Running the call again takes `--again`.
    OutcomeUnknown,
}

/// The right to send a proposal's call once, already on disk. If it is neither finished nor failed
/// before its deadline or its process's end, the proposal is pending with an unknown outcome.
#[must_use]
pub struct Claim {
    proxy: Proxy,
    id: String,
    round: u64,
}

impl Proxy {
    /// The next approved proposal that this process should run, oldest first. Each approval is
    /// handed out once; answer it with [`Proxy::refuse`], [`Proxy::fail`] or [`Proxy::claim`].
    /// It is safe to cancel.
    pub async fn next_approved(&self) -> Proposal {
        let mut handed_out = self.shared.handed_out.lock().await;
        loop {
            match self.find_approved(&mut handed_out).await {
                Ok(Some(proposal)) => return proposal,
                Ok(None) => self.shared.approval.notified().await,
                Err(error) => {
                    tracing::error!(%error, "cannot look for approved calls");
                    tokio::time::sleep(8 * follow::ALERT).await;
                }
            }
        }
    }

    /// Today's policy does not let an approved proposal run. The approval is dropped; the proposal
    /// stays pending, with "Refused: " and the reason as its `failure`.
    pub async fn refuse(&self, approved: &Proposal, reason: &Redacted<String>) -> Result<()> {
        self.give_back(approved, "refused", format!("Refused: {reason}"))
            .await
    }

    /// An approved proposal could not be made ready to send: no credential, no connection. As
    /// [`Proxy::refuse`], with "Failed: ".
    pub async fn fail(&self, approved: &Proposal, cause: &Redacted<String>) -> Result<()> {
        self.give_back(approved, "failed", format!("Failed: {cause}"))
            .await
    }

    /// Uses up the approval that `approved` was read with, for the next `lease`. Fails with
    /// [`Error::ApprovalGone`](crate::ledger::Error::ApprovalGone) if anything else came first.
    pub async fn claim(&self, approved: &Proposal, lease: Duration) -> Result<Claim> {
        let (id, round) = (approved.id.clone(), approved.state.round);
        let mut change = self.store().change().await?;
        let mut head = Head::take(&mut change, &id).await?;
        let (writer, until) = (self.shared.writer, change.now + lease);
        let transition = head.state.claim(Lease {
            writer,
            round,
            until,
        })?;
        head.save(&mut change, transition, None).await?;
        change.commit().await?;
        let proxy = self.clone();
        Ok(Claim { proxy, id, round })
    }

    async fn give_back(
        &self,
        approved: &Proposal,
        transition: Transition,
        failure: String,
    ) -> Result<()> {
        let mut change = self.store().change().await?;
        let mut head = Head::take(&mut change, &approved.id).await?;
        head.state.must_be_approved(approved.state.round)?;
        head.state.fall_back(&failure, false);
        head.save(&mut change, transition, None).await?;
        change.commit().await
    }

    async fn find_approved(&self, handed_out: &mut HandedOut) -> Result<Option<Proposal>> {
        let store = self.store();
        let query = "SELECT id, state FROM proposals WHERE under_way = 1 AND origin = $1 ORDER BY created_at";
        let query = sqlx::query_as(query).bind(self.origin());
        let under_way: Vec<(String, String)> = query.fetch_all(&mut *store.read().await?).await?;
        if under_way.is_empty() {
            handed_out.clear();
        }
        for (id, state) in under_way {
            let state: State = serde_json::from_str(&state)?;
            if state.approved_until.is_none() {
                handed_out.remove(&id);
            } else if handed_out.get(&id) != Some(&state.round)
                && store.executor(&id).await? == Some(self.shared.writer)
            {
                let proposal = table::load(&mut *store.read().await?, &id).await?;
                if proposal.state.approved_until.is_some() {
                    handed_out.insert(id, proposal.state.round);
                    return Ok(Some(proposal));
                }
            }
        }
        Ok(None)
    }
}

impl Claim {
    /// The proposal's id.
    pub fn id(&self) -> &str {
        &self.id
    }

    /// Moves the deadline to `lease` from now.
    pub async fn renew(&self, lease: Duration) -> Result<()> {
        let mut change = self.proxy.store().change().await?;
        let mut head = Head::read(change.sql(), &self.id).await?;
        head.state.must_be_claimed(self.round)?;
        let until = change.now + lease;
        head.state.lease = head.state.lease.map(|lease| Lease { until, ..lease });
        head.store(&mut change).await?;
        change.commit().await
    }

    /// Stores the server's whole answer and a summary of it, and lifts the proposal's block. This
    /// works after a lapse too, unless the proposal has since been closed or claimed again. If the
    /// store fails it can be tried again.
    pub async fn finish(&self, answer: Answer<Body<'_>>) -> Result<()> {
        let (json, summary, is_error) = match answer {
            Answer::Error(Body(error)) => (error, summarise(Answer::Error(error)), true),
            Answer::Result(Body(result)) => {
                let is_error = result.get("isError").and_then(|flag| flag.as_bool());
                (
                    result,
                    summarise(Answer::Result(result)),
                    is_error == Some(true),
                )
            }
        };
        let summary = summary.redact().into_inner();
        let mut change = self.proxy.store().change().await?;
        let mut head = Head::read(change.sql(), &self.id).await?;
        let transition = match head.state.finish(self.round, summary, is_error, change.now) {
            Ok(transition) => transition,
            Err(too_late) => {
                head.note(&mut change, "answered_late", None);
                return change.commit().await.and(Err(too_late));
            }
        };
        sqlx::query("INSERT INTO answers VALUES ($1, $2, $3)")
            .bind(&self.id)
            .bind(i64::from(matches!(answer, Answer::Result(_))))
            .bind(json.as_text())
            .execute(change.sql())
            .await?;
        head.save(&mut change, transition, None).await?;
        change.commit().await
    }

    /// No answer came. The proposal is pending again, with "Failed: " and the cause as its `failure`.
    pub async fn fail(&self, doubt: Doubt, cause: &Redacted<String>) -> Result<()> {
        let mut change = self.proxy.store().change().await?;
        let mut head = Head::read(change.sql(), &self.id).await?;
        head.state.must_be_claimed(self.round)?;
        let unknown = doubt == Doubt::OutcomeUnknown;
        head.state.fall_back(&format!("Failed: {cause}"), unknown);
        let transition = if unknown { "outcome_unknown" } else { "failed" };
        head.save(&mut change, transition, None).await?;
        change.commit().await
    }
}
