//! An event as readers are given it.

use std::fmt::Write;

use serde::de::IgnoredAny;

use super::line::{self, KEYS, Line};

/// An event as it was recorded.
#[derive(Debug, Clone)]
pub struct Entry {
    /// Its place among the events of all writers, from 1. It never changes.
    pub seq: i64,
    /// The whole event as a JSON object.
    pub json: String,
}

impl Entry {
    pub(super) fn of(seq: i64, line: Option<&Line<'_>>) -> Self {
        let whole = line.and_then(|line| Self::whole(seq, line));
        whole.unwrap_or_else(|| Self::damaged(seq))
    }

    /// `None` if the line is damaged.
    fn whole(seq: i64, line: &Line<'_>) -> Option<Self> {
        let time = serde_json::to_string(&line.time).ok()?;
        let mut json = format!(r#"{{"seq":{seq},"time":{time}"#);
        for (key, value) in KEYS.into_iter().zip(line::fields(line.keys)) {
            write!(json, r#","{key}":{}"#, value_or_null(value)?).ok()?;
        }
        let facts = value_or_null(line.facts)?;
        let facts = facts.strip_prefix('{')?.strip_suffix('}')?;
        if !facts.trim().is_empty() {
            write!(json, ",{facts}").ok()?;
        }
        for (key, body) in ["arguments", "result"].into_iter().zip(line.bodies()) {
            match body.strip_prefix(b"~") {
                None => write!(json, r#","{key}":{}"#, value_or_null(body)?).ok()?,
                Some(cut) => {
                    let (size, head) = str::from_utf8(cut).ok()?.split_once(' ')?;
                    let size: u64 = size.parse().ok()?;
                    let head = serde_json::to_string(head).ok()?;
                    write!(
                        json,
                        r#","{key}":{{"head":{head},"size":{size}}},"{key}_cut":true"#
                    )
                    .ok()?;
                }
            }
        }
        let (writer, hash) = (line.writer, hex_digits(line.hash)?);
        write!(json, r#","writer":{writer},"hash":"{hash}"}}"#).ok()?;
        Some(Self { seq, json })
    }

    fn damaged(seq: i64) -> Self {
        let json =
            format!(r#"{{"seq":{seq},"time":null,"kind":"damaged","caller":null,"run":null}}"#);
        Self { seq, json }
    }
}

fn value_or_null(field: &[u8]) -> Option<&str> {
    let text = str::from_utf8(field).ok()?;
    if text.is_empty() {
        return Some("null");
    }
    serde_json::from_str::<IgnoredAny>(text).ok().map(|_| text)
}

fn hex_digits(field: &[u8]) -> Option<&str> {
    let digits = field.iter().all(u8::is_ascii_hexdigit);
    str::from_utf8(field).ok().filter(|_| digits)
}
