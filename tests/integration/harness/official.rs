//! The official SDKs' clients, steered through the programs in `fixtures/clients`.
//!
//! They can list, call, cancel, listen, report progress and answer an elicitation.

use serde_json::{Value, json};

use super::{Client, LEGACY, MODERN, Sandbox, repository, tool};

#[derive(Clone, Copy, Debug, PartialEq)]
pub enum Sdk {
    TypeScriptV1,
    TypeScriptLegacy,
    TypeScriptModern,
    PythonV1,
    PythonLegacy,
    PythonModern,
}

#[derive(Clone, Copy, Debug)]
pub enum Transport<'a> {
    Http(&'a str),
    Sse(&'a str),
    /// The client launches `postern` with these arguments.
    Stdio(&'a [&'a str]),
}

impl Sdk {
    pub const ALL: [Self; 6] = [
        Self::TypeScriptV1,
        Self::TypeScriptLegacy,
        Self::TypeScriptModern,
        Self::PythonV1,
        Self::PythonLegacy,
        Self::PythonModern,
    ];

    /// The version that it must end up speaking.
    pub fn version(self) -> &'static str {
        match self {
            Self::TypeScriptModern | Self::PythonModern => MODERN,
            _ => LEGACY,
        }
    }

    #[track_caller]
    pub fn connect(self, sandbox: &Sandbox, transport: Transport) -> Client {
        let (runtime, driver) = match self {
            Self::TypeScriptV1 => ("conda/bin/node", "typescript_v1.mts"),
            Self::TypeScriptLegacy | Self::TypeScriptModern => ("conda/bin/node", "typescript.mts"),
            Self::PythonV1 => ("python-v1/bin/python", "python_v1.py"),
            Self::PythonLegacy | Self::PythonModern => ("python/bin/python", "python.py"),
        };
        let mut target = transport.describe();
        target["era"] = if self.version() == MODERN {
            "auto"
        } else {
            "legacy"
        }
        .into();

        let mut command = sandbox.program(tool(runtime));
        command
            .arg(repository("fixtures/clients").join(driver))
            .arg(target.to_string());
        let mut client = Client::stdio(&mut command);
        client.steered = true;
        client.version = self.version().to_owned();
        let agreed = &client.expect("connected")["params"]["protocolVersion"];
        assert_eq!(agreed, self.version(), "{self:?} over {transport:?}");
        client
    }
}

impl Transport<'_> {
    fn describe(self) -> Value {
        match self {
            Self::Http(url) => json!({"transport": "http", "url": url}),
            Self::Sse(url) => json!({"transport": "sse", "url": url}),
            Self::Stdio(args) => {
                json!({"transport": "stdio", "command": env!("CARGO_BIN_EXE_postern"), "args": args})
            }
        }
    }
}
