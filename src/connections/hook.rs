//! This module handles the webhook requests that GitHub and Slack post. `server::hooks` listens for
//! them.

use std::net::SocketAddr;
use std::path::Path;
use std::time::Duration;

use axum::http::{HeaderMap, StatusCode};
use serde_json::{Value, json};

use super::github_webhook::{self, GithubWebhook};
use super::inbound::IntakeResult;
use super::slack_events::{self, SlackEvents};
use crate::domain::error::{Error, ErrorKind, OrLog, Result};
use crate::domain::input::Name;
use crate::formats::connections::ConnectionEntry;
use crate::formats::json_size;
use crate::formats::rest_api::{self, Port};
use crate::workspace::Workspace;

/// A `HookResponse` is an HTTP status and a JSON body.
pub type HookResponse = (StatusCode, Value);

/// A `HookRequest` is a webhook request whose signature may not have been checked yet.
pub struct HookRequest<'a> {
    pub headers: &'a HeaderMap,
    pub body: &'a [u8],
}

/// An `InboundHook` is a connection that receives signed HTTP requests from a service.
pub trait InboundHook {
    /// Returns the address to listen on.
    fn address(&self) -> Result<SocketAddr>;

    /// Returns how long a response may take, which is a little less than the service waits.
    fn response_timeout(&self) -> Duration;

    /// Returns a warning about what the hook cannot do with its present config, if anything.
    fn config_warning(&self, workspace: &Workspace) -> Option<&'static str>;

    /// Returns true if the request has a valid signature.
    fn is_signed(&self, request: &HookRequest) -> bool;

    /// Handles a request whose signature is valid, and returns the body of the response.
    fn answer(&self, workspace: &mut Workspace, request: &HookRequest) -> Result<Value>;
}

/// Returns the hook for `entry`, or `None` if the entry is another kind of connection.
pub fn open(entry: &ConnectionEntry) -> Result<Option<Box<dyn InboundHook>>> {
    Ok(match &*entry.provider {
        github_webhook::PROVIDER => Some(Box::new(GithubWebhook::open(entry)?)),
        slack_events::PROVIDER => Some(Box::new(SlackEvents::open(entry)?)),
        _ => None,
    })
}

/// Checks the signature of a request to the listener `listener_key`, and handles the request.
pub fn answer(dir: &Path, listener_key: &str, request: &HookRequest) -> HookResponse {
    let mut workspace = Workspace::open(dir.into());
    let entry =
        super::entry_for_listener(&workspace, listener_key).ok_or_log("read the config").flatten();
    // The error gives no detail, because the caller has not yet proved that it knows the secret.
    let Some(hook) = entry.and_then(|entry| open(&entry).ok()?) else {
        return error_response(
            StatusCode::SERVICE_UNAVAILABLE,
            "the connection is disabled, or its config is faulty",
        );
    };
    if !hook.is_signed(request) {
        return error_response(
            StatusCode::UNAUTHORIZED,
            "the signature is missing, wrong or too old",
        );
    }
    match hook.answer(&mut workspace, request) {
        Ok(answer) => (StatusCode::OK, answer),
        Err(error) if error.kind == ErrorKind::Invalid => {
            error_response(StatusCode::BAD_REQUEST, &error.to_string())
        }
        Err(error) => error_response(StatusCode::SERVICE_UNAVAILABLE, &error.to_string()),
    }
}

/// Returns a response that reports `error`.
pub fn error_response(status: StatusCode, error: &str) -> HookResponse {
    (status, json!({ "error": error }))
}

/// Returns the address that a hook's `host` and `port` keys describe.
pub(super) fn address(host: Option<&Name>, port: Option<Port>, default: u16) -> Result<SocketAddr> {
    Ok((rest_api::address(host)?, port.and_then(|port| port.0.try_into().ok()).unwrap_or(default))
        .into())
}

impl HookRequest<'_> {
    /// Returns a header's value, or an empty string if the request lacks it.
    pub(super) fn header(&self, name: &str) -> &str {
        self.headers.get(name).and_then(|value| value.to_str().ok()).unwrap_or_default()
    }

    /// Parses the body as JSON or as a form. If a form has a `payload` field, returns the JSON in
    /// that.
    pub(super) fn payload(&self) -> Result<Value> {
        if self.body.trim_ascii_start().starts_with(b"{") {
            return json(self.body);
        }
        let form: Value = form_urlencoded::parse(self.body).take(FORM_FIELDS).collect();
        form["payload"].as_str().map_or_else(|| Ok(form.clone()), |inner| json(inner.as_bytes()))
    }
}

/// The most form fields that are read. No service sends more.
const FORM_FIELDS: usize = 100;

fn json(bytes: &[u8]) -> Result<Value> {
    json_size::check(bytes)?;
    serde_json::from_slice(bytes)
        .map_err(|cause| Error::invalid(format!("the body is not JSON: {cause}")))
}

impl From<IntakeResult> for Value {
    fn from(outcome: IntakeResult) -> Self {
        match outcome {
            IntakeResult::Accepted(tasks) => json!({ "status": "accepted", "tasks": tasks }),
            IntakeResult::Answered(task) => json!({ "status": "answered", "tasks": [task] }),
            IntakeResult::Repeated(tasks) => json!({ "status": "repeated", "tasks": tasks }),
            IntakeResult::Rejected(reason) => json!({ "status": "rejected", "reason": reason }),
            IntakeResult::Ignored(reason) => json!({ "status": "ignored", "reason": reason }),
        }
    }
}
