//! The clients that people use connect, set up as docs/clients.md says, with no account.
// They would call home, so they run in a network namespace.
#![cfg(target_os = "linux")]

use std::path::Path;

use crate::harness::*;

/// A user who has Postern on their PATH, with the fixture in the policy at the default place.
struct User {
    postern: Postern,
    fixture: Everything,
    sandbox: Sandbox,
}

impl User {
    fn new() -> Self {
        let mut sandbox = Sandbox::new();
        let fixture = Everything::new(&sandbox, Wire::Http, "both").alone(&sandbox);
        let folders = [
            Path::new(env!("CARGO_BIN_EXE_postern")).with_file_name(""),
            tool("conda/bin"),
            tool("node/node_modules/.bin"),
            "/usr/bin".into(),
            "/bin".into(),
        ];
        sandbox.set_env(
            "PATH",
            std::env::join_paths(folders).unwrap().to_str().unwrap(),
        );
        // Some clients pass few variables on, so `postern stdio` must find the policy without any.
        sandbox.write(
            "home/.config/postern/policy.yaml",
            sandbox.read(Sandbox::POLICY),
        );
        sandbox.set_env("GEMINI_CLI_TRUST_WORKSPACE", "true");
        Self {
            postern: sandbox.run(&[]),
            fixture,
            sandbox,
        }
    }

    /// Runs a command line, in which `ORIGIN` stands for Postern's, and returns all it printed.
    #[track_caller]
    fn types(&self, line: &str) -> String {
        let line = line.replace("ORIGIN", &self.postern.origin);
        let mut words = line.split(' ');
        let mut command = self.sandbox.program(words.next().unwrap());
        Process::spawn(command.args(words)).finish().exits(0)
    }
}

#[test]
fn claude_code() {
    with_loopback_only(|| {
        let user = User::new();
        user.types("claude mcp add piped -- postern stdio");
        user.types("claude mcp add --transport http merged ORIGIN/mcp");
        user.types("claude mcp add --transport http single ORIGIN/mcp/fixture");
        user.types("claude mcp add --transport sse streamed ORIGIN/sse");
        let listing = user.types("claude mcp list");
        // A server whose tools cannot be listed has more on its line.
        assert_eq!(listing.matches("✔ Connected\n").count(), 4, "{listing}");
    });
}

#[test]
fn gemini_cli() {
    with_loopback_only(|| {
        let user = User::new();
        user.types("gemini mcp add --scope user piped postern stdio");
        user.types("gemini mcp add --scope user --transport http merged ORIGIN/mcp");
        user.types("gemini mcp add --scope user --transport http single ORIGIN/mcp/fixture");
        user.types("gemini mcp add --scope user --transport sse streamed ORIGIN/sse");
        let listing = user.types("gemini mcp list");
        assert_eq!(listing.matches("- Connected").count(), 4, "{listing}");
    });
}

#[test]
fn codex() {
    with_loopback_only(|| {
        let user = User::new();
        user.types("codex mcp add piped -- postern stdio");
        user.types("codex mcp add merged --url ORIGIN/mcp");

        let mut codex = Client::stdio(user.sandbox.program("codex").arg("app-server"));
        codex
            .request(
                "initialize",
                json!({"clientInfo": {"name": "tests", "version": "1"}}),
            )
            .result();
        codex.notify("initialized", json!({}));
        let statuses = codex.request("mcpServerStatus/list", json!({}));
        assert_eq!(statuses.listed("data", "name"), ["merged", "piped"]);
        for status in statuses.result()["data"].as_array().unwrap() {
            assert!(status["tools"]["fixture__greet"].is_object(), "{status}");
        }

        let thread = codex.request("thread/start", json!({})).result()["thread"]["id"].clone();
        let call = |server: &str, tool: &str, arguments: Value| -> Value {
            json!({"threadId": thread, "server": server, "tool": tool, "arguments": arguments})
        };
        for server in ["piped", "merged"] {
            let greet = call(server, "fixture__greet", json!({"name": server}));
            assert_eq!(
                codex.request("mcpServer/tool/call", greet).text(),
                format!("Hello, {server}!")
            );
        }

        let write = call("merged", "fixture__add_note", json!({"text": "from Codex"}));
        let write = codex.start("mcpServer/tool/call", write);
        let proposal = user.sandbox.pending();
        assert_eq!(user.fixture.count("note from Codex"), 0);
        user.sandbox.cli(&["approve", &proposal]).success();
        assert_eq!(codex.finish(write).text(), "Noted: from Codex");
    });
}

#[test]
fn inspector() {
    with_loopback_only(|| {
        let user = User::new();
        let targets = [
            "postern stdio",
            "postern stdio --protocol-era modern",
            "ORIGIN/mcp",
            "ORIGIN/mcp --protocol-era modern",
            "ORIGIN/sse",
        ];
        each(targets, |target| {
            let inspect =
                |order| user.types(&format!("mcp-inspector --cli {target} --method {order}"));
            assert_contains(&inspect("tools/list"), "postern_wait");
            let greeting = inspect("tools/call --tool-name fixture__greet --tool-arg name=you");
            assert_contains(&greeting, "Hello, you!");
        });
    });
}
