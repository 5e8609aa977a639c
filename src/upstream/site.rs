//! What all the links to one server have in common.

use std::sync::atomic::{AtomicBool, AtomicU64, Ordering::Relaxed};
use std::sync::{Arc, Weak};

use parking_lot::Mutex;
use tokio::sync::{Notify, watch};

use super::link::Link;
use crate::credential::Settings;
use crate::policy::{ClientTls, Connection, Target, Transport};
use crate::system::http::Client;
use crate::wire::{Era, Version};

/// How a server reaches the layer above it.
pub struct Hooks {
    /// Rung when its health, its catalog or one of its lists changes.
    pub changed: watch::Sender<()>,
    /// Whether today's policy names this method among the server's extra ones.
    pub allows_method: Box<dyn Fn(&str) -> bool + Send + Sync>,
}

impl Default for Hooks {
    fn default() -> Self {
        Self {
            changed: watch::Sender::default(),
            allows_method: Box::new(|_| false),
        }
    }
}

/// What probing has shown, so that later links need not probe.
#[derive(Default, Clone, Copy)]
pub struct Known {
    /// Set once the server has turned down the other era.
    pub only_era: Option<Era>,
    pub transport: Option<Transport>,
}

pub struct Site {
    pub name: String,
    pub connection: Connection,
    /// The headers, or the child's environment.
    pub settings: Arc<Settings>,
    pub client: Client,
    pub hooks: Hooks,
    pub known: Mutex<Known>,
    /// Set when the server has left the policy, after which no link opens.
    pub ended: AtomicBool,
    /// Asks for the tools to be listed again, through the link that heard of a change if one did.
    pub relist: Notify,
    pub announcer: Mutex<Weak<Link>>,
    pub prompt_changes: AtomicU64,
    pub resource_changes: AtomicU64,
}

impl Site {
    pub fn new(name: &str, connection: &Connection, hooks: Hooks) -> Self {
        let tls = match &connection.target {
            Target::Command { .. } => &ClientTls::default(),
            Target::Url { tls, .. } => tls,
        };
        Self {
            name: name.to_owned(),
            connection: connection.clone(),
            settings: Arc::new(Settings::of_server(name, &connection.target)),
            client: Client::new(tls),
            hooks,
            known: Mutex::default(),
            ended: AtomicBool::new(false),
            relist: Notify::new(),
            announcer: Mutex::default(),
            prompt_changes: AtomicU64::new(0),
            resource_changes: AtomicU64::new(0),
        }
    }

    pub fn is_child(&self) -> bool {
        matches!(self.connection.target, Target::Command { .. })
    }

    pub fn forced_version(&self) -> Option<Version> {
        Version::parse(self.connection.protocol.as_deref()?)
    }

    /// The era that a link speaks for a client of era `wanted`, as far as is known.
    pub fn era_for(&self, wanted: Era) -> Era {
        let forced = self.forced_version().map(Version::era);
        forced.or(self.known.lock().only_era).unwrap_or(wanted)
    }

    /// Takes note of a `list_changed`. Returns whether `method` was one.
    pub fn list_changed(&self, method: &str, link: &Weak<Link>) -> bool {
        let counter = match method {
            "notifications/tools/list_changed" => {
                *self.announcer.lock() = link.clone();
                self.relist.notify_one();
                return true;
            }
            "notifications/prompts/list_changed" => &self.prompt_changes,
            "notifications/resources/list_changed" => &self.resource_changes,
            _ => return false,
        };
        counter.fetch_add(1, Relaxed);
        self.hooks.changed.send_replace(());
        true
    }
}
