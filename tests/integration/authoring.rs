//! The commands that work on a policy.

mod offline;
mod recorded;
