//! This module reads the usage of a ChatGPT subscription, as Codex reports it.

use serde_json::{Value, json};

use super::{PROGRAM, VARIABLES};
use crate::agent::usage::{self, QUERY_ID, UsageQuery};
use crate::domain::time::MINUTE_MS;
use crate::domain::usage::{Window, WindowUsage};
use crate::os::host;

pub fn query() -> UsageQuery {
    let client = json!({ "name": "nightsmith", "version": env!("CARGO_PKG_VERSION") });
    UsageQuery {
        argv: &[PROGRAM, "app-server"],
        variables: host::select_variables(VARIABLES),
        input: vec![
            json!({ "id": 0, "method": "initialize", "params": { "clientInfo": client } }),
            json!({ "method": "initialized" }),
            json!({ "id": QUERY_ID, "method": "account/rateLimits/read" }),
        ],
        read: |answer| {
            let keys = ["usedPercent", "windowDurationMins", "resetsAt"];
            windows(&answer["result"]["rateLimits"], keys)
        },
    }
}

/// Reads the field `rate_limits` of a line in Codex's session file.
pub fn in_session_file(limits: &Value) -> Vec<WindowUsage> {
    windows(limits, ["used_percent", "window_minutes", "resets_at"])
}

/// The two windows are told apart by their length, since a plan may have only the longer one.
fn windows(limits: &Value, [percent, minutes, reset]: [&str; 3]) -> Vec<WindowUsage> {
    let read = |it: &Value| {
        let window = Window::of_length(it[minutes].as_u64()?.saturating_mul(MINUTE_MS));
        usage::window(window, it[percent].as_f64(), &it[reset])
    };
    [&limits["primary"], &limits["secondary"]].into_iter().filter_map(read).collect()
}
