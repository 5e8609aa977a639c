//! Every call is on record before it is answered.

use std::os::unix::fs::PermissionsExt;

use crate::harness::*;

#[test]
fn every_call_is_recorded_even_if_postern_is_killed_straight_after() {
    let mut rig = Setup::new(Over::Http).start();
    let calls = [
        ("read", "allow"),
        ("write", "require_approval"),
        ("wipe", "deny"),
        ("unlisted", "deny"),
        ("missing", "deny"),
    ];
    for (tool, _) in calls {
        rig.client.call(tool, json!({"for": tool}));
    }
    rig.postern.kill();

    let events = rig.sandbox.recorded_calls();
    assert_eq!(events.len(), calls.len(), "{events:#?}");
    for (event, (tool, mode)) in events.iter().zip(calls) {
        let expected = json!({"caller": "local", "server": "s", "tool": tool, "mode": mode, "arguments": {"for": tool}});
        for (field, value) in expected.as_object().unwrap() {
            assert_eq!(&event[field], value, "{field} of {event}");
        }
        assert!(
            event["time"].is_string() && event["run"].is_string(),
            "{event}"
        );
    }
    assert_contains(&events[0]["result"].to_string(), "called");
    rig.sandbox.cli(&["audit", "verify"]).success();
}

#[test]
fn an_allowed_write_is_on_record_before_the_server_has_it() {
    let mut rig = Setup::new(Over::Http)
        .policy("defaults: {write: allow}")
        .start();
    rig.client.start_call(
        "write",
        json!({"note": "intended", "steps": [{"wait": "never"}]}),
    );
    rig.server.wait_for("tools/call", 1);
    rig.postern.kill();
    assert_contains(&rig.sandbox.cli(&["audit", "--json"]).success(), "intended");
}

#[test]
fn the_outcome_of_an_approval_is_recorded() {
    let mut rig = Setup::new(Over::Http)
        .script(json!({"on": {"tools/call": [says("it is done")]}}))
        .start();
    let id = rig.propose(json!({}));
    rig.sandbox.cli(&["approve", &id]).success();
    let record = rig.sandbox.cli(&["audit", "--json"]).success();
    assert_contains(&record, &id);
    assert_contains(&record, "it is done");
}

#[test]
fn several_processes_share_one_record_and_one_run() {
    let rig = Setup::new(Over::Stdio).start();
    let launch = |_| rig.sandbox.stdio(&["--server", "s"], LEGACY);
    let mut clients: Vec<_> = (0..3).map(launch).chain([rig.client]).collect();
    for round in 0..10 {
        let calls: Vec<_> = clients
            .iter_mut()
            .map(|c| c.start_call("read", json!({"n": round})))
            .collect();
        for (client, call) in clients.iter_mut().zip(calls) {
            assert_eq!(client.finish(call).text_as_json()["with"]["n"], round);
        }
    }

    let events = rig.sandbox.recorded_calls();
    assert_eq!(events.len(), 40);
    assert!(events.iter().all(|event| event["run"] == events[0]["run"]));
    rig.sandbox.cli(&["audit", "verify"]).success();
}

#[test]
fn the_state_folder_is_private() {
    let rig = Setup::new(Over::Http).start();
    let mode = rig
        .sandbox
        .path("state")
        .metadata()
        .unwrap()
        .permissions()
        .mode();
    assert_eq!(mode & 0o777, 0o700);
}

#[test]
fn once_the_record_cannot_be_written_nothing_is_sent() {
    let sandbox = Sandbox::new();
    let server = Scripted::http(&sandbox, json!({}));
    sandbox.policy(&format!(
        "defaults: {{write: allow}}\nservers: {{s: {}}}",
        server.entry("")
    ));
    // A limit on the size of files stands in for a full disk.
    let limited = r#"trap "" XFSZ; ulimit -f 4096; exec "$0" run --listen 127.0.0.1:0"#;
    let postern =
        Postern::start(
            sandbox
                .program("sh")
                .args(["-c", limited, env!("CARGO_BIN_EXE_postern")]),
        );
    let mut client = postern.connect("/mcp/s");

    let mut answered = 0;
    let refusal = eventually("the record to fill up", || {
        let arguments = json!({"n": answered, "filler": "x".repeat(200_000), "steps": [says("")]});
        let answer = client.call("write", arguments);
        let ran = answer["result"] == text_result("");
        answered += usize::from(ran);
        (!ran).then(|| answer.failure())
    });
    assert_contains(&refusal, "record");
    assert_eq!(server.called().len(), answered);
    drop(postern);
    assert!(sandbox.recorded_calls().len() + 1 >= answered);
    sandbox.cli(&["audit", "verify"]).success();
}
