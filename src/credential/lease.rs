//! A credential that its issuer can take back.

use std::time::Duration;

use super::issuer::Request;
use super::record::{Happened, Occasion};
use super::{Problem, WORK};
use crate::policy::Credential;
use crate::system::http::Client;

const RETRY_AFTER: [Duration; 3] = [
    Duration::from_secs(1),
    Duration::from_secs(5),
    Duration::from_secs(30),
];

pub(super) struct Revocation {
    client: Client,
    request: Request,
}

impl Revocation {
    pub fn new(client: Client, request: Request) -> Self {
        Self { client, request }
    }

    pub async fn carry_out(&self) -> Result<(), Problem> {
        self.request.send(&self.client).await.map(drop)
    }
}

/// Dropping it revokes the credential, so no way out of a call can forget to.
pub(super) struct Lease(Option<Box<(Revocation, Credential, Occasion)>>);

impl Lease {
    pub fn new(
        revocation: Option<Revocation>,
        credential: &Credential,
        occasion: &Occasion,
    ) -> Self {
        Self(revocation.map(|it| Box::new((it, credential.clone(), occasion.clone()))))
    }

    /// For one that calls in flight may still be using, and that is about to expire anyway.
    pub fn let_lapse(mut self) {
        self.0 = None;
    }
}

impl Drop for Lease {
    fn drop(&mut self) {
        if let (Some(lease), Ok(_)) = (self.0.take(), tokio::runtime::Handle::try_current()) {
            WORK.spawn(async move { revoke(&lease.0, &lease.1, &lease.2).await });
        }
    }
}

async fn revoke(revocation: &Revocation, credential: &Credential, occasion: &Occasion) {
    let mut pauses = RETRY_AFTER.into_iter();
    while let Err(problem) = revocation.carry_out().await {
        let is_final =
            matches!(problem, Problem::Refused { status: ..429, .. }) || WORK.is_closed();
        let Some(pause) = pauses.next().filter(|_| !is_final) else {
            tracing::error!(
                credential = credential.name,
                "it was not revoked, and works until it expires: {problem}"
            );
            return occasion.record(credential, Happened::NotRevoked(problem.to_string()));
        };
        tokio::time::sleep(pause).await;
    }
    occasion.record(credential, Happened::Revoked);
}
