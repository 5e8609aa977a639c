//! What no rule, grant or observing profile gets past. Each floor can only tighten.

use super::arguments::{InputSchema, KeyNames};
use super::outcome::{Call, Cause, Decision, Purpose, Trace, Verdict, names};
use super::view::{ToolView, View};
use crate::policy::Risk;
use crate::policy::file::Access;

impl Decision {
    /// Whether the call does more than read.
    pub fn acts(&self) -> bool {
        self.risk != Risk::Read || !self.axes.is_empty()
    }

    pub(super) fn deny(&mut self, cause: Cause, message: String) {
        (self.verdict, self.cause, self.message) = (Verdict::Deny, cause, Some(message));
        (self.rule, self.grant, self.block) = (None, None, None);
    }

    fn hold(&mut self, cause: Cause, message: String) {
        (self.verdict, self.cause, self.message) = (Verdict::Hold, cause, Some(message));
        (self.rule, self.grant) = (None, None);
    }
}

impl View {
    pub(super) fn floors(
        &self,
        tool: &ToolView,
        decision: &mut Decision,
        call: &Call,
        trace: &mut Trace,
    ) {
        let before = decision.cause;
        self.standing_floors(tool, decision, trace);
        if decision.verdict == Verdict::Deny {
            return;
        }
        if let Some((cause, message)) = self.refusal(tool, decision, call) {
            trace.note("floors", || message.clone());
            decision.deny(cause, message);
        } else if decision.cause == before {
            trace.note("floors", || "none applies".into());
        }
    }

    pub(super) fn is_barred(&self, decision: &Decision) -> bool {
        self.server.access == Access::Read && decision.acts()
    }

    /// The floors that do not depend on the run, which a listing can foresee.
    pub(super) fn standing_floors(
        &self,
        tool: &ToolView,
        decision: &mut Decision,
        trace: &mut Trace,
    ) {
        if decision.verdict == Verdict::Deny {
            return;
        }
        if self.is_barred(decision) {
            trace.note("floors", || "the server has access: read".into());
            let message =
                "Not run: this server may only be read, and this call would change something.";
            return decision.deny(Cause::ReadOnly, message.into());
        }
        if tool.changed {
            trace.note("floors", || {
                "the definition changed since it was reviewed, so a person must approve".into()
            });
            decision.hold(
                Cause::Changed,
                "This tool changed since it was reviewed, so each call needs approval.".into(),
            );
        }
        let proposed: Vec<_> = decision
            .axes
            .iter()
            .copied()
            .filter(|axis| self.is_propose_only(*axis))
            .collect();
        if !proposed.is_empty() {
            let mut message = format!(
                "This changes {}, which always needs approval.",
                names(&proposed)
            );
            if let Some(environment) = self.environment() {
                message += &format!(
                    " Until it is decided, {environment} is blocked and this run may only read."
                );
                decision.block = Some(environment.to_owned());
            }
            trace.note("floors", || message.clone());
            decision.hold(Cause::ProposeOnly, message);
        }
    }

    fn refusal(
        &self,
        tool: &ToolView,
        decision: &Decision,
        call: &Call,
    ) -> Option<(Cause, String)> {
        let mut stops = call.run.stops.iter();
        if let Some(stop) = stops.find(|stop| {
            stop.server
                .as_ref()
                .is_none_or(|name| *name == self.server.name)
        }) {
            let reason = stop
                .reason
                .as_ref()
                .map_or_else(String::new, |reason| format!(" ({reason})"));
            let message = format!(
                "Not run: an operator has stopped these calls{reason}. Do not retry until a person lifts the stop."
            );
            return Some((Cause::Stopped, message));
        }
        if !call.arguments.is_object() {
            return Some((
                Cause::BadArguments,
                "Not run: the arguments must be a JSON object.".into(),
            ));
        }
        let keys = tool.keys.get_or_init(|| KeyNames::of(tool));
        if let Some(ambiguity) = keys.ambiguity_in(call.arguments) {
            return Some((Cause::BadArguments, ambiguity.to_string()));
        }
        if let Some(route) = self.server.route() {
            if let Err(why) = route.check(&tool.name, call.arguments) {
                return Some((Cause::OffRoute, format!("Not run: {why}.")));
            }
        } else if self.server.own_files.reached_by(
            call.arguments,
            &self.folders,
            keys.working_folder.as_deref(),
            decision.acts(),
        ) {
            let message = "Not run: a path in this call reaches Postern's own policy, state or secrets, or a folder that holds them. Use another path.";
            return Some((Cause::OwnFile, message.into()));
        }
        if call.purpose == Purpose::Execute {
            return None;
        }
        if let Some(block) = call.run.blocks.first().filter(|_| decision.acts()) {
            let message = format!(
                "Not run: this run is paused until a person decides proposal {}, which blocks the environment {}. Reads still work; call again once it is decided.",
                block.proposal, block.environment
            );
            return Some((Cause::Paused, message));
        }
        if decision.verdict == Verdict::Hold {
            let schema = tool
                .schema
                .get_or_init(|| InputSchema::of(&tool.definition));
            let fault = schema.fault(call.arguments)?;
            return Some((
                Cause::BadArguments,
                format!(
                    "Not run: the arguments do not fit the tool's input schema: {fault}. Correct them and call again."
                ),
            ));
        }
        None
    }
}
