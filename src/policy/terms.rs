//! The vocabulary of a decision. Risks and modes are ordered from loosest to strictest.

use std::fmt;

use schemars::JsonSchema;
use serde::{Deserialize, Serialize};

macro_rules! term {
    ($(#[$doc:meta])* $name:ident { $($variant:ident = $word:literal,)+ }) => {
        $(#[$doc])*
        #[derive(Debug, Clone, Copy, PartialEq, Eq, PartialOrd, Ord, Hash)]
        #[derive(Serialize, Deserialize, JsonSchema, utoipa::ToSchema)]
        pub enum $name {
            $(#[serde(rename = $word)] $variant,)+
        }

        impl $name {
            pub const ALL: &[Self] = &[$(Self::$variant,)+];

            pub fn as_str(self) -> &'static str {
                match self {
                    $(Self::$variant => $word,)+
                }
            }

            pub fn parse(word: &str) -> Option<Self> {
                Self::ALL.iter().copied().find(|term| term.as_str() == word)
            }
        }

        impl fmt::Display for $name {
            fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
                f.pad(self.as_str())
            }
        }
    };
}

term! {
    /// How much harm a call can do.
    Risk { Read = "read", Write = "write", Danger = "danger", }
}

term! {
    /// What happens to a call.
    Mode { Allow = "allow", RequireApproval = "require_approval", Deny = "deny", }
}

term! {
    /// The part of an environment that a call changes.
    Axis {
        Code = "code",
        DatabaseSchema = "database_schema",
        Infrastructure = "infrastructure",
        PipelineConfig = "pipeline_config",
        SecretsIdentity = "secrets_identity",
    }
}
