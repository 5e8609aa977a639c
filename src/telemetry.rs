//! Metrics and traces. Neither ever holds an argument, a result or a secret.

mod context;
mod export;
mod metrics;
mod settings;
mod span;

pub use context::{adopt_trace, trace_headers};
pub use export::{flush_traces, start_tracing};
pub use metrics::{
    METRICS_TYPE, ServerHealth, Stock, approval_waited, call_answered, event_recorded, metrics,
    policy_loaded, record_writable, take_stock,
};
pub use span::Span;
