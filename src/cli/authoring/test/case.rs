//! The form of a file of cases.

use std::collections::BTreeSet;
use std::path::PathBuf;

use serde::Deserialize;

use crate::policy::{At, Axis, Decision, Moment, Risk, Verdict};

#[derive(Deserialize)]
#[serde(deny_unknown_fields)]
pub(super) struct Cases {
    /// Used unless `--config` is given.
    pub policy: Option<PathBuf>,
    pub cases: Vec<At<Case>>,
}

#[derive(Deserialize)]
#[serde(deny_unknown_fields)]
pub(super) struct Case {
    pub name: Option<String>,
    pub tool: Option<At<String>>,
    pub resource: Option<At<String>>,
    pub prompt: Option<At<String>>,
    #[serde(default)]
    pub args: serde_json::Map<String, serde_json::Value>,

    pub caller: Option<String>,
    pub person: Option<String>,
    pub workspace: Option<String>,
    pub profile: Option<At<String>>,
    pub step: Option<At<String>>,
    #[serde(default)]
    pub labels: BTreeSet<String>,
    #[serde(default)]
    pub grants: Vec<GrantText>,
    #[serde(default)]
    pub paused: bool,
    #[serde(default)]
    pub stopped: bool,
    pub now: Option<Moment>,

    pub expect: Expected,
    pub risk: Option<Risk>,
    pub rule: Option<String>,
    pub axes: Option<BTreeSet<Axis>>,
    pub blocks: Option<bool>,
}

#[derive(Deserialize)]
#[serde(deny_unknown_fields)]
pub(super) struct GrantText {
    pub tools: Vec<At<String>>,
    pub step: Option<String>,
    pub when: Option<At<String>>,
}

#[derive(Clone, Copy, PartialEq, Deserialize)]
#[serde(rename_all = "snake_case")]
pub(super) enum Expected {
    Allow,
    RequireApproval,
    /// Refused, whether or not the tool is listed.
    Deny,
    /// Refused, and absent from the list.
    Hidden,
}

impl Expected {
    pub fn of(verdict: Verdict) -> Self {
        match verdict {
            Verdict::Allow => Self::Allow,
            Verdict::Hold => Self::RequireApproval,
            Verdict::Deny => Self::Deny,
            Verdict::Unknown => Self::Hidden,
        }
    }

    fn word(self) -> &'static str {
        ["allow", "require_approval", "deny", "hidden"][self as usize]
    }

    pub fn miss(self, found: Self) -> Option<String> {
        let met = self == found || (self == Self::Deny && found == Self::Hidden);
        (!met).then(|| format!("expected {}, got {}", self.word(), found.word()))
    }
}

/// What the case expects and the decision lacks.
pub(super) fn misses(case: &Case, decision: &Decision) -> Vec<String> {
    let list = |axes: Vec<&Axis>| {
        format!(
            "[{}]",
            axes.iter()
                .map(|axis| axis.as_str())
                .collect::<Vec<_>>()
                .join(", ")
        )
    };
    let checks = [
        (
            "risk",
            case.risk.map(|risk| risk.to_string()),
            decision.risk.to_string(),
        ),
        (
            "rule",
            case.rule.clone(),
            decision.rule.as_deref().unwrap_or("none").to_owned(),
        ),
        (
            "axes",
            case.axes.as_ref().map(|axes| list(axes.iter().collect())),
            list(decision.axes.iter().collect()),
        ),
        (
            "blocks",
            case.blocks.map(|blocks| blocks.to_string()),
            decision.block.is_some().to_string(),
        ),
    ];
    let others = checks.into_iter().filter_map(|(key, expected, found)| {
        expected
            .filter(|expected| *expected != found)
            .map(|expected| format!("expected {key}: {expected}, got {found}"))
    });
    case.expect
        .miss(Expected::of(decision.verdict))
        .into_iter()
        .chain(others)
        .collect()
}
