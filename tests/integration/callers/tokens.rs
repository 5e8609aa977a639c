//! Static tokens, loopback, and mistakes in `callers:`.

use super::{assert_refused, bearing, knock, policy, propose};
use crate::harness::*;

/// A new token, and its entry under `tokens:` with `more` keys.
pub fn mint(name: &str, more: &str) -> (String, String) {
    let made = Sandbox::new().cli(&["caller-token", name]);
    let digest = made.stderr.lines().last().unwrap().trim().to_owned();
    (
        made.success().trim().to_owned(),
        format!("{name}: {{{digest}, {more}}}"),
    )
}

#[test]
fn a_token_works_from_the_printed_lines_until_they_are_removed() {
    let sandbox = Sandbox::new();
    let server = Scripted::http(&sandbox, json!({}));
    let made = sandbox.cli(&["caller-token", "nightly", "--expires", "90d"]);
    policy(&sandbox, &server, &made.stderr);
    let token = made.success().trim().to_owned();
    let postern = sandbox.run(&[]);
    assert_eq!(
        propose(&sandbox, bearing(&postern, &token))["caller"],
        "token:nightly"
    );
    assert_refused(bearing(&postern, &format!("{token}x")), 401, "known token");
    let refusals = sandbox.list(&["audit", "--kind", "refusal"]);
    assert_contains(&refusals[0]["reason"].to_string(), "known token");

    let bare = Request::post(&postern.url("/mcp/s"), "").header("Authorization", &token);
    assert_refused(bare, 401, "`Bearer`");

    let anonymous = knock(Request::post(&postern.url("/mcp/s"), ""));
    assert_eq!(anonymous.status, 401);
    assert_eq!(
        anonymous.header("www-authenticate"),
        Some(r#"Bearer realm="postern""#)
    );
    assert_eq!(Request::get(&postern.url("/healthz")).send().status, 200);

    let (expired, entry) = mint("old", "expires: 2020-01-01");
    policy(
        &sandbox,
        &server,
        &format!("callers: {{tokens: {{{entry}}}}}"),
    );
    until("the token to be revoked", || {
        knock(bearing(&postern, &token)).status == 401
    });
    assert_refused(bearing(&postern, &expired), 401, "expired");

    policy(&sandbox, &server, "callers: {tokens: {}}");
    until("the last token to be revoked", || {
        !knock(bearing(&postern, &expired))
            .text()
            .contains("expired")
    });
    assert_refused(bearing(&postern, &expired), 401, "proof");
}

#[test]
fn loopback_is_local_whatever_the_client_says() {
    let sandbox = Sandbox::new();
    let server = Scripted::http(&sandbox, json!({}));
    policy(&sandbox, &server, "");
    assert_eq!(
        propose(&sandbox, bearing(&sandbox.run(&[]), "anything"))["caller"],
        "local"
    );
}

#[test]
fn in_a_pod_loopback_is_the_pod_and_a_bad_token_is_not() {
    let sandbox = Sandbox::new();
    let server = Scripted::http(&sandbox, json!({}));
    let (_, entry) = mint("ci", "");
    policy(
        &sandbox,
        &server,
        &format!(
            "callers: {{tokens: {{{entry}}}, loopback: {{map: [{{match: {{namespace: shop}}}}]}}}}"
        ),
    );
    let postern = sandbox.run(&["--pod", "shop/agent/agent-0"]);
    let proposal = propose(&sandbox, Request::post(&postern.url("/mcp/s"), ""));
    assert_eq!(proposal["caller"], "kubernetes:shop/agent");
    assert_eq!(proposal["run"], "agent-0");
    assert_refused(bearing(&postern, "wrong"), 401, "known token");

    let elsewhere = sandbox.run(&["--pod", "lab/agent/agent-0"]);
    assert_refused(Request::post(&elsewhere.url("/mcp/s"), ""), 403, "no entry");
}

#[test]
fn mistakes_in_the_section_stop_the_start() {
    let sandbox = Sandbox::new();
    let digest = "ab".repeat(32);
    let issuer = r#"{issuer: "https://a.test", audience: a, map: [{}]}"#;
    let rows = [
        ("# tokens: {}".to_owned(), "expected keys and values"),
        (
            "tokens: {a: {sha256: my-secret-token}}".to_owned(),
            "64 hex digits",
        ),
        (
            format!("tokens: {{a: {{sha256: {digest}}}, b: {{sha256: {digest}}}}}"),
            "same digest",
        ),
        (
            format!("tokens: {{a: {{sha256: {digest}, profile: absent}}}}"),
            "absent",
        ),
        (format!("oidc: [{issuer}, {issuer}]"), "listed twice"),
        (
            format!("oidc: [{}]", issuer.replace("https", "http")),
            "must be https",
        ),
        (
            format!("oidc: [{}]", issuer.replace("[{}]", "[]")),
            "admits nobody",
        ),
        (
            format!("oidc: [{}]", issuer.replace("audience: a,", "")),
            "audience",
        ),
        (
            "loopback: {map: [{matches: {pod: a}}]}".to_owned(),
            "matches",
        ),
        (
            r#"loopback: {map: [{run: "{pod"}]}"#.to_owned(),
            "never closed",
        ),
    ];
    each(rows, |(section, cause)| {
        sandbox.policy(&format!("servers: {{}}\ncallers:\n  {section}"));
        let said = sandbox.cli(&["run", "--listen", "127.0.0.1:0"]).exits(2);
        assert_contains(&said, cause);
        assert_lacks(&said, "my-secret-token");
    });
}
