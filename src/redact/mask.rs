//! Masks what only looks like a secret. This is a guess, so it is for records and notices, and
//! never for what an agent, a server or an approver is given.

use std::borrow::Cow;
use std::ops::Range;
use std::sync::LazyLock;

use regex::bytes::Regex;

use super::{MARKER, Redacted};
use crate::wire::Json;

const MASK: &[u8] = b"[MASKED]";
const PEM: &str = "PRIVATE KEY-----";

/// How well-known tokens begin, and the fewest characters that follow.
const SHAPES: [(&[&str], usize); 7] = [
    (&["ghp_", "gho_", "ghu_", "ghs_", "ghr_", "github_pat_"], 30),
    (&["xoxb-", "xoxp-", "xapp-", "glpat-", "hvs.", "hvb."], 20),
    (&["sk_live_", "rk_live_", "sk_test_", "whsec_"], 20),
    (&["sk-", "npm_", "pypi-", "lin_api_", "sbp_", "AIza"], 32),
    (&["AKIA", "ASIA"], 16),
    (&["eyJ"], 40),
    (&[PEM], 0),
];

/// How the names of secret arguments end, in lower case and without punctuation.
const SECRET_NAMES: [&str; 13] = [
    "password",
    "passwd",
    "passphrase",
    "secret",
    "token",
    "apikey",
    "accesskey",
    "privatekey",
    "secretkey",
    "authorization",
    "cookie",
    "credential",
    "credentials",
];

/// Tokens that only mark a place in a listing.
const CURSORS: [&str; 4] = ["pagetoken", "nexttoken", "continuationtoken", "synctoken"];

/// Masks well-known token shapes in text or JSON, which may be cut short. JSON stays valid.
pub fn mask_shapes(text: &[u8]) -> Cow<'_, [u8]> {
    replace(text, shapes(text))
}

/// Also masks the strings of members with names such as `password`, at any depth.
pub fn mask_arguments(json: &[u8]) -> Cow<'_, [u8]> {
    let mut ranges = shapes(json);
    ranges.extend(named_secrets(json));
    ranges.sort_by_key(|range| range.start);
    replace(json, ranges)
}

/// The strings that [`mask_arguments`] would mask for their names.
pub(super) fn secret_members(json: &str) -> impl Iterator<Item = String> {
    named_secrets(json.as_bytes())
        .filter_map(|inside| serde_json::from_str(json.get(inside.start - 1..=inside.end)?).ok())
}

impl Redacted<Json> {
    /// Arguments as a notice may show them.
    pub fn masked(&self) -> Self {
        let masked = Json::parse_lenient(mask_arguments(self.as_bytes()).into_owned());
        Self(masked.expect("only the insides of strings changed"))
    }
}

impl Redacted<String> {
    /// Text as a notice may show it.
    pub fn masked(&self) -> Self {
        Self(String::from_utf8_lossy(&mask_shapes(self.as_bytes())).into_owned())
    }
}

fn shapes(text: &[u8]) -> Vec<Range<usize>> {
    // Literals alone, which the library searches for with vector instructions.
    static STARTS: LazyLock<Regex> = LazyLock::new(|| {
        let starts = SHAPES.iter().flat_map(|(starts, _)| *starts);
        let starts: Vec<_> = starts.map(|start| regex::escape(start)).collect();
        Regex::new(&starts.join("|")).expect("the literals are escaped")
    });
    let (mut ranges, mut at) = (Vec::new(), 0);
    while let Some(start) = STARTS.find_at(text, at) {
        let range = shape(text, start.range());
        at = range.as_ref().map_or(start.end(), |range| range.end);
        ranges.extend(range);
    }
    ranges
}

fn shape(text: &[u8], start: Range<usize>) -> Option<Range<usize>> {
    let (head, rest) = (
        str::from_utf8(&text[start.clone()]).ok()?,
        &text[start.end..],
    );
    if head == PEM {
        let length = memchr::memchr2(b'-', b'"', rest).unwrap_or(rest.len());
        let escapes = rest[..length].iter().rev().take_while(|&&it| it == b'\\');
        let length = length - escapes.count();
        let is_body = length >= 32 && matches!(rest[0], b'\\' | b'\r' | b'\n');
        return is_body.then_some(start.end..start.end + length);
    }
    let starts_a_word = match text[..start.start] {
        [] | [.., b'\\', b'n' | b'r' | b't'] => true,
        [.., before] => !before.is_ascii_alphanumeric() && before != b'\\',
    };
    if !starts_a_word {
        return None;
    }
    let (_, fewest) = SHAPES.iter().find(|(starts, _)| starts.contains(&head))?;
    let belongs = |byte: &&u8| byte.is_ascii_alphanumeric() || b"_-.".contains(byte);
    let length = rest.iter().take_while(belongs).count();
    (length >= *fewest).then_some(start.start..start.end + length)
}

fn named_secrets(json: &[u8]) -> impl Iterator<Item = Range<usize>> {
    memchr::memchr_iter(b':', json).filter_map(|colon| named_secret(json, colon))
}

/// The inside of the string after this colon, if the key before it names a secret.
fn named_secret(json: &[u8], colon: usize) -> Option<Range<usize>> {
    let key = json[..colon].trim_ascii_end().strip_suffix(b"\"")?;
    // A quote after a letter ends a string, and a string before a colon is a key.
    key.last().filter(|last| last.is_ascii_alphabetic())?;
    let value = json[colon + 1..].trim_ascii_start().strip_prefix(b"\"")?;
    let ends_with = |name: &&str| {
        let mut letters = key.iter().rev().filter(|it| !b"_-".contains(it));
        (name.bytes().rev()).all(|it| letters.next().map(u8::to_ascii_lowercase) == Some(it))
    };
    if !SECRET_NAMES.iter().any(ends_with) || CURSORS.iter().any(ends_with) {
        return None;
    }
    let mut length = 0;
    while let Some(&byte) = value.get(length).filter(|&&byte| byte != b'"') {
        length += if byte == b'\\' { 2 } else { 1 };
    }
    let (start, length) = (json.len() - value.len(), length.min(value.len()));
    // A marker alone says more than a mask, and gives nothing away.
    let is_marker = value.starts_with(MARKER.as_bytes())
        && memchr::memchr(b']', value).is_some_and(|end| end + 1 == length);
    (length > 0 && !is_marker).then_some(start..start + length)
}

fn replace(text: &[u8], ranges: Vec<Range<usize>>) -> Cow<'_, [u8]> {
    if ranges.is_empty() {
        return Cow::Borrowed(text);
    }
    let (mut output, mut done) = (Vec::with_capacity(text.len()), 0);
    for range in ranges {
        if range.start >= done {
            output.extend_from_slice(&text[done..range.start]);
            output.extend_from_slice(MASK);
        }
        done = done.max(range.end);
    }
    output.extend_from_slice(&text[done..]);
    Cow::Owned(output)
}
