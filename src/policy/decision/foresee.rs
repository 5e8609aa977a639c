//! What can become of a tool's calls whatever their arguments, which is what a listing shows.

use smallvec::SmallVec;

use super::outcome::{Cause, Decision, Trace, Verdict};
use super::view::{ToolView, View};
use super::votes::{Applied, Truth, Votes};
use crate::policy::{Axis, Mode, Risk};

impl View {
    pub(super) fn foresee(&self, tool: &mut ToolView) {
        let terms = &tool.terms;
        let (mut catalog, mut risks, mut modes) = (
            Votes::new(terms.catalogued.map(|risk| (risk, true))),
            Votes::new(terms.stated),
            Votes::new(None),
        );
        let mut axes = Vec::new();
        for applied in terms
            .catalog_rules
            .iter()
            .filter(|applied| applied.rule.when.is_none())
        {
            catalog.add(applied.rule.risk, applied, Truth::Holds);
            axes.extend(applied.rule.axis);
        }
        for applied in terms
            .rules
            .iter()
            .filter(|applied| applied.rule.when.is_none())
        {
            risks.add(applied.rule.risk, applied, Truth::Holds);
            modes.add(applied.rule.mode, applied, Truth::Holds);
            axes.extend(applied.rule.axis);
        }
        axes.sort_unstable();
        axes.dedup();

        // The strictest vote wins, so any outcome is reached with one condition holding of each kind.
        let mut usual = None;
        let (mut listed, mut may_hold, mut passes_floors) = (false, false, false);
        let mode_options = options(&terms.rules, |applied| applied.rule.mode.is_some());
        let risk_options = options(&terms.rules, |applied| applied.rule.risk.is_some());
        let mut all_rules = terms.rules.iter().chain(&*terms.catalog_rules);
        let may_touch_axis = all_rules.any(|applied| {
            applied
                .rule
                .axis
                .is_some_and(|axis| self.is_propose_only(axis))
        });
        let any_propose_only = Axis::ALL.iter().any(|axis| self.is_propose_only(*axis));
        for by_catalog in options(&terms.catalog_rules, |applied| applied.rule.risk.is_some()) {
            let base = with(catalog, by_catalog, |applied| applied.rule.risk)
                .by_catalog(self.catalog().unwrap_or_default(), &terms.fallback);
            for &by_risk in &risk_options {
                let (risk, assessor) =
                    with(risks, by_risk, |applied| applied.rule.risk).by_policy(&base);
                let inspected = any_propose_only && terms.inspected(base.0, risk).is_some();
                for &by_mode in &mode_options {
                    let modes = with(
                        with(modes, by_risk, |applied| applied.rule.mode),
                        by_mode,
                        |applied| applied.rule.mode,
                    );
                    let (mode, cause, rule) = modes.mode(risk, self.ground.defaults.of(risk));
                    let mut decision = Decision::new(mode.into(), cause, risk, assessor.clone());
                    decision.rule = rule.map(|rule| rule.name.clone());
                    decision.axes.clone_from(&axes);
                    passes_floors |= !self.is_barred(&decision);
                    self.standing_floors(tool, &mut decision, &mut Trace::default());
                    if decision.verdict < Verdict::Deny {
                        listed = true;
                        may_hold |= decision.verdict == Verdict::Hold
                            || inspected
                            || may_touch_axis
                            || terms.runs.is_some();
                    }
                    usual.get_or_insert(decision);
                }
            }
        }
        // A condition that cannot be evaluated can hold a call that nothing else would.
        may_hold |= listed
            && terms
                .rules
                .iter()
                .any(|applied| applied.rule.mode == Some(Mode::RequireApproval));

        let mut usual = usual.unwrap_or(Decision::unknown(Cause::NoSuchTool));
        if let Some(cause) = tool.out_of_reach {
            (listed, may_hold, passes_floors) = (false, false, false);
            (usual.cause, usual.rule) = (cause, None);
        }
        if !listed {
            (usual.verdict, usual.message) = (Verdict::Unknown, None);
        }
        tool.listed_while_observing = passes_floors && self.observe_until.is_some();
        tool.may_hold = may_hold
            || (!listed
                && tool.listed_while_observing
                && (tool.changed || usual.risk != Risk::Read));
        (tool.listed, tool.risk, tool.mode) = (listed, usual.risk, usual.mode());
        tool.usual = usual;
    }
}

/// No rule, then one of each sort among the conditional rules that `speak`.
fn options(
    rules: &[Applied],
    speaks: impl Fn(&Applied) -> bool,
) -> SmallVec<[Option<&Applied>; 4]> {
    let sort = |applied: &Applied| (applied.exact, applied.rule.mode, applied.rule.risk);
    let mut options = SmallVec::from_elem(None, 1);
    for applied in rules
        .iter()
        .filter(|applied| applied.rule.when.is_some() && speaks(applied))
    {
        if !options
            .iter()
            .flatten()
            .any(|known: &&Applied| sort(known) == sort(applied))
        {
            options.push(Some(applied));
        }
    }
    options
}

fn with<'a, T: Ord + Copy>(
    mut votes: Votes<'a, T>,
    applied: Option<&'a Applied>,
    value: impl Fn(&Applied) -> Option<T>,
) -> Votes<'a, T> {
    if let Some(applied) = applied {
        votes.add(value(applied), applied, Truth::Holds);
    }
    votes
}
