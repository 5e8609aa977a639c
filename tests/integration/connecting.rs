//! The commands that connect a server.
