//! Why a request has no caller.

use http::StatusCode;

use crate::policy::callers::Unmapped;

/// The text is for whoever sent the request, so it holds nothing of the token or of the issuer.
#[derive(Debug, Clone, PartialEq, Eq, thiserror::Error)]
pub enum Refusal {
    #[error("the request has no bearer token or other proof of who is asking")]
    NoProof,
    #[error("the Authorization header must be `Bearer`, a space, and then the token")]
    NoScheme,
    #[error("the request has several Authorization headers")]
    SeveralTokens,
    #[error("the token {0}")]
    Token(&'static str),
    #[error("the token has no usable `{0}` claim")]
    Claim(String),
    #[error("the client certificate is not trusted: {0}")]
    Certificate(String),
    #[error("the token or certificate has expired")]
    Expired,
    /// Holds all that are needed, since a client signs in again with just these.
    #[error("the token needs the scopes: {0}")]
    Scope(String),
    #[error(transparent)]
    Unmapped(#[from] Unmapped),
    #[error("the keys of the token's issuer cannot be read; Postern's log says why")]
    KeysUnavailable,
}

impl Refusal {
    pub fn status(&self) -> StatusCode {
        match self {
            Self::SeveralTokens => StatusCode::BAD_REQUEST,
            Self::NoProof
            | Self::NoScheme
            | Self::Token(_)
            | Self::Claim(_)
            | Self::Certificate(_)
            | Self::Expired => StatusCode::UNAUTHORIZED,
            Self::Scope(_) | Self::Unmapped(_) => StatusCode::FORBIDDEN,
            Self::KeysUnavailable => StatusCode::SERVICE_UNAVAILABLE,
        }
    }
}
