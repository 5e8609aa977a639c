//! An issuer's signing keys, kept up to date as they rotate.

use std::sync::Arc;
use std::time::Duration;

use arc_swap::ArcSwapOption;
use jsonwebtoken::jwk::{Jwk, PublicKeyUse};
use jsonwebtoken::{AlgorithmFamily, DecodingKey, Header};
use tokio::sync::Mutex;
use tokio::time::{Instant, sleep_until};

use super::Refusal;
use super::issuer::{Published, Source};

/// How long a withdrawn key may go unnoticed.
const FRESH: Duration = Duration::from_secs(300);
/// How long the last keys serve while the issuer is down, and how often it is tried meanwhile.
const GRACE: Duration = Duration::from_secs(3600);
const RETRY: Duration = Duration::from_secs(30);
/// Anyone can name an unknown key, so readings are spaced.
const SPACING: Duration = Duration::from_secs(1);

pub(super) struct Keys {
    pub source: Source,
    current: ArcSwapOption<KeySet>,
    readings: Mutex<Readings>,
}

#[derive(Default)]
struct Readings {
    last_started: Option<Instant>,
    /// When the last reading that finished began, and whether it succeeded.
    last_finished: Option<(Instant, bool)>,
}

#[derive(Clone)]
pub(super) struct KeySet {
    pub issuer: String,
    keys: Vec<(Jwk, DecodingKey)>,
    read_at: Instant,
    fresh_until: Instant,
}

impl Keys {
    pub fn new(source: Source) -> Self {
        Self {
            source,
            current: ArcSwapOption::empty(),
            readings: Mutex::default(),
        }
    }

    /// The keys by which to judge a token, read again if they are old or none fits it.
    pub async fn for_token(&self, header: &Header) -> Result<Arc<KeySet>, Refusal> {
        let fitting = || {
            let keys = self.current.load_full();
            keys.filter(|keys| keys.is_fresh() && keys.candidates(header).next().is_some())
        };
        if let Some(keys) = fitting() {
            return Ok(keys);
        }
        let asked = Instant::now();
        let mut readings = self.readings.lock().await;
        if let Some(keys) = fitting() {
            return Ok(keys);
        }
        let succeeded = match readings.last_finished {
            Some((started, succeeded)) if started > asked => succeeded,
            _ => self.read(&mut readings).await,
        };
        let keys = if succeeded {
            self.current.load_full()
        } else {
            fitting()
        };
        keys.ok_or(Refusal::KeysUnavailable)
    }

    async fn read(&self, readings: &mut Readings) -> bool {
        if let Some(last) = readings.last_started {
            sleep_until(last + SPACING).await;
        }
        let started = Instant::now();
        readings.last_started = Some(started);
        let outcome = self.source.read().await;
        readings.last_finished = Some((started, outcome.is_ok()));
        match outcome {
            Ok(published) => {
                self.current.store(Some(Arc::new(KeySet::new(published))));
                true
            }
            Err(cause) => {
                tracing::warn!("cannot read the keys that sign callers' tokens: {cause}");
                let last = self.current.load_full();
                self.current
                    .store(last.map(|last| Arc::new(last.prolonged())));
                false
            }
        }
    }
}

impl KeySet {
    /// RFC 7517 §5: keys that are not understood are skipped. A shared secret in a published set
    /// would let anyone sign, so those are skipped too.
    fn new(Published { issuer, keys }: Published) -> Self {
        let keys = keys.into_iter().filter_map(|key| {
            let jwk: Jwk = serde_json::from_value(key).ok()?;
            let key = DecodingKey::from_jwk(&jwk).ok()?;
            let signs = matches!(
                jwk.common.public_key_use,
                None | Some(PublicKeyUse::Signature)
            );
            (signs && key.family() != AlgorithmFamily::Hmac).then_some((jwk, key))
        });
        let now = Instant::now();
        Self {
            issuer,
            keys: keys.collect(),
            read_at: now,
            fresh_until: now + FRESH,
        }
    }

    fn prolonged(&self) -> Self {
        let fresh_until =
            (Instant::now() + RETRY).clamp(self.read_at + FRESH, self.read_at + GRACE);
        Self {
            fresh_until,
            ..self.clone()
        }
    }

    pub fn is_fresh(&self) -> bool {
        Instant::now() < self.fresh_until
    }

    /// The keys that could have signed a token with this header.
    pub fn candidates(&self, header: &Header) -> impl Iterator<Item = &DecodingKey> {
        let fitting = self.keys.iter().filter(|(Jwk { common, .. }, key)| {
            key.family() == header.alg.family()
                && common
                    .key_algorithm
                    .is_none_or(|only| only == header.alg.into())
                && (header.kid.is_none() || header.kid == common.key_id)
        });
        fitting.map(|(_, key)| key)
    }
}
