//! JSON, JSON-RPC frames, SSE and the protocol versions. No I/O.

pub mod error;
mod json;
mod message;
pub mod routing;
pub mod sse;
mod tool;
mod version;

pub use json::{Builder, Json, JsonError, Object, Tree, fold};
pub use message::{Frame, Malformed, Message, Notification, Reply, Request, frame};
pub use tool::Tool;
pub use version::{Era, Version, meta};

/// The largest message accepted from an agent or a server.
pub const MAX_FRAME: usize = 32 * 1024 * 1024;
