//! Runs, grants, blocks, stops and environments.

use axum::Json;
use axum::extract::{Path, Query};
use utoipa_axum::routes;

use super::{Reply, Routes};
use crate::ledger::{BlockRecord, GrantRecord, RunRecord, StopRecord};
use crate::operator::Operations;
use crate::operator::operations::steer::{
    Done, Environment, GrantOrder, Granted, RunOrder, StepOrder, StopOrder,
};

#[derive(serde::Deserialize, utoipa::IntoParams)]
#[into_params(parameter_in = Query)]
struct RunQuery {
    /// Also those that have ended.
    #[serde(default)]
    all: bool,
}

pub(super) fn routes() -> Routes {
    Routes::default()
        .routes(routes!(list_runs, start_run))
        .routes(routes!(end_run))
        .routes(routes!(step))
        .routes(routes!(list_grants, grant))
        .routes(routes!(revoke_grant))
        .routes(routes!(list_blocks))
        .routes(routes!(clear_block))
        .routes(routes!(list_stops, stop))
        .routes(routes!(lift_stop))
        .routes(routes!(list_environments))
}

/// List runs
#[utoipa::path(get, path = "/runs", params(RunQuery), responses((status = OK, body = [RunRecord])))]
async fn list_runs(operations: Operations, Query(query): Query<RunQuery>) -> Reply<Vec<RunRecord>> {
    Ok(Json(operations.office.ledger.runs(query.all).await?))
}

/// Start a named run before its agent does
#[utoipa::path(post, path = "/runs", request_body = RunOrder, responses((status = OK, body = Done)))]
async fn start_run(operations: Operations, Json(body): Json<RunOrder>) -> Reply<Done> {
    operations.start_run(body).await.map(Json)
}

/// End a run, with its step, labels and grants
#[utoipa::path(post, path = "/runs/{id}/end", params(("id" = String, Path)), responses((status = OK, body = Done)))]
async fn end_run(operations: Operations, Path(id): Path<String>) -> Reply<Done> {
    operations.end_run(id).await.map(Json)
}

/// Move a run to a step of its profile
#[utoipa::path(post, path = "/runs/{id}/step", params(("id" = String, Path)), request_body = StepOrder, responses((status = OK, body = Done)))]
async fn step(
    operations: Operations,
    Path(id): Path<String>,
    Json(body): Json<StepOrder>,
) -> Reply<Done> {
    operations.step(id, body.step.as_deref()).await.map(Json)
}

/// List the grants in force
#[utoipa::path(get, path = "/grants", responses((status = OK, body = [GrantRecord])))]
async fn list_grants(operations: Operations) -> Reply<Vec<GrantRecord>> {
    Ok(Json(operations.office.ledger.grants().await?))
}

/// Approve many calls of a run at once
#[utoipa::path(post, path = "/grants", request_body = GrantOrder, responses((status = OK, body = Granted)))]
async fn grant(operations: Operations, Json(body): Json<GrantOrder>) -> Reply<Granted> {
    operations.grant(body).await.map(Json)
}

/// Take a grant back
#[utoipa::path(delete, path = "/grants/{id}", params(("id" = String, Path)), responses((status = OK, body = Done)))]
async fn revoke_grant(operations: Operations, Path(id): Path<String>) -> Reply<Done> {
    operations.revoke_grant(&id).await.map(Json)
}

/// List what pauses runs
#[utoipa::path(get, path = "/blocks", responses((status = OK, body = [BlockRecord])))]
async fn list_blocks(operations: Operations) -> Reply<Vec<BlockRecord>> {
    Ok(Json(operations.office.ledger.blocks().await?))
}

/// Let a run go on without deciding the block's proposal
#[utoipa::path(delete, path = "/blocks/{id}", params(("id" = String, Path)), responses((status = OK, body = Done)))]
async fn clear_block(operations: Operations, Path(id): Path<String>) -> Reply<Done> {
    operations.clear_block(&id).await.map(Json)
}

/// List the stops in force
#[utoipa::path(get, path = "/stops", responses((status = OK, body = [StopRecord])))]
async fn list_stops(operations: Operations) -> Reply<Vec<StopRecord>> {
    Ok(Json(operations.office.ledger.stops().await?))
}

/// Halt one run, one server or everything
#[utoipa::path(post, path = "/stops", request_body = StopOrder, responses((status = OK, body = StopRecord)))]
async fn stop(operations: Operations, Json(body): Json<StopOrder>) -> Reply<StopRecord> {
    operations.stop(body).await.map(Json)
}

/// Lift a stop
#[utoipa::path(delete, path = "/stops/{id}", params(("id" = String, Path)), responses((status = OK, body = StopRecord)))]
async fn lift_stop(operations: Operations, Path(id): Path<String>) -> Reply<StopRecord> {
    operations.lift_stop(&id).await.map(Json)
}

/// List environments, with their health and blocks
#[utoipa::path(get, path = "/environments", responses((status = OK, body = [Environment])))]
async fn list_environments(operations: Operations) -> Reply<Vec<Environment>> {
    operations.environments().await.map(Json)
}
