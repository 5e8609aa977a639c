//! A client that negotiated tasks gets a held call as one, at once.

use crate::harness::*;

const EXTENSION: &str = "io.modelcontextprotocol/tasks";

fn connect(rig: &Rig, version: &str) -> Client {
    let capabilities = match version {
        MODERN => json!({"extensions": {EXTENSION: {}}}),
        _ => json!({}),
    };
    rig.another().capabilities(capabilities).open(version)
}

/// Starts a held call as a task, and returns the parameters that name it.
fn start_task(client: &mut Client) -> Value {
    let mut params = json!({"name": "write", "arguments": {"steps": [says("written")]}});
    let task = if client.version == MODERN {
        let result = client.request("tools/call", params).result().clone();
        assert_eq!(result["resultType"], "task");
        result
    } else {
        params["task"] = json!({"ttl": 60000});
        client.request("tools/call", params).result()["task"].clone()
    };
    assert_eq!(task["status"], "working");
    assert!(
        (16..=128).contains(&task["taskId"].as_str().unwrap().len()),
        "{task}"
    );
    json!({"taskId": task["taskId"]})
}

/// A finished task's status, and the result of its call.
fn outcome(client: &mut Client, task: &Value) -> (Value, Message) {
    let got = client.request("tasks/get", task.clone());
    let result = match client.version.as_str() {
        MODERN => Message::new(got.result().to_string()),
        _ => client.request("tasks/result", task.clone()),
    };
    (got.result()["status"].clone(), result)
}

#[test]
fn tasks_are_advertised_and_never_required() {
    let mut rig = Setup::new(Over::Http).start();
    assert!(rig.client.opening["capabilities"]["tasks"]["requests"]["tools"]["call"].is_object());
    let list = rig.client.request("tools/list", json!({}));
    let write = list.result()["tools"]
        .as_array()
        .unwrap()
        .iter()
        .find(|tool| tool["name"] == "write");
    assert_eq!(write.unwrap()["execution"]["taskSupport"], "optional");

    let mut modern = connect(&rig, MODERN);
    assert!(modern.opening["capabilities"]["extensions"][EXTENSION].is_object());
    assert_eq!(
        modern.call("read", json!({})).result()["resultType"],
        "complete"
    );
}

#[test]
fn an_approved_task_completes_even_across_a_restart() {
    each([LEGACY, MODERN], |version| {
        let mut rig = Setup::new(Over::Http).blocking().start();
        let task = start_task(&mut connect(&rig, version));
        rig.crash_and_restart();
        let mut client = connect(&rig, version);
        assert_eq!(
            client.request("tasks/get", task.clone()).result()["status"],
            "working"
        );

        rig.sandbox
            .cli(&["approve", &rig.sandbox.pending()])
            .success();
        let (status, result) = outcome(&mut client, &task);
        assert_eq!(
            (status, result.text()),
            (json!("completed"), "written".into())
        );
        assert_lacks(&rig.server.wait_for("tools/call", 1).body, "\"task\"");
    });
}

#[test]
fn asking_for_a_tasks_result_blocks_until_there_is_one() {
    let mut rig = Setup::new(Over::Http).start();
    let task = start_task(&mut rig.client);
    let waiting = rig.client.start("tasks/result", task.clone());
    rig.sandbox
        .cli(&["approve", &rig.sandbox.pending()])
        .success();
    let result = rig.client.finish(waiting);
    assert_eq!(result.text(), "written");
    assert_eq!(
        result.result()["_meta"]["io.modelcontextprotocol/related-task"],
        task
    );
}

#[test]
fn a_rejected_task_ends_as_its_version_says() {
    each(
        [(LEGACY, "failed"), (MODERN, "completed")],
        |(version, expected)| {
            let rig = Setup::new(Over::Http).blocking().start();
            let mut client = connect(&rig, version);
            let task = start_task(&mut client);
            rig.sandbox
                .cli(&["reject", &rig.sandbox.pending(), "--reason", "too risky"])
                .success();
            let (status, result) = outcome(&mut client, &task);
            assert_eq!(status, expected);
            assert_contains(&result.refusal(), "too risky");
        },
    );
}

#[test]
fn cancelling_a_task_withdraws_its_proposal() {
    each([LEGACY, MODERN], |version| {
        let rig = Setup::new(Over::Http).blocking().start();
        let mut client = connect(&rig, version);
        let task = start_task(&mut client);
        let id = rig.sandbox.pending();
        client.request("tasks/cancel", task.clone()).result();

        rig.sandbox.wait_until(&id, "withdrawn");
        assert_eq!(
            client.request("tasks/get", task).result()["status"],
            "cancelled"
        );
        assert_eq!(
            client
                .request("tasks/get", json!({"taskId": "unknown"}))
                .error_code(),
            -32602
        );
    });
}

#[test]
fn a_result_that_was_never_fetched_goes_to_the_same_call_made_again() {
    let rig = Setup::new(Over::Http).blocking().start();
    let mut client = connect(&rig, MODERN);
    start_task(&mut client);
    rig.sandbox
        .cli(&["approve", &rig.sandbox.pending()])
        .success();
    assert_eq!(
        client
            .call("write", json!({"steps": [says("written")]}))
            .text(),
        "written"
    );
    assert_eq!(rig.sandbox.proposals().len(), 1);
}

#[test]
fn a_running_task_outlives_its_cancellation() {
    let rig = Setup::new(Over::Http).blocking().start();
    let mut client = connect(&rig, MODERN);
    let created = client.call("write", json!({"steps": [{"wait": "go"}, says("written")]}));
    let task = json!({"taskId": created.result()["taskId"]});
    let mut approver =
        Process::spawn(&mut rig.sandbox.postern(&["approve", &rig.sandbox.pending()]));
    rig.server.wait_for("tools/call", 1);

    client.request("tasks/cancel", task.clone()).result();
    assert_eq!(outcome(&mut client, &task).0, "working");
    rig.server.release("go");
    approver.finish().success();
    until("the task to complete", || {
        outcome(&mut client, &task).0 == "completed"
    });
}
