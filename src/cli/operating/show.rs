//! `postern show`.

use super::outlook::Outlook;
use super::proposals::Shown;
use super::{Outcome, Places, age, preview};
use crate::cli::output::{self, Format};
use crate::ledger::{Answer, Operator, Proposal};
use crate::policy::Source;
use crate::wire::{Json, Object};

#[derive(clap::Args)]
pub(in crate::cli) struct Show {
    /// The proposal's id, or the start of it
    id: String,
    #[command(flatten)]
    format: Format,
}

impl Show {
    pub async fn run(self, ledger: &Operator, places: &Places) -> Outcome {
        let (proposal, preview) = preview::settled(ledger, &self.id).await?;
        let shown = Shown::of(&proposal, &mut Outlook::new(ledger, places)?).await?;
        if self.format.json {
            let shown = Object::of(Json::of(&shown)).unwrap_or_default();
            let sections = preview.map(|preview| preview.sections());
            return output::json(shown.with("preview", &Json::of(&sections)).json().as_text());
        }
        let notes = shown.notes().into_iter().map(|note| ("Note", Some(note)));
        for (label, value) in facts(&proposal).into_iter().chain(notes) {
            if let Some(value) = value.filter(|value| !value.is_empty()) {
                output::line(format!("{label:<12}{value}"))?;
            }
        }
        preview.iter().try_for_each(preview::print)?;
        section("Arguments", &proposal.call.arguments)?;
        if proposal.call.params.members().next().is_some() {
            section("Other params", &proposal.call.params)?;
        }
        match &proposal.answer {
            Some(Answer::Result(result)) => section("Result", result),
            Some(Answer::Error(error)) => section("Error", error),
            None => Ok(()),
        }
    }
}

fn facts(proposal: &Proposal) -> Vec<(&'static str, Option<String>)> {
    let (state, terms) = (&proposal.state, &proposal.call.terms);
    let source = Source::from_origin(&proposal.origin);
    let axes: Vec<_> = terms.axes.iter().map(|axis| axis.as_str()).collect();
    let created = proposal.created_at;
    let expiry = state.expires_at.filter(|_| state.status.is_open());
    vec![
        ("Proposal", Some(proposal.id.clone())),
        ("Status", Some(state.status.to_string())),
        (
            "Tool",
            Some(format!("{}/{}", proposal.server, proposal.tool)),
        ),
        ("Risk", Some(terms.risk.to_string())),
        ("Changes", Some(axes.join(", "))),
        ("Held as", Some(terms.reason.clone())),
        ("Rule", terms.rule.clone()),
        ("Caller", Some(terms.caller.name.clone())),
        ("For", terms.caller.person.clone()),
        ("Run", Some(proposal.run.clone())),
        ("Profile", terms.profile.clone()),
        ("Step", terms.step.clone()),
        ("Policy", source.map(|source| source.to_string())),
        ("Created", Some(format!("{created} ({} ago)", age(created)))),
        ("Expires", expiry.map(|time| time.to_string())),
        ("Digest", Some(proposal.digest.clone())),
        ("Approved by", Some(state.approvals.join(", "))),
        ("Closed", state.closed_at.map(|time| time.to_string())),
        ("Closed by", state.closed_by.clone()),
        ("Summary", state.summary.clone()),
    ]
}

fn section(title: &str, json: &Json) -> Outcome {
    output::text(format!("\n{title}\n{}", json.pretty()))
}
