//! The whole job, with real servers and the official clients.

use crate::harness::*;

fn files_policy(sandbox: &Sandbox) {
    sandbox.write("work/notes.txt", "first draft");
    sandbox.policy(&format!(
        "servers:
  files:
    command: mcp-server-filesystem
    args: [{:?}]
    tools: [read_text_file, write_file]",
        sandbox.path("work")
    ));
}

/// A read passes, a write waits and then runs, and an edit of the policy reaches the connection.
fn read_hold_approve_reload(sandbox: &Sandbox, client: &mut Client) {
    client.listen();
    assert_eq!(
        client.tools(),
        ["postern_wait", "read_text_file", "write_file"]
    );
    let notes = json!({"path": sandbox.path("work/notes.txt")});
    assert_eq!(
        client.call("read_text_file", notes.clone()).text(),
        "first draft"
    );
    assert_eq!(client.call("move_file", notes).error_code(), -32602);

    let path = sandbox.path("work/new.txt");
    let arguments = json!({"path": path, "content": "approved"});
    let write = client.start_call("write_file", arguments.clone());
    let id = sandbox.pending();
    assert!(!path.exists());
    assert_contains(
        &sandbox.cli(&["approve", &id]).success(),
        "Successfully wrote",
    );
    assert_eq!(sandbox.read("work/new.txt"), "approved");
    assert_contains(&client.finish(write).text(), "Successfully wrote");

    sandbox.edit_policy(", write_file", "");
    until("the tool to go", || {
        client.expect("notifications/tools/list_changed");
        client.tools() == ["read_text_file"]
    });
    assert_eq!(client.call("write_file", arguments).error_code(), -32602);
}

#[test]
fn every_official_client_does_the_job_over_http() {
    each(Sdk::ALL, |sdk| {
        let sandbox = Sandbox::new();
        files_policy(&sandbox);
        let postern = sandbox.run(&[]);
        let mut client = sdk.connect(&sandbox, Transport::Http(&postern.url("/mcp/files")));
        read_hold_approve_reload(&sandbox, &mut client);
    });
}

#[test]
fn every_official_client_does_the_job_over_stdio() {
    each(Sdk::ALL, |sdk| {
        let sandbox = Sandbox::new();
        files_policy(&sandbox);
        let mut client = sdk.connect(&sandbox, Transport::Stdio(&["stdio", "--server", "files"]));
        read_hold_approve_reload(&sandbox, &mut client);
    });
}

#[test]
fn a_server_that_prints_its_environment_shows_the_key_redacted() {
    const KEY: &str = "key-0f6d1c2b9a8e7d35";
    let mut sandbox = Sandbox::new();
    sandbox.set_env("EVERYTHING_KEY", KEY);
    sandbox.policy(
        "credentials: {key: {env: EVERYTHING_KEY}}
approvals: {wait: 0s}
servers:
  everything:
    command: mcp-server-everything
    env: {API_KEY: {credential: key}}
    tools: [echo]",
    );
    let postern = sandbox.run(&[]);
    let url = postern.url("/mcp/everything");
    let mut client = Sdk::TypeScriptModern.connect(&sandbox, Transport::Http(&url));
    assert_eq!(client.call("get-env", json!({})).error_code(), -32602);

    sandbox.edit_policy("[echo]", "[echo, get-env]\n    risk: {get-env: read}");
    until("get-env to be listed", || {
        client.tools().contains(&"get-env".into())
    });
    let environment = client.call("get-env", json!({}));
    assert_contains(
        environment.text_as_json()["API_KEY"].as_str().unwrap(),
        "REDACTED",
    );
    assert_lacks(&environment.raw, KEY);
    assert_lacks(&postern.stop(), KEY);
    assert_lacks(&sandbox.stored(), KEY);
}

#[test]
fn the_demo_plays_the_reviewer_when_there_is_no_terminal() {
    let sandbox = Sandbox::new();
    // Nothing is installed: the sample server is part of the binary.
    let mut demo = Process::spawn(sandbox.postern(&["demo"]).env("PATH", ""));
    let tour = demo.finish().success().to_lowercase();
    for stage in ["read", "refused", "held", "approve", "record"] {
        assert_contains(&tour, stage);
    }
}

#[test]
fn one_server_needs_no_policy_file() {
    each(
        ["run", "stdio"]
            .map(|face| [(face, "--"), (face, "--url")])
            .concat(),
        |(face, form)| {
            let sandbox = Sandbox::new();
            let server = Scripted::http(&sandbox, json!({"prompts": [{"name": "greet"}]}));
            let (program, url) = (
                repository("fixtures/scripted/stdio.mts"),
                server.url("/mcp"),
            );
            let arguments = match form {
                "--" => vec![
                    "--wait",
                    "0s",
                    "--",
                    "node",
                    program.to_str().unwrap(),
                    server.folder(),
                ],
                _ => vec!["--wait", "0s", "--url", &url],
            };
            let postern = (face == "run").then(|| sandbox.run(&arguments));
            let mut client = match &postern {
                Some(postern) => postern.connect("/mcp"),
                None => sandbox.stdio(&arguments, LEGACY),
            };

            assert_eq!(
                client.tools(),
                ["postern_wait", "read", "unlisted", "write"]
            );
            assert_eq!(
                client
                    .request("prompts/list", json!({}))
                    .listed("prompts", "name"),
                ["greet"]
            );
            let id = client.call("write", json!({})).proposal();
            sandbox.cli(&["approve", &id]).success();
            assert_eq!(server.called(), ["write"]);
        },
    );
}
