//! Which arguments of a tool say what it changes.

use std::sync::LazyLock;

use schemars::JsonSchema;
use serde::{Deserialize, Serialize};

use super::files::{is_manifest, is_yaml};
use super::{Axes, Inspector, every_axis, sql};
use crate::policy::Axis;
use crate::wire::{Tree, fold};

/// The usual names of an argument that says where a tool works.
pub const WORKING_FOLDERS: [&str; 8] = [
    "cwd",
    "workdir",
    "working_dir",
    "workingDir",
    "working_directory",
    "workingDirectory",
    "repo_path",
    "repoPath",
];

const USUAL_PATHS: &str = "path paths file file_path file_name relative_path target_file \
    target_path output_path new_path old_path source source_path destination destination_path \
    files.path";
const USUAL_QUERIES: &str = "query queries statement";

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
    /// Arguments that count as SQL only if they parse as it.
    #[serde(skip)]
    perhaps_sql: Vec<String>,
}

impl Arguments {
    /// A guess from common names, for a tool that nobody has described. It can only add axes.
    pub fn usual(tool: &str) -> &'static Self {
        static ANY: LazyLock<Arguments> = LazyLock::new(|| guess("", ""));
        static DATABASE: LazyLock<Arguments> = LazyLock::new(|| guess(USUAL_QUERIES, ""));
        static QUERY: LazyLock<Arguments> = LazyLock::new(|| guess("", USUAL_QUERIES));
        let tool = tool.to_ascii_lowercase();
        let names = |words: &[&str]| words.iter().any(|word| tool.contains(word));
        if names(&["sql", "migration"]) {
            &DATABASE
        } else if names(&["query", "exec", "table"]) {
            &QUERY
        } else {
            &ANY
        }
    }
}

fn guess(more_sql: &str, perhaps_sql: &str) -> Arguments {
    // Keys match in any case, so a name without its underscores covers camel case.
    let names = |list: &str| {
        let joined = |name: &str| name.contains('_').then(|| name.replace('_', ""));
        let spellings = |name: &str| [Some(name.to_owned()), joined(name)];
        list.split_whitespace()
            .flat_map(spellings)
            .flatten()
            .collect()
    };
    Arguments {
        sql: names(&format!("sql {more_sql}")),
        paths: names(USUAL_PATHS),
        commands: names("command commands cmd"),
        perhaps_sql: names(perhaps_sql),
    }
}

impl Inspector {
    /// The axes of a call, from the arguments that `described` points at.
    pub fn axes(&self, described: &Arguments, args: &Tree) -> Axes {
        let mut axes = Axes::new();
        for text in described.sql.iter().flat_map(|name| strings(args, name)) {
            axes.extend(sql::axes(text));
        }
        for text in described
            .perhaps_sql
            .iter()
            .flat_map(|name| strings(args, name))
        {
            axes.extend(sql::parsed_axes(text).unwrap_or_default());
        }
        let mut writes_yaml = false;
        for path in described.paths.iter().flat_map(|name| strings(args, name)) {
            axes.extend(self.path_axes(path));
            writes_yaml |= is_yaml(path);
        }
        if writes_yaml && holds_manifest(args) {
            axes.insert(Axis::Infrastructure);
        }
        for name in &described.commands {
            let scripts = scripts(args, name).unwrap_or_else(|| {
                axes.extend(every_axis());
                Vec::new()
            });
            if !scripts.is_empty() {
                let folder = working_folder(args);
                axes.extend(scripts.iter().flat_map(|it| self.command_axes(it, folder)));
            }
        }
        axes
    }
}

fn working_folder<'t>(args: &'t Tree) -> &'t str {
    let mut given = WORKING_FOLDERS.iter().flat_map(|name| strings(args, name));
    given.next().unwrap_or_default()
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

fn holds_manifest(args: &Tree) -> bool {
    let mut contents = strings(args, "content");
    contents.extend(strings(args, "files.content"));
    contents.into_iter().any(is_manifest)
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
