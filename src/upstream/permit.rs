//! The proof that a request may be sent. A link takes nothing else from an agent.

use http::{HeaderName, HeaderValue};

use crate::ledger::Claim;
use crate::policy::{self, Decision, Verdict};
use crate::wire::Object;

#[derive(Debug, Clone)]
pub struct Outgoing {
    pub method: String,
    pub params: Object,
    /// `Mcp-Param-*`, made from the arguments and never taken from the agent.
    pub headers: Vec<(HeaderName, HeaderValue)>,
    /// Whether to ask an older server to run it as a task.
    pub as_task: bool,
}

pub struct Permit(Outgoing);

impl Permit {
    /// For a tool call that the policy allows.
    pub fn allowed(decision: &Decision, call: Outgoing) -> Option<Self> {
        (decision.verdict == Verdict::Allow).then_some(Self(call))
    }

    /// For a held call whose approval has been spent, on disk, on this one sending.
    pub fn claimed(_claim: &Claim, call: Outgoing) -> Self {
        Self(call)
    }

    /// For any other request, if what it names is on the server's lists.
    pub fn listed(server: &policy::Server, method: &str, params: Object) -> Option<Self> {
        let prompt = |named: &Object| {
            named
                .str("name")
                .is_some_and(|name| server.allows_prompt(&name))
        };
        let allowed = match method {
            "resources/read" | "resources/subscribe" => params
                .str("uri")
                .is_some_and(|uri| server.allows_resource(&uri)),
            "prompts/get" => prompt(&params),
            "completion/complete" => {
                let subject = params
                    .object("ref")
                    .filter(|subject| subject.lookalike(&["type", "name", "uri"]).is_none())?;
                match &*subject.str("type")? {
                    "ref/prompt" => prompt(&subject),
                    "ref/resource" => server.allows_template(&subject.str("uri")?),
                    _ => false,
                }
            }
            _ => !method.starts_with("tools/") && server.allows_method(method),
        };
        allowed.then(|| {
            Self(Outgoing {
                method: method.to_owned(),
                params,
                headers: Vec::new(),
                as_task: false,
            })
        })
    }

    /// A [`Permit::listed`] checked against a server's lists as they are now.
    pub fn renewed(self, server: &policy::Server) -> Option<Self> {
        Self::listed(server, &self.0.method, self.0.params)
    }

    pub(super) fn into_request(self) -> Outgoing {
        self.0
    }
}
