//! The server in `fixtures/everything`: the official Python SDK, with every protocol feature.

use serde_json::{Value, json};
use tempfile::NamedTempFile;

use super::{Process, Sandbox, repository, tool};

#[derive(Clone, Copy, Debug, PartialEq)]
pub enum Wire {
    Stdio,
    Http,
    Sse,
}

pub struct Everything {
    _process: Option<Process>,
    journal: NamedTempFile,
    /// Its settings in a policy, which allow all that it offers.
    pub entry: Value,
}

impl Everything {
    /// `protocol` is a version, `legacy`, `modern` or `both`.
    pub fn new(sandbox: &Sandbox, wire: Wire, protocol: &str) -> Self {
        let journal = NamedTempFile::new_in(sandbox.path("")).unwrap();
        let python = tool("python/bin/python");
        let args = [
            repository("fixtures/everything/everything.py")
                .display()
                .to_string(),
            format!("{wire:?}").to_lowercase(),
            format!("--protocol={protocol}"),
            format!("--journal={}", journal.path().display()),
        ];
        let mut entry = json!({
            "tools": ["*"],
            "resources": ["*"],
            "prompts": ["*"],
            "client_features": ["elicitation", "sampling", "roots"],
            // It adds a tool while it runs.
            "pin": "none",
        });
        let process = if wire == Wire::Stdio {
            entry["command"] = json!(python);
            entry["args"] = json!(args);
            None
        } else {
            let mut process = Process::spawn(sandbox.program(python).args(args));
            entry["url"] = process.wait_for("listening on ").into();
            Some(process)
        };
        Self {
            _process: process,
            journal,
            entry,
        }
    }

    /// Makes it the policy's only server, named `fixture`.
    pub fn alone(self, sandbox: &Sandbox) -> Self {
        sandbox.policy(&format!("servers: {{fixture: {}}}", self.entry));
        self
    }

    /// How often it has recorded an effect, such as `note TEXT` or `cancelled LABEL`.
    pub fn count(&self, effect: &str) -> usize {
        let journal = std::fs::read_to_string(&self.journal).unwrap();
        journal.lines().filter(|line| *line == effect).count()
    }
}
