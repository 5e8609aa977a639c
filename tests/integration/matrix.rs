//! Every kind of client with every kind of server.

mod subscriptions;
mod tasks;
mod transports;
mod versions;

use crate::harness::*;

/// Every transport and era that a server can have. 2026-07-28 has no HTTP+SSE transport.
const SERVERS: [(Wire, &str); 5] = [
    (Wire::Stdio, LEGACY),
    (Wire::Stdio, MODERN),
    (Wire::Http, LEGACY),
    (Wire::Http, MODERN),
    (Wire::Sse, LEGACY),
];

struct Server {
    name: String,
    version: &'static str,
    fixture: Everything,
}

impl std::fmt::Debug for Server {
    fn fmt(&self, formatter: &mut std::fmt::Formatter<'_>) -> std::fmt::Result {
        formatter.write_str(&self.name)
    }
}

/// Starts a fixture of each kind, and writes the policy that has them all.
fn servers(sandbox: &Sandbox, kinds: &[(Wire, &'static str)]) -> Vec<Server> {
    let start = |&(wire, version): &(Wire, &'static str)| Server {
        name: format!("{wire:?}-{version}").to_lowercase(),
        version,
        fixture: Everything::new(sandbox, wire, version),
    };
    let servers: Vec<_> = kinds.iter().map(start).collect();
    let entries = servers
        .iter()
        .map(|server| (&server.name, server.fixture.entry.clone()));
    sandbox.policy(&format!("servers: {}", Value::from_iter(entries)));
    servers
}
