//! Each of the five protocol versions on each side.

use super::servers;
use crate::harness::*;

#[test]
fn each_side_keeps_its_own_version_over_http() {
    let sandbox = Sandbox::new();
    let servers = servers(&sandbox, &VERSIONS.map(|version| (Wire::Http, version)));
    let postern = sandbox.run(&[]);
    each(VERSIONS, |version| {
        each(&servers, |server| {
            let url = postern.url(&format!("/mcp/{}", server.name));
            let mut client = opened(Client::http(&url), version);
            assert_eq!(
                client.call("protocol_version", json!({})).text(),
                server.version
            );
        });
    });
}

#[test]
fn each_side_keeps_its_own_version_over_stdio() {
    let sandbox = Sandbox::new();
    let servers = servers(&sandbox, &VERSIONS.map(|version| (Wire::Stdio, version)));
    each(VERSIONS, |version| {
        let mut client = opened(Client::stdio(&mut sandbox.postern(&["stdio"])), version);
        each(&servers, |server| {
            let tool = format!("{}__protocol_version", server.name);
            assert_eq!(client.call(&tool, json!({})).text(), server.version);
        });
    });
}

#[test]
fn each_side_keeps_its_own_version_over_sse() {
    let sandbox = Sandbox::new();
    let older: Vec<_> = VERSIONS
        .into_iter()
        .filter(|version| *version != MODERN)
        .collect();
    let kinds: Vec<_> = older.iter().map(|version| (Wire::Sse, *version)).collect();
    let servers = servers(&sandbox, &kinds);
    let postern = sandbox.run(&[]);
    each(older, |version| {
        each(&servers, |server| {
            let url = postern.url(&format!("/sse/{}", server.name));
            let mut client = opened(Client::sse(&url), version);
            assert_eq!(
                client.call("protocol_version", json!({})).text(),
                server.version
            );
        });
    });
}

#[test]
fn a_missing_resource_has_the_error_code_of_the_clients_era() {
    let sandbox = Sandbox::new();
    let servers = servers(&sandbox, &[(Wire::Http, LEGACY), (Wire::Http, MODERN)]);
    each([(LEGACY, -32002), (MODERN, -32602)], |(version, code)| {
        each(&servers, |server| {
            let mut client = sandbox.stdio(&["--server", &server.name], version);
            let answer = client.request("resources/read", json!({"uri": "test://missing"}));
            assert_eq!(answer.error_code(), code);
        });
    });
}

fn opened(client: Client, version: &str) -> Client {
    let client = client.open(version);
    if version == MODERN {
        assert_contains(&client.opening["supportedVersions"].to_string(), MODERN);
    } else {
        assert_eq!(client.opening["protocolVersion"], version);
    }
    client
}
