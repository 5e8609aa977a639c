//! A handle on one credential's current value.

use std::sync::{Arc, Weak};
use std::time::Duration;

use futures_util::FutureExt;
use futures_util::future::{BoxFuture, Shared};
use parking_lot::Mutex;
use secrecy::{ExposeSecret, SecretString};
use tokio::time::Instant;

use super::source::{self, Fetched};
use super::{CredentialError, Problem};
use crate::policy::{Credential, CredentialSource};

/// A file is simply read again, which notices every way of replacing it. This spares a busy proxy
/// from doing so for each call.
const FILE_TTL: Duration = Duration::from_millis(5);

/// A secret's value. `Debug` does not show it.
#[derive(Debug, Clone)]
pub struct Value(Arc<SecretString>);

impl Value {
    pub(super) fn new(text: &str) -> Self {
        Self(Arc::new(text.into()))
    }

    pub fn expose(&self) -> &str {
        self.0.expose_secret()
    }
}

impl PartialEq for Value {
    fn eq(&self, other: &Self) -> bool {
        Arc::ptr_eq(&self.0, &other.0) || self.expose() == other.expose()
    }
}

impl Eq for Value {}

/// Handles made from equal definitions share one value and one refresh.
#[derive(Clone)]
pub struct Secret(Arc<Inner>);

struct Inner {
    definition: Credential,
    state: Mutex<State>,
}

enum State {
    Unknown,
    Running(Shared<BoxFuture<'static, Fetched>>),
    Known { value: Value, since: Instant },
}

impl Secret {
    pub fn new(definition: &Credential) -> Self {
        static LIVE: Mutex<Vec<Weak<Inner>>> = Mutex::new(Vec::new());
        let mut live = LIVE.lock();
        live.retain(|it| it.strong_count() > 0);
        let same = (live.iter().filter_map(Weak::upgrade)).find(|it| it.definition == *definition);
        Self(same.unwrap_or_else(|| {
            let inner = Arc::new(Inner {
                definition: definition.clone(),
                state: Mutex::new(State::Unknown),
            });
            live.push(Arc::downgrade(&inner));
            inner
        }))
    }

    pub fn name(&self) -> &str {
        &self.0.definition.name
    }

    pub async fn get(&self) -> Result<Value, CredentialError> {
        let definition = &self.0.definition;
        let running = {
            let mut state = self.0.state.lock();
            match (&*state, &definition.source) {
                (State::Known { value, since }, _) if self.is_fresh(*since) => {
                    return Ok(value.clone());
                }
                (State::Running(running), _) => running.clone(),
                (_, CredentialSource::Env(variable)) => {
                    return state.settle(source::from_env(definition, variable));
                }
                (_, CredentialSource::File(path)) => {
                    return state.settle(source::from_file(definition, path));
                }
                (_, CredentialSource::Command { argv, cwd, .. }) => {
                    let (inner, argv, cwd) = (self.0.clone(), argv.clone(), cwd.clone());
                    // A task, so that a caller who gives up does not kill a refresh half-way.
                    let task = tokio::spawn(async move {
                        let fetched = source::from_command(&inner.definition, &argv, &cwd).await;
                        inner.state.lock().settle(fetched)
                    });
                    let interrupted = CredentialError::new(self.name(), Problem::Interrupted);
                    let running = task.map(|it| it.unwrap_or(Err(interrupted)));
                    let running = running.boxed().shared();
                    *state = State::Running(running.clone());
                    running
                }
            }
        };
        running.await
    }

    /// Forgets the value, as after a 401. A refresh that is under way goes on.
    pub fn invalidate(&self) {
        let mut state = self.0.state.lock();
        if matches!(*state, State::Known { .. }) {
            *state = State::Unknown;
        }
    }

    fn is_fresh(&self, since: Instant) -> bool {
        match self.0.definition.source {
            CredentialSource::Env(_) => true,
            CredentialSource::File(_) => since.elapsed() < FILE_TTL,
            CredentialSource::Command { ttl, .. } => since.elapsed() < ttl,
        }
    }
}

impl State {
    fn settle(&mut self, fetched: Fetched) -> Fetched {
        *self = match fetched.clone() {
            Ok(value) => Self::Known {
                value,
                since: Instant::now(),
            },
            Err(_) => Self::Unknown,
        };
        fetched
    }
}
