//! This module parses Claude Code's `stream-json` output line by line.

use std::collections::{BTreeMap, BTreeSet};

use serde_json::Value;

use crate::agent::prices::{self, Prices};
use crate::agent::{AgentEvent, text};
use crate::domain::limits;
use crate::domain::money::MicroUsd;
use crate::domain::text::headline;
use crate::domain::time::Time;
use crate::domain::usage::WindowUsage;

/// The keys of a tool's input that best describe what the tool call does, in order of preference.
const TOOL_SUBJECTS: [&str; 6] = ["command", "file_path", "pattern", "url", "query", "description"];

/// A `ClaudeParser` accumulates the state of one call from Claude Code's output.
#[derive(Debug, Default)]
pub struct ClaudeParser {
    prices: Prices,
    pub conversation: Option<String>,
    /// The last result event, unless the agent has sent a message since.
    pub result: Option<Value>,
    /// The kind of the last API error, as Claude Code names it.
    pub api_error: Option<String>,
    /// The number of times that the last API error has been retried.
    pub retries: u64,
    pub is_over_usage_limit: bool,
    /// The time at which the usage limit is lifted.
    pub reset: Option<Time>,
    pub usage: Vec<WindowUsage>,
    /// The source of the API key, as Claude Code reports it at startup.
    key_source: String,
    /// True if the API has reported on a subscription's limits, which it does only for a login.
    has_subscription: bool,
    /// True if the call has used paid usage beyond the subscription's limits.
    uses_overage: bool,
    pub turns: Option<u32>,
    pub denied_tools: BTreeSet<String>,
    /// The cost in US dollars that result events have reported.
    reported_usd: f64,
    /// The model and the usage of each message whose cost no result has reported yet, by message
    /// id.
    unreported: BTreeMap<String, (String, Value)>,
}

impl ClaudeParser {
    pub fn new(prices: Prices) -> Self {
        Self { prices, ..Self::default() }
    }

    /// Parses one line, and returns the events in it.
    pub fn parse_line(&mut self, line: &str) -> Vec<AgentEvent> {
        let Ok(line) = serde_json::from_str::<Value>(line) else { return Vec::new() };
        if let Some(id) = line["session_id"].as_str().filter(|id| id.len() <= limits::NAME_BYTES) {
            self.conversation = Some(id.into());
        }
        match (text(&line["type"]), text(&line["subtype"])) {
            ("assistant", _) => return self.handle_message(&line),
            ("stream_event", _) => self.handle_stream_event(&line),
            ("result", _) => self.handle_result(line),
            ("rate_limit_event", _) => {
                let info = &line["rate_limit_info"];
                self.is_over_usage_limit =
                    info["status"] == "rejected" && info["isUsingOverage"] != true;
                let seconds = info["resetsAt"].as_i64().filter(|_| self.is_over_usage_limit);
                self.reset = seconds.map(|seconds| Time(seconds.saturating_mul(1000)));
                self.has_subscription = true;
                for new in super::usage::in_event(info) {
                    self.usage.retain(|old| old.window != new.window);
                    self.usage.push(new);
                }
                self.uses_overage |= info["isUsingOverage"] == true || info["overageInUse"] == true;
            }
            ("system", "init") => self.key_source = text(&line["apiKeySource"]).into(),
            ("system", "api_retry") => {
                self.api_error = Some(text(&line["error"]).into());
                self.retries = line["attempt"].as_u64().unwrap_or_default();
                return vec![AgentEvent::ApiError(text(&line["error"]).into())];
            }
            ("system", "permission_denied") => {
                self.record_denial(&line);
                return vec![AgentEvent::ToolDenied { tool: text(&line["tool_name"]).into() }];
            }
            _ => {}
        }
        Vec::new()
    }

    /// Returns the cost so far, and whether part of it is estimated from token counts.
    pub fn cost_so_far(&self) -> (MicroUsd, bool) {
        let estimated: f64 = self
            .unreported
            .values()
            .map(|(model, usage)| prices::claude_cost(&self.prices, model, usage))
            .sum();
        (MicroUsd::from_usd(self.reported_usd + estimated).unwrap_or_default(), estimated > 0.0)
    }

    /// Returns true if the output shows that the call is billed by the token, whatever login the
    /// user has.
    pub fn shows_billing(&self) -> bool {
        self.uses_overage
            || match &*self.key_source {
                "" | "none" => false,
                // Claude Code prefers a subscription to the Console's key. A subscription is
                // reported with the first answer, so the key is in use if that report is missing.
                "/login managed key" => !self.has_subscription && self.has_answered(),
                _ => true,
            }
    }

    fn has_answered(&self) -> bool {
        self.result.is_some() || self.reported_usd > 0.0 || self.unreported.len() > 1
    }

    fn handle_message(&mut self, line: &Value) -> Vec<AgentEvent> {
        self.result = None;
        (self.api_error, self.retries) = (line["error"].as_str().map(Into::into), 0);
        self.record_usage(&line["message"]);
        let blocks = line["message"]["content"].as_array().into_iter().flatten();
        let describe = |block: &Value| match text(&block["type"]) {
            "text" => Some(AgentEvent::Message(text(&block["text"]).trim().into())),
            "tool_use" => {
                let subject = TOOL_SUBJECTS.iter().find_map(|key| block["input"][key].as_str());
                let (tool, subject) =
                    (text(&block["name"]).into(), subject.unwrap_or_default().into());
                Some(AgentEvent::ToolCall { tool, subject })
            }
            _ => None,
        };
        blocks.filter_map(describe).collect()
    }

    fn handle_stream_event(&mut self, line: &Value) {
        let event = &line["event"];
        match text(&event["type"]) {
            "message_start" => {
                (self.api_error, self.retries) = (None, 0);
                self.record_usage(&event["message"]);
            }
            "message_delta" => {
                if let Some((_, usage)) = self.unreported.get_mut(text(&line["api_message_id"])) {
                    usage["output_tokens"] = event["usage"]["output_tokens"].clone();
                }
            }
            _ => {}
        }
    }

    /// Records a message's usage once. Each block of a message repeats the usage that the message
    /// started with.
    fn record_usage(&mut self, message: &Value) {
        if message["usage"].is_object() {
            let opening = || (text(&message["model"]).into(), message["usage"].clone());
            self.unreported.entry(text(&message["id"]).into()).or_insert_with(opening);
        }
    }

    fn handle_result(&mut self, result: Value) {
        // `total_cost_usd` includes the earlier processes of a resumed conversation, so the
        // increment is preferred. In versions without the increment, the total covers only this
        // process.
        match result["model_usage_since_last_result"].as_object() {
            Some(models) => {
                self.reported_usd +=
                    models.values().filter_map(|model| model["costUSD"].as_f64()).sum::<f64>();
            }
            None => {
                self.reported_usd = result["total_cost_usd"].as_f64().unwrap_or(self.reported_usd);
            }
        }
        self.unreported.clear();
        let turns = result["num_turns"].as_u64().and_then(|turns| u32::try_from(turns).ok());
        self.turns = turns.map(|turns| turns.saturating_add(self.turns.unwrap_or_default()));
        result["permission_denials"]
            .as_array()
            .into_iter()
            .flatten()
            .for_each(|denial| self.record_denial(denial));
        // An agent that lingers after its answer is interrupted. The resulting "aborted" result
        // must not replace the answer.
        if self.result.is_none() || !text(&result["terminal_reason"]).starts_with("aborted") {
            self.result = Some(result);
        }
    }

    fn record_denial(&mut self, denial: &Value) {
        if self.denied_tools.len() < limits::DENIED_TOOLS {
            let name =
                denial["tool_name"].as_str().map(|name| headline(name, limits::TOOL_NAME_CHARS));
            self.denied_tools.extend(name);
        }
    }
}
