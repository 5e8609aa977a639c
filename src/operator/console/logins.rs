//! Postern's sign-ins to servers.

use askama::Template;
use axum::response::Redirect;
use http::Uri;

use super::{Frame, Page, render};
use crate::operator::operations::logins::Login;
use crate::operator::{Operations, Result};

#[derive(Template)]
#[template(path = "logins.html")]
struct Logins {
    frame: Frame,
    logins: Vec<Login>,
}

pub(super) async fn page(frame: Frame, operations: Operations) -> Page {
    let logins = operations.logins().await?;
    render(&Logins { frame, logins })
}

pub(super) async fn callback(operations: Operations, uri: Uri) -> Result<Redirect> {
    operations
        .finish_login(uri.query().unwrap_or_default())
        .await?;
    Ok(Redirect::to("/logins"))
}
