//! Where a held call's execution meets the requests that wait for it in this process.

use std::collections::{HashMap, HashSet};
use std::sync::atomic::{AtomicU32, Ordering::Relaxed};
use std::sync::{Arc, Weak};

use parking_lot::Mutex;
use tokio::sync::Notify;

use super::{Gate, Visit};
use crate::exchange::PROGRESS;
use crate::upstream::{Link, Ready};
use crate::wire::{Json, Object};

#[derive(Default)]
pub struct Desks {
    attendees: Mutex<HashMap<String, Vec<Arc<Attendee>>>>,
    arrival: Notify,
    /// The link that each proposal came by, since its server may hold state for it.
    links: Mutex<HashMap<String, Weak<Link>>>,
    /// The server-side states whose end is being watched for.
    watched: Mutex<HashSet<String>>,
}

pub struct Attendee {
    pub visit: Visit,
    /// How many progress notifications Postern has sent it.
    ticks: AtomicU32,
}

/// One request's place at a desk.
pub struct Attendance<'a> {
    desks: &'a Desks,
    proposal: String,
    attendee: Arc<Attendee>,
}

impl Desks {
    pub fn attend(&self, proposal: &str, visit: &Visit) -> Attendance<'_> {
        let attendee = Arc::new(Attendee {
            visit: visit.clone(),
            ticks: AtomicU32::new(0),
        });
        self.attendees
            .lock()
            .entry(proposal.to_owned())
            .or_default()
            .push(attendee.clone());
        self.arrival.notify_waiters();
        Attendance {
            desks: self,
            proposal: proposal.to_owned(),
            attendee,
        }
    }

    /// Those who still wait, newest first.
    pub fn attendees(&self, proposal: &str) -> Vec<Arc<Attendee>> {
        let attendees = self.attendees.lock();
        let all = attendees.get(proposal).into_iter().flatten().rev();
        all.filter(|attendee| !attendee.visit.back.is_deserted())
            .cloned()
            .collect()
    }

    /// Somebody to put a question to, as soon as there is one.
    pub async fn next_attendee(&self, proposal: &str) -> Arc<Attendee> {
        loop {
            let arrival = self.arrival.notified();
            match self.attendees(proposal).into_iter().next() {
                Some(attendee) => return attendee,
                None => arrival.await,
            }
        }
    }

    pub fn remember_link(&self, proposal: &str, link: &Arc<Link>) {
        let mut links = self.links.lock();
        if links.len().is_power_of_two() {
            links.retain(|_, link| link.strong_count() > 0);
        }
        links.insert(proposal.to_owned(), Arc::downgrade(link));
    }

    pub fn link(&self, proposal: &str) -> Option<Arc<Link>> {
        self.links
            .lock()
            .get(proposal)?
            .upgrade()
            .filter(|link| !link.has_ended())
    }

    pub fn forget_link(&self, proposal: &str) {
        self.links.lock().remove(proposal);
    }
}

impl Attendee {
    pub async fn relay(&self, method: &str, mut params: Object) {
        // Progress must only rise, so the server's starts where Postern's own left off.
        let ticks = f64::from(self.ticks.load(Relaxed));
        for key in ["progress", "total"]
            .into_iter()
            .filter(|_| method == PROGRESS && ticks > 0.0)
        {
            if let Some(value) = params.get(key).and_then(|value| value.as_f64()) {
                params = params.with(key, &Json::of(&(value + ticks)));
            }
        }
        self.visit.back.notify(method, params).await;
    }
}

impl Attendance<'_> {
    /// The value for Postern's next progress notification.
    pub fn tick(&self) -> u32 {
        self.attendee.ticks.fetch_add(1, Relaxed)
    }
}

impl Drop for Attendance<'_> {
    fn drop(&mut self) {
        let mut attendees = self.desks.attendees.lock();
        if let Some(desk) = attendees.get_mut(&self.proposal) {
            desk.retain(|other| !Arc::ptr_eq(other, &self.attendee));
            if desk.is_empty() {
                attendees.remove(&self.proposal);
            }
        }
    }
}

impl Gate {
    /// Names the state behind a stateful server's link, and withdraws its proposals when it ends.
    pub(super) fn bind_to(self: &Arc<Self>, ready: &Ready) -> String {
        let (state, ended) = ready.state();
        if self.desks.watched.lock().insert(state.to_owned()) {
            let (gate, state) = (self.clone(), state.to_owned());
            self.spawn(async move {
                gate.draining.run_until_cancelled(ended.cancelled()).await;
                gate.desks.watched.lock().remove(&state);
                if let Err(error) = gate.ledger.end_link(&state).await {
                    tracing::error!(
                        "cannot withdraw the proposals of a link that has ended: {error}"
                    );
                }
            });
        }
        state.to_owned()
    }
}
