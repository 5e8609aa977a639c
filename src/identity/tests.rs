//! The passage of time, on a paused clock. `tests/integration/callers.rs` covers the rest.

use std::net::Ipv4Addr;
use std::path::PathBuf;
use std::time::Duration;

use aws_lc_rs::signature::{Ed25519KeyPair, KeyPair};
use base64::Engine;
use base64::engine::general_purpose::URL_SAFE_NO_PAD;
use serde_json::json;
use tokio::time::{Instant, advance};

use super::*;

const MINUTE: Duration = Duration::from_secs(60);

struct Issuer {
    _folder: tempfile::TempDir,
    jwks: PathBuf,
}

impl Issuer {
    fn new() -> Self {
        let folder = tempfile::tempdir().unwrap();
        let issuer = Self {
            jwks: folder.path().join("keys.json"),
            _folder: folder,
        };
        issuer.publish(1);
        issuer
    }

    fn publish(&self, id: u8) {
        let x = URL_SAFE_NO_PAD.encode(key(id).public_key());
        let set =
            json!({"keys": [{"kty": "OKP", "crv": "Ed25519", "kid": id.to_string(), "x": x}]});
        std::fs::write(&self.jwks, set.to_string()).unwrap();
    }

    fn identifier(&self, workspace: &str, previous: Option<&Identifier>) -> Identifier {
        let oidc = json!({"issuer": "https://issuer.test", "audience": "postern", "jwks_file": self.jwks, "map": [{"workspace": workspace}]});
        let callers = serde_json::from_value(json!({"oidc": [oidc]})).unwrap();
        Identifier::new(&callers, Flags::default(), previous).unwrap()
    }
}

fn key(id: u8) -> Ed25519KeyPair {
    Ed25519KeyPair::from_seed_unchecked(&[id; 32]).unwrap()
}

async fn ask(identifier: &Identifier, id: u8) -> Result<Arc<Caller>, Refusal> {
    let header = json!({"alg": "EdDSA", "kid": id.to_string()});
    let claims =
        json!({"iss": "https://issuer.test", "aud": "postern", "sub": "ada", "exp": u32::MAX});
    let signed = [header, claims]
        .map(|part| URL_SAFE_NO_PAD.encode(part.to_string()))
        .join(".");
    let signature = URL_SAFE_NO_PAD.encode(key(id).sign(signed.as_bytes()));
    let headers = HeaderMap::from_iter([(
        AUTHORIZATION,
        format!("Bearer {signed}.{signature}").parse().unwrap(),
    )]);
    let peer = Peer {
        address: Ipv4Addr::LOCALHOST.into(),
        certificates: Vec::new(),
    };
    Ok(identifier.identify(&peer, &headers).await?.caller)
}

#[tokio::test(start_paused = true)]
async fn a_token_is_verified_once_until_its_key_is_withdrawn() {
    let issuer = Issuer::new();
    let identifier = issuer.identifier("a", None);
    let first = ask(&identifier, 1).await.unwrap();
    issuer.publish(2);
    advance(4 * MINUTE).await;
    assert!(Arc::ptr_eq(&first, &ask(&identifier, 1).await.unwrap()));
    advance(2 * MINUTE).await;
    assert!(matches!(ask(&identifier, 1).await, Err(Refusal::Token(_))));
}

#[tokio::test(start_paused = true)]
async fn the_last_keys_serve_for_an_hour_of_outage() {
    let issuer = Issuer::new();
    let identifier = issuer.identifier("a", None);
    ask(&identifier, 1).await.unwrap();
    std::fs::remove_file(&issuer.jwks).unwrap();
    advance(59 * MINUTE).await;
    ask(&identifier, 1).await.unwrap();
    assert_eq!(ask(&identifier, 2).await, Err(Refusal::KeysUnavailable));
    advance(2 * MINUTE).await;
    assert_eq!(ask(&identifier, 1).await, Err(Refusal::KeysUnavailable));
    issuer.publish(1);
    ask(&identifier, 1).await.unwrap();
}

#[tokio::test(start_paused = true)]
async fn a_crowd_with_unknown_keys_shares_its_readings() {
    let issuer = Issuer::new();
    let identifier = issuer.identifier("a", None);
    ask(&identifier, 1).await.unwrap();
    let start = Instant::now();
    let crowd = futures_util::future::join_all((2..50).map(|id| ask(&identifier, id))).await;
    assert!(crowd.iter().all(Result::is_err));
    assert_eq!(start.elapsed().as_secs(), 1);
}

#[tokio::test(start_paused = true)]
async fn a_reload_keeps_the_keys_and_applies_the_new_map() {
    let issuer = Issuer::new();
    let before = issuer.identifier("a", None);
    ask(&before, 1).await.unwrap();
    std::fs::remove_file(&issuer.jwks).unwrap();
    let after = issuer.identifier("b", Some(&before));
    assert_eq!(
        ask(&after, 1).await.unwrap().workspace.as_deref(),
        Some("b")
    );
}

#[tokio::test]
async fn only_loopback_is_local() {
    let identifier = Identifier::new(&Callers::default(), Flags::default(), None).unwrap();
    for (address, local) in [
        ("127.0.0.1", true),
        ("::ffff:127.0.0.1", true),
        ("::1", true),
        ("192.0.2.1", false),
    ] {
        let peer = Peer {
            address: address.parse().unwrap(),
            certificates: Vec::new(),
        };
        assert_eq!(
            identifier.identify(&peer, &HeaderMap::new()).await.is_ok(),
            local,
            "{address}"
        );
    }
}
