//! Conditions that are valid, and do not mean what they seem to.

use std::collections::BTreeSet;

use serde_json::Value;

use super::rules::Reached;
use crate::policy::condition::Trait;
use crate::policy::decision::arguments::input_schema;
use crate::policy::{Condition, Policy, did_you_mean, inspect};

/// A tool's name, and the `properties` of its input schema if it has them.
type Signature<'a> = (&'a Reached<'a>, Option<serde_json::Map<String, Value>>);

pub(super) fn faults(when: &Condition, reached: &[Reached], policy: &Policy) -> BTreeSet<String> {
    let signature = |reached: &Reached| {
        input_schema(&reached.tool.definition)?["properties"]
            .as_object()
            .cloned()
    };
    let tools = reached.iter().filter(|_| when.reads_arguments());
    let tools: Vec<Signature> = tools.map(|it| (it, signature(it))).collect();
    // A route refuses a path that is not in its normal form.
    let only_routes = (reached.iter()).all(|it| it.survey.view.server.route().is_some());
    let doubts = when.traits().iter().filter_map(|found| match found {
        Trait::Seeks { subject, text } => impossible(subject, text, policy),
        Trait::Prefix { key, .. } if is_path(key) && !only_routes => Some(format!(
            "tests `{key}` as text, which a `..` in the path gets round; use `inside(PATH, FOLDER)`"
        )),
        Trait::Prefix { key, text } if ends_within_host(text) => Some(format!(
            "tests `{key}` as text, which a longer host name gets round; use `host(URL)`"
        )),
        Trait::Folder(folder) if inspect::inside(folder, folder).is_none() => Some(
            "gives `inside` a folder that it can never judge; write it in full, with no `~`, leading `..` or backslash".into(),
        ),
        Trait::Flag(name) if !may_be_boolean(name, &tools) => Some(format!(
            "takes `{name}` for true or false, which it is not; compare it, or use `has(…)`"
        )),
        _ => None,
    });
    let named = when.keys().iter().filter_map(|path| path.first());
    let lacking = named.filter_map(|name| lacking(name, when, &tools));
    doubts.chain(lacking).collect()
}

fn is_path(key: &str) -> bool {
    let key = key.to_lowercase();
    let endings = ["path", "paths", "directory", "folder", "filename"];
    endings.iter().any(|ending| key.ends_with(ending))
        || ["file", "files", "dir", "cwd", "source", "destination"].contains(&key.as_str())
}

fn ends_within_host(prefix: &str) -> bool {
    let rest = prefix.split_once("://").map(|(_, rest)| rest);
    rest.is_some_and(|rest| !rest.is_empty() && !rest.contains(['/', '$']))
}

fn may_be_boolean(name: &str, tools: &[Signature]) -> bool {
    let Some(key) = name.strip_prefix("args.") else {
        return false;
    };
    let mut types = (tools.iter())
        .filter_map(|(_, properties)| properties.as_ref()?.get(key)?["type"].as_str())
        .peekable();
    match types.peek() {
        Some(_) => types.any(|kind| kind == "boolean"),
        None => !is_path(key),
    }
}

/// Says so if `subject` never has this value.
fn impossible(subject: &str, text: &str, policy: &Policy) -> Option<String> {
    let (servers, profiles) = (policy.servers(), policy.profiles());
    let values: BTreeSet<&str> = match subject {
        "tool.risk" => ["read", "write", "danger"].into(),
        "sql_class()" => ["read", "write", "schema"].into(),
        "tool.server" => servers.map(|it| it.name.as_str()).collect(),
        "run.labels" => (servers.flat_map(|it| &it.labels).map(String::as_str)).collect(),
        // What is not set is the empty string.
        _ if text.is_empty() => return None,
        "caller.profile" => profiles.map(|it| it.name.as_str()).collect(),
        "run.step" => profiles.flat_map(|it| it.steps()).collect(),
        "run.environment" => policy.environments().map(|it| it.name.as_str()).collect(),
        _ => return None,
    };
    if values.contains(text) {
        return None;
    }
    let hint = match did_you_mean(text, values.iter().copied()) {
        _ if values.is_empty() => "; the policy defines none".into(),
        hint if hint.is_empty() => format!("; it has {}", Vec::from_iter(values).join(", ")),
        hint => hint,
    };
    Some(format!(
        "looks for `{text}` in `{subject}`, which never has it{hint}"
    ))
}

/// Says which of a rule's tools lack an argument that it names.
fn lacking(name: &str, when: &Condition, tools: &[Signature]) -> Option<String> {
    let lacks = |(_, known): &&Signature| known.as_ref().is_some_and(|it| !it.contains_key(name));
    let without: Vec<_> = tools.iter().filter(lacks).collect();
    let hint = |tools: &[&Signature]| {
        let known = tools.iter().flat_map(|(_, known)| known).flatten();
        did_you_mean(name, known.map(|(key, _)| key.as_str()))
    };
    if without.len() == tools.len() {
        let subject = match tools {
            [] => return None,
            [(one, _)] => format!("`{}` lacks", one.tool.name),
            _ => "none of its tools has".into(),
        };
        let hint = hint(&without);
        return Some(format!(
            "names the argument `{name}`, which {subject}{hint}"
        ));
    }
    let is_foreseen = when.traits().iter().any(|found| match found {
        Trait::Guards(key) => key == name,
        Trait::Seeks { subject, .. } => subject.starts_with("tool."),
        _ => false,
    });
    let listed = without.into_iter().filter(|(it, _)| it.tool.listed);
    let listed: Vec<_> = listed.filter(|_| !is_foreseen).collect();
    let more = match listed.len().checked_sub(1)? {
        0 => "lacks".into(),
        more => format!("and {more} more lack"),
    };
    Some(format!(
        "names the argument `{name}`, which `{}` {more}, so there it cannot be evaluated and may only tighten{}",
        listed[0].0.tool.name,
        hint(&listed[..1])
    ))
}
