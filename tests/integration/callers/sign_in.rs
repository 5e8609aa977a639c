//! An MCP client finds where to sign in.

use super::{knock, policy};
use crate::harness::*;

#[test]
fn the_official_client_signs_in_at_a_real_issuer() {
    let sandbox = Sandbox::new();
    let server = Scripted::http(&sandbox, json!({}));
    let mut provider = Process::spawn(
        sandbox
            .program("node")
            .arg(repository("fixtures/oidc/issuer.mts")),
    );
    let issuer = provider.wait_for("issuer ");
    let address = format!("127.0.0.1:{}", free_port());
    let keys = format!(
        r#"issuer: "{issuer}", audience: "http://{address}/mcp", scopes: [mcp], map: [{{}}]"#
    );
    policy(
        &sandbox,
        &server,
        &format!("callers: {{oidc: [{{{keys}}}]}}"),
    );
    let postern = Postern::start(&mut sandbox.postern(&["run", "--listen", &address]));

    let mut client = sandbox.program("node");
    client
        .arg(repository("fixtures/oidc/client.mts"))
        .arg(postern.url("/mcp/s"))
        .arg(&issuer);
    Process::spawn(&mut client).finish().success();
    assert_eq!(
        sandbox.recorded_calls()[0]["caller"],
        format!("oidc:{issuer}#agent")
    );
}

#[test]
fn behind_something_that_ends_tls_the_metadata_says_https() {
    let sandbox = Sandbox::new();
    let server = Scripted::http(&sandbox, json!({}));
    let keys = r#"issuer: "https://login.test", audience: "https://postern.test/mcp", jwks_file: keys.json, map: [{}]"#;
    policy(
        &sandbox,
        &server,
        &format!("callers: {{oidc: [{{{keys}}}]}}"),
    );
    let postern = sandbox.run(&["--allow-host", "postern.test"]);
    let path = "/.well-known/oauth-protected-resource/mcp/s";

    let refusal = knock(Request::post(&postern.url("/mcp/s"), "").header("Host", "postern.test"));
    assert_contains(
        refusal.header("www-authenticate").unwrap(),
        &format!(r#"resource_metadata="https://postern.test{path}""#),
    );
    let metadata = Message::new(
        Request::get(&postern.url(path))
            .header("Host", "postern.test")
            .send()
            .text(),
    );
    assert_eq!(metadata["resource"], "https://postern.test/mcp");
    assert_eq!(
        metadata["authorization_servers"],
        json!(["https://login.test"])
    );
}
