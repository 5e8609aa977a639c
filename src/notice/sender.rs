//! One attempt to hand a message to its destination.

use std::fmt::Display;
use std::time::{Duration, SystemTime};

use bytes::Bytes;
use http::header::{CONTENT_TYPE, RETRY_AFTER, USER_AGENT};
use http::{HeaderMap, HeaderValue, Response};

use super::message::Message;
use super::prose::{NOTICES_IN_A_MESSAGE, Prose};
use super::{desktop, slack, teams, webhook};
use crate::credential::Secret;
use crate::policy::ClientTls;
use crate::policy::callers::TrustedUrl;
use crate::policy::notify::{Destination, Value};
use crate::system::http::Client;

/// A mistaken header must not silence a channel for good.
const LONGEST_RETRY_AFTER: Duration = Duration::from_secs(3600);

pub(super) enum Sender {
    Desktop,
    Slack(Hook),
    Teams(Hook),
    Webhook(Hook, Source),
}

pub(super) struct Hook {
    url: Source,
    client: Client,
}

/// A value's text, and the secret that follows it.
pub(super) struct Source(String, Option<Secret>);

/// It never holds the URL.
pub(super) struct Failure {
    pub cause: String,
    pub retry_after: Duration,
    /// Whether another message might be taken where this one was not.
    pub blames_message: bool,
}

impl Sender {
    pub fn new(destination: &Destination) -> Self {
        let hook = |url| Hook {
            url: Source::new(url),
            client: Client::new(&ClientTls::default()),
        };
        match destination {
            Destination::Desktop => Self::Desktop,
            Destination::Slack(url) => Self::Slack(hook(url)),
            Destination::Teams(url) => Self::Teams(hook(url)),
            Destination::Webhook { url, secret } => Self::Webhook(hook(url), Source::new(secret)),
        }
    }

    /// How many notices go into one message.
    pub fn capacity(&self, with_arguments: bool) -> u32 {
        match self {
            // It shows a few and counts the rest.
            Self::Desktop => 200,
            _ if with_arguments => NOTICES_IN_A_MESSAGE / 2,
            _ => NOTICES_IN_A_MESSAGE,
        }
    }

    pub async fn send(&self, message: &Message) -> Result<(), Failure> {
        let prose = || Prose::of(message);
        match self {
            Self::Desktop => {
                desktop::raise(&prose()).await;
                Ok(())
            }
            Self::Slack(hook) => hook.post(slack::payload(&prose()).to_string(), &[]).await,
            Self::Teams(hook) => hook.post(teams::payload(&prose()).to_string(), &[]).await,
            Self::Webhook(hook, secret) => {
                let body = webhook::payload(message).as_text().to_owned();
                let signed = webhook::sign(&message.id, body.as_bytes(), &secret.get().await?);
                hook.post(body, &signed.map_err(Failure::new)?).await
            }
        }
    }
}

impl Hook {
    async fn post(&self, body: String, more: &[(&'static str, String)]) -> Result<(), Failure> {
        let url = TrustedUrl::try_from(self.url.get().await?).map_err(Failure::new)?;
        let agent = concat!("postern/", env!("CARGO_PKG_VERSION"));
        let mut headers = HeaderMap::from_iter([
            (CONTENT_TYPE, HeaderValue::from_static("application/json")),
            (USER_AGENT, HeaderValue::from_static(agent)),
        ]);
        for (name, value) in more {
            headers.insert(*name, value.parse().map_err(Failure::new)?);
        }
        let answer = self.client.post(url.url().as_str(), headers, body.into());
        match answer.await.map_err(Failure::new)? {
            answer if answer.status().is_success() => Ok(()),
            answer => Err(Failure::of(&answer)),
        }
    }
}

impl Source {
    fn new(value: &Value) -> Self {
        Self(
            value.text.clone(),
            value.credential.as_ref().map(Secret::new),
        )
    }

    async fn get(&self) -> Result<String, Failure> {
        Ok(match &self.1 {
            Some(secret) => self.0.clone() + secret.get().await.map_err(Failure::new)?.expose(),
            None => self.0.clone(),
        })
    }
}

impl Failure {
    pub fn new(cause: impl Display) -> Self {
        Self {
            cause: cause.to_string(),
            retry_after: Duration::ZERO,
            blames_message: false,
        }
    }

    fn of(answer: &Response<Bytes>) -> Self {
        // Slack names the fault in a word, such as `no_service`. Other bodies may quote the URL.
        let is_a_word = |body: &&str| {
            (1..64).contains(&body.len()) && body.chars().all(|c| matches!(c, 'a'..='z' | '_'))
        };
        let word = str::from_utf8(answer.body()).ok().filter(is_a_word);
        let word = word.map_or(String::new(), |word| format!(" ({word})"));
        let asked = retry_after(answer.headers()).unwrap_or_default();
        Self {
            cause: format!("the answer was {}{word}", answer.status()),
            retry_after: asked.min(LONGEST_RETRY_AFTER),
            blames_message: matches!(answer.status().as_u16(), 400 | 413 | 422),
        }
    }
}

/// Seconds, or a date (RFC 9110, 10.2.3).
fn retry_after(headers: &HeaderMap) -> Option<Duration> {
    let text = headers.get(RETRY_AFTER)?.to_str().ok()?;
    text.parse().ok().map(Duration::from_secs).or_else(|| {
        let date = SystemTime::from(chrono::DateTime::parse_from_rfc2822(text).ok()?);
        date.duration_since(SystemTime::now()).ok()
    })
}
