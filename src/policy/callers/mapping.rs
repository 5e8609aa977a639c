//! From proven claims to a workspace, profile, run and person.

use std::borrow::Cow;
use std::collections::BTreeMap;

use globset::{Glob, GlobMatcher};
use schemars::JsonSchema;
use serde::Deserialize;
use serde_json::Value;

use crate::policy::Caller;

/// What a token, a certificate or the pod proves, as a JSON object.
pub type Claims = Value;

/// A claim by its name, or by a JSON pointer if that starts with a slash.
pub fn claim<'a>(claims: &'a Claims, name: &str) -> Option<&'a Value> {
    if name.starts_with('/') {
        claims.pointer(name)
    } else {
        claims.get(name)
    }
}

/// The first entry that matches speaks. A caller that matches none is refused.
#[derive(Debug, Clone, PartialEq, Deserialize, JsonSchema)]
#[serde(try_from = "Vec<Entry>")]
pub struct Map(Vec<Entry>);

#[derive(Debug, Clone, PartialEq, Deserialize, JsonSchema)]
#[serde(deny_unknown_fields)]
pub struct Entry {
    /// Claims and the patterns that all of them must match. Left out, every caller matches.
    #[serde(default, rename = "match")]
    conditions: BTreeMap<String, Pattern>,
    workspace: Option<Template>,
    profile: Option<Template>,
    run: Option<Template>,
    /// The person that the agent acts for.
    person: Option<Template>,
}

#[derive(Debug, Clone, PartialEq, Eq, thiserror::Error)]
pub enum Unmapped {
    #[error("no entry of the policy's `map` matches this caller")]
    NoEntry,
    #[error("the policy needs the claim {0:?} as one value that is not empty")]
    Claim(String),
}

impl TryFrom<Vec<Entry>> for Map {
    type Error = &'static str;

    fn try_from(entries: Vec<Entry>) -> Result<Self, Self::Error> {
        if entries.is_empty() {
            return Err("an empty map admits nobody; `map: [{}]` admits everyone who is proven");
        }
        Ok(Self(entries))
    }
}

impl Map {
    /// A missing claim refuses the caller. It never falls through to a later, perhaps looser, entry.
    pub fn apply(&self, name: String, claims: &Claims) -> Result<Caller, Unmapped> {
        let entry = self.0.iter().find(|entry| entry.matches(claims));
        let entry = entry.ok_or(Unmapped::NoEntry)?;
        let fill = |field: &Option<Template>| field.as_ref().map(|t| t.fill(claims)).transpose();
        Ok(Caller {
            name,
            workspace: fill(&entry.workspace)?,
            profile: fill(&entry.profile)?,
            run: fill(&entry.run)?,
            person: fill(&entry.person)?,
        })
    }

    pub(super) fn profiles(&self) -> impl Iterator<Item = &str> {
        let templates = self.0.iter().filter_map(|entry| entry.profile.as_ref());
        templates.filter_map(|template| match template.0.as_slice() {
            [Piece::Text(profile)] => Some(profile.as_str()),
            _ => None,
        })
    }
}

impl Entry {
    fn matches(&self, claims: &Claims) -> bool {
        self.conditions.iter().all(|(name, pattern)| {
            let values = match claim(claims, name) {
                Some(Value::Array(values)) => values.as_slice(),
                other => other.map(std::slice::from_ref).unwrap_or_default(),
            };
            let mut texts = values.iter().filter_map(text);
            texts.any(|text| pattern.0.is_match(&*text))
        })
    }
}

fn text(value: &Value) -> Option<Cow<'_, str>> {
    match value {
        Value::String(text) if !text.is_empty() => Some(text.into()),
        Value::Number(_) | Value::Bool(_) => Some(value.to_string().into()),
        Value::Array(values) if values.len() == 1 => text(&values[0]),
        _ => None,
    }
}

/// A glob: `*`, `?`, `[a-z]` and `{one,other}`.
#[derive(Debug, Clone, Deserialize, JsonSchema)]
#[serde(try_from = "String")]
#[schemars(with = "String")]
struct Pattern(GlobMatcher);

impl PartialEq for Pattern {
    fn eq(&self, other: &Self) -> bool {
        self.0.glob() == other.0.glob()
    }
}

impl TryFrom<String> for Pattern {
    type Error = globset::Error;

    fn try_from(text: String) -> Result<Self, Self::Error> {
        Ok(Self(Glob::new(&text)?.compile_matcher()))
    }
}

/// Text in which `{NAME}` stands for a claim.
#[derive(Debug, Clone, PartialEq, Deserialize, JsonSchema)]
#[serde(try_from = "String")]
#[schemars(with = "String")]
struct Template(Vec<Piece>);

#[derive(Debug, Clone, PartialEq)]
enum Piece {
    Text(String),
    Claim(String),
}

impl TryFrom<String> for Template {
    type Error = &'static str;

    fn try_from(source: String) -> Result<Self, Self::Error> {
        let mut pieces = Vec::new();
        let mut rest = source.as_str();
        loop {
            let (piece, text, after): (fn(String) -> Piece, _, _) = match rest.strip_prefix('{') {
                Some(inner) => {
                    let (name, after) = inner.split_once('}').ok_or("a `{` is never closed")?;
                    (Piece::Claim, name, after)
                }
                None => {
                    let (text, after) = rest.split_at(rest.find('{').unwrap_or(rest.len()));
                    (Piece::Text, text, after)
                }
            };
            if text.is_empty() || text.contains(['{', '}']) {
                return Err("expected text, with any claim written as {name}");
            }
            pieces.push(piece(text.to_owned()));
            rest = after;
            if rest.is_empty() {
                return Ok(Self(pieces));
            }
        }
    }
}

impl Template {
    fn fill(&self, claims: &Claims) -> Result<String, Unmapped> {
        let pieces = self.0.iter().map(|piece| match piece {
            Piece::Text(text) => Ok(Cow::from(text)),
            Piece::Claim(name) => claim(claims, name)
                .and_then(text)
                .ok_or_else(|| Unmapped::Claim(name.clone())),
        });
        pieces.collect()
    }
}

#[cfg(test)]
mod tests {
    use serde_json::json;

    use super::*;

    fn apply(map: Value, claims: Value) -> Result<Caller, Unmapped> {
        let map: Map = serde_json::from_value(map).unwrap();
        map.apply("someone".into(), &claims)
    }

    #[test]
    fn the_first_entry_whose_conditions_all_hold_speaks() {
        let map = json!([
            {"match": {"groups": "pay*", "email_verified": "true"}, "workspace": "payments"},
            {"match": {"/realm/roles": "{dev,ops}"}, "workspace": "tools"},
        ]);
        let workspace = |claims| apply(map.clone(), claims).map(|caller| caller.workspace.unwrap());
        let both =
            json!({"groups": ["a", "payroll"], "email_verified": true, "realm": {"roles": "ops"}});
        assert_eq!(workspace(both).unwrap(), "payments");
        let second = json!({"groups": ["payroll"], "realm": {"roles": ["ops"]}});
        assert_eq!(workspace(second).unwrap(), "tools");
        let neither = json!({"groups": "repay", "email_verified": true});
        assert_eq!(workspace(neither), Err(Unmapped::NoEntry));
    }

    #[test]
    fn a_claim_fills_a_template_and_is_never_read_as_one() {
        let claims = json!({"repo": "{id}", "id": 7});
        let caller = apply(json!([{"run": "ci-{repo}/{id}"}]), claims).unwrap();
        assert_eq!(caller.run.unwrap(), "ci-{id}/7");
    }

    #[test]
    fn an_unusable_claim_refuses_instead_of_falling_through() {
        for team in [json!(null), json!(""), json!(["a", "b"]), json!({})] {
            let refusal = apply(json!([{"profile": "{team}"}, {}]), json!({"team": team}));
            assert_eq!(refusal, Err(Unmapped::Claim("team".into())));
        }
    }

    #[test]
    fn malformed_templates_do_not_load() {
        for source in ["", "{", "{}", "a}", "{a{b}}"] {
            assert!(Template::try_from(source.to_owned()).is_err(), "{source}");
        }
    }
}
