//! Decides one recorded call again.

use std::collections::{BTreeSet, HashMap};
use std::time::{Duration, SystemTime};

use crate::cli::authoring::history::{Recorded, Remembered};
use crate::policy::{Call, Caller, Grant, Mode, PinMode, Policy, Purpose, Run, Scope, View};
use crate::wire::Json;

pub(super) struct Judge<'a> {
    policy: &'a Policy,
    servers: HashMap<String, Remembered>,
    views: HashMap<(String, Scope), Option<View>>,
    /// What each run would carry under the candidate.
    labels: HashMap<String, BTreeSet<String>>,
}

impl<'a> Judge<'a> {
    pub fn new(policy: &'a Policy, servers: HashMap<String, Remembered>) -> Self {
        Self {
            policy,
            servers,
            views: HashMap::new(),
            labels: HashMap::new(),
        }
    }

    /// The mode and the reason, or why there is none. `None` is a call that no server was meant to get.
    pub fn again(&mut self, call: &Recorded) -> Result<Option<(Mode, String)>, String> {
        if call.kind == "damaged" {
            return Err("the event is damaged".into());
        }
        let (Some(name), Some(tool), Some(_)) = (&call.server, &call.tool, call.mode) else {
            return Ok(None);
        };
        let (caller, run, now) = self.situation(call);
        let scope = Scope::of(&caller, &run);
        let server = match self.policy.reach(name, &scope) {
            Ok((server, _)) => server,
            Err(why) => return Ok(Some((Mode::Deny, why.into()))),
        };

        let view = self
            .views
            .entry((name.clone(), scope))
            .or_insert_with_key(|(name, scope)| {
                let locked = self.policy.lock().and_then(|lock| lock.servers.get(name));
                // Drift since then says nothing of the candidate, so the pins stand for the listing too.
                let known = self.servers.get(name).map(|known| {
                    if server.pin == PinMode::None {
                        &known.live
                    } else {
                        &known.pins
                    }
                });
                self.policy.view(name, locked.or(known)?, None, scope)
            });
        let view = view
            .as_ref()
            .ok_or("the server's tools are in neither the lock file nor the state folder")?;
        let arguments = call
            .arguments
            .clone()
            .filter(|_| !call.arguments_cut)
            .unwrap_or(Json::EMPTY_OBJECT);
        // Executing skips the schema, which arguments that were cut cannot fit.
        let purpose = if call.arguments_cut {
            Purpose::Execute
        } else {
            Purpose::Call
        };
        let decision = view.decide(
            tool,
            &Call {
                arguments: &arguments,
                caller: &caller,
                run: &run,
                now,
                purpose,
            },
        );
        let mode = decision.mode();
        if mode != Mode::Deny && !server.labels.is_empty() {
            self.labels
                .entry(run.id)
                .or_default()
                .extend(server.labels.iter().cloned());
        }

        let is_partial = call.arguments_cut || arguments.as_text().contains("[REDACTED:");
        if is_partial && view.tool(tool).is_some_and(|tool| tool.weighs_arguments()) {
            return Err("its arguments were cut or redacted in the record".into());
        }
        let circumstance = call.detail("circumstance").or_else(|| {
            (call.outcome.as_deref() == Some("limited")).then(|| "over a limit".into())
        });
        if let Some(circumstance) = circumstance.filter(|_| Some(mode) < call.mode) {
            return Err(format!(
                "it was settled by the state of that time: {circumstance}"
            ));
        }
        Ok(Some((mode, decision.reason())))
    }

    fn situation(&self, call: &Recorded) -> (Caller, Run, SystemTime) {
        let caller = Caller {
            name: call.caller.clone().unwrap_or_default(),
            workspace: call.detail("workspace"),
            // A caller that named no profile is recorded with the one that it got.
            profile: call.profile.clone().filter(|profile| profile != "default"),
            run: None,
            person: call.detail("person"),
        };
        let now = call.time.map_or_else(SystemTime::now, Into::into);
        let id = call.run.clone().unwrap_or_default();
        // The grant that it spent is taken to cover it still.
        let grant = call.grant.clone().map(|id| Grant {
            id,
            step: None,
            tools: vec!["*".into()],
            when: None,
            expires_at: now + Duration::from_secs(1),
        });
        let labels = self.labels.get(&id).cloned().unwrap_or_default();
        let run = Run {
            id,
            step: call.step.clone(),
            labels,
            grants: grant.into_iter().collect(),
            ..Run::default()
        };
        (caller, run, now)
    }
}
