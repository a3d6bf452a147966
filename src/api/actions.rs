//! This module defines the actions that the terminal board and the web page offer, and maps each to
//! a verb. It only chooses which actions to offer. The verb decides whether one is allowed.

use serde::Deserialize;
use serde_json::{Value, json};
use strum::{Display, VariantArray};

use crate::domain::error::{Error, Result};
use crate::domain::id::TaskId;
use crate::domain::task::{Column, Status};
use crate::verbs::views::interview::InterviewTurn;
use crate::verbs::views::task::TaskView;

/// An `ActionCall` is the verb call that carries out an action.
pub struct ActionCall {
    pub verb: &'static str,
    pub request: Value,
    /// The start of the message that reports success, such as "Merged". The task's id follows it.
    pub done_label: &'static str,
    /// For a decision, the task and its `fingerprint` at the time when the person saw it.
    pub seen: Option<(TaskId, String)>,
}

impl ActionCall {
    pub fn new(verb: &'static str, request: Value, done_label: &'static str) -> Self {
        Self { verb, request, done_label, seen: None }
    }
}

/// An `Action` is something that a person can do to a task with one button or key.
#[derive(Clone, Copy, Debug, PartialEq, Deserialize, Display, VariantArray)]
#[serde(rename_all = "snake_case")]
#[strum(serialize_all = "snake_case")]
pub enum Action {
    Approve,
    Merge,
    Finish,
    Start,
    Answer,
    Accept,
    Revise,
    Steer,
    SendBack,
    Retry,
    Reject,
    Discard,
    Archive,
    Cancel,
}

impl Action {
    /// Returns the text of the action's button.
    pub fn label(self) -> &'static str {
        match self {
            Self::Approve => "Approve",
            Self::Merge => "Merge",
            Self::Finish => "Finish",
            Self::Start => "Start",
            Self::Answer => "Answer",
            Self::Accept => "Store the plan",
            Self::Revise => "Ask for changes",
            Self::Steer => "Steer",
            Self::SendBack => "Send back",
            Self::Retry => "Retry",
            Self::Reject => "Reject",
            Self::Discard => "Discard the plan",
            Self::Archive => "Archive",
            Self::Cancel => "Cancel the task",
        }
    }

    /// Returns true if the action should be offered for `task` in its current state.
    pub fn applies_to(self, task: &TaskView) -> bool {
        let (status, turn) = (task.status, task.interview.as_ref().map(|it| it.waits_for));
        let can_merge = status == Status::Done
            && match task.column {
                Column::CleanupBlocked => task.merge.is_none() && task.commit.is_some(),
                column => column == Column::ReadyToMerge,
            };
        let is_idle = status == Status::Todo && task.kind.is_none() && task.level.is_none();
        let is_asking = status == Status::Review && task.question.is_some();
        let awaits_decision = matches!(status, Status::AwaitingApproval | Status::Review);
        let applies = match self {
            Self::Approve => awaits_decision && !is_asking,
            Self::Reject => awaits_decision || can_merge || task.is_opened,
            Self::Finish => task.is_opened,
            Self::Merge => can_merge,
            Self::Start => status == Status::Todo && task.paused || is_idle && turn.is_none(),
            Self::Answer => {
                is_asking || status == Status::Todo && turn == Some(InterviewTurn::Answers)
            }
            Self::Accept | Self::Revise | Self::Discard => {
                status == Status::Todo && turn == Some(InterviewTurn::Consent)
            }
            Self::Steer => matches!(status, Status::Todo | Status::InProgress) && turn.is_none(),
            Self::SendBack => {
                matches!(status, Status::Review | Status::Failed) || can_merge || task.is_opened
            }
            Self::Retry => {
                matches!(status, Status::Review | Status::Failed | Status::Canceled) && !is_asking
            }
            Self::Archive => matches!(status, Status::Failed | Status::Canceled | Status::Done),
            Self::Cancel => matches!(status, Status::Todo | Status::InProgress),
        };
        applies && !task.archived && !task.deleted
    }

    /// Returns true if the person must type a message for this action.
    pub fn needs_text(self) -> bool {
        matches!(self, Self::Answer | Self::Revise | Self::Steer | Self::SendBack)
    }

    /// Returns true if the action passes a typed message or reason to its verb.
    pub fn accepts_text(self) -> bool {
        self.needs_text() || matches!(self, Self::Approve | Self::Reject | Self::Retry)
    }

    /// Returns true if the action decides on specific work, a specific question or a specific plan.
    /// Such an action is refused if the task has changed since the person saw it.
    pub fn is_decision(self) -> bool {
        matches!(
            self,
            Self::Approve
                | Self::Reject
                | Self::Merge
                | Self::Answer
                | Self::Accept
                | Self::Discard
        )
    }

    /// Builds the verb call for this action on `task`. `seen` is the task's `fingerprint` at the
    /// time when the person saw it, and `text` is what the person typed.
    pub fn call(self, task: &TaskView, seen: String, text: &str) -> Result<ActionCall> {
        let (id, text) = (&task.id, non_blank(text));
        if self.needs_text() && text.is_none() {
            return Err(Error::invalid(format!("{}: type a message first", self.label())));
        }
        let open_question = task.question.as_ref().map(|it| it.number);
        let (verb, mut request, done_label) = match self {
            Self::Approve => ("approve", json!({ "reason": text }), "Approved"),
            Self::Reject => ("reject", json!({ "reason": text }), "Rejected"),
            Self::Merge => ("merge", json!({}), "Merged"),
            Self::Finish => ("done", json!({}), "Checked"),
            Self::Start if task.paused => ("unpause", json!({}), "Unpaused"),
            Self::Start if task.is_goal => ("autopilot", json!({ "enabled": true }), "Started"),
            Self::Start => ("edit", json!({ "kind": "afk" }), "Queued"),
            Self::Answer => (
                "answer",
                json!({ "question": open_question, "answer": text }),
                "Answered the question for",
            ),
            Self::Accept => ("plan", json!({ "accept": true }), "Stored the plan for"),
            Self::Revise => ("plan", json!({ "revise": text }), "Asked for changes to"),
            Self::Discard => ("plan", json!({ "discard": true }), "Discarded the plan for"),
            Self::Steer => ("steer", json!({ "message": text }), "Steered"),
            Self::SendBack | Self::Retry => ("retry", json!({ "message": text }), "Reopened"),
            Self::Archive => ("archive", json!({}), "Archived"),
            Self::Cancel => ("cancel", json!({}), "Canceled"),
        };
        request["task"] = id.as_str().into();
        Ok(ActionCall {
            verb,
            request,
            done_label,
            seen: self.is_decision().then(|| (id.clone(), seen)),
        })
    }

    /// Returns a consequence of the action that the person should read before confirming it.
    pub fn warning(self, task: &TaskView) -> Option<&'static str> {
        match self {
            Self::Approve if task.status == Status::Review => {
                Some("Approving overrides the gate, and the verdict is then waived.")
            }
            Self::Start if task.is_goal && !task.paused => {
                Some("Starting turns on autopilot, so agents will build the whole plan.")
            }
            _ => None,
        }
    }
}

/// Returns a hash of the parts of a task that a decision depends on. A new comment or the removal
/// of a worktree does not change it.
pub fn fingerprint(task: &TaskView) -> String {
    let awaiting_since = (task.status == Status::AwaitingApproval).then_some(task.updated_at);
    let relevant = json!([
        task.status,
        task.iterations,
        task.commit,
        task.interview,
        task.question,
        awaiting_since
    ]);
    blake3::hash(relevant.to_string().as_bytes()).to_string()
}

/// The choices for who works on a new task, each as a label and the task's `kind`.
pub const ASSIGNEES: [(&str, &str); 3] =
    [("an agent", "afk"), ("a person", "hitl"), ("nobody yet", "none")];

/// A `NewTaskForm` holds what a person entered in the form for a new task.
#[derive(Default, Deserialize)]
#[serde(default, deny_unknown_fields)]
pub struct NewTaskForm {
    pub title: String,
    pub description: String,
    pub validate: String,
    pub priority: String,
    pub project: String,
    pub kind: String,
}

impl NewTaskForm {
    /// Builds the verb call that creates the task: `submit` if it is for an agent, and `create`
    /// otherwise.
    pub fn call(&self) -> Result<ActionCall> {
        let title = non_blank(&self.title).ok_or_else(|| Error::invalid("give it a title"))?;
        let description = non_blank(&self.description);
        let mut request = json!({
            "validate": non_blank(&self.validate), "priority": non_blank(&self.priority), "project": non_blank(&self.project),
        });
        if self.kind == ASSIGNEES[0].1 {
            request["prompt"] = [Some(title), description]
                .into_iter()
                .flatten()
                .collect::<Vec<_>>()
                .join("\n\n")
                .into();
            request["task"] = json!({ "title": title });
            return Ok(ActionCall::new("submit", request, "Created"));
        }
        (request["title"], request["description"]) = (title.into(), description.into());
        request["kind"] = non_blank(&self.kind).into();
        Ok(ActionCall::new("create", request, "Created"))
    }
}

/// Returns `text` trimmed, or `None` if it is blank.
fn non_blank(text: &str) -> Option<&str> {
    Some(text.trim()).filter(|text| !text.is_empty())
}
