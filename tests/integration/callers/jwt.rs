//! JWTs from an OIDC issuer.

use aws_lc_rs::hmac;
use jsonwebtoken::get_current_timestamp;

use super::issuer::{Issuer, Key, OPENID, encode, token};
use super::{assert_refused, bearing, knock, policy, propose};
use crate::harness::*;

struct Scene {
    postern: Postern,
    server: Scripted,
    issuer: Issuer,
    key: Key,
    sandbox: Sandbox,
}

impl Scene {
    fn new(keys: &str, more: &str, flags: &[&str]) -> Self {
        let (sandbox, key) = (Sandbox::new(), Key::new("first"));
        let (server, issuer) = (Scripted::http(&sandbox, json!({})), Issuer::new(&key));
        policy(
            &sandbox,
            &server,
            &format!("{}\n{more}", issuer.section(keys)),
        );
        Self {
            postern: sandbox.run(flags),
            server,
            issuer,
            key,
            sandbox,
        }
    }

    fn with(&self, changes: Value) -> Request {
        bearing(&self.postern, &self.key.sign(&self.issuer.claims(changes)))
    }
}

#[test]
fn a_valid_token_is_served_and_goes_no_further() {
    let scene = Scene::new("map: [{}]", "", &[]);
    let token = scene
        .key
        .sign(&scene.issuer.claims(json!({"aud": ["other", "postern"]})));
    for version in [LEGACY, MODERN] {
        Client::over(bearing(&scene.postern, &token))
            .open(version)
            .call("read", json!({}))
            .text();
    }
    assert_eq!(
        scene.sandbox.recorded_calls()[0]["caller"],
        format!("oidc:{}#ada", scene.issuer.url)
    );
    for seen in [
        format!("{:?}", scene.server.log()),
        scene.postern.log(),
        scene.sandbox.stored(),
    ] {
        assert_lacks(&seen, &token);
    }
}

#[test]
fn wrong_claims_are_refused_with_the_cause() {
    let scene = Scene::new("map: [{}]", "", &[]);
    let now = get_current_timestamp();
    let rows = [
        (json!({"aud": "other"}), "another audience"),
        (json!({"aud": []}), "another audience"),
        (json!({"aud": null}), "`aud`"),
        (json!({"iss": format!("{}/", scene.issuer.url)}), "issuer"),
        (json!({"iss": null}), "`iss`"),
        (json!({"exp": now - 1}), "expired"),
        (json!({"exp": null}), "`exp`"),
        (json!({"exp": u64::MAX}), "`exp`"),
        (json!({"nbf": now + 600}), "not valid yet"),
        (json!({"sub": ""}), "`sub`"),
        (json!({"sub": null}), "`sub`"),
    ];
    each(rows, |(changes, cause)| {
        assert_refused(scene.with(changes), 401, cause)
    });
}

#[test]
fn only_the_issuers_own_signature_counts() {
    let scene = Scene::new("map: [{}]", "", &[]);
    scene.issuer.publish(json!([{"kty": "future"}, {"kty": "oct", "kid": "shared", "k": encode([7; 32])}, scene.key.jwk()]));
    let claims = scene.issuer.claims(json!({}));
    let shared = |text: &[u8]| {
        hmac::sign(&hmac::Key::new(hmac::HMAC_SHA256, &[7; 32]), text)
            .as_ref()
            .to_vec()
    };
    let rows = [
        Key::new("first").sign(&claims),
        token(&json!({"alg": "none"}), &claims, |_| Vec::new()),
        token(&json!({"alg": "ES256", "kid": "first"}), &claims, |_| {
            Vec::new()
        }),
        token(&json!({"alg": "HS256", "kid": "shared"}), &claims, shared),
        "a.b.c".to_owned(),
    ];
    each(rows, |token| {
        assert_refused(bearing(&scene.postern, &token), 401, "signed")
    });
    assert_eq!(knock(scene.with(json!({}))).status, 200);
}

#[test]
fn a_remembered_token_expires_and_its_stream_ends() {
    let scene = Scene::new("map: [{}]", "", &[]);
    let lasting = Client::over(scene.with(json!({}))).open(LEGACY).post("");
    let brief = scene.key.sign(
        &scene
            .issuer
            .claims(json!({"exp": get_current_timestamp() + 4})),
    );
    let mut stream = lasting
        .header("Authorization", &format!("Bearer {brief}"))
        .method("GET")
        .send();
    assert_eq!(stream.status, 200);
    until("the stream to end", || stream.event().is_none());
    assert_refused(bearing(&scene.postern, &brief), 401, "expired");
}

#[test]
fn a_new_key_works_at_once_and_ends_the_tokens_of_the_one_it_replaced() {
    let scene = Scene::new("map: [{}]", "", &[]);
    let old = scene.with(json!({}));
    assert_eq!(knock(old.clone()).status, 200);
    let next = Key::new("second");
    scene.issuer.publish(json!([next.jwk()]));
    assert_eq!(
        knock(bearing(
            &scene.postern,
            &next.sign(&scene.issuer.claims(json!({})))
        ))
        .status,
        200
    );
    assert_refused(old, 401, "not signed");
}

#[test]
fn keys_come_only_from_metadata_that_names_the_issuer() {
    let mut scene = Scene::new("map: [{}]", "", &[]);
    let metadata = scene.issuer.documents.lock().remove(OPENID).unwrap();
    let oauth = "/.well-known/oauth-authorization-server/tenant";
    let foreign = json!({"issuer": "https://other.test", "jwks_uri": metadata["jwks_uri"]});
    scene.issuer.documents.lock().insert(oauth.into(), foreign);
    assert_refused(scene.with(json!({})), 503, "cannot be read");
    scene.postern.wait_for("names another issuer");

    scene.issuer.documents.lock().insert(oauth.into(), metadata);
    assert_eq!(knock(scene.with(json!({}))).status, 200);
}

#[test]
fn claims_outrank_flags_and_a_caller_that_maps_to_nothing_gets_nothing() {
    let map = r#"map: [{match: {groups: ci}, profile: "{role}", run: "job-{job}", person: "{email}"}, {match: {groups: staff}}]"#;
    let profiles = r#"profiles: {reader: {tools: [s/read]}, writer: {tools: ["s/*"]}, default: {tools: ["s/*"]}}"#;
    let scene = Scene::new(map, profiles, &["--profile", "reader", "--run", "flagged"]);
    let ci =
        |role| json!({"groups": ["x", "ci"], "role": role, "job": 7, "email": "bo@example.com"});

    let proposal = propose(&scene.sandbox, scene.with(ci("writer")));
    assert_eq!(proposal["run"], "job-7");
    assert_eq!(
        proposal["caller"],
        format!("oidc:{}#ada;for=bo@example.com", scene.issuer.url)
    );
    let mut staff = Client::over(scene.with(json!({"groups": "staff"}))).open(LEGACY);
    assert_eq!(staff.tools(), ["read"]);

    assert_refused(scene.with(json!({"groups": "guests"})), 403, "no entry");
    assert_refused(scene.with(json!({"groups": ["ci", "staff"]})), 403, "role");
    assert_refused(scene.with(ci("undefined")), 403, "no profile");
}

#[test]
fn a_missing_scope_is_named_in_the_challenge() {
    let scene = Scene::new("scopes: [mcp, tools], map: [{}]", "", &[]);
    let response = knock(scene.with(json!({"scope": "mcp toolshed"})));
    assert_eq!(response.status, 403);
    assert_contains(
        response.header("www-authenticate").unwrap(),
        r#"error="insufficient_scope", scope="mcp tools""#,
    );
    for held in [
        json!({"scope": "tools email mcp"}),
        json!({"scp": ["mcp", "tools"]}),
    ] {
        assert_eq!(knock(scene.with(held)).status, 200);
    }
}
