//! What is learned about a request on its way through, for the record.

use std::sync::Arc;
use std::time::Instant;

use super::menu::Menu;
use super::{Gate, Visit, results};
use crate::exchange::Answer;
use crate::ledger::{self, Event, Kind, Run};
use crate::policy::{self, Caller, Decision, Mode, Risk};
use crate::redact::{Redact, Redacted};
use crate::telemetry::Span;
use crate::upstream::Failure;
use crate::wire::{Json, Object, error};

pub struct Note<'a> {
    caller: &'a Caller,
    started: Instant,
    pub kind: Kind,
    /// The tool's name, or the method of any other request.
    pub subject: Redacted<String>,
    pub arguments: Redacted<Json>,
    pub place: Option<(Arc<Run>, Arc<Menu>)>,
    pub server: Option<Arc<policy::Server>>,
    pub proposal: Option<String>,
    /// The credentials that it was sent with, or the one that it was refused for carrying.
    pub credential: Option<Arc<str>>,
    /// How it ended, where the answer alone does not say.
    pub outcome: Option<&'static str>,
    /// Whether it has been counted against the rate limits.
    pub counted: bool,
    mode: Mode,
    risk: Option<Risk>,
    reason: Option<Redacted<String>>,
    rule: Option<Arc<str>>,
    grant: Option<String>,
    /// The preview of a file that an allowed call changes.
    pub edit: Option<serde_json::Value>,
    detail: Option<serde_json::Value>,
}

impl<'a> Note<'a> {
    /// Until something decides otherwise, the request stands as denied.
    pub fn new(kind: Kind, visit: &'a Visit, subject: String, arguments: Json) -> Self {
        Self {
            caller: &visit.caller,
            started: Instant::now(),
            kind,
            subject: subject.redact(),
            arguments: arguments.redact(),
            place: None,
            server: None,
            proposal: None,
            credential: None,
            outcome: None,
            counted: false,
            mode: Mode::Deny,
            risk: None,
            reason: None,
            rule: None,
            grant: None,
            edit: None,
            detail: None,
        }
    }

    pub fn decided(&mut self, decision: &Decision) {
        self.settle(decision.mode(), decision.reason());
        (self.risk, self.detail) = (Some(decision.risk), decision.detail(self.caller));
        (self.rule, self.grant) = (decision.rule.clone(), decision.grant.clone());
    }

    /// For what is settled beside the policy's decision.
    pub fn settle(&mut self, mode: Mode, reason: impl Into<String>) {
        (self.mode, self.reason) = (mode, Some(reason.into().redact()));
    }

    /// Denies it, unless the policy's decision has already said why.
    pub fn deny(&mut self, reason: &str) {
        if self.mode != Mode::Deny || self.reason.is_none() {
            self.settle(Mode::Deny, reason);
        }
    }

    pub fn set_risk(&mut self, risk: Risk) {
        self.risk = Some(risk);
    }

    /// Whether redacting the arguments changed them.
    pub fn carries_secret(&self, arguments: &Json) -> bool {
        !std::ptr::eq(self.arguments.as_bytes(), arguments.as_bytes())
            && *self.arguments != *arguments
    }

    /// Notes that the server gave no answer, and makes the error for the agent.
    pub fn failed(&mut self, server: &str, failure: &Failure) -> Object {
        self.outcome = Some(if failure.may_have_acted() {
            "outcome_unknown"
        } else {
            "failed"
        });
        results::failed(server, failure)
    }

    /// Ends the request's span with how it was decided.
    pub fn trace(&self, mut span: Span, visit: &Visit, answer: &Answer) {
        if !span.is_recording() {
            return;
        }
        self.with_event(|event| {
            let attributes = [
                ("mcp.protocol.version", Some(visit.version.as_str())),
                ("postern.mode", Some(self.mode.as_str())),
                ("postern.outcome", self.outcome),
                ("postern.caller", event.caller),
                ("postern.run", event.run),
                ("postern.server", event.server),
                ("postern.rule", event.rule),
                ("postern.proposal", event.proposal),
            ];
            for (key, value) in attributes {
                value.inspect(|value| span.set(key, value));
            }
        });
        span.answered(answer.as_deref().map_err(|error| &**error));
    }

    fn with_event<T>(&self, use_it: impl FnOnce(Event) -> T) -> T {
        let (run, menu) = self
            .place
            .as_ref()
            .map(|(run, menu)| (run.state(), menu))
            .unzip();
        use_it(Event {
            kind: self.kind,
            mode: Some(self.mode),
            caller: Some(&self.caller.name),
            run: run.as_ref().map(|run| &*run.id),
            server: self.server.as_ref().map(|server| &*server.name),
            tool: Some(&self.subject).filter(|_| self.kind == Kind::Call),
            method: Some(&self.subject).filter(|_| self.kind != Kind::Call),
            proposal: self.proposal.as_deref(),
            arguments: Some((&self.arguments).into()),
            risk: self.risk,
            reason: self.reason.as_ref(),
            rule: self.rule.as_deref(),
            grant: self.grant.as_deref(),
            credential: self.credential.as_deref(),
            workspace: self.caller.workspace.as_deref(),
            profile: self.caller.profile.as_deref(),
            step: run.as_ref().and_then(|run| run.step.as_deref()),
            policy: menu.map(|menu| menu.policy.version()),
            detail: self.detail.as_ref(),
            ..Event::default()
        })
    }
}

impl Gate {
    /// Puts on disk that something other than a read is about to be sent.
    pub(super) async fn record_intent(&self, note: &Note<'_>) -> Result<(), ledger::Error> {
        note.with_event(|event| {
            self.ledger.append(&Event {
                kind: Kind::Intent,
                ..event
            })
        })?;
        self.ledger.sync().await
    }

    /// If this fails the agent still gets its answer, which is the truth, and later calls are refused.
    pub(super) fn record(&self, note: &Note, answer: &Answer) {
        let outcome = note.outcome.unwrap_or(match answer {
            _ if note.mode == Mode::Deny => "denied",
            Ok(result) if !result.is_true("isError") => "ok",
            _ => "error",
        });
        let edited = note.edit.as_ref().filter(|_| outcome == "ok").map(|edit| {
            let mut detail = note.detail.clone().unwrap_or_default();
            detail["edit"] = edit.clone();
            detail
        });
        let (Ok(result) | Err(result)) = answer;
        let (outcome, result, took) = (
            Some(outcome),
            Some(result.into()),
            Some(note.started.elapsed()),
        );
        note.with_event(|event| {
            self.append(&Event {
                outcome,
                result,
                took,
                detail: edited.as_ref().or(event.detail),
                ..event
            })
        });
    }

    /// Records a request that proved no caller. Anybody can send these, so they are bounded.
    pub fn turn_away(&self, peer: std::net::IpAddr, cause: &dyn std::fmt::Display) {
        if self.strangers.check().is_ok() {
            tracing::info!(%peer, "refused a caller: {cause}");
            self.append(&Event {
                kind: Kind::Refusal,
                mode: Some(Mode::Deny),
                reason: Some(&cause.to_string().redact()),
                outcome: Some("unidentified"),
                detail: Some(&serde_json::json!({"peer": peer})),
                ..Event::default()
            });
        }
    }

    /// Records a message that was refused before it could be decided, and returns its error.
    pub fn refuse(
        &self,
        caller: &Caller,
        method: Option<String>,
        error: Object,
    ) -> Redacted<Object> {
        let method = method.map(|method| {
            method
                .redact()
                .chars()
                .take(200)
                .collect::<String>()
                .redact()
        });
        let (reason, error) = (error::message(&error).redact(), error.redact());
        self.append(&Event {
            kind: Kind::Refusal,
            mode: Some(Mode::Deny),
            caller: Some(&caller.name),
            method: method.as_ref(),
            reason: Some(&reason),
            result: Some((&error).into()),
            outcome: Some("refused"),
            ..Event::default()
        });
        error
    }
}
