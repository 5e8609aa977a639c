//! What a decision takes and gives.

use std::fmt;
use std::sync::Arc;
use std::time::SystemTime;

use serde::Serialize;

use crate::policy::{Axis, Caller, Mode, Risk, Run};
use crate::wire::Json;

#[derive(Debug, Clone, Copy)]
pub struct Call<'a> {
    /// An object; `{}` if the agent sent none.
    pub arguments: &'a Json,
    pub caller: &'a Caller,
    pub run: &'a Run,
    pub now: SystemTime,
    pub purpose: Purpose,
}

#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub enum Purpose {
    Call,
    /// Of an approved proposal: a pause is ignored, no grant is spent, and `Hold` means go ahead.
    Execute,
}

/// From loosest to strictest.
#[derive(Debug, Clone, Copy, PartialEq, Eq, PartialOrd, Ord, Serialize)]
#[serde(rename_all = "snake_case")]
pub enum Verdict {
    Allow,
    Hold,
    Deny,
    /// To the agent, the tool does not exist.
    Unknown,
}

impl From<Mode> for Verdict {
    fn from(mode: Mode) -> Self {
        match mode {
            Mode::Allow => Self::Allow,
            Mode::RequireApproval => Self::Hold,
            Mode::Deny => Self::Deny,
        }
    }
}

/// What settled the verdict.
#[derive(Debug, Clone, Copy, PartialEq, Eq, Serialize)]
#[serde(rename_all = "snake_case")]
pub enum Cause {
    NoSuchTool,
    NotPinned,
    NotOnAllowlist,
    NotInProfile,
    Default,
    Rule,
    /// A rule whose condition could not be evaluated.
    UnsureRule,
    Grant,
    Observing,
    ReadOnly,
    Changed,
    ProposeOnly,
    Paused,
    Stopped,
    OwnFile,
    OffRoute,
    BadArguments,
}

/// Who gave the risk.
#[derive(Debug, Clone, PartialEq, Eq)]
pub(super) enum Assessor {
    Policy,
    Rule(Arc<str>),
    Catalog(&'static str),
    Annotations,
    Name,
    Nobody,
}

impl fmt::Display for Assessor {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        match self {
            Self::Policy => f.write_str("by the policy"),
            Self::Rule(name) => write!(f, "by rule {name}"),
            Self::Catalog(name) => write!(f, "by the {name} catalog"),
            Self::Annotations => f.write_str("by its annotations"),
            Self::Name => f.write_str("by its name"),
            Self::Nobody => f.write_str("as nothing says otherwise"),
        }
    }
}

#[derive(Debug, Clone, PartialEq, Eq)]
pub struct Decision {
    pub verdict: Verdict,
    pub cause: Cause,
    pub risk: Risk,
    /// The rule that set the mode, if that stood.
    pub rule: Option<Arc<str>>,
    /// A sentence for the agent. Every denial has one, and some holds.
    pub message: Option<String>,
    pub axes: Vec<Axis>,
    /// The grant that allows the call, to be spent before it is sent.
    pub grant: Option<String>,
    /// The environment to raise a block on, with the proposal.
    pub block: Option<String>,
    /// How many people must approve a held call.
    pub approvals: u32,
    /// The mode that an observing profile did not enforce.
    pub observed: Option<Mode>,
    /// The tool that the called one runs by name, which is what was decided.
    pub runs: Option<String>,
    pub(super) assessor: Assessor,
}

impl Decision {
    /// For a tool that is out of reach.
    pub fn unknown(cause: Cause) -> Self {
        Self::new(Verdict::Unknown, cause, Risk::Write, Assessor::Nobody)
    }

    pub(super) fn new(verdict: Verdict, cause: Cause, risk: Risk, assessor: Assessor) -> Self {
        Self {
            verdict,
            cause,
            risk,
            assessor,
            rule: None,
            message: None,
            axes: Vec::new(),
            grant: None,
            block: None,
            approvals: 1,
            observed: None,
            runs: None,
        }
    }

    pub fn mode(&self) -> Mode {
        match self.verdict {
            Verdict::Allow => Mode::Allow,
            Verdict::Hold => Mode::RequireApproval,
            Verdict::Deny | Verdict::Unknown => Mode::Deny,
        }
    }

    /// What the record needs, beyond its usual fields, for the call to be replayed.
    pub fn detail(&self, caller: &Caller) -> Option<serde_json::Value> {
        let passing = matches!(
            self.cause,
            Cause::Changed | Cause::NotPinned | Cause::NoSuchTool | Cause::Paused | Cause::Stopped
        );
        let parts = [
            ("workspace", caller.workspace.as_deref()),
            ("person", caller.person.as_deref()),
            ("runs", self.runs.as_deref()),
            ("observed", self.observed.map(Mode::as_str)),
            ("circumstance", passing.then(|| self.reason()).as_deref()),
        ]
        .map(|(key, value)| Some((key, value?.to_owned())));
        parts
            .iter()
            .any(Option::is_some)
            .then(|| parts.into_iter().flatten().collect())
    }

    /// For operators. It quotes no argument.
    pub fn reason(&self) -> String {
        let Self { risk, assessor, .. } = self;
        let rule = self.rule.as_deref().unwrap_or_default();
        let settled = match self.cause {
            Cause::NoSuchTool => return "the server has no such tool".into(),
            Cause::NotPinned => return "new, and not pinned until it is reviewed".into(),
            Cause::NotOnAllowlist => return "not on the server's allowlist".into(),
            Cause::NotInProfile => return "not in the profile's or step's set".into(),
            Cause::OffRoute => return "not on the route's allowlist".into(),
            Cause::BadArguments => return "the arguments are invalid".into(),
            Cause::Default => format!("the default for {risk}"),
            Cause::Rule => format!("rule {rule}"),
            Cause::UnsureRule => format!("rule {rule}, whose condition cannot be evaluated"),
            Cause::Grant => format!("grant {}", self.grant.as_deref().unwrap_or_default()),
            Cause::Observing => format!(
                "observing, not enforcing {}",
                self.observed.unwrap_or(Mode::Deny)
            ),
            Cause::ReadOnly => "the server has access: read".into(),
            Cause::Changed => "its definition changed since it was reviewed".into(),
            Cause::ProposeOnly => format!("a propose-only change, to {}", names(&self.axes)),
            Cause::Paused => "the run is paused".into(),
            Cause::Stopped => "stopped by an operator".into(),
            Cause::OwnFile => "a path reaches Postern's own files".into(),
        };
        format!("{risk} {assessor}; {settled}")
    }
}

pub(super) fn names(axes: &[Axis]) -> String {
    let names: Vec<_> = axes.iter().map(|axis| axis.as_str()).collect();
    match names.split_last() {
        Some((last, others)) if !others.is_empty() => format!("{} and {last}", others.join(", ")),
        _ => names.concat(),
    }
}

/// One line of an explanation.
#[derive(Debug, Clone, PartialEq, Eq, Serialize)]
pub struct Note {
    /// `reach`, `risk`, `mode`, `grants` or `floors`.
    pub step: &'static str,
    pub text: String,
}

/// Collects notes for `explain`, and costs nothing otherwise.
#[derive(Default)]
pub(super) struct Trace(pub Option<Vec<Note>>);

impl Trace {
    pub fn note(&mut self, step: &'static str, text: impl FnOnce() -> String) {
        if let Some(notes) = &mut self.0 {
            notes.push(Note { step, text: text() });
        }
    }
}
