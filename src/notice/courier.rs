//! The work of one channel: follow the ledger, queue what is news, and deliver what is due.

use std::sync::Arc;
use std::time::Duration;

use tokio::time::{sleep, timeout};
use tokio_util::sync::CancellationToken;

use super::message::Message;
use super::sender::{Failure, Sender};
use crate::gate::{Gate, drift};
use crate::ledger::{Delivery, Error, Notice, Outbox, Setback, Time};
use crate::policy::notify::{Channel, Occasion};

/// The longest attempt, with the fetching of its credentials.
const ATTEMPT: Duration = Duration::from_secs(45);
const LEASE: Duration = Duration::from_secs(60);
/// Slack takes one message a second, and Teams four.
const PACE: Duration = Duration::from_secs(1);
/// Someone is waiting, so the end of an outage must be noticed soon.
const LONGEST_BACKOFF: Duration = Duration::from_secs(60);
const REFUSED_MESSAGE: Duration = Duration::from_secs(600);
const LEDGER_TROUBLE: Duration = Duration::from_secs(5);

pub(super) struct Courier {
    gate: Arc<Gate>,
    channel: Channel,
    sender: Sender,
    dismissed: CancellationToken,
    outbox: Option<Outbox>,
    /// The revision of the ledger up to which all news is queued.
    known: i64,
}

impl Courier {
    pub fn new(gate: Arc<Gate>, channel: Channel, dismissed: CancellationToken) -> Self {
        Self {
            gate,
            sender: Sender::new(&channel.destination),
            channel,
            dismissed,
            outbox: None,
            known: 0,
        }
    }

    pub async fn work(mut self) {
        let mut changes = self.gate.ledger().watch();
        while !self.dismissed.is_cancelled() {
            let leaving = self.gate.draining().is_cancelled();
            let wait = match self.round(leaving).await {
                Ok(next) => next.map_or(Duration::MAX, |next| next.since(Time::now())),
                Err(error) => {
                    let channel = &self.channel.name;
                    tracing::warn!(channel, "cannot use the outbox: {error}");
                    LEDGER_TROUBLE
                }
            };
            if leaving && wait > PACE {
                return;
            }
            tokio::select! {
                () = sleep(wait) => {}
                _ = changes.changed() => {}
                () = self.dismissed.cancelled() => {}
                () = self.gate.draining().cancelled(), if !leaving => {}
            }
        }
    }

    /// Sends one message at most, and returns when there will be more to do.
    async fn round(&mut self, hurry: bool) -> Result<Option<Time>, Error> {
        let Some(outbox) = &self.outbox else {
            self.outbox = Some(self.gate.ledger().outbox(&self.channel.name).await?);
            return Ok(Some(Time::now()));
        };
        self.known = self.collect(outbox).await?;
        let reminder = match self.channel.remind {
            Some(every) if !hurry => outbox.remind(every).await?,
            _ => None,
        };
        let due = outbox.due(hurry).await?;
        let most = self.sender.capacity(self.channel.arguments);
        if due.is_some_and(|due| due <= Time::now())
            && let Some(delivery) = outbox.take(most, LEASE, hurry).await?
        {
            self.deliver(outbox, &delivery).await?;
        }
        Ok(due.into_iter().chain(reminder).min())
    }

    async fn collect(&self, outbox: &Outbox) -> Result<i64, Error> {
        let channel = &self.channel;
        let mut news = outbox.news(self.known).await?;
        news.notices.retain(|notice| {
            let workspace = (notice.call.as_ref()).and_then(|call| call.caller.workspace.as_ref());
            channel.follows(notice.occasion) && channel.covers(workspace)
        });
        if news.relisted && channel.follows(Occasion::Change) {
            let changes = self.changed_tools().await?;
            outbox.forget_changes_but(&changes).await?;
            news.notices.extend(changes);
        }
        outbox.add(&news.notices, channel.batch).await?;
        Ok(news.revision)
    }

    /// A change concerns every workspace that can reach its server.
    async fn changed_tools(&self) -> Result<Vec<Notice>, Error> {
        let policy = self.gate.policy();
        let mut pins = self.gate.ledger().pins().await?;
        pins.retain(|pins| {
            let workspaces = (policy.server(&pins.server)).and_then(|it| it.workspaces.as_ref());
            workspaces.is_none_or(|all| all.iter().any(|one| self.channel.covers(Some(one))))
        });
        let notice = |change: drift::Change| Notice {
            occasion: Occasion::Change,
            subject: format!("change {} {}", change.server, change.digest),
            server: change.server,
            tool: change.drift.tool,
            detail: Some(change.drift.kind.as_str().to_owned()),
            call: None,
        };
        let changes = drift::changes(&policy, &pins)?;
        Ok(changes.into_iter().map(notice).collect())
    }

    async fn deliver(&self, outbox: &Outbox, delivery: &Delivery) -> Result<(), Error> {
        let message = Message::compose(&self.gate, &self.channel, outbox, delivery).await?;
        if message.notices.is_empty() {
            return outbox.delivered(delivery, Duration::ZERO).await;
        }
        let sent = timeout(ATTEMPT, self.sender.send(&message)).await;
        let channel = &self.channel.name;
        match sent.unwrap_or_else(|_| Err(Failure::new("the attempt took too long"))) {
            Ok(()) => {
                if delivery.failures > 0 {
                    tracing::info!(channel, "notices are delivered again");
                }
                outbox.delivered(delivery, PACE).await
            }
            Err(failure) => {
                let attempts = delivery.failures.saturating_add(1);
                if attempts.is_power_of_two() {
                    let cause = &failure.cause;
                    tracing::warn!(channel, attempts, "a notice waits to be sent: {cause}");
                }
                let channel = backoff(delivery.failures).max(failure.retry_after);
                let message = match failure.blames_message {
                    true => REFUSED_MESSAGE,
                    false => Duration::ZERO,
                };
                outbox.failed(delivery, Setback { channel, message }).await
            }
        }
    }
}

/// Doubles with each failure, plus up to a quarter, so that a fleet does not return in step.
fn backoff(failures: u32) -> Duration {
    let wait = (PACE * (1 << failures.min(16))).min(LONGEST_BACKOFF);
    wait + wait * (getrandom::u32().unwrap_or_default() % 256) / 1024
}
