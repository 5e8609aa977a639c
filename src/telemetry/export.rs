//! Sends finished spans in batches, by OTLP over HTTP. No call ever waits for it.

use std::sync::OnceLock;
use std::time::Duration;

use opentelemetry_proto::tonic::collector::trace::v1::ExportTraceServiceRequest;
use opentelemetry_proto::tonic::common::v1::InstrumentationScope;
use opentelemetry_proto::tonic::resource::v1::Resource;
use opentelemetry_proto::tonic::trace::v1::{ResourceSpans, ScopeSpans, Span};
use parking_lot::Mutex;
use prost::Message;
use tokio::sync::Notify;
use tokio::time::{sleep, timeout};

use super::settings::Settings;
use super::span::attribute;
use crate::system::http::Client;

/// OpenTelemetry's defaults. Spans that find the queue full are dropped.
const QUEUE: usize = 2048;
const BATCH: usize = 512;
const LAST_WAIT: Duration = Duration::from_secs(3);

pub(super) static EXPORTER: OnceLock<Exporter> = OnceLock::new();

pub(super) struct Exporter {
    pub settings: Settings,
    client: Client,
    queue: Mutex<Vec<Span>>,
    first_span: Notify,
    full_batch: Notify,
    /// Held while a batch is sent. Whether the last one failed.
    failing: tokio::sync::Mutex<bool>,
}

/// Starts to export spans, if the environment names an endpoint.
pub fn start_tracing() {
    let settings = match Settings::from_env() {
        Ok(Some(settings)) => settings,
        Ok(None) => return,
        // OpenTelemetry asks that a bad setting never stop a program.
        Err(bad) => return tracing::warn!("no traces will be exported: {bad}"),
    };
    let exporter = EXPORTER.get_or_init(|| Exporter {
        client: Client::new(&settings.tls),
        settings,
        queue: Mutex::default(),
        first_span: Notify::new(),
        full_batch: Notify::new(),
        failing: false.into(),
    });
    tokio::spawn(async move {
        loop {
            exporter.first_span.notified().await;
            tokio::select! {
                () = sleep(exporter.settings.delay) => {}
                () = exporter.full_batch.notified() => {}
            }
            exporter.flush().await;
        }
    });
}

/// Sends what is queued. For the end of the process.
pub async fn flush_traces() {
    if let Some(exporter) = EXPORTER.get() {
        let _ = timeout(LAST_WAIT, exporter.flush()).await;
    }
}

impl Exporter {
    pub fn push(&self, span: Span) {
        let mut queue = self.queue.lock();
        match queue.len() {
            0 => self.first_span.notify_one(),
            BATCH => self.full_batch.notify_one(),
            QUEUE => return,
            _ => {}
        }
        queue.push(span);
    }

    async fn flush(&self) {
        let mut failing = self.failing.lock().await;
        let spans = std::mem::take(&mut *self.queue.lock());
        if spans.is_empty() {
            return;
        }
        let (url, headers) = (self.settings.url.as_str(), self.settings.headers.clone());
        let body = self.request(spans).encode_to_vec().into();
        let failure = match self.client.post(url, headers, body).await {
            Ok(answer) if answer.status().is_success() => None,
            Ok(answer) => Some(format!("it answered {}", answer.status())),
            Err(error) => Some(error.to_string()),
        };
        if let (Some(cause), false) = (&failure, *failing) {
            tracing::warn!("spans are dropped until the OTLP receiver takes them: {cause}");
        }
        *failing = failure.is_some();
    }

    fn request(&self, spans: Vec<Span>) -> ExportTraceServiceRequest {
        let attributes = self.settings.resource.iter();
        let resource = Resource {
            attributes: (attributes.map(|(key, value)| attribute(key, value))).collect(),
            ..Resource::default()
        };
        let scope = InstrumentationScope {
            name: "postern".into(),
            version: env!("CARGO_PKG_VERSION").into(),
            ..InstrumentationScope::default()
        };
        let spans = ResourceSpans {
            resource: Some(resource),
            scope_spans: vec![ScopeSpans {
                scope: Some(scope),
                spans,
                ..ScopeSpans::default()
            }],
            ..ResourceSpans::default()
        };
        ExportTraceServiceRequest {
            resource_spans: vec![spans],
        }
    }
}
