//! `replay` and `suggest`, on the record of a real run.

use crate::harness::*;

/// Two reads, a long read, a write that is left pending, and a refused danger.
fn recorded() -> (Sandbox, Scripted) {
    let sandbox = Sandbox::new();
    let server = Scripted::stdio(&sandbox, json!({}));
    let (used, idle) = (server.entry("labels: [web]"), server.entry(""));
    sandbox.policy(&format!(
        "servers:\n  s: {used}\n  idle: {idle}\napprovals: {{wait: 0s}}"
    ));
    let postern = sandbox.run(&[]);
    let mut client = postern.connect("/mcp/s");
    for note in ["a".to_owned(), "b".to_owned(), "c".repeat(5000)] {
        client.call("read", json!({"note": note})).text();
    }
    client.call("write", json!({})).proposal();
    client.call("wipe", json!({})).error_code();
    postern.stop();
    (sandbox, server)
}

/// The change, tool and number of calls of each row.
fn changes(sandbox: &Sandbox, candidate: &str) -> Vec<String> {
    let candidate = sandbox.write("config/candidate.yaml", candidate);
    let rows = sandbox.list(&["replay", candidate.to_str().unwrap()]);
    let gist = |row: &Value| {
        format!("{} {} {}", row["change"], row["tool"], row["calls"]).replace('"', "")
    };
    rows.iter().map(gist).collect()
}

#[test]
fn replay_lists_what_is_newly_allowed_first_and_what_it_cannot_judge() {
    let (sandbox, _server) = recorded();
    assert_contains(
        &sandbox.cli(&["replay"]).success(),
        "5 recorded calls: 0 would change, 0 cannot be judged",
    );
    let rules = "rules:
  - {tools: [s/read], when: args.note == 'b', mode: deny}
  - {tools: [s/write], when: \"'web' in run.labels\", mode: allow}
  - {tools: [s/wipe], mode: require_approval}";
    assert_eq!(
        changes(&sandbox, &(sandbox.read(Sandbox::POLICY) + rules)),
        [
            "newly_allowed write 1",
            "no_longer_denied wipe 1",
            "newly_denied read 1",
            "cannot_judge read 1"
        ]
    );
}

#[test]
fn suggest_keeps_only_what_reached_a_server() {
    let (sandbox, _server) = recorded();
    let suggested = sandbox.cli(&["suggest"]).success();
    for line in ["tools: [read]", "access: read", "enabled: false"] {
        assert_contains(&suggested, line);
    }
    assert_eq!(changes(&sandbox, &suggested), ["newly_denied write 1"]);

    sandbox.cli(&["approve", &sandbox.pending()]).success();
    let suggested = sandbox.cli(&["suggest"]).success();
    assert_contains(&suggested, "tools: [read, write]");
    assert_eq!(changes(&sandbox, &suggested), [""; 0]);
}

#[test]
fn suggest_writes_a_first_policy_for_a_server_run_with_no_file() {
    let sandbox = Sandbox::new();
    assert_contains(&sandbox.cli(&["suggest"]).exits(2), "cannot read");
    let server = Scripted::http(&sandbox, json!({}));
    let postern = sandbox.run(&["--url", &server.url("/mcp")]);
    postern.connect("/mcp").call("read", json!({})).text();
    postern.stop();
    let suggested = sandbox.cli(&["suggest"]).success();
    assert_contains(&suggested, "tools: [read]");
    assert_eq!(changes(&sandbox, &suggested), [""; 0]);
}

#[test]
fn suggest_keeps_the_read_that_previews_a_write() {
    let sandbox = Sandbox::new();
    let file = sandbox.write("work/a.txt", "old");
    sandbox.policy(&format!(
        "servers: {{files: {{command: mcp-server-filesystem, args: [{:?}], tools: [read_text_file, 'list_*', write_file]}}}}\napprovals: {{wait: 0s}}",
        sandbox.path("work")
    ));
    let postern = sandbox.run(&[]);
    let write = json!({"path": file, "content": "new"});
    let id = postern
        .connect("/mcp/files")
        .call("write_file", write)
        .proposal();
    sandbox.cli(&["approve", &id]).success();
    postern.stop();
    let suggested = sandbox.cli(&["suggest"]).success();
    assert_contains(&suggested, "tools: [read_text_file, write_file]");

    sandbox.cli(&["check", "--strict"]).success();
    let lost = "a held `write_file` gets no preview";
    sandbox.edit_policy(
        "approvals",
        "profiles: {default: {tools: [files/write_file]}}\napprovals",
    );
    assert_contains(
        &sandbox.cli(&["check"]).success(),
        &format!("`default`, {lost}"),
    );
    sandbox.edit_policy("read_text_file,", "");
    assert_contains(
        &sandbox.cli(&["check"]).success(),
        &format!("warning: {lost}"),
    );
}
