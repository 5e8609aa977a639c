use std::sync::{Arc, Mutex};

use http_body_util::{BodyExt, Empty};
use hyper::body::{Bytes, Incoming};
use hyper::server::conn::http1;
use hyper_util::rt::TokioIo;
use opentelemetry_proto::tonic::collector::trace::v1::ExportTraceServiceRequest;
use opentelemetry_proto::tonic::common::v1::{KeyValue, any_value};
use opentelemetry_proto::tonic::trace::v1::{Span, span::SpanKind};
use prost::Message as _;
use tokio::net::TcpListener;
use tokio::runtime::Runtime;

use crate::harness::*;

const TRACE: &str = "5b8efff798038103d269b633813fc60c";
const CLIENT_SPAN: &str = "eee19b7ec3c1b174";

fn parent(span: &str, flags: &str) -> String {
    format!("00-{TRACE}-{span}-{flags}")
}

type Export = (http::request::Parts, ExportTraceServiceRequest);

/// Takes OTLP over HTTP.
pub struct Receiver {
    pub endpoint: String,
    exports: Arc<Mutex<Vec<Export>>>,
    _runtime: Runtime,
}

impl Receiver {
    pub fn start() -> Self {
        let _runtime = Runtime::new().unwrap();
        let listener = _runtime.block_on(TcpListener::bind("127.0.0.1:0")).unwrap();
        let endpoint = format!("http://{}", listener.local_addr().unwrap());
        let exports = Arc::<Mutex<Vec<Export>>>::default();
        let shared = exports.clone();
        let service = hyper::service::service_fn(move |request: http::Request<Incoming>| {
            let exports = shared.clone();
            async move {
                let (head, body) = request.into_parts();
                let export = ExportTraceServiceRequest::decode(body.collect().await?.to_bytes());
                exports.lock().unwrap().push((head, export.unwrap()));
                hyper::Result::Ok(http::Response::new(Empty::<Bytes>::new()))
            }
        });
        _runtime.spawn(async move {
            while let Ok((socket, _)) = listener.accept().await {
                let socket = TokioIo::new(socket);
                tokio::spawn(http1::Builder::new().serve_connection(socket, service.clone()));
            }
        });
        Self {
            endpoint,
            exports,
            _runtime,
        }
    }

    fn setup(&self, over: Over) -> Setup {
        let setup = Setup::new(over).env("OTEL_BSP_SCHEDULE_DELAY", "20");
        setup.env("OTEL_EXPORTER_OTLP_ENDPOINT", &self.endpoint)
    }

    pub fn spans(&self) -> Vec<Span> {
        let exports = self.exports.lock().unwrap();
        let resources = exports.iter().flat_map(|(_, sent)| &sent.resource_spans);
        let scopes = resources.flat_map(|resource| &resource.scope_spans);
        scopes.flat_map(|scope| scope.spans.clone()).collect()
    }

    fn span(&self, kind: SpanKind, name: &str) -> Span {
        let wanted = |span: &Span| span.kind() == kind && span.name == name;
        eventually(name, || self.spans().into_iter().find(wanted))
    }
}

fn attribute<'a>(attributes: &'a [KeyValue], key: &str) -> Option<&'a str> {
    let found = attributes.iter().find(|attribute| attribute.key == key)?;
    match found.value.as_ref()?.value.as_ref()? {
        any_value::Value::StringValue(text) => Some(text),
        _ => None,
    }
}

fn call_in_trace(client: &mut Client, tool: &str, flags: &str) -> Message {
    let meta = json!({"traceparent": parent(CLIENT_SPAN, flags), "tracestate": "acme=1"});
    let params = json!({"name": tool, "arguments": {"note": "an-argument"}, "_meta": meta});
    client.request("tools/call", params)
}

fn sent_meta(received: &Received) -> Value {
    serde_json::from_str::<Value>(&received.body).unwrap()["params"]["_meta"].take()
}

#[test]
fn a_call_joins_the_clients_trace_by_meta_or_by_header() {
    let rows = [
        (Over::Http, LEGACY, true),
        (Over::Http, MODERN, false),
        (Over::Stdio, MODERN, true),
    ];
    each(rows, |(over, version, by_header)| {
        let receiver = Receiver::start();
        let setup = receiver.setup(over).env("OTEL_SERVICE_NAME", "gateway");
        let rig = setup
            .env("OTEL_EXPORTER_OTLP_HEADERS", "x-team=a%20b")
            .start();
        // A trace in `_meta` outranks the header's.
        let span = if by_header {
            CLIENT_SPAN
        } else {
            "0000000000000001"
        };
        let template = Request::post(&rig.postern.url("/mcp/s"), "");
        let template = template.header("traceparent", &parent(span, "01"));
        let mut client = Client::over(template.header("tracestate", "acme=1")).open(version);
        match by_header {
            true => client.call("read", json!({"note": "an-argument"})).text(),
            false => call_in_trace(&mut client, "read", "01").text(),
        };

        let [served, sent] =
            [SpanKind::Server, SpanKind::Client].map(|kind| receiver.span(kind, "tools/call read"));
        assert_eq!(hex::encode(&served.trace_id), TRACE);
        assert_eq!(hex::encode(&served.parent_span_id), CLIENT_SPAN);
        assert_eq!(
            (&sent.trace_id, &sent.parent_span_id),
            (&served.trace_id, &served.span_id)
        );
        for (key, value) in [
            ("mcp.method.name", "tools/call"),
            ("mcp.protocol.version", version),
            ("gen_ai.tool.name", "read"),
            ("gen_ai.operation.name", "execute_tool"),
            ("postern.mode", "allow"),
            ("postern.server", "s"),
        ] {
            assert_eq!(attribute(&served.attributes, key), Some(value));
        }
        assert_eq!(served.status, None);
        assert_lacks(&format!("{:?}", receiver.spans()), "an-argument");

        let received = rig.server.wait_for("tools/call", 1);
        let onward = parent(&hex::encode(&sent.span_id), "01");
        let contexts = [sent_meta(&received), received.headers];
        for context in contexts.iter().take(if over == Over::Http { 2 } else { 1 }) {
            assert_eq!(context["traceparent"], onward);
            assert_eq!(context["tracestate"], "acme=1");
        }

        let (head, export) = &receiver.exports.lock().unwrap()[0];
        assert_eq!(head.uri, "/v1/traces");
        assert_eq!(head.headers["content-type"], "application/x-protobuf");
        assert_eq!(head.headers["x-team"], "a b");
        let resource = export.resource_spans[0].resource.as_ref().unwrap();
        assert_eq!(
            attribute(&resource.attributes, "service.name"),
            Some("gateway")
        );
    });
}

#[test]
fn a_denial_is_an_error_and_an_approved_call_stays_in_its_trace() {
    let receiver = Receiver::start();
    let mut rig = receiver.setup(Over::Http).start();
    call_in_trace(&mut rig.client, "wipe", "01");
    let denied = receiver.span(SpanKind::Server, "tools/call wipe");
    assert_eq!(attribute(&denied.attributes, "error.type"), Some("-32602"));
    assert_eq!(denied.status.unwrap().code, 2);

    let id = call_in_trace(&mut rig.client, "write", "01").proposal();
    let held = receiver.span(SpanKind::Server, "tools/call write");
    assert_eq!(attribute(&held.attributes, "postern.proposal"), Some(&*id));
    rig.sandbox.cli(&["approve", &id]).success();
    let sent = receiver.span(SpanKind::Client, "tools/call write");
    assert_eq!(sent.parent_span_id, held.span_id);
}

#[test]
fn the_last_spans_are_sent_at_shutdown_and_an_unsampled_trace_is_not() {
    let receiver = Receiver::start();
    let setup = receiver.setup(Over::Http);
    let mut rig = setup.env("OTEL_BSP_SCHEDULE_DELAY", "3600000").start();
    call_in_trace(&mut rig.client, "read", "00");
    rig.client.call("read", json!({}));
    rig.postern.stop();
    let spans = receiver.spans();
    assert_eq!(spans.len(), 2);
    assert!(
        spans
            .iter()
            .all(|span| hex::encode(&span.trace_id) != TRACE)
    );
}

#[test]
fn with_tracing_off_or_broken_calls_still_carry_the_trace() {
    let receiver = Receiver::start();
    let grpc = receiver
        .setup(Over::Http)
        .env("OTEL_EXPORTER_OTLP_PROTOCOL", "grpc");
    for (setup, warns) in [(Setup::new(Over::Http), false), (grpc, true)] {
        let mut rig = setup.start();
        call_in_trace(&mut rig.client, "read", "01").text();
        let received = rig.server.wait_for("tools/call", 1);
        assert_eq!(
            sent_meta(&received)["traceparent"],
            parent(CLIENT_SPAN, "01")
        );
        assert_eq!(received.headers["traceparent"], parent(CLIENT_SPAN, "01"));
        assert_eq!(rig.postern.stop().contains("must be http/protobuf"), warns);
    }
    assert_eq!(receiver.spans(), []);

    let unanswered = format!("http://127.0.0.1:{}", free_port());
    let setup = receiver.setup(Over::Http);
    let mut rig = setup
        .env("OTEL_EXPORTER_OTLP_ENDPOINT", &unanswered)
        .start();
    rig.client.call("read", json!({})).text();
    rig.postern.wait_for("spans are dropped");
    rig.client.call("read", json!({})).text();
}
