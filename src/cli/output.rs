//! Tables, JSON arrays, and untrusted text made safe for a terminal.
