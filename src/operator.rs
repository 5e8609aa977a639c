//! The operators' side: one layer of operations, and the ways to reach it.
//!
//! [`Operations`] does what a signed-in person may do, and checks their role. `api` gives each
//! operation a route. The command line calls those routes, in its own process or at a hub, through
//! a [`Client`]. `console` renders pages from the operations, and its buttons call the API.

mod access;
mod api;
mod client;
mod console;
mod error;
pub mod evidence;
mod guard;
mod listener;
mod metrics;
mod office;
pub mod operations;

use std::sync::Arc;

use axum::Router;

pub use access::Principal;
pub use api::Stamp;
pub use client::{Client, segment};
pub use error::Error;
pub use listener::{Address, Listener, USUAL, bind};
pub use office::{Home, Office};
pub use operations::Operations;

type Result<T> = std::result::Result<T, Error>;

/// Every route of the operator listener. The guard stands before all of them.
pub fn routes() -> Router<Arc<Office>> {
    api::routes()
        .merge(console::routes())
        .route("/metrics", axum::routing::get(metrics::scrape))
}
