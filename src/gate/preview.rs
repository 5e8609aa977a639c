//! Previews: the present state is read when a call is held, and again just before it runs.

mod compose;
mod read;

use std::sync::Arc;

use super::Gate;
use super::call::Call;
use crate::ledger::{self, Part, Preview, Proposal, Time};
use crate::policy::{Caller, Run, View};
use crate::redact::Redact;
use crate::upstream::{Failure, Link};
use crate::wire::Json;
use read::Present;

/// A small edit of a huge file must not put the whole file on record twice.
const LARGEST_EDIT: usize = 1024 * 1024;

/// A call that is about to be held or sent, and the way to its server.
pub(super) struct Held<'a> {
    pub proposal: Option<&'a str>,
    pub tool: &'a str,
    pub arguments: &'a Json,
    pub caller: &'a Caller,
    pub run: &'a Run,
    pub view: &'a View,
    pub link: &'a Arc<Link>,
}

#[derive(Debug, thiserror::Error)]
pub(super) enum Unchecked {
    #[error("cannot read the present state, to compare it with the preview: {0}")]
    Read(Failure),
    #[error(transparent)]
    Ledger(#[from] ledger::Error),
}

impl Gate {
    /// Stores what the arguments show of a new proposal. The agent does not wait for the read.
    pub(super) async fn start_preview(
        self: &Arc<Self>,
        call: &Call<'_>,
        id: &str,
        link: Arc<Link>,
    ) {
        let Some(view) = call.section.view.clone() else {
            return;
        };
        let tool = call.tool.name.clone();
        let reads = view
            .recipe(&tool)
            .is_some_and(|recipe| !recipe.read.is_empty());
        let first = Preview {
            parts: compose::texts(&view, &tool, call.arguments),
            due: reads.then(|| Time::now() + view.server().timeout),
            ..Preview::default()
        };
        if reads || !first.parts.is_empty() {
            self.offer(id, &first).await;
        }
        if !reads {
            return;
        }
        let (gate, id, arguments) = (self.clone(), id.to_owned(), call.arguments.clone());
        let (caller, run) = (call.visit.caller.clone(), call.run.state());
        self.spawn(async move {
            let held = Held {
                proposal: Some(&id),
                tool: &tool,
                arguments: &arguments,
                caller: &caller,
                run: &run,
                view: &view,
                link: &link,
            };
            let present = gate.read_present(&held).await;
            let present = present.unwrap_or_else(|failure| Present::Unknown(failure.to_string()));
            gate.offer(&id, &compose::preview(&held, present)).await;
        });
    }

    /// For the record: the file that an allowed call is about to change, before and after.
    pub(super) async fn file_edit(
        &self,
        call: &Call<'_>,
        run: &Run,
        link: &Arc<Link>,
    ) -> Option<serde_json::Value> {
        call.view
            .recipe(&call.tool.name)
            .filter(|recipe| !recipe.read.is_empty())?;
        let held = Held {
            proposal: None,
            tool: &call.tool.name,
            arguments: call.arguments,
            caller: &call.visit.caller,
            run,
            view: call.view,
            link,
        };
        let mut preview = compose::preview(&held, self.read_present(&held).await.ok()?);
        preview
            .parts
            .retain(|part| matches!(part, Part::File { .. }));
        let text = Some(Json::of(&preview))
            .filter(|text| !preview.parts.is_empty() && text.as_bytes().len() <= LARGEST_EDIT)?;
        Some(text.redact().masked().tree().to_value())
    }

    async fn offer(&self, id: &str, preview: &Preview) {
        if let Err(error) = self.ledger.offer_preview(id, preview).await {
            tracing::warn!(proposal = id, "cannot store its preview: {error}");
        }
    }

    /// The new preview, if the state is no longer the one that the reviewer was shown.
    pub(super) async fn moved(
        &self,
        approved: &Proposal,
        held: &Held<'_>,
    ) -> Result<Option<Preview>, Unchecked> {
        let Some(shown) = self.ledger.preview(approved).await? else {
            return Ok(None);
        };
        if shown.state.is_some() {
            let present = self.read_present(held).await.map_err(Unchecked::Read)?;
            let moved = present.digest() != shown.state;
            return Ok(moved.then(|| compose::preview(held, present)));
        }
        // Approved before any state was shown, so there is nothing to hold the call to.
        if shown.due.is_some()
            && let Ok(present) = self.read_present(held).await
        {
            let before = compose::preview(held, present);
            self.ledger.keep_preview(approved, &before).await?;
        }
        Ok(None)
    }
}
