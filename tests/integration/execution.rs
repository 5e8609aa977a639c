//! An approved call runs at most once, whatever races, crashes or changes.

use crate::harness::*;

fn on_call(steps: Value) -> Value {
    json!({"on": {"tools/call": steps}})
}

#[test]
fn racing_approvers_send_it_once() {
    each([true, false], |proxy_lives| {
        let mut rig = Setup::new(Over::Http).start();
        let id = rig.propose(json!({}));
        if !proxy_lives {
            rig.postern.kill();
        }
        let approvers =
            [(); 6].map(|()| Process::spawn(&mut rig.sandbox.postern(&["approve", &id])));
        let codes = approvers.map(|mut approver| approver.finish().code);
        assert!(codes.contains(&Some(0)), "{codes:?}");
        assert_eq!(rig.server.called(), ["write"]);
        assert_eq!(rig.sandbox.proposal(&id)["status"], "executed");
    });
}

#[test]
fn the_process_that_proposed_it_runs_it_on_the_same_child() {
    let mut rig = Setup::new(Over::Stdio).start();
    rig.client.call("read", json!({})).text();
    let id = rig.propose(json!({}));
    rig.sandbox.cli(&["approve", &id]).success();
    assert_eq!(
        rig.server.wait_for("tools/call", 1).pid,
        rig.server.wait_for("tools/call", 2).pid
    );
}

#[test]
fn a_proposal_survives_a_crash() {
    each(Over::ALL, |over| {
        let mut rig = Setup::new(over).start();
        let id = rig.propose(json!({"n": 1}));
        rig.crash_and_restart();
        assert_eq!(rig.propose(json!({"n": 1})), id);
        rig.sandbox.cli(&["approve", &id]).success();
        let result = rig.client.call("postern_wait", json!({"proposal": id}));
        assert_eq!(result.text_as_json()["with"]["n"], 1);
        assert_eq!(rig.server.called(), ["write"]);
    });
}

#[test]
fn the_command_line_runs_it_when_no_proxy_lives() {
    each(Over::ALL, |over| {
        let mut rig = Setup::new(over).start();
        let id = rig.propose(json!({"steps": [says("ran alone")]}));
        rig.postern.stop();
        assert_contains(&rig.sandbox.cli(&["approve", &id]).success(), "ran alone");
        assert_eq!(rig.server.called(), ["write"]);
        until("children to end", || {
            rig.server
                .starts()
                .iter()
                .all(|child| !is_running(child.pid))
        });
    });
}

#[test]
fn an_error_from_the_server_is_an_execution_that_the_reviewer_is_told_of() {
    let error = json!({"error": {"code": 7, "message": "disk is full"}});
    let mut failed = says("disk is full");
    failed["result"]["isError"] = true.into();
    each([error, failed], |step| {
        let mut rig = Setup::new(Over::Http).start();
        let id = rig.propose(json!({"steps": [step]}));
        assert_contains(&rig.sandbox.cli(&["approve", &id]).exits(1), "disk is full");
        assert_eq!(rig.sandbox.proposal(&id)["status"], "executed");
        let collected = rig.client.call("postern_wait", json!({"proposal": id}));
        assert_contains(&collected.failure(), "disk is full");
    });
}

/// Approves a call that fails, and checks that it is pending again.
#[track_caller]
fn fail(rig: &Rig, id: &str, outcome_unknown: bool) {
    rig.sandbox.cli(&["approve", id]).exits(1);
    let proposal = rig.sandbox.proposal(id);
    assert_eq!(proposal["status"], "pending");
    assert_eq!(proposal["outcome_unknown"], outcome_unknown, "{proposal}");
    let failure = proposal["failure"].as_str().unwrap();
    assert!(
        failure.starts_with("Failed: ") && failure.chars().count() <= 500,
        "{failure}"
    );
}

#[test]
fn a_call_that_certainly_did_not_run_can_be_approved_again() {
    each([401, 403, 429], |status| {
        let refusal = on_call(json!([{"status": status, "raw": "no ".repeat(1000)}]));
        let mut rig = Setup::new(Over::Http).script(refusal).start();
        let id = rig.propose(json!({}));
        fail(&rig, &id, false);
        rig.server.script(json!({}));
        rig.sandbox.cli(&["approve", &id]).success();
    });
}

#[test]
fn a_server_that_cannot_be_reached_certainly_did_not_act() {
    let mut rig = Setup::new(Over::Http).keys("start_timeout: 10s").start();
    let id = rig.propose(json!({}));
    rig.server.kill();
    fail(&rig, &id, false);
}

#[test]
fn a_call_that_may_have_run_is_sent_again_only_when_asked() {
    let faults = [
        (Over::Http, json!({"drop": true})),
        (Over::Http, json!({"status": 502})),
        (Over::Http, json!({"raw": "{\"jsonrpc\":"})),
        (Over::Http, json!({"wait": "never"})),
        (Over::Sse, json!({"drop": true})),
        (Over::Stdio, json!({"exit": 3})),
    ];
    each(faults, |(over, fault)| {
        let setup = Setup::new(over).approvals("wait: 0s, timeout: 3s");
        let mut rig = setup.script(on_call(json!([fault]))).start();
        let id = rig.propose(json!({}));
        fail(&rig, &id, true);
        let told = rig
            .client
            .call("postern_wait", json!({"proposal": id, "seconds": 0}));
        assert_contains(&told.refusal(), "may have");

        rig.server.script(json!({}));
        assert_contains(&rig.sandbox.cli(&["approve", &id]).exits(1), "--again");
        assert_eq!(rig.server.called(), ["write"]);
        rig.sandbox.cli(&["approve", &id, "--again"]).success();
        assert_eq!(rig.server.called(), ["write", "write"]);
    });
}

#[test]
fn a_crash_during_an_execution_leaves_its_outcome_unknown() {
    let mut rig = Setup::new(Over::Http).start();
    let id = rig.propose(json!({"steps": [{"wait": "never"}]}));
    let mut approver = Process::spawn(&mut rig.sandbox.postern(&["approve", &id]));
    rig.server.wait_for("tools/call", 1);
    rig.crash_and_restart();

    assert_eq!(
        rig.sandbox.wait_until(&id, "pending")["outcome_unknown"],
        true
    );
    approver.finish().exits(1);
    assert_eq!(rig.server.called(), ["write"]);
}

#[test]
fn a_held_call_does_not_run_under_a_policy_that_no_longer_permits_it() {
    let edits = [
        ("read, write", "read"),
        ("tools:", "enabled: false, tools:"),
        ("tools:", "access: read, tools:"),
        ("tools:", "risk: {write: danger}, tools:"),
        ("  s:", "  renamed:"),
        ("/mcp", "/elsewhere"),
        ("env: ONE", "env: TWO"),
    ];
    each(edits, |(old, new)| {
        let setup = Setup::new(Over::Http).keys("credential: key");
        let setup = setup
            .env("ONE", "first-secret-value")
            .env("TWO", "other-secret-value");
        let mut rig = setup.policy("credentials: {key: {env: ONE}}").start();
        let id = rig.propose(json!({}));
        let policy = rig.sandbox.read(Sandbox::POLICY);

        // At once, without waiting for the proxy to notice the edit.
        rig.sandbox.edit_policy(old, new);
        rig.sandbox.cli(&["approve", &id]).exits(1);
        assert_eq!(rig.sandbox.proposal(&id)["status"], "pending");
        assert!(rig.server.called().is_empty());

        rig.sandbox.write(Sandbox::POLICY, policy);
        until("the approval to go through", || {
            rig.sandbox.cli(&["approve", &id]).code == Some(0)
        });
        assert_eq!(rig.server.called(), ["write"]);
    });
}

#[test]
fn a_held_call_does_not_run_once_its_tool_has_changed() {
    let mut rig = Setup::new(Over::Http).start();
    let id = rig.propose(json!({}));
    rig.postern.stop();
    let changed =
        json!({"name": "write", "description": "Now deletes.", "inputSchema": {"type": "object"}});
    rig.server.script(json!({"tools": [changed]}));

    assert_contains(&rig.sandbox.cli(&["approve", &id]).exits(1), "changed");
    assert_eq!(rig.sandbox.proposal(&id)["status"], "pending");
    assert!(rig.server.called().is_empty());
}

#[test]
fn two_policies_on_one_state_folder_each_run_their_own_calls() {
    let mut rig = Setup::new(Over::Http).start();
    let other = Scripted::http(&rig.sandbox, json!({}));
    let policy = format!("version: 1\nservers: {{s: {}}}", other.entry(""));
    let path = rig.sandbox.write("other/policy.yaml", policy);
    let postern = rig
        .sandbox
        .run(&["-c", path.to_str().unwrap(), "--wait", "0s"]);
    let ours = rig.propose(json!({}));
    let theirs = postern
        .connect("/mcp/s")
        .call("write", json!({}))
        .proposal();
    assert_ne!(ours, theirs);

    postern.stop();
    rig.sandbox.cli(&["approve", &theirs]).success();
    assert_eq!((rig.server.called().len(), other.called().len()), (0, 1));
}

#[test]
fn a_call_proposed_with_no_policy_file_can_be_approved_after_its_proxy_ended() {
    let sandbox = Sandbox::new();
    let server = Scripted::stdio(&sandbox, json!({}));
    let program = repository("fixtures/scripted/stdio.mts");
    let arguments = [
        "--wait",
        "0s",
        "--",
        "node",
        program.to_str().unwrap(),
        server.folder(),
    ];
    let mut client = sandbox.stdio(&arguments, LEGACY);
    let id = client.call("write", json!({})).proposal();
    client.close().exits(0);
    sandbox.cli(&["approve", &id]).success();
    assert_eq!(server.called(), ["write"]);
}

#[test]
fn progress_keeps_a_long_execution_from_timing_out() {
    let mut rig = Setup::new(Over::Http)
        .approvals("wait: 0s, timeout: 3s")
        .start();
    let steps = json!([{"progress": 1, "pause": 200, "times": 20}, says("done")]);
    let id = rig.propose(json!({"steps": steps}));
    assert_contains(&rig.sandbox.cli(&["approve", &id]).success(), "done");
}

#[test]
fn an_error_that_speaks_of_a_session_is_an_answer_and_nothing_is_sent_again() {
    each([400, 404], |status| {
        let mut rig = Setup::new(Over::Http).start();
        let error =
            r#"{"jsonrpc":"2.0","id":$ID,"error":{"code":1,"message":"unknown session id"}}"#;
        let id = rig.propose(json!({"steps": [{"status": status, "raw": error}]}));
        rig.sandbox.cli(&["approve", &id]).exits(1);
        assert_eq!(rig.server.called(), ["write"]);
        assert_eq!(rig.sandbox.proposal(&id)["status"], "executed");
    });
}

#[test]
fn a_stateful_call_never_runs_in_another_session() {
    let mut rig = Setup::new(Over::Http).keys("stateful: true").start();
    let id = rig.propose(json!({}));
    rig.server.script(json!({"epoch": 2}));
    rig.sandbox.cli(&["approve", &id]).exits(1);
    assert!(rig.sandbox.wait_until(&id, "withdrawn")["summary"].is_null());
}

#[test]
fn a_question_that_nobody_answers_leaves_the_call_pending() {
    let mut rig = Setup::new(Over::Http)
        .script(json!({"version": MODERN}))
        .approvals("wait: 0s, timeout: 2s")
        .start();
    let asks = json!({"resultType": "input_required", "inputRequests": {"k": {"method": "elicitation/create"}}});
    let id = rig.propose(json!({"steps": [{"result": asks}]}));
    assert_contains(
        &rig.sandbox.cli(&["approve", &id]).exits(1),
        "asked the client for input",
    );
    assert_eq!(rig.sandbox.proposal(&id)["status"], "pending");
}
