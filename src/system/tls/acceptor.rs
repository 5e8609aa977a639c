//! The server's side of a handshake.

use std::io;
use std::path::{Path, PathBuf};
use std::sync::Arc;
use std::time::Duration;

use parking_lot::Mutex;
use rustls::ServerConfig;
use rustls::pki_types::CertificateDer;
use rustls::server::danger::ClientCertVerifier;
use rustls::server::{ClientHello, ResolvesServerCert, WebPkiClientVerifier};
use rustls::sign::CertifiedKey;
use tokio::net::TcpStream;
use tokio_rustls::TlsAcceptor;
use tokio_rustls::server::TlsStream;

use super::pem::{self, Rotating};
use super::{TlsError, protocols, provider};

const HANDSHAKE_TIMEOUT: Duration = Duration::from_secs(10);

/// Clones share their certificate and their trusted CAs.
#[derive(Clone)]
pub struct Acceptor {
    identity: Arc<Identity>,
    config: Arc<Mutex<Arc<ServerConfig>>>,
}

pub struct Accepted {
    pub stream: TlsStream<TcpStream>,
    /// The client's verified certificate, then the intermediates it sent; empty if it sent none.
    pub chain: Vec<CertificateDer<'static>>,
}

impl Acceptor {
    pub fn new(cert: &Path, key: &Path) -> Result<Self, TlsError> {
        let identity = Arc::new(Identity {
            cert: cert.into(),
            key: key.into(),
            loaded: Mutex::new(Rotating::new(vec![cert.into(), key.into()])),
        });
        identity.current()?;
        let config = configure(&identity, WebPkiClientVerifier::no_client_auth());
        Ok(Self {
            identity,
            config: Arc::new(Mutex::new(config)),
        })
    }

    /// Asks new connections for a certificate that one of `authorities` signed; with none, for no
    /// certificate. A client may decline, since it may have a token instead.
    pub fn trust_clients(&self, authorities: Vec<CertificateDer<'static>>) -> Result<(), TlsError> {
        let verifier = match authorities.is_empty() {
            true => WebPkiClientVerifier::no_client_auth(),
            false => WebPkiClientVerifier::builder_with_provider(
                pem::roots(authorities)?.into(),
                provider(),
            )
            .allow_unauthenticated()
            .build()
            .map_err(|cause| TlsError::BadAuthority(cause.to_string()))?,
        };
        // A new configuration has a new session cache, so nobody resumes on the old trust.
        *self.config.lock() = configure(&self.identity, verifier);
        Ok(())
    }

    pub async fn accept(&self, tcp: TcpStream) -> io::Result<Accepted> {
        let acceptor = TlsAcceptor::from(self.config.lock().clone());
        let stream = tokio::time::timeout(HANDSHAKE_TIMEOUT, acceptor.accept(tcp)).await??;
        let chain = stream.get_ref().1.peer_certificates().unwrap_or_default();
        let chain = chain.to_vec();
        Ok(Accepted { stream, chain })
    }
}

fn configure(identity: &Arc<Identity>, clients: Arc<dyn ClientCertVerifier>) -> Arc<ServerConfig> {
    let mut config = ServerConfig::builder_with_provider(provider())
        .with_safe_default_protocol_versions()
        .expect("the provider supports the default versions")
        .with_client_cert_verifier(clients)
        .with_cert_resolver(identity.clone());
    config.alpn_protocols = protocols();
    Arc::new(config)
}

struct Identity {
    cert: PathBuf,
    key: PathBuf,
    loaded: Mutex<Rotating<CertifiedKey>>,
}

impl Identity {
    fn current(&self) -> Result<Arc<CertifiedKey>, TlsError> {
        self.loaded.lock().get(|| {
            let chain = pem::read_certificates(&self.cert)?;
            let key = pem::read_key(&self.key)?;
            CertifiedKey::from_der(chain, key, &provider())
                .map_err(|cause| TlsError::BadPair(self.cert.clone(), cause))
        })
    }
}

impl ResolvesServerCert for Identity {
    fn resolve(&self, _: ClientHello<'_>) -> Option<Arc<CertifiedKey>> {
        self.current().ok()
    }
}

impl std::fmt::Debug for Identity {
    fn fmt(&self, formatter: &mut std::fmt::Formatter<'_>) -> std::fmt::Result {
        self.cert.fmt(formatter)
    }
}
