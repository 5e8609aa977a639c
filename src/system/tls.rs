//! TLS on Postern's listeners and towards servers, from PEM files that may rotate.

mod acceptor;
mod client;
mod pem;

use std::path::PathBuf;
use std::sync::Arc;

use rustls::crypto::{CryptoProvider, aws_lc_rs};

pub use acceptor::{Accepted, Acceptor};
pub(super) use client::ClientConfigs;
pub use pem::read_certificates;
pub use rustls::pki_types::CertificateDer;

#[derive(Debug, thiserror::Error)]
pub enum TlsError {
    #[error("cannot read {0}: {1}")]
    Unreadable(PathBuf, std::io::Error),
    /// The parser's own message is left out, since it can quote a line of a key.
    #[error("{0} holds no {1} in PEM form")]
    NotPem(PathBuf, &'static str),
    #[error("the certificate {0} and its key cannot be used together: {1}")]
    BadPair(PathBuf, rustls::Error),
    #[error("a CA certificate cannot be used: {0}")]
    BadAuthority(String),
    #[error("cannot load the system's CA certificates: {0}")]
    NoSystemRoots(rustls::Error),
}

fn provider() -> Arc<CryptoProvider> {
    Arc::new(aws_lc_rs::default_provider())
}

fn protocols() -> Vec<Vec<u8>> {
    vec![b"h2".into(), b"http/1.1".into()]
}
