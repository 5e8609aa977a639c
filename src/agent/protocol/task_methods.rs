//! `tasks/*`, in the form of 2025-11-25 and in that of the 2026 extension.

use std::time::SystemTime;

use serde_json::json;

use super::responder::{legacy_result, modern_result};
use super::tasks::{RETENTION, State, Task};
use crate::agent::Edge;
use crate::gate::Visit;
use crate::wire::{Builder, Era, Json, Object, Reply, Version, error, meta};

const POLL_MILLIS: u64 = 500;

pub async fn serve(edge: &Edge, visit: &Visit, method: &str, params: &Object) -> Reply {
    let era = visit.version.era();
    match (visit.version, method) {
        (Version::V2025_11_25, "tasks/list") => {
            let mut tasks = edge.tasks.of(&visit.caller);
            tasks.sort_by_key(|task| task.created);
            let tasks = Json::array(tasks.iter().map(|task| summary(task, era).finish()));
            return Ok(Builder::new().json("tasks", &tasks).object());
        }
        (Version::V2025_11_25, "tasks/get" | "tasks/result" | "tasks/cancel") => {}
        (Version::MODERN, "tasks/get" | "tasks/update" | "tasks/cancel")
            if visit.back.wishes().tasks => {}
        (Version::MODERN, "tasks/get" | "tasks/update" | "tasks/cancel") => {
            let data = json!({"requiredCapabilities": {"extensions": {meta::TASKS: {}}}});
            return Err(error::with_data(
                error::MISSING_CAPABILITY,
                "Missing required client capability",
                data,
            ));
        }
        _ => return Err(error::method_not_found(method)),
    }
    let id = params
        .str("taskId")
        .ok_or_else(|| error::invalid_params("`taskId` must be a string"))?;
    let task = edge.tasks.find(&edge.gate, visit, &id).await?;
    let ended = || task.state.borrow().answer.is_some();
    let reply = match (era, method) {
        (Era::Legacy, "tasks/get") => Ok(summary(&task, era).object()),
        (Era::Legacy, "tasks/result") => collect(&task, visit).await,
        (Era::Legacy, _) if ended() => Err(error::invalid_params("The task has already ended")),
        (Era::Legacy, _) if edge.tasks.cancel(&task).await => Ok(summary(&task, era).object()),
        (Era::Legacy, _) => Err(error::invalid_params(
            "The call is under way, or another request waits for it",
        )),
        (Era::Modern, "tasks/get") => Ok(details(&task)),
        (Era::Modern, "tasks/update") => {
            task.respond(&params.get("inputResponses").unwrap_or(Json::NULL));
            Ok(Object::default())
        }
        (Era::Modern, _) => {
            edge.tasks.cancel(&task).await;
            Ok(Object::default())
        }
    };
    if ended()
        && matches!(
            (era, method),
            (Era::Legacy, "tasks/result") | (Era::Modern, "tasks/get")
        )
    {
        edge.gate.collected(&visit.caller, &id).await;
    }
    reply
}

/// The result that hands a task to the client.
pub fn created(task: &Task, era: Era) -> Object {
    match era {
        Era::Legacy => Builder::new()
            .json("task", &summary(task, era).finish())
            .object(),
        Era::Modern => summary(task, era).value("resultType", "task").object(),
    }
}

fn status(state: &State, era: Era) -> &'static str {
    match &state.answer {
        None if state.open_requests().is_empty() => "working",
        None => "input_required",
        Some(Err(error)) if error::code(error) == Some(error::CANCELLED) => "cancelled",
        Some(Err(_)) => "failed",
        // The extension keeps `failed` for JSON-RPC errors alone.
        Some(Ok(result)) if era == Era::Legacy && result.is_true("isError") => "failed",
        Some(Ok(_)) => "completed",
    }
}

fn summary(task: &Task, era: Era) -> Builder {
    let state = task.state.borrow();
    let time = |time| humantime::format_rfc3339_millis(time).to_string();
    let kept_from = if state.answer.is_some() {
        state.updated
    } else {
        SystemTime::now()
    };
    let ttl = kept_from.duration_since(task.created).unwrap_or_default() + RETENTION;
    let message = match &state.answer {
        Some(Err(error)) => error::message(error),
        _ => state.message.clone(),
    };
    let (ttl_key, poll_key) = if era == Era::Legacy {
        ("ttl", "pollInterval")
    } else {
        ("ttlMs", "pollIntervalMs")
    };
    Builder::new()
        .value("taskId", &task.id)
        .value("status", status(&state, era))
        .maybe(
            "statusMessage",
            (!message.is_empty()).then(|| Json::of(&message)).as_ref(),
        )
        .value("createdAt", &time(task.created))
        .value("lastUpdatedAt", &time(state.updated))
        .value(ttl_key, &ttl.as_millis())
        .value(poll_key, &POLL_MILLIS)
}

fn details(task: &Task) -> Object {
    let summary = summary(task, Era::Modern);
    let state = task.state.borrow();
    match (&state.answer, status(&state, Era::Modern)) {
        (Some(Ok(result)), _) => summary.json(
            "result",
            modern_result("tools/call", Object::clone(result)).json(),
        ),
        (Some(Err(error)), "failed") => summary.json("error", error.json()),
        (_, "input_required") => summary.json("inputRequests", state.open_requests().json()),
        _ => summary,
    }
    .object()
}

/// `tasks/result`: blocks until the task ends, and carries its questions meanwhile.
async fn collect(task: &Task, visit: &Visit) -> Reply {
    let related = |object: &Object| {
        let meta = object.object("_meta").unwrap_or_default();
        object.with(
            "_meta",
            meta.with(meta::RELATED_TASK, &json!({"taskId": task.id}).into())
                .json(),
        )
    };
    visit.back.defer(None, String::new()).await;
    let mut changes = task.state.subscribe();
    loop {
        let (answer, requests) = {
            let state = changes.borrow_and_update();
            (state.answer.clone(), state.open_requests())
        };
        if let Some(answer) = answer {
            return answer
                .map(|result| related(&legacy_result(result.into_inner())))
                .map_err(|error| error.into_inner());
        }
        let step = async {
            if requests.is_empty() {
                return drop(changes.changed().await);
            }
            let tagged =
                requests
                    .json()
                    .members()
                    .fold(Builder::new(), |tagged, (key, request)| {
                        let request = Object::of(request).unwrap_or_default();
                        tagged.json(
                            &key,
                            request
                                .with(
                                    "params",
                                    related(&request.object("params").unwrap_or_default()).json(),
                                )
                                .json(),
                        )
                    });
            match visit.back.ask(tagged.object()).await {
                Ok(responses) => task.respond(&responses),
                Err(error) => task.decline(&error),
            }
        };
        tokio::select! {
            biased;
            () = visit.back.deserted() => return Err(error::new(error::CANCELLED, "The request was cancelled")),
            () = step => {}
        }
    }
}
