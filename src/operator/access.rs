//! Who is operating, and what their roles let them do.

use serde::{Deserialize, Serialize};

use super::{Error, Result};
use crate::policy::operators::{Remit, Role};

#[derive(Debug, Clone, Serialize, Deserialize, utoipa::ToSchema)]
pub struct Principal {
    /// The name that goes on record.
    pub name: String,
    pub roles: Vec<Remit>,
    /// The id of the token or session that proved it.
    pub token: Option<String>,
}

/// What takes more than being signed in.
#[derive(Debug, Clone, Copy)]
pub enum Right<'a> {
    /// To approve or reject calls to a server from a workspace. `None` is any, or none.
    Decide {
        server: Option<&'a str>,
        workspace: Option<&'a str>,
    },
    /// To start, step and end runs.
    Steer,
    /// To order a stop or revoke a grant, which only ever tightens.
    Halt,
    /// To lift a stop.
    Resume,
    /// To accept changed tools, reach servers and manage tokens.
    Administer,
}

impl Principal {
    /// Whoever can write the state folder may do anything, and is trusted to name themselves.
    pub fn local(name: String) -> Self {
        Self {
            name,
            roles: vec![Role::Admin.into()],
            token: None,
        }
    }

    pub fn may(&self, right: Right<'_>) -> bool {
        let within = |only: &Option<Vec<String>>, wanted: Option<&str>| match only {
            Some(only) => only.iter().any(|name| Some(name.as_str()) == wanted),
            None => true,
        };
        self.roles.iter().any(|remit| match (remit.role, right) {
            (Role::Admin, _) => true,
            (Role::Approver, Right::Decide { server, workspace }) => {
                within(&remit.servers, server) && within(&remit.workspaces, workspace)
            }
            (Role::Approver, Right::Resume) => !remit.is_limited(),
            (Role::Approver | Role::Orchestrator, Right::Halt) => true,
            (Role::Orchestrator, Right::Steer) => true,
            _ => false,
        })
    }

    /// Whether there is any call that they may decide.
    pub fn approves(&self) -> bool {
        (self.roles.iter()).any(|remit| matches!(remit.role, Role::Approver | Role::Admin))
    }

    pub fn must(&self, right: Right<'_>) -> Result<()> {
        if self.may(right) {
            return Ok(());
        }
        let needed = match right {
            Right::Decide { .. } => "an approver for the server and the workspace, or an admin",
            Right::Steer => "an orchestrator or an admin",
            Right::Halt => "an approver, an orchestrator or an admin",
            Right::Resume => "an approver for everything, or an admin",
            Right::Administer => "an admin",
        };
        let (name, roles) = (&self.name, self.describe_roles());
        Err(Error::Forbidden(format!(
            "this takes {needed}, and the role of {name} is {roles}"
        )))
    }

    pub fn describe_roles(&self) -> String {
        Vec::from_iter(self.roles.iter().map(Remit::to_string)).join("; ")
    }
}
