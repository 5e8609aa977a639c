//! The official clients, over each of their transports, with servers of each transport and era.

use super::{SERVERS, Server, servers};
use crate::harness::*;

#[test]
fn typescript_legacy_with_each_server_alone() {
    with_each_server_alone(Sdk::TypeScriptLegacy);
}

#[test]
fn typescript_modern_with_each_server_alone() {
    with_each_server_alone(Sdk::TypeScriptModern);
}

#[test]
fn typescript_v1_with_all_servers_merged() {
    with_all_servers_merged(Sdk::TypeScriptV1);
}

#[test]
fn python_v1_with_all_servers_merged() {
    with_all_servers_merged(Sdk::PythonV1);
}

#[test]
fn python_legacy_with_all_servers_merged() {
    with_all_servers_merged(Sdk::PythonLegacy);
}

#[test]
fn python_modern_with_all_servers_merged() {
    with_all_servers_merged(Sdk::PythonModern);
}

fn with_each_server_alone(sdk: Sdk) {
    let sandbox = Sandbox::new();
    let servers = servers(&sandbox, &SERVERS);
    let postern = sandbox.run(&[]);
    let cells = wires(sdk)
        .iter()
        .flat_map(|wire| servers.iter().map(move |server| (*wire, server)));
    each(cells, |(wire, server)| {
        let client = &mut connect(&sandbox, &postern, sdk, wire, Some(&server.name));
        Cell {
            sandbox: &sandbox,
            client,
            sdk,
            wire,
            server,
            prefix: "",
        }
        .check();
    });
}

fn with_all_servers_merged(sdk: Sdk) {
    let sandbox = Sandbox::new();
    let servers = servers(&sandbox, &SERVERS);
    let postern = sandbox.run(&[]);
    each(wires(sdk), |&wire| {
        let client = &mut connect(&sandbox, &postern, sdk, wire, None);
        each(&servers, |server| {
            let prefix = &format!("{}__", server.name);
            Cell {
                sandbox: &sandbox,
                client,
                sdk,
                wire,
                server,
                prefix,
            }
            .check();
        });
    });
}

fn wires(sdk: Sdk) -> &'static [Wire] {
    match sdk.version() {
        MODERN => &[Wire::Stdio, Wire::Http],
        _ => &[Wire::Stdio, Wire::Http, Wire::Sse],
    }
}

fn connect(
    sandbox: &Sandbox,
    postern: &Postern,
    sdk: Sdk,
    wire: Wire,
    server: Option<&str>,
) -> Client {
    let url =
        |path: &str| postern.url(&server.map_or(path.into(), |name| format!("{path}/{name}")));
    let arguments = server.map_or(vec!["stdio"], |name| vec!["stdio", "--server", name]);
    match wire {
        Wire::Stdio => sdk.connect(sandbox, Transport::Stdio(&arguments)),
        Wire::Http => sdk.connect(sandbox, Transport::Http(&url("/mcp"))),
        Wire::Sse => sdk.connect(sandbox, Transport::Sse(&url("/sse"))),
    }
}

/// One client with one server.
struct Cell<'a> {
    sandbox: &'a Sandbox,
    client: &'a mut Client,
    sdk: Sdk,
    wire: Wire,
    server: &'a Server,
    prefix: &'a str,
}

impl Cell<'_> {
    fn check(mut self) {
        self.reads();
        self.lists();
        self.holds_a_write();
        self.relays_progress();
        self.relays_an_elicitation();
        // This SDK sends nothing when a call is abandoned, so there is nothing to relay.
        if self.sdk != Sdk::PythonV1 {
            self.relays_a_cancellation();
        }
    }

    fn start(&mut self, tool: &str, arguments: Value) -> u64 {
        self.client
            .start_call(&format!("{}{tool}", self.prefix), arguments)
    }

    /// Tells this cell's effects from those of other clients of the same server.
    fn label(&self) -> String {
        format!("{:?} over {:?}", self.sdk, self.wire)
    }

    /// The server's next report, as the call's own callback got it. Postern's reports on a held
    /// call have no total, and what a driver's handler of all notices repeats has a token.
    fn progress(&mut self) -> f64 {
        let notice = self.client.take("the server's progress", |notice| {
            notice["params"]["total"].is_number() && notice["params"]["progressToken"].is_null()
        });
        notice["params"]["progress"].as_f64().unwrap()
    }

    fn reads(&mut self) {
        let call = self.start("protocol_version", json!({}));
        assert_eq!(self.client.finish(call).text(), self.server.version);
    }

    fn lists(&mut self) {
        let tools = self.client.tools();
        assert!(
            tools.contains(&format!("{}add_note", self.prefix)),
            "{tools:?}"
        );
        assert!(tools.contains(&"postern_wait".to_owned()), "{tools:?}");
    }

    fn holds_a_write(&mut self) {
        let (text, fixture) = (self.label(), &self.server.fixture);
        let call = self.start("add_note", json!({"text": text}));
        let proposal = self.sandbox.pending();
        assert_eq!(fixture.count(&format!("note {text}")), 0);

        self.sandbox.cli(&["approve", &proposal]).success();
        assert_eq!(self.client.finish(call).text(), format!("Noted: {text}"));
        assert_eq!(fixture.count(&format!("note {text}")), 1);
    }

    fn relays_progress(&mut self) {
        let call = self.start("test_tool_with_progress", json!({}));
        for percent in [0.0, 50.0, 100.0] {
            assert_eq!(self.progress(), percent);
        }
        assert_eq!(self.client.finish(call).text(), "Finished.");
    }

    fn relays_an_elicitation(&mut self) {
        let call = self.start("test_input_required_result_elicitation", json!({}));
        let question = self.client.expect("elicitation/create");
        assert_eq!(question["params"]["message"], "What is your name?");
        self.client.reply(
            &question,
            json!({"action": "accept", "content": {"name": "Zoë"}}),
        );
        assert_eq!(self.client.finish(call).text(), "Hello, Zoë!");
    }

    fn relays_a_cancellation(&mut self) {
        let (label, fixture) = (self.label(), &self.server.fixture);
        let call = self.start("wait_for_cancel", json!({"label": label}));
        self.progress();
        assert_eq!(fixture.count(&format!("cancelled {label}")), 0);

        self.client.cancel(call);
        until("the server to hear of the cancellation", || {
            fixture.count(&format!("cancelled {label}")) == 1
        });
    }
}
