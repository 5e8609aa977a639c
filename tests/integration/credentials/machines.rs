//! Tokens that need no person: client credentials and token exchange, at a real provider.

use super::issuers::*;
use crate::callers::bearing;
use crate::callers::issuer::{Issuer, Key};
use crate::harness::*;

#[test]
fn a_client_gets_one_token_for_all_processes_and_another_for_each_action() {
    each([false, true], |signs| {
        let sandbox = Sandbox::new();
        let provider = Provider::start(&sandbox, 3600);
        let client = match signs {
            true => format!(
                "issuer: '{}', client_id: signer, private_key: {{file: signer.pem}}",
                provider.issuer
            ),
            false => provider.client(),
        };
        let credentials =
            format!("credentials: {{app: {{client_credentials: {{{client}, scopes: [mcp]}}}}}}");
        provider.policy(
            &sandbox,
            "credential: app, action_credential: app",
            &credentials,
        );
        let mut clients = [(); 2].map(|()| sandbox.stdio(&["--server", "s"], LEGACY));
        for client in &mut clients {
            client.call("read", json!({})).text();
        }
        let id = clients[0].call("write", json!({})).proposal();
        assert_eq!(provider.grants().len(), 1);

        sandbox.cli(&["approve", &id]).success();
        let tokens = bearers(&provider.server);
        until("the action's token to be revoked", || {
            !provider.takes(&tokens[2])
        });
        assert!(provider.takes(&tokens[0]));
    });
}

#[test]
fn a_wrong_secret_is_an_error_with_the_issuers_reason() {
    let sandbox = Sandbox::new();
    let provider = Provider::start(&sandbox, 3600);
    sandbox.write("config/client-secret", "marker-of-another-client");
    let credentials = format!(
        "credentials: {{app: {{client_credentials: {{{}}}}}}}",
        provider.client()
    );
    provider.policy(&sandbox, "credential: app", &credentials);
    let mut client = sandbox.stdio(&["--server", "s"], LEGACY);
    for _ in 0..2 {
        assert_contains(
            &client.request("tools/list", json!({})).failure(),
            "invalid_client",
        );
    }
    assert_eq!(outcomes(&sandbox, "app"), ["failed"]);
}

#[test]
fn each_callers_token_is_exchanged_and_never_passed_on() {
    let sandbox = Sandbox::new();
    let provider = Provider::start(&sandbox, 3600);
    let key = Key::new("k");
    let issuer = Issuer::new(&key);
    let exchange = format!(
        "{{token_exchange: {{{}, subject: caller}}}}",
        provider.client()
    );
    let rest = format!(
        "credentials: {{theirs: {exchange}}}\n{}",
        issuer.section("map: [{}]")
    );
    provider.policy(&sandbox, "credential: theirs", &rest);
    let postern = sandbox.run(&[]);
    let own = ["ada", "bob"].map(|name| key.sign(&issuer.claims(json!({"sub": name}))));
    let mut clients = own
        .each_ref()
        .map(|token| Client::over(bearing(&postern, token)).open(MODERN));
    for index in [0, 1, 0] {
        clients[index].call("read", json!({})).text();
    }
    let id = clients[0].call("write", json!({})).proposal();
    sandbox.cli(&["approve", &id]).success();

    let grants = provider.grants();
    let subject = |token: String| {
        let grant = grants
            .iter()
            .find(|grant| grant["answer"]["access_token"] == token);
        grant.unwrap()["asked"]["subject_token"].as_str().unwrap()
    };
    let subjects: Vec<_> = bearers(&provider.server).into_iter().map(subject).collect();
    assert_eq!(subjects, [0, 1, 0, 0].map(|index| &own[index]));
    clients[0].call("read", json!({"note": own[0]})).refusal();
    for token in &own {
        assert_lacks(&format!("{:?}", provider.server.log()), token);
        assert!(!sandbox.stored().contains(token));
    }

    // No other process has the caller's token, and none may use somebody else's.
    let id = clients[1].call("write", json!({"n": 2})).proposal();
    postern.stop();
    assert_contains(&sandbox.cli(&["approve", &id]).exits(1), "caller's own JWT");
}

#[test]
fn a_pods_token_is_exchanged_again_when_the_server_turns_the_last_one_down() {
    let sandbox = Sandbox::new();
    let provider = Provider::start(&sandbox, 3600);
    sandbox.write("config/pod", "marker-pod-token-1");
    let exchange = format!(
        "{{token_exchange: {{{}, subject: {{file: pod}}}}}}",
        provider.client()
    );
    provider.policy(
        &sandbox,
        "credential: pod",
        &format!("credentials: {{pod: {exchange}}}"),
    );
    let mut client = sandbox.stdio(&["--server", "s"], LEGACY);
    client.call("read", json!({})).text();

    sandbox.write("config/pod", "marker-pod-token-2");
    let first = bearers(&provider.server).remove(0);
    provider.server.script(json!({"token": "none that exists"}));
    assert_contains(&client.call("read", json!({})).raw, "401");
    provider.server.script(json!({}));
    client.call("read", json!({})).text();
    assert_ne!(bearers(&provider.server).pop().unwrap(), first);
    let asked = &provider.grants().pop().unwrap()["asked"];
    assert_eq!(asked["subject_token"], "marker-pod-token-2");
    assert_eq!(
        asked["subject_token_type"],
        "urn:ietf:params:oauth:token-type:jwt"
    );
}
