//! What today's policy would make of a proposal, judged without reaching its server.

use std::collections::HashMap;
use std::path::{Path, PathBuf};
use std::time::SystemTime;

use super::{Exit, Places};
use crate::gate;
use crate::ledger::{Operator, Pins, Proposal, Status};
use crate::policy::{Call, Listing, Policy, Purpose, Run, Scope, Source};

/// Reads each origin's policy and pins once, for a whole queue.
pub(super) struct Outlook<'a> {
    pub ledger: &'a Operator,
    state: PathBuf,
    origins: HashMap<String, Result<(Policy, Vec<Pins>), String>>,
}

impl<'a> Outlook<'a> {
    pub fn new(ledger: &'a Operator, places: &Places) -> Result<Self, Exit> {
        let (state, origins) = (places.state_folder()?, HashMap::new());
        Ok(Self {
            ledger,
            state,
            origins,
        })
    }

    /// Why a pending proposal would be refused if it were approved now.
    pub async fn obstacle(&mut self, proposal: &Proposal) -> Result<Option<String>, Exit> {
        let (ledger, origin) = (self.ledger, &proposal.origin);
        if proposal.state.status != Status::Pending {
            return Ok(None);
        }
        if !self.origins.contains_key(origin) {
            let pins = ledger.pins(origin).await?;
            let policy = policy_of(proposal, &self.state);
            self.origins
                .insert(origin.clone(), policy.map(|policy| (policy, pins)));
        }
        Ok(match &self.origins[origin] {
            Ok((policy, pins)) => {
                let run = ledger.run_state(&proposal.run, origin).await?;
                gate::obstacle(policy, pins, &run, proposal)
            }
            // A running proxy keeps its last good policy.
            Err(_) if ledger.has_executor(proposal).await? => None,
            Err(cause) => {
                let cause = cause.lines().next().unwrap_or_default();
                Some(format!("its policy does not load: {cause}"))
            }
        })
    }
}

/// The policy or command line that a proposal came from, as it is today.
pub(super) fn policy_of(proposal: &Proposal, state: &Path) -> Result<Policy, String> {
    let source = Source::from_origin(&proposal.origin).ok_or("its origin cannot be read")?;
    Policy::load(&source, state).map_err(|error| error.to_string())
}

/// The tool that the proposed one runs by name, if it is such a runner.
pub(super) fn inner_tool(policy: &Policy, pins: &[Pins], proposal: &Proposal) -> Option<String> {
    let pins = pins.iter().find(|pins| pins.server == proposal.server)?;
    let listing = |text| serde_json::from_str::<Listing>(text).ok();
    let terms = &proposal.call.terms;
    let scope = Scope {
        workspace: terms.caller.workspace.clone(),
        profile: terms.profile.clone(),
        step: terms.step.clone(),
    };
    let (live, pinned) = (listing(&pins.live)?, listing(&pins.pinned)?);
    let view = policy.view(&proposal.server, &live, Some(&pinned), &scope)?;
    let call = Call {
        arguments: &proposal.call.arguments,
        caller: &terms.caller,
        run: &Run::default(),
        now: SystemTime::now(),
        purpose: Purpose::Execute,
    };
    view.decide(&proposal.tool, &call).runs
}
