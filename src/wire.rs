//! JSON, JSON-RPC frames, SSE and the protocol versions. No I/O.

pub mod error;
pub mod git;
mod json;
mod lines;
mod message;
pub mod routing;
pub mod sse;
mod tool;
mod version;

pub use json::{Builder, Json, JsonError, Object, Tree, fold};
pub use lines::Lines;
pub use message::{Frame, Malformed, Message, Notification, Reply, Request, frame};
pub use tool::Tool;
pub use version::{Era, Version, meta};

/// How Postern names itself to clients and to servers.
pub static IMPLEMENTATION: std::sync::LazyLock<Json> = std::sync::LazyLock::new(|| {
    serde_json::json!({"name": "postern", "version": env!("CARGO_PKG_VERSION")}).into()
});

/// The largest message accepted from an agent or a server.
pub const MAX_FRAME: usize = 32 * 1024 * 1024;

#[derive(Debug, thiserror::Error)]
#[error("a message is larger than the limit of {} MiB", MAX_FRAME >> 20)]
pub struct TooLarge;
