//! Telling an MCP client where to sign in: RFC 9728 metadata, and the challenge that points to it.

use http::HeaderValue;
use serde_json::json;

use super::{Identifier, Refusal};
use crate::policy::callers::Oidc;

/// A resource's metadata is at this path followed by the resource's own.
pub const METADATA_PATH: &str = "/.well-known/oauth-protected-resource";

impl Identifier {
    /// The JSON document for a request to `path`, if that is a metadata path and there is an issuer.
    pub fn metadata(&self, origin: &str, path: &str) -> Option<String> {
        let path = path.strip_prefix(METADATA_PATH)?;
        if self.callers.oidc.is_empty() || !(path.is_empty() || path.starts_with('/')) {
            return None;
        }
        let asked = format!("{}{path}", self.public_origin(origin));
        // A client asks for a token for `resource`, so it must be an audience where one covers the URL.
        let covering = self
            .callers
            .oidc
            .iter()
            .map(|oidc| &oidc.audience)
            .find(|audience| {
                let rest = asked.strip_prefix(audience.trim_end_matches('/'));
                rest.is_some_and(|rest| rest.is_empty() || rest.starts_with('/'))
            });
        let issuers = self
            .callers
            .oidc
            .iter()
            .map(|oidc| oidc.issuer.as_written());
        let mut document = json!({
            "resource": covering.unwrap_or(&asked),
            "resource_name": "Postern",
            "authorization_servers": issuers.collect::<Vec<_>>(),
            "bearer_methods_supported": ["header"],
        });
        if let Some(scopes) = self.scopes() {
            document["scopes_supported"] = scopes.into();
        }
        Some(document.to_string())
    }

    /// The `WWW-Authenticate` header (RFC 6750 §3) for a refused request to `path`.
    pub fn challenge(&self, refusal: &Refusal, origin: &str, path: &str) -> Option<HeaderValue> {
        let usual = self.scopes().map(|scopes| scopes.join(" "));
        let (error, scope) = match refusal {
            Refusal::Unmapped(_) | Refusal::KeysUnavailable => return None,
            Refusal::NoProof | Refusal::NoScheme | Refusal::Certificate(_) => (None, usual),
            Refusal::SeveralTokens => (Some("invalid_request"), usual),
            Refusal::Token(_) | Refusal::Claim(_) | Refusal::Expired => {
                (Some("invalid_token"), usual)
            }
            Refusal::Scope(needed) => (Some("insufficient_scope"), Some(needed.clone())),
        };
        let metadata = (!self.callers.oidc.is_empty())
            .then(|| format!("{}{METADATA_PATH}{path}", self.public_origin(origin)));
        let mut challenge = r#"Bearer realm="postern""#.to_owned();
        for (key, value) in [
            ("error", error),
            ("scope", scope.as_deref()),
            ("resource_metadata", metadata.as_deref()),
        ] {
            if let Some(value) = value {
                let value = value.replace('\\', "%5C").replace('"', "%22");
                challenge += &format!(r#", {key}="{value}""#);
            }
        }
        challenge.try_into().ok()
    }

    /// Behind something that ends TLS, only an audience shows that this host is reached by https.
    fn public_origin(&self, origin: &str) -> String {
        let secure = origin.replacen("http://", "https://", 1);
        let at_secure = |oidc: &Oidc| {
            url::Url::parse(&oidc.audience)
                .is_ok_and(|url| url.origin().ascii_serialization() == secure)
        };
        if self.callers.oidc.iter().any(at_secure) {
            secure
        } else {
            origin.to_owned()
        }
    }

    /// Clients sign in at the first issuer listed.
    fn scopes(&self) -> Option<&[String]> {
        Some(self.callers.oidc.first()?.scopes.as_slice()).filter(|scopes| !scopes.is_empty())
    }
}
