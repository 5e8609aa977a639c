//! The usual arrangement: a client, Postern, and a scripted server named `s`.

use serde_json::{Value, json};

use super::{Client, Message, Postern, Sandbox, Scripted};

/// How Postern reaches the server.
#[derive(Clone, Copy, Debug, PartialEq)]
pub enum Over {
    Http,
    Sse,
    Stdio,
}

impl Over {
    pub const ALL: [Self; 3] = [Self::Http, Self::Sse, Self::Stdio];

    pub fn server(self, sandbox: &Sandbox, script: Value) -> Scripted {
        match self {
            Self::Http => Scripted::http(sandbox, script),
            Self::Sse => Scripted::sse(sandbox, script),
            Self::Stdio => Scripted::stdio(sandbox, script),
        }
    }
}

pub struct Setup {
    over: Over,
    sandbox: Sandbox,
    script: Value,
    keys: String,
    policy: String,
    approvals: &'static str,
}

impl Setup {
    /// Unless told otherwise, a held call is answered "queued" at once.
    pub fn new(over: Over) -> Self {
        Self {
            over,
            sandbox: Sandbox::new(),
            script: json!({}),
            keys: String::new(),
            policy: String::new(),
            approvals: "wait: 0s",
        }
    }

    pub fn script(self, script: Value) -> Self {
        Self { script, ..self }
    }

    /// More keys for the server's entry.
    pub fn keys(self, keys: &str) -> Self {
        Self {
            keys: keys.to_owned(),
            ..self
        }
    }

    /// More top-level YAML.
    pub fn policy(self, policy: &str) -> Self {
        Self {
            policy: policy.to_owned(),
            ..self
        }
    }

    pub fn approvals(self, approvals: &'static str) -> Self {
        Self { approvals, ..self }
    }

    /// Held calls block until they are decided.
    pub fn blocking(self) -> Self {
        self.approvals("wait: 10m")
    }

    pub fn env(mut self, name: &str, value: &str) -> Self {
        self.sandbox.set_env(name, value);
        self
    }

    /// A file beside the policy.
    pub fn file(self, name: &str, contents: &str) -> Self {
        self.sandbox.write(&format!("config/{name}"), contents);
        self
    }

    #[track_caller]
    pub fn start(self) -> Rig {
        let Self {
            over,
            sandbox,
            script,
            keys,
            policy,
            approvals,
        } = self;
        let server = over.server(&sandbox, script);
        let rest = format!("approvals: {{{approvals}}}\n{policy}");
        sandbox.policy(&format!("servers:\n  s: {}\n{rest}", server.entry(&keys)));
        let postern = sandbox.run(&[]);
        Rig {
            client: postern.connect("/mcp/s"),
            postern,
            server,
            sandbox,
        }
    }
}

pub struct Rig {
    pub client: Client,
    pub postern: Postern,
    pub server: Scripted,
    pub sandbox: Sandbox,
}

impl Rig {
    /// Another client of the server, not yet opened.
    pub fn another(&self) -> Client {
        Client::http(&self.postern.url("/mcp/s"))
    }

    /// Makes the server take `steps`, by way of an allowed call.
    #[track_caller]
    pub fn play(&mut self, steps: Value) -> Message {
        self.client.call("read", json!({"steps": steps}))
    }

    /// Makes a call that is queued, and returns the proposal's id.
    #[track_caller]
    pub fn propose(&mut self, arguments: Value) -> String {
        self.client.call("write", arguments).proposal()
    }

    /// Kills Postern without warning, and starts it again.
    #[track_caller]
    pub fn crash_and_restart(&mut self) {
        self.postern.kill();
        self.postern = self.sandbox.run(&[]);
        self.client = self.postern.connect("/mcp/s");
    }
}

/// A tool's result with one block of text.
pub fn text_result(text: &str) -> Value {
    json!({"content": [{"type": "text", "text": text}]})
}

/// The step that answers with that result.
pub fn says(text: &str) -> Value {
    json!({"result": text_result(text)})
}

/// The definition of a tool that only reads.
pub fn read_tool(name: &str) -> Value {
    json!({"name": name, "inputSchema": {"type": "object"}, "annotations": {"readOnlyHint": true}})
}
