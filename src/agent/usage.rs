//! This module defines how an agent is asked for its subscription's usage, and reads the answers.

use std::ffi::OsString;

use jiff::Timestamp;
use serde_json::Value;

use crate::domain::time::Time;
use crate::domain::usage::{Window, WindowUsage};

/// The id of the request in a `UsageQuery`, by which the line with the answer is found.
pub const QUERY_ID: &str = "nightsmith-usage";

/// A `UsageQuery` is a command that tells a subscription's usage without calling a model.
pub struct UsageQuery {
    pub argv: &'static [&'static str],
    /// The variables that the command gets in addition to the usual ones and its credentials.
    pub variables: Vec<(String, OsString)>,
    /// The command's input, one message on each line.
    pub input: Vec<Value>,
    /// Reads the line of output that has `QUERY_ID`.
    pub read: fn(&Value) -> Vec<WindowUsage>,
}

/// Returns the usage of one window, unless the agent left out its share.
pub fn window(window: Window, percent: Option<f64>, resets_at: &Value) -> Option<WindowUsage> {
    let percent = (percent.filter(|it| *it >= 0.0)? * 100.0).round() / 100.0;
    Some(WindowUsage { window, percent, resets_at: time(resets_at) })
}

/// Reads a time that is given in RFC 3339, or in seconds since 1970.
pub fn time(json: &Value) -> Option<Time> {
    let text = json.as_str().map_or_else(|| json.to_string(), Into::into);
    let seconds =
        text.split('.').next().and_then(|it| Timestamp::from_second(it.parse().ok()?).ok());
    seconds.or_else(|| text.parse().ok()).map(Time::from)
}
