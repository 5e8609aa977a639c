//! The read behind a preview: decided as the caller's own would be, and recorded.

use std::time::{Instant, SystemTime};

use super::Held;
use crate::exchange::{self, Backchannel};
use crate::gate::Gate;
use crate::gate::menu::Sending;
use crate::ledger::{Event, Kind};
use crate::policy::{self, Decision, Purpose, Recipe, Risk, Run};
use crate::redact::Redact;
use crate::upstream::{Failure, Permit};
use crate::wire::{Builder, Json, Object, Reply, error};

/// What a held call would change, as it is now.
pub(super) enum Present {
    Text(String),
    /// An answer with more in it than text.
    Other(Json),
    Missing,
    /// Why it is not known.
    Unknown(String),
}

impl Present {
    /// Of the text before redaction, so that a changed secret is a change.
    pub fn digest(&self) -> Option<String> {
        match self {
            Self::Text(text) => Some(blake3::hash(text.as_bytes()).to_string()),
            Self::Other(json) => Some(blake3::hash(json.canonical().as_bytes()).to_string()),
            Self::Missing => Some("missing".to_owned()),
            Self::Unknown(_) => None,
        }
    }

    fn of(reply: &Reply, recipe: &Recipe) -> Self {
        let complaint = match reply {
            Ok(result) if result.is_true("isError") => text_of(result).unwrap_or_default(),
            Ok(result) => {
                return match (text_of(result), result.get("content")) {
                    (Some(text), _) => Self::Text(text),
                    (None, Some(content)) => {
                        let structured = result.get("structuredContent");
                        Self::Other(Json::array([content].into_iter().chain(structured)))
                    }
                    (None, None) => Self::Unknown("the server's answer has no content".into()),
                };
            }
            Err(error) => error::message(error),
        };
        match recipe
            .missing
            .iter()
            .any(|start| complaint.starts_with(start))
        {
            true => Self::Missing,
            false => Self::Unknown(complaint),
        }
    }
}

/// `None` unless there are blocks, and all of them are text.
fn text_of(result: &Object) -> Option<String> {
    let content = result.get("content")?;
    let texts: Option<Vec<_>> = content
        .elements()
        .map(|block| block.string("text"))
        .collect();
    Some(texts.filter(|texts| !texts.is_empty())?.join("\n"))
}

impl Gate {
    /// Fails only where trying again may help.
    pub(super) async fn read_present(&self, held: &Held<'_>) -> Result<Present, Failure> {
        let Some(recipe) = held.view.recipe(held.tool) else {
            return Ok(Present::Unknown("the policy names no read for it".into()));
        };
        let copy = |all: Builder, (key, from): (&String, &String)| {
            all.maybe(key, held.arguments.get(from).as_ref())
        };
        let arguments = recipe.with.iter().fold(Builder::new(), copy).finish();
        let Some((tool, decision, permit)) = permit(held, recipe, &arguments) else {
            let reads = recipe.read.join(" or ");
            let why = format!("{reads} is not a read that this caller is allowed");
            return Ok(Present::Unknown(why));
        };
        self.ledger.can_record().map_err(Failure::not_acted)?;

        let started = Instant::now();
        let reading = async {
            held.link
                .ready()
                .await?
                .send(permit, &Backchannel::unheard())
                .await
        };
        let outcome = tokio::time::timeout(held.view.server().timeout, reading).await;
        let outcome =
            outcome.unwrap_or_else(|_| Err(Failure::not_acted("it did not answer in time")));

        let answer = outcome.as_ref().ok().cloned().map(exchange::answer);
        let (ended, result) = match &answer {
            Some(Ok(result)) if !result.is_true("isError") => ("ok", Some(result)),
            Some(Ok(result) | Err(result)) => ("error", Some(result)),
            None => ("failed", None),
        };
        self.append(&Event {
            kind: Kind::Preview,
            mode: Some(decision.mode()),
            caller: Some(&held.caller.name),
            run: Some(&held.run.id),
            server: Some(&held.view.server().name),
            tool: Some(&tool.to_owned().redact()),
            proposal: held.proposal,
            arguments: Some((&arguments.redact()).into()),
            result: result.map(Into::into),
            risk: Some(decision.risk),
            reason: Some(&decision.reason().redact()),
            outcome: Some(ended),
            took: Some(started.elapsed()),
            ..Event::default()
        });
        Ok(Present::of(&outcome?, recipe))
    }
}

/// The first of the recipe's tools that is a read, and that the caller may call with no grant.
fn permit<'r>(
    held: &Held,
    recipe: &'r Recipe,
    arguments: &Json,
) -> Option<(&'r str, Decision, Permit)> {
    let call = policy::Call {
        arguments,
        caller: held.caller,
        run: &Run {
            grants: Vec::new(),
            step: held.view.step().map(str::to_owned),
            ..held.run.clone()
        },
        now: SystemTime::now(),
        purpose: Purpose::Call,
    };
    recipe.read.iter().find_map(|name| {
        let (tool, decision) = (held.view.tool(name)?, held.view.decide(name, &call));
        let params = Builder::new()
            .value("name", name)
            .json("arguments", arguments);
        let outgoing = Sending::of(tool).outgoing(params.object(), arguments, false);
        let permit = Permit::allowed(&decision, outgoing)?;
        (decision.risk == Risk::Read).then_some((name.as_str(), decision, permit))
    })
}
