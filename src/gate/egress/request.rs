//! Reads an agent's request into what it asks for, and the exact request that would be sent.

use std::io::Read;
use std::time::Duration;

use bytes::Bytes;
use flate2::read::MultiGzDecoder;
use http::header::CONTENT_ENCODING;
use http::request::Parts;
use http::{HeaderMap, StatusCode};
use http_body_util::{BodyExt, LengthLimitError, Limited};
use hyper::body::{Body, Incoming};

use super::{Refusal, headers};
use crate::policy::egress::{self, Fetch, Operation, Request, Route};
use crate::redact;
use crate::wire::git::{self, Step};

/// How long a client may take to send a body, which for Git includes making the pack.
const BODY_TIMEOUT: Duration = Duration::from_secs(10 * 60);

pub(super) struct Asked {
    pub wanted: Wanted,
    /// The handle of a lease.
    pub handle: Option<String>,
    pub request: http::Request<Bytes>,
}

pub(super) enum Wanted {
    Read(Operation),
    /// Without its body, which need not be text.
    Write(Request),
    Push {
        repository: String,
        step: Step,
    },
}

impl Asked {
    pub async fn read(
        route: &Route,
        below: &str,
        head: &Parts,
        body: Incoming,
    ) -> Result<Self, Refusal> {
        let (handle, path) = match below.strip_prefix(LEASE_SEGMENT) {
            Some(rest) => {
                let (handle, path) = rest.split_at(rest.find('/').unwrap_or(rest.len()));
                (Some(handle), path)
            }
            None => (
                head.headers
                    .get(headers::LEASE)
                    .and_then(|it| it.to_str().ok()),
                below,
            ),
        };
        let path = egress::normalise(if path.is_empty() { "/" } else { path }).map_err(bad)?;
        let (method, query) = (head.method.as_str(), head.uri.query().unwrap_or_default());
        let target = if query.is_empty() {
            path.clone()
        } else {
            format!("{path}?{query}")
        };
        let mut request =
            http::Request::new(read_body(body, &head.headers, route.largest_body).await?);
        *request.method_mut() = head.method.clone();
        *request.headers_mut() = headers::outward(&head.headers);
        *request.uri_mut() = target.parse().map_err(bad)?;

        let fields = request
            .headers()
            .iter()
            .flat_map(|(name, value)| [name.as_ref(), value.as_bytes()]);
        let carried = fields
            .chain([target.as_bytes(), request.body()])
            .find_map(redact::carried);
        if let Some(name) = carried {
            return Err(Refusal::forbidden(format_args!(
                "Not run: the request carries a secret that Postern manages ({name})."
            )));
        }
        let git = git::step(method, &path, query).filter(|_| route.is_git());
        let wanted = match git.map(|(path, step)| (egress::repository(path).to_owned(), step)) {
            Some((repository, Step::Fetch)) => Wanted::Read(Operation::Fetch(Fetch { repository })),
            Some((repository, step)) => Wanted::Push { repository, step },
            None => {
                let is_write = route.is_write(method, &path);
                let request = Request {
                    method: method.to_owned(),
                    path,
                    query: query.to_owned(),
                    body: String::new(),
                };
                if is_write {
                    Wanted::Write(request)
                } else {
                    Wanted::Read(Operation::Read(request))
                }
            }
        };
        Ok(Self {
            wanted,
            handle: handle.map(str::to_owned),
            request,
        })
    }
}

/// What precedes a handle in an address, for clients that cannot add a header.
pub(super) const LEASE_SEGMENT: &str = "/~lease-";

fn bad(cause: impl std::fmt::Display) -> Refusal {
    Refusal::new(StatusCode::BAD_REQUEST, format_args!("Not run: {cause}."))
}

/// The whole body, unpacked, since nothing is sent before all of it has been searched for secrets.
async fn read_body(body: Incoming, headers: &HeaderMap, limit: usize) -> Result<Bytes, Refusal> {
    let too_large = || {
        let why = format!(
            "Not run: the body is larger than the route's limit of {} MiB.",
            limit >> 20
        );
        Refusal::new(StatusCode::PAYLOAD_TOO_LARGE, why)
    };
    if body.size_hint().lower() > limit as u64 {
        return Err(too_large());
    }
    let body = match tokio::time::timeout(BODY_TIMEOUT, Limited::new(body, limit).collect()).await {
        Ok(Ok(body)) => body.to_bytes(),
        Ok(Err(error)) if error.is::<LengthLimitError>() => return Err(too_large()),
        Ok(Err(error)) => return Err(bad(error)),
        Err(_) => {
            return Err(Refusal::new(
                StatusCode::REQUEST_TIMEOUT,
                "Not run: the body took too long to arrive.",
            ));
        }
    };
    match &headers::codings(headers, CONTENT_ENCODING)[..] {
        [] => Ok(body),
        // Git compresses the longer requests of a fetch.
        [coding] if coding == "gzip" => {
            let unpack = move || {
                let mut plain = Vec::new();
                MultiGzDecoder::new(&*body)
                    .take(limit as u64 + 1)
                    .read_to_end(&mut plain)
                    .map(|_| plain)
            };
            let plain = tokio::task::spawn_blocking(unpack)
                .await
                .map_err(bad)?
                .map_err(bad)?;
            (plain.len() <= limit)
                .then(|| plain.into())
                .ok_or_else(too_large)
        }
        _ => Err(Refusal::new(
            StatusCode::UNSUPPORTED_MEDIA_TYPE,
            "Not run: a body must be plain or gzip.",
        )),
    }
}
