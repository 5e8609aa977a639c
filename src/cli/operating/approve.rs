//! `postern approve`: records an approval, sees that the call is run, and prints its outcome.

use std::num::NonZeroU32;

use super::{Api, Exit, Outcome, Reviewer};
use crate::cli::output::{self, Format};
use crate::operator::operations::decide::{Assent, Decided, Similar};
use crate::operator::operations::queue::Shown;
use crate::operator::segment;

#[derive(clap::Args)]
pub(in crate::cli) struct Approve {
    /// The proposal's id, or enough of its start
    id: String,
    /// Run it although an earlier attempt may have acted
    #[arg(long)]
    again: bool,
    /// Refuse unless the proposal has this digest, as `show` prints it
    #[arg(long, value_name = "DIGEST")]
    digest: Option<String>,
    /// Also allow more calls of this tool in this run (on a stateful server, any write), without a prompt each
    #[arg(long)]
    similar: bool,
    /// How long similar calls are allowed
    #[arg(
        long = "for",
        requires = "similar",
        value_name = "DURATION",
        default_value = "30m"
    )]
    lasts: String,
    /// How many similar calls are allowed
    #[arg(long, requires = "similar", value_name = "N", default_value = "50")]
    count: NonZeroU32,
    #[command(flatten)]
    reviewer: Reviewer,
    #[command(flatten)]
    format: Format,
}

impl Approve {
    pub async fn run(self, api: &Api<'_>) -> Outcome {
        let client = api.acting(&self.reviewer);
        let shown: Shown = client
            .get(&format!("/proposals/{}", segment(&self.id)))
            .await?;
        let assent = Assent {
            digest: self.digest.unwrap_or(shown.digest),
            again: self.again,
            attempts: None,
            similar: self.similar.then_some(Similar {
                lasts: Some(self.lasts),
                count: Some(self.count),
            }),
        };
        let path = format!("/proposals/{}/approve", shown.id);
        let Decided {
            ok,
            mut message,
            proposal,
            grant,
        } = client.post(&path, &assent).await?;
        match grant {
            Some(grant) => output::remark(format!(
                "Grant {} allows {} more calls of {}{} in this run, until {}.",
                grant.id,
                grant.covers.count,
                grant.covers.tools.join(", "),
                grant
                    .covers
                    .when
                    .map(|when| format!(" where {when}"))
                    .unwrap_or_default(),
                grant.expires_at
            )),
            None if self.similar => output::remark("No grant was left."),
            None => {}
        }
        if self.format.json {
            output::json(&serde_json::to_string(&proposal)?)?;
        } else if ok {
            output::text(&message)?;
        }
        if proposal.outcome_unknown {
            message += " To do so, pass --again.";
        }
        ok.then_some(()).ok_or(Exit::Failed(message))
    }
}
