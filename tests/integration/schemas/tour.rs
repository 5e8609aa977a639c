//! A conversation that draws every kind of message from Postern, and validates each.

use super::specification::Specification;
use crate::harness::*;

const FIRST_WITH_ELICITATION: &str = "2025-06-18";

pub struct Tour<'a> {
    sandbox: &'a Sandbox,
    client: Client,
    specification: &'a Specification,
    server_version: &'a str,
}

impl<'a> Tour<'a> {
    pub fn begin(
        sandbox: &'a Sandbox,
        url: &str,
        specification: &'a Specification,
        server_version: &'a str,
    ) -> Self {
        let version = specification.version;
        let mut capabilities = json!({"sampling": {}, "roots": {}});
        if version >= FIRST_WITH_ELICITATION {
            capabilities["elicitation"] = json!({});
        }
        let client = Client::http(url).capabilities(capabilities).open(version);
        let opening = if version == MODERN {
            "DiscoverResult"
        } else {
            "InitializeResult"
        };
        specification.assert_valid(opening, &client.opening);
        Self {
            sandbox,
            client,
            specification,
            server_version,
        }
    }

    pub fn take(mut self) {
        self.client.listen();
        self.lists();
        self.reads();
        self.refusals();
        self.held_calls();
        self.notices();
        self.questions();
        for message in &self.client.heard {
            self.specification.assert_message("Server", message);
        }
    }

    #[track_caller]
    fn expect(&mut self, definition: &str, method: &str, params: Value) -> Message {
        let answer = self.client.request(method, params);
        self.specification.assert_valid(definition, answer.result());
        answer
    }

    #[track_caller]
    fn call(&mut self, tool: &str, arguments: Value) -> Message {
        self.expect(
            "CallToolResult",
            "tools/call",
            json!({"name": tool, "arguments": arguments}),
        )
    }

    fn is_modern(&self) -> bool {
        self.specification.version == MODERN
    }

    /// Keeps this tour's proposals from joining those of another.
    fn note(&self, purpose: &str) -> Value {
        json!({"text": format!("{purpose} in {}", self.specification.version)})
    }

    pub fn lists(&mut self) {
        self.expect("ListToolsResult", "tools/list", json!({}));
        self.expect("ListPromptsResult", "prompts/list", json!({}));
        self.expect("ListResourcesResult", "resources/list", json!({}));
        self.expect(
            "ListResourceTemplatesResult",
            "resources/templates/list",
            json!({}),
        );
        if !self.is_modern() {
            self.expect("EmptyResult", "ping", json!({}));
            self.expect("EmptyResult", "logging/setLevel", json!({"level": "debug"}));
        }
    }

    fn reads(&mut self) {
        self.call("test_multiple_content_types", json!({})).text();
        self.expect(
            "ReadResourceResult",
            "resources/read",
            json!({"uri": "test://static-text"}),
        );
        self.expect(
            "GetPromptResult",
            "prompts/get",
            json!({"name": "test_simple_prompt"}),
        );
        let prompt = json!({"type": "ref/prompt", "name": "test_prompt_with_arguments"});
        let params = json!({"ref": prompt, "argument": {"name": "arg1", "value": "te"}});
        self.expect("CompleteResult", "completion/complete", params);
    }

    fn refusals(&mut self) {
        self.call("greet", json!({"name": "nobody"})).refusal();
        assert_eq!(
            self.client.call("no_such_tool", json!({})).error_code(),
            -32602
        );
        assert_eq!(
            self.client
                .request("no/such/method", json!({}))
                .error_code(),
            -32601
        );
        let missing = json!({"uri": "test://missing"});
        self.client.request("resources/read", missing).error_code();
    }

    fn held_calls(&mut self) {
        let rejected = self.call("add_note", self.note("to reject")).proposal();
        self.call("postern_wait", json!({"proposal": rejected, "seconds": 0}))
            .refusal();
        self.sandbox.cli(&["reject", &rejected]).success();
        self.call("postern_wait", json!({"proposal": rejected}))
            .refusal();

        let approved = self.call("add_note", self.note("to approve")).proposal();
        self.sandbox.cli(&["approve", &approved]).success();
        self.call("postern_wait", json!({"proposal": approved}))
            .text();
    }

    fn notices(&mut self) {
        let mut meta = json!({"progressToken": 7});
        if self.is_modern() {
            meta["io.modelcontextprotocol/logLevel"] = json!("debug");
        }
        self.expect(
            "CallToolResult",
            "tools/call",
            json!({"name": "test_logging_tool", "_meta": meta}),
        );
        self.client.expect("notifications/message");

        self.call("test_trigger_tool_change", json!({}));
        self.client.expect("notifications/tools/list_changed");

        let params = json!({"name": "wait_for_cancel", "arguments": {"label": ""}, "_meta": meta});
        let call = self.client.start("tools/call", params);
        self.client.expect("notifications/progress");
        if self.is_modern() {
            self.client.hang_up(call);
        } else {
            self.client.cancel(call);
        }
    }

    fn questions(&mut self) {
        let content = json!({"type": "text", "text": "Paris"});
        let sample = json!({"role": "assistant", "model": "m", "content": content});
        self.answer("sampling", "sampling/createMessage", sample);
        self.answer(
            "list_roots",
            "roots/list",
            json!({"roots": [{"uri": "file:///srv"}]}),
        );
        if self.specification.version.min(self.server_version) >= FIRST_WITH_ELICITATION {
            let name = json!({"action": "accept", "content": {"name": "Ada"}});
            self.answer("elicitation", "elicitation/create", name);
        }
    }

    fn answer(&mut self, kind: &str, method: &str, answer: Value) {
        let mut params = json!({"name": format!("test_input_required_result_{kind}")});
        let call = if self.is_modern() {
            let asked = self.expect("InputRequiredResult", "tools/call", params.clone());
            let requests = asked.result()["inputRequests"].as_object().unwrap();
            params["inputResponses"] = requests.keys().map(|key| (key, answer.clone())).collect();
            if let Some(state) = asked.result().get("requestState") {
                params["requestState"] = state.clone();
            }
            self.client.start("tools/call", params)
        } else {
            let call = self.client.start("tools/call", params);
            let question = self.client.expect(method);
            self.client.reply(&question, answer);
            call
        };
        let result = self.client.finish(call);
        self.specification
            .assert_valid("CallToolResult", result.result());
        result.text();
    }

    /// 2026-07-28 leaves tasks to an extension, so its schema has only the result within one.
    pub fn held_task(mut self, tool: &str) {
        let mut params = json!({"name": tool, "arguments": self.note("as a task")});
        if self.is_modern() {
            self.client = self
                .client
                .capabilities(json!({"extensions": {"io.modelcontextprotocol/tasks": {}}}));
            let created = self.expect("Result", "tools/call", params);
            let task = json!({"taskId": created.result()["taskId"]});
            self.sandbox
                .cli(&["approve", &self.sandbox.pending()])
                .success();
            let done = self.expect("Result", "tasks/get", task);
            self.specification
                .assert_valid("CallToolResult", &done.result()["result"]);
        } else {
            params["task"] = json!({});
            let created = self.expect("CreateTaskResult", "tools/call", params);
            let task = json!({"taskId": created.result()["task"]["taskId"]});
            self.expect("GetTaskResult", "tasks/get", task.clone());
            self.sandbox
                .cli(&["approve", &self.sandbox.pending()])
                .success();
            self.expect("CallToolResult", "tasks/result", task).text();
        }
    }
}
