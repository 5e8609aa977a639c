//! What a request is decided against.

use std::sync::Arc;
use std::time::SystemTime;

use super::Refusal;
use crate::credential::Errand;
use crate::gate::Visit;
use crate::gate::menu::{Menu, Section};
use crate::gate::note::Note;
use crate::ledger::Run;
use crate::policy::egress::{Operation, Route};
use crate::policy::{self, Connection, Decision, Purpose, Verdict, View};
use crate::redact::Redact;
use crate::upstream::{Failure, Passage};
use crate::wire::Json;

/// A route, as one caller reaches it now.
pub(super) struct Place<'a> {
    pub(super) visit: &'a Visit,
    pub(super) run: &'a Run,
    pub(super) menu: &'a Menu,
    pub(super) section: &'a Section,
    pub(super) view: &'a View,
    pub(super) route: &'a Route,
}

impl<'a> Place<'a> {
    pub(super) fn of(
        visit: &'a Visit,
        run: &'a Run,
        menu: &'a Menu,
        note: &mut Note,
    ) -> Result<Self, Refusal> {
        let found = |section: &'a Section| {
            Some((section, section.view.as_deref()?, section.settings.route()?))
        };
        let (section, view, route) = menu
            .sections
            .first()
            .and_then(found)
            .ok_or_else(Refusal::no_route)?;
        let place = Self {
            visit,
            run,
            menu,
            section,
            view,
            route,
        };
        (note.server, note.credential) = (Some(section.settings.clone()), place.credentials(false));
        Ok(place)
    }

    pub(super) async fn passage(&self, errand: Option<&Errand<'_>>) -> Result<Passage, Failure> {
        let link = self
            .section
            .upstream
            .server
            .link(self.visit.owner(&self.run.id().into()));
        link.passage(errand).await
    }

    pub(super) fn decide(
        &self,
        operation: &Operation,
        note: &mut Note,
    ) -> Result<Decision, Refusal> {
        let arguments = Json::of(operation);
        let call = policy::Call {
            arguments: &arguments,
            caller: &self.visit.caller,
            run: &self.run.state(),
            now: SystemTime::now(),
            purpose: Purpose::Call,
        };
        let decision = self.view.decide(operation.tool(), &call);
        note.arguments = arguments.redact();
        note.decided(&decision);
        if decision.verdict < Verdict::Deny {
            return Ok(decision);
        }
        let why = decision
            .message
            .as_deref()
            .unwrap_or("Not run: the policy does not allow this request.");
        Err(Refusal::forbidden(why))
    }

    pub(super) fn credentials(&self, acts: bool) -> Option<Arc<str>> {
        let connection = self
            .menu
            .policy
            .connection(&self.section.settings.name, self.view.profile());
        credential_names(connection?, acts).map(Into::into)
    }
}

pub(super) fn credential_names(connection: &Connection, acts: bool) -> Option<String> {
    let settings = connection.target.settings().iter();
    let used = settings.filter_map(|(_, it)| it.action().filter(|_| acts).or(it.standing()));
    used.map(|credential| credential.name.clone())
        .reduce(|all, name| all + "," + &name)
}
