//! A message in words for people. What came from outside is made inert, and a cut is announced.

use std::fmt::Write as _;

use super::message::{Item, Message};
use crate::ledger::Status;
use crate::policy::notify::Occasion;
use crate::redact::visible;

/// With the lengths below, in bytes as sent, this many notices fit in any chat's message, or half as
/// many with their arguments. The tightest bound is one that Slack does not document: it refuses
/// blocks of about 13,000 characters in all (slackapi/bolt-js#2509).
pub(super) const NOTICES_IN_A_MESSAGE: u32 = 8;
const NAME: usize = 130;
const DETAIL: usize = 550;
const ARGUMENTS: usize = 1000;

pub(super) struct Prose {
    /// Postern's own words alone.
    pub headline: String,
    /// Whose run it is.
    pub byline: Option<String>,
    pub entries: Vec<Entry>,
}

pub(super) struct Entry {
    pub sentence: String,
    pub arguments: Option<String>,
    /// Where to act on it, if a console is known.
    pub url: Option<String>,
    /// How to act on it in a terminal.
    pub command: String,
}

impl Prose {
    pub fn of(message: &Message) -> Self {
        let call = message.notices.iter().find_map(|item| item.call.as_ref());
        let byline = call.map(|call| {
            let parts = [
                ("Run", Some(&call.run)),
                ("caller", Some(&call.caller)),
                ("for", call.person.as_ref()),
                ("workspace", call.workspace.as_ref()),
            ];
            let named = |(label, name): (_, Option<&String>)| {
                Some(format!("{label} {}", inert(name?, NAME)))
            };
            let parts: Vec<_> = parts.into_iter().filter_map(named).collect();
            parts.join(", ")
        });
        Self {
            headline: headline(&message.notices),
            byline,
            entries: message.notices.iter().map(Entry::of).collect(),
        }
    }
}

fn headline(items: &[Item]) -> String {
    let count = |event| items.iter().filter(|item| item.event == event).count();
    let waiting = (items.iter().filter(|item| item.event == Occasion::Proposal))
        .filter(|item| settled(item).is_none())
        .count();
    let decided = count(Occasion::Proposal) - waiting;
    let [failures, blocks, changes] =
        [Occasion::Failure, Occasion::Block, Occasion::Change].map(count);
    let counts = [
        (
            waiting,
            "call waits for approval",
            "calls wait for approval",
        ),
        (decided, "call was held", "calls were held"),
        (failures, "approval failed", "approvals failed"),
        (blocks, "block was raised", "blocks were raised"),
        (changes, "definition changed", "definitions changed"),
    ];
    let phrase = |(count, one, many)| match count {
        0 => None,
        1 => Some(format!("1 {one}")),
        _ => Some(format!("{count} {many}")),
    };
    let phrases: Vec<_> = counts.into_iter().filter_map(phrase).collect();
    let is_reminder = |item: &Item| item.call.as_ref().is_some_and(|call| call.reminder);
    match items.iter().all(is_reminder) {
        true => format!("Postern reminder: {}", phrases.join(", ")),
        false => format!("Postern: {}", phrases.join(", ")),
    }
}

/// What became of its proposal, if that no longer waits.
fn settled(item: &Item) -> Option<Status> {
    Some(item.call.as_ref()?.status).filter(|status| *status != Status::Pending)
}

impl Entry {
    fn of(item: &Item) -> Self {
        let server = inert(&item.server, NAME);
        let tool = match &item.tool {
            Some(tool) => format!("{server}/{}", inert(tool, NAME)),
            None => format!("The text of {server}'s instructions"),
        };
        let detail = inert(item.detail.as_deref().unwrap_or_default(), DETAIL);
        let mut sentence = match (item.event, &item.call) {
            (Occasion::Proposal, Some(call)) => format!("{tool} is held (risk: {}).", call.risk),
            (Occasion::Failure, Some(call)) if call.outcome_unknown => {
                format!("{tool} MAY HAVE RUN; check before running it again. {detail}")
            }
            (Occasion::Failure, _) => format!("{tool} was approved but did not run. {detail}"),
            (Occasion::Block, _) => format!("{tool} has paused its run, with a block on {detail}."),
            _ => format!("{tool} was {detail} since it was last reviewed."),
        };
        if let Some(status) = settled(item) {
            let _ = write!(sentence, " The proposal is now {status}.");
        }
        let too_long = |bytes| format!("[arguments left out: {bytes} bytes]");
        Self {
            sentence,
            arguments: (item.arguments.as_ref())
                .map(|arguments| inert(arguments.as_text(), ARGUMENTS))
                .or(item.omitted_bytes.map(too_long)),
            url: item.url.clone(),
            command: match &item.call {
                Some(call) => format!("postern show {}", call.proposal),
                None => "postern tools diff".to_owned(),
            },
        }
    }
}

/// `text` on one line, in about `room` bytes of any destination's encoding.
///
/// It is only ever put where no markup is read. Even so, whatever starts a tag, a mention, a link
/// or a card's function is spelled as a JSON escape, since flows and clients look for those in
/// plain text too.
fn inert(text: &str, room: usize) -> String {
    let head = &text[..text.floor_char_boundary(room)];
    let spelled = visible(head);
    let mut shown = String::new();
    let mut used = 0;
    let mut is_whole = head.len() == text.len();
    for (at, character) in spelled.char_indices() {
        let (before, after) = (&spelled[..at], &spelled[at + character.len_utf8()..]);
        let is_live = match character {
            '<' => !after.starts_with([' ', '=', '>']),
            '@' => !before.ends_with(char::is_alphanumeric),
            '(' => before.ends_with(']'),
            '{' => before.ends_with('{'),
            '.' => (before.as_bytes().last_chunk::<3>())
                .is_some_and(|last| last.eq_ignore_ascii_case(b"www")),
            _ => false,
        };
        let start = shown.len();
        match character {
            _ if is_live => drop(write!(shown, r"\u{:04x}", u32::from(character))),
            '/' if before.ends_with(':') || before.ends_with(":/") => shown.push_str(r"\/"),
            _ => shown.push(character),
        }
        used += shown[start..].bytes().map(encoded_length).sum::<usize>();
        if used > room {
            shown.truncate(start);
            is_whole = false;
            break;
        }
    }
    if !is_whole {
        let _ = write!(shown, "… [cut short: {} bytes in all]", text.len());
    }
    shown
}

fn encoded_length(byte: u8) -> usize {
    match byte {
        b'&' | b'<' | b'>' => "&amp;".len(),
        b'"' | b'\\' => 2,
        _ => 1,
    }
}

/// The three entities that both Slack and a Linux desktop decode.
pub(super) fn escape_entities(text: &str) -> String {
    (text.replace('&', "&amp;").replace('<', "&lt;")).replace('>', "&gt;")
}
