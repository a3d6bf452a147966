//! What the board and the page offer to do, and the verb that each comes to. The verb decides whether it may be done.

use serde::Deserialize;
use serde_json::{Value, json};
use strum::{Display, VariantArray};

use crate::domain::error::{Error, Result};
use crate::domain::task::{Column, Status};
use crate::verbs::plan::Turn;
use crate::verbs::view::TaskView;

/// A verb's name, and its request.
pub type Call = (&'static str, Value);

#[derive(Clone, Copy, Debug, PartialEq, Deserialize, Display, VariantArray)]
#[serde(rename_all = "snake_case")]
#[strum(serialize_all = "snake_case")]
pub enum Action {
    Approve,
    Merge,
    Start,
    Answer,
    Accept,
    Revise,
    Steer,
    SendBack,
    Retry,
    Reject,
    Discard,
    Cancel,
}

impl Action {
    pub fn label(self) -> &'static str {
        match self {
            Self::Approve => "Approve",
            Self::Merge => "Merge",
            Self::Start => "Start",
            Self::Answer => "Answer",
            Self::Accept => "Store the plan",
            Self::Revise => "Ask for changes",
            Self::Steer => "Steer",
            Self::SendBack => "Send back",
            Self::Retry => "Retry",
            Self::Reject => "Reject",
            Self::Discard => "Discard the plan",
            Self::Cancel => "Cancel the task",
        }
    }

    pub fn suits(self, task: &TaskView) -> bool {
        let (status, turn) = (task.status, task.interview.as_ref().map(|it| it.waits_for));
        let is_to_merge = status == Status::Done
            && match task.column {
                Column::CleanupBlocked => task.merge.is_none() && task.commit.is_some(),
                column => column == Column::ReadyToMerge,
            };
        let is_idle = status == Status::Todo && task.kind.is_none() && task.level.is_none();
        let suits = match self {
            Self::Approve | Self::Reject => {
                matches!(status, Status::AwaitingApproval | Status::Review)
            }
            Self::Merge => is_to_merge,
            Self::Start => status == Status::Todo && task.paused || is_idle && turn.is_none(),
            Self::Answer => status == Status::Todo && turn == Some(Turn::Answers),
            Self::Accept | Self::Revise | Self::Discard => {
                status == Status::Todo && turn == Some(Turn::Consent)
            }
            Self::Steer => matches!(status, Status::Todo | Status::InProgress) && turn.is_none(),
            Self::SendBack => matches!(status, Status::Review | Status::Failed) || is_to_merge,
            Self::Retry => matches!(status, Status::Review | Status::Failed | Status::Canceled),
            Self::Cancel => matches!(status, Status::Todo | Status::InProgress),
        };
        suits && !task.archived && !task.deleted
    }

    /// Whether it is nothing without a person's words.
    pub fn needs_words(self) -> bool {
        matches!(self, Self::Answer | Self::Revise | Self::Steer | Self::SendBack)
    }

    pub fn takes_words(self) -> bool {
        self.needs_words() || matches!(self, Self::Approve | Self::Reject | Self::Retry)
    }

    /// `task` is as the person saw it.
    pub fn call(self, task: &TaskView, words: &str) -> Result<Call> {
        let (id, words) = (&task.id, given(words));
        if self.needs_words() && words.is_none() {
            return Err(Error::invalid(format!("{}: write something first", self.label())));
        }
        let decision = json!({ "id": id, "reason": words, "seen": task.updated_at });
        Ok(match self {
            Self::Approve => ("approve", decision),
            Self::Reject => ("reject", decision),
            Self::Merge => ("merge", json!({ "ids": [id] })),
            Self::Start if task.paused => ("unpause", json!({ "id": id })),
            Self::Start if task.is_goal => ("autopilot", json!({ "id": id, "enabled": true })),
            Self::Start => ("edit", json!({ "id": id, "kind": "afk" })),
            Self::Answer => {
                let open = task.interview.as_ref().and_then(|it| it.open_question());
                (
                    "answer",
                    json!({ "id": id, "question": open.map(|it| it.number), "answer": words }),
                )
            }
            Self::Accept => ("plan", json!({ "id": id, "accept": true })),
            Self::Revise => ("plan", json!({ "id": id, "revise": words })),
            Self::Discard => ("plan", json!({ "id": id, "discard": true })),
            Self::Steer => ("steer", json!({ "id": id, "message": words })),
            Self::SendBack | Self::Retry => ("retry", json!({ "id": id, "message": words })),
            Self::Cancel => ("cancel", json!({ "id": id })),
        })
    }
}

/// What a person must know before they approve.
pub fn stakes(task: &TaskView) -> Option<&'static str> {
    (task.status == Status::Review)
        .then_some("Approving overrides the gate, and the verdict is then waived.")
}

/// Who a new task is for, each with its `kind`.
pub const TAKERS: [(&str, &str); 3] =
    [("an agent", "afk"), ("a person", "hitl"), ("nobody yet", "none")];

/// A form for a new task, as it was filled in.
#[derive(Default, Deserialize)]
#[serde(default, deny_unknown_fields)]
pub struct NewTask {
    pub title: String,
    pub description: String,
    pub validate: String,
    pub priority: String,
    pub project: String,
    pub kind: String,
}

impl NewTask {
    pub fn call(&self) -> Call {
        let (title, description) = (given(&self.title), given(&self.description));
        let mut request = json!({
            "validate": given(&self.validate), "priority": given(&self.priority), "project": given(&self.project),
        });
        if self.kind == TAKERS[0].1 {
            request["prompt"] =
                [title, description].into_iter().flatten().collect::<Vec<_>>().join("\n\n").into();
            request["task"] = json!({ "title": title });
            return ("submit", request);
        }
        (request["title"], request["description"]) = (title.into(), description.into());
        request["kind"] = given(&self.kind).into();
        ("create", request)
    }
}

fn given(text: &str) -> Option<&str> {
    Some(text.trim()).filter(|text| !text.is_empty())
}
