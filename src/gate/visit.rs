//! Who is asking, and where.

use std::sync::Arc;

use parking_lot::Mutex;

use crate::exchange::Backchannel;
use crate::policy::Caller;
use crate::upstream::{Audience, List, Owner};
use crate::wire::{Object, Version};

#[derive(Debug, Clone, PartialEq, Eq, Hash)]
pub enum Endpoint {
    /// Every server as one, under prefixed names.
    All,
    One(Arc<str>),
}

/// One request's context.
#[derive(Clone)]
pub struct Visit {
    pub caller: Arc<Caller>,
    pub endpoint: Endpoint,
    pub version: Version,
    pub seat: Option<Arc<Seat>>,
    pub back: Backchannel,
}

impl Visit {
    pub(super) fn owner<'a>(&'a self, run: &'a Arc<str>) -> Owner<'a> {
        Owner {
            caller: &self.caller,
            run,
            era: self.version.era(),
            capabilities: &self.back.wishes().capabilities,
            session: self.seat.as_ref().map(|seat| &seat.audience),
        }
    }
}

/// What lasts from one request of a client to the next.
pub struct Seat {
    pub audience: Arc<Audience>,
    /// A mark of each list as the client last knew it.
    known: Mutex<[Option<u64>; List::ANNOUNCED.len()]>,
}

impl Seat {
    pub fn new(capabilities: &Object) -> Arc<Self> {
        let capabilities = Object::of(capabilities.json().detached()).unwrap_or_default();
        Arc::new(Self {
            audience: Audience::new(capabilities),
            known: Mutex::default(),
        })
    }

    /// Notes that the client now knows a list by this mark, and returns the one that it knew.
    pub(super) fn learn(&self, list: List, mark: u64) -> Option<u64> {
        let index = List::ANNOUNCED
            .iter()
            .position(|announced| announced.capability() == list.capability())?;
        self.known.lock()[index].replace(mark)
    }

    pub(super) fn knows_nothing(&self) -> bool {
        self.known.lock().iter().all(Option::is_none)
    }
}
