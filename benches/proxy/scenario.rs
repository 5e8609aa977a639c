//! The workloads, and what each may cost.

pub const LEGACY: &str = "2025-11-25";
pub const MODERN: &str = "2026-07-28";

#[derive(Clone, Copy)]
pub struct Scenario {
    pub name: &'static str,
    pub title: &'static str,
    pub work: Work,
    pub connections: usize,
    pub client: Side,
    pub server: Side,
    /// A streamable HTTP server answers with an event stream, not with JSON.
    pub streamed: bool,
    /// How many small events come first in that stream, each in its own chunk, as a model's do.
    pub tokens: usize,
    pub feature: Feature,
    pub goal: Goal,
}

#[derive(Clone, Copy, PartialEq)]
pub enum Work {
    Call(&'static str),
    List,
}

#[derive(Clone, Copy, PartialEq)]
pub struct Side {
    pub transport: Transport,
    pub version: &'static str,
}

#[derive(Clone, Copy, PartialEq)]
pub enum Transport {
    Http,
    /// The 2024 HTTP+SSE transport.
    Sse,
    Stdio,
}

/// What the policy has beyond an allowlist and a credential.
#[derive(Clone, Copy, PartialEq)]
pub enum Feature {
    None,
    Jwt,
    Condition,
    ManyRules,
    ManySecrets,
    Reload,
    /// A write that is held.
    Approval,
    /// The server is the origin of an egress route.
    Egress,
}

#[derive(Clone, Copy)]
pub enum Goal {
    None,
    /// Multiples of nginx: a first step, and the goal.
    Nginx(f64, f64),
    /// A multiple of Postern's own cost for the plain form of the scenario.
    Plain(f64),
}

const fn side(transport: Transport, version: &'static str) -> Side {
    Side { transport, version }
}

const HTTP: Side = side(Transport::Http, LEGACY);
const HTTP_2026: Side = side(Transport::Http, MODERN);
const SSE: Side = side(Transport::Sse, "2024-11-05");
const STDIO_2026: Side = side(Transport::Stdio, MODERN);
pub const STDIO: Side = side(Transport::Stdio, LEGACY);

pub const SMALL: Scenario = Scenario {
    name: "small",
    title: "Small call (100-byte result)",
    work: Work::Call("small"),
    connections: 32,
    client: HTTP,
    server: HTTP,
    streamed: false,
    tokens: 0,
    feature: Feature::None,
    goal: Goal::Nginx(3.0, 2.0),
};

#[rustfmt::skip]
pub fn all() -> Vec<Scenario> {
    use Goal::{Nginx, Plain};
    let row = |name, title, goal| Scenario { name, title, goal, ..SMALL };
    let call = |name, title, goal| Scenario { work: Work::Call(name), ..row(name, title, goal) };
    let hop = |name, title, client, server| Scenario { client, server, ..row(name, title, Goal::None) };
    let with = |name, title, feature| Scenario { feature, ..row(name, title, Goal::None) };
    vec![
        SMALL,
        Scenario { connections: 1, ..row("one-connection", "The same, one connection", Nginx(1.8, 1.3)) },
        Scenario { streamed: true, ..row("streamed", "The same, answered as SSE", Nginx(2.5, 1.6)) },
        Scenario { goal: Nginx(3.0, 2.0), ..hop("modern", "The same, 2026-07-28", HTTP_2026, HTTP_2026) },
        call("text", "64 KiB text result", Nginx(5.0, 3.0)),
        call("structured", "61 KiB structured result", Nginx(10.0, 5.0)),
        call("large", "1 MiB result", Nginx(3.0, 1.8)),
        call("arguments", "64 KiB arguments", Nginx(4.0, 2.5)),
        Scenario { work: Work::List, ..row("list", "tools/list, 100 tools filtered to 20", Nginx(1.5, 0.8)) },
        call("escaped", "64 KiB of JSON inside a text result", Goal::None),
        Scenario { goal: Plain(1.0), ..hop("stdio-server", "Small call to a stdio server", HTTP, STDIO) },
        hop("sse-server", "Small call to a 2024 SSE server", HTTP, SSE),
        hop("stdio-client", "Small call from a stdio client", STDIO, HTTP),
        hop("sse-client", "Small call from a 2024 SSE client", SSE, HTTP),
        hop("modern-stdio", "2026-07-28, stdio on both sides", STDIO_2026, STDIO_2026),
        hop("old-to-new", "2025-11-25 client, 2026-07-28 server", HTTP, HTTP_2026),
        hop("new-to-old", "2026-07-28 client, 2025-11-25 server", HTTP_2026, HTTP),
        Scenario { goal: Plain(1.1), ..with("jwt", "Small call with a JWT", Feature::Jwt) },
        with("condition", "Small call under a condition", Feature::Condition),
        with("many-rules", "Small call, 5,000 tools, 1,000 rules", Feature::ManyRules),
        with("reload", "Small call while the policy reloads", Feature::Reload),
        Scenario { work: Work::Call("text"), ..with("many-secrets", "64 KiB text result, 100 secrets", Feature::ManySecrets) },
        Scenario { streamed: true, tokens: 100, ..with("egress", "Egress route, a stream of 100 events", Feature::Egress) },
    ]
}

impl Scenario {
    /// The same work as nginx can carry it: HTTP, one version, no feature.
    pub fn plain(&self) -> Self {
        let http = side(Transport::Http, self.client.version);
        Self {
            client: http,
            server: http,
            feature: Feature::None,
            ..*self
        }
    }

    pub fn tool_count(&self) -> usize {
        match self.feature {
            Feature::ManyRules => 5000,
            _ => 100,
        }
    }
}
