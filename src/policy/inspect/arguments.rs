//! Which arguments of a tool say what it changes.

use std::sync::LazyLock;

use schemars::JsonSchema;
use serde::{Deserialize, Serialize};

use super::{Axes, Inspector, every_axis, sql};
use crate::policy::Axis;
use crate::wire::{Tree, fold};

/// Names of arguments. A dot descends into an object, and arrays are searched throughout.
#[derive(Debug, Clone, Default, PartialEq, Eq, Serialize, Deserialize, JsonSchema)]
#[serde(default, deny_unknown_fields)]
pub struct Arguments {
    /// Arguments that hold SQL.
    pub sql: Vec<String>,
    /// Arguments that name files or folders that the tool writes.
    pub paths: Vec<String>,
    /// Arguments that hold a shell command, or a program and its arguments.
    pub commands: Vec<String>,
}

impl Arguments {
    /// A guess from common names, for a tool that nobody has described. It can only add axes.
    pub fn usual(tool: &str) -> &'static Self {
        static ANY: LazyLock<Arguments> = LazyLock::new(|| guess(""));
        static DATABASE: LazyLock<Arguments> = LazyLock::new(|| guess("query queries statement"));
        let tool = tool.to_ascii_lowercase();
        let names_sql = tool.contains("sql") || tool.contains("migration");
        if names_sql { &DATABASE } else { &ANY }
    }
}

fn guess(more_sql: &str) -> Arguments {
    let names = |list: &str| list.split_whitespace().map(str::to_owned).collect();
    Arguments {
        sql: names(&format!("sql {more_sql}")),
        paths: names("path paths file file_path filepath filename source destination files.path"),
        commands: names("command commands cmd"),
    }
}

impl Inspector {
    /// The axes of a call, from the arguments that `described` points at.
    pub fn axes(&self, described: &Arguments, args: &Tree) -> Axes {
        let mut axes = Axes::new();
        for text in described.sql.iter().flat_map(|name| strings(args, name)) {
            axes.extend(sql::axes(text));
        }
        let mut writes_yaml = false;
        for path in described.paths.iter().flat_map(|name| strings(args, name)) {
            axes.extend(self.path_axes(path));
            writes_yaml |= path.ends_with(".yaml") || path.ends_with(".yml");
        }
        if writes_yaml && holds_manifest(args) {
            axes.insert(Axis::Infrastructure);
        }
        for name in &described.commands {
            let scripts = scripts(args, name).unwrap_or_else(|| {
                axes.extend(every_axis());
                Vec::new()
            });
            axes.extend(scripts.iter().flat_map(|script| self.command_axes(script)));
        }
        axes
    }
}

/// A command comes as a script, a list of scripts, an argv, or a program beside its `args`.
fn scripts(args: &Tree, name: &str) -> Option<Vec<String>> {
    let words = strings(args, name);
    let is_list = name.ends_with("commands") || name.contains('.');
    match words.first() {
        None => Some(Vec::new()),
        Some(first) if is_list || words.len() > 1 && first.contains(' ') => {
            Some(words.into_iter().map(str::to_owned).collect())
        }
        Some(first) => {
            let rest = words[1..].iter().copied().chain(strings(args, "args"));
            let script = format!("{first} {}", shlex::try_join(rest).ok()?);
            Some(vec![script.trim_end().to_owned()])
        }
    }
}

/// Kubernetes manifests have no telling name, but their content gives them away.
fn holds_manifest(args: &Tree) -> bool {
    let mut contents = strings(args, "content");
    contents.extend(strings(args, "files.content"));
    let has_key = |text: &str, key| text.lines().any(|line| line.starts_with(key));
    contents
        .iter()
        .any(|text| has_key(text, "apiVersion:") && has_key(text, "kind:"))
}

/// The strings at a dotted name. Keys match in any case, as they do for servers written in Go.
pub fn strings<'t>(args: &'t Tree, name: &str) -> Vec<&'t str> {
    fn gather<'t>(tree: &'t Tree, keys: &[String], found: &mut Vec<&'t str>) {
        match (tree, keys) {
            (Tree::String(text), []) => found.push(text),
            (Tree::Array(elements), _) => elements.iter().for_each(|it| gather(it, keys, found)),
            (Tree::Object(members), [wanted, rest @ ..]) => members
                .iter()
                .filter(|(key, _)| fold(key) == *wanted)
                .for_each(|(_, value)| gather(value, rest, found)),
            _ => {}
        }
    }
    let keys: Vec<_> = name.split('.').map(fold).collect();
    let mut found = Vec::new();
    gather(args, &keys, &mut found);
    found
}
