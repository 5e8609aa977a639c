//! Tells people that something waits for them: on the desktop, in Slack or Teams, or by webhook.
//!
//! No call waits for any of this. Each channel has a `courier`, which follows the ledger, queues
//! notices in the outbox and delivers them. `message` is what one delivery says, `prose` words it
//! for people, and a file for each destination gives it that destination's form.

mod courier;
mod desktop;
mod message;
mod prose;
mod sender;
mod slack;
mod teams;
mod webhook;

use std::collections::HashMap;
use std::sync::Arc;
use std::time::Duration;

use tokio::task::JoinSet;
use tokio_util::sync::{CancellationToken, DropGuard};

use crate::gate::Gate;
use crate::policy::notify::Channel;
use courier::Courier;

/// How long a shutdown waits for the last notices. The next process sends what is left.
const FAREWELL: Duration = Duration::from_secs(3);

/// Keeps a courier at work for each channel of the policy in force, until the gate shuts down.
pub async fn serve(gate: Arc<Gate>, may_use_desktop: bool) {
    let mut reloads = gate.watch();
    let mut couriers = JoinSet::new();
    let mut at_work: HashMap<String, (Channel, DropGuard)> = HashMap::new();
    loop {
        let mut channels = gate.policy().notify.channels.clone();
        if may_use_desktop && (gate.policy().notify.desktop).unwrap_or_else(desktop::is_present) {
            channels.push(Channel::desktop());
        }
        at_work.retain(|_, (channel, _)| channels.contains(channel));
        for channel in channels {
            at_work.entry(channel.name.clone()).or_insert_with(|| {
                let dismissed = CancellationToken::new();
                let courier = Courier::new(gate.clone(), channel.clone(), dismissed.clone());
                couriers.spawn(courier.work());
                (channel, dismissed.drop_guard())
            });
        }
        tokio::select! {
            _ = reloads.changed() => {}
            Some(_) = couriers.join_next() => {}
            () = gate.draining().cancelled() => break,
        }
    }
    let _ = tokio::time::timeout(FAREWELL, couriers.join_all()).await;
}
