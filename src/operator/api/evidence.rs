//! The record, transcripts and attestation.

use axum::Json;
use axum::extract::{Path, Query};
use axum::response::{IntoResponse, Response};
use http::HeaderName;
use http::header::{CONTENT_DISPOSITION, CONTENT_TYPE};
use serde::Deserialize;
use utoipa::IntoParams;
use utoipa_axum::routes;

use super::{Reply, Routes};
use crate::ledger::{Checkpoint, Entry, Trust, Verified};
use crate::operator::evidence::attest::{Attestation, Since};
use crate::operator::evidence::{After, Form, LAST_SEQ, Overview, Selection};
use crate::operator::{Operations, Result};

pub(super) fn routes() -> Routes {
    Routes::default()
        .routes(routes!(list_events))
        .routes(routes!(export_events))
        .routes(routes!(take_checkpoint))
        .routes(routes!(verify_record))
        .routes(routes!(transcript))
        .routes(routes!(attest))
        .routes(routes!(overview))
}

/// Events keep their text, and with it the digits of their numbers.
fn array(entries: Vec<Entry>) -> Response {
    let texts = Vec::from_iter(entries.into_iter().map(|entry| entry.json));
    let array = format!("[{}]", texts.join(","));
    ([(CONTENT_TYPE, "application/json")], array).into_response()
}

/// Search the record, newest first: 100 events, or up to 1,000 with `limit`. Page with `before`
#[utoipa::path(get, path = "/events", params(Selection), responses((status = OK, body = [Object])))]
async fn list_events(
    operations: Operations,
    Query(selection): Query<Selection>,
) -> Result<Response> {
    operations.events(&selection).await.map(array)
}

#[derive(Deserialize, IntoParams)]
#[into_params(parameter_in = Query)]
struct Export {
    #[param(inline)]
    format: Option<Form>,
}

/// Export every event that matches, oldest first. To follow, ask again after `postern-last-seq`
#[utoipa::path(get, path = "/events/export", params(Selection, Export), responses((
    status = OK,
    content((String = "application/jsonl"), (String = "text/csv")),
    headers(("postern-last-seq" = i64, description = "The number of the record's last event"))
)))]
async fn export_events(
    operations: Operations,
    Query(selection): Query<Selection>,
    Query(Export { format }): Query<Export>,
) -> Result<Response> {
    let form = format.unwrap_or_default();
    let (last, body) = operations.export_events(&selection, form).await?;
    let (kind, ending) = match form {
        Form::Jsonl => ("application/jsonl", "jsonl"),
        Form::Csv => ("text/csv; charset=utf-8", "csv"),
    };
    let headers = [
        (CONTENT_TYPE, kind.to_owned()),
        (
            CONTENT_DISPOSITION,
            format!("attachment; filename=record.{ending}"),
        ),
        (HeaderName::from_static(LAST_SEQ), last.to_string()),
    ];
    Ok((headers, body).into_response())
}

/// Sign where every chain of the record stands now
#[utoipa::path(get, path = "/record/checkpoint", responses((status = OK, body = Object)))]
async fn take_checkpoint(operations: Operations) -> Reply<Checkpoint> {
    operations.office.checkpoint().await.map(Json)
}

/// Check every chain. The error of a record that is not intact names the first bad event
#[utoipa::path(post, path = "/record/verify", request_body = Trust, responses((status = OK, body = Verified)))]
async fn verify_record(operations: Operations, Json(trust): Json<Trust>) -> Reply<Verified> {
    let ledger = &operations.office.ledger;
    Ok(Json(ledger.verify_against(&trust, &|_, _| {}).await?))
}

/// A page of a run's events, oldest first, with the calls, files and results of its proposals
#[utoipa::path(get, path = "/runs/{id}/transcript", params(("id" = String, Path), After), responses((status = OK, body = [Object])))]
async fn transcript(
    operations: Operations,
    Path(id): Path<String>,
    Query(After { after }): Query<After>,
) -> Result<Response> {
    operations.transcript(&id, after).await.map(array)
}

/// Who can reach what, what of it was never used, and who may approve
#[utoipa::path(get, path = "/attest", params(Since), responses((status = OK, body = Attestation)))]
async fn attest(
    operations: Operations,
    Query(Since { since }): Query<Since>,
) -> Reply<Attestation> {
    operations.attest(&since).await.map(Json)
}

/// Calls by hour and decision, and the time to approval
#[utoipa::path(get, path = "/overview", responses((status = OK, body = Overview)))]
async fn overview(operations: Operations) -> Reply<Overview> {
    operations.overview().await.map(Json)
}
