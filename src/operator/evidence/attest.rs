//! The least-privilege picture: who can reach what, with which credentials, and who may approve.

mod people;
mod reach;

use serde::{Deserialize, Serialize};
use utoipa::ToSchema;

use super::trail::time;
use crate::ledger::Time;
use crate::operator::{Error, Operations, Result};
use crate::policy::{Axis, Mode, Risk};

#[derive(Deserialize, utoipa::IntoParams)]
#[into_params(parameter_in = Query)]
pub struct Since {
    /// Count use only from this time, date, or span back from now.
    pub since: Option<String>,
}

#[derive(Serialize, Deserialize, ToSchema)]
pub struct Attestation {
    pub made_at: Time,
    /// Use is counted from this time: as was asked, or that of the oldest event on record.
    pub used_since: Option<Time>,
    pub policies: Vec<PolicyReach>,
    pub people: Vec<Person>,
    /// Whether the holders of API tokens are among the people. Only an admin sees them.
    pub lists_tokens: bool,
}

#[derive(Serialize, Deserialize, ToSchema)]
pub struct PolicyReach {
    pub source: String,
    pub version: String,
    pub revision: Option<String>,
    /// The ways in which a caller gets in.
    pub admits: Vec<String>,
    pub callers: Vec<CallerReach>,
    pub profiles: Vec<ProfileReach>,
}

/// A caller that the policy names or the record shows, under one profile and workspace.
#[derive(Serialize, Deserialize, ToSchema)]
pub struct CallerReach {
    pub name: String,
    pub profile: Option<String>,
    pub workspace: Option<String>,
    /// When its static token stops working.
    pub expires_at: Option<Time>,
    /// Each tool that it can call, as `SERVER/TOOL`. Its profile gives the modes.
    pub tools: Vec<String>,
    pub never_used: Vec<String>,
    pub credentials: Vec<String>,
}

#[derive(Serialize, Deserialize, ToSchema)]
pub struct ProfileReach {
    /// `None` where the policy has no profiles.
    pub name: Option<String>,
    pub environment: Option<String>,
    /// The axes on which a change always needs a person.
    pub propose_only: Vec<Axis>,
    /// The axes on which a change is decided like any other call.
    pub apply: Vec<Axis>,
    /// Until then nothing is held or denied, whatever the modes say.
    pub observing_until: Option<Time>,
    pub servers: Vec<ServerReach>,
}

#[derive(Serialize, Deserialize, ToSchema)]
pub struct ServerReach {
    pub name: String,
    /// `None` is every workspace.
    pub workspaces: Option<Vec<String>>,
    pub credentials: Vec<CredentialUse>,
    /// Whether some of its resources may be read, and some of its prompts.
    pub resources: bool,
    pub prompts: bool,
    /// `None` until the server has been listed.
    pub tools: Option<Vec<ToolReach>>,
}

#[derive(Serialize, Deserialize, ToSchema, PartialEq, Eq, PartialOrd, Ord)]
pub struct CredentialUse {
    pub name: String,
    /// Such as `env` or `command`.
    pub source: String,
    pub lifetime: String,
    /// Whether reads go without it.
    pub actions_only: bool,
}

/// A tool that can be called, for at least some arguments. It is listed once for each mode.
#[derive(Serialize, Deserialize, ToSchema)]
pub struct ToolReach {
    pub name: String,
    pub risk: Risk,
    pub mode: Mode,
    pub reason: String,
    /// The steps in which this holds, of which `null` is a run that has none. Empty if in all.
    pub steps: Vec<Option<String>>,
    /// How many calls were allowed or held.
    pub calls: u64,
    pub last_used: Option<Time>,
}

#[derive(Serialize, Deserialize, ToSchema)]
pub struct Person {
    pub name: String,
    /// `person`, `group`, `token` or `local`.
    pub kind: String,
    pub role: String,
    pub may_approve: String,
    pub expires_at: Option<Time>,
}

impl Operations {
    /// Covers this process's policy and all that are being served from the state folder.
    pub async fn attest(&self, since: &Option<String>) -> Result<Attestation> {
        let (ledger, since) = (&self.office.ledger, time(since)?);
        let policies = self.office.policies().await?;
        if policies.is_empty() {
            return Err(Error::invalid(
                "there is no policy to attest; name one with --config",
            ));
        }
        let history = reach::History::read(ledger, since).await?;
        let mut reaches = Vec::new();
        for policy in policies {
            let pins = ledger.pins(&policy.source().origin()).await?;
            reaches.push(reach::of(&policy, &pins, &history)?);
        }
        let (people, lists_tokens) = self.people().await?;
        Ok(Attestation {
            made_at: Time::now(),
            used_since: since.max(history.oldest),
            policies: reaches,
            people,
            lists_tokens,
        })
    }
}

impl ToolReach {
    pub fn describe_steps(&self) -> String {
        let steps = self
            .steps
            .iter()
            .map(|step| step.as_deref().unwrap_or("no step"));
        Vec::from_iter(steps).join(", ")
    }
}
