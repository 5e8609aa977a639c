//! Reviewed definitions, how a server has drifted from them, and the lock file.

use std::collections::BTreeMap;
use std::time::Duration;

use foldhash::{HashMap, HashSet};
use schemars::JsonSchema;
use serde::{Deserialize, Serialize};

use crate::wire::{Builder, Json, Tool, Tree};

/// What a server says of itself.
#[derive(Debug, Clone, Default, PartialEq, Eq, Serialize, Deserialize)]
#[serde(deny_unknown_fields)]
pub struct Listing {
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub instructions: Option<String>,
    #[serde(with = "definitions")]
    pub tools: Vec<Tool>,
}

/// A listing that was reviewed, or trusted when its server was first connected.
pub type Pins = Listing;

/// Which changes to a tool need review.
#[derive(Debug, Clone, Copy, Default, PartialEq, Eq, Deserialize, JsonSchema)]
#[serde(rename_all = "snake_case")]
pub enum PinMode {
    #[default]
    All,
    /// Reworded text needs none, and agents keep seeing the old text.
    Schema,
    /// Whatever the server lists is trusted.
    None,
}

#[derive(Debug, Clone, Copy, PartialEq, Eq, Serialize)]
#[serde(rename_all = "snake_case")]
pub enum DriftKind {
    Added,
    Removed,
    /// Titles, descriptions or instructions differ, and nothing else.
    Reworded,
    Changed,
}

impl DriftKind {
    pub fn as_str(self) -> &'static str {
        match self {
            Self::Added => "added",
            Self::Removed => "removed",
            Self::Reworded => "reworded",
            Self::Changed => "changed",
        }
    }
}

#[derive(Debug, Clone, PartialEq, Eq, Serialize)]
pub struct Drift {
    /// `None` for the server's instructions.
    pub tool: Option<String>,
    pub kind: DriftKind,
    /// A unified diff. It is the server's text: make it safe before a terminal sees it.
    pub diff: String,
}

impl Listing {
    pub fn tool(&self, name: &str) -> Option<&Tool> {
        self.tools.iter().find(|tool| tool.name == name)
    }

    /// Of tools that share a name, the first counts.
    pub(super) fn by_name(&self) -> HashMap<&str, &Json> {
        self.tools
            .iter()
            .rev()
            .map(|tool| (tool.name.as_str(), &tool.definition))
            .collect()
    }

    pub(super) fn distinct(&self) -> impl Iterator<Item = &Tool> {
        let mut seen = HashSet::default();
        self.tools
            .iter()
            .filter(move |tool| seen.insert(&tool.name))
    }

    /// How `live` differs from these pins.
    pub fn diff(&self, live: &Listing) -> Vec<Drift> {
        let mut drifts = Vec::new();
        let [old, new] =
            [self, live].map(|listing| listing.instructions.as_deref().unwrap_or_default());
        if old != new {
            drifts.push(Drift {
                tool: None,
                kind: DriftKind::Reworded,
                diff: unified(old, new),
            });
        }
        let mut note = |tool: &Tool, kind, sides: [Option<&Json>; 2]| {
            let [old, new] = sides.map(|side| {
                side.map_or_else(String::new, |side| normalised(side, Words::Kept).pretty())
            });
            drifts.push(Drift {
                tool: Some(tool.name.clone()),
                kind,
                diff: unified(&old, &new),
            });
        };
        let (pinned, listed) = (self.by_name(), live.by_name());
        for tool in live.distinct() {
            let pin = pinned.get(tool.name.as_str()).copied();
            if let Some(kind) =
                pin.map_or(Some(DriftKind::Added), |pin| compare(pin, &tool.definition))
            {
                note(tool, kind, [pin, Some(&tool.definition)]);
            }
        }
        for pin in self
            .distinct()
            .filter(|pin| !listed.contains_key(pin.name.as_str()))
        {
            note(pin, DriftKind::Removed, [Some(&pin.definition), None]);
        }
        drifts
    }

    /// Takes one tool as `live` has it, or lacks it. To accept a whole server, replace its pins.
    pub fn accept(&mut self, live: &Listing, tool: &str) {
        self.tools.retain(|pin| pin.name != tool);
        self.tools.extend(live.tool(tool).cloned());
    }
}

fn unified(old: &str, new: &str) -> String {
    let [old, new] = [old, new].map(|text| {
        if text.is_empty() {
            String::new()
        } else {
            format!("{text}\n")
        }
    });
    let diff = similar::TextDiff::configure()
        .timeout(Duration::from_millis(200))
        .diff_lines(&old, &new);
    diff.unified_diff().to_string()
}

/// The same for two definitions exactly when a review would show no difference.
pub fn fingerprint(definition: &Json) -> String {
    blake3::hash(normalised(definition, Words::Kept).as_bytes())
        .to_hex()
        .to_string()
}

pub(super) fn compare(pin: &Json, live: &Json) -> Option<DriftKind> {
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
enum Words {
    Kept,
    Dropped,
}

/// The reviewed parts of a definition, with the specification's defaults for missing hints.
fn normalised(definition: &Json, words: Words) -> Json {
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

/// The pins of every server, in the form that is committed beside a policy.
#[derive(Debug, Clone, Default, PartialEq, Eq)]
pub struct Lock {
    pub servers: BTreeMap<String, Pins>,
}

#[derive(Serialize, Deserialize)]
#[serde(deny_unknown_fields)]
struct LockText {
    version: u32,
    servers: BTreeMap<String, Pins>,
}

impl Lock {
    pub(super) fn parse(text: &str) -> Result<Self, String> {
        match serde_json::from_str::<LockText>(text) {
            Ok(LockText {
                version: 1,
                servers,
            }) => Ok(Self { servers }),
            Ok(_) => Err("this Postern reads lock files of version 1 only".into()),
            Err(cause) => Err(format!(
                "not a valid lock file: {cause}; restore it, or delete it and run `postern lock`"
            )),
        }
    }

    /// Indented, with tools in order of name, so that a change reads well in a pull request.
    pub fn render(&self) -> String {
        let mut servers = self.servers.clone();
        for pins in servers.values_mut() {
            pins.tools.sort_by(|a, b| a.name.cmp(&b.name));
        }
        Json::of(&LockText {
            version: 1,
            servers,
        })
        .pretty()
            + "\n"
    }
}

mod definitions {
    use serde::{Deserialize, Deserializer, Serializer, de};

    use crate::wire::{Json, Tool};

    pub fn serialize<S: Serializer>(tools: &[Tool], serializer: S) -> Result<S::Ok, S::Error> {
        serializer.collect_seq(tools.iter().map(|tool| &tool.definition))
    }

    pub fn deserialize<'de, D: Deserializer<'de>>(deserializer: D) -> Result<Vec<Tool>, D::Error> {
        let tool = |definition: Json| {
            // No JSON string holds a line break, so this drops a lock file's indentation and no more.
            let compact: String = definition.as_text().lines().map(str::trim).collect();
            Tool::of(Json::parse_lenient(compact).ok()?)
        };
        let tools: Option<_> = Vec::<Json>::deserialize(deserializer)?
            .into_iter()
            .map(tool)
            .collect();
        tools.ok_or_else(|| de::Error::custom("a tool has no name"))
    }
}
