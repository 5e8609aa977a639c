//! Puts markers in the place of what was found.

use std::ops::Range;

use super::escape::Layers;
use super::finder::{Finder, Found};
use crate::wire::Json;

/// `None` if there is nothing to hide.
pub(super) fn text(text: &str, finder: &Finder) -> Option<String> {
    let found = finder.find(text.as_bytes());
    found.first()?;
    let mut output = Output::new(text);
    for Found { range, marker } in found {
        output.replace(range, marker);
    }
    Some(output.finish())
}

/// `None` if there is nothing to hide. Otherwise JSON of the same shape.
pub(super) fn json(json: &Json, finder: &Finder) -> Option<Json> {
    let found = finder.find(json.as_bytes());
    found.first()?;
    let replaced = |salt| within_tokens(json.as_text(), &found, salt);
    let redacted = Json::parse(replaced(None)).or_else(|_| {
        // If the original was strict JSON, two of its keys have become equal. No key can foresee a
        // digest of the whole text.
        let was_strict = Json::parse(json.clone().into_bytes()).is_ok();
        Json::parse_lenient(replaced(was_strict.then(|| blake3::hash(json.as_bytes()))))
    });
    Some(redacted.expect("only the insides of tokens changed"))
}

/// Replaces whole escapes inside strings, and numbers by strings. Punctuation stays.
fn within_tokens(text: &str, mut found: &[Found], salt: Option<blake3::Hash>) -> String {
    let bytes = text.as_bytes();
    let salt = salt.map(|it| it.to_hex());
    let mut output = Output::new(text);
    let mut at = 0;
    while at < bytes.len() && !found.is_empty() {
        if bytes[at] == b'"' {
            at += 1;
            let mut last_start = None;
            while bytes[at] != b'"' {
                let end = end_of_character(bytes, at);
                if let Some(hit) = overlap(&mut found, at..end) {
                    let is_new = last_start.replace(hit.range.start) != Some(hit.range.start);
                    output.replace(at..end, if is_new { hit.marker } else { "" });
                    if let Some(salt) = salt.filter(|_| is_new) {
                        output.replace(end..end, &format!("#{}-{at}", &salt[..16]));
                    }
                }
                at = end;
            }
            at += 1;
        } else {
            let is_scalar = |byte: &&u8| byte.is_ascii_alphanumeric() || b"+-.".contains(byte);
            let end = at + bytes[at..].iter().take_while(is_scalar).count();
            if let Some(hit) = overlap(&mut found, at..end).filter(|_| end > at) {
                output.replace(at..end, &format!("\"{}\"", hit.marker));
            }
            at = end.max(at + 1);
        }
    }
    output.finish()
}

fn end_of_character(string: &[u8], at: usize) -> usize {
    let end = Layers::JSON.read(string, at).map_or(at + 1, |it| it.end);
    // Half of a surrogate pair stands for nothing, yet it is one escape.
    match string[at..].starts_with(br"\u") {
        true => end.max(at + 6),
        false => end,
    }
}

/// The first of `found` that overlaps `range`, dropping those that end before it.
fn overlap<'a, 'b>(found: &mut &'a [Found<'b>], range: Range<usize>) -> Option<&'a Found<'b>> {
    while found.first()?.range.end <= range.start {
        *found = &found[1..];
    }
    found.first().filter(|it| it.range.start < range.end)
}

/// A copy of a text, with replacements made from left to right.
struct Output<'a> {
    source: &'a str,
    copied: usize,
    text: String,
}

impl<'a> Output<'a> {
    fn new(source: &'a str) -> Self {
        Self {
            source,
            copied: 0,
            text: String::with_capacity(source.len()),
        }
    }

    fn replace(&mut self, range: Range<usize>, with: &str) {
        let start = self.source.floor_char_boundary(range.start);
        self.text += &self.source[self.copied..start.max(self.copied)];
        self.text += with;
        self.copied = self.source.ceil_char_boundary(range.end);
    }

    fn finish(self) -> String {
        self.text + &self.source[self.copied..]
    }
}
