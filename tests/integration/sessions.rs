//! Sessions and streams, towards clients and towards HTTP servers.

use std::time::Duration;

use crate::harness::*;

fn ping_status(client: &Client) -> u16 {
    client
        .post(&client.frame(1, "ping", json!({})))
        .send()
        .status
}

#[test]
fn sessions_that_are_never_closed_are_capped() {
    let rig = Setup::new(Over::Stdio)
        .policy("limits: {sessions: 10}")
        .start();
    let clients: Vec<_> = (0..200).map(|_| rig.another().open(LEGACY)).collect();
    assert!(
        clients
            .iter()
            .filter(|client| ping_status(client) == 200)
            .count()
            <= 10
    );
    rig.another().open(LEGACY).call("read", json!({})).text();
    assert!(rig.server.starts().len() <= 2);
}

#[test]
fn a_session_ends_upstream_too_when_it_is_deleted_or_idle() {
    each(["1h", "3s"], |idle| {
        let mut rig = Setup::new(Over::Http)
            .policy(&format!("limits: {{session_idle: {idle}}}"))
            .start();
        rig.client.call("read", json!({})).text();
        if idle == "1h" {
            assert_eq!(rig.client.post("").method("DELETE").send().status / 100, 2);
        }
        let session = &rig.server.wait_for("tools/call", 1).headers["mcp-session-id"];
        let ends_it = |r: &Received| r.verb == "DELETE" && &r.headers["mcp-session-id"] == session;
        until("the server's session to end", || {
            rig.server.log().iter().any(ends_it)
        });
        assert_eq!(ping_status(&rig.client), 404);
    });
}

#[test]
fn each_older_client_has_its_own_session_with_the_server() {
    let mut rig = Setup::new(Over::Http).start();
    rig.client.call("read", json!({})).text();
    rig.another().open(LEGACY).call("read", json!({})).text();
    rig.client.call("read", json!({})).text();
    let session = |nth| rig.server.wait_for("tools/call", nth).headers["mcp-session-id"].clone();
    assert_ne!(session(1), session(2));
    assert_eq!(session(1), session(3));
}

#[test]
fn a_silent_stream_is_kept_alive() {
    let rig = Setup::new(Over::Http).start();
    let mut stream = rig.client.post("").method("GET").send();
    // The first comment may only be a greeting.
    for _ in 0..2 {
        assert!(stream.event().is_some());
    }
}

#[test]
#[ignore = "takes six minutes"]
fn six_silent_minutes_close_nothing() {
    let mut rig = Setup::new(Over::Http).blocking().start();
    rig.client.listen();
    let held = rig.client.start_call("write", json!({}));
    let id = rig.sandbox.pending();
    std::thread::sleep(Duration::from_secs(360));

    rig.sandbox.cli(&["approve", &id]).success();
    rig.client.finish(held).text();
    rig.sandbox.edit_policy("read, write", "read");
    rig.client.expect("notifications/tools/list_changed");
}

#[test]
fn a_servers_era_is_found_however_it_takes_the_probe() {
    let opening = json!({"protocolVersion": LEGACY, "capabilities": {"tools": {}}, "serverInfo": {"name": "s", "version": "1"}});
    let probed = |steps| json!({"on": {"server/discover": steps}});
    let rows = [
        (
            Over::Http,
            json!({"version": MODERN, "on": {"initialize": [{"result": opening}]}}),
        ),
        (Over::Http, json!({"version": "2024-11-05"})),
        (
            Over::Http,
            probed(json!([{"status": 400, "raw": "Bad Request"}])),
        ),
        (Over::Http, probed(json!([{"status": 500}]))),
        (Over::Stdio, json!({"version": MODERN})),
        (Over::Stdio, probed(json!([]))),
        (Over::Stdio, probed(json!([{"exit": 1}]))),
    ];
    each(rows, |(over, script)| {
        let rig = Setup::new(over).script(script).start();
        for version in VERSIONS {
            let mut client = rig.another().open(version);
            assert_eq!(client.tools(), ["postern_wait", "read", "write"]);
            client.call("read", json!({})).text();
        }
    });
}

#[test]
fn a_redirect_is_followed_within_an_origin_and_refused_across() {
    let setup = Setup::new(Over::Http).script(json!({"redirects": {"/mcp": "/mcp/"}}));
    let setup = setup
        .env("KEY", "a-long-enough-secret")
        .keys("headers: {X-Key: {credential: key}}");
    let mut rig = setup.policy("credentials: {key: {env: KEY}}").start();
    assert_eq!(
        rig.client.call("read", json!({"n": 1})).text_as_json()["with"]["n"],
        1
    );

    let elsewhere = Scripted::http(&rig.sandbox, json!({}));
    let away = elsewhere.url("/mcp");
    rig.server
        .script(json!({"redirects": {"/mcp": away, "/mcp/": away}}));
    assert_contains(&rig.client.call("read", json!({})).failure(), "redirect");
    assert!(elsewhere.log().is_empty());
}

#[test]
fn the_announced_endpoint_works_under_an_ingress_prefix() {
    let rig = Setup::new(Over::Http).start();
    each(["/sse", "/sse/s"], |path| {
        let mut stream = Request::get(&rig.postern.url(path)).send();
        let announced = std::iter::from_fn(|| stream.event()).find(|event| event.name.is_some());
        let ingress = "https://ingress.example/team/postern";
        let outside = url::Url::parse(&format!("{ingress}{path}")).unwrap();
        let endpoint = outside.join(&announced.unwrap().data[0]).unwrap();
        let inside = endpoint
            .as_str()
            .strip_prefix(ingress)
            .expect("the prefix is kept");

        let ping = rig.client.frame(1, "ping", json!({}));
        assert_eq!(
            Request::post(&rig.postern.url(inside), ping).send().status,
            202
        );
        assert_eq!(stream.answer()["id"], 1);
    });
}
