//! The network, child processes and logs.
