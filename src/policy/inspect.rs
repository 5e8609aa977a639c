//! Reads SQL, paths and shell commands to find what a call would change.
