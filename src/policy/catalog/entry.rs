//! The format of a file in `policies/catalog`.

use std::time::Duration;

use indexmap::IndexMap;
use serde::{Deserialize, Deserializer, Serialize};

use crate::policy::inspect::Arguments;
use crate::policy::{Axis, Recipe, Risk};

/// What is known of one server. A tool's risk is the highest that `risk` and `rules` give it.
#[derive(Debug, Deserialize)]
#[serde(deny_unknown_fields)]
pub struct Entry {
    #[serde(skip)]
    pub name: String,
    pub title: String,
    /// The releases or documents whose tools the tables describe.
    pub read_from: Vec<String>,
    pub connect: Connect,
    pub(super) recognise: Recognise,
    /// Whether a call depends on the calls before it, as in a browser.
    #[serde(default)]
    pub stateful: bool,
    /// The longest silence to expect of an execution.
    #[serde(default, deserialize_with = "duration")]
    pub timeout: Option<Duration>,
    /// The least risk of the tools that match each pattern.
    pub risk: IndexMap<String, Risk>,
    #[serde(default)]
    pub rules: Vec<Rule>,
    /// By tool: the arguments that hold SQL, written paths or commands.
    #[serde(default)]
    pub arguments: IndexMap<String, Arguments>,
    /// By tool: how a held call is shown to its reviewer.
    #[serde(default)]
    pub previews: IndexMap<String, Recipe>,
    /// The tools that run another tool by name.
    #[serde(default)]
    pub runs: IndexMap<String, Runs>,
}

/// Raises the risk of a call, or puts it on an axis. It cannot set a mode.
#[derive(Debug, Deserialize, Serialize)]
#[serde(deny_unknown_fields)]
pub struct Rule {
    pub name: String,
    pub tools: Vec<String>,
    /// A CEL condition. The rule also applies where it cannot be evaluated.
    pub when: Option<String>,
    pub risk: Option<Risk>,
    pub axis: Option<Axis>,
}

/// The arguments that name an inner tool and hold that tool's own arguments.
#[derive(Debug, Deserialize, Serialize)]
#[serde(deny_unknown_fields)]
pub struct Runs {
    pub tool: String,
    pub arguments: String,
}

/// The usual way to reach the server: a command or a URL.
#[derive(Debug, Deserialize, Serialize)]
#[serde(deny_unknown_fields)]
pub struct Connect {
    #[serde(default)]
    pub command: Vec<String>,
    pub url: Option<String>,
    /// What the user must add to the command, such as `FOLDER`.
    pub needs: Option<String>,
    /// Variables that hold secrets. For a URL, the one that holds the bearer token.
    #[serde(default)]
    pub secrets: Vec<String>,
    /// Other variables that the command reads.
    #[serde(default)]
    pub env: Vec<String>,
}

#[derive(Debug, Deserialize)]
#[serde(deny_unknown_fields)]
pub(super) struct Recognise {
    #[serde(default)]
    pub hosts: Vec<String>,
    /// Names of packages, images and executables.
    #[serde(default)]
    pub packages: Vec<String>,
    /// Sets of tools. A server that lists the whole of any set is this one.
    #[serde(default)]
    pub tools: Vec<Vec<String>>,
}

fn duration<'de, D: Deserializer<'de>>(from: D) -> Result<Option<Duration>, D::Error> {
    humantime::parse_duration(&String::deserialize(from)?)
        .map(Some)
        .map_err(serde::de::Error::custom)
}
