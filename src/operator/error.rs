//! Why an operation was not done.

use axum::Json;
use axum::response::{IntoResponse, Response};
use http::StatusCode;
use serde::{Deserialize, Serialize};

use crate::ledger;
use crate::redact::Redact;

#[derive(Debug, Clone, Serialize, Deserialize, thiserror::Error, utoipa::ToSchema)]
#[serde(tag = "error", content = "message", rename_all = "snake_case")]
pub enum Error {
    /// The request, or the policy that it needs, is not valid.
    #[error("{0}")]
    Invalid(String),
    #[error("{0}")]
    NotSignedIn(String),
    /// The role does not allow it.
    #[error("{0}")]
    Forbidden(String),
    #[error("{0}")]
    NotFound(String),
    /// It cannot be done as things stand.
    #[error("{0}")]
    Refused(String),
    #[error("{0}")]
    Failed(String),
}

impl Error {
    pub fn status(&self) -> StatusCode {
        match self {
            Self::Invalid(_) => StatusCode::BAD_REQUEST,
            Self::NotSignedIn(_) => StatusCode::UNAUTHORIZED,
            Self::Forbidden(_) => StatusCode::FORBIDDEN,
            Self::NotFound(_) => StatusCode::NOT_FOUND,
            Self::Refused(_) => StatusCode::CONFLICT,
            Self::Failed(_) => StatusCode::INTERNAL_SERVER_ERROR,
        }
    }

    pub fn invalid(cause: impl ToString) -> Self {
        Self::Invalid(cause.to_string().redact().into_inner())
    }

    pub fn failed(cause: impl ToString) -> Self {
        Self::Failed(cause.to_string().redact().into_inner())
    }
}

impl From<ledger::Error> for Error {
    fn from(error: ledger::Error) -> Self {
        use ledger::Error::*;
        match error {
            Unknown { .. } => Self::NotFound(error.to_string()),
            Folder { .. }
            | Format { .. }
            | Record(_)
            | Unreadable(_)
            | Sql(_)
            | Damaged(_)
            | Watch(_)
            | Random(_) => Self::failed(error),
            _ => Self::Refused(error.to_string()),
        }
    }
}

impl From<serde_json::Error> for Error {
    fn from(error: serde_json::Error) -> Self {
        Self::failed(error)
    }
}

/// The error rides along, so that the guard can show it as a page instead.
impl IntoResponse for Error {
    fn into_response(self) -> Response {
        (self.status(), axum::Extension(self.clone()), Json(self)).into_response()
    }
}
