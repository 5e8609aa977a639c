//! Servers come back without a restart of Postern, and no call is sent twice.

use crate::harness::*;

fn wait_until_served(rig: &mut Rig) {
    until("the server to be back", || {
        let answer = rig.client.call("read", json!({}));
        answer["result"].is_object() && answer["result"]["isError"] != true
    });
}

#[test]
fn a_write_whose_answer_is_lost_is_not_sent_again() {
    each(Over::ALL, |over| {
        let mut rig = Setup::new(over).policy("defaults: {write: allow}").start();
        for round in 1..=2 {
            let lost = rig.client.call("write", json!({"steps": [{"drop": true}]}));
            assert_contains(&lost.failure(), "may have");
            assert!(rig.client.tools().contains(&"write".into()));
            wait_until_served(&mut rig);
            assert_eq!(
                rig.server
                    .called()
                    .iter()
                    .filter(|tool| *tool == "write")
                    .count(),
                round
            );
        }
    });
}

#[test]
fn a_child_that_keeps_crashing_is_restarted_with_backoff() {
    let mut rig = Setup::new(Over::Stdio)
        .script(json!({"start": [{"exit": 1}]}))
        .start();
    for _ in 0..20 {
        rig.client.call("read", json!({})).failure();
    }
    let starts = rig.server.starts().len();
    assert!(starts < 20, "{starts} starts");
    rig.server.script(json!({}));
    wait_until_served(&mut rig);
}

#[test]
fn a_server_that_was_down_at_the_start_is_announced_when_it_comes_up() {
    let mut rig = Setup::new(Over::Http)
        .script(json!({"token": "not yet"}))
        .start();
    rig.client.listen();
    rig.client.request("tools/list", json!({})).error_code();
    rig.server.script(json!({}));
    rig.client.expect("notifications/tools/list_changed");
    assert_eq!(rig.client.tools(), ["postern_wait", "read", "write"]);
}

#[test]
fn an_expired_session_is_renewed_once() {
    let mut rig = Setup::new(Over::Http).start();
    rig.client.call("read", json!({})).text();
    rig.server.script(json!({"epoch": 2}));
    for call in [(); 5].map(|()| rig.client.start_call("read", json!({}))) {
        rig.client.finish(call).text();
    }
    let calls = rig.server.received("tools/call");
    let sessions = calls
        .iter()
        .map(|call| call.headers["mcp-session-id"].as_str().unwrap());
    assert_eq!(sessions.collect::<std::collections::HashSet<_>>().len(), 2);

    rig.play(json!([{"status": 404}])).failure();
    assert_eq!(rig.server.called().len(), calls.len() + 2);
}

#[test]
fn a_dropped_stream_of_notices_is_opened_again() {
    let mut rig = Setup::new(Over::Http).keys("pin: none").start();
    rig.client.tools();
    rig.client.listen();
    until("Postern to listen", || {
        rig.server.log().iter().any(|request| request.verb == "GET")
    });
    rig.play(json!([{"drop": "streams"}, says("")])).text();

    rig.server.script(json!({"tools": [read_tool("read")]}));
    until("a notice to be heard again", || {
        rig.play(json!([{"broadcast": {"method": "notifications/tools/list_changed"}}, says("")]));
        rig.client.tools() == ["read"]
    });
}

#[test]
fn a_broken_answer_stream_is_resumed_from_its_last_event() {
    let mut rig = Setup::new(Over::Http)
        .script(json!({"on": {"resume": [says("resumed")]}}))
        .start();
    let headers = json!({"content-type": "text/event-stream"});
    let primed = json!({"status": 200, "headers": headers, "raw": "id: e1\nretry: 10\ndata:\n\n"});
    assert_eq!(rig.play(json!([primed])).text(), "resumed");
    assert!(
        rig.server
            .log()
            .iter()
            .any(|request| request.headers["last-event-id"] == "e1")
    );
    assert_eq!(rig.server.called(), ["read"]);
}

#[test]
fn a_server_that_is_replaced_by_one_of_the_other_era_is_followed() {
    let rows = [(LEGACY, MODERN), (MODERN, LEGACY)].map(|eras| [(eras, LEGACY), (eras, MODERN)]);
    each(rows.concat(), |((before, after), version)| {
        let mut rig = Setup::new(Over::Http)
            .script(json!({"version": before}))
            .start();
        rig.client = rig.another().open(version);
        rig.client.call("read", json!({})).text();
        rig.server
            .script(json!({"version": after, "epoch": 2, "strict": true}));
        wait_until_served(&mut rig);
    });
}

#[test]
fn a_subscription_outlives_its_child() {
    let mut rig = Setup::new(Over::Stdio).keys("resources: ['*']").start();
    rig.client.listen();
    rig.client
        .request("resources/subscribe", json!({"uri": "notes://1"}))
        .result();
    rig.play(json!([{"exit": 1}])).failure();
    let [first, second] = [1, 2].map(|nth| rig.server.wait_for("resources/subscribe", nth));
    assert_ne!(first.pid, second.pid);

    let updated = "notifications/resources/updated";
    rig.play(json!([{"broadcast": {"method": updated, "params": {"uri": "notes://1"}}}, says("")]));
    rig.client.expect(updated);
}
