//! `/metrics`, for Prometheus.

use std::sync::Arc;

use axum::extract::State;
use axum::response::IntoResponse;
use http::header::CONTENT_TYPE;

use super::Office;
use crate::telemetry;

/// Metrics matter most when the ledger fails, so that does not fail the scrape.
pub(super) async fn scrape(State(office): State<Arc<Office>>) -> impl IntoResponse {
    if let Err(error) = office.ledger.take_stock().await {
        tracing::warn!("the metrics of the queue and the disk are out of date: {error}");
    }
    (
        [(CONTENT_TYPE, telemetry::METRICS_TYPE)],
        telemetry::metrics(),
    )
}
