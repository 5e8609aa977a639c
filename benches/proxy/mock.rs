//! A server that does as little as a correct one can, and refuses whoever lacks the token.

mod http;

use std::collections::HashMap;
use std::io::{BufRead, BufReader, BufWriter, Write};
use std::time::SystemTime;

use bytes::Bytes;
use serde::Deserialize;
use serde_json::value::RawValue;
use serde_json::{Value, json};

pub use self::http::HttpMock;
use crate::Result;
use crate::payload::{self, LARGE_ARGUMENTS, TOKEN};
use crate::scenario::{MODERN, Scenario};

/// A message in parts, so that a large result is never copied.
type Parts = Vec<Bytes>;

#[derive(Deserialize)]
struct Request<'a> {
    #[serde(borrow)]
    id: Option<&'a RawValue>,
    method: &'a str,
    #[serde(borrow, default)]
    params: Params<'a>,
}

#[derive(Deserialize, Default)]
struct Params<'a> {
    name: Option<&'a str>,
    #[serde(borrow)]
    arguments: Option<&'a RawValue>,
    #[serde(rename = "_meta", borrow, default)]
    meta: Meta<'a>,
}

#[derive(Deserialize, Default)]
struct Meta<'a> {
    #[serde(rename = "io.modelcontextprotocol/protocolVersion")]
    version: Option<&'a str>,
}

/// Speaks one protocol version, so that a bridge row cannot pass without bridging.
struct Mock {
    modern: bool,
    by_method: HashMap<&'static str, Bytes>,
    by_tool: HashMap<&'static str, Bytes>,
}

impl Mock {
    fn new(version: &str, tools: usize) -> Self {
        let modern = version == MODERN;
        let capabilities = json!({"tools": {}});
        let info = json!({"name": "mock", "version": "1"});
        let mut list = json!({"tools": payload::tools(tools)});
        let opening = if modern {
            (list["ttlMs"], list["cacheScope"]) = (json!(0), json!("private"));
            let result = json!({
                "supportedVersions": [version], "capabilities": capabilities,
                "ttlMs": 0, "cacheScope": "private",
                "_meta": {"io.modelcontextprotocol/serverInfo": info},
            });
            ("server/discover", result)
        } else {
            let result = json!({
                "protocolVersion": version, "capabilities": capabilities, "serverInfo": info,
            });
            ("initialize", result)
        };
        let encoded = |(name, result)| (name, encode(result, modern));
        let methods = [opening, ("tools/list", list), ("ping", json!({}))];
        let tools = payload::READS.map(|name| (name, payload::result(name)));
        Self {
            modern,
            by_method: methods.map(encoded).into(),
            by_tool: tools.map(encoded).into(),
        }
    }

    /// Empty for a notification.
    fn answer(&self, request: &Request) -> Parts {
        let Some(id) = request.id else {
            return Parts::new();
        };
        let (key, value) = match self.result(request) {
            Some(result) => ("result", result),
            None => ("error", r#"{"code":-32601,"message":"Not offered"}"#.into()),
        };
        let head = format!(r#"{{"jsonrpc":"2.0","id":{id},"{key}":"#);
        vec![head.into(), value, "}".into()]
    }

    fn result(&self, Request { method, params, .. }: &Request) -> Option<Bytes> {
        if self.modern != (params.meta.version == Some(MODERN)) {
            return None;
        }
        match (*method, params.name) {
            ("tools/call", Some(payload::WRITE)) => {
                let now = humantime::format_rfc3339_nanos(SystemTime::now());
                Some(encode(payload::text_result(now.to_string()), self.modern))
            }
            ("tools/call", Some("arguments"))
                if params.arguments?.get().len() < LARGE_ARGUMENTS =>
            {
                None
            }
            ("tools/call", Some(tool)) => self.by_tool.get(tool).cloned(),
            _ => self.by_method.get(method).cloned(),
        }
    }
}

fn encode(mut result: Value, modern: bool) -> Bytes {
    if modern {
        result["resultType"] = "complete".into();
    }
    result.to_string().into()
}

/// The command that starts the stdio mock, and its variables other than `BENCH_TOKEN`.
pub fn stdio_launch(scenario: &Scenario) -> Result<([String; 2], Value)> {
    let program = std::env::current_exe()?.display().to_string();
    let variables = json!({"BENCH_VERSION": scenario.server.version});
    Ok(([program, "--mock-stdio".into()], variables))
}

pub fn serve_stdio() -> Result {
    if std::env::var("BENCH_TOKEN").as_deref() != Ok(TOKEN) {
        return Err("the mock server was not given its token".into());
    }
    let version = std::env::var("BENCH_VERSION")?;
    let mock = Mock::new(&version, crate::scenario::SMALL.tool_count());
    let mut input = BufReader::with_capacity(1 << 16, std::io::stdin());
    let mut output = BufWriter::with_capacity(1 << 16, std::io::stdout());
    let mut line = String::new();
    while input.read_line(&mut line)? > 0 {
        let parts = mock.answer(&serde_json::from_str(&line)?);
        if !parts.is_empty() {
            parts.iter().try_for_each(|part| output.write_all(part))?;
            // Each answer is written by itself, as real servers do.
            output.write_all(b"\n")?;
            output.flush()?;
        }
        line.clear();
    }
    Ok(())
}
