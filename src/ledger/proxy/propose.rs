//! Makes a proposal, or joins the identical one.

use std::time::Duration;

use sqlx::AnyConnection;

use super::{Proxy, Run, Waiter};
use crate::ledger::proposal::digest;
use crate::ledger::proposal::table::{self, Head};
use crate::ledger::store::Change;
use crate::ledger::{Error, Result, State, Status, Terms, Time, id, runs};
use crate::redact::{Redact, Redacted};
use crate::wire::Json;

/// A call to hold.
pub struct NewProposal<'a> {
    pub server: &'a str,
    /// The server's own name for a pinned tool.
    pub tool: &'a str,
    /// Exactly as the agent sent them.
    pub arguments: &'a Json,
    /// Whichever other params are to be sent with it, as an object.
    pub params: Redacted<Json>,
    pub definition: Redacted<Json>,
    pub terms: Terms,
    /// For a stateful server, a name for the link that is unique in this process. Only this process
    /// runs the proposal, and it is withdrawn at [`Proxy::end_link`] or when the process ends.
    pub link: Option<&'a str>,
    /// The environment to raise a block on, which pauses the run.
    pub block: Option<&'a str>,
    pub expires_in: Option<Duration>,
    /// How many pending proposals the caller may have.
    pub pending_limit: u32,
}

impl Proxy {
    /// Stores a proposal durably, or joins the identical one as [`Proxy::join`] does, atomically.
    /// Fails with [`Error::QueueFull`] at the caller's limit.
    pub async fn propose(&self, run: &Run, new: NewProposal<'_>) -> Result<Waiter> {
        let fingerprint = self.fingerprint(run, new.server, new.tool, new.arguments);
        let (tool, block) = (new.tool, new.block);
        let mut change = self.store().change().await?;
        let waiter = match self.join_within(&mut change, &fingerprint).await? {
            Some(waiter) => waiter,
            None => {
                let id = self.insert(&mut change, run, new, &fingerprint).await?;
                Waiter::enter(self, &mut change, id, false).await?
            }
        };
        let state = Head::read(change.sql(), waiter.id()).await?.state;
        if let Some(environment) = block.filter(|_| state.status.is_open()) {
            runs::raise_block(&mut change, run.id(), waiter.id(), environment).await?;
        }
        change.commit().await?;
        run.note_proposal(
            tool.to_owned(),
            waiter.id().to_owned(),
            state.joinable_until(),
        );
        if block.is_some() {
            self.refresh().await?;
        }
        Ok(waiter)
    }

    /// Joins this run's pending or executing proposal with the same server, tool and JSON value. A
    /// proposal whose result nobody has seen is joined once, for ten minutes.
    ///
    /// It makes no query unless [`Run::may_join`].
    pub async fn join(
        &self,
        run: &Run,
        server: &str,
        tool: &str,
        arguments: &Json,
    ) -> Result<Option<Waiter>> {
        if !run.may_join(tool) {
            return Ok(None);
        }
        let fingerprint = self.fingerprint(run, server, tool, arguments);
        Box::pin(async {
            if joinable(&mut *self.store().read().await?, &fingerprint)
                .await?
                .is_none()
            {
                return Ok(None);
            }
            let mut change = self.store().change().await?;
            let waiter = self.join_within(&mut change, &fingerprint).await?;
            change.commit().await?;
            Ok(waiter)
        })
        .await
    }

    /// Withdraws the pending proposals that belong to a link of this process.
    pub async fn end_link(&self, link: &str) -> Result<()> {
        let mut change = self.store().change().await?;
        table::withdraw_linked(&mut change, self.shared.writer, Some(link)).await?;
        change.commit().await
    }

    /// A run has one caller, so this covers the caller too.
    fn fingerprint(&self, run: &Run, server: &str, tool: &str, arguments: &Json) -> String {
        digest([
            self.origin(),
            run.id(),
            server,
            tool,
            arguments.canonical().as_text(),
        ])
    }

    async fn join_within(
        &self,
        change: &mut Change<'_>,
        fingerprint: &str,
    ) -> Result<Option<Waiter>> {
        while let Some((id, proposer, link)) = joinable(change.sql(), fingerprint).await? {
            if link.is_some() && !change.folder().is_alive(proposer) {
                Head::take(change, &id).await?;
                table::withdraw_linked(change, proposer, None).await?;
            }
            let mut head = Head::take(change, &id).await?;
            if head.state.status == Status::Executed {
                head.state.seen = true;
                head.store(change).await?;
            } else if !head.state.status.is_open() {
                continue;
            }
            return Waiter::enter(self, change, id, true).await.map(Some);
        }
        Ok(None)
    }

    async fn insert(
        &self,
        change: &mut Change<'_>,
        run: &Run,
        mut new: NewProposal<'_>,
        fingerprint: &str,
    ) -> Result<String> {
        let caller = new.terms.caller.name.clone();
        let query = "SELECT COUNT(*) FROM proposals WHERE caller = $1 AND status = 'pending'";
        let query = sqlx::query_scalar(query).bind(&caller);
        let pending: i64 = query.fetch_one(change.sql()).await?;
        if pending >= new.pending_limit.into() {
            return Err(Error::QueueFull(new.pending_limit));
        }

        new.terms.reason = new.terms.reason.redact().into_inner();
        let terms = serde_json::to_string(&new.terms)?;
        let call = [
            &terms,
            new.definition.as_text(),
            new.params.as_text(),
            new.arguments.as_text(),
        ];
        let place = [self.origin(), run.id(), new.server, new.tool];
        let head = Head {
            id: id::unguessable()?,
            origin: self.origin().to_owned(),
            run: run.id().to_owned(),
            caller,
            server: new.server.to_owned(),
            tool: new.tool.to_owned(),
            digest: digest(place.into_iter().chain(call)),
            state: State {
                expires_at: new.expires_in.map(|lifetime| change.now + lifetime),
                ..State::default()
            },
        };

        let insert = sqlx::query("INSERT INTO calls VALUES ($1, $2, $3, $4, $5)").bind(&head.id);
        let insert = call
            .into_iter()
            .fold(insert, |insert, text| insert.bind(text));
        insert.execute(change.sql()).await?;
        // Saving the head fills in the state and what derives from it.
        sqlx::query(
            "INSERT INTO proposals
             VALUES ($1, $2, $3, $4, $5, $6, $7, $8, $9, $10, $11, '', '', 0, NULL, 0, 0)",
        )
        .bind(&head.id)
        .bind(change.now.0)
        .bind(&head.origin)
        .bind(&head.run)
        .bind(&head.caller)
        .bind(&head.server)
        .bind(&head.tool)
        .bind(self.shared.writer)
        .bind(new.link)
        .bind(fingerprint)
        .bind(&head.digest)
        .execute(change.sql())
        .await?;
        head.save(change, "proposed", None).await?;
        Ok(head.id)
    }
}

/// The id, proposer and link of the proposal that a call with this fingerprint would join.
async fn joinable(
    sql: &mut AnyConnection,
    fingerprint: &str,
) -> Result<Option<(String, i64, Option<String>)>> {
    let query =
        "SELECT id, proposer, link FROM proposals WHERE fingerprint = $1 AND joinable_until > $2";
    let query = sqlx::query_as(query).bind(fingerprint).bind(Time::now().0);
    Ok(query.fetch_optional(sql).await?)
}
