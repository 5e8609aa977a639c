//! Credentials that exist for one action.

use std::sync::Arc;
use std::time::Duration;

use tokio_util::sync::CancellationToken;

use super::lease::Lease;
use super::record::{Happened, Occasion};
use super::source::{Binding, Want};
use super::{CredentialError, Problem, Secret, Settings, WORK};
use crate::policy::{Caller, Credential, Setting};
use crate::wire::Json;

/// How long a session or a process has to end in good order before its credential is revoked.
const GRACE: Duration = Duration::from_millis(500);

/// An action that has been approved or allowed.
#[derive(Clone, Copy)]
pub struct Errand<'a> {
    pub caller: &'a Caller,
    pub run: &'a str,
    pub proposal: Option<&'a str>,
    pub arguments: &'a Json,
}

/// Settings with the action credentials in them. Dropping it revokes those.
pub struct Loan {
    settings: Arc<Settings>,
    lent: Vec<Secret>,
    leases: Vec<Lease>,
    occasion: Occasion,
    unused: CancellationToken,
}

impl Settings {
    /// Mints the action credentials, if there are any.
    pub async fn lend(&self, errand: &Errand<'_>) -> Result<Option<Loan>, CredentialError> {
        let Some(first) = self
            .written
            .iter()
            .find_map(|(_, setting)| setting.action())
        else {
            return Ok(None);
        };
        let occasion = Occasion {
            server: self.binding.server.clone(),
            caller: Some(errand.caller.name.clone()),
            run: Some(errand.run.to_owned()),
            proposal: errand.proposal.map(str::to_owned),
            person: None,
        };
        let binding = self.binding_for(errand.caller.clone().into());
        // A task, so that what is minted for a caller who has given up is still revoked.
        let minting = WORK.spawn(Loan::mint(
            self.written.clone(),
            binding,
            occasion,
            errand.arguments.clone(),
        ));
        let interrupted = |_| CredentialError::new(&first.name, Problem::Interrupted);
        minting.await.map_err(interrupted)?.map(Some)
    }
}

impl Loan {
    async fn mint(
        written: Arc<[(String, Setting)]>,
        binding: Binding,
        occasion: Occasion,
        arguments: Json,
    ) -> Result<Self, CredentialError> {
        let (mut lent, mut leases) = (Vec::<Secret>::new(), Vec::new());
        let wanted: Vec<&Credential> = written
            .iter()
            .filter_map(|(_, setting)| setting.action())
            .collect();
        for definition in wanted {
            if lent.iter().any(|secret| secret.definition() == definition) {
                continue;
            }
            let want = Want {
                definition,
                binding: &binding,
                occasion: &occasion,
                action: Some(&arguments),
                rejected: None,
            };
            let issued = want.issue().await.map_err(|problem| {
                let error = CredentialError::new(&definition.name, problem);
                occasion.record(definition, Happened::Failed(error.to_string()));
                error
            })?;
            lent.push(Secret::unshared(definition, &binding, Some(issued.value)));
            leases.push(issued.lease);
        }
        let (mut settings, unused) = (
            Settings::build(written, binding, &lent),
            CancellationToken::new(),
        );
        settings.in_use = Some(unused.clone().drop_guard());
        Ok(Self {
            settings: Arc::new(settings),
            lent,
            leases,
            occasion,
            unused,
        })
    }

    pub fn settings(&self) -> &Arc<Settings> {
        &self.settings
    }

    /// Records that the action is being sent.
    pub fn note_use(&self) {
        for secret in &self.lent {
            self.occasion.record(secret.definition(), Happened::Used);
        }
    }
}

impl Drop for Loan {
    fn drop(&mut self) {
        let (leases, unused) = (std::mem::take(&mut self.leases), self.unused.clone());
        if tokio::runtime::Handle::try_current().is_ok() {
            WORK.spawn(async move {
                let _ = tokio::time::timeout(GRACE, unused.cancelled()).await;
                drop(leases);
            });
        }
    }
}
