//! The agents' HTTP listener: connections and routes.

mod egress;
mod guard;
mod reply;
mod sse;
mod streamable;

use std::convert::Infallible;
use std::sync::Arc;
use std::time::Duration;

use http::{Method, Request, StatusCode};
use hyper::body::Incoming;
use hyper::service::service_fn;
use hyper_util::rt::{TokioExecutor, TokioIo, TokioTimer};
use hyper_util::server::conn::auto;
use tokio::io::{AsyncRead, AsyncWrite};
use tokio::net::{TcpListener, TcpStream};

use super::Edge;
use crate::gate::Endpoint;
use crate::identity::{self, Peer};
use crate::system::tls::Acceptor;
use guard::Visitor;
use reply::Response;

/// How long a connection may take over a request's head, which includes lying idle. It is above
/// the time for which clients keep a connection, so that they close first and no call is cut.
const HEAD_TIMEOUT: Duration = Duration::from_secs(10 * 60);

pub struct Listener {
    pub edge: Arc<Edge>,
    pub tls: Option<Acceptor>,
    /// Names under which Postern is reached, besides loopback's.
    pub hosts: Vec<String>,
}

impl Listener {
    /// Serves until the gate drains.
    pub async fn serve(self, socket: TcpListener) {
        let listener = Arc::new(self);
        let Edge { gate, sessions, .. } = &*listener.edge;
        let mut sweep = tokio::time::interval(Duration::from_secs(5));
        loop {
            tokio::select! {
                accepted = socket.accept() => match accepted {
                    Ok((stream, address)) => gate.spawn(listener.clone().secure(stream, Peer { address: address.ip(), certificates: Vec::new() })),
                    Err(error) => {
                        tracing::warn!("cannot accept a connection: {error}");
                        tokio::time::sleep(Duration::from_millis(100)).await;
                    }
                },
                _ = sweep.tick() => sessions.remove_expired(&gate.policy().limits),
                () = gate.draining().cancelled() => return,
            }
        }
    }

    async fn secure(self: Arc<Self>, stream: TcpStream, peer: Peer) {
        let _ = stream.set_nodelay(true);
        let Some(tls) = &self.tls else {
            return self.converse(stream, peer).await;
        };
        match Box::pin(tls.accept(stream)).await {
            Ok(secured) => {
                Box::pin(self.converse(
                    secured.stream,
                    Peer {
                        certificates: secured.chain,
                        ..peer
                    },
                ))
                .await
            }
            Err(error) => tracing::debug!(peer = %peer.address, "a TLS handshake failed: {error}"),
        }
    }

    async fn converse(
        self: Arc<Self>,
        stream: impl AsyncRead + AsyncWrite + Unpin + Send + 'static,
        peer: Peer,
    ) {
        let draining = self.edge.gate.draining().child_token();
        let peer = Arc::new(peer);
        let service = service_fn(move |request| {
            let (listener, peer) = (self.clone(), peer.clone());
            async move {
                Ok::<_, Infallible>(
                    listener
                        .route(&peer, request)
                        .await
                        .unwrap_or_else(|refusal| refusal),
                )
            }
        });
        let mut builder = auto::Builder::new(TokioExecutor::new());
        builder
            .http1()
            .timer(TokioTimer::new())
            .header_read_timeout(HEAD_TIMEOUT);
        let mut connection =
            std::pin::pin!(builder.serve_connection(TokioIo::new(stream), service));
        tokio::select! {
            biased;
            _ = connection.as_mut() => return,
            () = draining.cancelled() => connection.as_mut().graceful_shutdown(),
        }
        let _ = connection.await;
    }

    async fn route(
        &self,
        peer: &Arc<Peer>,
        request: Request<Incoming>,
    ) -> Result<Response, Response> {
        let (head, body) = request.into_parts();
        let path = head.uri.path();
        // Neither says anything of the servers: a pod must start even while one is down.
        if matches!(path, "/healthz" | "/readyz") {
            return Ok(reply::text(StatusCode::OK, "ok\n"));
        }
        let origin = || self.origin(&head);
        self.check_host(peer, &head)?;
        if path.starts_with(identity::METADATA_PATH) {
            let document = self.edge.identifier().metadata(&origin(), path);
            return document
                .map(|document| reply::json(StatusCode::OK, document.into()))
                .ok_or_else(reply::not_found);
        }
        if path.starts_with(egress::PREFIX) {
            let identity = self.identify(peer, &head).await?;
            return Ok(Box::pin(egress::forward(&self.edge.gate, identity, &head, body)).await);
        }
        let mut segments = path.trim_end_matches('/').split('/').skip(1);
        let (transport, endpoint) = match (segments.next(), segments.next(), segments.next()) {
            (Some(transport @ ("mcp" | "sse")), None, None) => (transport, Endpoint::All),
            (Some(transport @ ("mcp" | "sse")), Some(server), None) => {
                (transport, Endpoint::One(server.into()))
            }
            _ => return Err(reply::not_found()),
        };
        let streamable = transport == "mcp";
        let identity = self.identify(peer, &head).await?;
        let visitor = Visitor {
            edge: &self.edge,
            peer,
            identity,
            endpoint,
            head,
        };
        match (streamable, visitor.head.method.clone()) {
            (true, Method::POST) => streamable::post(visitor, body).await,
            (true, Method::GET) => streamable::get(&visitor),
            (true, Method::DELETE) => streamable::delete(&visitor),
            (false, Method::GET) => sse::connect(&visitor),
            (false, Method::POST) => sse::post(&visitor, body).await,
            _ => Err(reply::method_not_allowed("GET, POST, DELETE")),
        }
    }
}
