//! A proven identity.

use serde::{Deserialize, Serialize};

/// Who is asking. Nothing here comes from what an MCP client says of itself.
#[derive(Debug, Clone, Default, PartialEq, Eq, Hash, Serialize, Deserialize)]
pub struct Caller {
    /// Owns sessions, tasks, proposals and links; no two identities share one.
    pub name: String,
    pub workspace: Option<String>,
    pub profile: Option<String>,
    /// The run named by a claim, a flag or the pod.
    pub run: Option<String>,
    /// The person that the agent acts for.
    pub person: Option<String>,
}
