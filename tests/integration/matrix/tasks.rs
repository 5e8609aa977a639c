//! A server's own tasks. The conformance suite covers them within 2026-07-28.

use super::{SERVERS, servers};
use crate::harness::*;

fn compute(seconds: u32) -> Value {
    json!({"name": "slow_compute", "arguments": {"seconds": seconds, "label": "it"}})
}

#[test]
fn a_legacy_client_follows_and_cancels_a_legacy_servers_tasks() {
    let sandbox = Sandbox::new();
    let servers = servers(
        &sandbox,
        &[Wire::Stdio, Wire::Http, Wire::Sse].map(|wire| (wire, LEGACY)),
    );
    let postern = sandbox.run(&[]);
    each(&servers, |server| {
        let mut client = postern.connect(&format!("/mcp/{}", server.name));
        assert!(client.opening["capabilities"]["tasks"]["requests"]["tools"]["call"].is_object());
        let [quick, slow] = [0, 600].map(|seconds| {
            let mut params = compute(seconds);
            params["task"] = json!({});
            json!({"taskId": client.request("tools/call", params).result()["task"]["taskId"]})
        });

        assert_eq!(
            client.request("tasks/result", quick.clone()).text(),
            "Computed it."
        );
        assert_eq!(
            client.request("tasks/get", quick).result()["status"],
            "completed"
        );
        assert_eq!(
            client.request("tasks/get", slow.clone()).result()["status"],
            "working"
        );
        assert_eq!(
            client.request("tasks/cancel", slow).result()["status"],
            "cancelled"
        );
    });
}

#[test]
fn a_client_that_takes_no_tasks_gets_the_result_itself() {
    let sandbox = Sandbox::new();
    let servers = servers(&sandbox, &SERVERS);
    let postern = sandbox.run(&[]);
    each([LEGACY, MODERN], |version| {
        each(&servers, |server| {
            let mut client =
                Client::http(&postern.url(&format!("/mcp/{}", server.name))).open(version);
            assert_eq!(
                client.request("tools/call", compute(0)).text(),
                "Computed it."
            );
        });
    });
}

/// The tool does not say that it takes tasks, so either a task or the result itself is right.
#[test]
fn a_legacy_client_that_asks_a_modern_server_for_a_task_gets_its_result() {
    let sandbox = Sandbox::new();
    let _fixture = Everything::new(&sandbox, Wire::Http, MODERN).alone(&sandbox);
    let mut client = sandbox.stdio(&["--server", "fixture"], LEGACY);
    let mut params = compute(0);
    params["task"] = json!({});

    let mut answer = client.request("tools/call", params);
    if let Some(id) = answer.result()["task"]["taskId"].as_str() {
        answer = client.request("tasks/result", json!({"taskId": id}));
    }
    assert_eq!(answer.text(), "Computed it.");
}
