//! Requests other than tool calls: resources, prompts, completions and a server's extra methods.

use std::sync::Arc;

use serde_json::json;

use super::call::Cleared;
use super::menu::{Menu, Section};
use super::note::Note;
use super::{Gate, Seat, Visit, results};
use crate::exchange::{self, Answer};
use crate::ledger::{Kind, Run};
use crate::policy::{self, Mode, Risk, Scope};
use crate::telemetry::Span;
use crate::upstream::{Link, List, Permit, Ready};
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
            let (_, ready, permit) = self.clear(visit, &run, section, permit, risk, note).await?;
            reply = self
                .send(
                    visit,
                    &run,
                    Cleared {
                        section,
                        ready,
                        permit,
                        risk,
                    },
                    note,
                )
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
            let (link, _, permit) = self
                .clear(visit, &run, section, permit, Risk::Read, &mut note)
                .await?;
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
                let scope = Scope::of(&caller, &run.state());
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
                let (_, ready, permit) = self
                    .clear(visit, &run, section, permit, Risk::Write, &mut note)
                    .await?;
                self.record_intent(&note)
                    .await
                    .map_err(results::no_record)?;
                let sent = ready.notify(permit).await;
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
            return Err(refused(
                note,
                "Not run: the request carries a secret that Postern manages.",
            ));
        }
        note.settle(Mode::Deny, "no server's lists allow it");
        Ok(place)
    }

    /// Opens the link for a request that passes the floors. Opening can take long, so the policy
    /// and the run are looked at again afterwards.
    async fn clear(
        &self,
        visit: &Visit,
        run: &Run,
        section: &Section,
        permit: Permit,
        risk: Risk,
        note: &mut Note<'_>,
    ) -> Result<(Arc<Link>, Ready, Permit), Object> {
        let server = &section.settings.name;
        note.server = Some(section.settings.clone());
        note.set_risk(risk);
        let limited = || {
            self.limiter
                .admit(section.view.as_ref()?, &note.subject, &visit.caller)
                .err()
        };
        if let Some(why) = halted(&run.state(), server, risk)
            .map(str::to_owned)
            .or_else(|| Some(limited()?.to_string()))
        {
            return Err(refused(note, &why));
        }
        note.settle(Mode::Allow, "on the server's lists");
        let link = section
            .link(visit, run)
            .await
            .map_err(|failure| note.failed(server, &failure))?;
        let ready = link
            .ready()
            .await
            .map_err(|failure| note.failed(server, &failure))?;

        let (policy, state) = (self.policy(), run.state());
        let today = policy.reach(server, &Scope::of(&visit.caller, &state)).ok();
        match (
            halted(&state, server, risk),
            today.and_then(|(server, _)| permit.renewed(server)),
        ) {
            (None, Some(permit)) => Ok((link, ready, permit)),
            (why, _) => Err(refused(
                note,
                why.unwrap_or("Not run: the policy no longer allows this request."),
            )),
        }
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

/// Why an operator's stop or a pause keeps a request from a server, if it does.
fn halted(run: &policy::Run, server: &str, risk: Risk) -> Option<&'static str> {
    if run
        .stops
        .iter()
        .any(|stop| stop.server.as_ref().is_none_or(|stopped| stopped == server))
    {
        return Some("Not run: an operator has stopped these requests.");
    }
    (risk != Risk::Read && !run.blocks.is_empty())
        .then_some("Not run: this run is paused, and may only read.")
}

fn refused(note: &mut Note, why: &str) -> Object {
    note.settle(Mode::Deny, why);
    error::new(error::REFUSED, why)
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
