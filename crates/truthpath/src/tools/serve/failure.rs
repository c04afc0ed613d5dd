//! A refusal, in the shape of OpenAI's errors.

use axum::Json;
use axum::http::{HeaderValue, StatusCode, header};
use axum::response::{IntoResponse, Response};
use serde_json::{Value, json};

use crate::base::Error;

#[derive(Clone)]
pub struct Failure {
    status: StatusCode,
    code: &'static str,
    pub message: String,
    /// The request's field that is at fault.
    param: Option<String>,
}

impl Failure {
    pub fn new(status: StatusCode, code: &'static str, message: impl ToString) -> Self {
        Self {
            status,
            code,
            message: message.to_string(),
            param: None,
        }
    }

    pub fn invalid(message: impl ToString) -> Self {
        Self::new(StatusCode::BAD_REQUEST, "invalid_request", message)
    }

    pub fn in_field(param: &str, fault: impl std::fmt::Display) -> Self {
        Self {
            param: Some(param.into()),
            ..Self::invalid(format!("`{param}`: {fault}"))
        }
    }

    /// Why the detector cannot take a row. It names no file of the server.
    pub fn of_row(error: &Error) -> Self {
        match error {
            Error::Model(truthpath_model::Error::TooLong { tokens, limit, .. }) => {
                Self::too_long(format!(
                    "prompt and reply take {tokens}, and do not fit the model's {limit} tokens; shorten them"
                ))
            }
            Error::Model(cause) if cause.is_too_long() => Self::too_long(cause),
            Error::Model(truthpath_model::Error::File { problem, .. }) => Self::invalid(problem),
            Error::Model(truthpath_model::Error::Input(_)) | Error::Unscorable(_) => {
                Self::invalid(error)
            }
            _ => Self::internal(),
        }
    }

    fn too_long(message: impl ToString) -> Self {
        Self::new(StatusCode::BAD_REQUEST, "context_length_exceeded", message)
    }

    /// The cause may name files of the server, so only its log holds that.
    pub fn internal() -> Self {
        let message = "the model could not be run; the service's log says why";
        Self::new(StatusCode::INTERNAL_SERVER_ERROR, "model_failed", message)
    }

    pub fn body(&self) -> Value {
        let kind = match self.status {
            StatusCode::TOO_MANY_REQUESTS => "rate_limit_error",
            StatusCode::INTERNAL_SERVER_ERROR | StatusCode::BAD_GATEWAY => "server_error",
            _ => "invalid_request_error",
        };
        json!({"error": {"message": self.message, "type": kind, "param": self.param, "code": self.code}})
    }
}

impl IntoResponse for Failure {
    fn into_response(self) -> Response {
        let mut response = (self.status, Json(self.body())).into_response();
        let advice = match self.status {
            StatusCode::TOO_MANY_REQUESTS => Some((header::RETRY_AFTER, "1")),
            StatusCode::UNAUTHORIZED => Some((header::WWW_AUTHENTICATE, "Bearer")),
            _ => None,
        };
        let advice = advice.map(|(name, value)| (name, HeaderValue::from_static(value)));
        response.headers_mut().extend(advice);
        response
    }
}
