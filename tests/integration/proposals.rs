//! A held call, from the agent's side and the reviewer's.

use crate::harness::*;

fn collect(client: &mut Client, id: &str) -> Message {
    client.call("postern_wait", json!({"proposal": id, "seconds": 0}))
}

#[test]
fn a_queued_call_says_so_and_is_collected_after_approval() {
    let mut rig = Setup::new(Over::Http).approvals("wait: 200ms").start();
    let answer = rig.client.call("write", json!({"note": "hello"}));
    let id = answer.proposal();
    for part in ["queued", "postern_wait", &id] {
        assert_contains(&answer.refusal(), part);
    }
    assert_eq!(answer.decision()["mode"], "require_approval");
    assert_eq!(answer.decision()["status"], "pending");
    assert!(answer.result().get("structuredContent").is_none());

    let proposal = rig.sandbox.proposal(&id);
    let expected = json!({
        "status": "pending", "server": "s", "tool": "write", "arguments": {"note": "hello"},
        "caller": "local", "failure": null, "outcome_unknown": false, "summary": null,
    });
    for (field, value) in expected.as_object().unwrap() {
        assert_eq!(proposal.get(field), Some(value), "{field} of {proposal}");
    }
    assert!(proposal["run"].is_string() && proposal["created_at"].is_string());
    assert_contains(&rig.sandbox.cli(&["show", &id]).success(), "hello");
    assert_contains(&collect(&mut rig.client, &id).refusal(), "pending");
    assert!(rig.server.called().is_empty());

    let waiting = rig
        .client
        .start_call("postern_wait", json!({"proposal": id, "seconds": 40}));
    assert_contains(&rig.sandbox.cli(&["approve", &id]).success(), "hello");
    assert_eq!(
        rig.client.finish(waiting).text_as_json()["with"]["note"],
        "hello"
    );
    assert_eq!(
        collect(&mut rig.client, &id).text_as_json()["called"],
        "write"
    );
    assert_eq!(rig.sandbox.proposal(&id)["status"], "executed");
    rig.sandbox.cli(&["approve", &id]).exits(1);
    rig.sandbox.cli(&["reject", &id]).exits(1);
    assert_eq!(rig.server.called(), ["write"]);
}

#[test]
fn a_blocked_call_hears_progress_then_the_servers_own_result() {
    let mut rig = Setup::new(Over::Stdio).blocking().start();
    let long = "x".repeat(2000);
    let arguments = json!({"steps": [says(&long)]});
    let params = json!({"name": "write", "arguments": arguments, "_meta": {"progressToken": "p"}});
    let call = rig.client.start("tools/call", params);
    assert_eq!(
        rig.client.expect("notifications/progress")["params"]["progressToken"],
        "p"
    );

    let id = rig.sandbox.pending();
    rig.sandbox.cli(&["approve", &id]).success();
    assert_eq!(rig.client.finish(call).result(), &text_result(&long));
    let summary = rig.sandbox.proposal(&id)["summary"]
        .as_str()
        .unwrap()
        .chars()
        .count();
    assert!((1..=500).contains(&summary), "{summary}");
}

#[test]
fn a_rejection_carries_the_reviewers_reason() {
    let mut rig = Setup::new(Over::Http).blocking().start();
    let call = rig.client.start_call("write", json!({}));
    let id = rig.sandbox.pending();
    rig.sandbox
        .cli(&["reject", &id, "--reason", "not on a Friday"])
        .success();

    assert_contains(&rig.client.finish(call).refusal(), "not on a Friday");
    assert_contains(&collect(&mut rig.client, &id).refusal(), "not on a Friday");
    rig.sandbox.cli(&["approve", &id]).exits(1);
    assert_eq!(rig.sandbox.proposal(&id)["status"], "rejected");
    assert!(rig.server.called().is_empty());
}

#[test]
fn an_identical_call_joins_and_a_different_one_does_not() {
    let mut rig = Setup::new(Over::Http).start();
    let id = rig.propose(json!({"a": 1, "n": 9007199254740992_u64}));
    let reordered = json!({"n": 9007199254740992_u64, "a": 1});
    assert_eq!(
        rig.another()
            .open(MODERN)
            .call("write", reordered.clone())
            .proposal(),
        id
    );
    assert_ne!(rig.propose(json!({"a": 1, "n": 9007199254740993_u64})), id);

    rig.sandbox
        .edit_policy("approvals:", "defaults: {write: allow}\napprovals:");
    let mut others = 0..;
    until("writes to be allowed", || {
        rig.client
            .call("write", json!({"other": others.next()}))
            .decision()
            .is_null()
    });
    assert_eq!(rig.propose(reordered), id);
    assert_eq!(rig.server.called().len(), 1);
}

#[test]
fn a_client_that_times_out_and_retries_causes_one_execution() {
    each([LEGACY, MODERN], |version| {
        let rig = Setup::new(Over::Http).blocking().start();
        let mut client = rig.another().open(version);
        let first = client.start_call("write", json!({"n": 1}));
        let id = rig.sandbox.pending();
        client.hang_up(first);

        let retry = client.start_call("write", json!({"n": 1}));
        rig.sandbox.cli(&["approve", &id]).success();
        assert_eq!(client.finish(retry).text_as_json()["with"]["n"], 1);
        assert_eq!(rig.sandbox.proposals().len(), 1);
        assert_eq!(rig.server.called(), ["write"]);
    });
}

#[test]
fn a_result_that_nobody_saw_is_collected_once_by_a_retry() {
    let mut rig = Setup::new(Over::Http).start();
    let id = rig.propose(json!({}));
    rig.sandbox.cli(&["approve", &id]).success();
    assert_eq!(
        rig.client.call("write", json!({})).text_as_json()["called"],
        "write"
    );
    assert_ne!(rig.propose(json!({})), id);
    assert_eq!(rig.server.called(), ["write"]);
}

#[test]
fn cancelling_withdraws_a_proposal_that_nobody_else_waits_for() {
    let mut rig = Setup::new(Over::Http).blocking().start();
    let mut other = rig.another().open(LEGACY);
    let params = json!({"name": "write", "arguments": {}, "_meta": {"progressToken": 1}});
    let calls = [&mut rig.client, &mut other].map(|client| {
        let call = client.start("tools/call", params.clone());
        client.expect("notifications/progress");
        call
    });

    rig.client.cancel(calls[0]);
    rig.client.call("read", json!({})).text();
    let id = rig.sandbox.pending();
    other.cancel(calls[1]);
    rig.sandbox.wait_until(&id, "withdrawn");
    rig.sandbox.cli(&["approve", &id]).exits(1);
    assert_eq!(rig.server.called(), ["read"]);
}

#[test]
fn cancelling_does_not_interrupt_an_execution() {
    let mut rig = Setup::new(Over::Http).blocking().start();
    let call = rig.client.start_call(
        "write",
        json!({"steps": [{"wait": "go"}, says("finished")]}),
    );
    let id = rig.sandbox.pending();
    let mut approver = Process::spawn(&mut rig.sandbox.postern(&["approve", &id]));
    rig.server.wait_for("tools/call", 1);

    rig.client.cancel(call);
    assert_eq!(
        collect(&mut rig.client, &id).decision()["status"],
        "executing"
    );
    rig.server.release("go");
    assert_contains(&approver.finish().success(), "finished");
    assert!(rig.server.received("notifications/cancelled").is_empty());
}

#[test]
fn a_proposal_of_a_stateful_server_ends_with_its_link() {
    let mut rig = Setup::new(Over::Stdio).keys("stateful: true").start();
    let id = rig.propose(json!({}));
    rig.play(json!([{"exit": 0}])).failure();
    rig.sandbox.wait_until(&id, "withdrawn");
}

#[test]
fn an_unknown_proposal_is_an_error_for_agent_and_reviewer() {
    let mut rig = Setup::new(Over::Http).start();
    collect(&mut rig.client, "no-such-id").failure();
    rig.client.call("postern_wait", json!({})).failure();
    for command in ["show", "approve", "reject"] {
        assert_contains(
            &rig.sandbox.cli(&[command, "no-such-id"]).exits(1),
            "no-such-id",
        );
    }
}

#[test]
fn an_agents_text_cannot_steer_the_reviewers_terminal() {
    let mut rig = Setup::new(Over::Http).start();
    let text = "a\u{1b}[2J\u{9b}2J\u{202e}b";
    let id = rig.propose(json!({"note": text, "steps": [says(text)]}));
    for command in [
        &["proposals"][..],
        &["show", &id],
        &["approve", &id],
        &["audit"],
    ] {
        let printed = rig.sandbox.cli(command).exits(0);
        assert!(
            !printed.contains(['\u{1b}', '\u{9b}', '\u{202e}']),
            "{command:?}: {printed:?}"
        );
    }
}

#[test]
fn a_waiter_in_another_process_keeps_a_cancelled_proposal_and_gets_its_result() {
    let mut rig = Setup::new(Over::Stdio).blocking().start();
    let mut other = rig.sandbox.stdio(&["--server", "s"], LEGACY);
    let params = json!({"name": "write", "arguments": {}, "_meta": {"progressToken": 1}});
    let calls = [&mut rig.client, &mut other].map(|client| {
        let call = client.start("tools/call", params.clone());
        client.expect("notifications/progress");
        call
    });

    rig.client.cancel(calls[0]);
    until("the cancelled call to end", || {
        !rig.sandbox.recorded_calls().is_empty()
    });
    rig.sandbox
        .cli(&["approve", &rig.sandbox.pending()])
        .success();
    assert_eq!(other.finish(calls[1]).text_as_json()["called"], "write");
    assert_eq!(rig.server.called(), ["write"]);
}

#[test]
fn the_reviewer_sees_all_that_would_be_sent() {
    let mut rig = Setup::new(Over::Http).start();
    let params = json!({"name": "write", "arguments": {}, "force": "beside", "_meta": {"vendor/mode": "within"}});
    let id = rig.client.request("tools/call", params).proposal();
    let shown = rig.sandbox.cli(&["show", &id]).success();
    assert_contains(&shown, "beside");
    assert_contains(&shown, "within");
}
