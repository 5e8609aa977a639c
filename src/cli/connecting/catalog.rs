//! `postern catalog`: the built-in risk tables.

use serde::Serialize;

use crate::cli::output::{self, Format};
use crate::cli::{Exit, Outcome};
use crate::policy::catalog::{self, Connect, Entry, Rule};
use crate::policy::{Risk, did_you_mean, pattern};

#[derive(clap::Args)]
pub(in crate::cli) struct Catalog {
    /// The entry whose tools to show
    entry: Option<String>,
    #[command(flatten)]
    format: Format,
}

#[derive(Serialize)]
struct Server {
    name: &'static str,
    title: &'static str,
    read_from: &'static [String],
    stateful: bool,
    connect: &'static Connect,
}

#[derive(Serialize)]
struct Tool {
    name: &'static str,
    risk: Risk,
    rules: Vec<&'static Rule>,
    runs_another_tool: bool,
}

impl Catalog {
    pub(super) fn run(self) -> Outcome {
        match &self.entry {
            Some(name) => show(find(name)?, self.format),
            None => list(self.format),
        }
    }
}

pub(super) fn find(name: &str) -> Result<&'static Entry, Exit> {
    catalog::entry(name).ok_or_else(|| {
        let hint = did_you_mean(name, catalog::names().map(|name| -> &str { name }));
        Exit::usage(format!("the catalog has no entry {name:?}{hint}"))
    })
}

fn list(format: Format) -> Outcome {
    let entries = catalog::names().filter_map(catalog::entry);
    let servers = entries.map(|entry| Server {
        name: &entry.name,
        title: &entry.title,
        read_from: &entry.read_from,
        stateful: entry.stateful,
        connect: &entry.connect,
    });
    let servers: Vec<_> = servers.collect();
    format.list(&servers, ["entry", "server", "connects to"], |it| {
        [it.name.into(), it.title.into(), address(it.connect)]
    })
}

fn show(entry: &'static Entry, format: Format) -> Outcome {
    if !format.json {
        introduce(entry)?;
    }
    let tools = entry.risk.iter().map(|(name, &risk)| {
        let applies = |rule: &&Rule| rule.tools.iter().any(|it| pattern::matches(it, name));
        Tool {
            name,
            risk,
            rules: entry.rules.iter().filter(applies).collect(),
            runs_another_tool: entry.runs.contains_key(name),
        }
    });
    let tools: Vec<_> = tools.collect();
    format.list(&tools, ["tool", "risk", "also"], |tool| {
        let rules = tool.rules.iter().map(|rule| rule.name.as_str());
        let runs = tool.runs_another_tool;
        let notes: Vec<_> = rules
            .chain(runs.then_some("decided as the tool it runs"))
            .collect();
        [tool.name.into(), tool.risk.to_string(), notes.join(", ")]
    })?;
    if format.json || entry.rules.is_empty() {
        return Ok(());
    }
    output::line("")?;
    let rules = entry.rules.iter().map(|rule| {
        [
            rule.name.clone(),
            rule.risk.map_or("", Risk::as_str).into(),
            rule.axis.map_or("", |axis| axis.as_str()).into(),
            rule.when.as_deref().unwrap_or("always").into(),
        ]
    });
    output::table(["rule", "risk", "axis", "when"], rules)
}

fn introduce(entry: &Entry) -> Outcome {
    let Entry { name, connect, .. } = entry;
    let stateful = if entry.stateful { " (stateful)" } else { "" };
    output::line(format_args!("{}{stateful}", entry.title))?;
    output::line(format_args!("Read from:   {}", entry.read_from.join("; ")))?;
    output::line(format_args!("Connects to: {}", address(connect)))?;
    let variables = connect.secrets.iter().chain(&connect.env);
    let variables: String = variables.map(|name| format!("{name}=… ")).collect();
    let needs = connect.needs.as_ref();
    let needs = needs.map_or_else(String::new, |it| format!(" -- {it}"));
    output::text(format_args!(
        "To add it:   {variables}postern add {name} --from {name}{needs}\n\n"
    ))
}

fn address(connect: &Connect) -> String {
    let command = || connect.command.join(" ");
    connect.url.clone().unwrap_or_else(command)
}
