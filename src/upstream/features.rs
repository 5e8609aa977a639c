//! What a server may learn of, and ask of, an agent's client.

use serde_json::json;

use super::site::Site;
use crate::exchange::Feature;
use crate::policy::ClientFeatures;
use crate::wire::{Builder, Json, Object, fold, meta};

fn permits(allowed: ClientFeatures, feature: Feature) -> bool {
    match feature {
        Feature::Elicitation => allowed.elicitation,
        Feature::Sampling => allowed.sampling,
        Feature::Roots => allowed.roots,
    }
}

/// The features that both the policy and a client's capabilities have.
pub fn shared(allowed: ClientFeatures, capabilities: &Object) -> ClientFeatures {
    let both =
        |feature: Feature| permits(allowed, feature) && capabilities.has(feature.capability());
    ClientFeatures {
        elicitation: both(Feature::Elicitation),
        sampling: both(Feature::Sampling),
        roots: both(Feature::Roots),
    }
}

/// The capabilities of the richest client that the policy would let through.
pub fn widest(allowed: ClientFeatures) -> Object {
    let all = json!({"elicitation": {"form": {}, "url": {}}, "sampling": {"tools": {}}, "roots": {"listChanged": true}});
    narrow(allowed, &all.into(), false)
}

/// A client's capabilities as the server is told them. Tasks are Postern's own affair with the
/// server, so `tasks` alone says whether that extension is declared.
pub fn narrow(allowed: ClientFeatures, capabilities: &Object, tasks: bool) -> Object {
    if capabilities.is_empty() && !tasks {
        return Object::default();
    }
    let mut told = Builder::new();
    for feature in Feature::ALL
        .into_iter()
        .filter(|&feature| permits(allowed, feature))
    {
        told = told.maybe(
            feature.capability(),
            capabilities.get(feature.capability()).as_ref(),
        );
    }
    let extensions = capabilities
        .object("extensions")
        .unwrap_or_default()
        .without(&[meta::TASKS]);
    let extensions = extensions.maybe(meta::TASKS, tasks.then_some(&Json::EMPTY_OBJECT));
    let extensions = (!extensions.is_empty()).then(|| extensions.finish());
    let experimental = capabilities.get("experimental");
    told.maybe("extensions", extensions.as_ref())
        .maybe("experimental", experimental.as_ref())
        .object()
}

/// Whether the server may put this request to a client.
pub fn may_ask(site: &Site, method: &str) -> bool {
    match Feature::of_method(method) {
        Some(feature) => permits(site.connection.client_features, feature),
        None => (site.hooks.allows_method)(method),
    }
}

/// `inputResponses` without the answers to questions that the server may not ask. A client can
/// volunteer these, and a file server that is offered the root `/` takes it.
pub fn permitted_responses(allowed: ClientFeatures, responses: &Json) -> Json {
    let feature_of = |key: &str| match &*fold(key) {
        "action" => Some(Feature::Elicitation),
        "model" => Some(Feature::Sampling),
        "roots" => Some(Feature::Roots),
        _ => None,
    };
    let permitted = responses.members().filter(|(_, response)| {
        response
            .members()
            .filter_map(|(key, _)| feature_of(&key))
            .all(|feature| permits(allowed, feature))
    });
    permitted
        .fold(Builder::new(), |kept, (key, response)| {
            kept.json(&key, &response)
        })
        .finish()
}
