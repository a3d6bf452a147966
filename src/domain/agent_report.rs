//! This module defines what an agent says about how its work ended. A report can stop a task, but
//! can never pass one.

use schemars::JsonSchema;
use serde::{Deserialize, Serialize};
use serde_json::{Value, json};
use strum::{Display, EnumString};

use super::limits;
use super::question::Question;
use super::text::{Text, TextList, one_line};

/// An `AgentReport` is an agent's own account of one call. Its summary is the call's answer.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize, JsonSchema)]
pub struct AgentReport {
    pub outcome: WorkOutcome,
    /// What the agent decided for itself where the task was silent.
    pub assumptions: Option<TextList>,
    /// The agent's reason for changing or removing existing tests.
    pub changed_tests: Option<Text>,
    /// The agent's reason why no test fits some of its code.
    pub untested: Option<Text>,
    /// What the agent must know to go on. Present if and only if the outcome is `question`.
    pub question: Option<Question>,
    /// The subject and body with which the agent would commit the task's work.
    pub commit_message: Option<Text>,
}

/// A `WorkOutcome` is how far an agent says that it got.
#[derive(
    Clone, Copy, Debug, PartialEq, Serialize, Deserialize, JsonSchema, Display, EnumString,
)]
#[serde(rename_all = "snake_case")]
#[strum(serialize_all = "snake_case", ascii_case_insensitive)]
pub enum WorkOutcome {
    #[strum(to_string = "done", serialize = "success", serialize = "completed")]
    Done,
    Partial,
    Blocked,
    Question,
}

impl AgentReport {
    /// Returns the JSON Schema in which a built-in agent gives its report.
    pub fn schema() -> String {
        let text = |description: &str| json!({ "type": "string", "description": description });
        let schema = json!({
            "type": "object",
            "properties": {
                "outcome": {
                    "type": "string",
                    "enum": ["done", "partial", "blocked", "question"],
                    "description": "`done` if you did the whole task, `partial` if a part is missing, `blocked` if it cannot be done as it was asked, `question` if you need the user's answer to go on",
                },
                "summary": text("What you did, and what is missing or in the way, for a person who has not seen your work. Begin with one short sentence on what you changed in this iteration"),
                "assumptions": {
                    "type": "array",
                    "items": { "type": "string" },
                    "description": "What you decided for yourself where the task was silent",
                },
                "changed_tests": text("Why you changed or removed any existing test, or an empty string if you did not"),
                "untested": text("Why no test can fit some code that you changed, as for layout or wording, or else an empty string"),
                "question": text("With the outcome `question`, what you ask, so that it can be answered without reading your work. Otherwise an empty string"),
                "choices": {
                    "type": "array",
                    "items": { "type": "string" },
                    "description": "The likely answers to your question, with the one that you prefer first, or else an empty list",
                },
                "commit_message": text("The commit message for all the task's work, in the style of the project: a subject, an empty line, and a body that says what changed and why. Repeat it in later iterations unless it is no longer true"),
            },
            "required": ["outcome", "summary"],
            "additionalProperties": false,
        });
        schema.to_string()
    }

    /// Reads a report and its summary from `json`. Returns `None` if it has none of a report's keys.
    ///
    /// An outcome that is not known counts as `blocked`, so that an agent which says `failed` is not
    /// taken to have finished.
    pub fn read(json: &Value) -> Option<(Self, Option<&str>)> {
        fn words(value: &Value) -> Option<&str> {
            let is_blank = |text: &str| {
                ["", "none", "n/a", "no"].contains(&&*text.trim_end_matches('.').to_lowercase())
            };
            value.as_str().map(str::trim).filter(|text| !is_blank(text))
        }
        let keys = "outcome summary assumptions changed_tests untested question commit_message";
        keys.split(' ').any(|key| !json[key].is_null()).then_some(())?;
        let (summary, asked) = (words(&json["summary"]), words(&json["question"]));
        let outcome = match &json["outcome"] {
            Value::Null if asked.is_some() => WorkOutcome::Question,
            Value::Null => WorkOutcome::Done,
            other => words(other).and_then(|it| it.parse().ok()).unwrap_or(WorkOutcome::Blocked),
        };
        let question = asked.or(summary).filter(|_| outcome == WorkOutcome::Question);
        let is_speechless = outcome == WorkOutcome::Question && question.is_none();
        let listed = json["assumptions"].as_array().into_iter().flatten();
        let assumptions: Vec<_> = listed.chain([&json["assumptions"]]).filter_map(words).collect();
        let report = Self {
            outcome: if is_speechless { WorkOutcome::Blocked } else { outcome },
            assumptions: TextList::unless_empty(&assumptions),
            changed_tests: words(&json["changed_tests"]).map(Into::into),
            untested: words(&json["untested"]).map(Into::into),
            question: question
                .map(|text| Question { question: text.into(), choices: choices(&json["choices"]) }),
            commit_message: words(&json["commit_message"]).map(Into::into),
        };
        Some((report, summary))
    }

    /// Returns the texts that may be moved to blobs.
    pub fn texts_mut(&mut self) -> impl Iterator<Item = &mut Text> {
        let reasons = self.changed_tests.iter_mut().chain(&mut self.untested);
        let asked = self.question.iter_mut().flat_map(Question::texts_mut);
        let others = reasons.chain(asked).chain(&mut self.commit_message);
        self.assumptions.iter_mut().map(|list| &mut list.0).chain(others)
    }
}

/// Reads the choices of a question, which may be texts or numbers.
fn choices(json: &Value) -> Vec<Text> {
    let text = |it: &Value| it.as_str().map_or_else(|| it.to_string(), Into::into);
    let listed = json.as_array().into_iter().flatten().filter(|it| !it.is_null());
    let lines = listed.map(|it| one_line(&text(it), limits::GIST_CHARS));
    lines.filter(|it| !it.is_empty()).take(limits::CHOICES).map(Into::into).collect()
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn an_outcome_is_done_only_if_it_says_so_or_is_left_out() {
        for (json, expected) in [
            (json!({ "outcome": "Done" }), Some(WorkOutcome::Done)),
            (json!({ "summary": "I did it." }), Some(WorkOutcome::Done)),
            (json!({ "outcome": " partial " }), Some(WorkOutcome::Partial)),
            (json!({ "outcome": "failed" }), Some(WorkOutcome::Blocked)),
            (json!({ "outcome": false }), Some(WorkOutcome::Blocked)),
            (json!({ "outcome": "success" }), Some(WorkOutcome::Done)),
            (json!({ "outcome": "question", "question": "Which?" }), Some(WorkOutcome::Question)),
            (json!({ "question": "Which?", "choices": [3, 5] }), Some(WorkOutcome::Question)),
            (json!({ "outcome": "question" }), Some(WorkOutcome::Blocked)),
            (json!({ "outcome": "done", "question": "More?" }), Some(WorkOutcome::Done)),
            (json!({ "cost_usd": 1 }), None),
            (json!(["outcome"]), None),
        ] {
            assert_eq!(AgentReport::read(&json).map(|it| it.0.outcome), expected, "{json}");
        }
    }
}
