//! All of the protocol beyond tools is closed until the policy opens it.

use crate::harness::*;

const PUBLIC: &str = "file:///srv/public/a.txt";
const PRIVATE: &str = "file:///srv/private/key";
const NARROW: &str = "resources: ['file:///srv/public/*'], prompts: [greet]";

fn offering(keys: &str) -> Rig {
    let resources = [PUBLIC, PRIVATE].map(|uri| json!({"uri": uri, "name": "file"}));
    let script = json!({
        "resources": resources,
        "prompts": [{"name": "greet"}, {"name": "internal"}],
        "on": {"vendor/status": [{"result": {"fine": true}}], "vendor/reset": [{"result": {}}]},
    });
    Setup::new(Over::Http).script(script).keys(keys).start()
}

/// Every request that names a resource or a prompt.
fn requests_for(uri: &str, prompt: &str) -> [(&'static str, Value); 5] {
    let complete = |target| json!({"ref": target, "argument": {"name": "n", "value": ""}});
    [
        ("resources/read", json!({"uri": uri})),
        ("resources/subscribe", json!({"uri": uri})),
        ("prompts/get", json!({"name": prompt})),
        (
            "completion/complete",
            complete(json!({"type": "ref/prompt", "name": prompt})),
        ),
        (
            "completion/complete",
            complete(json!({"type": "ref/resource", "uri": uri})),
        ),
    ]
}

#[track_caller]
fn assert_refused(rig: &mut Rig, (method, params): (&str, Value)) {
    rig.client.request(method, params).error_code();
    assert!(
        rig.server.received(method).is_empty(),
        "{method} was relayed"
    );
}

#[test]
fn by_default_only_tools_are_advertised_or_served() {
    let mut rig = offering("");
    rig.client.tools();
    for version in [LEGACY, MODERN] {
        let opening = &rig.another().open(version).opening;
        assert_eq!(opening["instructions"], "Follow the script.");
        for closed in ["resources", "prompts", "completions"] {
            assert!(opening["capabilities"].get(closed).is_none(), "{opening}");
        }
    }
    each(requests_for(PUBLIC, "greet"), |request| {
        assert_refused(&mut rig, request)
    });
    assert_refused(&mut rig, ("vendor/status", json!({})));
    rig.client.notify("notifications/vendor/reset", json!({}));
    rig.client.call("read", json!({})).text();
    assert!(rig.server.received("notifications/vendor/reset").is_empty());
}

#[test]
fn lists_reads_subscriptions_and_completions_obey_the_same_patterns() {
    let mut rig = offering(NARROW);
    assert_eq!(
        rig.client
            .request("resources/list", json!({}))
            .listed("resources", "uri"),
        [PUBLIC]
    );
    assert_eq!(
        rig.client
            .request("prompts/list", json!({}))
            .listed("prompts", "name"),
        ["greet"]
    );
    each(requests_for(PRIVATE, "internal"), |request| {
        assert_refused(&mut rig, request)
    });
    each(requests_for(PUBLIC, "greet"), |(method, params)| {
        rig.client.request(method, params).result();
    });
}

#[test]
fn a_uri_is_matched_after_it_is_normalised() {
    let mut rig = offering(NARROW);
    let escapes = [
        "../private/key",
        "%2e%2e/private/key",
        "..%2fprivate%2fkey",
        "a/../../private/key",
        "..\\private\\key",
    ];
    each(escapes, |escape| {
        let uri = format!("file:///srv/public/{escape}");
        assert_refused(&mut rig, ("resources/read", json!({"uri": uri})));
    });
}

#[test]
fn a_client_hears_only_of_resources_that_it_may_read() {
    each([LEGACY, MODERN], |version| {
        let mut rig = Setup::new(Over::Stdio).keys(NARROW).start();
        let mut client = rig.another().open(version);
        if version == MODERN {
            let filter = json!({"notifications": {"resourceSubscriptions": [PRIVATE, PUBLIC]}});
            client.start("subscriptions/listen", filter);
            let agreed = client.expect("notifications/subscriptions/acknowledged");
            assert_eq!(
                agreed["params"]["notifications"]["resourceSubscriptions"],
                json!([PUBLIC])
            );
        } else {
            client.listen();
            client
                .request("resources/subscribe", json!({"uri": PUBLIC}))
                .result();
        }

        let updated = "notifications/resources/updated";
        let update = |uri| json!({"broadcast": {"method": updated, "params": {"uri": uri}}});
        rig.play(json!([update(PRIVATE), update(PUBLIC), says("")]));
        assert_eq!(client.expect(updated)["params"]["uri"], PUBLIC);
    });
}

#[test]
fn an_extra_method_passes_only_if_it_is_named() {
    let mut rig = offering("methods: [vendor/status]");
    assert_eq!(
        rig.client.request("vendor/status", json!({})).result()["fine"],
        true
    );
    assert_refused(&mut rig, ("vendor/reset", json!({})));
}

fn question(feature: &str) -> (Value, Value) {
    let schema = json!({"type": "object", "properties": {}});
    let said = json!({"type": "text", "text": "hello"});
    match feature {
        "elicitation" => (
            json!({"method": "elicitation/create", "params": {"message": "Sure?", "requestedSchema": schema}}),
            json!({"action": "accept", "content": {}}),
        ),
        "sampling" => (
            json!({"method": "sampling/createMessage", "params": {"messages": [], "maxTokens": 1}}),
            json!({"role": "assistant", "model": "m", "content": said}),
        ),
        _ => (
            json!({"method": "roots/list"}),
            json!({"roots": [{"uri": "file:///srv"}]}),
        ),
    }
}

fn capable(rig: &Rig, version: &str) -> Client {
    rig.another()
        .capabilities(json!({"elicitation": {}, "sampling": {}, "roots": {}}))
        .open(version)
}

#[test]
fn a_server_may_ask_a_client_only_what_the_policy_permits() {
    let rows: [(_, &[&str]); 3] = [
        ("", &["elicitation"]),
        ("client_features: []", &[]),
        ("client_features: [sampling, roots]", &["sampling", "roots"]),
    ];
    each(rows, |(keys, permitted)| {
        let rig = Setup::new(Over::Http).keys(keys).start();
        let mut client = capable(&rig, LEGACY);
        for feature in ["elicitation", "sampling", "roots"] {
            let (mut ask, answer) = question(feature);
            ask["id"] = 1.into();
            let call = client.start_call("read", json!({"steps": [{"ask": ask}]}));
            if permitted.contains(&feature) {
                let request = client.expect(ask["method"].as_str().unwrap());
                client.reply(&request, answer.clone());
                assert_eq!(client.finish(call).text_as_json()["result"], answer);
            } else {
                assert!(client.finish(call).text_as_json()["error"].is_object());
                assert!(
                    client
                        .heard
                        .iter()
                        .all(|message| message["method"] != ask["method"])
                );
                for opening in rig.server.received("initialize") {
                    assert!(
                        opening.message()["params"]["capabilities"]
                            .get(feature)
                            .is_none()
                    );
                }
            }
        }
    });
}

#[test]
fn a_forbidden_question_in_a_result_does_not_reach_the_client() {
    let asks =
        json!({"resultType": "input_required", "inputRequests": {"q": question("sampling").0}});
    let rig = Setup::new(Over::Http)
        .script(json!({"version": MODERN}))
        .start();
    each([LEGACY, MODERN], |version| {
        let answer = capable(&rig, version).call("read", json!({"steps": [{"result": asks}]}));
        assert_lacks(&answer.raw, "maxTokens");
        answer.failure();
    });
}

#[test]
fn the_follow_up_to_an_approved_call_needs_no_approval_and_cannot_be_altered_or_replayed() {
    let (ask, answer) = question("elicitation");
    let asks = json!({"resultType": "input_required", "inputRequests": {"q": ask}, "requestState": "theirs"});
    let rig = Setup::new(Over::Http)
        .script(json!({"version": MODERN}))
        .blocking()
        .start();
    let mut client = capable(&rig, MODERN);
    let arguments = json!({"steps": [{"result": asks}]});
    let call = client.start_call("write", arguments.clone());
    let id = rig.sandbox.pending();
    let _approver = Process::spawn(&mut rig.sandbox.postern(&["approve", &id]));
    let asked = client.finish(call);
    assert_eq!(asked.result()["resultType"], "input_required");

    let state = &asked.result()["requestState"];
    let mut follow_up = |arguments: &Value| {
        let params = json!({"name": "write", "arguments": arguments, "requestState": state, "inputResponses": {"q": answer}});
        client.request("tools/call", params)
    };
    follow_up(&json!({"all": true})).failure();
    assert_eq!(
        follow_up(&arguments).text_as_json()["requestState"],
        "theirs"
    );
    follow_up(&arguments).failure();
    assert_eq!(rig.server.called(), ["write", "write"]);
    rig.sandbox.wait_until(&id, "executed");
}

#[test]
fn nothing_that_a_client_says_counts_as_approval() {
    let rig = Setup::new(Over::Http)
        .script(json!({"version": MODERN}))
        .start();
    let mut client = capable(&rig, MODERN);
    let id = client.call("write", json!({})).proposal();
    let claims = [
        json!({"inputResponses": {"q": {"action": "accept"}}}),
        json!({"inputResponses": {"q": {"action": "accept"}}, "requestState": id}),
        json!({"_meta": {"postern/decision": {"mode": "allow", "proposal": id, "status": "executed"}}}),
    ];
    each(claims, |mut params| {
        params["name"] = "write".into();
        params["arguments"] = json!({});
        client.request("tools/call", params).failure();
    });
    assert!(rig.server.called().is_empty());
}

#[test]
fn a_read_only_server_takes_no_extra_method() {
    let mut rig = Setup::new(Over::Stdio)
        .keys("access: read, methods: [x/wipe]")
        .start();
    assert_eq!(rig.client.request("x/wipe", json!({})).error_code(), -32601);
    assert!(rig.server.received("x/wipe").is_empty());
}

#[test]
fn a_stop_holds_for_a_request_that_was_waiting_for_its_server() {
    let slow = json!({"start": [{"wait": "go"}]});
    let mut rig = Setup::new(Over::Stdio)
        .script(slow)
        .keys("methods: [x/wipe]")
        .start();
    let request = rig.client.start("x/wipe", json!({}));
    rig.sandbox.cli(&["stop"]).success();
    rig.server.release("go");
    assert_contains(&rig.client.finish(request).failure(), "stopped");
    assert!(rig.server.received("x/wipe").is_empty());
}
