//! Opens connections: TCP, a proxy's tunnel where one is set, then TLS.

use std::error::Error;
use std::net::IpAddr;
use std::sync::Arc;
use std::task::{Context, Poll};
use std::time::Duration;

use futures_util::future::BoxFuture;
use http::Uri;
use hyper_rustls::{HttpsConnector, MaybeHttpsStream};
use hyper_util::client::legacy::connect::HttpConnector;
use hyper_util::client::legacy::connect::proxy::Tunnel;
use hyper_util::client::proxy::matcher::Matcher;
use hyper_util::rt::TokioIo;
use tokio::net::TcpStream;
use tower_service::Service;

use crate::policy::ClientTls;
use crate::system::tls::ClientConfigs;

const TCP_TIMEOUT: Duration = Duration::from_secs(10);
const TLS_TIMEOUT: Duration = Duration::from_secs(15);
/// Keeps a silent stream alive through NAT, and notices a peer that has vanished.
const KEEPALIVE: Duration = Duration::from_secs(30);

type Stream = MaybeHttpsStream<TokioIo<TcpStream>>;
type Failure = Box<dyn Error + Send + Sync>;

pub(super) fn tcp() -> HttpConnector {
    let mut connector = HttpConnector::new();
    connector.set_nodelay(true);
    connector.set_connect_timeout(Some(TCP_TIMEOUT));
    connector.set_keepalive(Some(KEEPALIVE));
    connector
}

#[derive(Clone)]
pub(super) struct Tls(Arc<(ClientConfigs, Matcher)>);

impl Tls {
    pub fn new(files: &ClientTls, proxies: Matcher) -> Self {
        Self(Arc::new((ClientConfigs::new(files), proxies)))
    }

    async fn connect(self, server: Uri) -> Result<Stream, Failure> {
        let proxy = self.0.1.intercept(&server);
        let config = tokio::task::spawn_blocking(move || self.0.0.current()).await??;
        let mut tcp = tcp();
        let Some(proxy) = proxy.filter(|_| !is_loopback(&server)) else {
            tcp.enforce_http(false);
            return HttpsConnector::from((tcp, config)).call(server).await;
        };
        if proxy.uri().scheme_str() != Some("http") {
            return Err("HTTPS_PROXY or ALL_PROXY must name an http:// proxy".into());
        }
        let mut tunnel = Tunnel::new(proxy.uri().clone(), tcp);
        if let Some(password) = proxy.basic_auth() {
            tunnel = tunnel.with_auth(password.clone());
        }
        HttpsConnector::from((tunnel, config)).call(server).await
    }
}

impl Service<Uri> for Tls {
    type Response = Stream;
    type Error = Failure;
    type Future = BoxFuture<'static, Result<Stream, Failure>>;

    fn poll_ready(&mut self, _: &mut Context<'_>) -> Poll<Result<(), Failure>> {
        Poll::Ready(Ok(()))
    }

    fn call(&mut self, server: Uri) -> Self::Future {
        let connecting = tokio::time::timeout(TLS_TIMEOUT, self.clone().connect(server));
        Box::pin(async {
            connecting
                .await
                .map_err(|_| "the TLS handshake timed out")?
        })
    }
}

fn is_loopback(server: &Uri) -> bool {
    let host = server.host().unwrap_or_default().to_ascii_lowercase();
    match host.trim_matches(['[', ']']).parse::<IpAddr>() {
        Ok(address) => address.to_canonical().is_loopback(),
        Err(_) => host.trim_end_matches('.').rsplit('.').next() == Some("localhost"),
    }
}
