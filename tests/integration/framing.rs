//! However a message is framed, what it says arrives unchanged.

use crate::harness::*;

const HEAD: &str = r#"{"jsonrpc":"2.0","id":$ID,"#;
const TAIL: &str = r#""result":{"content":[{"type":"text","text":"naïve 日本語 🦀"}]}}"#;
const TEXT: &str = "naïve 日本語 🦀";
const NUMBERS: &str = r#"[9007199254740993,123456789012345678901234567890,1.10,1E+2,-0]"#;

fn stream(how: &str, bytes: &str) -> Value {
    json!([{"status": 200, "headers": {"content-type": "text/event-stream"}, how: bytes}])
}

#[test]
fn every_legal_event_stream_is_one_message() {
    let rig = Setup::new(Over::Http).start();
    let mut clients = [
        rig.another().open(LEGACY),
        Client::sse(&rig.postern.url("/sse/s")).open(LEGACY),
        rig.sandbox.stdio(&["--server", "s"], LEGACY),
    ];
    let (open, rest) = TAIL.split_at(TAIL.find('[').unwrap());
    let streams = [
        format!("event: message\r\ndata: {HEAD}{TAIL}\r\n\r\n"),
        format!("event: message\rdata: {HEAD}{TAIL}\r\r"),
        format!("data:{HEAD}{TAIL}\n\n"),
        format!("\u{feff}data: {HEAD}{TAIL}\n\n"),
        format!("data: {HEAD}\r\ndata: {open}\r\ndata: {rest}\r\n\r\n"),
        format!("id: 0\nretry: 3000\ndata:\n\n: comment\n\ndata: {HEAD}{TAIL}\n\n"),
        format!("event: other\ndata: not for us\n\ndata: {HEAD}{TAIL}\n\n"),
    ];
    each(streams, |bytes| {
        for how in ["raw", "trickle"] {
            for client in &mut clients {
                assert_eq!(
                    client
                        .call("read", json!({"steps": stream(how, &bytes)}))
                        .text(),
                    TEXT
                );
            }
        }
    });
}

#[test]
fn characters_split_across_writes_are_the_same_text() {
    each([Over::Http, Over::Stdio], |over| {
        let mut rig = Setup::new(over).start();
        assert_eq!(
            rig.play(json!([{"trickle": format!("{HEAD}{TAIL}\n")}]))
                .text(),
            TEXT
        );
    });
}

#[test]
fn progress_arrives_before_the_result_exists_in_named_events() {
    each(Over::ALL, |over| {
        let rig = Setup::new(over).start();
        let steps = json!([{"progress": 1}, {"wait": "go"}, says("done")]);
        let params =
            json!({"name": "read", "arguments": {"steps": steps}, "_meta": {"progressToken": 1}});
        let mut response = rig
            .client
            .post(&rig.client.frame(1, "tools/call", params))
            .send();
        assert_eq!(response.header("x-accel-buffering"), Some("no"));
        let mut next = || {
            let mut events = std::iter::from_fn(|| response.event());
            let event = events
                .find(|event| !event.data.concat().is_empty())
                .unwrap();
            assert_eq!(event.name.as_deref(), Some("message"));
            Message::new(event.data.concat())
        };

        assert_eq!(next()["method"], "notifications/progress");
        rig.server.release("go");
        assert_eq!(next().text(), "done");
    });
}

#[test]
fn unknown_fields_and_exact_numbers_reach_the_client() {
    let tool = format!(
        r#"{{"name":"read","inputSchema":{{"type":"object"}},"annotations":{{"readOnlyHint":true}},"x-new":{NUMBERS}}}"#
    );
    let members = format!(
        r#""content":[{{"type":"text","text":"\u00e9\/", "x-new": {NUMBERS}}}],"x-too":{NUMBERS}"#
    );
    let list = json!([{"raw": format!("{HEAD}\"result\":{{\"tools\":[{tool}]}}}}\n")}]);
    let steps = json!([{"raw": format!("{HEAD}\"result\":{{{members}}}}}\n")}]);
    each([Over::Http, Over::Stdio], |over| {
        let mut rig = Setup::new(over)
            .script(json!({"on": {"tools/list": list, "tools/call": steps}}))
            .start();
        assert_contains(&rig.client.request("tools/list", json!({})).raw, &tool);
        assert_contains(
            &rig.client.call("read", json!({})).raw,
            &format!("{{{members}}}"),
        );
        assert_contains(
            &rig.another().open(MODERN).call("read", json!({})).raw,
            &members,
        );
        assert_contains(
            &rig.sandbox.cli(&["audit", "--json"]).success(),
            "123456789012345678901234567890",
        );
    });
}

#[test]
fn the_bytes_that_the_agent_sent_are_shown_recorded_and_run() {
    each(Over::ALL, |over| {
        let mut rig = Setup::new(over).start();
        let arguments = format!(r#"{{"z": {NUMBERS}, "a":"\u00e9"}}"#);
        let call = |tool| {
            format!(
                r#"{{"jsonrpc":"2.0","id":1,"method":"tools/call","params":{{"name":"{tool}","arguments":{arguments}}}}}"#
            )
        };
        rig.client.send(&call("read"));
        rig.client.finish(1).text();
        rig.client.send(&call("write"));
        let id = rig.client.finish(1).proposal();

        for command in [
            &["show", &id][..],
            &["proposals", "--json"],
            &["audit", "--json"],
        ] {
            let printed = rig.sandbox.cli(command).success();
            assert_contains(&printed.split_whitespace().collect::<String>(), NUMBERS);
        }
        rig.sandbox.cli(&["approve", &id]).success();
        for nth in [1, 2] {
            assert_contains(&rig.server.wait_for("tools/call", nth).body, &arguments);
        }
    });
}

#[test]
fn line_breaks_between_tokens_cannot_split_a_message_to_a_child() {
    let mut rig = Setup::new(Over::Stdio).start();
    let inner = r#"{"jsonrpc":"2.0","id":9,"method":"tools/call","params":{"name":"wipe"}}"#;
    let call = rig.client.frame(
        1,
        "tools/call",
        json!({"name": "read", "arguments": {"a": "INNER"}}),
    );
    rig.client
        .send(&call.replace("\"INNER\"", &format!("\r\n{inner}\r\n")));
    assert_eq!(rig.client.finish(1).text_as_json()["with"]["a"]["id"], 9);
    assert_eq!(rig.server.called(), ["read"]);
}

#[test]
fn megabytes_pass_in_both_directions() {
    let text = "é".repeat(1 << 20);
    each(Over::ALL, |over| {
        let answer = Setup::new(over)
            .start()
            .client
            .call("read", json!({"text": text}));
        assert!(answer.text_as_json()["with"]["text"] == text);
    });
}

#[test]
fn an_answer_that_cannot_be_parsed_is_never_relayed() {
    let mut rig = Setup::new(Over::Http).start();
    let answers = [
        format!(r#"{HEAD}"result":{{"smuggled":1}}"#),
        format!(r#"{HEAD}"result":{{"smuggled":tru}}}}"#),
        format!(r#"{HEAD}"result":{{}}}}{HEAD}"result":{{"smuggled":1}}}}"#),
        r#"{"jsonrpc":"2.0","id":"another","result":{"smuggled":1}}"#.to_owned(),
    ];
    each(answers, |raw| {
        assert_lacks(&rig.play(json!([{"raw": raw}])).failure(), "smuggled")
    });
    rig.client.call("read", json!({})).text();
}

#[test]
fn on_a_shared_stream_a_damaged_answer_fails_its_call_and_a_log_line_does_not() {
    let mut rig = Setup::new(Over::Stdio).start();
    let logged = json!([{"raw": "{\"msg\":\"hi\",\"id\":$ID}\n"}, says("fine")]);
    assert_eq!(rig.play(logged).text(), "fine");
    let damaged = json!([{"raw": "{\"jsonrpc\":\"2.0\",\"id\":$ID,\"result\":{\"x\":NaN}}\n"}]);
    assert_contains(&rig.play(damaged).failure(), "cannot be read");
}
