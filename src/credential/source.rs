//! The one interface to every source: [`Want::issue`].

use std::os::unix::ffi::OsStringExt;
use std::sync::Arc;
use std::time::Duration;

use serde::{Deserialize, Serialize};
use url::Url;

use super::kept::Slot;
use super::lease::{Lease, Revocation};
use super::record::{Happened, Occasion};
use super::value::LONGEST;
use super::{CredentialError, Problem, Value, github, oauth, vault};
use crate::ledger::Time;
use crate::policy::{Caller, Credential, CredentialSource};
use crate::system::{file, process};
use crate::wire::Json;

const COMMAND_TIMEOUT: Duration = Duration::from_secs(30);

/// The server and the caller that a token is for. It is given to no other.
#[derive(Clone, Default, PartialEq, Eq, Hash)]
pub(super) struct Binding {
    pub server: Option<String>,
    pub url: Option<Url>,
    pub whose: Whose,
}

#[derive(Clone, Default, PartialEq, Eq, Hash)]
pub(super) enum Whose {
    #[default]
    Nobody,
    /// Postern, reading the server's catalog.
    Lister,
    Caller(Arc<Caller>),
}

#[derive(Clone, Copy)]
pub(super) struct Want<'a> {
    pub definition: &'a Credential,
    pub binding: &'a Binding,
    pub occasion: &'a Occasion,
    /// Set for one action: its arguments. Such a value is neither shared nor kept.
    pub action: Option<&'a Json>,
    /// A value that the server has turned down.
    pub rejected: Option<&'a Value>,
}

/// What a source gives.
#[derive(Default)]
pub(super) struct Minted {
    pub text: Vec<u8>,
    /// In place of `text`, for a secret that has several parts.
    pub fields: Option<serde_json::Value>,
    pub life: Option<Life>,
    /// For a value that can change without notice.
    pub keep_for: Option<Duration>,
    pub revocation: Option<Revocation>,
    pub narrowed_to: Option<String>,
    /// Whether it was found in the ledger, and so is on record already.
    pub was_kept: bool,
}

impl Minted {
    pub fn new(text: impl Into<Vec<u8>>) -> Self {
        Self {
            text: text.into(),
            ..Self::default()
        }
    }
}

#[derive(Clone, Copy, Serialize, Deserialize)]
pub(super) struct Life {
    /// When its successor is fetched, while it still serves.
    pub renew: Time,
    /// When it is too near its end to be sent.
    pub retire: Time,
    pub expires: Time,
}

impl Life {
    pub fn of(lifetime: Duration) -> Self {
        let expires = Time::now() + lifetime;
        Self {
            renew: expires - (lifetime / 4).min(Duration::from_secs(300)),
            retire: expires - (lifetime / 10).min(Duration::from_secs(30)),
            expires,
        }
    }
}

pub(super) struct Issued {
    pub value: Value,
    pub life: Option<Life>,
    pub keep_for: Option<Duration>,
    pub lease: Lease,
}

/// The value of a variable or a file, which takes no waiting. `None` for any other source.
pub(super) fn at_hand(definition: &Credential) -> Option<Result<Value, CredentialError>> {
    let value = read(&definition.source)?.and_then(|raw| Value::admit(definition, &raw));
    Some(value.map_err(|problem| CredentialError::new(&definition.name, problem)))
}

fn read(source: &CredentialSource) -> Option<Result<Vec<u8>, Problem>> {
    Some(match source {
        CredentialSource::Env(name) => std::env::var_os(name)
            .map(OsStringExt::into_vec)
            .ok_or_else(|| Problem::Unset(name.clone())),
        CredentialSource::File(path) => file::read_small(path, LONGEST)
            .map_err(|cause| Problem::Unreadable(path.display().to_string(), cause)),
        _ => return None,
    })
}

impl Want<'_> {
    /// Gets a value, teaches it to the redactor and records that it was issued.
    pub async fn issue(self) -> Result<Issued, Problem> {
        let definition = self.definition;
        let minted = self.mint().await?;
        let lease = Lease::new(minted.revocation, definition, self.occasion);
        let value = match (&minted.fields, &definition.source) {
            (Some(fields), CredentialSource::Vault(it)) => {
                vault::fill(definition, it.template.as_deref(), fields)?
            }
            _ => Value::admit(definition, &minted.text)?,
        };
        if !minted.was_kept {
            let issued = Happened::Issued {
                expires: minted.life.map(|life| life.expires),
                narrowed_to: minted.narrowed_to.as_deref(),
            };
            self.occasion.record(definition, issued);
        }
        Ok(Issued {
            value,
            life: minted.life,
            keep_for: minted.keep_for,
            lease,
        })
    }

    /// Goes through the ledger for what all processes can share, so that only one of them asks.
    async fn mint(self) -> Result<Minted, Problem> {
        let Some(slot) = Slot::of(self.definition, self.binding)
            .filter(|slot| self.action.is_none() || slot.is_sign_in)
        else {
            return self.ask_source(&mut None).await;
        };
        let kept = slot.read().await?;
        if let Some(minted) = kept.fresh(self.rejected) {
            return Ok(minted);
        }
        if slot.is_sign_in && kept.session.is_none() {
            return self.ask_source(&mut None).await;
        }
        let (lock, mut kept) = slot.lock().await?;
        if let Some(minted) = kept.fresh(self.rejected) {
            lock.release(None).await?;
            return Ok(minted);
        }
        let minted = self.ask_source(&mut kept.session).await;
        if let Ok(minted) = &minted {
            kept.keep(minted);
        }
        let changed = matches!(minted, Ok(_) | Err(Problem::SignIn { .. }));
        lock.release(changed.then(|| kept.to_bytes()).as_deref())
            .await?;
        // A sign-in that cannot be refreshed serves to its end.
        minted.or_else(|problem| kept.usable(self.rejected).ok_or(problem))
    }

    async fn ask_source(self, session: &mut Option<oauth::Session>) -> Result<Minted, Problem> {
        match &self.definition.source {
            CredentialSource::Command { argv, cwd, ttl } => {
                let (program, args) = argv
                    .split_first()
                    .map_or(("", &argv[..]), |it| (it.0, it.1));
                let printed = process::run(program, args, cwd, COMMAND_TIMEOUT, LONGEST).await;
                Ok(Minted {
                    keep_for: Some(*ttl),
                    ..Minted::new(
                        printed.map_err(|cause| Problem::Command(program.to_owned(), cause))?,
                    )
                })
            }
            CredentialSource::Oauth(settings) => oauth::refresh(self, settings, session).await,
            CredentialSource::Token(request) => oauth::request_token(self, request).await,
            CredentialSource::GithubApp(app) => github::mint(app, self.action).await,
            CredentialSource::Vault(vault) => vault::mint(self.definition, vault).await,
            local => read(local).unwrap_or(Err(Problem::Empty)).map(Minted::new),
        }
    }
}
