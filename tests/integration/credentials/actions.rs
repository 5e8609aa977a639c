//! The credential for actions exists only once a call may run, and serves that call alone.

use super::issuers::{bearers, events};
use crate::harness::*;

const CREDENTIALS: &str = r#"credentials:
  reader: {env: KEY}
  writer: {command: [sh, -c, 'echo >> $HOME/runs; echo marker-writer-$(grep -c "" $HOME/runs)']}
"#;

fn start(over: Over, keys: &str, more: &str) -> Rig {
    let setup = Setup::new(over).env("KEY", "marker-reader-0").keys(keys);
    setup.policy(&format!("{CREDENTIALS}{more}")).start()
}

#[test]
fn it_is_minted_after_approval_and_for_an_allowed_write() {
    let rule = "rules: [{tools: [s/write], when: has(args.free), mode: allow}]";
    each([Over::Http, Over::Sse], |over| {
        let mut rig = start(over, "credential: reader, action_credential: writer", rule);
        let (rejected, id) = (rig.propose(json!({"n": 1})), rig.propose(json!({"n": 2})));
        rig.sandbox.cli(&["reject", &rejected]).success();
        rig.client.call("read", json!({})).text();
        assert!(!rig.sandbox.path("home/runs").exists());

        rig.sandbox.cli(&["approve", &id]).success();
        rig.client.call("write", json!({"free": true})).text();
        rig.client.call("read", json!({})).text();
        let expected = ["reader-0", "writer-1", "writer-2", "reader-0"];
        assert_eq!(
            bearers(&rig.server),
            expected.map(|it| format!("marker-{it}"))
        );
        let told = events(&rig.sandbox, "writer");
        let told: Vec<_> = told
            .iter()
            .map(|it| json!([it["outcome"], it["proposal"]]))
            .collect();
        assert_eq!(
            json!(told),
            json!([
                ["issued", id],
                ["used", id],
                ["issued", null],
                ["used", null]
            ])
        );
    });
}

#[test]
fn a_stdio_server_gets_a_process_for_that_call_alone() {
    let keys = "env: {API_KEY: {credential: reader, action_credential: writer}}";
    let mut rig = start(Over::Stdio, keys, "");
    let id = rig.propose(json!({}));
    rig.sandbox.cli(&["approve", &id]).success();
    rig.client.call("read", json!({})).text();

    let (calls, starts) = (rig.server.received("tools/call"), rig.server.starts());
    let key = |call: &Received| {
        &starts
            .iter()
            .find(|start| start.pid == call.pid)
            .unwrap()
            .env["API_KEY"]
    };
    assert_eq!(
        [key(&calls[0]), key(&calls[1])],
        ["marker-writer-1", "marker-reader-0"]
    );
    until("the action's process to end", || !is_running(calls[0].pid));
    assert!(is_running(calls[1].pid));
}

#[test]
fn a_proposal_stays_pending_if_it_cannot_be_minted_or_has_been_changed() {
    let mut rig = start(Over::Http, "action_credential: writer", "");
    rig.sandbox.edit_policy("echo >> $HOME/runs;", "exit 3;");
    rig.crash_and_restart();
    let id = rig.propose(json!({}));
    assert_contains(&rig.sandbox.cli(&["approve", &id]).exits(1), "status 3");
    assert_eq!(rig.sandbox.proposal(&id)["outcome_unknown"], false);

    rig.sandbox.edit_policy("exit 3;", "echo >> $HOME/runs;");
    rig.crash_and_restart();
    assert_contains(&rig.sandbox.cli(&["approve", &id]).exits(1), "has changed");
    assert!(rig.server.called().is_empty() && !rig.sandbox.path("home/runs").exists());
}

#[test]
fn a_call_under_a_grant_gets_one_of_its_own() {
    let mut rig = start(
        Over::Http,
        "credential: reader, action_credential: writer",
        "",
    );
    let id = rig.propose(json!({"n": 1}));
    rig.sandbox
        .cli(&["approve", &id, "--similar", "--for", "1h", "--count", "1"])
        .success();
    rig.client.call("write", json!({"n": 2})).text();
    rig.propose(json!({"n": 3}));
    assert_eq!(bearers(&rig.server), ["marker-writer-1", "marker-writer-2"]);
    assert_eq!(rig.sandbox.read("home/runs").lines().count(), 2);
}
