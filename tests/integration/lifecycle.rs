//! Starting and stopping.

use crate::harness::*;

#[test]
fn a_slow_server_delays_no_opening_and_no_probe() {
    let mut rig = Setup::new(Over::Stdio)
        .script(json!({"start": [{"wait": "go"}]}))
        .start();
    rig.another().open(MODERN);
    rig.postern.connect("/mcp");
    rig.sandbox.stdio(&["--server", "s"], LEGACY);
    for probe in ["/healthz", "/readyz"] {
        assert_eq!(Request::get(&rig.postern.url(probe)).send().status, 200);
    }
    assert!(rig.client.opening["capabilities"]["tools"].is_object());

    let call = rig.client.start_call("read", json!({}));
    rig.server.release("go");
    assert_eq!(rig.client.finish(call).text_as_json()["called"], "read");
}

#[test]
fn a_server_that_never_starts_is_an_error_after_its_start_timeout() {
    let setup = Setup::new(Over::Stdio).keys("start_timeout: 500ms");
    let mut rig = setup.script(json!({"start": [{"wait": "never"}]})).start();
    rig.client.call("read", json!({})).failure();
    rig.client.request("tools/list", json!({})).error_code();
}

#[test]
fn a_missing_program_is_named() {
    let sandbox = Sandbox::new();
    sandbox.policy("servers: {s: {command: no-such-program, tools: ['*']}}");
    let postern = sandbox.run(&[]);
    let answer = postern.connect("/mcp/s").request("tools/list", json!({}));
    assert_contains(&answer.failure(), "no-such-program");
}

#[test]
fn shutdown_finishes_calls_in_flight_and_reaps_children() {
    each([Signal::TERM, Signal::INT], |signal| {
        let mut rig = Setup::new(Over::Stdio).blocking().start();
        rig.client.listen();
        let held = rig.client.start_call("write", json!({}));
        let id = rig.sandbox.pending();
        let read = rig
            .client
            .start_call("read", json!({"steps": [{"wait": "go"}, says("done")]}));
        rig.server.wait_for("tools/call", 1);

        rig.postern.signal(signal);
        let ready = Request::get(&rig.postern.url("/readyz"));
        until("it to stop being ready", || {
            !ready.try_send().is_ok_and(|probe| probe.status == 200)
        });
        rig.server.release("go");
        assert_eq!(rig.client.finish(read).text(), "done");
        assert_eq!(rig.client.finish(held).proposal(), id);
        rig.postern.finish().exits(0);
        assert!(
            rig.server
                .starts()
                .iter()
                .all(|child| !is_running(child.pid))
        );
        assert_eq!(rig.sandbox.pending(), id);
    });
}

#[test]
fn stdio_answers_what_was_asked_before_its_input_closed() {
    let rig = Setup::new(Over::Stdio).start();
    let mut client = rig.sandbox.stdio(&["--server", "s"], LEGACY);
    let call = client.start_call("read", json!({}));
    client.close().exits(0);
    assert_eq!(client.finish(call).text_as_json()["called"], "read");
    assert!(
        client.heard.iter().all(|line| line["jsonrpc"] == "2.0"),
        "{:?}",
        client.heard
    );
    assert!(!is_running(rig.server.wait_for("tools/call", 1).pid));
}

#[test]
fn a_port_in_use_is_named() {
    let rig = Setup::new(Over::Http).start();
    let address = rig.postern.origin.trim_start_matches("http://");
    assert_contains(
        &rig.sandbox.cli(&["run", "--listen", address]).exits(1),
        address,
    );
}

#[test]
fn shutdown_lets_an_approved_call_finish() {
    let mut rig = Setup::new(Over::Stdio).start();
    let id = rig.propose(json!({"steps": [{"wait": "go"}, says("done")]}));
    let mut approver = Process::spawn(&mut rig.sandbox.postern(&["approve", &id]));
    rig.server.wait_for("tools/call", 1);

    rig.postern.signal(Signal::TERM);
    let ready = Request::get(&rig.postern.url("/readyz"));
    until("it to stop listening", || ready.try_send().is_err());
    rig.server.release("go");
    assert_contains(&approver.finish().success(), "done");
    rig.postern.finish().exits(0);
}

#[test]
fn stdio_ends_with_its_input_and_leaves_a_held_call_pending() {
    let rig = Setup::new(Over::Stdio).blocking().start();
    each([LEGACY, MODERN], |version| {
        let mut client = rig.sandbox.stdio(&["--server", "s"], version);
        client.listen();
        client.start_call("write", json!({"from": version}));
        let id = rig.sandbox.pending();
        client.close().exits(0);
        rig.sandbox.cli(&["approve", &id]).success();
    });
}

#[test]
fn a_request_beyond_the_size_limit_is_refused_and_the_next_is_served() {
    let rig = Setup::new(Over::Http).start();
    let mut piped = rig.sandbox.stdio(&["--server", "s"], LEGACY);
    let small = piped.frame(
        1,
        "tools/call",
        json!({"name": "read", "arguments": {"text": "TEXT"}}),
    );
    piped.send(&small.replace("TEXT", &"x".repeat(70 << 20)));
    assert_contains(
        &piped
            .take("an error", |answer| answer["error"].is_object())
            .failure(),
        "MiB",
    );
    piped.call("read", json!({})).text();
    assert_eq!(rig.server.called(), ["read"]);
}
