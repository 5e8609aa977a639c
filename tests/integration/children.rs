//! Servers that Postern launches.

use crate::harness::*;

#[test]
fn a_grandchild_that_ignores_term_ends_with_postern() {
    let sandbox = Sandbox::new();
    let server = Scripted::stdio(&sandbox, json!({}));
    let script = r#"trap "" TERM; sleep 120 & echo $! >> grandchildren; node "$0" "$1"; wait"#;
    let args = json!([
        "-c",
        script,
        repository("fixtures/scripted/stdio.mts"),
        server.folder()
    ]);
    sandbox.policy(&format!(
        "servers: {{s: {{command: sh, args: {args}, tools: [read]}}}}"
    ));
    let postern = sandbox.run(&[]);
    postern.connect("/mcp/s").call("read", json!({})).text();

    postern.stop();
    for id in sandbox.read("config/grandchildren").lines() {
        until("the grandchild to end", || !is_running(id.parse().unwrap()));
    }
}

#[test]
fn an_exit_fails_open_calls_by_name_and_delivers_the_last_answer() {
    let mut rig = Setup::new(Over::Stdio).start();
    let open = [(); 2].map(|()| rig.client.start_call("read", json!({"steps": []})));
    rig.server.wait_for("tools/call", 2);

    assert_eq!(
        rig.play(json!([says("last words"), {"exit": 37}])).text(),
        "last words"
    );
    for call in open {
        assert_contains(&rig.client.finish(call).failure(), "37");
    }
    assert_eq!(rig.server.called().len(), 3);
}

#[test]
fn a_banner_is_logged_and_stderr_is_drained() {
    let start = json!([{"raw": "Welcome to the server\n\n"}, {"noise": 1 << 20}]);
    let mut rig = Setup::new(Over::Stdio)
        .script(json!({"start": start}))
        .start();
    assert_eq!(
        rig.play(json!([{"raw": "{not json\n"}, {"noise": 1 << 20}, says("done")]))
            .text(),
        "done"
    );
    rig.postern.wait_for("Welcome to the server");
}

#[test]
fn a_child_is_shared_within_a_run_unless_isolated() {
    each(
        [("", true), ("isolate: session", false)],
        |(keys, shared)| {
            let mut rig = Setup::new(Over::Stdio).keys(keys).start();
            let mut other = rig.another().open(LEGACY);
            rig.client.call("read", json!({})).text();
            other.call("read", json!({})).text();
            let [first, second] = [1, 2].map(|nth| rig.server.wait_for("tools/call", nth).pid);
            assert_eq!(first == second, shared);

            other.post("").method("DELETE").send();
            until("the child to go with its session", || {
                is_running(second) == shared
            });
            rig.client.call("read", json!({})).text();
        },
    );
}

#[test]
fn two_clients_launch_stdio_at_once_on_one_new_state_folder() {
    let sandbox = Sandbox::new();
    let server = Scripted::stdio(&sandbox, json!({}));
    sandbox.policy(&format!("servers: {{s: {}}}", server.entry("")));
    let clients = [(); 2].map(|()| Client::stdio(&mut sandbox.postern(&["stdio"])));
    for (mut client, version) in clients.into_iter().zip([LEGACY, MODERN]) {
        client = client.open(version);
        let call = client.start_call("s__write", json!({"from": version}));
        sandbox.cli(&["approve", &sandbox.pending()]).success();
        assert_eq!(client.finish(call).text_as_json()["with"]["from"], version);
    }
}

#[test]
fn a_client_that_does_not_read_stalls_no_other_on_the_same_child() {
    let mut rig = Setup::new(Over::Stdio).start();
    let log = json!({"method": "notifications/message", "params": {"level": "error", "data": "x".repeat(50_000)}});
    let steps = json!([{"send": log, "times": 1000}, {"broadcast": {"method": "notifications/tools/list_changed"}}]);
    let flood = rig.client.frame(
        1,
        "tools/call",
        json!({"name": "read", "arguments": {"steps": steps}}),
    );
    rig.client.tools();
    let lists = rig.server.received("tools/list").len();
    let _unread = rig.client.post(&flood).send();

    rig.server.wait_for("tools/list", lists + 1);
    rig.client.call("read", json!({})).text();
}
