//! This module holds the clients of external services.
//!
//! Most clients are deserialized straight from their config entry. A client makes one attempt and
//! always has a time limit. Retries are the job of `engine::follow::follower`.
//!
//! `http` makes the requests, `signature` signs and verifies webhooks, and `discord_gateway` is
//! Discord's WebSocket connection. Each other file is the client of one service.

pub mod cloudflare;
pub mod discord;
pub mod discord_gateway;
pub mod email;
pub mod embeddings;
pub mod forge;
pub mod github;
mod http;
pub mod jira;
pub mod ntfy;
pub mod proxmox;
pub mod signature;
pub mod slack;
pub mod webhook;

use std::time::Duration;

use serde_json::Value;

pub use self::http::Url;
use crate::domain::error::{Error, ErrorKind};
use crate::domain::id::TaskId;
use crate::domain::task::Priority;
use crate::domain::time::Time;
use crate::os::host;

/// A `Delivery` is the result of one attempt to use a service.
pub type Delivery<T = ()> = Result<T, DeliveryError>;

/// A `DeliveryError` says why an attempt to use a service failed.
#[derive(Debug)]
pub struct DeliveryError {
    /// The error. Its kind is `Refused` if the problem is in what was sent. Any other kind means
    /// that waiting or changing the config may fix it.
    pub error: Error,
    /// How long the service asked the client to wait before trying again.
    pub retry_after: Option<Duration>,
    /// The HTTP status, if there was a response.
    pub status: Option<u16>,
}

impl DeliveryError {
    /// Returns true if the service rejected what was sent, so that sending it again will not help.
    pub fn is_refusal(&self) -> bool {
        self.error.kind == ErrorKind::Refused
    }

    pub fn of_kind(self, kind: ErrorKind) -> Self {
        Self { error: self.error.with_kind(kind), ..self }
    }
}

/// Runs `second` if `first` succeeded or was refused, since a retry would not change a refusal.
/// Returns the error of `second`, or else the result of `first`.
pub fn then_unless_failed(first: Delivery, second: impl FnOnce() -> Delivery) -> Delivery {
    if first.as_ref().is_err_and(|error| !error.is_refusal()) { first } else { second().and(first) }
}

impl From<Error> for DeliveryError {
    fn from(error: Error) -> Self {
        Self { error, retry_after: None, status: None }
    }
}

impl From<DeliveryError> for Error {
    fn from(error: DeliveryError) -> Self {
        error.error
    }
}

/// A `MessageLevel` says whether a message reports a success, a need for attention or a failure.
#[derive(Clone, Copy, PartialEq)]
pub enum MessageLevel {
    Good,
    /// The message needs a person's attention.
    Caution,
    Bad,
}

/// A `Message` is a notification to send. Its text may come from anyone, so each service must
/// escape it for that service's markup.
pub struct Message {
    /// An id that is the same at each attempt, so that a receiver can drop duplicates.
    pub id: String,
    /// The name of the event that the message reports.
    pub event: &'static str,
    pub time: Time,
    pub level: MessageLevel,
    /// The title, which is a single line.
    pub title: String,
    pub body: String,
    pub task: Option<TaskId>,
    /// The task, as `list --json` prints it.
    pub details: Value,
}

impl Message {
    /// Returns the title and the body as one text.
    pub fn text(&self) -> String {
        format!("{}\n{}", self.title, self.body)
    }

    fn priority(&self) -> Priority {
        if self.level == MessageLevel::Good { Priority::Normal } else { Priority::High }
    }
}

/// A `Channel` is a destination for notifications.
pub trait Channel: Send {
    fn send(&self, message: &Message) -> Delivery;
}

/// Returns the config's value `key`, or else the value of the first of `variables` that is set.
fn or_variable(key: Option<&String>, variables: &[&str]) -> Option<String> {
    key.cloned().or_else(|| variables.iter().find_map(|name| host::variable(name)))
}

/// Returns the config's value `key`, or else the value of the first of `variables` that is set. If
/// there is neither, the error says that the key `name` is missing.
pub fn required(name: &str, key: Option<&String>, variables: &[&str]) -> Result<String, Error> {
    or_variable(key, variables).ok_or_else(|| {
        let other = variables.first().map(|it| format!(", or set {it}")).unwrap_or_default();
        Error::invalid(format!("there is no `{name}`"))
            .hint(format!("give it in the config{other}"))
    })
}

fn is_loopback(host: &str) -> bool {
    let address = host.trim_matches(['[', ']']).parse::<std::net::IpAddr>();
    host == "localhost" || address.is_ok_and(|address| address.is_loopback())
}
