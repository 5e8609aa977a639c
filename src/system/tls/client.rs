//! The TLS configuration for connections to one server.

use std::sync::Arc;

use parking_lot::Mutex;
use rustls::ClientConfig;
use rustls_platform_verifier::Verifier;

use super::pem::{self, Rotating};
use super::{TlsError, protocols, provider};
use crate::policy::ClientTls;

pub(in crate::system) struct ClientConfigs {
    files: ClientTls,
    config: Mutex<Rotating<ClientConfig>>,
}

impl ClientConfigs {
    pub fn new(files: &ClientTls) -> Self {
        let identity = files.identity.iter().flat_map(|(cert, key)| [cert, key]);
        let paths = files.ca.iter().chain(identity).cloned().collect();
        Self {
            files: files.clone(),
            config: Mutex::new(Rotating::new(paths)),
        }
    }

    /// Blocks while it reads files.
    pub fn current(&self) -> Result<Arc<ClientConfig>, TlsError> {
        self.config.lock().get(|| build(&self.files))
    }
}

fn build(files: &ClientTls) -> Result<ClientConfig, TlsError> {
    let builder = ClientConfig::builder_with_provider(provider())
        .with_safe_default_protocol_versions()
        .expect("the provider supports the default versions");
    let builder = match &files.ca {
        Some(ca) => builder.with_root_certificates(pem::roots(pem::read_certificates(ca)?)?),
        None => {
            let verifier = system_verifier()?;
            // "Dangerous" is rustls's word for any verifier but its own.
            (builder.dangerous()).with_custom_certificate_verifier(verifier)
        }
    };
    let mut config = match &files.identity {
        Some((cert, key)) => builder
            .with_client_auth_cert(pem::read_certificates(cert)?, pem::read_key(key)?)
            .map_err(|cause| TlsError::BadPair(cert.clone(), cause))?,
        None => builder.with_no_client_auth(),
    };
    config.alpn_protocols = protocols();
    Ok(config)
}

/// The system's roots are loaded once, by the first connection that needs them.
fn system_verifier() -> Result<Arc<Verifier>, TlsError> {
    static LOADED: Mutex<Option<Arc<Verifier>>> = Mutex::new(None);
    let mut loaded = LOADED.lock();
    if let Some(verifier) = &*loaded {
        return Ok(verifier.clone());
    }
    let verifier = Verifier::new(provider());
    let verifier = Arc::new(verifier.map_err(TlsError::NoSystemRoots)?);
    Ok(loaded.insert(verifier).clone())
}
