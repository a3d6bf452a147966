//! This module decides whether an agent has used as much of its subscription as the config allows.

use super::agents::{Agent, Hold, HoldCause};
use crate::domain::config::Config;
use crate::domain::time::{MINUTE_MS, Time};
use crate::domain::usage::MaxUsage;
use crate::projections::state::{State, UsageReport};

/// How long a report holds if it does not say when its window ends.
const UNKNOWN_RESET_MS: u64 = 15 * MINUTE_MS;
/// A report that is younger than this is not asked for again.
const FRESH_MS: u64 = MINUTE_MS;

/// Returns the shares that the config allows the agent with this name.
pub fn max_usage(agent: &str, config: &Config) -> Option<MaxUsage> {
    config.agents.get(agent)?.max_usage_percent
}

/// Returns the time after which a report no longer says anything about its window.
pub fn expiry(report: &UsageReport) -> Time {
    let end = report.usage.resets_at.unwrap_or(report.time.after(UNKNOWN_RESET_MS));
    end.min(report.time.after(report.usage.window.longest_ms()))
}

/// Returns the latest report about each of the agent's windows that has not ended since.
pub fn current<'a>(state: &'a State, agent: &str, now: Time) -> Vec<&'a UsageReport> {
    state.totals.usage.iter().filter(|it| it.agent == agent && now < expiry(it)).collect()
}

/// Returns the hold on an agent that has reached its share of a window. It lasts until the last such
/// window ends.
pub fn hold(state: &State, agent: &Agent, config: &Config, now: Time) -> Option<Hold> {
    let max = max_usage(&agent.name, config)?;
    let holds = current(state, &agent.key(), now).into_iter().filter_map(|report| {
        let (window, percent) = (report.usage.window, report.usage.percent);
        let max_percent = max.of(window).filter(|max| percent >= f64::from(*max))?;
        let cause = HoldCause::Usage { window, percent, max_percent };
        Some(Hold { agent: agent.key(), until: expiry(report), cause })
    });
    holds.max_by_key(|hold| hold.until)
}

/// Returns true if the agent must be asked for its usage before its next call.
pub fn is_query_due(state: &State, agent: &Agent, config: &Config, now: Time) -> bool {
    let is_fresh = |report: &&UsageReport| now.since(report.time) < FRESH_MS;
    max_usage(&agent.name, config).is_some()
        && !current(state, &agent.key(), now).iter().any(is_fresh)
}
