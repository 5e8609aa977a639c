//! Prometheus metrics. Every label is a word of Postern's own or a server's name in the policy.

use std::collections::BTreeMap;
use std::sync::atomic::{AtomicBool, AtomicU64, Ordering::Relaxed};
use std::sync::{Arc, LazyLock, Weak};
use std::time::Duration;

use foldhash::HashMap;
use parking_lot::Mutex;
use prometheus_client::encoding::prometheus_text;
use prometheus_client::metrics::counter::Counter;
use prometheus_client::metrics::family::Family;
use prometheus_client::metrics::gauge::Gauge;
use prometheus_client::metrics::histogram::Histogram;
use prometheus_client::registry::{Metric, Registry};

use crate::policy::Mode;

/// The `Content-Type` of [`metrics`].
pub const METRICS_TYPE: &str = prometheus_text::CONTENT_TYPE;

const CALL_SECONDS: [f64; 12] = [
    0.001, 0.005, 0.01, 0.025, 0.05, 0.1, 0.25, 1.0, 2.5, 10.0, 60.0, 300.0,
];
const APPROVAL_SECONDS: [f64; 8] = [5.0, 15.0, 45.0, 120.0, 600.0, 3600.0, 14400.0, 86400.0];

type Labels<const N: usize> = [(&'static str, String); N];

static METRICS: LazyLock<Metrics> = LazyLock::new(Metrics::new);

struct Metrics {
    registry: Registry,
    calls: Family<Labels<3>, Counter>,
    call_seconds: Family<Labels<2>, Histogram>,
    events: Family<Labels<2>, Counter>,
    approval_seconds: Histogram,
    server_up: Family<Labels<1>, Gauge>,
    policy_current: Gauge,
    record_writable: Gauge,
    pending: Gauge,
    oldest_pending: Gauge<f64, AtomicU64>,
    outcome_unknown: Gauge,
    state_bytes: Gauge,
    free_bytes: Gauge,
    /// By server. A call finds its series here without building a label.
    handles: Mutex<HashMap<String, Vec<CallSeries>>>,
    servers: Mutex<Vec<(String, Weak<AtomicBool>)>>,
}

struct CallSeries {
    mode: Mode,
    outcome: String,
    count: Counter,
    seconds: Histogram,
}

fn add<M: Metric + Clone>(registry: &mut Registry, metric: M, name: &str, help: &str) -> M {
    registry.register(name, help, metric.clone());
    metric
}

impl Metrics {
    #[rustfmt::skip]
    fn new() -> Self {
        let mut registry = Registry::with_prefix("postern");
        let to = &mut registry;
        let build = Family::<Labels<1>, Gauge>::default();
        build.get_or_create(&[("version", env!("CARGO_PKG_VERSION").into())]).set(1);
        add(to, build, "build_info", "Always 1, labelled with Postern's version");
        let call_seconds: fn() -> Histogram = || Histogram::new(CALL_SECONDS);
        Self {
            calls: add(to, Family::default(), "calls", "Tool calls that were answered"),
            call_seconds: add(to, Family::new_with_constructor(call_seconds), "call_duration_seconds", "Time from a call's arrival to its answer"),
            events: add(to, Family::default(), "events", "Events other than calls that this process recorded"),
            approval_seconds: add(to, Histogram::new(APPROVAL_SECONDS), "approval_wait_seconds", "Time from a proposal's making to its execution"),
            server_up: add(to, Family::default(), "server_up", "Whether a server answered its last listing"),
            policy_current: add(to, Gauge::default(), "policy_current", "Whether the last attempt to load the policy succeeded"),
            record_writable: add(to, Gauge::default(), "record_writable", "Whether the last write to the record succeeded"),
            pending: add(to, Gauge::default(), "proposals_pending", "Proposals that wait for a person"),
            oldest_pending: add(to, Gauge::default(), "proposals_oldest_pending_seconds", "Age of the oldest pending proposal"),
            outcome_unknown: add(to, Gauge::default(), "proposals_outcome_unknown", "Pending proposals that may already have run"),
            state_bytes: add(to, Gauge::default(), "state_bytes", "Size of the database and the record"),
            free_bytes: add(to, Gauge::default(), "state_free_bytes", "Room left on the state folder's disk"),
            handles: Mutex::default(),
            servers: Mutex::default(),
            registry,
        }
    }

    #[cold]
    fn call_series(&self, server: &str, mode: Mode, outcome: &str) -> CallSeries {
        let server = ("server", server.to_owned());
        let by_mode = [server.clone(), ("mode", mode.as_str().to_owned())];
        let by_outcome = [server, by_mode[1].clone(), ("outcome", outcome.to_owned())];
        CallSeries {
            mode,
            outcome: outcome.to_owned(),
            count: self.calls.get_or_create_owned(&by_outcome),
            seconds: self.call_seconds.get_or_create_owned(&by_mode),
        }
    }

    /// A server that has a connection for each environment is up only if all of them are.
    fn gather_health(&self) {
        let mut servers = self.servers.lock();
        servers.retain(|(_, health)| health.strong_count() > 0);
        let mut up = BTreeMap::new();
        for (name, health) in &*servers {
            *up.entry(name).or_insert(true) &= health.upgrade().is_none_or(|up| up.load(Relaxed));
        }
        self.server_up.clear();
        for (name, up) in up {
            let labels = [("server", name.clone())];
            self.server_up.get_or_create(&labels).set(up.into());
        }
    }
}

/// Every metric, in Prometheus's text format. The figures of [`Stock`] are as last taken.
pub fn metrics() -> String {
    METRICS.gather_health();
    let mut text = String::new();
    prometheus_text::encode(&mut text, &METRICS.registry).expect("a string takes any text");
    text
}

/// `server` is empty for a call that named none of the policy's.
pub fn call_answered(server: &str, mode: Mode, outcome: &str, took: Duration) {
    let metrics = &*METRICS;
    let mut handles = metrics.handles.lock();
    let known = match handles.get_mut(server) {
        Some(known) => known,
        None => handles.entry(server.to_owned()).or_default(),
    };
    let same = |series: &CallSeries| series.mode == mode && series.outcome == outcome;
    let at = known.iter().position(same).unwrap_or_else(|| {
        known.push(metrics.call_series(server, mode, outcome));
        known.len() - 1
    });
    known[at].count.inc();
    known[at].seconds.observe(took.as_secs_f64());
}

pub fn event_recorded(kind: &str, outcome: &str) {
    let labels = [("kind", kind.to_owned()), ("outcome", outcome.to_owned())];
    METRICS.events.get_or_create(&labels).inc();
}

pub fn approval_waited(time: Duration) {
    METRICS.approval_seconds.observe(time.as_secs_f64());
}

pub fn policy_loaded(succeeded: bool) {
    METRICS.policy_current.set(succeeded.into());
}

pub fn record_writable(writable: bool) {
    METRICS.record_writable.set(writable.into());
}

/// What all the processes of a state folder share, so that only the ledger can count it.
pub struct Stock {
    pub pending: i64,
    pub oldest_pending: Duration,
    pub outcome_unknown: i64,
    pub state_bytes: u64,
    pub free_bytes: u64,
}

pub fn take_stock(stock: &Stock) {
    let (metrics, signed) = (&*METRICS, |bytes: u64| bytes.try_into().unwrap_or(i64::MAX));
    metrics.pending.set(stock.pending);
    let oldest = stock.oldest_pending.as_secs_f64();
    metrics.oldest_pending.set(oldest);
    metrics.outcome_unknown.set(stock.outcome_unknown);
    metrics.state_bytes.set(signed(stock.state_bytes));
    metrics.free_bytes.set(signed(stock.free_bytes));
}

/// One connection's part in `postern_server_up`, for as long as this exists. It starts as down.
pub struct ServerHealth(Arc<AtomicBool>);

impl ServerHealth {
    pub fn new(server: &str) -> Self {
        let up = Arc::default();
        let mut servers = METRICS.servers.lock();
        servers.retain(|(_, health)| health.strong_count() > 0);
        servers.push((server.to_owned(), Arc::downgrade(&up)));
        Self(up)
    }

    pub fn set(&self, up: bool) {
        self.0.store(up, Relaxed);
    }
}
