//! A recorded event, as a row of a table or of a spreadsheet.

use std::borrow::Cow;

use serde::Deserialize;

use super::transcript::Review;
use crate::ledger::Time;
use crate::redact::visible;
use crate::wire::Json;

pub const CSV_HEADER: &str = "seq,time,kind,caller,run,server,tool,method,mode,risk,outcome,\
    reason,rule,reviewer,proposal,policy,took_us,arguments,result,detail,hash\r\n";

#[derive(Default, Deserialize)]
#[serde(default)]
pub struct Event {
    pub seq: i64,
    pub time: Option<Time>,
    pub kind: String,
    pub caller: Option<String>,
    pub run: Option<String>,
    pub server: Option<String>,
    pub tool: Option<String>,
    pub method: Option<String>,
    pub mode: Option<String>,
    pub risk: Option<String>,
    pub outcome: Option<String>,
    pub reason: Option<String>,
    pub rule: Option<String>,
    pub grant: Option<String>,
    pub credential: Option<String>,
    pub step: Option<String>,
    pub reviewer: Option<String>,
    pub proposal: Option<String>,
    pub policy: Option<String>,
    pub took_us: Option<u64>,
    pub arguments: Option<Json>,
    pub arguments_cut: bool,
    pub result: Option<Json>,
    pub result_cut: bool,
    pub detail: Option<Json>,
    pub hash: Option<String>,
    /// Only in a transcript.
    pub review: Option<Review>,
}

impl Event {
    /// One whose fields were tampered with may not parse, and is given the kind `damaged`.
    pub fn parse(json: &str) -> Self {
        serde_json::from_str(json).unwrap_or_else(|_| Self {
            seq: Self::seq_of(json).unwrap_or_default(),
            kind: "damaged".into(),
            ..Self::default()
        })
    }

    /// Reads no further than the number, which comes first.
    pub fn seq_of(json: &str) -> Option<i64> {
        let (seq, _) = json.strip_prefix(r#"{"seq":"#)?.split_once(',')?;
        seq.parse().ok()
    }

    pub fn who(&self) -> &str {
        let who = self.reviewer.as_deref().or(self.caller.as_deref());
        who.unwrap_or_default()
    }

    pub fn what(&self) -> String {
        join([&self.server, &self.tool, &self.method], "/")
    }

    pub fn verdict(&self) -> String {
        join([&self.mode, &self.outcome], ", ")
    }

    /// Why it was denied or failed. Unlike the gist, this is never worth cutting short.
    pub fn fault(&self) -> Option<&str> {
        let failed = self.mode.as_deref() == Some("deny")
            || matches!(self.outcome.as_deref(), Some("failed" | "refused"));
        self.reason.as_deref().filter(|_| failed)
    }

    /// What else there is to say of it, on one line.
    pub fn gist(&self) -> String {
        let more = |key| self.detail.as_ref()?.get(key).as_ref().and_then(plain);
        let named = |name, text: Option<String>| text.map(|text| format!("{name} {text:.16}"));
        let parts = match self.kind.as_str() {
            "policy" => [
                named("version", self.policy.clone()),
                more("revision").map(|revision| format!("revision {revision}")),
            ],
            "pin" => [named("digest", more("digest")), more("tools")],
            "proposal" => [self.proposal.clone(), None],
            "grant" => [self.grant.clone(), more("tools")],
            "block" => [more("block"), more("environment")],
            "stop" => [more("stop"), None],
            "token" | "sign_in" => [more("token"), more("name")],
            "credential" => [self.credential.clone(), self.proposal.clone()],
            "run" => [more("labels"), None],
            "step" => [self.step.clone(), None],
            _ => match &self.arguments {
                Some(arguments) => return arguments.to_string(),
                None => [self.detail.as_ref().map(Json::to_string), None],
            },
        };
        let reason = self.reason.clone().filter(|_| self.fault().is_none());
        join([&parts[0], &parts[1], &reason], "  ")
    }

    pub fn took(&self) -> Option<String> {
        Some(match self.took_us? as f64 / 1e3 {
            millis @ ..1000.0 => format!("{millis:.1} ms"),
            millis => format!("{:.1} s", millis / 1e3),
        })
    }

    /// Its arguments and its result, each with its name, laid out to be read.
    pub fn bodies(&self) -> Vec<(String, String)> {
        let review = self.review.as_ref();
        let arguments = review.and_then(|review| review.arguments.as_ref());
        let result = review.and_then(|review| review.result.as_ref());
        let bodies = [
            (
                "arguments",
                arguments.or(self.arguments.as_ref()),
                self.arguments_cut,
            ),
            ("result", result.or(self.result.as_ref()), self.result_cut),
        ];
        let lay_out = |(name, body, cut): (&str, Option<&Json>, bool)| match (body?, cut) {
            (whole, false) => Some((name.to_owned(), whole.pretty())),
            (cut, true) => {
                let (head, size) = (cut.string("head")?, cut.get("size")?);
                let name = format!("{name}, the first {} of {size} bytes", head.len());
                Some((name, head))
            }
        };
        bodies.into_iter().filter_map(lay_out).collect()
    }

    /// A row under [`CSV_HEADER`].
    pub fn csv(&self) -> String {
        let time = self
            .time
            .and_then(|time| Json::of(&time).as_str().map(Cow::into_owned));
        let [seq, kind] = [self.seq.to_string(), self.kind.clone()].map(Some);
        let took = self.took_us.map(|took| took.to_string());
        let [arguments, result, detail] = [&self.arguments, &self.result, &self.detail]
            .map(|json| json.as_ref().map(Json::to_string));
        #[rustfmt::skip]
        let cells = [
            &seq, &time, &kind, &self.caller, &self.run, &self.server, &self.tool, &self.method,
            &self.mode, &self.risk, &self.outcome, &self.reason, &self.rule, &self.reviewer,
            &self.proposal, &self.policy, &took, &arguments, &result, &detail, &self.hash,
        ];
        let mut writer = csv::WriterBuilder::new()
            .quote_style(csv::QuoteStyle::NonNumeric)
            .terminator(csv::Terminator::CRLF)
            .from_writer(Vec::new());
        let written = writer.write_record(cells.map(|text| cell(text.as_deref().unwrap_or(""))));
        let row = written.ok().and_then(|()| writer.into_inner().ok());
        row.and_then(|row| String::from_utf8(row).ok())
            .expect("text can be written to memory")
    }
}

/// Text that no spreadsheet takes for a formula, even one that splits a row at its semicolons.
fn cell(text: &str) -> String {
    let (mut cell, mut at_start) = (String::with_capacity(text.len()), true);
    for character in visible(text).chars() {
        if at_start && "=+-@＝＋－＠".contains(character) {
            cell.push('\'');
        }
        at_start = character == ';' || (at_start && matches!(character, ' ' | '"'));
        cell.push(character);
    }
    cell
}

fn join<const N: usize>(parts: [&Option<String>; N], between: &str) -> String {
    Vec::from_iter(parts.into_iter().filter_map(Option::as_deref)).join(between)
}

/// A value without its quotes or brackets.
fn plain(value: &Json) -> Option<String> {
    let text = |value: Json| value.as_str().map_or(value.to_string(), Cow::into_owned);
    (!value.is_null()).then(|| match value.is_array() {
        true => Vec::from_iter(value.elements().map(text)).join(", "),
        false => text(value.clone()),
    })
}
