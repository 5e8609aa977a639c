//! Tests of the built binary, a file per behaviour. Run them with `scripts/test`.

mod harness;

mod allowlist;
mod api;
mod authoring;
mod callers;
mod children;
mod conformance;
mod connecting;
mod console;
mod contexts;
mod credentials;
mod deployment;
mod doctor;
mod drift;
mod execution;
mod framing;
mod governance;
mod lifecycle;
mod main_job;
mod matrix;
mod merged;
mod previews;
mod proposals;
mod real_clients;
mod real_servers;
mod record;
mod recovery;
mod reload;
mod routing;
mod schemas;
mod sessions;
mod steering;
mod supervision;
mod tasks;
mod tls;
