//! What one delivery says. Every text in it has been redacted and masked.

use serde::Serialize;

use crate::gate::Gate;
use crate::ledger::{Delivery, Error, Letter, Outbox, Status, Time};
use crate::policy::Risk;
use crate::policy::notify::{Channel, Destination, Occasion};
use crate::redact::Redact;
use crate::wire::Json;

/// Anything longer is for the console to show.
const LONGEST_ARGUMENTS: usize = 16 * 1024;

pub(super) struct Message {
    pub id: String,
    /// All of one run, or of one server's changes.
    pub notices: Vec<Item>,
}

/// A webhook is sent these fields as they are.
#[derive(Serialize)]
pub(super) struct Item {
    pub event: Occasion,
    pub time: Time,
    pub server: String,
    pub tool: Option<String>,
    pub detail: Option<String>,
    pub url: Option<String>,
    #[serde(flatten)]
    pub call: Option<Call>,
    #[serde(skip_serializing_if = "Option::is_none")]
    pub arguments: Option<Json>,
    /// The size of arguments that were asked for, and are too long to carry.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub omitted_bytes: Option<usize>,
}

#[derive(Serialize)]
pub(super) struct Call {
    pub proposal: String,
    pub status: Status,
    pub risk: Risk,
    pub run: String,
    pub caller: String,
    pub person: Option<String>,
    pub workspace: Option<String>,
    pub outcome_unknown: bool,
    pub reminder: bool,
}

impl Message {
    pub async fn compose(
        gate: &Gate,
        channel: &Channel,
        outbox: &Outbox,
        delivery: &Delivery,
    ) -> Result<Self, Error> {
        let mut notices = Vec::new();
        for letter in &delivery.letters {
            // A channel keeps a history. A reminder or a pop-up is only of use while someone must act.
            let is_a_prompt = letter.is_reminder || channel.destination == Destination::Desktop;
            if is_a_prompt && letter.status.is_some_and(|it| it != Status::Pending) {
                continue;
            }
            let mut item = Item::new(gate, letter);
            if let Some(call) = &item.call
                && channel.arguments
            {
                let arguments = outbox.arguments(&call.proposal).await?;
                match arguments.as_bytes().len() {
                    ..=LONGEST_ARGUMENTS => {
                        item.arguments = Some(arguments.redact().masked().into_inner());
                    }
                    bytes => item.omitted_bytes = Some(bytes),
                }
            }
            notices.push(item);
        }
        let id = format!("msg_{}", delivery.id);
        Ok(Self { id, notices })
    }
}

impl Item {
    fn new(gate: &Gate, letter: &Letter) -> Self {
        let notice = &letter.notice;
        let call = notice.call.as_ref().zip(letter.status);
        Self {
            event: notice.occasion,
            time: letter.queued_at,
            server: clean(&notice.server),
            tool: notice.tool.as_deref().map(clean),
            detail: notice.detail.as_deref().map(clean),
            url: match &notice.call {
                Some(call) => gate.link_to(&call.proposal),
                None => gate.console().map(|console| console + "/changes"),
            },
            call: call.map(|(call, status)| Call {
                proposal: call.proposal.clone(),
                status,
                risk: call.risk,
                run: clean(&call.run),
                caller: clean(&call.caller.name),
                person: call.caller.person.as_deref().map(clean),
                workspace: call.caller.workspace.as_deref().map(clean),
                outcome_unknown: call.outcome_unknown,
                reminder: letter.is_reminder,
            }),
            arguments: None,
            omitted_bytes: None,
        }
    }
}

fn clean(text: &str) -> String {
    text.to_owned().redact().masked().into_inner()
}
