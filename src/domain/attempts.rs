//! This module defines a task's attempts, which work on it in several ways at once.
//!
//! Each attempt is a task of its own, which lists and counts leave out. When they have ended, the
//! events of the best one are repeated for the task itself, as if it had done that work.

use std::cmp::Reverse;
use std::str::FromStr;

use schemars::JsonSchema;
use serde::{Deserialize, Deserializer, Serialize, de};
use serde_json::Value;

use super::id::TaskId;
use super::input::{Count, Name};
use super::limits;
use super::run::DiffSize;
use super::task::{Options, Status, Verdict};
use super::text::{Text, TextList};

/// An `AttemptAgent` says who makes one attempt. What it leaves out is taken from the task.
#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize, JsonSchema)]
pub struct AttemptAgent {
    pub agent: Option<String>,
    pub model: Option<String>,
}

/// `attempts` is a number, or a list whose items are `AGENT`, `AGENT:MODEL` or have those two keys.
#[derive(Clone, Debug, PartialEq, JsonSchema)]
#[schemars(with = "Value", inline)]
pub struct AttemptList(pub Vec<AttemptAgent>);

/// An `AttemptResult` is how one attempt ended, and how it fared against the others.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize, JsonSchema)]
pub struct AttemptResult {
    pub attempt: TaskId,
    pub agent: String,
    pub model: Option<String>,
    pub status: Status,
    pub verdict: Option<Verdict>,
    /// The number of other attempts whose new tests could be run on this attempt's code.
    pub faced: usize,
    /// The number of those attempts whose new tests all passed.
    pub survived: usize,
    /// The other attempts' tests that fail on this attempt's code, one on each line.
    pub failed_tests: Option<TextList>,
    /// The number of changed functions that no test checks.
    pub unchecked: usize,
    /// The number of the reviewer's findings.
    pub findings: usize,
    pub diff: DiffSize,
    pub cost_usd: Option<f64>,
    /// True if the agent said that it could not go on.
    #[serde(default)]
    pub is_blocked: bool,
    /// The question with which the agent stopped.
    pub question: Option<Text>,
    /// The number of the person's messages that came too late for the attempt.
    #[serde(default)]
    pub unheard_messages: usize,
}

impl AttemptResult {
    /// Returns the key by which the best attempt sorts first. It counts the test suites that an attempt
    /// fails and not those that it passes, so that tests which cannot run on it do not count against it.
    pub fn rank(&self) -> impl Ord + use<> {
        let status = [Status::Done, Status::Review, Status::Failed];
        (
            status.iter().position(|it| *it == self.status).unwrap_or(status.len()),
            self.is_blocked,
            self.diff.files == 0,
            self.faced - self.survived,
            self.unheard_messages,
            self.verdict != Some(Verdict::Proven),
            self.unchecked,
            self.findings,
            self.diff.insertions + self.diff.deletions,
        )
    }

    /// Returns the key for attempts that a person has cut short. Unless one has passed the gate, the person
    /// gets the most work.
    pub fn rank_for_takeover(&self) -> impl Ord + use<> {
        let DiffSize { files, insertions, deletions, .. } = self.diff;
        let unfinished_size =
            (self.status != Status::Done).then_some(Reverse((insertions + deletions, files)));
        (files == 0, unfinished_size, self.rank())
    }
}

impl AttemptAgent {
    /// Returns the task's `options`, with this attempt's agent and model.
    pub fn over(&self, options: Options) -> Options {
        let Self { agent, model } = self.clone();
        Options { agent, model, ..Options::default() }.over(options)
    }
}

impl FromStr for AttemptAgent {
    type Err = String;

    fn from_str(text: &str) -> Result<Self, String> {
        let (agent, model) = text.split_once(':').unwrap_or((text, ""));
        Ok(Self { agent: name(agent)?, model: name(model)? })
    }
}

fn name(text: &str) -> Result<Option<String>, String> {
    let text = Some(text.trim()).filter(|it| !it.is_empty());
    text.map(|it| it.parse().map(|name: Name| name.0)).transpose()
}

impl AttemptList {
    fn checked(agents: Vec<AttemptAgent>) -> Result<Self, String> {
        let most = limits::ATTEMPTS;
        let is_valid = (1..=most as usize).contains(&agents.len());
        is_valid.then_some(Self(agents)).ok_or(format!("a task has from 1 to {most} attempts"))
    }

    fn from_json(json: &Value) -> Result<Self, String> {
        #[derive(Deserialize)]
        #[serde(deny_unknown_fields, expecting = "an agent's name, or `agent` and `model`")]
        struct Keys {
            agent: Option<Name>,
            model: Option<Name>,
        }
        let item = |json: &Value| match json {
            Value::String(text) => text.parse(),
            _ => Keys::deserialize(json).map_err(|error| error.to_string()).map(|keys| {
                AttemptAgent { agent: keys.agent.map(|it| it.0), model: keys.model.map(|it| it.0) }
            }),
        };
        match json {
            Value::Array(items) => Self::checked(items.iter().map(item).collect::<Result<_, _>>()?),
            Value::String(text) => text.parse(),
            Value::Number(number) => number.to_string().parse(),
            _ => Err("`attempts` is a number, or a list of agents".into()),
        }
    }
}

impl FromStr for AttemptList {
    type Err = String;

    fn from_str(text: &str) -> Result<Self, String> {
        if text.trim().parse::<f64>().is_ok() {
            let count: Count<{ limits::ATTEMPTS }> = text.trim().parse()?;
            return Ok(Self(vec![AttemptAgent::default(); count.0 as usize]));
        }
        let items = text.split(',').filter(|item| !item.trim().is_empty());
        Self::checked(items.map(str::parse).collect::<Result<_, _>>()?)
    }
}

impl<'de> Deserialize<'de> for AttemptList {
    fn deserialize<D: Deserializer<'de>>(from: D) -> Result<Self, D::Error> {
        Self::from_json(&Value::deserialize(from)?).map_err(de::Error::custom)
    }
}

#[cfg(test)]
mod tests {
    use serde_json::json;

    use super::*;

    #[test]
    fn attempts_are_a_number_or_a_list() {
        let listed = "claude:opus codex: :haiku";
        for (json, expected) in [
            (json!(2), Some(": :")),
            (json!("2"), Some(": :")),
            (json!("claude:opus, codex, :haiku"), Some(listed)),
            (json!(["claude:opus", { "agent": "codex" }, { "model": "haiku" }]), Some(listed)),
            (json!(["opencode:ollama/qwen3:8b"]), Some("opencode:ollama/qwen3:8b")),
            (json!(0), None),
            (json!(9), None),
            (json!(2.5), None),
            (json!([]), None),
            (json!([{ "modle": "opus" }]), None),
        ] {
            let show = |it: AttemptAgent| {
                format!("{}:{}", it.agent.unwrap_or_default(), it.model.unwrap_or_default())
            };
            let list = AttemptList::deserialize(&json).ok();
            let shown = list.map(|it| it.0.into_iter().map(show).collect::<Vec<_>>().join(" "));
            assert_eq!(shown.as_deref(), expected, "{json}");
        }
    }
}
