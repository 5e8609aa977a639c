//! Which headers cross the boundary.

use http::header::{ACCEPT_ENCODING, CONNECTION, CONTENT_SECURITY_POLICY};
use http::{HeaderMap, HeaderName, HeaderValue};

use crate::policy::pattern::matches;
use crate::redact;

pub const LEASE: &str = "postern-lease";

/// They describe one connection, or a body that is framed anew.
const HOP: &[&str] = &[
    "connection",
    "keep-alive",
    "proxy-*",
    "te",
    "trailer",
    "transfer-encoding",
    "upgrade",
    "content-length",
    "content-encoding",
];
const NOT_OUTWARD: &[&str] = &[
    // The agent's own credentials.
    "authorization",
    "cookie",
    "*api-key",
    "*apikey",
    "private-token",
    "x-auth-token",
    "postern-*",
    // These would have the origin act on another method, path or host than was decided.
    "host",
    "forwarded",
    "x-forwarded-*",
    "x-http-method*",
    "x-method-override",
    "x-original-*",
    "x-rewrite-url",
    // An answer that is cut up or compressed could take a secret past the redactor.
    "range",
    "if-range",
    "accept-encoding",
    "expect",
];
/// The origin may not hand out a session, or speak for Postern's own address.
const NOT_INWARD: &[&str] = &[
    "set-cookie*",
    "www-authenticate",
    "accept-ranges",
    "alt-svc",
    "strict-transport-security",
    "access-control-*",
];

pub fn outward(headers: &HeaderMap) -> HeaderMap {
    let kept = crossing(headers, NOT_OUTWARD).map(|(name, value)| (name.clone(), value.clone()));
    kept.chain([(ACCEPT_ENCODING, HeaderValue::from_static("identity"))])
        .collect()
}

pub fn inward(headers: &HeaderMap) -> HeaderMap {
    let clean = |bytes: &[u8]| redact::carried(bytes).is_none();
    let kept = crossing(headers, NOT_INWARD)
        .filter(|(name, value)| clean(name.as_ref()) && clean(value.as_bytes()));
    // A page from the origin must not run as one of Postern's.
    let inert = (CONTENT_SECURITY_POLICY, HeaderValue::from_static("sandbox"));
    kept.map(|(name, value)| (name.clone(), value.clone()))
        .chain([inert])
        .collect()
}

/// The entries of a header that lists codings or names, but for those that change nothing.
pub fn codings(headers: &HeaderMap, name: HeaderName) -> Vec<String> {
    let entries = headers
        .get_all(name)
        .into_iter()
        .flat_map(|value| value.as_bytes().split(|&b| b == b','));
    entries
        .map(|entry| String::from_utf8_lossy(entry.trim_ascii()).to_ascii_lowercase())
        .filter(|entry| !matches!(entry.as_str(), "" | "identity" | "chunked"))
        .collect()
}

fn crossing<'a>(
    headers: &'a HeaderMap,
    barred: &'static [&str],
) -> impl Iterator<Item = (&'a HeaderName, &'a HeaderValue)> {
    let named = codings(headers, CONNECTION);
    headers.iter().filter(move |(name, _)| {
        // To a CGI server, `_` and `-` are one.
        let name = name.as_str().replace('_', "-");
        !named.contains(&name)
            && !HOP
                .iter()
                .chain(barred)
                .any(|pattern| matches(pattern, &name))
    })
}
