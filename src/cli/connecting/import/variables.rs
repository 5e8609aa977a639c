//! References such as `${TOKEN}`, `${env:TOKEN}` and `${input:token}` in a client's config.
//!
//! Only the client can expand most of them, so it is asked to pass the results to Postern.

use std::path::{Path, PathBuf};
use std::sync::LazyLock;

use indexmap::IndexMap;
use regex::Regex;

use super::client_config::ClientConfig;
use crate::cli::connecting::draft::Input;
use crate::redact::guess::{is_secret, may_name_secret};

/// The environment that a client must give Postern: each name, and its value in the client's syntax.
pub(super) type Forwarded = IndexMap<String, String>;

/// Text that ends in its only reference, and that to an environment variable.
static SIMPLE: LazyLock<Regex> = LazyLock::new(|| {
    Regex::new(r"^([^$]*)(\$\{(?:env:)?([A-Z_][A-Z0-9_]*)\}|\$([A-Z_][A-Z0-9_]*))$")
        .expect("the pattern is valid")
});

pub(super) struct Variables<'a> {
    pub config: &'a ClientConfig,
    pub forwarded: Forwarded,
    server: &'a str,
}

impl<'a> Variables<'a> {
    pub fn new(config: &'a ClientConfig, server: &'a str) -> Self {
        Self {
            config,
            forwarded: Forwarded::new(),
            server,
        }
    }

    /// For a setting that a policy must spell out.
    pub fn fixed(&self, key: &str, text: &str) -> Result<String, String> {
        let text = self.with_folders(text);
        match self.has_reference(&text) {
            true => Err(format!("its `{key}` holds a variable")),
            false => Ok(text),
        }
    }

    pub fn input(&mut self, label: &str, text: &str) -> Input {
        let text = self.with_folders(text);
        if !self.has_reference(&text) {
            return Input::Text(text);
        }
        if let Some(found) = SIMPLE.captures(&text) {
            let (_, [prefix, reference, name]) = found.extract();
            if !is_secret("", prefix) {
                self.forwarded.insert(name.into(), reference.into());
                return Input::variable(prefix, name);
            }
        }
        let name = format!("{}_{label}", self.server).to_ascii_uppercase();
        let name = name.replace(|c: char| !c.is_ascii_alphanumeric(), "_");
        let prefix = if text.starts_with("Bearer ") {
            "Bearer "
        } else {
            ""
        };
        self.forwarded
            .insert(name.clone(), text[prefix.len()..].into());
        Input::Variable {
            prefix: prefix.to_owned(),
            name,
            secret: may_name_secret(&text) || is_secret("", &text),
        }
    }

    /// For Codex, which names a variable instead of referring to it.
    pub fn named(&mut self, prefix: &str, name: &str) -> Input {
        self.forwarded.insert(name.into(), format!("${{{name}}}"));
        Input::variable(prefix, name)
    }

    fn has_reference(&self, text: &str) -> bool {
        // Codex expands nothing, and only Gemini takes `$NAME` without braces.
        let is_gemini = self.config.path.ends_with("settings.json");
        let bare = || {
            let mut names = text.split('$').skip(1);
            names.any(|name| name.starts_with(|c: char| c.is_ascii_uppercase()))
        };
        let whole = text.starts_with('$') && SIMPLE.is_match(text);
        !self.config.is_toml && (text.contains("${") || whole || is_gemini && bare())
    }

    fn with_folders(&self, text: &str) -> String {
        let home = std::env::home_dir();
        let folders: [(&str, Option<&Path>); 4] = [
            ("${workspaceFolder}", self.config.project()),
            ("${userHome}", home.as_deref()),
            ("${HOME}", home.as_deref()),
            ("${env:HOME}", home.as_deref()),
        ];
        let known = folders.into_iter().filter(|_| !self.config.is_toml);
        known.fold(text.to_owned(), |text, (reference, folder)| match folder {
            Some(folder) => text.replace(reference, &folder.to_string_lossy()),
            None => text,
        })
    }

    /// Where the client would start a server.
    pub fn starting_folder(&self) -> PathBuf {
        let project = self.config.project().map(Path::to_owned);
        project.unwrap_or_else(|| std::env::current_dir().unwrap_or_default())
    }
}
