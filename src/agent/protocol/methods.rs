//! The methods that belong to an era. All others go to the gate.

use std::sync::Arc;

use http::HeaderMap;
use serde_json::json;

use super::{listen, task_methods};
use crate::agent::Edge;
use crate::exchange::{self, LogLevel, Logs};
use crate::gate::{Description, Visit};
use crate::wire::{Builder, Era, Json, Object, Reply, Version, error, meta};

pub async fn serve(
    edge: &Arc<Edge>,
    visit: &Visit,
    method: &str,
    params: Object,
    headers: Option<&HeaderMap>,
) {
    let answer = match method {
        "tools/call" => return edge.gate.call_tool(visit, params, headers).await,
        "tools/list" => edge.gate.list_tools(visit, &params).await,
        _ => Box::pin(serve_other(edge, visit, method, params)).await,
    };
    visit.back.finish(answer).await;
}

async fn serve_other(
    edge: &Arc<Edge>,
    visit: &Visit,
    method: &str,
    params: Object,
) -> exchange::Answer {
    let gate = &edge.gate;
    let uri = || {
        params
            .str("uri")
            .ok_or_else(|| error::invalid_params("`uri` must be a string"))
    };
    let reply: Reply = match (visit.version.era(), method, &visit.seat) {
        (Era::Legacy, "initialize", _) => gate
            .describe(visit)
            .await
            .map(|server| initialized(visit.version, server)),
        (Era::Legacy, "ping", _) => Ok(Object::default()),
        (Era::Legacy, "logging/setLevel", Some(seat)) => {
            let level = params
                .str("level")
                .and_then(|level| LogLevel::parse(&level));
            let level = level.ok_or_else(|| error::invalid_params("Unknown log level"));
            level
                .map(|level| seat.audience.set_logs(Logs::From(level)))
                .map(|()| Object::default())
        }
        (Era::Legacy, "resources/subscribe", Some(seat)) => match uri() {
            Ok(uri) => return gate.subscribe(visit, seat, &uri).await,
            Err(error) => Err(error),
        },
        (Era::Legacy, "resources/unsubscribe", Some(seat)) => uri()
            .map(|uri| seat.audience.unsubscribe(&uri))
            .map(|()| Object::default()),
        (Era::Modern, "server/discover", _) => gate.describe(visit).await.map(discovered),
        (Era::Modern, "subscriptions/listen", _) => {
            listen::subscription(gate, visit, &params).await
        }
        _ if method.starts_with("tasks/") => {
            task_methods::serve(edge, visit, method, &params).await
        }
        (
            _,
            "initialize"
            | "ping"
            | "logging/setLevel"
            | "resources/subscribe"
            | "resources/unsubscribe"
            | "server/discover"
            | "subscriptions/listen",
            _,
        ) => {
            return Err(gate.refuse(
                &visit.caller,
                Some(method.to_owned()),
                error::method_not_found(method),
            ));
        }
        _ => return gate.relay(visit, method, params).await,
    };
    exchange::answer(reply)
}

fn initialized(version: Version, server: Description) -> Object {
    let tasks = (version == Version::V2025_11_25 && server.capabilities.has("tools"))
        .then(|| json!({"list": {}, "cancel": {}, "requests": {"tools": {"call": {}}}}).into());
    Builder::new()
        .value("protocolVersion", version.as_str())
        .json(
            "capabilities",
            &server
                .capabilities
                .without(&[])
                .maybe("tasks", tasks.as_ref())
                .finish(),
        )
        .json("serverInfo", &server.info)
        .maybe(
            "instructions",
            server.instructions.map(|text| Json::of(&text)).as_ref(),
        )
        .object()
}

fn discovered(server: Description) -> Object {
    let extensions = server.capabilities.object("extensions").unwrap_or_default();
    let capabilities = server.capabilities.with(
        "extensions",
        extensions.with(meta::TASKS, &Json::EMPTY_OBJECT).json(),
    );
    Builder::new()
        .value("supportedVersions", &Version::ALL.map(Version::as_str))
        .json("capabilities", capabilities.json())
        .json(
            "_meta",
            &Builder::new()
                .json(meta::SERVER_INFO, &server.info)
                .finish(),
        )
        .maybe(
            "instructions",
            server.instructions.map(|text| Json::of(&text)).as_ref(),
        )
        .object()
}
