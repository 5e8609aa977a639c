//! The running servers, each with its live listing and its pins.

use std::collections::HashMap;
use std::sync::Arc;
use std::sync::atomic::{AtomicBool, Ordering::Relaxed};
use std::time::Duration;

use arc_swap::ArcSwap;
use parking_lot::Mutex;
use tokio::sync::watch;

use crate::ledger::{self, Proxy};
use crate::policy::{Connection, Listing, Pins, Policy};
use crate::redact::Redact;
use crate::upstream::{Catalog, Failure, Health, Hooks, Server};
use crate::wire::Json;

/// What a view is compiled from.
pub struct Stock {
    /// `None` for a listing that is only remembered, from before the server came up.
    pub catalog: Option<Arc<Catalog>>,
    pub listing: Listing,
    pub pins: Pins,
}

impl Stock {
    pub fn stored(pins: &ledger::Pins) -> Result<Self, ledger::Error> {
        Ok(Self {
            catalog: None,
            listing: serde_json::from_str(&pins.live)?,
            pins: serde_json::from_str(&pins.pinned)?,
        })
    }
}

pub struct Upstream {
    pub server: Server,
    name: String,
    ledger: Proxy,
    changed: watch::Sender<()>,
    /// Whether the last attempt to store its listing failed.
    unpinned: AtomicBool,
    stock: tokio::sync::Mutex<(Option<Arc<Stock>>, watch::Receiver<()>)>,
}

impl Upstream {
    /// The server's tools as far as they are known now. Its first listing becomes its pins.
    pub async fn stock(&self) -> Result<Option<Arc<Stock>>, Failure> {
        let (stock, pins_changed) = &mut *self.stock.lock().await;
        let Some(catalog) = self.server.health().catalog else {
            return Ok(stock.clone());
        };
        let same_catalog = stock
            .as_ref()
            .and_then(|stock| stock.catalog.as_ref())
            .is_some_and(|known| Arc::ptr_eq(known, &catalog));
        if !same_catalog || pins_changed.has_changed().unwrap_or(false) {
            pins_changed.mark_unchanged();
            let pinned = self.pin(catalog).await.map(Arc::new);
            *stock = pinned.as_ref().ok().cloned();
            if self.unpinned.swap(pinned.is_err(), Relaxed) != pinned.is_err() {
                self.changed.send_replace(());
            }
            pinned.map_err(Failure::not_acted)?;
        }
        Ok(stock.clone())
    }

    async fn pin(&self, catalog: Arc<Catalog>) -> Result<Stock, ledger::Error> {
        let listing = Listing {
            instructions: catalog.hello.instructions.clone(),
            tools: catalog.tools.clone(),
        };
        let pinned = self
            .ledger
            .pin(&self.name, &Json::of(&listing).to_string().redact())
            .await?;
        Ok(Stock {
            catalog: Some(catalog),
            listing,
            pins: serde_json::from_str(&pinned)?,
        })
    }
}

pub struct Upstreams {
    /// An environment can give a server a connection of its own, so a name alone is no key.
    running: Mutex<HashMap<(String, Connection), Arc<Upstream>>>,
    remembered: HashMap<String, Arc<Stock>>,
    ledger: Proxy,
    policy: Arc<ArcSwap<Policy>>,
    changed: watch::Sender<()>,
}

impl Upstreams {
    pub async fn new(
        ledger: &Proxy,
        policy: &Arc<ArcSwap<Policy>>,
        changed: &watch::Sender<()>,
    ) -> Result<Self, ledger::Error> {
        let stored = ledger.pins().await?;
        let remembered = stored
            .iter()
            .map(|pins| Ok((pins.server.clone(), Arc::new(Stock::stored(pins)?))));
        let remembered = remembered.collect::<Result<_, ledger::Error>>()?;
        Ok(Self {
            running: Mutex::default(),
            remembered,
            ledger: ledger.clone(),
            policy: policy.clone(),
            changed: changed.clone(),
        })
    }

    /// The server as callers of a profile reach it, started if need be.
    pub fn get(&self, policy: &Policy, name: &str, profile: Option<&str>) -> Option<Arc<Upstream>> {
        let connection = policy.connection(name, profile)?;
        let mut running = self.running.lock();
        let upstream = running
            .entry((name.to_owned(), connection.clone()))
            .or_insert_with(|| {
                let (policy, server) = (self.policy.clone(), name.to_owned());
                let allows_method = Box::new(move |method: &str| {
                    policy
                        .load()
                        .server(&server)
                        .is_some_and(|server| server.allows_method(method))
                });
                let hooks = Hooks {
                    changed: self.changed.clone(),
                    allows_method,
                };
                let stock = (self.remembered.get(name).cloned(), self.ledger.watch_pins()).into();
                Arc::new(Upstream {
                    server: Server::start(name, connection, hooks),
                    name: name.to_owned(),
                    changed: self.changed.clone(),
                    unpinned: AtomicBool::new(false),
                    ledger: self.ledger.clone(),
                    stock,
                })
            });
        Some(upstream.clone())
    }

    /// Ends the servers that a new policy has dropped, disabled or connected differently.
    pub fn retain(&self, policy: &Policy) {
        let dropped = |(name, connection): &(String, Connection)| {
            let server = policy.server(name).filter(|server| server.enabled);
            !server.is_some_and(|server| {
                server.connection == *connection
                    || server.environments.values().any(|own| own == connection)
            })
        };
        self.running
            .lock()
            .extract_if(|key, _| dropped(key))
            .for_each(|(_, upstream)| upstream.server.end());
    }

    /// Of a server with several connections, one that fails speaks first.
    pub fn health(&self, name: &str) -> Option<Health> {
        let running = self.running.lock();
        let own = running.values().filter(|upstream| upstream.name == name);
        own.map(|upstream| upstream.server.health())
            .max_by_key(|health| health.failure.is_some())
    }

    pub fn end_all(&self) {
        self.running
            .lock()
            .drain()
            .for_each(|(_, upstream)| upstream.server.end());
    }

    /// Pins each server as it comes up, and passes on an operator's acceptance of a change.
    pub async fn follow(&self) {
        let (mut changed, mut pins_changed) = (self.changed.subscribe(), self.ledger.watch_pins());
        loop {
            let running: Vec<_> = self.running.lock().values().cloned().collect();
            let mut failed = false;
            for upstream in running {
                if let Err(failure) = upstream.stock().await {
                    failed = true;
                    tracing::error!(server = upstream.name, "cannot pin its tools: {failure}");
                }
            }
            tokio::select! {
                _ = changed.changed() => {}
                () = tokio::time::sleep(Duration::from_secs(2)), if failed => {}
                Ok(()) = pins_changed.changed() => self.changed.send_replace(()),
            }
        }
    }
}
