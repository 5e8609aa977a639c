//! A caller's token, of the size that identity providers issue.

use std::time::{SystemTime, UNIX_EPOCH};

use aws_lc_rs::signature::{Ed25519KeyPair, KeyPair};
use base64::Engine;
use base64::engine::general_purpose::URL_SAFE_NO_PAD;
use serde_json::{Value, json};

use crate::Result;

pub const ISSUER: &str = "https://issuer.invalid";
pub const AUDIENCE: &str = "postern";

/// Returns a key set, and a token that its key signed.
pub fn issue() -> Result<(Value, String)> {
    let key = Ed25519KeyPair::generate()?;
    let now = SystemTime::now().duration_since(UNIX_EPOCH)?.as_secs();
    let teams = (0..25).map(|index| format!("platform-team-{index}"));
    let groups: Vec<_> = teams.chain(["engineering".into()]).collect();
    let header = json!({"alg": "EdDSA", "typ": "JWT", "kid": "bench"});
    let claims = json!({
        "iss": ISSUER, "aud": AUDIENCE, "sub": "agent", "iat": now, "exp": now + 86_400,
        "groups": groups,
    });
    let signed = [header, claims].map(|part| URL_SAFE_NO_PAD.encode(part.to_string()));
    let signed = signed.join(".");
    let signature = URL_SAFE_NO_PAD.encode(key.sign(signed.as_bytes()));
    let keys = json!({"keys": [{
        "kty": "OKP", "crv": "Ed25519", "alg": "EdDSA", "use": "sig", "kid": "bench",
        "x": URL_SAFE_NO_PAD.encode(key.public_key()),
    }]});
    Ok((keys, format!("{signed}.{signature}")))
}
