//! An issuer that signs whatever a test asks, and publishes the documents that it is given.

use std::collections::HashMap;
use std::io::{BufRead, BufReader, Write};
use std::net::TcpListener;
use std::sync::Arc;

use aws_lc_rs::rand::SystemRandom;
use aws_lc_rs::signature::{ECDSA_P256_SHA256_FIXED_SIGNING, EcdsaKeyPair, KeyPair};
use base64::Engine;
use base64::engine::general_purpose::URL_SAFE_NO_PAD;
use jsonwebtoken::get_current_timestamp;
use parking_lot::Mutex;

use crate::harness::*;

pub const OPENID: &str = "/tenant/.well-known/openid-configuration";

pub struct Issuer {
    pub url: String,
    pub documents: Arc<Mutex<HashMap<String, Value>>>,
}

pub struct Key(&'static str, EcdsaKeyPair);

impl Issuer {
    pub fn new(key: &Key) -> Self {
        let listener = TcpListener::bind("127.0.0.1:0").unwrap();
        let url = format!("http://{}/tenant", listener.local_addr().unwrap());
        let metadata = json!({"issuer": url, "jwks_uri": format!("{url}/keys")});
        let documents = Arc::new(Mutex::new(HashMap::from([(OPENID.to_owned(), metadata)])));
        let served = documents.clone();
        std::thread::spawn(move || {
            for mut socket in listener.incoming().flatten() {
                let lines = BufReader::new(&socket).lines().map_while(Result::ok);
                let head: String = lines.take_while(|line| !line.is_empty()).collect();
                let found = head
                    .split(' ')
                    .nth(1)
                    .and_then(|path| served.lock().get(path).cloned());
                let (status, body) = found.map_or((404, json!({})), |body| (200, body));
                let _ = write!(
                    socket,
                    "HTTP/1.1 {status} \r\nConnection: close\r\n\r\n{body}"
                );
            }
        });
        let issuer = Self { url, documents };
        issuer.publish(json!([key.jwk()]));
        issuer
    }

    pub fn publish(&self, keys: Value) {
        self.documents
            .lock()
            .insert("/tenant/keys".into(), json!({"keys": keys}));
    }

    /// A `callers:` section that lists it, with `more` keys.
    pub fn section(&self, more: &str) -> String {
        format!(
            "callers:\n  oidc:\n    - {{issuer: \"{}\", audience: postern, {more}}}",
            self.url
        )
    }

    /// Valid claims with `changes`, where null removes one.
    pub fn claims(&self, changes: Value) -> Value {
        let mut claims = json!({"iss": self.url, "aud": "postern", "sub": "ada", "exp": get_current_timestamp() + 600});
        let members = claims.as_object_mut().unwrap();
        members.extend(changes.as_object().unwrap().clone());
        members.retain(|_, value| !value.is_null());
        claims
    }
}

impl Key {
    pub fn new(id: &'static str) -> Self {
        Self(
            id,
            EcdsaKeyPair::generate(&ECDSA_P256_SHA256_FIXED_SIGNING).unwrap(),
        )
    }

    pub fn jwk(&self) -> Value {
        let (x, y) = self.1.public_key().as_ref()[1..].split_at(32);
        json!({"kty": "EC", "crv": "P-256", "kid": self.0, "x": encode(x), "y": encode(y)})
    }

    pub fn sign(&self, claims: &Value) -> String {
        let sign = |text: &[u8]| {
            self.1
                .sign(&SystemRandom::new(), text)
                .unwrap()
                .as_ref()
                .to_vec()
        };
        token(&json!({"alg": "ES256", "kid": self.0}), claims, sign)
    }
}

pub fn token(header: &Value, claims: &Value, sign: impl Fn(&[u8]) -> Vec<u8>) -> String {
    let signed = [header, claims]
        .map(|part| encode(part.to_string()))
        .join(".");
    format!("{signed}.{}", encode(sign(signed.as_bytes())))
}

pub fn encode(bytes: impl AsRef<[u8]>) -> String {
    URL_SAFE_NO_PAD.encode(bytes)
}
