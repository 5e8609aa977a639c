//! Postern's sign-ins to servers.

use axum::{Extension, Json};
use utoipa_axum::routes;

use super::{Reply, Routes};
use crate::operator::Operations;
use crate::operator::guard::Site;
use crate::operator::operations::logins::{Departure, Login, LoginName};

pub(super) fn routes() -> Routes {
    Routes::default()
        .routes(routes!(list_logins, begin_login))
        .routes(routes!(log_out))
}

/// List the servers that Postern signs in to, and whether it has
#[utoipa::path(get, path = "/logins", responses((status = OK, body = [Login])))]
async fn list_logins(operations: Operations) -> Reply<Vec<Login>> {
    operations.logins().await.map(Json)
}

/// Begin signing Postern in to a server
#[utoipa::path(post, path = "/logins", request_body = LoginName, responses((status = OK, body = Departure)))]
async fn begin_login(
    operations: Operations,
    site: Extension<Site>,
    Json(name): Json<LoginName>,
) -> Reply<Departure> {
    operations.begin_login(&name, &site.0.0).await.map(Json)
}

/// Forget a server's tokens, and have their issuer revoke them
#[utoipa::path(post, path = "/logins/end", request_body = LoginName, responses((status = OK, body = Login)))]
async fn log_out(operations: Operations, Json(name): Json<LoginName>) -> Reply<Login> {
    operations.log_out(name).await.map(Json)
}
