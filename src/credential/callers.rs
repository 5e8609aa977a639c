//! The JWTs that callers have proved themselves with, for token exchange. They stay in memory.

use std::collections::HashMap;
use std::sync::atomic::{AtomicBool, Ordering::Relaxed};
use std::sync::{Arc, LazyLock};
use std::time::{Instant, SystemTime};

use parking_lot::Mutex;

use super::source::Whose;
use super::{Problem, Value};
use crate::policy::Caller;

struct Presented {
    token: Value,
    expires: SystemTime,
    seen: Instant,
}

static WANTED: AtomicBool = AtomicBool::new(false);
static TOKENS: LazyLock<Mutex<HashMap<Arc<Caller>, Presented>>> = LazyLock::new(Mutex::default);

/// No token is kept until a policy has a use for one.
pub(super) fn keep_tokens() {
    WANTED.store(true, Relaxed);
}

/// Takes note of a JWT that has just been verified as this caller's.
pub fn presented(caller: &Arc<Caller>, token: &[u8], expires: Option<SystemTime>) {
    let Some(expires) = expires.filter(|_| WANTED.load(Relaxed)) else {
        return;
    };
    let mut tokens = TOKENS.lock();
    if tokens
        .get(caller)
        .is_some_and(|known| known.expires >= expires)
    {
        return;
    }
    if tokens.len() == tokens.capacity() {
        let now = SystemTime::now();
        tokens.retain(|_, known| known.expires > now);
    }
    let (token, seen) = (
        Value::plain(&String::from_utf8_lossy(token)),
        Instant::now(),
    );
    tokens.insert(
        caller.clone(),
        Presented {
            token,
            expires,
            seen,
        },
    );
}

pub(super) fn token(whose: &Whose) -> Result<Value, Problem> {
    let (tokens, now) = (TOKENS.lock(), SystemTime::now());
    let is_valid = |known: &&Presented| known.expires > now;
    let known = match whose {
        Whose::Nobody => None,
        Whose::Lister => tokens
            .values()
            .filter(is_valid)
            .max_by_key(|known| known.seen),
        Whose::Caller(caller) => tokens.get(caller).filter(is_valid),
    };
    known
        .map(|known| known.token.clone())
        .ok_or(Problem::NoCallerToken)
}
