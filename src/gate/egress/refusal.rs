//! Why a request got no answer from the origin.

use std::fmt::Display;
use std::time::Duration;

use http::StatusCode;

use crate::gate::results;
use crate::ledger;
use crate::redact::Redact;
use crate::upstream::Failure;
use crate::wire::error;

/// Postern's own answer to a request.
#[derive(Debug)]
pub struct Refusal {
    pub status: StatusCode,
    pub why: String,
    pub retry_after: Option<Duration>,
    pub(super) outcome: &'static str,
}

impl Refusal {
    pub(super) fn new(status: StatusCode, why: impl Display) -> Self {
        Self {
            status,
            why: why.to_string().redact().into_inner(),
            retry_after: None,
            outcome: "denied",
        }
    }

    pub(super) fn forbidden(why: impl Display) -> Self {
        Self::new(StatusCode::FORBIDDEN, why)
    }

    /// The same for a route that is out of reach as for one that does not exist.
    pub(super) fn no_route() -> Self {
        Self::new(
            StatusCode::NOT_FOUND,
            "No egress route is served here under that name.",
        )
    }
}

impl From<ledger::Error> for Refusal {
    fn from(error: ledger::Error) -> Self {
        Self::new(
            StatusCode::SERVICE_UNAVAILABLE,
            error::message(&results::no_record(error)),
        )
    }
}

impl From<Failure> for Refusal {
    fn from(failure: Failure) -> Self {
        let (outcome, what) = match failure.may_have_acted() {
            true => (
                "outcome_unknown",
                "gave no usable answer, and may have acted",
            ),
            false => ("failed", "is unavailable"),
        };
        Self {
            outcome,
            ..Self::new(
                StatusCode::BAD_GATEWAY,
                format_args!("The origin {what}: {failure}"),
            )
        }
    }
}
