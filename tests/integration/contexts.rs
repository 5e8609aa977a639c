//! Steps, grants, stops, observing, labels and limits, as an agent meets them.

use crate::harness::*;

fn run_of(rig: &mut Rig) -> String {
    rig.client.tools();
    rig.sandbox.list(&["runs"])[0]["id"]
        .as_str()
        .unwrap()
        .to_owned()
}

#[test]
fn a_step_narrows_and_widens_but_never_past_the_allowlist() {
    let profiles = "profiles: {default: {tools: [s/read], steps: {
      ship: {add: [s/write, s/unlisted], remove: [s/read]}, review: {}}}}";
    let mut rig = Setup::new(Over::Http).policy(profiles).start();
    let run = run_of(&mut rig);
    rig.client.listen();
    for (step, tools, gone) in [
        ("ship", &["postern_wait", "write"][..], "read"),
        ("review", &["read"], "write"),
    ] {
        rig.sandbox.cli(&["step", &run, step]).success();
        rig.client.expect("notifications/tools/list_changed");
        assert_eq!(rig.client.tools(), tools);
        assert_eq!(rig.client.call(gone, json!({})).error_code(), -32602);
    }
}

#[test]
fn a_grant_is_counted_exactly_across_racing_processes() {
    let mut rig = Setup::new(Over::Http).start();
    let run = run_of(&mut rig);
    let others = [rig.sandbox.run(&[]), rig.sandbox.run(&[])];
    let mut clients = vec![rig.postern.connect("/mcp/s")];
    clients.extend(others.iter().map(|postern| postern.connect("/mcp/s")));
    rig.sandbox
        .cli(&["grant", &run, "--tools", "s/write", "--count", "10"])
        .success();

    let start = |n: usize| clients[n % 3].start_call("write", json!({"n": n}));
    let calls: Vec<_> = (0..30).map(start).collect();
    let answers = calls
        .into_iter()
        .enumerate()
        .map(|(n, id)| clients[n % 3].finish(id));
    assert_eq!(
        answers
            .filter(|answer| answer.result()["isError"] != true)
            .count(),
        10
    );
    assert_eq!(rig.server.called(), ["write"; 10]);
    assert_eq!(rig.sandbox.proposals().len(), 20);
}

#[test]
fn a_stop_on_one_server_spares_the_others() {
    let sandbox = Sandbox::new();
    let server = Scripted::http(&sandbox, json!({}));
    sandbox.policy(&format!("servers: {{a: {0}, b: {0}}}", server.entry("")));
    let postern = sandbox.run(&[]);
    let mut client = postern.connect("/mcp");
    sandbox
        .cli(&["stop", "--server", "a", "--reason", "drill"])
        .success();
    assert_contains(&client.call("a__read", json!({})).refusal(), "drill");
    client.call("b__read", json!({})).text();
    assert_eq!(server.called(), ["read"]);
}

#[test]
fn an_observing_profile_records_what_it_would_have_done_until_its_date() {
    let profiles = "profiles: {default: {observe_until: 2999-01-01}}";
    let mut rig = Setup::new(Over::Http).policy(profiles).start();
    rig.client.call("write", json!({})).text();
    rig.client.call("wipe", json!({})).text();
    assert_eq!(rig.client.call("unlisted", json!({})).error_code(), -32602);
    let calls = rig.sandbox.recorded_calls();
    assert_eq!(
        [0, 1].map(|n| &calls[n]["detail"]["observed"]),
        ["require_approval", "deny"]
    );
    assert_contains(&rig.postern.log(), "observing only");

    rig.sandbox.edit_policy("2999", "2001");
    until("enforcement", || {
        rig.client.tools() == ["postern_wait", "read", "write"]
    });
    rig.propose(json!({}));
}

#[test]
fn a_label_outlasts_a_restart_and_makes_a_write_wait() {
    let sandbox = Sandbox::new();
    let server = Scripted::http(&sandbox, json!({}));
    sandbox.policy(&format!(
        "servers: {{web: {}, mail: {}}}
defaults: {{write: allow}}
approvals: {{wait: 0s}}
rules: [{{tools: [mail/write], when: \"'untrusted' in run.labels\", mode: require_approval}}]",
        server.entry("labels: [untrusted]"),
        server.entry("")
    ));
    let postern = sandbox.run(&[]);
    let mut client = postern.connect("/mcp");
    client.call("mail__write", json!({})).text();
    client.call("web__read", json!({})).text();
    client.call("mail__write", json!({"n": 1})).proposal();
    postern.stop();
    let postern = sandbox.run(&[]);
    postern
        .connect("/mcp")
        .call("mail__write", json!({"n": 2}))
        .proposal();
}

#[test]
fn a_limited_call_is_not_sent_and_says_when_to_retry() {
    let mut rig = Setup::new(Over::Http).keys("rate_limit: 2/h").start();
    for _ in 0..2 {
        rig.client.call("read", json!({})).text();
    }
    let refusal = rig.client.call("read", json!({})).refusal().to_lowercase();
    assert!(
        refusal.contains("retry") || refusal.contains("try again"),
        "{refusal}"
    );
    assert_eq!(rig.server.called(), ["read"; 2]);
}

#[test]
fn a_full_queue_takes_a_repeat_but_nothing_new_until_one_is_decided() {
    let mut rig = Setup::new(Over::Http)
        .policy("limits: {pending_per_caller: 2}")
        .start();
    let first = rig.propose(json!({"n": 1}));
    rig.propose(json!({"n": 2}));
    let refusal = rig.client.call("write", json!({"n": 3})).refusal();
    assert_contains(&refusal, "limit");
    assert_contains(&refusal, "Wait until some have been decided");
    assert_eq!(rig.propose(json!({"n": 1})), first);
    assert_eq!(rig.sandbox.proposals().len(), 2);
    rig.sandbox.cli(&["reject", &first]).success();
    rig.propose(json!({"n": 3}));
}
