//! Tells which entry describes a server.

use std::collections::HashSet;

use super::package::{Package, file_name};
use super::{Entry, SOURCES, Source};
use crate::policy::{Target, inspect};

/// Recognises a server by its address or package, which the policy's author chose.
pub fn by_target(target: &Target) -> Option<&'static Entry> {
    match target {
        Target::Url { url, .. } => by_url(url.as_str()),
        Target::Command { program, args, .. } => by_command(program, args),
    }
}

/// Recognises a server by the tools that it lists.
///
/// The server chose that list, so such an entry must give it nothing that its own annotations
/// could not: no longer `timeout`, and no exception for a destructive name.
pub fn by_tools<'a>(names: impl IntoIterator<Item = &'a str>) -> Option<&'static Entry> {
    let listed: HashSet<&str> = names.into_iter().collect();
    let all_listed = |set: &Vec<String>| set.iter().all(|tool| listed.contains(tool.as_str()));
    SOURCES
        .iter()
        .filter(|source| source.clues().any(|clue| listed.contains(clue)))
        .map(Source::entry)
        .find(|entry| entry.recognise.tools.iter().any(all_listed))
}

fn by_url(url: &str) -> Option<&'static Entry> {
    let host = inspect::host(url)?;
    mentioning(&host).find(|entry| entry.recognise.hosts.contains(&host))
}

fn by_package(name: &str) -> Option<&'static Entry> {
    mentioning(name).find(|entry| entry.recognise.packages.iter().any(|it| it == name))
}

fn by_command(program: &str, args: &[String]) -> Option<&'static Entry> {
    match (Package::launched_by(program, args), file_name(program)) {
        (Some(bridge), _) if bridge.name == "mcp-remote" => by_url(args.get(bridge.position + 1)?),
        (Some(package), _) => by_package(package.name),
        (None, "docker" | "podman") => args
            .iter()
            .find_map(|image| by_package(image.split([':', '@']).next()?)),
        (None, "node") => by_script(args.iter().find(|arg| !arg.starts_with('-'))?),
        (None, python) if python.starts_with("python") && args.first()? == "-m" => {
            by_package(&args.get(1)?.replace('_', "-"))
        }
        (None, _) => by_script(program),
    }
}

/// An installed executable, or a script within an installed npm package.
fn by_script(path: &str) -> Option<&'static Entry> {
    by_package(file_name(path)).or_else(|| {
        let (_, installed) = path.rsplit_once("node_modules/")?;
        let scoped = usize::from(installed.starts_with('@'));
        let (end, _) = installed.match_indices('/').nth(scoped)?;
        by_package(&installed[..end])
    })
}

/// The entries worth parsing in a search for `word`.
fn mentioning(word: &str) -> impl Iterator<Item = &'static Entry> {
    SOURCES
        .iter()
        .filter(move |source| source.clues().any(|clue| clue == word))
        .map(Source::entry)
}

impl Source {
    /// The words of the `recognise` section, read without parsing the file.
    fn clues(&self) -> impl Iterator<Item = &'static str> {
        let (_, rest) = self.text.split_once("\nrecognise:").unwrap_or_default();
        rest.lines()
            .skip(1)
            .take_while(|line| line.starts_with(' '))
            .flat_map(|line| line.split([' ', ',', '[', ']', '"']))
    }
}
