//! The suite calls Postern, and Postern the fixture. docs/conformance.md explains each shortfall.

use super::suite::{Requirements, run_against};
use crate::harness::*;

/// Resuming a stream is optional, and the fixture does not offer it.
const NO_RESUMPTION: &[&str] = &[
    "server-sse-polling: server-sse-priming-event",
    "server-sse-polling: server-sse-retry-field",
];

/// Unscored. Where the server would refuse a client that takes no tasks, Postern follows the task
/// for it and returns the result.
const FOLLOWS_TASKS: &str =
    "tasks-required-task-error: sep-2663-server-returns-missing-capability-when-required";

/// These need the key `user_name`, which an older server's request has no way to carry.
const UNBRIDGEABLE: &[&str] = &[
    "input-required-result-basic-elicitation: sep-2322-elicitation-incomplete",
    "input-required-result-ignore-extra-params: sep-2322-ignore-unexpected-params",
];

#[test]
fn the_fixture_alone_scores_in_full() {
    with_loopback_only(|| {
        let sandbox = Sandbox::new();
        let fixture = Everything::new(&sandbox, Wire::Http, "both");
        let url = fixture.entry["url"].as_str().unwrap();
        assert_faults(&sandbox, url, LEGACY, NO_RESUMPTION);
        assert_faults(&sandbox, url, MODERN, &[]);
    });
}

#[test]
fn legacy_over_http() {
    through_postern(LEGACY, Wire::Http, "legacy", &[]);
}

#[test]
fn legacy_over_stdio() {
    through_postern(LEGACY, Wire::Stdio, "legacy", &[]);
}

#[test]
fn legacy_over_sse() {
    through_postern(LEGACY, Wire::Sse, "legacy", &[]);
}

#[test]
fn modern_over_http() {
    through_postern(MODERN, Wire::Http, "both", &[FOLLOWS_TASKS]);
}

#[test]
fn modern_over_stdio() {
    through_postern(MODERN, Wire::Stdio, "both", &[FOLLOWS_TASKS]);
}

#[test]
fn legacy_bridged_to_modern_over_http() {
    through_postern(LEGACY, Wire::Http, "modern", &[]);
}

#[test]
fn legacy_bridged_to_modern_over_stdio() {
    through_postern(LEGACY, Wire::Stdio, "modern", &[]);
}

#[test]
fn modern_bridged_to_legacy_over_http() {
    through_postern(
        MODERN,
        Wire::Http,
        "legacy",
        &[UNBRIDGEABLE, &[FOLLOWS_TASKS]].concat(),
    );
}

#[test]
fn modern_bridged_to_legacy_over_stdio() {
    through_postern(
        MODERN,
        Wire::Stdio,
        "legacy",
        &[UNBRIDGEABLE, &[FOLLOWS_TASKS]].concat(),
    );
}

fn through_postern(version: &str, wire: Wire, protocol: &str, expected: &[&str]) {
    with_loopback_only(|| {
        let sandbox = Sandbox::new();
        let _fixture = Everything::new(&sandbox, wire, protocol).alone(&sandbox);
        let postern = sandbox.run(&[]);
        let url = postern.url("/mcp/fixture");
        // Some checks allow half a second, which is less than Python takes to start.
        Client::http(&url)
            .open(version)
            .call("test_simple_text", json!({}))
            .text();

        assert_faults(&sandbox, &url, version, expected);
    });
}

/// Checks that every scored scenario ran, and that exactly the `expected` checks found fault.
fn assert_faults(sandbox: &Sandbox, url: &str, version: &str, expected: &[&str]) {
    let results = run_against(sandbox, url, version);
    let scored = Requirements::of(version).server;
    assert_eq!(scored.len(), if version == MODERN { 37 } else { 30 });
    for scenario in &scored {
        // A check is skipped when the server leaves out a capability, which hides its loss.
        let checks = &results[scenario];
        let skipped = checks.iter().any(|check| check.status == "SKIPPED");
        assert!(!checks.is_empty() && !skipped, "{scenario}: {checks:#?}");
    }

    let mut faults = Vec::new();
    for (scenario, checks) in &results {
        for check in checks.iter().filter(|check| check.is_fault()) {
            let message = check.error_message.as_deref().unwrap_or_default();
            eprintln!("{scenario}: {} {}: {message:.600}", check.id, check.status);
            faults.push(format!("{scenario}: {}", check.id));
        }
    }
    assert_eq!(faults, expected);
}
