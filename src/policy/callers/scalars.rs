//! Strings that are checked as they are read, so that an error points at its line.

use schemars::JsonSchema;
use serde::Deserialize;
use url::{Host, Url};

/// A URL from which keys can be taken: https, or http on loopback.
#[derive(Debug, Clone, PartialEq, Eq, Deserialize, JsonSchema)]
#[serde(try_from = "String")]
#[schemars(with = "String")]
pub struct TrustedUrl {
    written: String,
    parsed: Url,
}

impl TrustedUrl {
    /// Issuers are compared as text, and parsing would add a final slash.
    pub fn as_written(&self) -> &str {
        &self.written
    }

    pub fn url(&self) -> &Url {
        &self.parsed
    }
}

impl TryFrom<String> for TrustedUrl {
    type Error = String;

    fn try_from(written: String) -> Result<Self, String> {
        let parsed = Url::parse(&written).map_err(|cause| format!("not a URL: {cause}"))?;
        let on_loopback = match parsed.host() {
            Some(Host::Domain(name)) => name == "localhost",
            Some(Host::Ipv4(address)) => address.is_loopback(),
            Some(Host::Ipv6(address)) => address.is_loopback(),
            None => false,
        };
        if parsed.scheme() != "https" && !(parsed.scheme() == "http" && on_loopback) {
            return Err("the URL must be https, or http on loopback".into());
        }
        if parsed.fragment().is_some() || parsed.authority().contains('@') {
            return Err("the URL must have no fragment and no user".into());
        }
        Ok(Self { written, parsed })
    }
}

#[derive(Debug, Clone, Copy, PartialEq, Eq, Hash, Deserialize, JsonSchema)]
#[serde(try_from = "String")]
#[schemars(with = "String")]
pub struct Sha256(pub [u8; 32]);

impl Sha256 {
    pub fn of(bytes: &[u8]) -> Self {
        let mut digest = [0; 32];
        digest
            .copy_from_slice(aws_lc_rs::digest::digest(&aws_lc_rs::digest::SHA256, bytes).as_ref());
        Self(digest)
    }
}

impl TryFrom<String> for Sha256 {
    type Error = &'static str;

    fn try_from(text: String) -> Result<Self, Self::Error> {
        let digest = hex::FromHex::from_hex(text).map(Self).map_err(|_| {
            "expected the token's SHA-256 digest as 64 hex digits; `postern caller-token` makes one"
        })?;
        // What `printf %s "$TOKEN" | sha256sum` prints when the variable is not set.
        if digest == Self::of(b"") {
            return Err("this is the digest of an empty token");
        }
        Ok(digest)
    }
}
