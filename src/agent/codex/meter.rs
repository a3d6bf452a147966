//! This module tracks what a call of Codex has cost so far.
//!
//! Codex's output gives token counts only at the end of a turn, and none if the turn fails or is
//! killed. Codex's own session file for the thread has them after each response, so that file is
//! read instead.

use std::path::{Path, PathBuf};

use serde_json::Value;

use super::{credentials, usage};
use crate::agent::prices::{self, Prices};
use crate::agent::{CallFiles, text};
use crate::domain::error::OrLog;
use crate::domain::limits;
use crate::domain::money::MicroUsd;
use crate::domain::time::Time;
use crate::domain::usage::WindowUsage;
use crate::os::files::{self, Tail};

const USAGE_RECORD: &str = "token_usage_record";
const RATE_LIMITS: &str = "rate_limits";
/// The type of the line that names a turn's model, which the usage records of Codex 0.169 omit.
const TURN_CONTEXT: &str = "turn_context";

/// A `CostMeter` adds up the cost of one call from Codex's session file.
pub struct CostMeter {
    prices: Prices,
    /// The time at which the call started. Earlier records belong to earlier calls.
    started: Time,
    /// A link to Codex's home folder in a sandbox. The link is created only when the call starts.
    sandbox_home: PathBuf,
    session_file: Option<Tail>,
    /// The cost so far, or `None` once a model without a price has been used.
    cost: Option<MicroUsd>,
    model_of_turn: Option<String>,
    /// The model of the latest response.
    pub model: Option<String>,
    /// The subscription's usage after the latest response.
    pub usage: Vec<WindowUsage>,
}

impl CostMeter {
    pub fn new(prices: Prices, files: &CallFiles) -> Self {
        let started = files::modified(&files.prompt).map(Time::from).unwrap_or_default();
        Self {
            prices,
            started,
            sandbox_home: files.sandbox_home.clone(),
            session_file: None,
            cost: Some(MicroUsd(0)),
            model_of_turn: None,
            model: None,
            usage: Vec::new(),
        }
    }

    /// Reads the usage records that have been added to the session file of `thread`.
    pub fn read(&mut self, thread: &str) {
        if self.session_file.is_none() {
            let home = if self.sandbox_home.is_symlink() {
                self.sandbox_home.clone()
            } else {
                credentials::codex_home()
            };
            self.session_file = find_session_file(&home, thread).and_then(|path| {
                Tail::open(&path, limits::OUTPUT_LINE_BYTES).ok_or_log("open Codex's session file")
            });
        }
        let next_line = |file: &mut Tail| file.line().ok_or_log("read Codex's session file")?;
        while let Some(line) = self.session_file.as_mut().and_then(next_line) {
            let marks = [USAGE_RECORD, TURN_CONTEXT, RATE_LIMITS];
            let line = Some(line).filter(|line| marks.iter().any(|mark| line.contains(mark)));
            let Some(line) = line.and_then(|line| serde_json::from_str::<Value>(&line).ok()) else {
                continue;
            };
            let time = text(&line["timestamp"]).parse::<jiff::Timestamp>().map(Time::from);
            let model = line["payload"]["model"].as_str().map(String::from);
            let is_own = time.is_ok_and(|time| time >= self.started);
            let usage = usage::in_session_file(&line["payload"][RATE_LIMITS]);
            if is_own && !usage.is_empty() {
                self.usage = usage;
            }
            if line["type"] == TURN_CONTEXT {
                self.model_of_turn = model;
            } else if line["type"] == USAGE_RECORD && is_own {
                let model = model.or_else(|| self.model_of_turn.clone()).unwrap_or_default();
                self.add(&model, &line["payload"]["usage"]);
            }
        }
    }

    /// Adds the usage of a whole turn if no usage record has been read. Some versions of Codex
    /// write no such records.
    pub fn add_if_no_records(&mut self, model: &str, usage: &Value) {
        if self.model.is_none() {
            let model = self.model_of_turn.clone().unwrap_or(model.into());
            self.add(&model, usage);
        }
    }

    pub fn has_session_file(&self) -> bool {
        self.session_file.is_some()
    }

    pub fn cost(&self) -> Option<MicroUsd> {
        self.cost
    }

    fn add(&mut self, model: &str, usage: &Value) {
        let cost = prices::codex_cost(&self.prices, model, usage);
        self.cost = self.cost.zip(cost).map(|(before, cost)| before + cost);
        self.model = Some(model[..model.floor_char_boundary(limits::NAME_BYTES)].into());
    }
}

/// Returns the path of `sessions/<year>/<month>/<day>/rollout-<time>-<thread>.jsonl`, searching
/// from the latest day backwards.
fn find_session_file(home: &Path, thread: &str) -> Option<PathBuf> {
    let latest_first = |dir: PathBuf| files::entries(&dir).into_iter().rev();
    let days = latest_first(home.join("sessions")).flat_map(latest_first).flat_map(latest_first);
    let name = format!("{thread}.jsonl");
    days.flat_map(latest_first).find(|file| file.to_string_lossy().ends_with(&name))
}
