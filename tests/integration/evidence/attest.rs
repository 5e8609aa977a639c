use super::{console, read, viewer};
use crate::harness::*;

const SECRET: &str = "a-secret-of-the-server";

fn policy() -> String {
    let sha256 = "ab".repeat(32);
    format!(
        "credentials: {{key: {{env: KEY}}}}
environments: {{staging: {{database_schema: apply}}}}
profiles:
  default:
    environment: staging
    tools: [s/read]
    steps: {{ship: {{add: [s/write, s/wipe]}}}}
  idle: {{tools: [s/write]}}
callers:
  loopback: {{map: [{{workspace: lab}}]}}
  tokens:
    insider: {{sha256: {sha256}, profile: idle, workspace: lab}}
    outsider: {{sha256: {}, profile: idle, workspace: other}}
operators:
  oidc: {{issuer: 'http://127.0.0.1:{}', client_id: postern}}
  roles:
    - {{role: approver, groups: [reviewers], servers: [s]}}
    - {{role: viewer, people: ['<b>eve</b>']}}",
        "cd".repeat(32),
        free_port()
    )
}

fn named<'a>(items: &'a Value, name: &str) -> &'a Value {
    let found = items
        .as_array()
        .unwrap()
        .iter()
        .find(|item| item["name"] == name);
    found.unwrap_or_else(|| panic!("no {name} in {items:#}"))
}

#[test]
fn attest_shows_reach_credentials_what_was_never_used_and_who_may_approve() {
    let setup = Setup::new(Over::Http).keys("credential: key, workspaces: [lab]");
    let mut rig = setup.env("KEY", SECRET).policy(&policy()).start();
    read(&mut rig.client, [1, 2]);
    rig.client.call("write", json!({})).failure();
    let bot = ["token", "create", "--role", "orchestrator", "--name", "bot"];
    rig.sandbox.cli(&bot).success();

    let report = rig.sandbox.cli(&["attest", "--json"]).json();
    let policy = &report["policies"][0];
    let profile = named(&policy["profiles"], "default");
    assert_eq!(profile["environment"], "staging");
    assert_eq!(profile["apply"], json!(["code", "database_schema"]));
    let server = named(&profile["servers"], "s");
    let lifetime = &named(&server["credentials"], "key")["lifetime"];
    assert_contains(lifetime.as_str().unwrap(), "standing");
    let tools = server["tools"].as_array().unwrap().iter();
    let tools = tools.map(|tool| json!([tool["name"], tool["mode"], tool["steps"], tool["calls"]]));
    let expected = json!([
        ["read", "allow", [], 2],
        ["write", "require_approval", ["ship"], 0]
    ]);
    assert_eq!(Value::from_iter(tools), expected);

    let seen = rig.sandbox.recorded_calls()[0]["caller"].clone();
    for (name, expected) in [
        (
            seen.as_str().unwrap(),
            json!([["s/read", "s/write"], ["s/write"], ["key"]]),
        ),
        ("token:insider", json!([["s/write"], ["s/write"], ["key"]])),
        ("token:outsider", json!([[], [], []])),
    ] {
        let caller = named(&policy["callers"], name);
        assert_eq!(
            json!([caller["tools"], caller["never_used"], caller["credentials"]]),
            expected
        );
    }
    for (name, may_approve) in [
        ("reviewers", "calls to s from any workspace"),
        ("<b>eve</b>", "nothing"),
        ("bot", "nothing"),
    ] {
        assert_eq!(named(&report["people"], name)["may_approve"], may_approve);
    }

    let later = rig
        .sandbox
        .cli(&["attest", "--json", "--since", "0s"])
        .json();
    let server = &named(&later["policies"][0]["profiles"], "default")["servers"][0];
    assert_eq!(server["tools"][0]["calls"], 0);

    let page = rig.sandbox.cli(&["attest", "--html"]).success();
    assert_contains(&page, "never used");
    assert_contains(&page, "eve");
    assert_lacks(&page, "<b>");
    let text = rig.sandbox.cli(&["attest"]).success();
    assert_contains(&text, "s has the credential key from env");
    assert_lacks(&format!("{report}{page}{text}"), SECRET);

    let (hub, token) = (console(&mut rig.postern), viewer(&rig.sandbox));
    let seen = Sandbox::new()
        .cli(&["attest", "--json", "--hub", &hub, "--token", &token])
        .json();
    assert_eq!(
        (&seen["policies"], &seen["lists_tokens"]),
        (&report["policies"], &json!(false))
    );
    assert_contains(&Sandbox::new().cli(&["attest"]).exits(2), "no policy");
}

#[test]
fn an_egress_route_is_attested_like_a_server() {
    let routed =
        crate::egress::origin::Routed::start("read: [GET /v1/**], write: [POST /v1/**]", "");
    assert_eq!(routed.request("GET", "/v1/models").send().status, 200);
    let report = routed.sandbox.cli(&["attest", "--json"]).json();
    let policy = &report["policies"][0];
    let route = named(&policy["profiles"][0]["servers"], "r");
    assert_eq!(route["credentials"].as_array().unwrap().len(), 1);
    assert_eq!(named(&route["tools"], "read")["calls"], 1);
    assert_eq!(policy["callers"][0]["never_used"], json!(["r/lease_write"]));
}
