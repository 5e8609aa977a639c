//! Signs the short JWTs by which a client proves that it holds a key.

use std::time::{SystemTime, UNIX_EPOCH};

use aws_lc_rs::rand::SystemRandom;
use aws_lc_rs::signature::{
    ECDSA_P256_SHA256_FIXED_SIGNING, EcdsaKeyPair, RSA_PKCS1_SHA256, RsaKeyPair,
};
use base64::Engine;
use base64::engine::general_purpose::URL_SAFE_NO_PAD;
use rustls::pki_types::PrivateKeyDer;
use rustls::pki_types::pem::PemObject;
use serde_json::{Value, json};

use super::{Problem, Secret};
use crate::policy::Credential;
use crate::redact;

/// Issuers refuse a JWT from their future, and their clocks drift.
const BACKDATED: u64 = 60;
const LIFETIME: u64 = 240;

/// RS256 or ES256, as the key allows. It adds `iat` and `exp` to the claims.
pub(super) async fn sign(
    key: &Credential,
    key_id: Option<&str>,
    mut claims: Value,
) -> Result<String, Problem> {
    let pem = Secret::new(key).get().await?;
    let der =
        PrivateKeyDer::from_pem_slice(pem.expose().as_bytes()).map_err(|_| Problem::BadKey)?;
    let der = der.secret_der();
    let now = SystemTime::now()
        .duration_since(UNIX_EPOCH)
        .unwrap_or_default()
        .as_secs();
    claims["iat"] = now.saturating_sub(BACKDATED).into();
    claims["exp"] = (now + LIFETIME).into();
    let message = |algorithm: &str| {
        let mut header = json!({"alg": algorithm, "typ": "JWT"});
        if let Some(id) = key_id {
            header["kid"] = id.into();
        }
        [&header, &claims]
            .map(|part| URL_SAFE_NO_PAD.encode(part.to_string()))
            .join(".")
    };
    let random = &SystemRandom::new();
    let (message, signature) = match RsaKeyPair::from_pkcs8(der)
        .or_else(|_| RsaKeyPair::from_der(der))
    {
        Ok(pair) => {
            let (message, mut signature) = (message("RS256"), vec![0; pair.public_modulus_len()]);
            let signed = pair.sign(
                &RSA_PKCS1_SHA256,
                random,
                message.as_bytes(),
                &mut signature,
            );
            (message, signed.map(|()| signature))
        }
        Err(_) => {
            let pair = EcdsaKeyPair::from_private_key_der(&ECDSA_P256_SHA256_FIXED_SIGNING, der);
            let message = message("ES256");
            let signed = pair
                .map_err(|_| Problem::BadKey)?
                .sign(random, message.as_bytes());
            (message, signed.map(|signature| signature.as_ref().to_vec()))
        }
    };
    let signature = URL_SAFE_NO_PAD.encode(signature.map_err(|_| Problem::BadKey)?);
    redact::learn(&format!("{}.signature", key.name), &signature);
    Ok(format!("{message}.{signature}"))
}
