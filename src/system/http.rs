//! The one outbound HTTP client. It follows no redirect and never resends what it may have written.

mod connect;
#[cfg(test)]
mod tests;

use std::error::Error;
use std::sync::Arc;
use std::time::Duration;

use bytes::Bytes;
use http::uri::Scheme;
use http::{HeaderMap, Method, Request, Response};
use http_body_util::{BodyExt, Full, LengthLimitError, Limited};
use hyper::body::Incoming;
use hyper_util::client::legacy::{self, connect::HttpConnector};
use hyper_util::client::proxy::matcher::Matcher;
use hyper_util::rt::{TokioExecutor, TokioTimer};

use crate::policy::ClientTls;

/// A request that meets a server's closing of an idle connection has an unknown outcome, so we let
/// go first: Node and uvicorn close after 5 s, and the load balancers that end TLS after 60 s.
const PLAIN_IDLE: Duration = Duration::from_secs(4);
const TLS_IDLE: Duration = Duration::from_secs(50);

const FETCH_TIMEOUT: Duration = Duration::from_secs(15);
const FETCH_LIMIT: usize = 1 << 20;

#[derive(Debug, Clone, thiserror::Error)]
pub enum SendError {
    /// The server certainly saw nothing of the request.
    #[error("{0}")]
    NotSent(String),
    /// The server may have acted on it.
    #[error("{0}")]
    MaybeSent(String),
}

impl SendError {
    pub fn not_sent(&self) -> bool {
        matches!(self, Self::NotSent(_))
    }
}

/// Clones share their connections.
#[derive(Clone)]
pub struct Client(Arc<Pools>);

struct Pools {
    plain: legacy::Client<HttpConnector, Full<Bytes>>,
    tls: legacy::Client<connect::Tls, Full<Bytes>>,
}

impl Client {
    /// The files in `tls` are read when a connection needs them.
    pub fn new(tls: &ClientTls) -> Self {
        Self::with_proxies(tls, Matcher::from_env())
    }

    fn with_proxies(tls: &ClientTls, proxies: Matcher) -> Self {
        let mut builder = legacy::Client::builder(TokioExecutor::new());
        builder.timer(TokioTimer::new());
        builder.pool_timer(TokioTimer::new());
        let connector = connect::Tls::new(tls, proxies);
        Self(Arc::new(Pools {
            plain: builder.pool_idle_timeout(PLAIN_IDLE).build(connect::tcp()),
            tls: builder.pool_idle_timeout(TLS_IDLE).build(connector),
        }))
    }

    /// Waits for the head of the answer, for as long as that takes.
    pub async fn send(
        &self,
        request: Request<Full<Bytes>>,
    ) -> Result<Response<Incoming>, SendError> {
        let answer = match request.uri().scheme() == Some(&Scheme::HTTPS) {
            true => self.0.tls.request(request),
            false => self.0.plain.request(request),
        };
        answer.await.map_err(|error| {
            let cause = causes(error.source().unwrap_or(&error));
            match error.connect_info() {
                None => SendError::NotSent(format!("cannot connect: {cause}")),
                Some(_) => SendError::MaybeSent(format!("the connection failed: {cause}")),
            }
        })
    }

    /// Fetches a small document, whatever its status, within 15 s and 1 MiB.
    pub async fn get(&self, url: &str, headers: HeaderMap) -> Result<Response<Bytes>, SendError> {
        self.fetch(Method::GET, url, headers, Bytes::new()).await
    }

    /// As [`Self::get`], with a body.
    pub async fn post(
        &self,
        url: &str,
        headers: HeaderMap,
        body: Bytes,
    ) -> Result<Response<Bytes>, SendError> {
        self.fetch(Method::POST, url, headers, body).await
    }

    /// As [`Self::post`], with any method.
    pub async fn fetch(
        &self,
        method: Method,
        url: &str,
        headers: HeaderMap,
        body: Bytes,
    ) -> Result<Response<Bytes>, SendError> {
        let request = Request::builder().method(method).uri(url).body(body.into());
        let mut request = request.map_err(|it| SendError::NotSent(format!("bad URL: {it}")))?;
        *request.headers_mut() = headers;
        let whole = async {
            let (head, body) = self.send(request).await?.into_parts();
            let body = Limited::new(body, FETCH_LIMIT).collect().await;
            let body = body.map_err(|error| match error.is::<LengthLimitError>() {
                true => SendError::MaybeSent("the answer is larger than 1 MiB".into()),
                false => SendError::MaybeSent(causes(&*error)),
            })?;
            Ok(Response::from_parts(head, body.to_bytes()))
        };
        let answer = tokio::time::timeout(FETCH_TIMEOUT, whole).await;
        answer.unwrap_or_else(|_| Err(SendError::MaybeSent("no answer within 15 s".into())))
    }
}

/// An error with all that caused it. hyper's own messages name only the step that failed.
pub fn causes(error: &(dyn Error + 'static)) -> String {
    let chain = std::iter::successors(Some(error), |&error| error.source());
    let messages: Vec<_> = chain.map(ToString::to_string).collect();
    messages.join(": ")
}
