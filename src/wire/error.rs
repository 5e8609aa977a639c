//! JSON-RPC error objects and their codes.

use std::fmt::Display;

use serde_json::json;

use super::{Json, Object};

pub const PARSE_ERROR: i64 = -32700;
pub const INVALID_REQUEST: i64 = -32600;
pub const METHOD_NOT_FOUND: i64 = -32601;
pub const INVALID_PARAMS: i64 = -32602;
pub const INTERNAL_ERROR: i64 = -32603;
/// Before 2026-07-28, which uses [`INVALID_PARAMS`] instead.
pub const RESOURCE_NOT_FOUND: i64 = -32002;
pub const HEADER_MISMATCH: i64 = -32020;
pub const MISSING_CAPABILITY: i64 = -32021;
pub const UNSUPPORTED_VERSION: i64 = -32022;

// Postern's own codes lie outside the range that JSON-RPC reserves.

/// The server certainly did not act.
pub const SERVER_UNAVAILABLE: i64 = -31001;
/// The request was sent and no answer came.
pub const OUTCOME_UNKNOWN: i64 = -31002;
/// The record cannot be written, so nothing is sent.
pub const RECORD_UNAVAILABLE: i64 = -31003;
/// The caller is not known, is stopped, or is past a limit.
pub const REFUSED: i64 = -31004;
pub const CANCELLED: i64 = -31005;

pub fn new(code: i64, message: impl Display) -> Object {
    json!({"code": code, "message": message.to_string()}).into()
}

pub fn with_data(code: i64, message: impl Display, data: impl Into<Json>) -> Object {
    new(code, message).with("data", &data.into())
}

pub fn invalid_params(message: impl Display) -> Object {
    new(INVALID_PARAMS, message)
}

pub fn method_not_found(method: &str) -> Object {
    new(
        METHOD_NOT_FOUND,
        format_args!("Method not found: {method:.200}"),
    )
}

pub fn code(error: &Object) -> Option<i64> {
    error.get("code")?.as_i64()
}

pub fn message(error: &Object) -> String {
    error.str("message").unwrap_or_default().into_owned()
}
