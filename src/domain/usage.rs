//! This module defines how much of a subscription has been used, and how much of it tasks may use.

use schemars::JsonSchema;
use serde::{Deserialize, Serialize};
use strum::Display;

use super::input::Percent;
use super::time::{DAY_MS, HOUR_MS, Time};

/// A `Window` is a period after which a subscription's allowance starts again.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize, JsonSchema, Display)]
#[serde(rename_all = "snake_case")]
#[strum(serialize_all = "snake_case")]
pub enum Window {
    /// The short window, which is five hours for Claude Code and Codex.
    Session,
    Week,
}

impl Window {
    /// Returns the window that lasts this long.
    pub fn of_length(length_ms: u64) -> Self {
        if length_ms <= DAY_MS { Self::Session } else { Self::Week }
    }

    /// Returns the longest time for which a report about this window can hold.
    pub fn longest_ms(self) -> u64 {
        HOUR_MS + if self == Self::Session { DAY_MS } else { 31 * DAY_MS }
    }
}

/// A `WindowUsage` is the share of one window that an agent says is used.
#[derive(Clone, Copy, Debug, PartialEq, Serialize, Deserialize, JsonSchema)]
pub struct WindowUsage {
    pub window: Window,
    pub percent: f64,
    /// The end of the window. Absent if the agent did not say.
    pub resets_at: Option<Time>,
}

/// `MaxUsage` holds the shares of a subscription's windows past which no call starts.
#[derive(Clone, Copy, Debug, Default, Serialize, Deserialize, JsonSchema)]
#[serde(default, deny_unknown_fields, expecting = "the keys `session` and `week`")]
pub struct MaxUsage {
    pub session: Option<Percent>,
    #[serde(alias = "weekly")]
    pub week: Option<Percent>,
}

impl MaxUsage {
    pub fn of(self, window: Window) -> Option<u32> {
        if window == Window::Session { self.session } else { self.week }.map(|percent| percent.0)
    }
}
