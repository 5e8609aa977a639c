//! Untrusted text, as a page shows it.

use std::fmt::{self, Write};

use askama::filters::{Escaper, Html, Safe};

use crate::redact::visible_lines;
use crate::wire::Json;

const EXCERPT: usize = 90;

/// The escaper of every template: markup stays text, and nothing is invisible.
#[derive(Clone, Copy)]
pub(crate) struct Inert;

impl Escaper for Inert {
    fn write_escaped_str<W: Write>(&self, page: W, text: &str) -> fmt::Result {
        Html.write_escaped_str(page, &visible_lines(text))
    }
}

/// As [`Inert`], with each hidden character marked, so that it differs from text which spells one.
pub(super) fn marked(text: &str) -> Safe<String> {
    let mut page = String::with_capacity(text.len());
    for c in text.chars() {
        let mut bytes = [0; 4];
        let (own, plain) = (
            &*c.encode_utf8(&mut bytes),
            c.is_ascii_graphic() || c == ' ',
        );
        let _ = match (!plain).then(|| visible_lines(own)) {
            Some(spelled) if spelled != own => write!(page, "<mark>{spelled}</mark>"),
            _ => Html.write_escaped_char(&mut page, c),
        };
    }
    Safe(page)
}

/// The start of some text, which says so if there is more.
pub(super) fn excerpt(text: &str) -> String {
    match text.char_indices().nth(EXCERPT) {
        Some((end, _)) => format!("{}… ({} bytes in all)", &text[..end], text.len()),
        None => text.to_owned(),
    }
}

/// One argument, for reading.
pub(super) struct Field {
    pub name: String,
    pub text: String,
    /// Whether `text` is JSON, and not the contents of a string.
    pub literal: bool,
    /// Whether a diff stands for it.
    pub folded: bool,
}

pub(super) fn fields(object: &Json) -> Vec<Field> {
    let field = |name: String, value: &Json| {
        // Quotes show where a string ends, if its ends cannot be seen.
        let bare = |text: &str| !text.trim().is_empty() && text.trim_matches([' ', '\t']) == text;
        let text = value.as_str().filter(|text| bare(text));
        Field {
            name,
            literal: text.is_none(),
            folded: false,
            text: text.map_or_else(|| value.pretty(), String::from),
        }
    };
    match object.is_object() {
        true => (object
            .members()
            .map(|(name, value)| field(name.into(), &value)))
        .collect(),
        false => vec![field("arguments".into(), object)],
    }
}

/// A unified diff, a line an element.
pub(super) fn diff(unified: &str) -> Safe<String> {
    let mut page = String::from(r#"<div class="diff">"#);
    // Not `lines`, which would drop a carriage return.
    for line in unified.split_terminator('\n') {
        let (open, close, text) = match line.split_at_checked(1) {
            Some(("+", text)) => ("<ins>", "</ins>", text),
            Some(("-", text)) => ("<del>", "</del>", text),
            Some((" ", text)) => ("<div>", "</div>", text),
            _ => (r#"<div class="hunk">"#, "</div>", line),
        };
        page.extend([open, &marked(text).0, close]);
    }
    Safe(page + "</div>")
}

/// How many lines of a unified diff begin with `sign`.
pub(super) fn changed_lines(unified: &str, sign: &str) -> usize {
    unified
        .lines()
        .filter(|line| line.starts_with(sign))
        .count()
}
