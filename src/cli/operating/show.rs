//! `postern show`.

use super::proposals::notes;
use super::{Api, Outcome, age};
use crate::cli::output::{self, Format};
use crate::ledger::Section;
use crate::operator::operations::queue::Shown;
use crate::operator::segment;
use crate::wire::Json;

#[derive(clap::Args)]
pub(in crate::cli) struct Show {
    /// The proposal's id, or the start of it
    id: String,
    #[command(flatten)]
    format: Format,
}

impl Show {
    pub async fn run(self, api: &Api<'_>) -> Outcome {
        let path = format!("/proposals/{}", segment(&self.id));
        let proposal: Shown = api.client().get(&path).await?;
        if self.format.json {
            return output::json(&serde_json::to_string(&proposal)?);
        }
        let notes = notes(&proposal)
            .into_iter()
            .map(|note| ("Note", Some(note)));
        for (label, value) in facts(&proposal).into_iter().chain(notes) {
            if let Some(value) = value.filter(|value| !value.is_empty()) {
                output::line(format!("{label:<12}{value}"))?;
            }
        }
        proposal.sections().iter().try_for_each(preview)?;
        section("Arguments", &proposal.arguments)?;
        if proposal.params.members().next().is_some() {
            section("Other params", &proposal.params)?;
        }
        let answers = [("Result", &proposal.result), ("Error", &proposal.error)];
        answers.iter().try_for_each(|(title, answer)| {
            answer.iter().try_for_each(|answer| section(title, answer))
        })
    }
}

fn facts(proposal: &Shown) -> Vec<(&'static str, Option<String>)> {
    let axes: Vec<_> = proposal.axes.iter().map(|axis| axis.as_str()).collect();
    let created = proposal.created_at;
    let expiry = proposal.expires_at.filter(|_| proposal.status.is_open());
    vec![
        ("Proposal", Some(proposal.id.clone())),
        ("Status", Some(proposal.status.to_string())),
        (
            "Tool",
            Some(format!("{}/{}", proposal.server, proposal.tool)),
        ),
        ("Risk", Some(proposal.risk.to_string())),
        ("Changes", Some(axes.join(", "))),
        ("Held as", Some(proposal.reason.clone())),
        ("Rule", proposal.rule.clone()),
        ("Caller", Some(proposal.caller.clone())),
        ("For", proposal.person.clone()),
        ("Run", Some(proposal.run.clone())),
        ("Profile", proposal.profile.clone()),
        ("Step", proposal.step.clone()),
        ("Policy", proposal.policy.clone()),
        ("Created", Some(format!("{created} ({} ago)", age(created)))),
        ("Expires", expiry.map(|time| time.to_string())),
        ("Digest", Some(proposal.digest.clone())),
        ("Approved by", Some(proposal.approvals.join(", "))),
        ("Closed", proposal.closed_at.map(|time| time.to_string())),
        ("Closed by", proposal.closed_by.clone()),
        ("Summary", proposal.summary.clone()),
    ]
}

fn section(title: &str, json: &Json) -> Outcome {
    output::text(format!("\n{title}\n{}", json.pretty()))
}

/// Each line has a bar before it, so that none can pass for one of Postern's own.
fn preview(section: &Section) -> Outcome {
    output::line("")?;
    output::line(&section.title)?;
    let lines = section.text.split_terminator('\n');
    output::text(lines.map(|line| format!("│ {line}\n")).collect::<String>())
}
