//! A person signs in to a server at a real provider, and Postern keeps the sign-in alive.

use std::time::Duration;

use super::issuers::*;
use crate::harness::*;

fn set_up(lifetime: u32) -> (Sandbox, Provider) {
    let sandbox = Sandbox::new();
    let provider = Provider::start(&sandbox, lifetime);
    provider.policy(&sandbox, "credential: me", "credentials: {me: {oauth: {}}}");
    (sandbox, provider)
}

fn asks_for_a_sign_in(client: &mut Client) {
    assert_contains(&client.call("read", json!({})).raw, "postern login s");
}

#[test]
fn a_sign_in_reaches_a_running_proxy_and_lasts_until_it_is_ended() {
    let (sandbox, provider) = set_up(3600);
    let postern = sandbox.run(&[]);
    let mut client = postern.connect("/mcp/s");
    assert_contains(
        &client.request("tools/list", json!({})).failure(),
        "postern login s",
    );
    log_in(&sandbox);
    client.call("read", json!({})).text();

    let tokens = &provider.grants()[0]["answer"];
    for kind in ["access_token", "refresh_token"] {
        assert!(!sandbox.stored().contains(tokens[kind].as_str().unwrap()));
    }

    // A new key goes on top; the old one still opens what it sealed, and without it nothing does.
    let (old, new) = (sandbox.read("state/token.keys"), "ab".repeat(32));
    sandbox.write("state/token.keys", &new);
    asks_for_a_sign_in(&mut sandbox.stdio(&["--server", "s"], LEGACY));
    sandbox.write("state/token.keys", format!("\u{feff}{new}\r\n\r\n{old}"));
    sandbox
        .stdio(&["--server", "s"], LEGACY)
        .call("read", json!({}))
        .text();

    // The token is for that address alone.
    sandbox.edit_policy(&provider.url, &provider.server.url("/mcp"));
    asks_for_a_sign_in(&mut sandbox.stdio(&["--server", "s"], LEGACY));
    sandbox.edit_policy(&provider.server.url("/mcp"), &provider.url);

    sandbox.cli(&["login", "s", "--sign-out"]).success();
    assert!(!provider.takes(tokens["access_token"].as_str().unwrap()));
    until("the proxy to notice", || {
        client
            .call("read", json!({}))
            .raw
            .contains("postern login s")
    });
    let outcomes = outcomes(&sandbox, "me");
    for outcome in ["failed", "signed_in", "signed_out", "revoked"] {
        assert!(outcomes.contains(&outcome.to_owned()), "{outcomes:?}");
    }
}

#[test]
fn two_processes_share_each_single_use_refresh() {
    let (sandbox, provider) = set_up(2);
    log_in(&sandbox);
    let mut clients = [(); 2].map(|()| sandbox.stdio(&["--server", "s"], LEGACY));
    let twenty_calls = |clients: &mut [Client; 2]| {
        let started = clients
            .each_mut()
            .map(|client| [(); 10].map(|()| client.start_call("read", json!({}))));
        for (client, calls) in clients.iter_mut().zip(started) {
            calls
                .into_iter()
                .for_each(|call| drop(client.finish(call).text()));
        }
    };
    let outlive_the_token = || std::thread::sleep(Duration::from_secs(2));
    twenty_calls(&mut clients);
    let id = clients[0].call("write", json!({})).proposal();

    outlive_the_token();
    let expired = bearers(&provider.server);
    sandbox.cli(&["approve", &id]).success();
    assert!(!expired.contains(&bearers(&provider.server).pop().unwrap()));

    sandbox.write("config/lifetime.new", "3600");
    std::fs::rename(
        sandbox.path("config/lifetime.new"),
        sandbox.path("config/lifetime"),
    )
    .unwrap();
    outlive_the_token();
    twenty_calls(&mut clients);
    let grants = provider.grants();
    assert!(
        grants
            .iter()
            .all(|grant| grant["answer"]["error"].is_null()),
        "{grants:#?}"
    );
    let lasting = grants
        .iter()
        .filter(|grant| grant["answer"]["expires_in"] == 3600);
    assert_eq!(lasting.count(), 1);
    assert!(outcomes(&sandbox, "me").contains(&"expired".to_owned()));
}

#[test]
fn an_answer_to_another_sign_in_is_ignored_and_a_refusal_is_reported() {
    let (sandbox, provider) = set_up(3600);
    let mut login = Process::spawn(&mut sandbox.postern(&["login", "s", "--no-browser"]));
    let url = url::Url::parse(&login.wait_for("open ")).unwrap();
    let asked: std::collections::HashMap<_, _> = url.query_pairs().collect();
    let answer = |query: &str| {
        Request::get(&format!(
            "{}?iss={}&{query}",
            asked["redirect_uri"], provider.issuer
        ))
        .send()
        .status
    };
    assert_eq!(answer("state=other&code=stolen"), 404);
    answer(&format!("state={}&error=access_denied", asked["state"]));
    assert_contains(&login.finish().exits(1), "access_denied");
    assert!(provider.grants().is_empty());
}

#[test]
fn a_server_is_added_and_signed_in_to_in_one_step() {
    let sandbox = Sandbox::new();
    let provider = Provider::start(&sandbox, 3600);
    let add = ["add", "s", "--url", &provider.url];
    assert_contains(&sandbox.cli(&add).exits(1), "--oauth");
    let mut adding = Process::spawn(sandbox.postern(&add).args(["--oauth", "--no-browser"]));
    browse(&sandbox, &[&adding.wait_for("open ")]);
    assert_contains(&adding.finish().success(), "Added s");
    sandbox
        .stdio(&["--server", "s"], LEGACY)
        .call("read", json!({}))
        .text();
}

#[test]
fn an_admin_signs_in_from_the_console_and_nobody_else_can() {
    let (sandbox, _provider) = set_up(3600);
    let mut console =
        Process::spawn(&mut sandbox.postern(&["console", "--console", "127.0.0.1:0"]));
    let link = format!("http://{}", console.wait_for("http://"));
    assert_contains(&browse(&sandbox, &[&link, "Sign in"]), "Sign out");
    sandbox
        .stdio(&["--server", "s"], LEGACY)
        .call("read", json!({}))
        .text();

    let origin = url::Url::parse(&link)
        .unwrap()
        .origin()
        .ascii_serialization();
    for (role, status) in [("approver", 403), ("admin", 200)] {
        let token = sandbox.cli(&["token", "create", "--role", role]).success();
        let request = Request::post(
            &format!("{origin}/api/v1/logins/end"),
            r#"{"server":"s","credential":"me"}"#,
        )
        .header("Content-Type", "application/json")
        .header("Authorization", &format!("Bearer {}", token.trim()));
        assert_eq!(request.send().status, status);
    }
    asks_for_a_sign_in(&mut sandbox.stdio(&["--server", "s"], LEGACY));
}
