//! Tokens and sign-in links.

use axum::Json;
use axum::extract::Path;
use utoipa_axum::routes;

use super::{Reply, Routes};
use crate::operator::Operations;
use crate::operator::operations::tokens::{Link, Token, TokenOrder};

pub(super) fn routes() -> Routes {
    Routes::default()
        .routes(routes!(list_tokens, create_token))
        .routes(routes!(revoke_token))
        .routes(routes!(create_link))
}

/// List the API tokens, links and sessions that still work
#[utoipa::path(get, path = "/tokens", responses((status = OK, body = [Token])))]
async fn list_tokens(operations: Operations) -> Reply<Vec<Token>> {
    operations.tokens().await.map(Json)
}

/// Make an API token
#[utoipa::path(post, path = "/tokens", request_body = TokenOrder, responses((status = OK, body = Token)))]
async fn create_token(operations: Operations, Json(order): Json<TokenOrder>) -> Reply<Token> {
    operations.create_token(order).await.map(Json)
}

/// Revoke a token, a link or a session
#[utoipa::path(delete, path = "/tokens/{id}", params(("id" = String, Path)), responses((status = OK, body = Token)))]
async fn revoke_token(operations: Operations, Path(id): Path<String>) -> Reply<Token> {
    operations.revoke_token(&id).await.map(Json)
}

/// Make a one-time link that signs a browser in
#[utoipa::path(post, path = "/links", responses((status = OK, body = Link)))]
async fn create_link(operations: Operations) -> Reply<Link> {
    operations.create_link().await.map(Json)
}
