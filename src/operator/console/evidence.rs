//! The pages of evidence: the overview, the record, a run's timeline and the attestation.

mod plot;

use std::sync::Arc;

use askama::Template;
use axum::Router;
use axum::extract::{Path, Query};
use axum::response::{IntoResponse, Response};
use axum::routing::get;
use clap::ValueEnum;
use http::header::CONTENT_DISPOSITION;
use serde::Deserialize;

use super::{Frame, Page, render};
use crate::ledger::{Entry, Kind};
use crate::operator::evidence::attest::{Attestation, Since};
use crate::operator::evidence::{After, Event, Selection};
use crate::operator::{Office, Operations, Result};
use crate::policy::Mode;
use plot::Plot;

pub(super) fn routes() -> Router<Arc<Office>> {
    Router::new()
        .route("/overview", get(overview))
        .route("/record", get(record))
        .route("/runs/{id}/transcript", get(timeline))
        .route("/attest", get(attest))
        .route("/attest/report", get(report))
}

fn events(entries: Vec<Entry>) -> Vec<Event> {
    let events = entries.iter().map(|entry| Event::parse(&entry.json));
    events.collect()
}

#[derive(Template)]
#[template(path = "overview.html")]
struct Overview {
    frame: Frame,
    plots: [Plot; 2],
}

async fn overview(frame: Frame, operations: Operations) -> Page {
    let figures = operations.overview().await?;
    let plots = [Plot::calls(&figures), Plot::approvals(&figures)];
    render(&Overview { frame, plots })
}

#[derive(Deserialize)]
struct Live {
    live: Option<String>,
}

#[derive(Template)]
#[template(path = "record.html")]
struct Record {
    frame: Frame,
    selection: Selection,
    live: bool,
    events: Vec<Event>,
}

impl Record {
    /// Each list's name and options, with whether they are chosen.
    fn lists(&self) -> [(&'static str, Vec<(String, bool)>); 2] {
        let kinds = Kind::value_variants().iter().filter_map(|&kind| {
            let name = kind.to_possible_value()?.get_name().to_owned();
            Some((name, Some(kind) == self.selection.kind))
        });
        let modes = Mode::ALL.iter();
        let modes = modes.map(|&mode| (mode.to_string(), Some(mode) == self.selection.mode));
        [("kind", kinds.collect()), ("mode", modes.collect())]
    }

    /// Each text field's name, value and hint.
    fn fields(&self) -> [(&'static str, &str, &'static str); 8] {
        let chosen = &self.selection;
        let fields = [
            ("run", &chosen.run, ""),
            ("caller", &chosen.caller, ""),
            ("reviewer", &chosen.reviewer, ""),
            ("server", &chosen.server, ""),
            ("tool", &chosen.tool, ""),
            ("proposal", &chosen.proposal, ""),
            ("since", &chosen.since, "2h"),
            ("until", &chosen.until, "2026-07-28"),
        ];
        fields.map(|(name, value, hint)| (name, value.as_deref().unwrap_or_default(), hint))
    }

    fn older(&self) -> String {
        self.query(self.events.last().map(|oldest| oldest.seq))
    }

    /// The query of the same search, before an event or from the latest.
    fn query(&self, before: Option<i64>) -> String {
        let selection = self.selection.clone();
        Selection {
            before,
            ..selection
        }
        .query()
    }
}

async fn record(
    frame: Frame,
    operations: Operations,
    Query(selection): Query<Selection>,
    Query(Live { live }): Query<Live>,
) -> Page {
    render(&Record {
        frame,
        events: events(operations.events(&selection).await?),
        selection,
        live: live.is_some(),
    })
}

#[derive(Template)]
#[template(path = "timeline.html")]
struct Timeline {
    frame: Frame,
    run: String,
    events: Vec<Event>,
    /// Where the next page begins, if there is one.
    next: Option<i64>,
}

async fn timeline(
    frame: Frame,
    operations: Operations,
    Path(run): Path<String>,
    Query(After { after }): Query<After>,
) -> Page {
    let events = events(operations.transcript(&run, after).await?);
    let last = events.last().map_or(after, |event| event.seq);
    let later = Selection {
        run: Some(run.clone()),
        after: Some(last),
        limit: Some(1),
        ..Selection::default()
    };
    let next = operations.events(&later).await?.first().map(|_| last);
    render(&Timeline {
        frame,
        run,
        events,
        next,
    })
}

#[derive(Template)]
#[template(path = "attest.html")]
struct Attest {
    frame: Frame,
    since: String,
    report: Attestation,
}

async fn attest(
    frame: Frame,
    operations: Operations,
    Query(Since { since }): Query<Since>,
) -> Page {
    let report = operations.attest(&since).await?;
    let since = since.unwrap_or_default();
    render(&Attest {
        frame,
        since,
        report,
    })
}

#[derive(Template)]
#[template(path = "attest_report.html")]
struct Report<'a> {
    report: &'a Attestation,
}

impl Report<'_> {
    const STYLE: &'static str = include_str!("assets/console.css");
}

impl Attestation {
    /// One page that needs no other file.
    pub fn html(&self) -> Result<String> {
        Ok(render(&Report { report: self })?.0)
    }
}

async fn report(operations: Operations, Query(Since { since }): Query<Since>) -> Result<Response> {
    let page = axum::response::Html(operations.attest(&since).await?.html()?);
    let download = (CONTENT_DISPOSITION, "attachment; filename=attestation.html");
    Ok(([download], page).into_response())
}
