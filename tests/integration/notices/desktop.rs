//! System notifications, raised through stand-ins for the programs that would show them.

use std::fs::{self, Permissions};
use std::os::unix::fs::PermissionsExt;

use crate::harness::*;

/// A user whose PATH has the stand-ins alone. They keep their arguments in `raised`.
fn user(tool: &str, policy: &str) -> (Sandbox, Scripted) {
    let mut sandbox = Sandbox::new();
    let tools = json!({"tools": [{"name": tool, "inputSchema": {"type": "object"}}]});
    let server = Scripted::http(&sandbox, tools);
    let entry = format!("{{url: \"{}\", tools: ['*']}}", server.url("/mcp"));
    sandbox.policy(&format!(
        "servers: {{s: {entry}}}\napprovals: {{wait: 0s}}\n{policy}"
    ));
    let raised = sandbox.write("raised", "");
    for program in ["bin/notify-send", "bin/osascript"] {
        let script = format!("#!/bin/sh\nprintf '%s\\0' \"$@\" >> {raised:?}\n");
        fs::set_permissions(
            sandbox.write(program, script),
            Permissions::from_mode(0o755),
        )
        .unwrap();
    }
    let path = sandbox.path("bin");
    sandbox.set_env("PATH", path.to_str().unwrap());
    sandbox.set_env("POSTERN_NO_DESKTOP", "0");
    (sandbox, server)
}

/// Holds one call, and returns its id and the arguments of all that was raised.
fn hold(sandbox: &Sandbox, flags: &[&str], tool: &str) -> (String, Vec<String>) {
    let mut client = sandbox.stdio(&[&["--server", "s"], flags].concat(), LEGACY);
    let id = client.call(tool, json!({"note": "private"})).proposal();
    client.close().success();
    let raised = sandbox.read("raised");
    (id, raised.split_terminator('\0').map(Into::into).collect())
}

#[test]
fn a_held_call_raises_one_with_the_servers_words_as_text() {
    let tool = r#"<b>"&\101"#;
    let (mut sandbox, _server) = user(tool, "");
    sandbox.set_env("DISPLAY", "nowhere");
    let (id, raised) = hold(&sandbox, &[], tool);
    let (option, shown) = match cfg!(target_os = "macos") {
        true => ("-e", r#"\u003cb>"&\101"#),
        false => ("--app-name=Postern", r#"\\u003cb&gt;"&amp;\\101"#),
    };
    assert_eq!(raised.len(), 4, "{raised:?}");
    assert_eq!(raised[0], option);
    assert_eq!(raised[2], "Postern: 1 call waits for approval");
    let body = format!("s/{shown} is held (risk: write).\npostern show {id}");
    assert_eq!(raised[3], body);
}

#[test]
fn the_policy_or_a_flag_overrules_the_default() {
    let rows: [(_, _, &[&str], _); 4] = [
        ("", "", &[], cfg!(target_os = "macos")),
        ("", "notify: {desktop: true}", &[], true),
        ("nowhere", "notify: {desktop: false}", &[], false),
        (
            "nowhere",
            "notify: {desktop: true}",
            &["--no-desktop"],
            false,
        ),
    ];
    each(rows, |(display, policy, flags, is_raised)| {
        let (mut sandbox, _server) = user("write", policy);
        sandbox.set_env("WAYLAND_DISPLAY", display);
        assert_eq!(!hold(&sandbox, flags, "write").1.is_empty(), is_raised);
    });
}

#[test]
fn a_missing_program_is_named() {
    let (sandbox, _server) = user("write", "notify: {desktop: true}");
    fs::remove_dir_all(sandbox.path("bin")).unwrap();
    let mut postern = sandbox.run(&[]);
    postern
        .connect("/mcp/s")
        .call("write", json!({}))
        .proposal();
    let said = postern.wait_for("no desktop notification");
    assert_contains(&said, "could not be run");
}
