//! What an operator does to runs, and how it shows in the queue and the record.

use crate::harness::*;

const STEPS: &str = "profiles: {default: {tools: [s/read], steps: {ship: {add: [s/write]}}}}";
const PRODUCTION: &str = "defaults: {write: allow}
environments: {production: {}}
profiles: {default: {environment: production}}";

/// The id of the only run, which a request starts.
fn run_of(rig: &mut Rig) -> String {
    rig.client.tools();
    only(rig, &["runs"])["id"].as_str().unwrap().to_owned()
}

#[track_caller]
fn only(rig: &Rig, listing: &[&str]) -> Value {
    let mut rows = rig.sandbox.list(listing);
    assert_eq!(rows.len(), 1, "{rows:#?}");
    rows.remove(0)
}

#[test]
fn a_step_widens_a_run_and_a_grant_signs_it_off() {
    let mut rig = Setup::new(Over::Http).policy(STEPS).start();
    let run = run_of(&mut rig);
    assert_contains(
        &rig.sandbox.cli(&["step", &run, "shipp"]).exits(1),
        "`ship`",
    );
    rig.sandbox.cli(&["step", "no-such-run", "ship"]).exits(1);
    rig.client.listen();
    rig.sandbox.cli(&["step", &run, "ship"]).success();
    rig.client.expect("notifications/tools/list_changed");

    let grant = [
        "grant",
        &run,
        "--step",
        "ship",
        "--count",
        "2",
        "--when",
        "args.n < 9",
    ];
    rig.sandbox.cli(&grant).success();
    rig.propose(json!({"n": 9}));
    rig.client.call("write", json!({"n": 1})).text();
    assert_eq!(only(&rig, &["grant", "list"])["used"], 1);
    rig.client.call("write", json!({"n": 2})).text();
    rig.propose(json!({"n": 3}));

    rig.sandbox.cli(&["runs", "end", &run]).success();
    assert_eq!(rig.client.tools(), ["read"]);
    assert_ne!(run_of(&mut rig), run);
}

#[test]
fn a_grant_that_says_too_little_or_does_not_parse_is_bad_usage() {
    let sandbox = Sandbox::new();
    sandbox.cli(&["runs", "start", "job"]).success();
    for rest in [
        &[][..],
        &["--tools", "write"],
        &["--tools", "s/*", "--when", "args."],
        &["--tools", "s/*", "--count", "0"],
    ] {
        sandbox.cli(&[&["grant", "job"], rest].concat()).exits(2);
    }
    let made = sandbox
        .cli(&["grant", "job", "--tools", "s/*", "--json"])
        .json();
    let revoke = ["grant", "revoke", made["id"].as_str().unwrap()];
    sandbox.cli(&revoke).success();
    sandbox.cli(&revoke).exits(1);
    assert!(sandbox.list(&["grant"]).is_empty());
}

#[test]
fn approving_similar_calls_leaves_a_grant_only_if_the_call_ran() {
    let mut rig = Setup::new(Over::Http).start();
    let refused = rig.propose(json!({"steps": [{"status": 429, "raw": "slow down"}]}));
    rig.sandbox
        .cli(&["approve", &refused, "--similar"])
        .exits(1);
    let id = rig.propose(json!({"n": 1}));
    let done = rig
        .sandbox
        .cli(&["approve", &id, "--similar", "--count", "1", "--json"])
        .json();
    assert!(
        done["status"] == "executed" && done["result"].is_object(),
        "{done}"
    );
    rig.client.call("write", json!({"n": 2})).text();
    rig.propose(json!({"n": 3}));
}

#[test]
fn similar_calls_through_a_runner_are_those_of_the_same_inner_tool() {
    let tools = ["execute_sentry_tool", "update_issue", "create_team"];
    let tools = tools.map(|name| json!({"name": name, "inputSchema": {"type": "object"}}));
    let sandbox = Sandbox::new();
    let server = Scripted::http(&sandbox, json!({"tools": tools}));
    let address = &server.address;
    sandbox.policy(&format!("servers: {{s: {{{address}, tools: ['*']}}}}"));
    let postern = sandbox.run(&["--wait", "0s"]);
    let mut client = postern.connect("/mcp/s");
    let mut run = |name, n| {
        let arguments = json!({"name": name, "arguments": {"n": n}});
        client.call("execute_sentry_tool", arguments)
    };
    let id = run("update_issue", 1).proposal();
    sandbox.cli(&["approve", &id, "--similar"]).success();
    run("update_issue", 2).text();
    run("create_team", 3).proposal();
}

#[test]
fn a_stop_halts_calls_and_approvals_until_it_is_lifted() {
    let mut rig = Setup::new(Over::Http).start();
    let (run, id) = (run_of(&mut rig), rig.propose(json!({})));
    for scope in [&["--run", &run][..], &["--server", "s"], &[]] {
        rig.sandbox
            .cli(&[&["stop", "--reason", "drill"], scope].concat())
            .success();
        assert_contains(&rig.client.call("read", json!({})).refusal(), "drill");
        assert_contains(&rig.sandbox.cli(&["proposals"]).success(), "CANNOT RUN");
        rig.sandbox.cli(&["approve", &id]).exits(1);
        rig.sandbox.cli(&["stop", "lift"]).success();
        rig.client.call("read", json!({})).text();
    }
    assert_eq!(rig.sandbox.proposal(&id)["obstacle"], Value::Null);
    assert_eq!(rig.server.called(), ["read"; 3]);
}

#[test]
fn the_queue_says_when_a_proposals_policy_no_longer_loads() {
    let mut rig = Setup::new(Over::Http).start();
    let id = rig.propose(json!({}));
    rig.postern.kill();
    rig.sandbox.policy("servres: {}");
    assert_contains(&rig.sandbox.cli(&["show", &id]).success(), "does not load");
    rig.sandbox.cli(&["reject", &id]).success();
}

#[test]
fn a_blocked_run_goes_on_once_the_change_is_exported_or_the_block_cleared() {
    let mut rig = Setup::new(Over::Http).policy(PRODUCTION).start();
    let id = rig.propose(json!({"sql": "ALTER TABLE t ADD c int"}));
    assert_eq!(only(&rig, &["environments"])["health"], "blocked");
    assert_eq!(only(&rig, &["runs"])["status"], "paused");
    assert_contains(&rig.client.call("write", json!({})).refusal(), &id);
    rig.sandbox
        .cli(&["export", &id, "-o", "change.sql"])
        .success();
    assert_eq!(
        rig.sandbox.read("work/change.sql"),
        "ALTER TABLE t ADD c int\n"
    );
    assert_eq!(rig.sandbox.proposal(&id)["status"], "exported");
    rig.sandbox.cli(&["approve", &id]).exits(1);
    rig.client.call("write", json!({})).text();

    let id = rig.propose(json!({"path": "../main.tf", "content": "x\n"}));
    assert_contains(&rig.sandbox.cli(&["export", &id]).exits(1), "--root");
    let block = only(&rig, &["blocks"]);
    rig.sandbox
        .cli(&["blocks", "clear", block["id"].as_str().unwrap()])
        .success();
    rig.client.call("write", json!({})).text();
    assert_eq!(only(&rig, &["environments"])["health"], "healthy");
    assert_eq!(rig.sandbox.proposal(&id)["status"], "pending");
}

#[test]
fn the_record_is_filtered_and_an_edit_to_it_is_named() {
    let mut rig = Setup::new(Over::Http).start();
    for note in ["first", "second", "third"] {
        rig.client.call("read", json!({"note": note}));
    }
    rig.client.call("wipe", json!({}));
    let id = rig.propose(json!({}));
    rig.sandbox
        .cli(&["reject", &id, "--reviewer", "rita"])
        .success();

    assert_eq!(
        only(&rig, &["audit", "--mode", "deny", "--since", "1h"])["tool"],
        "wipe"
    );
    assert_eq!(
        only(
            &rig,
            &["audit", "--reviewer", "rita", "--proposal", &id[..8]]
        )["outcome"],
        "rejected"
    );
    assert!(
        rig.sandbox
            .list(&["audit", "--until", "2001-01-01"])
            .is_empty()
    );
    let latest = rig
        .sandbox
        .list(&["audit", "--tool", "read", "--limit", "2"]);
    assert!(
        latest
            .iter()
            .map(|event| &event["arguments"]["note"])
            .eq(["second", "third"])
    );

    let journal = "state/record/1-1.log";
    rig.sandbox.write(
        journal,
        rig.sandbox.read(journal).replace("second", "SECOND"),
    );
    let named = format!("at event {}:", latest[0]["seq"]);
    assert_contains(&rig.sandbox.cli(&["audit", "verify"]).exits(1), &named);
}

#[test]
fn a_reader_that_leaves_is_no_failure() {
    let (reader, writer) = std::io::pipe().unwrap();
    drop(reader);
    let sandbox = Sandbox::new();
    let output = sandbox.postern(&["audit"]).stdout(writer).output().unwrap();
    assert!(
        output.status.success() && output.stderr.is_empty(),
        "{output:?}"
    );
}
