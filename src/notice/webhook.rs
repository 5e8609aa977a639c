//! A message for any receiver of Standard Webhooks (standardwebhooks.com).

use std::time::{SystemTime, UNIX_EPOCH};

use aws_lc_rs::hmac;
use base64::Engine;
use base64::engine::general_purpose::STANDARD;
use serde::Serialize;

use super::message::{Item, Message};
use crate::ledger::Time;
use crate::wire::Json;

#[derive(Debug, thiserror::Error)]
#[error("its secret must be `whsec_` and then 24 to 64 random bytes in base64")]
pub(super) struct BadSecret;

#[derive(Serialize)]
struct Payload<'a> {
    r#type: &'static str,
    timestamp: Option<Time>,
    data: Data<'a>,
}

#[derive(Serialize)]
struct Data<'a> {
    notices: &'a [Item],
}

pub(super) fn payload(message: &Message) -> Json {
    let notices = &message.notices;
    Json::of(&Payload {
        r#type: "postern.notices",
        timestamp: notices.first().map(|item| item.time),
        data: Data { notices },
    })
}

/// The headers of one attempt.
pub(super) fn sign(
    id: &str,
    body: &[u8],
    secret: &str,
) -> Result<[(&'static str, String); 3], BadSecret> {
    let key = STANDARD.decode(secret.strip_prefix("whsec_").unwrap_or(secret));
    let key = key.ok().filter(|key| (24..=64).contains(&key.len()));
    let key = hmac::Key::new(hmac::HMAC_SHA256, &key.ok_or(BadSecret)?);
    let now = SystemTime::now().duration_since(UNIX_EPOCH);
    let timestamp = now.unwrap_or_default().as_secs().to_string();
    let signed = [id.as_bytes(), timestamp.as_bytes(), body].join(&b'.');
    let signature = STANDARD.encode(hmac::sign(&key, &signed));
    Ok([
        ("webhook-id", id.to_owned()),
        ("webhook-timestamp", timestamp),
        ("webhook-signature", format!("v1,{signature}")),
    ])
}
