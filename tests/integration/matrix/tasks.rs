//! A server's own tasks. The conformance suite goes deeper within 2026-07-28.

use super::{SERVERS, servers};
use crate::harness::*;

fn compute(seconds: u32) -> Value {
    json!({"name": "slow_compute", "arguments": {"seconds": seconds, "label": "it"}})
}

#[test]
fn a_legacy_client_follows_and_cancels_tasks_of_either_era() {
    let sandbox = Sandbox::new();
    let servers = servers(&sandbox, &SERVERS);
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
            let only_a_task = client.call("failing_job", json!({}));
            assert_eq!(only_a_task.refusal(), "This job always fails.");
        });
    });
}

#[test]
fn a_modern_client_follows_a_task_of_either_era() {
    let sandbox = Sandbox::new();
    let servers = servers(&sandbox, &SERVERS);
    let postern = sandbox.run(&[]);
    each(&servers, |server| {
        let mut client = Client::http(&postern.url(&format!("/mcp/{}", server.name)))
            .capabilities(json!({"extensions": {"io.modelcontextprotocol/tasks": {}}}))
            .open(MODERN);
        let task = json!({"taskId": client.request("tools/call", compute(1)).result()["taskId"]});
        let done = eventually("the task to complete", || {
            let state = client.request("tasks/get", task.clone());
            (state.result()["status"] == "completed").then_some(state)
        });
        assert_eq!(
            done.result()["result"]["content"][0]["text"],
            "Computed it."
        );
    });
}
