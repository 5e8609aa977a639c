//! How rules combine. Listing and calling both settle risk and mode here.

use std::sync::Arc;

use super::outcome::{Assessor, Cause};
use crate::policy::rule::Rule;
use crate::policy::{Mode, Risk};

/// A rule whose patterns match a tool.
#[derive(Debug, Clone)]
pub(super) struct Applied {
    pub rule: Arc<Rule>,
    /// Whether it has the tool's exact name.
    pub exact: bool,
}

#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub(super) enum Truth {
    Holds,
    Fails,
    /// The condition cannot be evaluated.
    Unsure,
}

/// The strictest that matching rules say, of risk or of mode. Their order makes no difference.
#[derive(Clone, Copy)]
pub(super) struct Votes<'a, T> {
    /// With no rule where a `risk` table said it.
    sure: Option<(T, Option<&'a Rule>)>,
    exact: bool,
    unsure: Option<(T, &'a Rule)>,
}

impl<'a, T: Ord + Copy> Votes<'a, T> {
    pub fn new(stated: Option<(T, bool)>) -> Self {
        Self {
            sure: stated.map(|(value, _)| (value, None)),
            exact: stated.is_some_and(|(_, exact)| exact),
            unsure: None,
        }
    }

    pub fn add(&mut self, value: Option<T>, applied: &'a Applied, truth: Truth) {
        let Some(value) = value else { return };
        match truth {
            Truth::Holds => {
                self.exact |= applied.exact;
                if self.sure.is_none_or(|(top, _)| value > top) {
                    self.sure = Some((value, Some(&applied.rule)));
                }
            }
            Truth::Unsure if self.unsure.is_none_or(|(top, _)| value > top) => {
                self.unsure = Some((value, &applied.rule));
            }
            Truth::Unsure | Truth::Fails => {}
        }
    }

    /// The vote that stands against `fallback`. If that is `guarded`, loosening takes an exact name.
    fn winner(&self, fallback: T, guarded: bool) -> Option<(T, Option<&'a Rule>, Truth)> {
        let sure = self
            .sure
            .filter(|(value, _)| !guarded || self.exact || *value >= fallback);
        match self.unsure {
            Some((value, rule)) if value > sure.map_or(fallback, |(value, _)| value) => {
                Some((value, Some(rule), Truth::Unsure))
            }
            _ => sure.map(|(value, rule)| (value, rule, Truth::Holds)),
        }
    }

    pub fn sure_only(self) -> Self {
        Self {
            unsure: None,
            ..self
        }
    }
}

impl Votes<'_, Risk> {
    /// The catalog's risk, or `fallback` where it is silent.
    pub fn by_catalog(&self, name: &'static str, fallback: &(Risk, Assessor)) -> (Risk, Assessor) {
        self.winner(fallback.0, false).map_or_else(
            || fallback.clone(),
            |(risk, ..)| (risk, Assessor::Catalog(name)),
        )
    }

    /// The policy's risk, or `base` where it is silent.
    pub fn by_policy(&self, base: &(Risk, Assessor)) -> (Risk, Assessor) {
        match self.winner(base.0, base.0 == Risk::Danger) {
            Some((risk, Some(rule), _)) => (risk, Assessor::Rule(rule.name.clone())),
            Some((risk, None, _)) => (risk, Assessor::Policy),
            None => base.clone(),
        }
    }
}

impl<'a> Votes<'a, Mode> {
    pub fn mode(&self, risk: Risk, default: Mode) -> (Mode, Cause, Option<&'a Rule>) {
        match self.winner(default, risk == Risk::Danger && default == Mode::Deny) {
            Some((mode, rule, Truth::Unsure)) => (mode, Cause::UnsureRule, rule),
            Some((mode, rule, _)) => (mode, Cause::Rule, rule),
            None => (default, Cause::Default, None),
        }
    }
}
