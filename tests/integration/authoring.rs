//! The commands that work on a policy.

mod advice;
mod offline;
mod recorded;
