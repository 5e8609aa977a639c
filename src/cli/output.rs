//! Tables, JSON arrays, and untrusted text made safe for a terminal.
//!
//! Everything printed here is made inert first, so callers pass text as it is.

use std::fmt::Display;
use std::io::{self, Write as _};
use std::sync::atomic::{AtomicBool, Ordering};

use serde::Serialize;
use unicode_width::UnicodeWidthStr;

use super::{Exit, Outcome};
use crate::redact::inert;
pub(super) use crate::redact::{visible, visible_lines};

/// A longer cell overflows its column instead of widening every row.
const WIDEST_COLUMN: usize = 60;
const PAGE: usize = 1000;

static READER_LEFT: AtomicBool = AtomicBool::new(false);

/// The `--json` flag of a listing command.
#[derive(clap::Args, Clone, Copy)]
pub(super) struct Format {
    /// Print JSON instead of text
    #[arg(long, env = "POSTERN_JSON", value_parser = clap::builder::FalseyValueParser::new())]
    pub json: bool,
}

impl Format {
    /// Prints `items` as one JSON array, or as a table with a `row` for each.
    pub fn list<T: Serialize, const N: usize>(
        self,
        items: &[T],
        headings: [&str; N],
        row: impl Fn(&T) -> [String; N],
    ) -> Outcome {
        let mut listing = self.listing(headings);
        for item in items {
            listing.push(|| serde_json::to_string(item), || row(item))?;
        }
        listing.finish()
    }

    /// As [`Format::list`], for more items than should be in memory at once.
    pub fn listing<const N: usize>(self, headings: [&str; N]) -> Listing<N> {
        match self.json {
            true => Listing::Json(JsonArray::default()),
            false => Listing::Table(Table::new(headings)),
        }
    }
}

pub(super) enum Listing<const N: usize> {
    Json(JsonArray),
    Table(Table<N>),
}

impl<const N: usize> Listing<N> {
    pub fn push<J: AsRef<str>>(
        &mut self,
        json: impl FnOnce() -> serde_json::Result<J>,
        row: impl FnOnce() -> [String; N],
    ) -> Outcome {
        match self {
            Self::Json(array) => array.push(json()?.as_ref()),
            Self::Table(table) => table.push(row()),
        }
    }

    pub fn finish(self) -> Outcome {
        match self {
            Self::Json(array) => array.finish(),
            Self::Table(mut table) => write(&table.take()),
        }
    }
}

/// Prints one JSON array, an element a line, without holding it in memory.
#[derive(Default)]
pub(super) struct JsonArray {
    started: bool,
}

impl JsonArray {
    /// `element` is JSON text. Its numbers are printed as they are written.
    pub fn push(&mut self, element: &str) -> Outcome {
        let before = if self.started { ",\n" } else { "[\n" };
        self.started = true;
        write(&format!("{before}{}", inert(element, &['\n', '\r', '\t'])))
    }

    pub fn finish(self) -> Outcome {
        write(if self.started { "\n]\n" } else { "[]\n" })
    }
}

/// Prints one JSON value, given as text. Hidden characters become escapes of the same value.
pub(super) fn json(value: &str) -> Outcome {
    write(&format!("{}\n", inert(value, &['\n', '\r', '\t'])))
}

/// Prints aligned columns. Nothing is cut short.
pub(super) fn table<const N: usize>(
    headings: [&str; N],
    rows: impl IntoIterator<Item = [String; N]>,
) -> Outcome {
    let mut table = Table::new(headings);
    rows.into_iter().try_for_each(|row| table.push(row))?;
    write(&table.take())
}

/// Prints exactly one line, whatever the text holds.
pub(super) fn line(text: impl Display) -> Outcome {
    write(&format!("{}\n", visible(&text.to_string())))
}

/// Prints text that may have several lines, and ends the last.
pub(super) fn text(text: impl Display) -> Outcome {
    let text = text.to_string();
    let text = text.strip_suffix('\n').unwrap_or(&text);
    write(&format!("{}\n", visible_lines(text)))
}

/// Writes `text` unchanged. A reader that has left, as `head` does, is no failure.
pub(super) fn write(text: &str) -> Outcome {
    let mut stdout = io::stdout().lock();
    match stdout.write_all(text.as_bytes()).and(stdout.flush()) {
        Err(error) if error.kind() == io::ErrorKind::BrokenPipe => {
            READER_LEFT.store(true, Ordering::Relaxed);
            Ok(())
        }
        written => {
            written.map_err(|error| Exit::Failed(format!("cannot write the output: {error}")))
        }
    }
}

/// Whether a long listing may as well stop.
pub(super) fn reader_left() -> bool {
    READER_LEFT.load(Ordering::Relaxed)
}

/// Prints one line on stderr, apart from the command's output.
pub(super) fn remark(text: impl Display) {
    let _ = writeln!(io::stderr(), "{}", visible(&text.to_string()));
}

/// Rows that are aligned and printed a page at a time.
pub(super) struct Table<const N: usize> {
    rows: Vec<[String; N]>,
    widths: [usize; N],
}

impl<const N: usize> Table<N> {
    fn new(headings: [&str; N]) -> Self {
        Self {
            rows: vec![headings.map(str::to_uppercase)],
            widths: headings.map(str::width),
        }
    }

    fn push(&mut self, row: [String; N]) -> Outcome {
        let row = row.map(|cell| visible(&cell).into_owned());
        for (width, cell) in self.widths.iter_mut().zip(&row) {
            *width = cell.width().min(WIDEST_COLUMN).max(*width);
        }
        self.rows.push(row);
        match self.rows.len() {
            PAGE => write(&self.take()),
            _ => Ok(()),
        }
    }

    fn take(&mut self) -> String {
        let mut out = String::new();
        for row in self.rows.drain(..) {
            for (cell, width) in row.iter().zip(self.widths) {
                out.push_str(cell);
                out.push_str(&" ".repeat(width.saturating_sub(cell.width()) + 2));
            }
            out.truncate(out.trim_end_matches(' ').len());
            out.push('\n');
        }
        out
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn hidden_characters_are_spelled_out() {
        assert_eq!(
            visible("a\x1b[2J\r\n\u{9b}\u{202e}\u{200b}\u{e0041} é 日本"),
            r"a\u001b[2J\r\n\u009b\u202e\u200b\udb40\udc41 é 日本"
        );
        assert_eq!(visible_lines("a\n\tb\r"), "a\n\tb\\r");
    }

    #[test]
    fn json_keeps_its_value() {
        let value = "\u{7f}\u{202e}\u{e0041}\\\u{a0}\n";
        let text = serde_json::to_string(value).unwrap();
        let shown = visible(&text);
        assert!(shown.is_ascii());
        assert_eq!(serde_json::from_str::<String>(&shown).unwrap(), value);
    }

    #[test]
    fn columns_align_by_display_width() {
        let mut table = Table::new(["id", "note"]);
        for row in [["日本", "x\ny"], ["a", ""]] {
            assert!(table.push(row.map(String::from)).is_ok());
        }
        assert_eq!(table.take(), "ID    NOTE\n日本  x\\ny\na\n");
    }
}
