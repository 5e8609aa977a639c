//! The reads that previews depend on.

use std::collections::BTreeSet;

use super::Survey;
use crate::policy::{Lock, Mode, Policy, Recipe, Risk, Scope, ToolView, View};

impl Policy {
    /// The allowed tools that are called to preview any of `tools`.
    pub fn preview_reads(
        &self,
        server: &str,
        tools: &BTreeSet<String>,
        known: &Lock,
    ) -> BTreeSet<String> {
        let Some(survey) = self.server(server).map(|it| self.survey(it, known)) else {
            return BTreeSet::new();
        };
        let recipes = tools.iter().filter_map(|tool| survey.view.recipe(tool));
        let reads = recipes.flat_map(|recipe| &recipe.read);
        reads.filter(|it| survey.may_read(it)).cloned().collect()
    }
}

impl Survey {
    fn may_read(&self, tool: &str) -> bool {
        match self.is_pinned {
            true => self.view.tool(tool).is_some_and(may_pass),
            false => self.view.server.lists_tool(tool),
        }
    }

    fn may_hold(&self, tool: &str) -> bool {
        match self.view.tool(tool) {
            Some(tool) => tool.in_reach() && tool.may_hold,
            None => !self.is_pinned && self.view.server.lists_tool(tool),
        }
    }
}

fn may_pass(tool: &ToolView) -> bool {
    let varies = tool.terms.rules.iter().any(|it| it.rule.when.is_some());
    tool.listed && (varies || (tool.risk, tool.mode) == (Risk::Read, Mode::Allow))
}

/// Those that read the present state.
fn recipes(view: &View) -> impl Iterator<Item = (&String, &Recipe)> {
    let catalogued = view.sources.catalog.into_iter();
    let tools = (view.server.previews.keys()).chain(catalogued.flat_map(|it| it.previews.keys()));
    let recipes = tools.filter_map(|tool| Some((tool, view.recipe(tool)?)));
    recipes.filter(|(_, recipe)| !recipe.read.is_empty())
}

fn unread(survey: &Survey, scene: &str) -> BTreeSet<String> {
    let lost = recipes(&survey.view).filter(|(tool, recipe)| {
        survey.may_hold(tool) && !recipe.read.iter().any(|read| survey.may_read(read))
    });
    let describe = |(tool, recipe): (&String, &Recipe)| {
        format!(
            "{scene}a held `{tool}` gets no preview and no check for a stale state, since `{}` is not an allowed read",
            recipe.read[0]
        )
    };
    lost.map(describe).collect()
}

/// Of the server itself or, if it has none, of the profiles and steps that narrow it.
pub(super) fn faults(survey: &Survey, policy: &Policy, known: &Lock) -> BTreeSet<String> {
    let (server, mut faults) = (&survey.view.server, unread(survey, ""));
    let pins = known.servers.get(&server.name);
    let Some(pins) = pins.filter(|_| faults.is_empty() && recipes(&survey.view).count() > 0) else {
        return faults;
    };
    for profile in policy.profiles() {
        let steps = std::iter::once(None).chain(profile.steps().map(Some));
        let views = steps.filter_map(|step| {
            let scope = Scope {
                workspace: server.workspaces.iter().flatten().next().cloned(),
                profile: Some(profile.name.clone()),
                step: step.map(str::to_owned),
            };
            policy.view(&server.name, pins, Some(pins), &scope)
        });
        let scene = format!("in the profile `{}`, ", profile.name);
        for view in views {
            let is_pinned = true;
            faults.extend(unread(&Survey { view, is_pinned }, &scene));
        }
    }
    faults
}
