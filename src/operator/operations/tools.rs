//! What each tool is allowed, and the definitions that wait for review.

use serde::{Deserialize, Serialize};
use utoipa::{IntoParams, ToSchema};

use super::Operations;
use super::servers::id_of;
use crate::gate::drift::{self, Acceptance};
use crate::operator::access::Right;
use crate::operator::{Error, Result};
use crate::policy::{Listing, Mode, Policy, Risk, Scope};

/// The kind of caller whose permissions are wanted.
#[derive(Default, Deserialize, IntoParams)]
#[serde(deny_unknown_fields)]
#[into_params(parameter_in = Query)]
pub struct Viewpoint {
    /// A policy's id.
    pub policy: Option<String>,
    pub profile: Option<String>,
    pub step: Option<String>,
    pub workspace: Option<String>,
}

#[derive(Serialize, Deserialize, ToSchema)]
pub struct Permission {
    pub server: String,
    pub name: String,
    pub risk: Risk,
    /// Of a call for which no condition holds.
    pub mode: Mode,
    pub reason: String,
    /// Whether it is pinned, on the allowlist and in the profile's and step's set.
    pub in_reach: bool,
    /// Whether it differs from its pin.
    pub changed: bool,
}

#[derive(Serialize, Deserialize, ToSchema)]
pub struct ToolChange {
    /// The policy's id.
    pub policy: String,
    pub server: String,
    /// None for the server's instructions.
    pub tool: Option<String>,
    /// `added`, `removed`, `reworded` or `changed`.
    pub kind: String,
    pub diff: String,
    pub digest: String,
    /// Whether a lock file decides, so that it cannot be accepted here.
    pub locked: bool,
}

#[derive(Serialize, Deserialize, ToSchema)]
#[serde(deny_unknown_fields)]
pub struct Acceptable {
    /// A policy's id.
    pub policy: Option<String>,
    /// None is every change of the server, its instructions included.
    pub tool: Option<String>,
    /// The changes that were reviewed. Any other is refused.
    pub digests: Vec<String>,
}

impl Operations {
    /// Of the tools that each server last listed.
    pub async fn permissions(&self, viewpoint: Viewpoint) -> Result<Vec<Permission>> {
        let Viewpoint {
            policy,
            profile,
            step,
            workspace,
        } = viewpoint;
        let policy = self.chosen(policy.as_deref()).await?;
        policy.profile(profile.as_deref()).map_err(Error::invalid)?;
        let (scope, mut permissions) = (
            Scope {
                workspace,
                profile,
                step,
            },
            Vec::new(),
        );
        for pins in self.office.ledger.pins(&policy.source().origin()).await? {
            let live: Listing = serde_json::from_str(&pins.live)?;
            let pinned = serde_json::from_str(&pins.pinned)?;
            let view = policy.view(&pins.server, &live, Some(&pinned), &scope);
            permissions.extend(
                view.iter()
                    .flat_map(|view| view.tools())
                    .map(|tool| Permission {
                        server: pins.server.clone(),
                        name: tool.name.clone(),
                        risk: tool.risk,
                        mode: tool.mode,
                        reason: tool.reason(),
                        in_reach: tool.in_reach(),
                        changed: tool.changed,
                    }),
            );
        }
        Ok(permissions)
    }

    pub async fn tool_changes(&self) -> Result<Vec<ToolChange>> {
        let mut all = Vec::new();
        for policy in self.office.policies().await? {
            let pins = self.office.ledger.pins(&policy.source().origin()).await?;
            all.extend(described(&policy, drift::changes(&policy, &pins)?));
        }
        Ok(all)
    }

    pub async fn accept(&self, server: &str, seen: Acceptable) -> Result<Vec<ToolChange>> {
        self.who.must(Right::Administer)?;
        if seen.digests.is_empty() {
            return Err(Error::invalid(
                "name the digest of each change that you accept",
            ));
        }
        let policy = self.chosen(seen.policy.as_deref()).await?;
        let acceptance = Acceptance {
            server,
            tool: seen.tool.as_deref(),
            digests: &seen.digests,
            reviewer: &self.who.name,
        };
        match drift::accept(&self.office.ledger, &policy, acceptance).await {
            Ok(accepted) => Ok(described(&policy, accepted).collect()),
            Err(drift::Error::Ledger(error)) => Err(error.into()),
            Err(refusal) => Err(Error::Refused(refusal.to_string())),
        }
    }
}

pub fn described(policy: &Policy, changes: Vec<drift::Change>) -> impl Iterator<Item = ToolChange> {
    changes.into_iter().map(|change| ToolChange {
        policy: id_of(&policy.source().origin()),
        server: change.server,
        tool: change.drift.tool,
        kind: change.drift.kind.as_str().to_owned(),
        diff: change.drift.diff,
        digest: change.digest,
        locked: policy.lock().is_some(),
    })
}
