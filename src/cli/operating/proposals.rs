//! `postern proposals`.

use std::collections::HashMap;

use super::{Api, Exit, Outcome, age, excerpt};
use crate::cli::output::{self, Format};
use crate::ledger::Status;
use crate::operator::operations::queue::{QueuePage, Shown};
use crate::operator::{Client, Stamp, segment};

#[derive(clap::Args)]
pub(in crate::cli) struct Proposals {
    /// Only those with this status
    #[arg(long, ignore_case = true)]
    status: Option<Status>,
    /// Only those with this text in their id, caller, run, tool or arguments
    #[arg(long, value_name = "TEXT")]
    search: Option<String>,
    /// Follow the queue: a line for each open proposal, and another whenever one changes
    #[arg(long, conflicts_with = "status")]
    watch: bool,
    #[command(flatten)]
    format: Format,
}

impl Proposals {
    pub async fn run(self, api: &Api<'_>) -> Outcome {
        let client = &api.client();
        if self.watch {
            return self.follow(client).await;
        }
        let headings = ["id", "status", "age", "run", "tool", "arguments", "note"];
        let mut listing = self.format.listing(headings);
        let push = |shown: Shown| listing.push(|| serde_json::to_string(&shown), || row(&shown));
        self.each(client, self.status.map_or("", Status::as_str), push)
            .await?;
        listing.finish()
    }

    async fn each(
        &self,
        client: &Client,
        status: &str,
        mut visit: impl FnMut(Shown) -> Outcome,
    ) -> Outcome {
        let search = segment(self.search.as_deref().unwrap_or_default());
        let mut next = Some(String::new());
        while let Some(after) = next.filter(|_| !output::reader_left()) {
            let path =
                format!("/proposals?status={status}&search={search}&after={after}&limit=200");
            let page: QueuePage = client.get(&path).await?;
            page.proposals.into_iter().try_for_each(&mut visit)?;
            next = page.next;
        }
        Ok(())
    }

    async fn follow(&self, client: &Client) -> Outcome {
        let (mut known, mut told) = (Stamp::default(), HashMap::new());
        while !output::reader_left() {
            known = client
                .get(&format!("/changes?stamp={}", segment(&known.stamp)))
                .await?;
            let mut before = std::mem::take(&mut told);
            self.each(client, "pending,executing", |shown| {
                let standing = (shown.status, notes(&shown));
                if before.remove(&shown.id).as_ref() != Some(&standing) {
                    self.tell(&shown)?;
                }
                told.insert(shown.id, standing);
                Ok::<_, Exit>(())
            })
            .await?;
            for id in before.into_keys() {
                self.tell(&client.get(&format!("/proposals/{id}")).await?)?;
            }
        }
        Ok(())
    }

    fn tell(&self, shown: &Shown) -> Outcome {
        match self.format.json {
            true => output::json(&serde_json::to_string(shown)?.replace(['\n', '\r'], " ")),
            false => output::line(row(shown).join("  ").trim_end()),
        }
    }
}

fn row(shown: &Shown) -> [String; 7] {
    [
        shown.id.clone(),
        shown.status.to_string(),
        age(shown.created_at),
        shown.run.clone(),
        format!("{}/{}", shown.server, shown.tool),
        excerpt(shown.arguments.as_text()),
        notes(shown).join("; "),
    ]
}

/// What a reviewer should know before deciding, the gravest first.
pub(super) fn notes(shown: &Shown) -> Vec<String> {
    let pending = shown.status == Status::Pending;
    let (given, needed) = (shown.approvals.len(), shown.approvals_needed);
    let notes = [
        shown
            .outcome_unknown
            .then(|| "OUTCOME UNKNOWN: it may have run".into()),
        shown
            .obstacle
            .as_ref()
            .map(|why| format!("CANNOT RUN: {why}")),
        shown.failure.clone().filter(|_| pending),
        shown
            .is_error
            .then(|| "the server answered with an error".into()),
        shown
            .approved_until
            .map(|_| "approved, about to run".into()),
        (pending && needed > 1).then(|| format!("{given} of {needed} approvals")),
        shown.closed_because.clone(),
        shown.agent_waiting.then(|| "the agent is waiting".into()),
    ];
    notes.into_iter().flatten().collect()
}
