//! Proposals.

use axum::Json;
use axum::extract::{Path, Query};
use utoipa_axum::routes;

use super::{Reply, Routes};
use crate::ledger::Preview;
use crate::operator::Operations;
use crate::operator::operations::decide::{Assent, Batch, BatchDecided, Decided, Rejection};
use crate::operator::operations::queue::{QueuePage, QueueQuery, Shown};
use crate::wire;

pub(super) fn routes() -> Routes {
    Routes::default()
        .routes(routes!(list_proposals))
        .routes(routes!(show_proposal))
        .routes(routes!(lead_up))
        .routes(routes!(preview))
        .routes(routes!(approve))
        .routes(routes!(reject))
        .routes(routes!(export))
        .routes(routes!(approve_batch))
        .routes(routes!(reject_batch))
}

/// List proposals, a page at a time
#[utoipa::path(get, path = "/proposals", params(QueueQuery), responses((status = OK, body = QueuePage)))]
async fn list_proposals(
    operations: Operations,
    Query(query): Query<QueueQuery>,
) -> Reply<QueuePage> {
    operations.proposals(query).await.map(Json)
}

/// Show one proposal, with its answer
#[utoipa::path(get, path = "/proposals/{id}", params(("id" = String, Path)), responses((status = OK, body = Shown)))]
async fn show_proposal(operations: Operations, Path(id): Path<String>) -> Reply<Shown> {
    operations.proposal(&id).await.map(Json)
}

/// List the last calls that its run made before it
#[utoipa::path(get, path = "/proposals/{id}/lead-up", params(("id" = String, Path)), responses((status = OK, body = [Object])))]
async fn lead_up(operations: Operations, Path(id): Path<String>) -> Reply<Vec<wire::Json>> {
    let proposal = operations.proposal(&id).await?;
    operations.lead_up(&proposal).await.map(Json)
}

/// Show its preview with each file whole, before and after
#[utoipa::path(get, path = "/proposals/{id}/preview", params(("id" = String, Path)), responses((status = OK, body = Option<Object>)))]
async fn preview(operations: Operations, Path(id): Path<String>) -> Reply<Option<Preview>> {
    operations.preview(&id).await.map(Json)
}

/// Approve a proposal, and wait for its outcome
#[utoipa::path(post, path = "/proposals/{id}/approve", params(("id" = String, Path)), request_body = Assent, responses((status = OK, body = Decided)))]
async fn approve(
    operations: Operations,
    Path(id): Path<String>,
    Json(body): Json<Assent>,
) -> Reply<Decided> {
    operations.approve(&id, body).await.map(Json)
}

/// Reject a proposal
#[utoipa::path(post, path = "/proposals/{id}/reject", params(("id" = String, Path)), request_body = Rejection, responses((status = OK, body = Shown)))]
async fn reject(
    operations: Operations,
    Path(id): Path<String>,
    Json(body): Json<Rejection>,
) -> Reply<Shown> {
    operations
        .reject(&id, body.reason.as_deref())
        .await
        .map(Json)
}

/// Close a proposal whose change is shipped another way
#[utoipa::path(post, path = "/proposals/{id}/export", params(("id" = String, Path)), responses((status = OK, body = Shown)))]
async fn export(operations: Operations, Path(id): Path<String>) -> Reply<Shown> {
    operations.export(&id).await.map(Json)
}

/// Approve proposals of one run, oldest first, and stop at the first error
#[utoipa::path(post, path = "/batch/approve", request_body = Batch, responses((status = OK, body = BatchDecided)))]
async fn approve_batch(operations: Operations, Json(body): Json<Batch>) -> Reply<BatchDecided> {
    operations.decide_together(body, true).await.map(Json)
}

/// Reject proposals of one run
#[utoipa::path(post, path = "/batch/reject", request_body = Batch, responses((status = OK, body = BatchDecided)))]
async fn reject_batch(operations: Operations, Json(body): Json<Batch>) -> Reply<BatchDecided> {
    operations.decide_together(body, false).await.map(Json)
}
