//! Each message reaches the one party that it is meant for.

use crate::harness::*;

fn gated(gate: &str) -> Value {
    json!({"name": "read", "arguments": {"steps": [{"wait": gate}, says(gate)]}})
}

#[test]
fn calls_with_the_same_id_each_get_their_own_answer() {
    each(Over::ALL, |over| {
        let rig = Setup::new(over).start();
        let calls = [(json!(1), "a"), (json!(1), "b"), (json!("1"), "c")];
        std::thread::scope(|scope| {
            for (id, gate) in &calls {
                let request =
                    rig.client
                        .post(&rig.client.frame(id.clone(), "tools/call", gated(gate)));
                scope.spawn(move || {
                    let answer = request.send().answer();
                    assert_eq!((&answer["id"], answer.text().as_str()), (id, *gate));
                });
            }
            rig.server.wait_for("tools/call", 3);
            for gate in ["c", "b", "a"] {
                rig.server.release(gate);
            }
        });
    });
}

#[test]
fn a_servers_ping_is_answered_though_the_client_uses_the_same_id() {
    each(Over::ALL, |over| {
        let mut rig = Setup::new(over).start();
        let steps = json!([{"ask": {"id": 1, "method": "ping"}}]);
        let call = rig.client.frame(
            1,
            "tools/call",
            json!({"name": "read", "arguments": {"steps": steps}}),
        );
        rig.client.send(&call);
        assert_eq!(
            rig.client.finish(1).text_as_json(),
            json!({"jsonrpc": "2.0", "id": 1, "result": {}})
        );
    });
}

#[test]
fn a_cancellation_reaches_the_server_under_its_own_id() {
    each(
        Over::ALL
            .map(|over| [(over, LEGACY), (over, MODERN)])
            .concat(),
        |(over, version)| {
            let rig = Setup::new(over).start();
            let mut client = rig.another().open(version);
            let mut bystander = rig.another().open(version);
            bystander.send(&bystander.frame(101, "tools/call", gated("other")));
            rig.server.wait_for("tools/call", 1);
            client.send(&client.frame(101, "tools/call", gated("never")));
            let target = rig.server.wait_for("tools/call", 2);

            if version == MODERN {
                client.hang_up(101)
            } else {
                client.cancel(101)
            }
            let cancel = rig.server.wait_for("notifications/cancelled", 1);
            assert_eq!(
                cancel.message()["params"]["requestId"],
                target.message()["id"]
            );
            assert_eq!(
                cancel.headers["mcp-session-id"],
                target.headers["mcp-session-id"]
            );
            rig.server.release("other");
            assert_eq!(bystander.finish(101).text(), "other");
        },
    );
}

#[test]
fn a_progress_token_keeps_its_value_and_type_and_none_is_invented() {
    each(Over::ALL, |over| {
        let mut rig = Setup::new(over).start();
        let steps = json!([{"progress": 1}, says("done")]);
        rig.play(steps.clone());
        assert_lacks(&rig.server.wait_for("tools/call", 1).body, "progressToken");
        assert_eq!(rig.client.heard.len(), 1);

        for token in [json!(0), json!("0"), json!("a")] {
            let params = json!({"name": "read", "arguments": {"steps": steps}, "_meta": {"progressToken": token}});
            rig.client.request("tools/call", params);
            assert_eq!(
                rig.client.expect("notifications/progress")["params"]["progressToken"],
                token
            );
        }
    });
}

#[test]
fn a_servers_change_of_tools_is_read_and_passed_on() {
    each(Over::ALL, |over| {
        let mut rig = Setup::new(over).keys("pin: none").start();
        assert_eq!(rig.client.tools(), ["postern_wait", "read", "write"]);
        rig.client.listen();
        if over == Over::Http {
            until("Postern to listen", || {
                rig.server.log().iter().any(|request| request.verb == "GET")
            });
        }

        rig.server.script(json!({"tools": [read_tool("read")]}));
        rig.play(json!([{"broadcast": {"method": "notifications/tools/list_changed"}}, says("")]));
        rig.client.expect("notifications/tools/list_changed");
        assert_eq!(rig.client.tools(), ["read"]);
    });
}

fn page(tool: &str, next: Option<&str>) -> Value {
    let mut result = json!({"tools": [read_tool(tool)]});
    if let Some(next) = next {
        result["nextCursor"] = next.into();
    }
    json!([{"result": result}])
}

#[test]
fn every_page_of_tools_is_read() {
    let on = json!({
        "tools/list": page("read", Some("2")),
        "tools/list 2": page("unlisted", Some("3")),
        "tools/list 3": page("write", None),
    });
    let mut rig = Setup::new(Over::Http).script(json!({"on": on})).start();
    assert_eq!(rig.client.tools(), ["read", "write"]);
}

#[test]
fn a_cursor_that_never_advances_is_a_clear_error() {
    let on = json!({"tools/list": page("read", Some("same"))});
    let mut rig = Setup::new(Over::Http).script(json!({"on": on})).start();
    assert_contains(
        &rig.client.request("tools/list", json!({})).failure(),
        "cursor",
    );
}

#[test]
fn an_unknown_address_is_not_found() {
    let rig = Setup::new(Over::Http).start();
    let params = json!({"protocolVersion": LEGACY, "capabilities": {}, "clientInfo": {"name": "t", "version": "1"}});
    let initialize = rig.client.frame(1, "initialize", params);
    each(["/", "/mcp/other", "/mcp/s/more"], |path| {
        assert_eq!(
            Request::post(&rig.postern.url(path), initialize.as_str())
                .send()
                .status,
            404
        );
    });
}
