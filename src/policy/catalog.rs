//! The built-in risk tables for well-known servers.
