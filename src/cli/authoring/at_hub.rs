//! `postern tools`, `tools diff` and `tools accept` with `--hub`: of the tools that each server
//! last listed there.

use url::form_urlencoded;

use super::count;
use super::review::{Subject, print, print_for_review};
use crate::cli::operating::Api;
use crate::cli::output::{self, Format};
use crate::cli::{Exit, Outcome, Places};
use crate::operator::operations::tools::{Acceptable, Permission, ToolChange};
use crate::operator::{Client, segment};
use crate::policy::Scope;

pub async fn list(scope: Scope, format: &Format, places: &Places) -> Outcome {
    let named = [
        ("profile", scope.profile),
        ("step", scope.step),
        ("workspace", scope.workspace),
    ];
    let given = named
        .into_iter()
        .filter_map(|(key, value)| Some((key, value?)));
    let query = form_urlencoded::Serializer::new(String::new())
        .extend_pairs(given)
        .finish();
    let hub = Api::open(places).await?.client();
    let tools: Vec<Permission> = hub.get(&format!("/tools?{query}")).await?;
    format.list(&tools, super::tools::HEADINGS, |tool| {
        [
            tool.server.clone(),
            tool.name.clone(),
            tool.risk.to_string(),
            tool.mode.to_string(),
            tool.reason.clone(),
        ]
    })
}

pub async fn diff(subject: Option<Subject<'_>>, format: &Format, places: &Places) -> Outcome {
    let changes = changes(&Api::open(places).await?.client(), subject).await?;
    match &changes[..] {
        _ if format.json => format.list(&changes, [], |_| []),
        [] => output::line("Nothing has changed."),
        changes => print_for_review(changes),
    }
}

pub async fn accept(subject: Subject<'_>, mut digests: Vec<String>, places: &Places) -> Outcome {
    let hub = Api::open(places).await?.client();
    let changes = changes(&hub, Some(subject)).await?;
    let first = changes
        .first()
        .ok_or_else(|| Exit::Failed("nothing there has changed".into()))?;
    if digests.is_empty() {
        digests.extend(changes.iter().map(|change| change.digest.clone()));
    }
    let seen = Acceptable {
        policy: Some(first.policy.clone()),
        tool: subject.tool.map(str::to_owned),
        digests,
    };
    let accepted: Vec<ToolChange> = hub
        .post(
            &format!("/servers/{}/accept", segment(subject.server)),
            &seen,
        )
        .await?;
    accepted.iter().try_for_each(print)?;
    output::line(format_args!(
        "Accepted {}.",
        count(accepted.len(), "change")
    ))
}

async fn changes(hub: &Client, subject: Option<Subject<'_>>) -> Result<Vec<ToolChange>, Exit> {
    let mut changes: Vec<ToolChange> = hub.get("/tools/changes").await?;
    changes.retain(|change| {
        subject.is_none_or(|subject| subject.names(&change.server, change.tool.as_deref()))
    });
    Ok(changes)
}
