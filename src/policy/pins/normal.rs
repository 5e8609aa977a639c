//! The form in which definitions are compared.

use super::DriftKind;
use crate::wire::{Builder, Json, Tree};

/// The same for two definitions exactly when a review would show no difference.
pub fn fingerprint(definition: &Json) -> String {
    blake3::hash(normalised(definition, Words::Kept).as_bytes())
        .to_hex()
        .to_string()
}

pub fn compare(pin: &Json, live: &Json) -> Option<DriftKind> {
    let same = |words| normalised(pin, words) == normalised(live, words);
    if pin == live || same(Words::Kept) {
        None
    } else if same(Words::Dropped) {
        Some(DriftKind::Reworded)
    } else {
        Some(DriftKind::Changed)
    }
}

#[derive(Clone, Copy, PartialEq)]
pub(super) enum Words {
    Kept,
    Dropped,
}

/// The reviewed parts of a definition, with the specification's defaults for missing hints.
pub(super) fn normalised(definition: &Json, words: Words) -> Json {
    const HINTS: [(&str, bool); 4] = [
        ("readOnlyHint", false),
        ("destructiveHint", true),
        ("idempotentHint", false),
        ("openWorldHint", true),
    ];
    let annotations = definition.get("annotations").unwrap_or(Json::EMPTY_OBJECT);
    let mut hints = Builder::new();
    for (hint, default) in HINTS {
        hints = hints.value(
            hint,
            &annotations
                .get(hint)
                .and_then(|value| value.as_bool())
                .unwrap_or(default),
        );
    }
    let part = |json: &Json, key| json.get(key).filter(|value| !value.is_null());
    let mut parts = Builder::new().maybe("name", part(definition, "name").as_ref());
    if words == Words::Kept {
        hints = hints.maybe("title", part(&annotations, "title").as_ref());
        for key in ["title", "description"] {
            parts = parts.maybe(key, part(definition, key).as_ref());
        }
    }
    for key in ["inputSchema", "outputSchema"] {
        if let Some(schema) = part(definition, key) {
            let mut text = String::new();
            write_schema(&schema.tree(), Position::Schema, words, &mut text);
            parts = parts.json(key, &Json::parse_lenient(text).unwrap_or(schema));
        }
    }
    parts
        .json("annotations", &hints.finish())
        .finish()
        .canonical()
}

/// What an object's keys are: a `description` is only words where it is a keyword.
#[derive(Clone, Copy, PartialEq)]
enum Position {
    Schema,
    Names,
    Data,
}

fn write_schema(tree: &Tree, position: Position, words: Words, out: &mut String) {
    match tree {
        Tree::Number(digits) => out.push_str(digits),
        Tree::Array(elements) => {
            out.push('[');
            for element in elements {
                write_schema(element, position, words, out);
                out.push(',');
            }
            out.truncate(out.trim_end_matches(',').len());
            out.push(']');
        }
        Tree::Object(members) => {
            out.push('{');
            for (key, value) in members {
                let inner = match (position, &**key) {
                    (Position::Schema, "title" | "description" | "$comment")
                        if words == Words::Dropped =>
                    {
                        continue;
                    }
                    (
                        Position::Schema,
                        "properties" | "patternProperties" | "dependentSchemas"
                        | "dependentRequired" | "dependencies" | "$defs" | "definitions",
                    ) => Position::Names,
                    (Position::Schema, "const" | "enum" | "default" | "examples")
                    | (Position::Data, _) => Position::Data,
                    _ => Position::Schema,
                };
                out.push_str(Json::of(key).as_text());
                out.push(':');
                match value {
                    // A set, which some servers write in a new order each time.
                    Tree::Array(names) if position == Position::Schema && key == "required" => {
                        let mut names: Vec<_> = names
                            .iter()
                            .map(|name| name.to_value().to_string())
                            .collect();
                        names.sort();
                        out.push_str(&format!("[{}]", names.join(",")));
                    }
                    _ => write_schema(value, inner, words, out),
                }
                out.push(',');
            }
            out.truncate(out.trim_end_matches(',').len());
            out.push('}');
        }
        scalar => out.push_str(&scalar.to_value().to_string()),
    }
}
