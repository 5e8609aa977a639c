//! Checks on arguments: that none can be read two ways, and that they fit the tool's schema.

use std::collections::BTreeMap;

use serde_json::Value;

use super::view::ToolView;
use crate::policy::inspect::WORKING_FOLDERS;
use crate::wire::{Json, fold};

/// What a rule would read in one way, and a server may read in another.
#[derive(Debug, thiserror::Error)]
pub(super) enum Ambiguity<'a> {
    #[error("Not run: a key differs from `{0}` only in letter case. Spell it exactly so, once.")]
    Case(&'a str),
    /// To a condition `"true"` is not `true`, but a server that converts values takes it for that.
    #[error(
        "Not run: `{0}` does not have the type that the tool's input schema gives it. Correct it and call again."
    )]
    Type(&'a str),
}

type IsOfType = fn(&Json) -> bool;

const TYPES: [(&str, IsOfType); 6] = [
    ("array", Json::is_array),
    ("boolean", |value| value.as_bool().is_some()),
    ("integer", Json::is_number),
    ("number", Json::is_number),
    ("object", Json::is_object),
    ("string", Json::is_string),
];

/// The keywords whose schemas describe the same value, or its elements.
const SUBSCHEMAS: [&str; 7] = [
    "items",
    "prefixItems",
    "allOf",
    "anyOf",
    "oneOf",
    "then",
    "else",
];

/// The keys that a tool's schema, rules or inspection name, at each depth.
///
/// Servers in Go take `Path` for `path`, so a rule that read the one would not bind the other.
/// Elsewhere, keys that differ by case are plain data.
#[derive(Debug, Default)]
pub(super) struct KeyNames {
    named: BTreeMap<String, KeyNames>,
    by_folding: BTreeMap<String, String>,
    /// Whether a condition reads this key.
    weighed: bool,
    /// Which of `TYPES` the schema admits here. None, if it does not say.
    types: [bool; TYPES.len()],
    /// The argument, if the tool has one, that says where it works.
    pub working_folder: Option<String>,
}

impl KeyNames {
    pub fn of(tool: &ToolView) -> Self {
        let mut names = Self::default();
        let terms = &tool.terms;
        let conditions = terms
            .rules
            .iter()
            .chain(&*terms.catalog_rules)
            .filter_map(|applied| applied.rule.when.as_ref());
        for path in conditions.flat_map(|when| when.keys()) {
            names.add_path(path.iter().map(String::as_str)).weighed = true;
        }
        for declared in terms
            .inspection
            .iter()
            .filter(|inspection| !inspection.guessed)
        {
            let arguments = &declared.arguments;
            for path in [&arguments.sql, &arguments.paths, &arguments.commands]
                .into_iter()
                .flatten()
            {
                names.add_path(path.split('.'));
            }
        }
        for key in terms
            .runs
            .iter()
            .flat_map(|runs| [&runs.tool, &runs.arguments])
        {
            names.add(key);
        }
        if let Some(schema) = input_schema(&tool.definition) {
            // References can make a small schema unfold without end.
            let mut budget = 20_000;
            names.add_schemas(&schema, vec![&schema], 0, &mut budget);
            let is_declared = |key: &&str| schema["properties"].get(key).is_some();
            names.working_folder = WORKING_FOLDERS
                .into_iter()
                .find(is_declared)
                .map(Into::into);
        }
        names
    }

    fn add(&mut self, key: &str) -> &mut Self {
        self.by_folding.insert(fold(key), key.to_owned());
        self.named.entry(key.to_owned()).or_default()
    }

    fn add_path<'a>(&mut self, path: impl Iterator<Item = &'a str>) -> &mut Self {
        path.fold(self, Self::add)
    }

    fn add_types(&mut self, schema: &Value) {
        let stated = &schema["type"];
        let mut others = SUBSCHEMAS.iter().chain(&["$ref"]);
        let is_any = stated.is_null() && others.all(|keyword| schema[keyword].is_null());
        for (admitted, (name, _)) in self.types.iter_mut().zip(TYPES) {
            let mut listed = stated.as_array().into_iter().flatten();
            *admitted |= is_any || stated == name || listed.any(|it| it == name);
        }
    }

    /// Clients send `null` for an argument that they leave out.
    fn admits(&self, value: &Json) -> bool {
        let mut types = self.types.iter().zip(TYPES);
        value.is_null()
            || !self.types.contains(&true)
            || types.any(|(admitted, (_, is))| *admitted && is(value))
    }

    /// Names all of one level before it descends, so the budget runs out at the deep end.
    fn add_schemas<'a>(
        &mut self,
        root: &'a Value,
        mut pending: Vec<&'a Value>,
        depth: usize,
        budget: &mut usize,
    ) {
        const DEEPEST: usize = 8;
        let mut below = BTreeMap::<&str, Vec<&Value>>::new();
        let mut followed = Vec::new();
        while let Some(schema) = pending.pop().filter(|_| *budget > 0) {
            *budget -= 1;
            self.add_types(schema);
            for (key, property) in schema["properties"].as_object().into_iter().flatten() {
                *budget = budget.saturating_sub(1);
                below.entry(key).or_default().push(property);
            }
            for keyword in SUBSCHEMAS {
                match &schema[keyword] {
                    Value::Array(schemas) => pending.extend(schemas),
                    one @ Value::Object(_) => pending.push(one),
                    _ => {}
                }
            }
            if let Some(pointer) = schema["$ref"]
                .as_str()
                .and_then(|target| target.strip_prefix('#'))
                && !followed.contains(&pointer)
            {
                followed.push(pointer);
                pending.extend(root.pointer(pointer));
            }
        }
        for (key, schemas) in below {
            let names = self.add(key);
            if depth < DEEPEST {
                names.add_schemas(root, schemas, depth + 1, budget);
            }
        }
    }

    pub fn ambiguity_in(&self, value: &Json) -> Option<Ambiguity<'_>> {
        if self.named.is_empty() {
            return None;
        }
        let in_members =
            value
                .members()
                .find_map(|(key, value)| match self.named.get_key_value(&*key) {
                    Some((key, below)) if below.weighed && !below.admits(&value) => {
                        Some(Ambiguity::Type(key))
                    }
                    Some((_, below)) => below.ambiguity_in(&value),
                    None => self
                        .by_folding
                        .get(&fold(&key))
                        .map(|key| Ambiguity::Case(key)),
                });
        in_members.or_else(|| {
            value
                .elements()
                .filter(Json::is_object)
                .find_map(|element| self.ambiguity_in(&element))
        })
    }
}

pub(super) fn input_schema(definition: &Json) -> Option<Value> {
    serde_json::from_slice(definition.get("inputSchema")?.as_bytes()).ok()
}

/// Empty where the server's schema is missing or invalid: a person still sees the call.
#[derive(Debug)]
pub(super) struct InputSchema(Option<jsonschema::Validator>);

impl InputSchema {
    pub fn of(definition: &Json) -> Self {
        let options = jsonschema::options().should_validate_formats(false);
        Self(input_schema(definition).and_then(|schema| options.build(&schema).ok()))
    }

    /// The first thing wrong, without the value itself.
    pub fn fault(&self, arguments: &Json) -> Option<String> {
        let validator = self.0.as_ref()?;
        let arguments = arguments.tree().to_value();
        let error = validator.validate(&arguments).err()?;
        let fault = match error.instance_path().to_string() {
            place if place.is_empty() => error.masked().to_string(),
            place => format!("at {place}, {}", error.masked()),
        };
        Some(fault.chars().take(300).collect())
    }
}
