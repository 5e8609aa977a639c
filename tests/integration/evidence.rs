//! The record as evidence: it survives, shows tampering, can be searched, and says who could do what.

mod attest;
mod durability;
mod pages;
mod retention;
mod tampering;
mod trail;

use crate::harness::*;

/// The origin of the operator listener.
pub fn console(postern: &mut Postern) -> String {
    let line = postern.wait_for("console at ");
    let in_origin = |c: &char| c.is_ascii_alphanumeric() || ":/.".contains(*c);
    line.chars().take_while(in_origin).collect()
}

/// Makes an allowed call for each mark.
fn read(client: &mut Client, marks: impl IntoIterator<Item = impl Into<Value>>) {
    for mark in marks {
        client.call("read", json!({"mark": mark.into()})).text();
    }
}

/// The marks of the calls among some events.
fn marks(events: &[Value]) -> Value {
    let calls = events.iter().filter(|event| event["kind"] == "call");
    calls
        .map(|call| call["arguments"]["mark"].clone())
        .collect()
}

fn json_lines(text: &str) -> Vec<Value> {
    let parse = |line| serde_json::from_str(line).expect(line);
    text.lines().map(parse).collect()
}

/// A viewer's token.
fn viewer(sandbox: &Sandbox) -> String {
    let token = sandbox.cli(&["token", "create", "--role", "viewer", "--json"]);
    token.json()["token"].as_str().unwrap().to_owned()
}
