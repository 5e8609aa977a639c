//! Untrusted text and times, as a page shows them.

use std::fmt::{self, Write};

use askama::filters::{Escaper, Html};

use crate::redact::visible_lines;

/// The escaper of every template: markup stays text, and nothing is invisible.
#[derive(Clone, Copy)]
pub(crate) struct Inert;

impl Escaper for Inert {
    fn write_escaped_str<W: Write>(&self, page: W, text: &str) -> fmt::Result {
        Html.write_escaped_str(page, &visible_lines(text))
    }
}
