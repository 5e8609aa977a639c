//! OpenTelemetry's standard `OTEL_*` variables.

use std::time::Duration;

use http::header::CONTENT_TYPE;
use http::{HeaderMap, HeaderName, HeaderValue};
use indexmap::IndexMap;
use percent_encoding::percent_decode_str;
use url::Url;

use super::context::Parent;
use crate::policy::ClientTls;

/// Never the value, which may be a secret.
#[derive(Debug, thiserror::Error)]
#[error("{name} must be {expected}")]
pub(super) struct BadSetting {
    name: String,
    expected: &'static str,
}

pub(super) struct Settings {
    pub url: Url,
    pub headers: HeaderMap,
    pub tls: ClientTls,
    pub resource: IndexMap<String, String>,
    pub delay: Duration,
    follows_parent: bool,
    ratio: f64,
}

impl Settings {
    /// `None` unless an endpoint is named.
    pub fn from_env() -> Result<Option<Self>, BadSetting> {
        let off = |name, word| Variable::get(name).is_some_and(|set| set.is(word));
        let Some(endpoint) = Variable::otlp("ENDPOINT")
            .filter(|_| !off("OTEL_SDK_DISABLED", "true") && !off("OTEL_TRACES_EXPORTER", "none"))
        else {
            return Ok(None);
        };
        if let Some(protocol) = Variable::otlp("PROTOCOL").filter(|set| !set.is("http/protobuf")) {
            return Err(protocol.bad("http/protobuf"));
        }
        let url = match endpoint.name.contains("TRACES") {
            true => endpoint.value.clone(),
            false => format!("{}/v1/traces", endpoint.value.trim_end_matches('/')),
        };
        let url = Url::parse(&url).ok();
        let url = url.filter(|url| matches!(url.scheme(), "http" | "https"));
        let file = |name| Variable::otlp(name).map(|set| set.value.into());
        let delay = Variable::get("OTEL_BSP_SCHEDULE_DELAY").map_or(Ok(5000), |set| {
            let millis = set.value.parse::<u32>();
            millis.map_err(|_| set.bad("a number of milliseconds"))
        })?;
        let (follows_parent, ratio) = sampler()?;
        Ok(Some(Self {
            url: url.ok_or_else(|| endpoint.bad("an http or https URL"))?,
            headers: headers()?,
            tls: ClientTls {
                ca: file("CERTIFICATE"),
                identity: file("CLIENT_CERTIFICATE").zip(file("CLIENT_KEY")),
            },
            resource: resource()?,
            delay: Duration::from_millis(delay.into()),
            follows_parent,
            ratio,
        }))
    }

    pub fn samples(&self, trace: [u8; 16], parent: Option<Parent>) -> bool {
        // The last seven bytes of an id are the random ones.
        const RANGE: u128 = 1 << 56;
        match parent.filter(|_| self.follows_parent) {
            Some(parent) => parent.flags & Parent::SAMPLED != 0,
            None => u128::from_be_bytes(trace) % RANGE < (self.ratio * RANGE as f64) as u128,
        }
    }
}

fn sampler() -> Result<(bool, f64), BadSetting> {
    let Some(sampler) = Variable::get("OTEL_TRACES_SAMPLER") else {
        return Ok((true, 1.0));
    };
    let name = sampler.value.to_ascii_lowercase();
    let root = name.strip_prefix("parentbased_");
    let ratio = match root.unwrap_or(&name) {
        "always_on" => 1.0,
        "always_off" => 0.0,
        "traceidratio" => Variable::get("OTEL_TRACES_SAMPLER_ARG").map_or(Ok(1.0), |set| {
            let ratio = set.value.parse().ok();
            let ratio = ratio.filter(|ratio| (0.0..=1.0).contains(ratio));
            ratio.ok_or_else(|| set.bad("a number from 0 to 1"))
        })?,
        _ => {
            let expected = "always_on, always_off or traceidratio, with or without parentbased_";
            return Err(sampler.bad(expected));
        }
    };
    Ok((root.is_some(), ratio))
}

fn headers() -> Result<HeaderMap, BadSetting> {
    let mut headers = HeaderMap::new();
    if let Some(set) = Variable::otlp("HEADERS") {
        for (name, value) in set.pairs()? {
            let name = HeaderName::try_from(name).ok();
            let header = name.zip(HeaderValue::try_from(value).ok());
            let (name, value) = header.ok_or_else(|| set.bad("a list of valid HTTP headers"))?;
            headers.insert(name, value);
        }
    }
    let protobuf = HeaderValue::from_static("application/x-protobuf");
    headers.insert(CONTENT_TYPE, protobuf);
    Ok(headers)
}

fn resource() -> Result<IndexMap<String, String>, BadSetting> {
    let mut resource = IndexMap::from([
        ("service.name".into(), "postern".into()),
        ("service.version".into(), env!("CARGO_PKG_VERSION").into()),
    ]);
    if let Some(set) = Variable::get("OTEL_RESOURCE_ATTRIBUTES") {
        resource.extend(set.pairs()?);
    }
    let name = Variable::get("OTEL_SERVICE_NAME");
    resource.extend(name.map(|set| ("service.name".into(), set.value)));
    Ok(resource)
}

struct Variable {
    name: String,
    value: String,
}

impl Variable {
    /// An empty variable counts as unset.
    fn get(name: &str) -> Option<Self> {
        let (name, value) = (name.into(), std::env::var(name).ok()?.trim().to_owned());
        (!value.is_empty()).then_some(Self { name, value })
    }

    /// The exporter's setting for traces, or else the one for all signals.
    fn otlp(ending: &str) -> Option<Self> {
        Self::get(&format!("OTEL_EXPORTER_OTLP_TRACES_{ending}"))
            .or_else(|| Self::get(&format!("OTEL_EXPORTER_OTLP_{ending}")))
    }

    fn is(&self, word: &str) -> bool {
        self.value.eq_ignore_ascii_case(word)
    }

    fn pairs(&self) -> Result<Vec<(String, String)>, BadSetting> {
        let decode = |text: &str| Some(percent_decode_str(text.trim()).decode_utf8().ok()?.into());
        let pair = |pair: &str| {
            let (name, value) = pair.split_once('=')?;
            decode(name).zip(decode(value))
        };
        let pairs = self.value.split(',').filter(|pair| !pair.trim().is_empty());
        let pairs: Option<_> = pairs.map(pair).collect();
        pairs.ok_or_else(|| self.bad("a list such as key=value,key=value"))
    }

    fn bad(&self, expected: &'static str) -> BadSetting {
        let name = self.name.clone();
        BadSetting { name, expected }
    }
}
