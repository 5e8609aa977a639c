//! Servers, what their tools are allowed, and the tools that have changed.

use std::sync::Arc;

use askama::Template;
use axum::extract::Query;
use serde::Deserialize;

use super::{Frame, Page, render, text};
use crate::operator::operations::servers::PolicyState;
use crate::operator::operations::tools::{Permission, ToolChange, Viewpoint};
use crate::operator::{Error, Operations};
use crate::policy::{Mode, Policy, catalog};
use crate::wire::Json;

#[derive(Template)]
#[template(path = "servers.html")]
struct Servers {
    frame: Frame,
    policies: Vec<PolicyState>,
    catalog: Vec<&'static catalog::Entry>,
}

pub(super) async fn servers(frame: Frame, operations: Operations) -> Page {
    render(&Servers {
        frame,
        policies: operations.policy_states().await?,
        catalog: catalog::names().filter_map(catalog::entry).collect(),
    })
}

#[derive(Default, Deserialize)]
#[serde(default)]
pub(super) struct Choice {
    policy: String,
    profile: String,
    step: String,
    workspace: String,
}

#[derive(Template)]
#[template(path = "permissions.html")]
struct Permissions {
    frame: Frame,
    choice: Choice,
    policies: Vec<PolicyState>,
    policy: Option<Arc<Policy>>,
    steps: Vec<String>,
    tools: Vec<Permission>,
}

impl Permissions {
    fn by_server(&self) -> impl Iterator<Item = &[Permission]> {
        self.tools.chunk_by(|a, b| a.server == b.server)
    }

    /// A rule that gives the tool the other mode that is usually wanted.
    fn recipe(tool: &Permission) -> String {
        let mode = match tool.mode {
            Mode::RequireApproval => Mode::Allow,
            Mode::Allow | Mode::Deny => Mode::RequireApproval,
        };
        let name = Json::of(&format!("{}/{}", tool.server, tool.name));
        format!("rules:\n  - tools: [{name}]\n    mode: {mode}")
    }
}

pub(super) async fn permissions(
    frame: Frame,
    operations: Operations,
    Query(mut choice): Query<Choice>,
) -> Page {
    let given = |text: &String| Some(text.clone()).filter(|text| !text.is_empty());
    let policies = operations.policy_states().await?;
    let (mut steps, mut tools) = (Vec::new(), Vec::new());
    let policy = match operations.chosen(given(&choice.policy).as_deref()).await {
        Ok(policy) => Some(policy),
        Err(Error::NotFound(_) | Error::Invalid(_)) => None,
        Err(error) => return Err(error),
    };
    if let Some(policy) = &policy {
        let profile = policy.profile(given(&choice.profile).as_deref());
        let profile = profile.unwrap_or_else(|_| policy.profiles().next());
        choice.profile = profile
            .map(|profile| profile.name.clone())
            .unwrap_or_default();
        steps.extend(
            profile
                .iter()
                .flat_map(|profile| profile.steps())
                .map(str::to_owned),
        );
        let viewpoint = Viewpoint {
            policy: given(&choice.policy),
            profile: given(&choice.profile),
            step: given(&choice.step).filter(|step| steps.contains(step)),
            workspace: given(&choice.workspace),
        };
        tools = operations.permissions(viewpoint).await?;
    }
    render(&Permissions {
        frame,
        choice,
        policies,
        policy,
        steps,
        tools,
    })
}

#[derive(Template)]
#[template(path = "changes.html")]
struct Changes {
    frame: Frame,
    changes: Vec<ToolChange>,
}

impl Changes {
    fn by_server(&self) -> impl Iterator<Item = &[ToolChange]> {
        (self.changes).chunk_by(|a, b| (&a.policy, &a.server) == (&b.policy, &b.server))
    }

    fn digests(changes: &[ToolChange]) -> String {
        Vec::from_iter(changes.iter().map(|change| &*change.digest)).join(",")
    }
}

pub(super) async fn changes(frame: Frame, operations: Operations) -> Page {
    let changes = operations.tool_changes().await?;
    render(&Changes { frame, changes })
}
