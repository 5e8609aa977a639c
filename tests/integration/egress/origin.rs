//! Postern before the origin in `fixtures/origin`, as the route `r`.

use crate::harness::*;

pub const TOKEN: &str = "origin-token-5f1c9a7e42d0";

pub struct Routed {
    pub postern: Postern,
    _origin: Process,
    pub sandbox: Sandbox,
}

impl Routed {
    /// `keys` are the route's, besides its address and credential, and `rest` is more of the policy.
    pub fn start(keys: &str, rest: &str) -> Self {
        let sandbox = Sandbox::new();
        let origin = Self::prepare(&sandbox, keys, rest);
        Self {
            postern: sandbox.run(&[]),
            _origin: origin,
            sandbox,
        }
    }

    pub fn prepare(sandbox: &Sandbox, keys: &str, rest: &str) -> Process {
        sandbox.write("config/token", TOKEN);
        let (origin, url) = start(sandbox, TOKEN);
        sandbox.policy(&format!(
            "egress:\n  r: {{url: '{url}', credential: token, {keys}}}\n\
             credentials: {{token: {{file: token}}}}\napprovals: {{wait: 0s}}\n{rest}"
        ));
        origin
    }

    pub fn request(&self, method: &'static str, path: &str) -> Request {
        Request::new(method, &self.postern.url(&format!("/egress/r{path}")))
    }

    /// The requests that reached the origin.
    pub fn received(&self) -> Vec<Value> {
        let log = self.sandbox.read("origin/requests");
        log.lines()
            .map(|line| serde_json::from_str(line).unwrap())
            .collect()
    }

    pub fn events(&self, kind: &str) -> Vec<Value> {
        let mut events = self.sandbox.list(&["audit"]);
        events.retain(|event| event["kind"] == kind);
        events.sort_by_key(|event| event["seq"].as_u64());
        events
    }
}

/// The origin alone, and its address.
pub fn start(sandbox: &Sandbox, token: &str) -> (Process, String) {
    sandbox.write("origin/requests", "");
    let mut node = sandbox.program("node");
    node.arg(repository("fixtures/origin/origin.mts"));
    let mut origin = Process::spawn(node.arg(sandbox.path("origin")).arg(token));
    let url = origin.wait_for("origin at ").trim().to_owned();
    (origin, url)
}

#[track_caller]
pub fn assert_refused(request: Request, status: u16, why: &str) {
    let mut response = request.send();
    assert_contains(&response.text(), why);
    assert_eq!(response.status, status);
}
