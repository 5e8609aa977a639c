//! Installation tokens of a GitHub App.

use http::Method;
use serde::Deserialize;
use serde_json::json;

use super::issuer::{self, Request};
use super::lease::Revocation;
use super::source::{Life, Minted};
use super::{Problem, jwt};
use crate::ledger::Time;
use crate::policy::issuers::GithubApp;
use crate::wire::Json;

#[derive(Deserialize)]
struct Answer {
    token: String,
    expires_at: String,
}

/// With an action's arguments, the token is for their repository alone and can be revoked.
pub(super) async fn mint(app: &GithubApp, arguments: Option<&Json>) -> Result<Minted, Problem> {
    let narrowed_to = arguments
        .map(|arguments| repository(app, arguments))
        .transpose()?
        .flatten();
    let mut body = json!({});
    let repositories = narrowed_to
        .as_ref()
        .map_or(&app.repositories[..], std::slice::from_ref);
    if !repositories.is_empty() {
        body["repositories"] = json!(repositories);
    }
    if !app.permissions.is_empty() {
        body["permissions"] = json!(app.permissions);
    }
    let proof = jwt::sign(
        &app.private_key,
        None,
        json!({"iss": app.app_id.to_string()}),
    )
    .await?;
    let path = format!("/app/installations/{}/access_tokens", app.installation_id);
    let (client, asking) = (
        issuer::client(&app.ca),
        request(app, Method::POST, &path, &proof).json(&body),
    );
    let Answer { token, expires_at } = asking.read(&client).await?;
    let expires = chrono::DateTime::parse_from_rfc3339(&expires_at)
        .map_err(|_| asking.unusable("its `expires_at` is not a time"))?;
    let revoking = request(app, Method::DELETE, "/installation/token", &token);
    Ok(Minted {
        life: Some(Life::of(
            Time::from(std::time::SystemTime::from(expires)).since(Time::now()),
        )),
        revocation: arguments.map(|_| Revocation::new(client, revoking)),
        narrowed_to,
        ..Minted::new(token)
    })
}

/// The repository that the arguments name, without its owner, which the installation fixes.
fn repository(app: &GithubApp, arguments: &Json) -> Result<Option<String>, Problem> {
    let key = &app.repository_argument;
    let Some(argument) = arguments.get(key) else {
        return Ok(None);
    };
    let named = argument.as_str().unwrap_or_default();
    let name = named.split_once('/').map_or(&*named, |(_, name)| name);
    let fits = |byte: u8| byte.is_ascii_alphanumeric() || b"._-".contains(&byte);
    if !(1..=100).contains(&name.len()) || !name.bytes().all(fits) {
        return Err(Problem::Unfit(format!(
            "the argument `{key}` is not a repository's name"
        )));
    }
    let mut listed = app.repositories.iter();
    if !app.repositories.is_empty() && !listed.any(|listed| listed.eq_ignore_ascii_case(name)) {
        return Err(Problem::Unfit(format!(
            "`{name}` is not among its `repositories`"
        )));
    }
    Ok(Some(name.to_owned()))
}

fn request(app: &GithubApp, method: Method, path: &str, bearer: &str) -> Request {
    Request::new(method, format!("{}{path}", app.api))
        .header("accept", "application/vnd.github+json")
        .header("authorization", format!("Bearer {bearer}"))
}
