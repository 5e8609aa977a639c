//! How servers differ from their pins, and an operator's acceptance of that.

use futures_util::future::join_all;
use serde::Serialize;

use super::Gate;
use super::upstreams::Stock;
use crate::ledger::{self, Operator};
use crate::policy::{Drift, Lock, PinMode, Pins, Policy};
use crate::redact::Redact;
use crate::upstream::Failure;
use crate::wire::Json;

/// One difference that waits for review.
#[derive(Debug, Clone, Serialize)]
pub struct Change {
    pub server: String,
    #[serde(flatten)]
    pub drift: Drift,
    /// Names this very difference, so that no other is accepted in its place.
    pub digest: String,
}

/// What a reviewer accepts.
#[derive(Debug, Clone, Copy)]
pub struct Acceptance<'a> {
    pub server: &'a str,
    /// `None` is every change of the server, its instructions included.
    pub tool: Option<&'a str>,
    /// The changes that the reviewer saw. If there are any, no other is accepted.
    pub digests: &'a [String],
    pub reviewer: &'a str,
}

#[derive(Debug, thiserror::Error)]
pub enum Error {
    #[error("there is no such change to accept")]
    Nothing,
    #[error("the server has changed again since it was reviewed; look at the new diff")]
    Unseen,
    #[error(
        "the lock file decides what is pinned; run `postern tools accept` beside the policy, and commit the result"
    )]
    Locked,
    #[error(transparent)]
    Ledger(#[from] ledger::Error),
}

/// Every change in the listings that were last seen, from the lock file if there is one.
pub fn changes(policy: &Policy, stored: &[ledger::Pins]) -> Result<Vec<Change>, ledger::Error> {
    let mut changes = Vec::new();
    for stored in stored {
        let server = policy.server(&stored.server);
        if server.is_some_and(|server| server.enabled && server.pin != PinMode::None) {
            let Stock { listing, pins, .. } = Stock::stored(stored)?;
            let drifts = in_force(policy, &stored.server, pins).diff(&listing);
            changes.extend(drifts.into_iter().map(|drift| Change {
                digest: blake3::hash(Json::of(&drift).as_bytes()).to_hex()[..16].to_owned(),
                server: stored.server.clone(),
                drift,
            }));
        }
    }
    Ok(changes)
}

/// Pins a server or tool as it was last seen, and returns what that changed. Running proxies
/// follow at once.
pub async fn accept(
    operator: &Operator,
    policy: &Policy,
    acceptance: Acceptance<'_>,
) -> Result<Vec<Change>, Error> {
    match policy.lock() {
        Some(_) => Err(Error::Locked),
        None => Ok(repin(operator, policy, acceptance).await?.0),
    }
}

/// As [`accept`], for a caller that can write the policy's lock file: it is given the new one.
pub async fn accept_into(
    lock: &mut Lock,
    operator: &Operator,
    policy: &Policy,
    acceptance: Acceptance<'_>,
) -> Result<Vec<Change>, Error> {
    let (accepted, pins) = repin(operator, policy, acceptance).await?;
    lock.servers.insert(acceptance.server.to_owned(), pins);
    Ok(accepted)
}

async fn repin(
    operator: &Operator,
    policy: &Policy,
    acceptance: Acceptance<'_>,
) -> Result<(Vec<Change>, Pins), Error> {
    let Acceptance {
        server,
        tool,
        digests,
        reviewer,
    } = acceptance;
    let origin = policy.source().origin();
    let mut stored = operator.pins(&origin).await?;
    stored.retain(|pins| pins.server == server);
    let mut accepted = changes(policy, &stored)?;
    accepted.retain(|change| tool.is_none() || change.drift.tool.as_deref() == tool);
    let (Some(stored), false) = (stored.first(), accepted.is_empty()) else {
        return Err(Error::Nothing);
    };
    let seen = |change: &Change| digests.is_empty() || digests.contains(&change.digest);
    if !accepted.iter().all(seen) {
        return Err(Error::Unseen);
    }
    let Stock { listing, pins, .. } = Stock::stored(stored)?;
    let mut pins = in_force(policy, server, pins);
    match tool {
        Some(tool) => pins.accept(&listing, tool),
        None => pins = listing,
    }
    let names = accepted.iter().map(|change| change.drift.tool.clone());
    let names: Vec<_> = names.flatten().collect();
    let text = Json::of(&pins).to_string().redact();
    operator
        .accept(&origin, stored, &text, &names, reviewer)
        .await?;
    Ok((accepted, pins))
}

fn in_force(policy: &Policy, server: &str, stored: Pins) -> Pins {
    match policy.lock() {
        Some(lock) => lock.servers.get(server).cloned().unwrap_or_default(),
        None => stored,
    }
}

impl Gate {
    /// Connects to every enabled server, or to one, whoever may reach it, and leaves each listing
    /// in the ledger. Returns those that could not be listed.
    pub async fn survey(&self, only: Option<&str>) -> Vec<(String, Failure)> {
        let policy = &self.policy();
        let mut servers: Vec<_> = policy.servers().cloned().collect();
        servers.retain(|server| only.is_none_or(|only| server.name == only));
        let listings = servers.into_iter().map(|server| async move {
            // Its own connection if some caller uses that, and else an environment's.
            let profiles = policy.profiles().map(|profile| Some(profile.name.as_str()));
            let profile = profiles.min_by_key(|profile| {
                policy.connection(&server.name, *profile) != Some(&server.connection)
            });
            let upstream = self
                .upstreams
                .get(policy, &server.name, profile.flatten())?;
            let listed = async {
                upstream.server.catalog().await?;
                upstream.stock().await
            };
            Some((server.name.clone(), listed.await.err()?))
        });
        join_all(listings).await.into_iter().flatten().collect()
    }
}
