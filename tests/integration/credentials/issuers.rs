//! The services that issue credentials in these tests.

use crate::harness::*;

/// The secret of the provider's client `service`.
pub const CLIENT_SECRET: &str = "marker: 100% of a+secret";
pub const VAULT_ROOT: &str = "marker-vault-root-token";

/// Starts one of `fixtures/issuers`, and returns what it says it serves.
pub fn fixture(sandbox: &Sandbox, name: &str, arguments: &[&str]) -> (Process, String) {
    let script = repository(&format!("fixtures/issuers/{name}.mts"));
    let mut process = Process::spawn(sandbox.program("node").arg(script).args(arguments));
    let serving = process.wait_for("serving ");
    (process, serving)
}

/// The lines of JSON that a fixture has printed.
pub fn printed(process: &Process) -> Vec<Value> {
    let lines = process.stdout();
    lines
        .lines()
        .filter_map(|line| serde_json::from_str(line).ok())
        .collect()
}

/// The record's events about one credential, oldest first.
pub fn events(sandbox: &Sandbox, credential: &str) -> Vec<Value> {
    let mut events = sandbox.list(&["audit", "--kind", "credential"]);
    events.retain(|event| event["credential"] == credential);
    events.sort_by_key(|event| event["seq"].as_u64());
    events
}

pub fn outcomes(sandbox: &Sandbox, credential: &str) -> Vec<String> {
    let outcome = |event: Value| event["outcome"].as_str().unwrap().to_owned();
    events(sandbox, credential)
        .into_iter()
        .map(outcome)
        .collect()
}

/// The bearer token of each tool call that a server has had.
pub fn bearers(server: &Scripted) -> Vec<String> {
    let bearer = |call: Received| {
        call.headers["authorization"]
            .as_str()
            .unwrap()
            .replace("Bearer ", "")
    };
    server
        .received("tools/call")
        .into_iter()
        .map(bearer)
        .collect()
}

pub fn github(sandbox: &Sandbox) -> (Process, String) {
    let (process, api) = fixture(
        sandbox,
        "github",
        &[sandbox.path("config").to_str().unwrap()],
    );
    (
        process,
        format!("api: '{api}', app_id: 7, installation_id: 42, private_key: {{file: app.pem}}"),
    )
}

/// `oidc-provider`, and a scripted server that takes only its tokens.
pub struct Provider {
    process: Process,
    pub server: Scripted,
    pub issuer: String,
    pub url: String,
}

impl Provider {
    pub fn start(sandbox: &Sandbox, lifetime: u32) -> Self {
        let server = Scripted::http(sandbox, json!({}));
        sandbox.write("config/lifetime", lifetime.to_string());
        sandbox.write("config/client-secret", CLIENT_SECRET);
        let folder = sandbox.path("config");
        let (process, serving) = fixture(
            sandbox,
            "provider",
            &[folder.to_str().unwrap(), &server.origin],
        );
        let (issuer, url) = serving.split_once(' ').unwrap();
        Self {
            process,
            server,
            issuer: issuer.into(),
            url: url.into(),
        }
    }

    /// The keys of its client `service`.
    pub fn client(&self) -> String {
        format!(
            "issuer: '{}', client_id: service, client_secret: {{file: client-secret}}",
            self.issuer
        )
    }

    /// A policy with the server as `s`.
    pub fn policy(&self, sandbox: &Sandbox, keys: &str, rest: &str) {
        let server = format!("{{url: '{}', tools: [read, write], {keys}}}", self.url);
        sandbox.policy(&format!(
            "servers: {{s: {server}}}\napprovals: {{wait: 0s}}\n{rest}"
        ));
    }

    /// Each token request, as `asked` and `answer`.
    pub fn grants(&self) -> Vec<Value> {
        printed(&self.process)
    }

    /// Whether the server takes this token.
    pub fn takes(&self, token: &str) -> bool {
        let request =
            Request::new("DELETE", &self.url).header("Authorization", &format!("Bearer {token}"));
        request.send().status != 401
    }
}

/// Has a person go through Chromium, and returns the last page's text.
pub fn browse(sandbox: &Sandbox, arguments: &[&str]) -> String {
    let mut person = sandbox.program("node");
    person
        .arg(repository("fixtures/issuers/person.mts"))
        .args(arguments);
    Process::spawn(&mut person).finish().success()
}

/// Signs in to `s`, and returns all that `postern login` printed.
pub fn log_in(sandbox: &Sandbox) -> String {
    let mut login = Process::spawn(&mut sandbox.postern(&["login", "s", "--no-browser"]));
    let url = login.wait_for("open ");
    assert_contains(&browse(sandbox, &[&url]), "Postern is signed in");
    login.finish().exits(0)
}

pub struct Vault {
    _process: Process,
    pub address: String,
}

impl Vault {
    pub fn start(sandbox: &Sandbox) -> Self {
        let listen = format!("127.0.0.1:{}", free_port());
        let mut command = sandbox.program("vault");
        command.args([
            "server",
            "-dev",
            "-dev-no-store-token",
            "-dev-listen-address",
            &listen,
        ]);
        let mut process = Process::spawn(command.args(["-dev-root-token-id", VAULT_ROOT]));
        process.wait_for("Root Token:");
        Self {
            _process: process,
            address: format!("http://{listen}"),
        }
    }

    #[track_caller]
    pub fn write(&self, path: &str, body: Value) -> Value {
        let request = Request::post(&format!("{}/v1/{path}", self.address), body.to_string());
        let mut response = request.header("X-Vault-Token", VAULT_ROOT).send();
        let text = response.text();
        assert!(response.status < 300, "{path}: {text}");
        serde_json::from_str(&text).unwrap_or_default()
    }
}
