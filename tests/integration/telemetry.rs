//! Metrics for Prometheus, and traces for an OTLP receiver.

mod metrics;
pub mod traces;
