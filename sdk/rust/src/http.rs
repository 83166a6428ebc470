//! Requests from a controller or a backend to the hosts that the operator has allowed. Redirects are not followed.

use std::fmt;
use std::time::Duration;

use serde::Serialize;
use serde::de::DeserializeOwned;

use crate::host;

const RESERVED: &percent_encoding::AsciiSet = &percent_encoding::NON_ALPHANUMERIC.remove(b'-').remove(b'.');

/// A request, which does nothing until it is sent.
#[derive(Debug, Clone, PartialEq)]
#[non_exhaustive]
#[must_use]
#[allow(missing_docs)]
pub struct Request {
    pub method: String,
    pub url: String,
    pub headers: Vec<(String, String)>,
    pub body: Vec<u8>,
    pub timeout: Option<Duration>,
}

/// A whole response, with any code.
#[derive(Debug, Clone, PartialEq)]
#[non_exhaustive]
#[allow(missing_docs)]
pub struct Response {
    pub code: u16,
    /// Their names are in lower case.
    pub headers: Vec<(String, String)>,
    pub body: Vec<u8>,
}

/// Why there is no response, or no successful one.
#[derive(Debug, Clone, PartialEq)]
#[non_exhaustive]
pub enum HttpError {
    /// The host is not allowed, or this hook may not make requests.
    Forbidden(String),
    /// The request is malformed.
    Invalid(String),
    /// No whole response came in time, or it was too large. The peer may have acted on the request.
    Failed(String),
}

impl fmt::Display for HttpError {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        let (Self::Forbidden(message) | Self::Invalid(message) | Self::Failed(message)) = self;
        f.write_str(message)
    }
}

impl std::error::Error for HttpError {}

/// Text that stays one step of a URL's path, or one value in its query.
pub fn escape(text: &str) -> String {
    percent_encoding::utf8_percent_encode(text, RESERVED).to_string()
}

impl Request {
    /// With no headers and no body.
    pub fn new(method: &str, url: impl Into<String>) -> Self {
        Self { method: method.into(), url: url.into(), headers: Vec::new(), body: Vec::new(), timeout: None }
    }

    /// Adds a header.
    pub fn header(mut self, name: &str, value: impl Into<String>) -> Self {
        self.headers.push((name.into(), value.into()));
        self
    }

    /// Sets the body.
    pub fn body(self, body: impl Into<Vec<u8>>) -> Self {
        Self { body: body.into(), ..self }
    }

    /// Sets the body, and its content type.
    pub fn json(self, body: impl Serialize) -> Self {
        self.header("content-type", "application/json").body(serde_json::json!(body).to_string())
    }

    /// Gives up sooner than the operator's limit.
    pub fn timeout(self, timeout: Duration) -> Self {
        Self { timeout: Some(timeout), ..self }
    }

    /// Waits for the whole response.
    pub fn send(self) -> Result<Response, HttpError> {
        host::call_host(self)
    }
}

impl Response {
    /// An error unless the code is from 200 to 299.
    pub fn successful(self) -> Result<Self, HttpError> {
        match self.code {
            200..300 => Ok(self),
            code => Err(HttpError::Failed(format!("an HTTP request was answered with {code}: {:.200}", self.text()))),
        }
    }

    /// The body, as UTF-8.
    pub fn text(&self) -> String {
        String::from_utf8_lossy(&self.body).into()
    }

    /// The body, as JSON.
    pub fn json<T: DeserializeOwned>(&self) -> serde_json::Result<T> {
        serde_json::from_slice(&self.body)
    }
}
