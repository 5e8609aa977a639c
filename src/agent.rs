//! The agent-facing edge: Postern as a server.
//!
//! `http` and `stdio` move frames. `protocol` speaks each era, and hands the gate requests that
//! belong to neither.

mod duplex;
pub mod http;
mod protocol;
mod session;
pub mod stdio;

use std::sync::Arc;

use arc_swap::ArcSwap;
use tokio::sync::watch;

use crate::gate::Gate;
use crate::identity::Identifier;

pub struct Edge {
    gate: Arc<Gate>,
    identifier: ArcSwap<Identifier>,
    /// Rung when the identifier is replaced, so that open streams prove their caller again.
    reidentify: watch::Sender<()>,
    sessions: session::Sessions,
    rounds: protocol::Rounds,
    tasks: protocol::Tasks,
}

impl Edge {
    pub fn new(gate: Arc<Gate>, identifier: Identifier) -> Arc<Self> {
        Arc::new(Self {
            gate,
            identifier: ArcSwap::from_pointee(identifier),
            reidentify: watch::Sender::default(),
            sessions: session::Sessions::default(),
            rounds: protocol::Rounds::default(),
            tasks: protocol::Tasks::default(),
        })
    }

    pub fn gate(&self) -> &Arc<Gate> {
        &self.gate
    }

    /// Gives up on the calls that wait for a client's follow-up. For the start of a shutdown.
    pub fn abandon_rounds(&self) {
        self.rounds.abandon_all();
    }

    pub fn identifier(&self) -> Arc<Identifier> {
        self.identifier.load_full()
    }

    pub fn set_identifier(&self, identifier: Identifier) {
        self.identifier.store(Arc::new(identifier));
        self.reidentify.send_replace(());
    }
}
