//! Calls the API, in this process or at a hub, so that each command is written once for both.

use std::fmt::Display;
use std::path::PathBuf;

use axum::Router;
use axum::body::Body;
use bytes::Bytes;
use http::header::{AUTHORIZATION, CONTENT_TYPE};
use http::{Method, Request, Response};
use http_body_util::{BodyExt, Full};
use percent_encoding::{NON_ALPHANUMERIC, utf8_percent_encode};
use serde::Serialize;
use serde::de::DeserializeOwned;
use tower_service::Service;

use super::{Error, Operations, Result, api, guard};
use crate::policy::ClientTls;
use crate::system;

pub enum Client {
    Local(Operations, Router),
    Hub {
        http: system::http::Client,
        address: String,
        token: String,
    },
}

/// Text as one segment of a path, or as the value of a query.
pub fn segment(text: &str) -> impl Display {
    utf8_percent_encode(text, NON_ALPHANUMERIC)
}

/// Each `path` is below `/api/v1`.
impl Client {
    pub fn local(operations: Operations) -> Self {
        let routes = api::routes().with_state(operations.office.clone());
        Self::Local(operations, routes)
    }

    pub fn hub(address: &str, token: &str, ca: Option<PathBuf>) -> Self {
        Self::Hub {
            http: system::http::Client::new(&ClientTls { ca, identity: None }),
            address: address.trim_end_matches('/').to_owned(),
            token: token.trim().to_owned(),
        }
    }

    pub async fn get<T: DeserializeOwned>(&self, path: &str) -> Result<T> {
        read(self.stream(path).await?).await
    }

    pub async fn post<T: DeserializeOwned>(&self, path: &str, body: &impl Serialize) -> Result<T> {
        let body = serde_json::to_vec(body)?.into();
        read(self.send(Method::POST, path, body).await?).await
    }

    pub async fn delete<T: DeserializeOwned>(&self, path: &str) -> Result<T> {
        read(self.send(Method::DELETE, path, Bytes::new()).await?).await
    }

    /// As [`Self::get`], for an answer that is read as it arrives.
    pub async fn stream(&self, path: &str) -> Result<Response<Body>> {
        self.send(Method::GET, path, Bytes::new()).await
    }

    async fn send(&self, method: Method, path: &str, body: Bytes) -> Result<Response<Body>> {
        let request = Request::builder()
            .method(method)
            .header(CONTENT_TYPE, "application/json");
        let (path, body) = (format!("{}{path}", api::ROOT), Full::new(body));
        let response = match self {
            Self::Local(operations, routes) => {
                let request = request.uri(path).extension(operations.clone()).body(body);
                let Ok(response) = routes.clone().call(request.map_err(Error::invalid)?).await;
                guard::explained(response).await
            }
            Self::Hub {
                http,
                address,
                token,
            } => {
                let request = request.uri(format!("{address}{path}"));
                let request = request.header(AUTHORIZATION, format!("Bearer {token}"));
                let request = (request.body(body)).map_err(|cause| {
                    Error::invalid(format!("the token or address is malformed: {cause}"))
                })?;
                let response =
                    http.send(request)
                        .await
                        .map_err(|error| match error.not_sent() {
                            true => Error::failed(format!("{address}: {error}")),
                            false => Error::failed(format!(
                                "{address} gave no answer, and may have acted: {error}"
                            )),
                        })?;
                response.map(Body::new)
            }
        };
        let status = response.status();
        if status.is_success() {
            return Ok(response);
        }
        let foreign = || {
            Error::failed(format!(
                "the hub answered {status}, and not as Postern's API does"
            ))
        };
        Err(read(response).await.unwrap_or_else(|_| foreign()))
    }
}

async fn read<T: DeserializeOwned>(response: Response<Body>) -> Result<T> {
    let body = response
        .into_body()
        .collect()
        .await
        .map_err(Error::failed)?;
    serde_json::from_slice(&body.to_bytes())
        .map_err(|cause| Error::failed(format!("the answer is not that of Postern's API: {cause}")))
}
