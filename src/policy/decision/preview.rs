//! How a held call of a tool is shown to its reviewer.

use indexmap::IndexMap;
use schemars::JsonSchema;
use serde::{Deserialize, Serialize};

use super::view::View;

/// Every value but `read` and `missing` names an argument of the held call.
#[derive(Debug, Clone, Default, PartialEq, Eq, Serialize, Deserialize, JsonSchema)]
#[serde(default, deny_unknown_fields)]
pub struct Recipe {
    /// Tools of the same server that show the present state. The first that the caller may use is called.
    pub read: Vec<String>,
    /// The read's arguments, each with the argument of the held call that it is copied from.
    pub with: IndexMap<String, String>,
    /// How the read's error begins when there is nothing there yet.
    pub missing: Vec<String>,
    /// The argument that names the file.
    pub path: Option<String>,
    /// The argument that replaces what the read returns.
    pub content: Option<String>,
    /// The argument that lists `{oldText, newText}` replacements in what the read returns.
    pub edits: Option<String>,
    /// The argument that, when true, makes the call change nothing.
    pub dry_run: Option<String>,
    /// Arguments to show as text. A dot descends into an object, and arrays are searched throughout.
    pub text: Vec<String>,
}

impl View {
    /// The policy's recipe for a tool, or else the catalog's.
    pub fn recipe(&self, tool: &str) -> Option<&Recipe> {
        let catalogued = || self.sources.catalog?.previews.get(tool);
        self.server.previews.get(tool).or_else(catalogued)
    }

    /// The arguments of a tool that hold SQL.
    pub fn sql_arguments(&self, tool: &str) -> &[String] {
        let inspection = self
            .tool(tool)
            .and_then(|tool| tool.terms.inspection.as_ref());
        inspection.map_or(&[], |inspection| &inspection.arguments.sql)
    }
}
