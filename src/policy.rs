//! The policy: its schema, loading, reloading, and the one pure decision.

mod caller;
pub mod callers;
pub mod catalog;
mod connection;
pub mod inspect;
mod run;
mod terms;

pub use caller::Caller;
pub use connection::{
    ClientFeatures, ClientTls, Connection, Credential, CredentialSource, Isolate, Setting, Target,
    Transport,
};
pub use run::{Block, Grant, Run, Stop};
pub use terms::{Axis, Mode, Risk};
