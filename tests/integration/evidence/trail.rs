use super::{console, json_lines, marks, read, viewer};
use crate::harness::*;

#[test]
fn the_trail_is_filtered_alike_here_and_at_a_hub() {
    let mut rig = Setup::new(Over::Http).policy("revision: 4711").start();
    read(&mut rig.client, [1, 2, 3]);
    rig.client.call("wipe", json!({"mark": 4}));
    let id = rig.propose(json!({"mark": 5}));
    rig.sandbox
        .cli(&["approve", &id, "--reviewer", "ada"])
        .success();
    let calls = rig.sandbox.recorded_calls();
    let (run, second) = (
        calls[0]["run"].as_str().unwrap(),
        calls[1]["seq"].to_string(),
    );
    let (hub, token) = (console(&mut rig.postern), viewer(&rig.sandbox));
    let remote = Sandbox::new();

    let rows: [(&[&str], Value); 11] = [
        (
            &["--run", run, "--caller", "local", "--server", "s"],
            json!([1, 2, 3, 4, 5]),
        ),
        (&["--tool", "read"], json!([1, 2, 3])),
        (&["--tool", "read", "--limit", "2"], json!([2, 3])),
        (&["--tool", "read", "--mode", "deny"], json!([])),
        (&["--tool", "wipe", "--mode", "DENY"], json!([4])),
        (&["--proposal", &id[..8]], json!([5])),
        (&["--after", &second], json!([3, 4, 5])),
        (&["--before", &second, "--since", "1h"], json!([1])),
        (&["--until", "2020-01-01"], json!([])),
        (&["--caller", "' OR 1=1 --&kind=call"], json!([])),
        (&["--limit", "0"], json!([])),
    ];
    each(rows, |(filter, expected)| {
        let here = rig.sandbox.list(&[&["audit"], filter].concat());
        assert_eq!(marks(&here), expected);
        let there = [&["audit", "--hub", &hub, "--token", &token], filter].concat();
        assert_eq!(remote.list(&there), here);
    });
    let approvals = rig
        .sandbox
        .list(&["audit", "--reviewer", "ada", "--kind", "proposal"]);
    assert_eq!(
        (approvals.len(), &approvals[0]["outcome"]),
        (1, &json!("approved"))
    );
    let policies = rig.sandbox.list(&["audit", "--kind", "policy"]);
    assert_eq!(policies[0]["detail"]["revision"], "4711");
    assert_eq!(policies[0]["policy"], calls[0]["policy"]);
    assert_contains(
        &rig.sandbox.cli(&["audit", "--since", "soon"]).exits(2),
        "`soon` is not a time",
    );

    let at_hub =
        |command: &[&str]| remote.cli(&[command, &["--hub", &hub, "--token", &token]].concat());
    remote.write(
        "work/checkpoint",
        at_hub(&["audit", "checkpoint"]).success(),
    );
    at_hub(&["audit", "verify", "--checkpoint", "checkpoint"]).success();
    assert_contains(&at_hub(&["transcript", run]).success(), "by ada");
    assert_contains(&at_hub(&["audit", "prune"]).exits(2), "not with --hub");
    assert!(!remote.path("state").exists());
}

#[test]
fn following_prints_each_new_event_once() {
    let mut rig = Setup::new(Over::Http).start();
    read(&mut rig.client, ["before"]);
    let mut follower = Process::spawn(&mut rig.sandbox.postern(&["audit", "--follow", "--jsonl"]));
    follower.wait_for("before");
    for mark in ["during", "at-last"] {
        read(&mut rig.client, [mark]);
        follower.wait_for(mark);
    }
    let printed = json_lines(&follower.stdout());
    assert_eq!(marks(&printed), json!(["before", "during", "at-last"]));
}

#[test]
fn no_cell_of_an_export_is_a_formula() {
    let mut rig = Setup::new(Over::Http).start();
    let names = [
        "=1+1",
        "+1+1",
        "-1+1",
        "@SUM(1)",
        " =1+1",
        "\t=1+1",
        "a;=1+1",
        "a\",=1+1\r\n=2",
    ];
    for name in names {
        rig.client.call(name, json!({"text": name}));
    }
    let text = rig
        .sandbox
        .cli(&["audit", "--kind", "call", "--csv"])
        .success();
    assert_eq!(text.lines().count(), 1 + names.len());
    let mut reader = csv::Reader::from_reader(text.as_bytes());
    let tool = reader
        .headers()
        .unwrap()
        .iter()
        .position(|name| name == "tool");
    let rows = Vec::from_iter(reader.records().map(Result::unwrap));
    assert_eq!(&rows[0][tool.unwrap()], "'=1+1");
    for cell in rows.iter().flatten().flat_map(|cell| cell.split(';')) {
        assert!(
            !cell.trim_start().starts_with(['=', '+', '-', '@']),
            "{cell}"
        );
    }
}

#[test]
fn a_write_is_kept_whole_and_a_read_to_the_policys_head() {
    let setup = Setup::new(Over::Http).policy("defaults: {write: allow}\nrecord: {head: 101}");
    let mut rig = setup.start();
    let arguments = json!({"text": "é".repeat(5000)});
    rig.client.call("read", arguments.clone()).text();
    rig.client.call("write", arguments.clone()).text();
    let calls = rig.sandbox.recorded_calls();
    let whole = arguments.to_string();
    assert_eq!(
        calls[0]["arguments"],
        json!({"head": whole[..101], "size": whole.len()})
    );
    assert_eq!(calls[1]["arguments"], arguments);
    let transcript = rig
        .sandbox
        .cli(&["transcript", calls[0]["run"].as_str().unwrap()]);
    assert_contains(
        &transcript.success(),
        "arguments, the first 101 of 10011 bytes",
    );
}

#[test]
fn the_log_streams_every_event_even_across_a_crash() {
    let mut rig = Setup::new(Over::Http)
        .policy("record: {stream: true}")
        .start();
    read(&mut rig.client, ["first"]);
    rig.postern.wait_for("first");
    read(&mut rig.client, ["killed"]);
    rig.postern.kill();
    let mut log = rig.postern.log();
    let id = {
        rig.postern = rig.sandbox.run(&[]);
        rig.client = rig.postern.connect("/mcp/s");
        rig.propose(json!({"mark": "held\u{202e}"}))
    };
    rig.sandbox.cli(&["reject", &id]).success();
    log += &rig.postern.stop();

    assert_lacks(&log, "\u{202e}");
    let lines = json_lines(&log).into_iter();
    let mut streamed = Vec::from_iter(lines.filter_map(|line| line.get("event").cloned()));
    streamed.sort_by_key(|event| event["seq"].as_i64());
    streamed.dedup();
    assert_eq!(streamed, rig.sandbox.list(&["audit"]));
}

#[test]
fn a_transcript_has_every_call_of_its_run_in_order_and_no_other() {
    let mut rig = Setup::new(Over::Http).start();
    let mut client = rig
        .sandbox
        .stdio(&["--server", "s", "--run", "job/7 ?"], LEGACY);
    read(&mut client, 0..210);
    read(&mut rig.client, ["another run's"]);
    let id = client
        .call("write", json!({"mark": 210, "steps": [says("written")]}))
        .proposal();
    rig.sandbox
        .cli(&["approve", &id, "--reviewer", "ada"])
        .success();
    client.call("\u{1b}[2J\n#999 forged", json!({"mark": 211}));

    let events = rig.sandbox.list(&["transcript", "job/7 ?"]);
    assert_eq!(marks(&events), Value::from_iter(0..212));
    for field in ["tool", "mode", "reason", "policy", "result", "took_us"] {
        assert!(!events[0][field].is_null(), "{field} of {}", events[0]);
    }
    let step = |outcome: &str| {
        events
            .iter()
            .find(|event| event["outcome"] == outcome)
            .unwrap()
    };
    assert_eq!(step("proposed")["review"]["arguments"]["mark"], 210);
    assert_eq!(step("approved")["reviewer"], "ada");
    assert_eq!(step("executed")["review"]["result"], text_result("written"));

    let text = rig.sandbox.cli(&["transcript", "job/7 ?"]).success();
    assert_eq!(
        text.lines().filter(|line| line.starts_with('#')).count(),
        events.len()
    );
    assert_lacks(&text, "\u{1b}");
    assert_contains(&rig.sandbox.cli(&["transcript", "none"]).exits(1), "no run");
}

#[test]
fn a_transcript_shows_a_file_before_and_after_its_edit() {
    let sandbox = Sandbox::new();
    let file = sandbox.write("work/notes.txt", "one\ntwo\n");
    let server = json!({
        "command": "mcp-server-filesystem",
        "args": [sandbox.path("work")],
        "tools": ["*"],
        "catalog": "filesystem",
    });
    sandbox.policy(&format!(
        "servers: {{files: {server}}}\napprovals: {{wait: 0s}}"
    ));
    let mut postern = sandbox.run(&["--run", "edit"]);
    let edit = json!({"path": file, "content": "one\nthree\n"});
    let id = postern
        .connect("/mcp/files")
        .call("write_file", edit)
        .proposal();
    let edited = eventually("the file to be read", || {
        let events = sandbox.list(&["transcript", "edit"]);
        events
            .iter()
            .find_map(|event| event["review"]["files"].get(0).cloned())
    });
    assert_eq!(
        (&edited["before"], &edited["after"]),
        (&json!("one\ntwo\n"), &json!("one\nthree\n"))
    );
    sandbox.cli(&["approve", &id]).success();
    assert_contains(
        &sandbox.cli(&["transcript", "edit"]).success(),
        "    -two\n    +three\n",
    );
    let page = Request::get(&(console(&mut postern) + "/runs/edit/transcript"));
    let page = page.header("authorization", &format!("Bearer {}", viewer(&sandbox)));
    assert_contains(&page.send().text(), "<del>two</del><ins>three</ins>");

    sandbox
        .cli(&["grant", "edit", "--tools", "files/write_file"])
        .success();
    let edit = json!({"path": file, "content": "four\n"});
    postern
        .connect("/mcp/files")
        .call("write_file", edit)
        .text();
    let events = sandbox.list(&["transcript", "edit"]);
    let granted = &events.last().unwrap()["review"]["files"][0];
    assert_eq!(
        [&granted["before"], &granted["after"]],
        ["one\nthree\n", "four\n"]
    );
}

#[test]
fn the_table_says_why_and_a_misspelt_name_is_pointed_out() {
    let rule = "rules: [{name: no-secrets, tools: [s/read], when: has(args.secret), mode: deny}]";
    let mut rig = Setup::new(Over::Http).policy(rule).start();
    rig.client
        .call("read", json!({"secret": "x".repeat(100)}))
        .failure();
    let denials = rig
        .sandbox
        .cli(&["audit", "--tool", "s/read", "--mode", "deny"]);
    assert_contains(&denials.success(), "no-secrets");

    rig.sandbox.edit_policy("version: 1", "version: 2");
    until("the whole cause of the failed reload", || {
        let loads = rig.sandbox.cli(&["audit", "--kind", "policy"]).success();
        loads.contains("this Postern reads `version: 1` only")
    });

    for (filter, remark) in [
        (["--tool", "s/raed"], "a tool named raed"),
        (["--tool", "z/read"], "a server named z"),
        (["--server", "z"], "a server named z"),
    ] {
        let output = rig.sandbox.cli(&[&["audit"][..], &filter].concat());
        assert_contains(&output.stderr, remark);
    }
    let clean = rig
        .sandbox
        .cli(&["audit", "--tool", "s/read", "--mode", "allow"]);
    assert_eq!(clean.stderr, "");
}
