//! One server's tools, compiled for one kind of caller.

use std::path::PathBuf;
use std::sync::{Arc, OnceLock};
use std::time::SystemTime;

use foldhash::fast::RandomState;
use indexmap::IndexMap;

use super::Ground;
use super::arguments::{InputSchema, KeyNames};
use super::compile::Sources;
use super::outcome::{Assessor, Cause, Decision};
use super::votes::Applied;
use crate::policy::inspect::Arguments;
use crate::policy::{Axis, Condition, Environment, Mode, Rate, Risk, Server, catalog};
use crate::wire::Json;

/// Immutable, and independent of the policy that it came from.
#[derive(Debug)]
pub struct View {
    pub(super) tools: IndexMap<String, ToolView, RandomState>,
    pub(super) instructions: Option<String>,
    pub(super) server: Arc<Server>,
    pub(super) ground: Arc<Ground>,
    pub(super) sources: Sources,
    pub(super) profile: Option<String>,
    pub(super) step: Option<String>,
    pub(super) environment: Option<Environment>,
    pub(super) observe_until: Option<SystemTime>,
    pub(super) rate_per_caller: Option<Rate>,
    /// Where a local server may start a relative path. None for a remote one.
    pub(super) folders: Vec<PathBuf>,
}

#[derive(Debug)]
pub struct ToolView {
    pub name: String,
    /// What an agent is shown: the reviewed form.
    pub definition: Json,
    /// What the server lists now.
    pub live: Json,
    /// Whether some call of it is not denied.
    pub listed: bool,
    /// Of a call for which no condition holds.
    pub risk: Risk,
    /// Of a call for which no condition holds.
    pub mode: Mode,
    /// Whether some call of it can be held.
    pub may_hold: bool,
    /// Whether it differs from its pin in a way that needs review.
    pub changed: bool,
    pub(super) usual: Decision,
    pub(super) listed_while_observing: bool,
    pub(super) out_of_reach: Option<Cause>,
    pub(super) terms: Terms,
    pub(super) keys: OnceLock<KeyNames>,
    pub(super) schema: OnceLock<InputSchema>,
}

/// All that speaks of one tool.
#[derive(Debug)]
pub(super) struct Terms {
    /// From the server's `risk` table, and whether by exact name.
    pub stated: Option<(Risk, bool)>,
    pub rules: Arc<[Applied]>,
    /// From the catalog's table.
    pub catalogued: Option<Risk>,
    pub catalog_rules: Arc<[Applied]>,
    /// From its annotations and its name.
    pub fallback: (Risk, Assessor),
    pub inspection: Option<Inspection>,
    pub runs: Option<&'static catalog::Runs>,
}

/// The arguments that tell what a call changes.
#[derive(Debug)]
pub(super) struct Inspection {
    pub arguments: std::borrow::Cow<'static, Arguments>,
    /// Guessed from common names, and so not applied to a call that the policy calls a read.
    pub guessed: bool,
}

impl ToolView {
    /// Why it has its risk and mode.
    pub fn reason(&self) -> String {
        let mut rules = self.terms.rules.iter().chain(&*self.terms.catalog_rules);
        let conditional = self.listed && rules.any(|applied| applied.rule.when.is_some());
        match self.terms.runs {
            Some(_) if self.listed => "decided as the tool that it runs".into(),
            _ if conditional => self.usual.reason() + ", unless a condition holds",
            _ => self.usual.reason(),
        }
    }

    /// Whether a condition or an inspection may read its arguments.
    pub fn weighs_arguments(&self) -> bool {
        let terms = &self.terms;
        let mut rules = terms.rules.iter().chain(&*terms.catalog_rules);
        let base = terms.catalogued.unwrap_or(terms.fallback.0);
        self.listed
            && (terms.runs.is_some()
                || terms.inspected(base, self.risk).is_some()
                || rules.any(|applied| {
                    applied
                        .rule
                        .when
                        .as_ref()
                        .is_some_and(Condition::reads_arguments)
                }))
    }

    /// Whether it is pinned, on the allowlist and in the profile's and step's set.
    pub fn in_reach(&self) -> bool {
        self.out_of_reach.is_none()
    }
}

impl View {
    pub fn server(&self) -> &Arc<Server> {
        &self.server
    }

    /// Every tool of the server in its order, hidden ones included.
    pub fn tools(&self) -> impl Iterator<Item = &ToolView> {
        self.tools.values()
    }

    pub fn tool(&self, name: &str) -> Option<&ToolView> {
        self.tools.get(name)
    }

    /// What belongs in `tools/list`. It changes with time only when observing ends.
    pub fn listed(&self, now: SystemTime) -> impl Iterator<Item = &ToolView> {
        self.tools().filter(move |tool| self.lists(tool, now))
    }

    pub(super) fn lists(&self, tool: &ToolView, now: SystemTime) -> bool {
        tool.listed || (tool.listed_while_observing && self.observing(now).is_some())
    }

    /// The server's instructions, in their reviewed form.
    pub fn instructions(&self) -> Option<&str> {
        self.instructions.as_deref()
    }

    /// The profile in force, which is `default` for a caller that names none.
    pub fn profile(&self) -> Option<&str> {
        self.profile.as_deref()
    }

    pub fn step(&self) -> Option<&str> {
        self.step.as_deref()
    }

    pub fn environment(&self) -> Option<&str> {
        self.environment
            .as_ref()
            .map(|environment| environment.name.as_str())
    }

    /// When the profile starts to enforce its modes, if that is still to come.
    pub fn observing(&self, now: SystemTime) -> Option<SystemTime> {
        self.observe_until.filter(|until| now < *until)
    }

    /// The name of the catalog entry in use.
    pub fn catalog(&self) -> Option<&'static str> {
        self.sources.catalog.map(|entry| entry.name.as_str())
    }

    pub(in crate::policy) fn rate_per_caller(&self) -> Option<Rate> {
        self.rate_per_caller
    }

    pub(super) fn is_propose_only(&self, axis: Axis) -> bool {
        match &self.environment {
            Some(environment) => environment.propose_only.contains(&axis),
            None => Environment::proposes_by_default(axis),
        }
    }
}

impl Terms {
    /// The arguments to inspect in a call whose risk was `base` before the policy made it `risk`.
    pub fn inspected(&self, base: Risk, risk: Risk) -> Option<&Arguments> {
        let Inspection { arguments, guessed } = self.inspection.as_ref()?;
        let is_declared_change = !guessed && (base != Risk::Read || self.catalogued.is_none());
        (risk != Risk::Read || is_declared_change).then_some(arguments)
    }
}
