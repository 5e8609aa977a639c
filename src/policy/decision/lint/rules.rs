//! Rules that never match or never win.

use super::{Survey, conditions, matching, unmatched};
use crate::policy::file::Access;
use crate::policy::rule::Rule;
use crate::policy::{Mode, Policy, Risk, ToolView};

/// A tool that a rule matches.
pub(super) struct Reached<'a> {
    pub survey: &'a Survey,
    pub tool: &'a ToolView,
    exact: bool,
}

pub(super) fn faults(rule: &Rule, surveys: &[Survey], policy: &Policy) -> Vec<String> {
    if rule.tools.is_empty() {
        return vec!["can never match: it has no `tools`".into()];
    }
    if rule
        .when
        .as_ref()
        .is_some_and(|when| when.constant() == Some(false))
    {
        return vec!["can never match: its condition is always false".into()];
    }
    let unmatched: Vec<_> = rule
        .tools
        .iter()
        .filter_map(|pattern| unmatched(pattern, surveys))
        .collect();
    let extent = if unmatched.len() == rule.tools.len() {
        "can never match"
    } else {
        "has a pattern that can never match"
    };
    let mut faults: Vec<_> = unmatched
        .iter()
        .map(|fault| format!("{extent}: {fault}"))
        .collect();

    let mut reached = Vec::new();
    for survey in surveys {
        for pattern in rule
            .tools
            .iter()
            .filter_map(|pattern| pattern.on(&survey.view.server.name))
        {
            let tools = matching(&survey.view, pattern)
                .filter(|tool| tool.in_reach() || tool.name.contains('*'));
            reached.extend(tools.map(|tool| Reached {
                survey,
                tool,
                exact: !pattern.contains('*'),
            }));
        }
    }
    if let Some(losses) = reached
        .iter()
        .map(|reached| loss(rule, reached))
        .collect::<Option<Vec<_>>>()
    {
        faults.extend(losses.first().map(|loss| format!("never wins: {loss}")));
    }
    let never_held = |it: &Reached| it.survey.is_pinned && !it.tool.may_hold;
    if rule.approvals > 1
        && (rule.mode == Some(Mode::Allow) || !reached.is_empty() && reached.iter().all(never_held))
    {
        faults.push(format!(
            "asks for {} approvals, but holds no call; give it `mode: require_approval`",
            rule.approvals
        ));
    }
    if let Some(when) = &rule.when {
        faults.extend(conditions::faults(when, &reached, policy));
    }
    faults
}

/// Why nothing that the rule says can stand for this tool.
fn loss(
    rule: &Rule,
    &Reached {
        survey,
        tool,
        exact,
    }: &Reached,
) -> Option<String> {
    let terms = &tool.terms;
    let always = || {
        terms
            .rules
            .iter()
            .map(|applied| &applied.rule)
            .filter(|other| other.when.is_none())
    };
    let mut risks_vary = terms
        .rules
        .iter()
        .chain(&*terms.catalog_rules)
        .map(|applied| &applied.rule);
    let risk_is_sure = !tool.name.contains('*')
        && (survey.is_pinned || terms.catalogued.is_some() || terms.stated.is_some())
        && !risks_vary
            .any(|other| other.when.is_some() && other.risk.is_some_and(|risk| risk < tool.risk));
    let needs_name = !exact && risk_is_sure && tool.risk == Risk::Danger;
    let by_name = || {
        format!(
            "`{}` is danger, and loosening that takes its exact name",
            tool.name
        )
    };

    let of_mode = |mode: Mode| {
        if let Some(other) = always().find(|other| other.mode > Some(mode)) {
            Some(format!(
                "the rule `{}` is stricter, and the strictest rule wins",
                other.name
            ))
        } else if mode == Mode::Deny {
            None
        } else if survey.view.server.access == Access::Read
            && risk_is_sure
            && tool.risk != Risk::Read
        {
            Some(format!("`{}` has access: read", survey.view.server.name))
        } else {
            (needs_name && !tool.listed).then(by_name)
        }
    };
    let of_risk = |risk: Risk| {
        if let Some(other) = always().find(|other| other.risk > Some(risk)) {
            Some(format!(
                "the rule `{}` gives a higher risk, and the highest wins",
                other.name
            ))
        } else if !tool.name.contains('*') && terms.stated.is_some_and(|(stated, _)| stated > risk)
        {
            Some("the server's `risk` gives a higher risk, and the highest wins".into())
        } else {
            (needs_name && risk < Risk::Danger).then(by_name)
        }
    };
    if rule.axis.is_some() || rule.approvals > 1 {
        return None;
    }
    let losses = [rule.mode.map(of_mode), rule.risk.map(of_risk)]
        .into_iter()
        .flatten();
    losses.collect::<Option<Vec<_>>>()?.pop()
}
