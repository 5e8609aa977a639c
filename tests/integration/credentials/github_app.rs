//! Installation tokens, from a mock of GitHub that checks the app's JWT.

use super::issuers::*;
use crate::harness::*;

fn set_up() -> (Sandbox, Scripted, Process) {
    let sandbox = Sandbox::new();
    let server = Scripted::http(&sandbox, json!({}));
    let (github, app) = github(&sandbox);
    sandbox.policy(&format!(
        "servers: {{s: {}}}
approvals: {{wait: 0s}}
credentials:
  reader: {{github_app: {{{app}, permissions: {{contents: read}}}}}}
  writer: {{github_app: {{{app}, permissions: {{contents: write}}, repositories: [api, web]}}}}",
        server.entry("credential: reader, action_credential: writer")
    ));
    (sandbox, server, github)
}

#[test]
fn an_approved_call_gets_a_token_for_its_repository_which_is_then_revoked() {
    let (sandbox, server, github) = set_up();
    let mut client = sandbox.stdio(&["--server", "s"], LEGACY);
    client.call("read", json!({})).text();
    let ids = ["api", "vault", "../api/x"].map(|repo| {
        client
            .call("write", json!({"owner": "acme", "repo": repo}))
            .proposal()
    });
    assert_contains(
        &sandbox.cli(&["approve", &ids[1]]).exits(1),
        "not among its `repositories`",
    );
    assert_contains(
        &sandbox.cli(&["approve", &ids[2]]).exits(1),
        "not a repository's name",
    );
    assert_eq!(printed(&github).len(), 1);

    // With no proxy left, the command itself mints, sends and revokes before it exits.
    client.close();
    sandbox.cli(&["approve", &ids[0]]).success();
    let [reader, writer, revoked] = &printed(&github)[..] else {
        panic!("{}", github.stdout());
    };
    assert_eq!(
        reader["asked"],
        json!({"permissions": {"contents": "read"}})
    );
    assert_eq!(
        writer["asked"],
        json!({"repositories": ["api"], "permissions": {"contents": "write"}})
    );
    assert_eq!(
        json!(bearers(&server)),
        json!([reader["token"], writer["token"]])
    );
    assert_eq!(revoked["revoked"], writer["token"]);
    assert_eq!(
        outcomes(&sandbox, "writer"),
        ["failed", "failed", "issued", "used", "revoked"]
    );
}

#[test]
fn a_key_that_is_not_the_apps_is_named_as_the_cause() {
    let (sandbox, _server, _github) = set_up();
    let other = rcgen::KeyPair::generate_for(&rcgen::PKCS_RSA_SHA256)
        .unwrap()
        .serialize_pem();
    let rows = [
        (
            format!("\u{feff}{}", other.replace('\n', "\r\n")),
            "not this app's",
        ),
        ("not a key at all".into(), "PEM"),
    ];
    for (key, cause) in rows {
        sandbox.write("config/app.pem", key);
        let mut client = sandbox.stdio(&["--server", "s"], LEGACY);
        assert_contains(&client.request("tools/list", json!({})).failure(), cause);
    }
}
