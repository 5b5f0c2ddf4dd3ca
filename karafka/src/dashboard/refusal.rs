//! Why a request was not served, as the page shows it.

use std::fmt::Display;

use axum::Json;
use axum::http::StatusCode;
use axum::response::{IntoResponse, Response};
use serde::Serialize;

use crate::operations::OperationError;

#[derive(Clone, Serialize)]
pub struct Refusal {
    #[serde(skip)]
    pub status: StatusCode,
    error: String,
    help: String,
}

impl Refusal {
    pub fn new(status: StatusCode, error: impl Display, help: impl Display) -> Self {
        Self { status, error: error.to_string(), help: help.to_string() }
    }

    pub fn invalid(error: impl Display, help: impl Display) -> Self {
        Self::new(StatusCode::BAD_REQUEST, error, help)
    }
}

impl From<OperationError> for Refusal {
    fn from(error: OperationError) -> Self {
        let status = match error.is_invalid {
            true => StatusCode::BAD_REQUEST,
            false => StatusCode::SERVICE_UNAVAILABLE,
        };
        let text = error.to_string();
        let (cause, help) = text.split_once("\n  help: ").unwrap_or((&text, ""));
        // A page has no such flag.
        Self::new(status, cause, help.replace(", or raise `--timeout`", ""))
    }
}

impl IntoResponse for Refusal {
    fn into_response(self) -> Response {
        (self.status, Json(self)).into_response()
    }
}
