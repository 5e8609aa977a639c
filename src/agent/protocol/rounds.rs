//! Puts a server's questions to a newer client: the call is parked, the client is answered
//! `input_required`, and its follow-up picks the same call up again.
//!
//! `requestState` is only a ticket for the parked call. So a follow-up needs no second approval,
//! cannot change the arguments, and cannot be replayed.

use std::collections::HashMap;
use std::sync::Arc;
use std::time::Duration;

use parking_lot::Mutex;
use tokio_util::task::AbortOnDropHandle;

use super::Context;
use crate::exchange::{self, Exchange, Parting, Question};
use crate::gate::Endpoint;
use crate::policy::Caller;
use crate::wire::{Builder, Era, Json, Object, Reply, Version, error};

/// How long a person has to answer.
const PATIENCE: Duration = Duration::from_secs(30 * 60);
const MAX_PARKED_PER_CALLER: usize = 1000;

/// What a follow-up must repeat.
#[derive(Clone)]
pub struct Call {
    pub caller: Arc<Caller>,
    pub endpoint: Endpoint,
    pub method: String,
    params: Object,
}

impl Call {
    pub fn of(context: &Context, method: &str, params: &Object) -> Self {
        Self {
            caller: context.caller.clone(),
            endpoint: context.endpoint.clone(),
            method: method.to_owned(),
            params: params.clone(),
        }
    }

    fn is_repeated_by(&self, other: &Self) -> bool {
        let value = |call: &Self, key| {
            call.params
                .get(key)
                .filter(|value| !value.is_null())
                .unwrap_or(Json::EMPTY_OBJECT)
                .canonical()
        };
        (&self.caller, &self.endpoint, &self.method)
            == (&other.caller, &other.endpoint, &other.method)
            && ["name", "uri", "arguments"]
                .iter()
                .all(|key| value(self, key) == value(other, key))
    }
}

struct Parked {
    call: Call,
    exchange: Exchange,
    questions: Vec<Question>,
    _expiry: AbortOnDropHandle<()>,
}

#[derive(Default)]
pub struct Rounds(Arc<Mutex<HashMap<String, Parked>>>);

impl Rounds {
    /// Parks a call, and makes the result that asks its questions.
    pub fn park(&self, call: Call, exchange: Exchange, questions: Vec<Question>) -> Reply {
        let mut parked = self.0.lock();
        if parked.len() >= MAX_PARKED_PER_CALLER
            && parked
                .values()
                .filter(|other| other.call.caller == call.caller)
                .count()
                >= MAX_PARKED_PER_CALLER
        {
            exchange.backchannel().part(Parting::HungUp);
            return Err(error::new(
                error::REFUSED,
                format_args!(
                    "{MAX_PARKED_PER_CALLER} of this caller's calls already wait for input"
                ),
            ));
        }
        let ticket = exchange::token();
        let requests = questions.iter().fold(Builder::new(), |requests, question| {
            requests.extend(&question.requests)
        });
        let result = Builder::new()
            .value("resultType", "input_required")
            .json("inputRequests", &requests.finish())
            .value("requestState", &ticket);

        let (all, key) = (self.0.clone(), ticket.clone());
        let expiry = AbortOnDropHandle::new(tokio::spawn(async move {
            tokio::time::sleep(PATIENCE).await;
            all.lock()
                .remove(&key)
                .inspect(|parked| parked.exchange.backchannel().part(Parting::HungUp));
        }));
        parked.insert(
            ticket,
            Parked {
                call,
                exchange,
                questions,
                _expiry: expiry,
            },
        );
        Ok(result.object())
    }

    /// The parked call that a request follows up, if it is a follow-up.
    pub fn resume(
        &self,
        version: Version,
        call: &Call,
        params: &Object,
    ) -> Result<Option<Exchange>, Object> {
        let Some(ticket) = params
            .get("requestState")
            .filter(|ticket| version.era() == Era::Modern && !ticket.is_null())
        else {
            return Ok(None);
        };
        let ticket = ticket.as_str().unwrap_or_default();
        let mut parked = self.0.lock();
        let repeats = parked
            .get(&*ticket)
            .is_some_and(|parked| parked.call.is_repeated_by(call));
        let Some(Parked {
            exchange,
            questions,
            ..
        }) = repeats.then(|| parked.remove(&*ticket)).flatten()
        else {
            return Err(error::invalid_params(
                "`requestState` is unknown, used or expired, or belongs to another call",
            ));
        };
        let responses = params
            .get("inputResponses")
            .filter(Json::is_object)
            .unwrap_or(Json::EMPTY_OBJECT);
        for question in questions {
            let _ = question.reply.send(Ok(responses.clone()));
        }
        Ok(Some(exchange))
    }

    /// Gives up on every parked call, since no follow-up will come.
    pub fn abandon_all(&self) {
        self.0
            .lock()
            .drain()
            .for_each(|(_, parked)| parked.exchange.backchannel().part(Parting::HungUp));
    }
}
