//! This module defines `CallReport`, and the helpers with which adapters fill it in.

use serde_json::Value;

use crate::domain::limits;
use crate::domain::money::MicroUsd;
use crate::domain::run::{CallOutcome, ExitReason, Output};
use crate::domain::text::head_and_tail;
use crate::domain::time::Time;
use crate::domain::usage::WindowUsage;

/// A `CallReport` is the result of one call of an agent.
#[derive(Debug)]
pub struct CallReport {
    pub outcome: CallOutcome,
    /// The agent's final message, or a description of what went wrong.
    pub answer: String,
    /// The JSON in which the agent said how its work ended, if that is apart from its answer.
    pub own_report: Option<Value>,
    /// The id by which the conversation can be resumed.
    pub conversation: Option<String>,
    /// What the whole conversation has cost, if the agent reports only that running total.
    pub conversation_cost: Option<MicroUsd>,
    /// How much of each of its subscription's windows the agent says is used.
    pub usage: Vec<WindowUsage>,
    pub turns: Option<u32>,
    pub denied_tools: Vec<String>,
    /// The call's cost, or `None` if it is unknown.
    pub cost: Option<MicroUsd>,
    /// True if the cost was estimated from token counts.
    pub is_estimate: bool,
    /// The model that answered, if the agent chose it.
    pub model: Option<String>,
    /// The time at which the agent's rate limit is lifted, if the output gave that as data.
    pub reset: Option<Time>,
    /// True if a `Limited` call met an outage and not a rate limit. Other outcomes ignore this.
    pub is_outage: bool,
    /// True if the output shows that no subscription covers the call.
    pub is_billed: bool,
}

impl CallReport {
    /// Returns a report with only an outcome and an answer.
    pub fn new(outcome: CallOutcome, answer: String) -> Self {
        Self {
            outcome,
            answer,
            own_report: None,
            conversation: None,
            conversation_cost: None,
            usage: Vec::new(),
            turns: None,
            denied_tools: Vec::new(),
            cost: None,
            is_estimate: false,
            model: None,
            reset: None,
            is_outage: false,
            is_billed: false,
        }
    }
}

/// Returns the outcome of a call that Nightsmith stopped, or `None` if the agent exited by itself
/// or something else killed it.
pub fn outcome_if_stopped(ending: ExitReason) -> Option<CallOutcome> {
    match ending {
        ExitReason::Stopped => Some(CallOutcome::Interrupted),
        ExitReason::TimedOut | ExitReason::Silent => Some(CallOutcome::TimedOut),
        ExitReason::Exited(_) | ExitReason::Signaled(_) => None,
    }
}

/// Describes how the agent's process ended, and quotes its standard error, shortened if it is long.
pub fn describe_exit(output: &Output<String>) -> String {
    let stderr = head_and_tail(output.stderr.trim(), limits::REASON_BYTES);
    let colon = if stderr.is_empty() { "" } else { ": " };
    format!("it {}{colon}{stderr}", output.ending)
}
