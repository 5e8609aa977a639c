//! The risk of a tool of which neither the policy nor the catalog speaks.

use super::outcome::Assessor;
use crate::policy::Risk;
use crate::wire::Json;

const DESTRUCTIVE_VERBS: [&str; 12] = [
    "delete",
    "destroy",
    "drop",
    "erase",
    "kill",
    "purge",
    "remove",
    "rm",
    "rmdir",
    "terminate",
    "truncate",
    "wipe",
];

/// What a tool's name and annotations say of it.
pub(super) fn own_risk(name: &str, definition: &Json) -> (Risk, Assessor) {
    let annotations = definition.get("annotations");
    let hint = |key| {
        annotations
            .as_ref()
            .and_then(|hints| hints.get(key)?.as_bool())
            == Some(true)
    };
    if is_destructive(name) {
        (Risk::Danger, Assessor::Name)
    } else if hint("readOnlyHint") {
        (Risk::Read, Assessor::Annotations)
    } else if hint("destructiveHint") {
        (Risk::Danger, Assessor::Annotations)
    } else {
        (Risk::Write, Assessor::Nobody)
    }
}

/// Whether the first word, in snake, kebab, dotted or camel case, is a destructive verb.
pub(super) fn is_destructive(name: &str) -> bool {
    let name = name
        .trim_start_matches(|c: char| !c.is_alphanumeric())
        .as_bytes();
    DESTRUCTIVE_VERBS.iter().any(|verb| {
        name.split_at_checked(verb.len())
            .is_some_and(|(head, rest)| {
                let ends_word = |next: &u8| {
                    !next.is_ascii_alphabetic()
                        || (next.is_ascii_uppercase() && head[verb.len() - 1].is_ascii_lowercase())
                };
                head.eq_ignore_ascii_case(verb.as_bytes()) && rest.first().is_none_or(ends_word)
            })
    })
}
