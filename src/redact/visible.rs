//! Spells out the characters that could hide something from a reader.

use std::borrow::Cow;
use std::fmt::Write as _;
use std::sync::LazyLock;

use regex::{Captures, Regex};

/// Characters that steer a terminal, change the direction of text, or show as nothing.
static HIDDEN: LazyLock<Regex> = LazyLock::new(|| {
    Regex::new(r"[\p{Other}\p{Default_Ignorable_Code_Point}\p{Separator}\u{2800}--\x20]")
        .expect("the pattern is valid")
});

/// `text` on one line, with every hidden character spelled out.
pub fn visible(text: &str) -> Cow<'_, str> {
    inert(text, &[])
}

/// As [`visible`], but line feeds and tabs keep their meaning.
pub fn visible_lines(text: &str) -> Cow<'_, str> {
    inert(text, &['\n', '\t'])
}

/// Spells out every hidden character but those `kept`. The escapes are JSON's, so that JSON text keeps its value.
pub fn inert<'a>(text: &'a str, kept: &[char]) -> Cow<'a, str> {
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
