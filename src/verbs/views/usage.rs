//! This module defines the view of how much of each subscription is used.

use std::collections::BTreeSet;

use schemars::JsonSchema;
use serde::Serialize;

use crate::domain::config::Config;
use crate::domain::time::Time;
use crate::domain::usage::Window;
use crate::projections::state::State;
use crate::rules::usage;

/// A `UsageView` is what an agent last said about one window of its subscription.
#[derive(Serialize, JsonSchema)]
pub struct UsageView {
    pub agent: String,
    pub window: Window,
    /// The share that is used. Null if the agent has not reported on the current window.
    pub percent: Option<f64>,
    /// The share past which no call starts. Null if the config sets none.
    pub max_percent: Option<u32>,
    pub resets_at: Option<Time>,
    pub reported_at: Option<Time>,
}

/// Returns a view of each window that an agent has reported on, or that the config limits.
pub fn all(state: &State, config: &Config, now: Time) -> Vec<UsageView> {
    let reporting = state.totals.usage.iter().map(|report| &report.agent);
    let agents: BTreeSet<_> = reporting.chain(config.agents.keys()).collect();
    let view = |agent: &String, window| {
        let reports = usage::current(state, agent, now);
        let report = reports.into_iter().find(|it| it.usage.window == window);
        let max_percent = usage::max_usage(agent, config).and_then(|max| max.of(window));
        (report.is_some() || max_percent.is_some()).then(|| UsageView {
            agent: agent.clone(),
            window,
            percent: report.map(|it| it.usage.percent),
            max_percent,
            resets_at: report.and_then(|it| it.usage.resets_at),
            reported_at: report.map(|it| it.time),
        })
    };
    let views =
        agents.into_iter().flat_map(|it| [view(it, Window::Session), view(it, Window::Week)]);
    views.flatten().collect()
}
