//! Tables, JSON arrays, and untrusted text made safe for a terminal.
//!
//! Everything printed here is made inert first, so callers pass text as it is.

use std::borrow::Cow;
use std::fmt::{Display, Write as _};
use std::io::{self, Write as _};
use std::sync::LazyLock;

use regex::{Captures, Regex};
use serde::Serialize;
use unicode_width::UnicodeWidthStr;

use super::{Exit, Outcome};

/// A longer cell overflows its column instead of widening every row.
const WIDEST_COLUMN: usize = 60;

/// Characters that steer a terminal, change the direction of text, or show as nothing.
static HIDDEN: LazyLock<Regex> = LazyLock::new(|| {
    Regex::new(r"[\p{Other}\p{Default_Ignorable_Code_Point}\p{Separator}\u{2800}--\x20]")
        .expect("the pattern is valid")
});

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
        if !self.json {
            return table(headings, items.iter().map(row));
        }
        let mut array = JsonArray::default();
        for item in items {
            array.push(&serde_json::to_string(item)?)?;
        }
        array.finish()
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
    write(&aligned(headings, rows))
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

/// `text` on one line, with every hidden character spelled out.
pub(super) fn visible(text: &str) -> Cow<'_, str> {
    inert(text, &[])
}

/// As [`visible`], but line feeds and tabs keep their meaning.
pub(super) fn visible_lines(text: &str) -> Cow<'_, str> {
    inert(text, &['\n', '\t'])
}

/// Writes `text` unchanged. A reader that has left, as `head` does, is no failure.
pub(super) fn write(text: &str) -> Outcome {
    let mut stdout = io::stdout().lock();
    match stdout.write_all(text.as_bytes()).and(stdout.flush()) {
        Err(error) if error.kind() != io::ErrorKind::BrokenPipe => {
            Err(Exit::Failed(format!("cannot write the output: {error}")))
        }
        _ => Ok(()),
    }
}

/// The escapes are JSON's, so that JSON text keeps its value.
fn inert<'a>(text: &'a str, kept: &[char]) -> Cow<'a, str> {
    if text.bytes().all(|byte| (b' '..=b'~').contains(&byte)) {
        return Cow::Borrowed(text);
    }
    HIDDEN.replace_all(text, |found: &Captures<'_>| match &found[0] {
        hidden if hidden.starts_with(kept) => hidden.to_owned(),
        "\n" => r"\n".to_owned(),
        "\r" => r"\r".to_owned(),
        "\t" => r"\t".to_owned(),
        hidden => hidden.encode_utf16().fold(String::new(), |mut out, unit| {
            let _ = write!(out, r"\u{unit:04x}");
            out
        }),
    })
}

fn aligned<const N: usize>(
    headings: [&str; N],
    rows: impl IntoIterator<Item = [String; N]>,
) -> String {
    let rows: Vec<[String; N]> = std::iter::once(headings.map(str::to_uppercase))
        .chain(rows)
        .map(|row| row.map(|cell| visible(&cell).into_owned()))
        .collect();
    let widths: [usize; N] = std::array::from_fn(|column| {
        let widths = rows.iter().map(|row| row[column].width());
        widths.max().unwrap_or(0).min(WIDEST_COLUMN)
    });
    let mut out = String::new();
    for row in &rows {
        for (cell, width) in row.iter().zip(widths) {
            out.push_str(cell);
            out.push_str(&" ".repeat(width.saturating_sub(cell.width()) + 2));
        }
        out.truncate(out.trim_end_matches(' ').len());
        out.push('\n');
    }
    out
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
        let rows = [["日本", "x\ny"], ["a", ""]].map(|row| row.map(String::from));
        assert_eq!(
            aligned(["id", "note"], rows),
            "ID    NOTE\n日本  x\\ny\na\n"
        );
    }
}
