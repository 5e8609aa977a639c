//! Signing in, by a one-time link or through an OpenID Connect provider.

mod oidc;

use std::sync::Arc;

use askama::Template;
use axum::extract::{Query, State};
use axum::response::{IntoResponse, Response};
use axum::routing::get;
use axum::{Extension, Router};
use http::Uri;
use serde::Deserialize;

use super::{Page, render};
use crate::operator::guard::Site;
use crate::operator::operations::tokens::{SESSION, session_of};
use crate::operator::{Error, Office, Result};

pub(super) fn routes() -> Router<Arc<Office>> {
    Router::new()
        .route("/sign-in/link", get(by_link))
        .route("/sign-in/oidc", get(oidc::begin))
        .route("/sign-in/callback", get(oidc::finish))
}

#[derive(Template)]
#[template(path = "sign_in.html")]
struct Invitation<'a> {
    next: &'a str,
    /// The provider's host.
    provider: Option<&'a str>,
}

pub(super) fn invitation(uri: &Uri, office: &Office) -> Page {
    let operators = office.operators();
    render(&Invitation {
        next: uri.path_and_query().map_or("/", |wanted| wanted.as_str()),
        provider: (operators.oidc.as_ref()).and_then(|oidc| oidc.issuer.url().host_str()),
    })
}

/// Hands the browser the session's key, this once.
#[derive(Template)]
#[template(path = "welcome.html")]
struct Welcome<'a> {
    key: &'a str,
}

fn welcome(site: &Site, key: &str) -> Result<Response> {
    let cookie = site.set_cookie("session", &session_of(key), SESSION.as_secs());
    Ok(([cookie], render(&Welcome { key })?).into_response())
}

#[derive(Deserialize)]
struct Code {
    code: String,
}

async fn by_link(
    State(office): State<Arc<Office>>,
    Extension(site): Extension<Site>,
    Query(Code { code }): Query<Code>,
) -> Result<Response> {
    let link = office.ledger.redeem_link(&code).await?.ok_or_else(|| {
        let why = "this link has been used or has expired; `postern console` makes another";
        Error::Forbidden(why.into())
    })?;
    welcome(
        &site,
        &office.open_session(&link.name, link.standing).await?,
    )
}
