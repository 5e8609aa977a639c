//! The official conformance suite, with Postern as its server and as its client.
// The suite's mock servers bind every interface, so it runs in a network namespace.
#![cfg(target_os = "linux")]

mod as_client;
mod as_server;
mod suite;
mod with_oauth;
