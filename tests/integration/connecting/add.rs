//! `postern add`.

use std::fs::{self, Permissions};
use std::os::unix::fs::PermissionsExt;

use serde_json::json;

use super::policy;
use crate::harness::*;

const SECRET: &str = "a-marker-secret-for-add";

fn sandbox() -> Sandbox {
    let sandbox = Sandbox::new();
    sandbox.policy("servers: {} # Ours.");
    sandbox
}

#[test]
fn a_real_server_is_tested_rated_and_written() {
    let sandbox = sandbox();
    let add = ["add", "files", "--tools", "read_*,write_file"];
    let command = ["--", "mcp-server-filesystem", "."];
    let report = sandbox.cli(&[&add[..], &command].concat()).success();
    let row = report.lines().find(|it| it.starts_with("edit_file "));
    assert!(row.is_some_and(|row| row.ends_with(" write")), "{report}");

    let expected = json!({
        "command": "mcp-server-filesystem",
        "args": ["."],
        "cwd": sandbox.path("work"),
        "tools": ["read_*", "write_file"],
    });
    assert_eq!(policy(&sandbox)["servers"]["files"], expected);
    assert_contains(&sandbox.read(Sandbox::POLICY), "# Ours.");
}

#[test]
fn a_catalog_entry_says_which_variable_holds_the_token() {
    let mut sandbox = sandbox();
    let server = Scripted::http(&sandbox, json!({"token": SECRET}));
    let url = format!("{}/mcp", server.origin);
    let add = ["add", "issues", "--from", "linear", "--url", &url];
    assert_contains(&sandbox.cli(&add).exits(2), "LINEAR_API_KEY");

    sandbox.set_env("LINEAR_API_KEY", SECRET);
    sandbox.cli(&add).success();
    let policy = policy(&sandbox);
    assert_eq!(policy["servers"]["issues"]["catalog"], "linear");
    let credentials = json!({"issues-authorization": {"env": "LINEAR_API_KEY"}});
    assert_eq!(policy["credentials"], credentials);
}

#[test]
fn a_secret_argument_reaches_the_server_whole_and_stays_out_of_the_policy() {
    let sandbox = sandbox();
    let script = r#"printf '%s\n' "$@" > "$0"; exec mcp-server-memory"#;
    let (seen, key) = (sandbox.path("seen"), format!("--key={SECRET} $HOME'"));
    let command = ["sh", "-c", script, seen.to_str().unwrap(), &key, "a; b"];
    let add = [&["add", "s", "--"], &command[..]].concat();
    sandbox.cli(&add).success();
    assert_eq!(sandbox.read("seen"), format!("{key}\na; b\n"));
    assert!(!sandbox.read(Sandbox::POLICY).contains(SECRET));
}

#[test]
fn a_package_is_pinned_before_it_is_tested() {
    let mut sandbox = sandbox();
    // Stand-ins, so that the test needs no registry.
    for (name, script) in [
        ("bin/npm", r#"[ "$2" = @a/b@latest ] && echo '"1.2.3"'"#),
        (
            "bin/npx",
            r#"[ "$2" = @a/b@1.2.3 ] && exec mcp-server-memory"#,
        ),
    ] {
        let path = sandbox.write(name, format!("#!/bin/sh\n{script}\n"));
        fs::set_permissions(path, Permissions::from_mode(0o755)).unwrap();
    }
    let folders = [
        sandbox.path("bin"),
        tool("conda/bin"),
        tool("node/node_modules/.bin"),
    ];
    let path = std::env::join_paths(folders.into_iter().chain(["/usr/bin".into()])).unwrap();
    sandbox.set_env("PATH", path.to_str().unwrap());
    let add = ["add", "s", "--", "npx", "-y", "@a/b@latest"];
    sandbox.cli(&add).success();
    let args = &policy(&sandbox)["servers"]["s"]["args"];
    assert_eq!(*args, json!(["-y", "@a/b@1.2.3"]));
}

#[test]
fn a_failure_leaves_the_policy_as_it_was() {
    let sandbox = Sandbox::new();
    sandbox.policy("servers: {taken: {command: a, tools: []}}");
    let before = sandbox.read(Sandbox::POLICY);
    let with_secret = format!("s --env TOKEN={SECRET} -- no-such-program");
    for (arguments, status, cause) in [
        (with_secret.as_str(), 1, "no-such-program"),
        (
            "s --tools read_grap -- mcp-server-memory",
            2,
            "`read_graph`",
        ),
        ("taken -- mcp-server-memory", 2, "already has"),
        ("a/b -- mcp-server-memory", 2, "letters, digits"),
        ("s --from filesystem", 2, "-- FOLDER"),
        ("s", 2, "--url"),
        ("s mcp-server-memory", 2, "<NAME> -- <COMMAND>"),
    ] {
        let arguments: Vec<_> = ["add"].into_iter().chain(arguments.split(' ')).collect();
        assert_contains(&sandbox.cli(&arguments).exits(status), cause);
        assert_eq!(sandbox.read(Sandbox::POLICY), before);
    }
    assert!(!sandbox.path("config/secrets/s-token").exists());
}

#[test]
fn a_stored_secret_and_one_too_short_to_redact_are_mentioned() {
    let add = [
        "add",
        "s",
        "--env",
        "API_KEY=abc123",
        "--",
        "mcp-server-memory",
    ];
    let said = sandbox().cli(&add).success();
    assert_contains(&said, "secrets/s-api-key");
    assert_contains(&said, "s-api-key has `redact: false`");
    assert_lacks(&said, "abc123");
}
