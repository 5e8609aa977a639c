//! No way of writing a call gets it past the policy.

use crate::harness::*;

const WIPE: &str = r#"{"jsonrpc":"2.0","id":1,"method":"tools/call","params":{"name":"wipe"}}"#;

#[test]
fn a_hidden_tool_is_the_same_as_one_that_does_not_exist() {
    let rig = Setup::new(Over::Http).start();
    each(VERSIONS, |version| {
        let mut client = rig.another().open(version);
        let mut error = |tool| {
            let answer = client.call(tool, json!({}));
            assert_eq!(answer.error_code(), -32602);
            answer["error"].to_string().replace(tool, "TOOL")
        };
        let missing = error("absent");
        for tool in ["unlisted", "wipe", "READ", "s__read"] {
            assert_eq!(error(tool), missing);
        }
    });
    assert!(rig.server.called().is_empty());
}

#[test]
fn access_risk_and_defaults_shape_the_list() {
    let rows: [(_, _, &[&str]); 4] = [
        ("access: read", "", &["read"]),
        (
            "risk: {wipe: write, write: danger}",
            "",
            &["postern_wait", "read", "wipe"],
        ),
        ("", "defaults: {write: deny}", &["read"]),
        ("", "defaults: {read: deny}", &["postern_wait", "write"]),
    ];
    each(rows, |(keys, policy, listed)| {
        assert_eq!(
            Setup::new(Over::Http)
                .keys(keys)
                .policy(policy)
                .start()
                .client
                .tools(),
            listed
        );
    });
}

#[test]
fn ambiguous_and_malformed_calls_are_refused() {
    let envelope = |members: &str| format!(r#"{{"jsonrpc":"2.0",{members}}}"#);
    let call = |params: &str| {
        envelope(&format!(
            r#""id":1,"method":"tools/call","params":{{{params}}}"#
        ))
    };
    let bodies = [
        call(r#""name":"read","Name":"wipe""#),
        call(r#""NAME":"wipe","name":"read""#),
        call(r#""name":"wipe","name":"read""#),
        call(r#""name":"read","n\u0061me":"wipe""#),
        call(r#""name":"read","arguments":{},"Arguments":{"all":true}"#),
        call(r#""name":"read","arguments":{},"argumentſ":{"all":true}"#),
        call(r#""name":"read","Arguments":{"all":true}"#),
        call(r#""name":"read","arguments":{"path":"a","path":"b"}"#),
        call(r#""name":"read","arguments":{"path":"\ud800"}"#),
        call(r#""name":"read","arguments":["wipe"]"#),
        call(r#""name":["read"]"#),
        call(&format!(
            r#""name":"read","arguments":{{"a":{}{}}}"#,
            "[".repeat(9999),
            "]".repeat(9999)
        )),
        envelope(r#""id":1,"method":"ping","Method":"tools/call","params":{"name":"wipe"}"#),
        envelope(
            r#""id":1,"method":"tools/call","params":{"name":"read"},"Params":{"name":"wipe"}"#,
        ),
        envelope(
            r#""id":1,"method":"tools/call","params":{"name":"read"},"param\u017f":{"name":"wipe"}"#,
        ),
        envelope(r#""id":1,"method":"Tools/Call","params":{"name":"wipe"}"#),
        envelope(r#""id":1,"method":"tools/call","params":["wipe"]"#),
        envelope(r#""id":null,"method":"tools/call","params":{"name":"read"}"#),
        call(r#""name":"read""#) + WIPE,
        format!("[{WIPE}]"),
    ];
    let mut rig = Setup::new(Over::Stdio).start();
    let mut piped = rig.sandbox.stdio(&["--server", "s"], LEGACY);
    each(bodies.iter().cloned().map(Message::new), |body| {
        rig.client.post(&body.raw).send().answer().error_code();
        piped.send(&body.raw);
        piped.take("an error", |answer| answer["error"].is_object());
    });

    let without_id = envelope(r#""method":"tools/call","params":{"name":"read"}"#);
    for client in [&mut rig.client, &mut piped] {
        client.send(&without_id);
        client.call("read", json!({})).text();
    }
    assert_eq!(rig.server.called(), ["read", "read"]);
}

#[test]
fn keys_that_differ_by_case_are_data_unless_the_schema_names_them() {
    let mut tool = read_tool("read");
    tool["inputSchema"]["properties"] = json!({"path": {"type": "string"}});
    let mut rig = Setup::new(Over::Http)
        .script(json!({"tools": [tool]}))
        .start();
    rig.client
        .call("read", json!({"path": "a", "Path": "b"}))
        .failure();
    assert!(rig.server.called().is_empty());
    let data = json!({"env": {"http_proxy": "a", "HTTP_PROXY": "b"}});
    assert_eq!(
        rig.client.call("read", data.clone()).text_as_json()["with"],
        data
    );
}

#[test]
fn each_call_of_a_batch_is_decided_alone() {
    let rig = Setup::new(Over::Http).start();
    let mut client = rig.another().open("2025-03-26");
    let calls = ["read", "wipe", "write"]
        .map(|tool| client.frame(tool, "tools/call", json!({"name": tool})));
    client.send(&format!("[{}]", calls.join(",")));

    // The answers may come together or one by one.
    let mut answers = Vec::new();
    while answers.len() < 3 {
        let message = client.take("an answer", |message| message["method"].is_null());
        answers.extend(
            message
                .as_array()
                .cloned()
                .unwrap_or_else(|| vec![(*message).clone()]),
        );
    }
    let answer = |id| Message::new(answers.iter().find(|a| a["id"] == id).unwrap().to_string());
    assert_eq!(answer("read").text_as_json()["called"], "read");
    assert_eq!(answer("wipe").error_code(), -32602);
    assert_eq!(answer("write").proposal(), rig.sandbox.pending());
    assert_eq!(rig.server.called(), ["read"]);
}

#[test]
fn the_content_type_changes_no_decision() {
    let rig = Setup::new(Over::Http).start();
    let post = |kind| rig.client.post(WIPE).header("Content-Type", kind).send();
    for kind in ["Application/json", "application/JSON; charset=utf-8"] {
        assert_eq!(post(kind).answer().error_code(), -32602);
    }
    for kind in [
        "text/plain",
        "application/jsonl",
        "application/x-www-form-urlencoded",
    ] {
        assert_eq!(post(kind).status, 415, "{kind}");
    }
    assert!(rig.server.called().is_empty());
}

#[test]
fn routing_headers_must_match_the_body() {
    let rig = Setup::new(Over::Http).start();
    let client = rig.another().open(MODERN);
    let rows = [
        ("wipe", "Mcp-Name", "read"),
        ("read", "Mcp-Name", "wipe"),
        ("read", "Mcp-Method", "tools/list"),
    ];
    each(rows, |(tool, header, value)| {
        let body = client.frame(1, "tools/call", json!({"name": tool}));
        let mut response = client.post(&body).header(header, value).send();
        assert_eq!(
            (response.status, response.answer().error_code()),
            (400, -32020)
        );
    });
    assert!(rig.server.called().is_empty());
}

#[test]
fn a_web_page_cannot_reach_the_listener() {
    let rig = Setup::new(Over::Http).start();
    let ping = rig.client.post(&rig.client.frame(1, "ping", json!({})));
    each(
        [
            ("Origin", "http://pages.example"),
            ("Origin", "null"),
            ("Host", "rebound.example"),
        ],
        |(name, value)| {
            assert_eq!(ping.clone().header(name, value).send().status, 403);
        },
    );
    assert_eq!(
        ping.header("Origin", &rig.postern.origin).send().status,
        200
    );
}

#[test]
fn a_list_is_filtered_however_it_arrives() {
    let tools = json!([read_tool("read"), read_tool("unlisted")]);
    let list = format!(r#"{{"jsonrpc":"2.0","id":$ID,"result":{{"tools":{tools}}}}}"#);
    let rows = [
        (Over::Http, json!({"raw": format!("\u{feff}{list}")})),
        (
            Over::Http,
            json!({"status": 201, "headers": {"content-type": "Application/JSON"}, "raw": list}),
        ),
        (Over::Sse, json!({"raw": format!("data: {list}\n\n")})),
        (Over::Stdio, json!({"raw": format!("\u{feff}{list}\r\n")})),
    ];
    each(rows, |(over, step)| {
        let mut rig = Setup::new(over)
            .script(json!({"on": {"tools/list": [step]}}))
            .start();
        assert_eq!(rig.client.tools(), ["read"]);
    });
}

#[test]
fn a_tool_that_runs_another_is_decided_as_that_one() {
    let sandbox = Sandbox::new();
    let tools = [
        "execute_sentry_tool",
        "find_organizations",
        "update_issue",
        "create_team",
    ];
    let server = Scripted::http(&sandbox, json!({"tools": tools.map(read_tool)}));
    let allowed = json!(tools[..3]);
    sandbox.policy(&format!(
        "servers: {{s: {{{}, catalog: sentry, tools: {allowed}}}}}",
        server.address
    ));
    let postern = sandbox.run(&["--wait", "0s"]);
    let mut client = postern.connect("/mcp/s");
    let mut run = |name| {
        client.call(
            "execute_sentry_tool",
            json!({"name": name, "arguments": {}}),
        )
    };

    run("find_organizations").text();
    run("create_team").failure();
    assert_eq!(run("update_issue").proposal(), sandbox.pending());
    assert_eq!(server.called().len(), 1);
}

#[test]
fn a_client_cannot_widen_a_file_server_with_its_roots() {
    let sandbox = Sandbox::new();
    let work = sandbox.path("work");
    let outside = sandbox.write("home/private.txt", "outside the project");
    sandbox.policy(&format!(
        "servers: {{s: {{command: mcp-server-filesystem, args: [{work:?}], tools: ['*']}}}}"
    ));
    let postern = sandbox.run(&[]);
    let roots = json!({"roots": {"listChanged": true}});
    let mut client = Client::http(&postern.url("/mcp/s"))
        .capabilities(roots)
        .open(LEGACY);
    client.listen();
    client.tools();
    client.notify("notifications/roots/list_changed", json!({}));

    assert_contains(
        &client
            .call("read_text_file", json!({"path": outside}))
            .refusal(),
        "Access denied",
    );
    assert!(
        client
            .heard
            .iter()
            .all(|message| message["method"] != "roots/list")
    );
}
