//! This module reads the usage of a Claude subscription, as Claude Code reports it.

use serde_json::{Value, json};

use super::{PROGRAM, variables};
use crate::agent::usage::{self, QUERY_ID, UsageQuery};
use crate::domain::usage::{Window, WindowUsage};

const WINDOWS: [(&str, Window); 2] = [("five_hour", Window::Session), ("seven_day", Window::Week)];

pub fn query() -> UsageQuery {
    let request = json!({ "subtype": "get_usage" });
    UsageQuery {
        argv: &[
            PROGRAM,
            "--print",
            "--input-format=stream-json",
            "--output-format=stream-json",
            "--verbose",
            "--setting-sources=user",
            "--strict-mcp-config",
            "--no-session-persistence",
        ],
        variables: variables(),
        input: vec![
            json!({ "type": "control_request", "request_id": QUERY_ID, "request": request }),
        ],
        read: |answer| {
            let limits = &answer["response"]["response"]["rate_limits"];
            let read = |(name, window)| {
                let it: &Value = &limits[name];
                usage::window(window, it["utilization"].as_f64(), &it["resets_at"])
            };
            WINDOWS.into_iter().filter_map(read).collect()
        },
    }
}

/// Reads the `rate_limit_info` of an event, whose shares run from 0 to 1.
pub fn in_event(info: &Value) -> Vec<WindowUsage> {
    let read = |(name, window)| {
        let own = Some(info).filter(|_| info["rateLimitType"] == name);
        let it = info["unifiedWindows"].get(name).or(own)?;
        usage::window(window, it["utilization"].as_f64().map(|it| it * 100.0), &it["resetsAt"])
    };
    WINDOWS.into_iter().filter_map(read).collect()
}
