//! Tests of the built binary, a file per behaviour. Run them with `scripts/test`.

mod harness;

mod authoring;
mod callers;
mod conformance;
mod connecting;
mod deployment;
mod doctor;
mod matrix;
mod real_clients;
mod schemas;
