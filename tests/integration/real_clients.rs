//! Coding agents and the Inspector connect.
