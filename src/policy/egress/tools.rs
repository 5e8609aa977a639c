//! The definitions of a route's tools.

use std::fmt::Display;

use serde_json::{Value, json};

use super::{FETCH, LEASE_PUSH, LEASE_WRITE, READ, Route};
use crate::wire::Json;

impl Route {
    pub fn tools(&self) -> Vec<Json> {
        let text = |description: &str| json!({"type": "string", "description": description});
        let commit = |description: &str| json!({"type": "string", "pattern": "^[0-9a-f]{40,64}$", "description": description});
        let request = json!({
            "method": text("In capitals, such as POST."),
            "path": text("Below the route, starting with a slash."),
            "query": text("What follows the question mark, exactly as it will be sent."),
            "body": text("The body, exactly as it will be sent."),
        });
        let repository = text("Such as acme/shop, without .git.");
        let push = json!({
            "repo": repository,
            "branch": text("Without refs/heads/."),
            "old": commit("The whole id of the commit that the remote branch is at; all zeros for a new branch."),
            "new": commit("The whole id of the commit to push."),
        });
        let mut tools = Vec::new();
        if !self.read.is_empty() {
            let about = format!("An HTTP request that only reads: {}.", list(&self.read));
            tools.push(tool(READ, &about, &request, &["method", "path"]));
        }
        if !self.write.is_empty() {
            let about = format!(
                "Asks for a lease to send one HTTP request through Postern, which adds the credential. The result says where to send it. It must be one of: {}.",
                list(&self.write)
            );
            tools.push(tool(LEASE_WRITE, &about, &request, &["method", "path"]));
        }
        if self.is_git() {
            let names = list(
                self.repositories
                    .iter()
                    .map(|it| it.to_string().split_off(1)),
            );
            let about = format!("A Git clone or fetch of: {names}.");
            tools.push(tool(FETCH, &about, &json!({"repo": repository}), &["repo"]));
            let about = format!(
                "Asks for a lease to push one commit to one branch through Postern, which adds the credential. Commit first. The result has the `git push` command. Repositories: {names}."
            );
            tools.push(tool(
                LEASE_PUSH,
                &about,
                &push,
                &["repo", "branch", "old", "new"],
            ));
        }
        tools
    }
}

fn tool(name: &str, description: &str, properties: &Value, required: &[&str]) -> Json {
    json!({
        "name": name,
        "description": description,
        "inputSchema": {"type": "object", "properties": properties, "required": required, "additionalProperties": false},
        "annotations": {"readOnlyHint": !Route::grants_leases(name), "destructiveHint": false},
    })
    .into()
}

fn list(items: impl IntoIterator<Item = impl Display>) -> String {
    let items: Vec<_> = items.into_iter().map(|item| item.to_string()).collect();
    items.join(", ")
}
