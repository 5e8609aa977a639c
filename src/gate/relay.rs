//! Requests other than tool calls: resources, prompts, completions and a server's extra methods.

use std::sync::Arc;

use serde_json::json;

use super::menu::{Menu, Section};
use super::note::Note;
use super::{Gate, Seat, Visit, results};
use crate::exchange::{self, Answer};
use crate::ledger::{Kind, Run};
use crate::policy::{Mode, Risk};
use crate::telemetry::Span;
use crate::upstream::{List, Permit};
use crate::wire::{Json, Object, Reply, error};

const MAX_SUBSCRIPTIONS: usize = 1000;

/// A server that may be sent a request, and the request as that server would get it.
type Candidate<'a> = (&'a Section, Permit);

impl Gate {
    pub async fn relay(&self, visit: &Visit, method: &str, mut params: Object) -> Answer {
        let lists = [List::Prompts, List::Resources, List::Templates];
        if let Some(list) = lists.into_iter().find(|list| list.method() == method) {
            return exchange::answer(self.list_other(visit, list, &params).await);
        }
        let span = Span::server(method, &mut params);
        let mut note = Note::new(
            Kind::Request,
            visit,
            method.to_owned(),
            params.json().clone(),
        );
        let answer = exchange::answer(self.forward(visit, method, &params, &mut note).await);
        self.record(&note, &answer);
        note.trace(span, visit, &answer);
        answer
    }

    async fn forward(
        &self,
        visit: &Visit,
        method: &str,
        params: &Object,
        note: &mut Note<'_>,
    ) -> Reply {
        let (run, menu) = self.admit(visit, params, note).await?;
        // Nothing is known of what an extra method does.
        let risk = if matches!(
            method,
            "resources/read" | "prompts/get" | "completion/complete"
        ) {
            Risk::Read
        } else {
            Risk::Write
        };
        let mut reply = Err(unknown(&menu, method, params));
        for (section, permit) in self.candidates(visit, &run, &menu, method, params).await {
            self.pass(visit, &run, section, risk, note)?;
            let ready = section
                .upstream
                .server
                .link(visit.owner(&run.id().into()))
                .ready()
                .await;
            let ready = ready.map_err(|failure| note.failed(&section.settings.name, &failure))?;
            reply = self
                .send(visit, &run, section, ready, permit, risk, note)
                .await;
            let not_here = matches!(
                reply.as_ref().err().and_then(error::code),
                Some(error::RESOURCE_NOT_FOUND | error::INVALID_PARAMS)
            );
            if !not_here || risk != Risk::Read {
                break;
            }
        }
        reply
    }

    /// Subscribes `seat` to a resource.
    pub async fn subscribe(&self, visit: &Visit, seat: &Seat, uri: &str) -> Answer {
        const METHOD: &str = "resources/subscribe";
        let params = Object::from(json!({"uri": uri}));
        let mut note = Note::new(
            Kind::Request,
            visit,
            METHOD.to_owned(),
            params.json().clone(),
        );
        let subscribing = async {
            let (run, menu) = self.admit(visit, &params, &mut note).await?;
            if seat.audience.subscription_count() >= MAX_SUBSCRIPTIONS {
                return Err(error::new(
                    error::REFUSED,
                    format_args!("A client can have {MAX_SUBSCRIPTIONS} subscriptions at most"),
                ));
            }
            let owner = self
                .candidates(visit, &run, &menu, METHOD, &params)
                .await
                .into_iter()
                .next();
            let (section, permit) = owner.ok_or_else(|| unknown(&menu, METHOD, &params))?;
            self.pass(visit, &run, section, Risk::Read, &mut note)?;
            let link = section.upstream.server.link(visit.owner(&run.id().into()));
            let subscription = link
                .subscribe(permit)
                .await
                .map_err(|failure| note.failed(&section.settings.name, &failure))??;

            let (policy, caller, server) = (
                self.policy.clone(),
                visit.caller.clone(),
                section.settings.name.clone(),
            );
            let still_allowed = move |uri: &str| {
                let scope = crate::policy::Scope::of(&caller, &run.state());
                policy
                    .load()
                    .reach(&server, &scope)
                    .is_ok_and(|(server, _)| server.allows_resource(uri))
            };
            seat.audience.join(&link);
            seat.audience
                .subscribe(subscription, Box::new(still_allowed));
            Ok(Object::default())
        };
        let answer = exchange::answer(subscribing.await);
        self.record(&note, &answer);
        answer
    }

    /// Passes a client's notification to the servers that have it among their extra methods.
    pub async fn notify(&self, visit: &Visit, method: String, params: Object) {
        let mut note = Note::new(Kind::Request, visit, method.clone(), params.json().clone());
        let notifying = async {
            let (run, menu) = self.admit(visit, &params, &mut note).await?;
            for (section, permit) in self.candidates(visit, &run, &menu, &method, &params).await {
                self.pass(visit, &run, section, Risk::Write, &mut note)?;
                self.record_intent(&note)
                    .await
                    .map_err(results::no_record)?;
                let link = section.upstream.server.link(visit.owner(&run.id().into()));
                let sent = async { link.ready().await?.notify(permit).await }.await;
                sent.map_err(|failure| note.failed(&section.settings.name, &failure))?;
            }
            Ok(Object::default())
        };
        let answer = exchange::answer(notifying.await);
        self.record(&note, &answer);
    }

    async fn admit(
        &self,
        visit: &Visit,
        params: &Object,
        note: &mut Note<'_>,
    ) -> Result<(Arc<Run>, Arc<Menu>), Object> {
        self.ledger.can_record().map_err(results::no_record)?;
        let place = note.place.insert(self.enter(visit).await?).clone();
        if note.carries_secret(params.json()) {
            note.settle(Mode::Deny, "it carries a secret that Postern manages");
            return Err(error::new(
                error::REFUSED,
                "The request carries a secret that Postern manages",
            ));
        }
        note.settle(Mode::Deny, "no server's lists allow it");
        Ok(place)
    }

    /// The floors that hold for any request: stops, a pause, and rate limits.
    fn pass(
        &self,
        visit: &Visit,
        run: &Run,
        section: &Section,
        risk: Risk,
        note: &mut Note,
    ) -> Result<(), Object> {
        let state = run.state();
        note.server = Some(section.settings.clone());
        note.set_risk(risk);
        let limited = || {
            self.limiter
                .admit(section.view.as_ref()?, &note.subject, &visit.caller)
                .err()
        };
        let why = if state.stops.iter().any(|stop| {
            stop.server
                .as_ref()
                .is_none_or(|server| *server == section.settings.name)
        }) {
            "Not run: an operator has stopped these requests.".to_owned()
        } else if risk != Risk::Read && !state.blocks.is_empty() {
            "Not run: this run is paused, and may only read.".to_owned()
        } else if let Some(limited) = limited() {
            limited.to_string()
        } else {
            note.settle(Mode::Allow, "on the server's lists");
            return Ok(());
        };
        note.settle(Mode::Deny, &why);
        Err(error::new(error::REFUSED, why))
    }

    /// The servers whose lists allow a request. Of several, those that list what it names come first.
    async fn candidates<'a>(
        &self,
        visit: &Visit,
        run: &Run,
        menu: &'a Menu,
        method: &str,
        params: &Object,
    ) -> Vec<Candidate<'a>> {
        let permitted = |section: &'a Section| {
            let params = unprefixed(section, method, params)?;
            Some((section, Permit::listed(&section.settings, method, params)?))
        };
        let serves = |section: &&Section| {
            subject(method, params).is_none_or(|(list, _)| section.serves(list))
        };
        let mut candidates: Vec<_> = menu
            .sections
            .iter()
            .filter(serves)
            .filter_map(permitted)
            .collect();
        if let (Some((list, name)), 2..) = (subject(method, params), candidates.len()) {
            let claims = candidates
                .iter()
                .map(|(section, _)| self.claims(visit, run, section, list, &name));
            let mut claims = futures_util::future::join_all(claims).await.into_iter();
            candidates.sort_by_cached_key(|_| claims.next());
        }
        candidates
    }
}

/// The list that holds what a request names, and that name.
fn subject(method: &str, params: &Object) -> Option<(List, String)> {
    let named = match method {
        "resources/read" | "resources/subscribe" => {
            return Some((List::Resources, params.str("uri")?.into_owned()));
        }
        "prompts/get" => return Some((List::Prompts, params.str("name")?.into_owned())),
        "completion/complete" => params.get("ref")?,
        _ => return None,
    };
    match &*named.string("type")? {
        "ref/prompt" => Some((List::Prompts, named.string("name")?)),
        _ => Some((List::Resources, named.string("uri")?)),
    }
}

/// The parameters with a prompt's name as its server knows it. `None` if it is another server's.
fn unprefixed(section: &Section, method: &str, params: &Object) -> Option<Object> {
    let Some((List::Prompts, name)) = subject(method, params) else {
        return Some(params.clone());
    };
    let own = Json::of(name.strip_prefix(&section.prefix)?);
    Some(
        match params
            .object("ref")
            .filter(|_| method == "completion/complete")
        {
            Some(named) => params.with("ref", named.with("name", &own).json()),
            None => params.with("name", &own),
        },
    )
}

/// The same for what is not allowed as for what does not exist.
fn unknown(menu: &Menu, method: &str, params: &Object) -> Object {
    let served = |list| menu.sections.iter().any(|section| section.serves(list));
    match subject(method, params) {
        Some((List::Prompts, name)) if served(List::Prompts) => {
            error::invalid_params(format_args!("Unknown prompt: {name:.200}"))
        }
        Some((list, _)) if method == "completion/complete" && served(list) => {
            error::invalid_params("Unknown resource template")
        }
        Some((list, uri)) if served(list) => error::with_data(
            error::RESOURCE_NOT_FOUND,
            "Resource not found",
            json!({"uri": uri}),
        ),
        None if matches!(
            method,
            "resources/read" | "prompts/get" | "completion/complete"
        ) =>
        {
            error::invalid_params("The request names nothing")
        }
        _ => error::method_not_found(method),
    }
}
