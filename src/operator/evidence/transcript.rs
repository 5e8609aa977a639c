//! One run's events in order, with what its proposals held and what came of them.

use serde::{Deserialize, Serialize};

use super::Event;
use super::trail::PAGE_BYTES;
use crate::ledger::{Answer, Entry, Filter, Part, Preview, Status};
use crate::operator::{Operations, Result};
use crate::redact::Redact;
use crate::wire::Json;

const PAGE: usize = 200;

#[derive(Deserialize, utoipa::IntoParams)]
#[into_params(parameter_in = Query)]
pub struct After {
    /// The number of the last event of the page before.
    #[serde(default)]
    pub after: i64,
}

/// What a transcript adds to an allowed edit, and to the events that begin and end a proposal's life.
#[derive(Default, Serialize, Deserialize)]
pub struct Review {
    /// Where the proposal stands now.
    pub status: String,
    pub arguments: Option<Json>,
    pub files: Vec<FileEdit>,
    pub result: Option<Json>,
}

#[derive(Serialize, Deserialize)]
pub struct FileEdit {
    pub path: String,
    /// `None` for a new file.
    pub before: Option<String>,
    pub after: String,
    /// Unified hunks.
    pub diff: String,
}

impl Operations {
    /// The next page of a run's events. An empty one is the end.
    pub async fn transcript(&self, run: &str, after: i64) -> Result<Vec<Entry>> {
        let ledger = &self.office.ledger;
        // A run that does not exist is an error, not an empty transcript.
        ledger.profile_of(run).await?;
        let filter = Filter {
            run: Some(run.to_owned()),
            after,
            ..Filter::default()
        };
        let mut entries = ledger.events(filter).await?;
        let (mut page, mut bytes) = (Vec::new(), 0);
        while page.len() < PAGE
            && bytes < PAGE_BYTES
            && let Some(mut entry) = entries.next().await?
        {
            if let Some(review) = self.review(Event::parse(&entry.json)).await? {
                entry.json.pop();
                entry.json += &format!(r#","review":{}}}"#, serde_json::to_string(&review)?);
            }
            bytes += entry.json.len();
            page.push(entry);
        }
        Ok(page)
    }

    async fn review(&self, event: Event) -> Result<Option<Review>> {
        let ledger = &self.office.ledger;
        if let Some(edit) = event.detail.as_ref().and_then(|detail| detail.get("edit")) {
            let files = serde_json::from_slice(edit.as_bytes())
                .map(files)
                .unwrap_or_default();
            return Ok(Some(Review {
                status: Status::Executed.to_string(),
                files,
                ..Review::default()
            }));
        }
        let ("proposal", Some(step @ ("proposed" | "executed")), Some(id)) =
            (&*event.kind, event.outcome.as_deref(), &event.proposal)
        else {
            return Ok(None);
        };
        let proposal = ledger.proposal(id).await?;
        let mut review = Review {
            status: proposal.state.status.to_string(),
            ..Review::default()
        };
        if step == "executed" {
            review.result =
                (proposal.answer).map(|(Answer::Result(json) | Answer::Error(json))| {
                    json.redact().masked().into_inner()
                });
            return Ok(Some(review));
        }
        review.files = ledger
            .preview(&proposal)
            .await?
            .map(files)
            .unwrap_or_default();
        review.arguments = Some(proposal.call.arguments.redact().masked().into_inner());
        Ok(Some(review))
    }
}

fn files(preview: Preview) -> Vec<FileEdit> {
    let sections = preview.sections();
    let parts = preview.parts.into_iter().zip(sections);
    let edits = parts.filter_map(|(part, section)| match part {
        Part::File {
            path,
            before,
            after,
        } => Some(FileEdit {
            path,
            before,
            after,
            diff: section.text,
        }),
        _ => None,
    });
    edits.collect()
}
