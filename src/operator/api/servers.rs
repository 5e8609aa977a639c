//! Policies, their servers and their tools.

use axum::Json;
use axum::extract::{Path, Query};
use utoipa_axum::routes;

use super::{Reply, Routes};
use crate::operator::Operations;
use crate::operator::operations::servers::{PolicyState, Tested, Which};
use crate::operator::operations::tools::{Acceptable, Permission, ToolChange, Viewpoint};

pub(super) fn routes() -> Routes {
    Routes::default()
        .routes(routes!(list_policies))
        .routes(routes!(test_server))
        .routes(routes!(list_tools))
        .routes(routes!(list_tool_changes))
        .routes(routes!(accept))
}

/// List the policies in use, with their servers
#[utoipa::path(get, path = "/policies", responses((status = OK, body = [PolicyState])))]
async fn list_policies(operations: Operations) -> Reply<Vec<PolicyState>> {
    operations.policy_states().await.map(Json)
}

/// Connect to a server afresh
#[utoipa::path(post, path = "/servers/{name}/test", params(("name" = String, Path), Which), responses((status = OK, body = Tested)))]
async fn test_server(
    operations: Operations,
    Path(name): Path<String>,
    Query(query): Query<Which>,
) -> Reply<Tested> {
    operations.test_server(&name, &query).await.map(Json)
}

/// List tools with their risk, mode and the reason
#[utoipa::path(get, path = "/tools", params(Viewpoint), responses((status = OK, body = [Permission])))]
async fn list_tools(
    operations: Operations,
    Query(query): Query<Viewpoint>,
) -> Reply<Vec<Permission>> {
    operations.permissions(query).await.map(Json)
}

/// List the definitions that differ from their pins
#[utoipa::path(get, path = "/tools/changes", responses((status = OK, body = [ToolChange])))]
async fn list_tool_changes(operations: Operations) -> Reply<Vec<ToolChange>> {
    operations.tool_changes().await.map(Json)
}

/// Accept changed definitions
#[utoipa::path(post, path = "/servers/{name}/accept", params(("name" = String, Path)), request_body = Acceptable, responses((status = OK, body = [ToolChange])))]
async fn accept(
    operations: Operations,
    Path(name): Path<String>,
    Json(body): Json<Acceptable>,
) -> Reply<Vec<ToolChange>> {
    operations.accept(&name, body).await.map(Json)
}
