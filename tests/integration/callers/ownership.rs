//! One caller cannot use another's session, task, proposal, link or workspace.

use super::tokens::mint;
use super::{bearing, policy};
use crate::harness::*;

struct Scene {
    postern: Postern,
    server: Scripted,
    ada: String,
    bo: String,
    sandbox: Sandbox,
}

impl Scene {
    /// Both claim one run, so that only the caller tells them apart.
    fn new(server: fn(&Sandbox, Value) -> Scripted) -> Self {
        let sandbox = Sandbox::new();
        let server = server(&sandbox, json!({}));
        let ((ada, first), (bo, second)) = (mint("ada", "run: same"), mint("bo", "run: same"));
        policy(
            &sandbox,
            &server,
            &format!("callers: {{tokens: {{{first}, {second}}}}}"),
        );
        Self {
            postern: sandbox.run(&[]),
            server,
            ada,
            bo,
            sandbox,
        }
    }

    fn clients(&self, version: &str, capabilities: Value) -> [Client; 2] {
        [&self.ada, &self.bo].map(|token| {
            Client::over(bearing(&self.postern, token))
                .capabilities(capabilities.clone())
                .open(version)
        })
    }
}

#[test]
fn a_session_is_unknown_to_another_caller() {
    let scene = Scene::new(Scripted::http);
    let [mut ada, _] = scene.clients(LEGACY, json!({}));
    let call = ada.frame(1, "tools/call", json!({"name": "read"}));
    let as_bo = ada
        .post(&call)
        .header("Authorization", &format!("Bearer {}", scene.bo));
    each(["POST", "GET", "DELETE"], |method| {
        assert_eq!(as_bo.clone().method(method).send().status, 404)
    });
    assert!(scene.server.called().is_empty());
    ada.call("read", json!({})).text();
}

#[test]
fn a_session_of_the_2024_transport_is_unknown_to_another_caller() {
    let scene = Scene::new(Scripted::http);
    let by = |request: Request, token: &str| {
        request
            .header("Authorization", &format!("Bearer {token}"))
            .send()
    };
    let mut stream = by(Request::get(&scene.postern.url("/sse/s")), &scene.ada);
    let endpoint = std::iter::from_fn(|| stream.event())
        .find(|event| event.name.is_some())
        .unwrap();
    let url = url::Url::parse(&scene.postern.url("/sse/s"))
        .unwrap()
        .join(&endpoint.data[0])
        .unwrap();
    let ping = Request::post(url.as_str(), r#"{"jsonrpc":"2.0","id":1,"method":"ping"}"#);
    assert_eq!(by(ping.clone(), &scene.bo).status, 404);
    assert_eq!(by(ping, &scene.ada).status, 202);
}

#[test]
fn a_proposal_is_neither_joined_nor_collected_by_another_caller() {
    let scene = Scene::new(Scripted::http);
    let [mut ada, mut bo] = scene.clients(LEGACY, json!({}));
    let arguments = json!({"note": "for ada"});
    let id = ada.call("write", arguments.clone()).proposal();
    assert_ne!(bo.call("write", arguments).proposal(), id);

    scene.sandbox.cli(&["approve", &id]).success();
    let wait = json!({"proposal": id, "seconds": 0});
    assert_lacks(&bo.call("postern_wait", wait.clone()).failure(), "for ada");
    assert_contains(&ada.call("postern_wait", wait).text(), "for ada");
}

#[test]
fn a_task_is_unknown_to_another_caller() {
    let scene = Scene::new(Scripted::http);
    let extension = json!({"extensions": {"io.modelcontextprotocol/tasks": {}}});
    let rows = [
        (LEGACY, json!({}), "/task/taskId", "tasks/result"),
        (MODERN, extension, "/taskId", "tasks/update"),
    ];
    each(rows, |(version, capabilities, place, third)| {
        let [mut ada, mut bo] = scene.clients(version, capabilities);
        let held = ada.request(
            "tools/call",
            json!({"name": "write", "arguments": {"in": version}, "task": {}}),
        );
        let task = json!({"taskId": held.result().pointer(place).unwrap(), "inputResponses": {}});
        for method in ["tasks/get", "tasks/cancel", third] {
            assert_eq!(bo.request(method, task.clone()).error_code(), -32602);
        }
        assert_eq!(ada.request("tasks/get", task).result()["status"], "working");
    });
}

#[test]
fn callers_do_not_share_a_child() {
    let scene = Scene::new(Scripted::stdio);
    for mut client in scene.clients(MODERN, json!({})) {
        client.call("read", json!({})).text();
    }
    let calls = scene.server.received("tools/call");
    assert_ne!(calls[0].pid, calls[1].pid);
}

#[test]
fn a_server_is_open_to_every_workspace_or_to_those_it_names() {
    let sandbox = Sandbox::new();
    let server = Scripted::http(&sandbox, json!({}));
    let callers = [
        ("a", "workspace: payments"),
        ("b", "workspace: search"),
        ("c", ""),
    ]
    .map(|(name, more)| mint(name, more));
    let entries = callers
        .each_ref()
        .map(|(_, entry)| entry.as_str())
        .join(", ");
    let (open, closed) = (server.entry(""), server.entry("workspaces: [payments]"));
    sandbox.policy(&format!(
        "servers: {{open: {open}, closed: {closed}}}\ncallers: {{tokens: {{{entries}}}}}"
    ));
    let postern = sandbox.run(&[]);
    for ((token, _), admitted) in callers.iter().zip([true, false, false]) {
        let request = Request::post(&postern.url("/mcp"), "")
            .header("Authorization", &format!("Bearer {token}"));
        let mut client = Client::over(request).open(LEGACY);
        client.call("open__read", json!({})).text();
        assert_eq!(client.tools().contains(&"closed__read".into()), admitted);
        assert_eq!(
            client.call("closed__read", json!({}))["error"].is_null(),
            admitted
        );
    }
}
