//! An MCP client's config file.

use std::fs;
use std::io::ErrorKind;
use std::path::{Path, PathBuf};

use jsonc_parser::ParseOptions;
use serde_json::{Map, Value};

use crate::cli::Exit;
use crate::cli::connecting::files::{self, cannot};

/// Where clients keep their servers.
const SECTIONS: [&[&str]; 4] = [
    &["mcpServers"],
    &["servers"],
    &["mcp", "servers"],
    &["mcp_servers"],
];

pub(super) struct ClientConfig {
    pub path: PathBuf,
    pub is_toml: bool,
    /// The keys that lead to `servers`.
    pub section: &'static [&'static str],
    pub servers: Map<String, Value>,
    /// Servers that Claude Code keeps under `projects`, each for one folder only.
    pub project_servers: Vec<String>,
    original: String,
}

impl ClientConfig {
    pub fn read(path: &Path) -> Result<Self, Exit> {
        let path = std::path::absolute(path).map_err(Exit::usage)?;
        let invalid = |cause: &str| Exit::usage(format!("{}: {cause}", path.display()));
        let original = fs::read_to_string(&path).map_err(|it| invalid(&it.to_string()))?;
        let extension = path.extension().unwrap_or_default();
        let is_toml = extension.eq_ignore_ascii_case("toml");
        let root = parse(without_bom(&original), is_toml).map_err(|it| invalid(&it))?;

        let at = |keys: &[&str]| keys.iter().try_fold(&root, |it, key| it.get(key));
        let found = SECTIONS
            .into_iter()
            .find_map(|keys| Some((keys, at(keys)?.as_object()?.clone())));
        let projects = root["projects"].as_object().into_iter().flatten();
        let project_servers = projects.filter_map(|(_, it)| it["mcpServers"].as_object());
        let project_servers: Vec<_> = project_servers.flat_map(Map::keys).cloned().collect();
        if found.is_none() && project_servers.is_empty() {
            return Err(invalid(
                "expected servers by name under `mcpServers`, `servers` or `mcp_servers`",
            ));
        }
        let (section, servers) = found.unwrap_or_default();
        Ok(Self {
            path,
            is_toml,
            section,
            servers,
            project_servers,
            original,
        })
    }

    pub fn text(&self) -> &str {
        without_bom(&self.original)
    }

    /// The project that the file configures, unless it is for all of the user's.
    pub fn project(&self) -> Option<&Path> {
        let folder = self.path.parent()?;
        let project = match folder.file_name()?.to_str()? {
            ".vscode" | ".cursor" | ".gemini" | ".codex" => folder.parent()?,
            _ => Some(folder).filter(|_| self.path.ends_with(".mcp.json"))?,
        };
        Some(project).filter(|project| Some(*project) != std::env::home_dir().as_deref())
    }

    /// Replaces the file, and returns where the old one is kept. No earlier backup is overwritten.
    pub fn replace(&self, text: &str) -> Result<PathBuf, Exit> {
        let mut backup = self.path.with_added_extension("bak");
        while let Err(cause) = files::create_private(&backup, &self.original) {
            if cause.kind() != ErrorKind::AlreadyExists {
                return Err(cannot("create", &backup, cause));
            }
            backup.add_extension("bak");
        }
        files::replace(&self.path, text).map(|()| backup)
    }
}

/// An error gives the place and never the text, which may be a secret.
pub(super) fn parse(text: &str, is_toml: bool) -> Result<Value, String> {
    if !is_toml {
        let parsed = jsonc_parser::parse_to_serde_value(text, &ParseOptions::default());
        return parsed.map_err(|error| format!("it is not valid JSON: {error}"));
    }
    toml::from_str(text).map_err(|error| {
        let before = text.bytes().take(error.span().map_or(0, |it| it.start));
        let line = 1 + before.filter(|&byte| byte == b'\n').count();
        format!("it is not valid TOML: {} on line {line}", error.message())
    })
}

fn without_bom(text: &str) -> &str {
    text.trim_start_matches('\u{feff}')
}
