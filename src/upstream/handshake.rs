//! Finds a server's transport and era, and opens a channel in them.
//!
//! A link speaks its client's era where the server has both, so that only what must be bridged is.

use std::pin::pin;
use std::sync::{Arc, Weak};
use std::time::Duration;

use futures_util::future::{FusedFuture, FutureExt};
use tokio::time::timeout;

use super::Failure;
use super::channel::{Call, Channel};
use super::failure::Kind;
use super::inbox::Outcome;
use super::link::Link;
use super::site::{Known, Site};
use crate::exchange::Backchannel;
use crate::policy::{Target, Transport};
use crate::redact::Redact;
use crate::wire::{Builder, Era, IMPLEMENTATION, Json, Object, Version, error, meta};

/// How long `server/discover` has before `initialize` is tried beside it. Some older servers never
/// answer it.
const SILENCE: Duration = Duration::from_secs(2);

/// What a server says of itself.
#[derive(Debug, Clone)]
pub struct Hello {
    pub version: Version,
    pub capabilities: Object,
    pub info: Option<Json>,
    pub instructions: Option<String>,
}

impl Hello {
    fn of(version: Version, result: Object) -> Self {
        let result = Object::of(result.json().detached())
            .unwrap_or_default()
            .redact()
            .into_inner();
        let in_meta = result
            .get("_meta")
            .and_then(|meta| meta.get(meta::SERVER_INFO));
        Self {
            version,
            capabilities: result.object("capabilities").unwrap_or_default(),
            info: in_meta
                .or(result.get("serverInfo"))
                .filter(|info| info.string("name").and(info.string("version")).is_some()),
            instructions: result.str("instructions").map(String::from),
        }
    }

    /// Whether the capability at this path is declared.
    pub fn offers(&self, path: &[&str]) -> bool {
        let found = path
            .iter()
            .try_fold(self.capabilities.json().clone(), |within, key| {
                within.get(key)
            });
        found.is_some_and(|value| value.is_object() || value.as_bool() == Some(true))
    }
}

pub struct Handshake<'a> {
    pub site: &'a Arc<Site>,
    pub link: &'a Weak<Link>,
    pub capabilities: &'a Object,
}

impl Handshake<'_> {
    pub async fn open(&self, wanted: Era) -> Result<(Channel, Hello), Failure> {
        let forced = match self.site.connection.target {
            Target::Url { transport, .. } => transport,
            Target::Command { .. } => Some(Transport::Http),
        };
        let first = forced.or(self.site.known.lock().transport);
        let opened = match self.over(first.unwrap_or(Transport::Http), wanted).await {
            Err(failure) if first.is_none() && failure.kind == Kind::Rejected => {
                self.over(Transport::Sse, wanted).await.map_err(|_| failure)
            }
            opened => opened,
        };
        // The server may have been replaced by one that speaks differently.
        opened.inspect_err(|_| *self.site.known.lock() = Known::default())
    }

    async fn over(&self, transport: Transport, wanted: Era) -> Result<(Channel, Hello), Failure> {
        let connect = || Channel::open(self.site, self.link, transport);
        let mut channel = connect().await?;
        let first = self.site.era_for(wanted);
        let hello = match first {
            _ if self.site.forced_version().is_some() => self.greet(&channel, first).await?,
            _ => match self.probe(&channel, first).await {
                Probe::Greeted(hello) => hello,
                Probe::Unreachable(failure) => return Err(failure),
                Probe::Again(era) => {
                    // A child may have exited over the question, or settled on the wrong era.
                    if self.site.is_child() {
                        channel = connect().await?;
                    }
                    self.greet(&channel, era).await?
                }
            },
        };
        let mut known = self.site.known.lock();
        known.transport = Some(transport);
        if hello.version.era() != first {
            known.only_era = Some(hello.version.era());
        }
        Ok((channel, hello))
    }

    async fn probe(&self, channel: &Channel, era: Era) -> Probe {
        let other = if era == Era::Modern {
            Era::Legacy
        } else {
            Era::Modern
        };
        let mut greeting = pin!(self.greet(channel, era).fuse());
        let mut outcome = match era {
            Era::Legacy => Some(greeting.as_mut().await),
            Era::Modern => timeout(SILENCE, greeting.as_mut()).await.ok(),
        };
        match outcome.take() {
            Some(Ok(hello)) => return Probe::Greeted(hello),
            Some(Err(failure))
                if matches!(failure.kind, Kind::NotActed | Kind::Unauthorised)
                    && !self.site.is_child() =>
            {
                return Probe::Unreachable(failure);
            }
            _ => {}
        }
        let mut fallback = pin!(self.greet(channel, other));
        let fallback = loop {
            tokio::select! {
                biased;
                // It was only slow to start, and has now been greeted in both eras.
                late = greeting.as_mut(), if !greeting.is_terminated() => if late.is_ok() {
                    return Probe::Again(era);
                },
                fallback = &mut fallback => break fallback,
            }
        };
        match fallback {
            Ok(hello) => Probe::Greeted(hello),
            Err(_) if self.site.is_child() => Probe::Again(other),
            Err(failure) => Probe::Unreachable(failure),
        }
    }

    async fn greet(&self, channel: &Channel, era: Era) -> Result<Hello, Failure> {
        match era {
            Era::Legacy => self.initialize(channel).await,
            Era::Modern => self.discover(channel).await,
        }
    }

    async fn discover(&self, channel: &Channel) -> Result<Hello, Failure> {
        let ours = |versions: Option<Json>| {
            versions.is_some_and(|all| {
                all.elements()
                    .any(|one| one.as_str().as_deref() == Some(Version::MODERN.as_str()))
            })
        };
        let discover = || self.request(channel, Era::Modern, "server/discover", Object::default());
        let reply = match discover().await? {
            Err(error) if ours(error.get("data").and_then(|data| data.get("supported"))) => {
                discover().await?
            }
            reply => reply,
        };
        match reply.map_err(|error| refused("server/discover", &error))? {
            result if ours(result.get("supportedVersions")) => {
                Ok(Hello::of(Version::MODERN, result))
            }
            _ => Err(Failure::new(
                Kind::Rejected,
                format_args!("it does not speak version {}", Version::MODERN),
            )),
        }
    }

    async fn initialize(&self, channel: &Channel) -> Result<Hello, Failure> {
        let offer = self.site.forced_version().unwrap_or(Version::LATEST_LEGACY);
        let params = Builder::new()
            .value("protocolVersion", offer.as_str())
            .json("capabilities", self.capabilities.json())
            .json("clientInfo", &IMPLEMENTATION);
        let reply = self
            .request(channel, Era::Legacy, "initialize", params.object())
            .await?;
        let result = reply.map_err(|error| refused("initialize", &error))?;
        let named = result
            .str("protocolVersion")
            .unwrap_or_default()
            .into_owned();
        let version = match Version::parse(&named) {
            Some(version) if version.era() == Era::Legacy => version,
            Some(_) => {
                return Err(Failure::new(
                    Kind::Rejected,
                    format_args!("it speaks only version {named}"),
                ));
            }
            // The drafts before the first release differ in nothing that matters here.
            None if named.starts_with("2024-") => Version::V2024_11_05,
            None => {
                return Err(Failure::unknown(format_args!(
                    "it speaks an unknown protocol version, {named:.40?}"
                )));
            }
        };
        if let Some(http) = channel.transport.as_streamable() {
            http.initialized(version);
        }
        channel
            .notify(
                Era::Legacy,
                "notifications/initialized",
                &Json::EMPTY_OBJECT,
            )
            .await?;
        Ok(Hello::of(version, result))
    }

    async fn request(&self, channel: &Channel, era: Era, method: &str, params: Object) -> Outcome {
        let back = &Backchannel::unheard();
        let call = Call {
            method,
            params: &params,
            capabilities: self.capabilities,
            headers: &[],
            back,
            for_agent: false,
        };
        channel.request(era, call).await
    }
}

enum Probe {
    Greeted(Hello),
    Unreachable(Failure),
    /// Greet it afresh, in this era.
    Again(Era),
}

pub fn refused(method: &str, error: &Object) -> Failure {
    Failure::new(
        Kind::Rejected,
        format_args!("it refused {method}: {}", error::message(error)),
    )
}
