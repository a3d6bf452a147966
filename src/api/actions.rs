//! This module defines the actions that the terminal board and the web page offer, and maps each to
//! a verb. It only chooses which actions to offer. The verb decides whether one is allowed.

use serde::Deserialize;
use serde_json::{Value, json};
use strum::{Display, VariantArray};

use crate::domain::error::{Error, Result};
use crate::domain::id::TaskId;
use crate::domain::merge::MergeMode;
use crate::domain::task::{Column, Kind, Status};
use crate::render::style::dollars;
use crate::verbs::views::interview::InterviewTurn;
use crate::verbs::views::merge::MergeState;
use crate::verbs::views::task::TaskView;

/// An `ActionCall` is the verb call that carries out an action.
pub struct ActionCall {
    pub verb: &'static str,
    pub request: Value,
    /// The start of the message that reports success, such as "Merged". The task's id follows it.
    pub done_label: &'static str,
    /// For a decision, the task and its `fingerprint` at the time when the person saw it.
    pub seen: Option<(TaskId, String)>,
    /// A request for `steer` that is made first, so that an agent which the verb starts is told.
    pub steer: Option<Value>,
}

impl ActionCall {
    pub fn new(verb: &'static str, request: Value, done_label: &'static str) -> Self {
        Self { verb, request, done_label, seen: None, steer: None }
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
    RaiseBudget,
    Unarchive,
    Take,
    Plan,
    Revise,
    Steer,
    SendBack,
    Retry,
    Choose,
    Pause,
    StopAutopilot,
    Withdraw,
    Reject,
    Discard,
    Archive,
    Cancel,
}

impl Action {
    /// Returns the action's name.
    pub fn label(self) -> &'static str {
        match self {
            Self::Approve => "Approve",
            Self::Merge => "Merge",
            Self::Finish => "Finish",
            Self::Start => "Start",
            Self::Answer => "Answer",
            Self::Accept => "Store the plan",
            Self::RaiseBudget => "Raise the budget",
            Self::Unarchive => "Unarchive",
            Self::Take => "Take it",
            Self::Plan => "Plan it",
            Self::Revise => "Ask for changes",
            Self::Steer => "Steer",
            Self::SendBack => "Send back",
            Self::Retry => "Retry",
            Self::Choose => "Choose an attempt",
            Self::Pause => "Pause",
            Self::StopAutopilot => "Stop autopilot",
            Self::Withdraw => "Withdraw the merge",
            Self::Reject => "Reject",
            Self::Discard => "Discard the plan",
            Self::Archive => "Archive",
            Self::Cancel => "Cancel the task",
        }
    }

    /// Returns the text of the action's button for `task`.
    pub fn button_label(self, task: &TaskView) -> String {
        match (self, &task.target) {
            (Self::Merge, Some(target)) => format!("Merge into {target}"),
            (Self::Finish, _) if task.has_work_by_hand => "Check the new commits".into(),
            (Self::Start, _) if task.paused => "Unpause".into(),
            _ => self.label().into(),
        }
    }

    /// Returns true if the action should be offered for `task` in its current state.
    pub fn applies_to(self, task: &TaskView) -> bool {
        let (status, turn) = (task.status, task.interview.as_ref().map(|it| it.waits_for));
        let merge = task.merge.as_ref().map(|it| it.state).filter(|it| *it != MergeState::Merged);
        let is_ready = status == Status::Done
            && match task.column {
                Column::CleanupBlocked => task.merge.is_none() && task.commit.is_some(),
                column => column == Column::ReadyToMerge,
            };
        let has_pull =
            task.pull_request.as_ref().is_some_and(|it| it.is_live() && it.url.is_some());
        let (is_todo, is_open) =
            (status == Status::Todo, matches!(status, Status::Todo | Status::InProgress));
        let is_idle = is_todo && task.kind.is_none() && task.level.is_none();
        let is_manual = task.kind == Some(Kind::Hitl) && !task.paused && task.blocked_by.is_empty();
        let is_asking = status == Status::Review && task.question.is_some();
        let awaits_decision = matches!(status, Status::AwaitingApproval | Status::Review);
        let applies = match self {
            Self::Approve => awaits_decision && !is_asking,
            Self::Reject => awaits_decision || is_ready && merge.is_none() || task.is_opened,
            Self::Finish => task.is_opened || task.has_work_by_hand || is_open && is_manual,
            Self::Take => is_todo && is_manual,
            Self::Merge => {
                is_ready
                    && merge != Some(MergeState::Merging)
                    && !task.has_work_by_hand
                    && task.merged_first.iter().all(|it| it.may_land)
            }
            Self::Start => {
                is_todo && task.paused || turn.is_none() && (is_idle || task.is_stopped_goal())
            }
            Self::Plan => is_idle && turn.is_none() && !task.is_goal,
            Self::Answer => is_asking || is_todo && turn == Some(InterviewTurn::Answers),
            Self::Accept | Self::Revise | Self::Discard => {
                is_todo && turn == Some(InterviewTurn::Consent)
            }
            Self::RaiseBudget => is_todo && task.is_out_of_budget,
            Self::Steer => is_open && turn.is_none() && task.kind != Some(Kind::Hitl),
            Self::SendBack => {
                matches!(status, Status::Review | Status::Failed) || is_ready || task.is_opened
            }
            Self::Retry => {
                matches!(status, Status::Review | Status::Failed | Status::Canceled) && !is_asking
            }
            Self::Choose => is_ready && merge.is_none() && !has_pull && !task.attempts.is_empty(),
            Self::Pause => is_open && task.kind == Some(Kind::Afk) && !task.paused,
            Self::StopAutopilot => is_todo && task.autopilot,
            Self::Withdraw => merge.is_some_and(|it| it != MergeState::Merging),
            Self::Archive => {
                matches!(status, Status::Failed | Status::Canceled | Status::Done)
                    && merge.is_none()
            }
            Self::Unarchive => true,
            Self::Cancel => is_open,
        };
        applies
            && task.archived == (self == Self::Unarchive)
            && !task.deleted
            && task.attempt_of.is_none()
    }

    /// Returns true if the person must type something for this action.
    pub fn needs_text(self) -> bool {
        use Action::{Answer, Choose, RaiseBudget, Revise, SendBack, Steer};
        matches!(self, Answer | Revise | Steer | SendBack | RaiseBudget | Choose)
    }

    /// Returns true if the action passes what the person typed to its verb, or to the agent.
    pub fn accepts_text(self) -> bool {
        self.needs_text()
            || self.steers_first()
            || matches!(self, Self::Approve | Self::Reject | Self::Retry)
    }

    /// Returns true if what the person typed is sent as a message before the action.
    fn steers_first(self) -> bool {
        matches!(self, Self::Start | Self::Accept | Self::Plan)
    }

    /// Returns true if the action decides on specific work, a specific question or a specific plan.
    /// Such an action is refused if the task has changed since the person saw it.
    pub fn is_decision(self) -> bool {
        use Action::{Accept, Answer, Approve, Discard, Merge, Reject};
        matches!(self, Approve | Reject | Merge | Answer | Accept | Discard)
    }

    /// Returns true if the action is hard to undo, so that the person is asked first.
    pub fn needs_confirmation(self, task: &TaskView) -> bool {
        matches!(self, Self::Merge | Self::Reject | Self::Discard | Self::Archive | Self::Cancel)
            || matches!(self, Self::Approve | Self::Finish) && landing(task).is_some()
    }

    /// Builds the verb call for this action on `task`. `seen` is the task's `fingerprint` at the
    /// time when the person saw it, and `text` is what the person typed.
    pub fn call(self, task: &TaskView, seen: String, text: &str) -> Result<ActionCall> {
        let (id, text) = (&task.id, non_blank(text));
        if self.needs_text() && text.is_none() {
            let what =
                if matches!(self, Self::RaiseBudget | Self::Choose) { "number" } else { "message" };
            return Err(Error::invalid(format!("{}: type a {what} first", self.label())));
        }
        let spent = task.cost_usd.unwrap_or_default();
        if self == Self::RaiseBudget && text.and_then(|it| it.parse().ok()) <= Some(spent) {
            return Err(Error::invalid(format!("type a budget of more than {}", dollars(spent))));
        }
        let open_question = task.question.as_ref().map(|it| it.number);
        let (verb, mut request, done_label) = match self {
            Self::Approve => ("approve", json!({ "reason": text }), "Approved"),
            Self::Reject => ("reject", json!({ "reason": text }), "Rejected"),
            Self::Merge => ("merge", json!({ "review_repairs": true }), "Merged"),
            Self::Withdraw => ("merge", json!({ "cancel": true }), "Withdrew the merge of"),
            Self::Finish if task.is_opened || task.has_work_by_hand => {
                ("done", json!({}), "Checked")
            }
            Self::Finish => ("move", json!({ "column": Column::Done }), "Finished"),
            Self::Take => ("move", json!({ "column": Column::InProgress }), "Took"),
            Self::Start if task.paused => ("unpause", json!({}), "Unpaused"),
            Self::Start if task.is_goal => ("autopilot", json!({ "enabled": true }), "Started"),
            Self::Start => ("edit", json!({ "kind": "afk" }), "Queued"),
            Self::StopAutopilot => {
                ("autopilot", json!({ "enabled": false }), "Stopped autopilot for")
            }
            Self::Answer => (
                "answer",
                json!({ "question": open_question, "answer": text }),
                "Answered the question for",
            ),
            Self::Plan => ("plan", json!({}), "Began a plan for"),
            Self::Accept => ("plan", json!({ "accept": true }), "Stored the plan for"),
            Self::Revise => ("plan", json!({ "revise": text }), "Asked for changes to"),
            Self::Discard => ("plan", json!({ "discard": true }), "Discarded the plan for"),
            Self::RaiseBudget => ("edit", json!({ "max_cost": text }), "Set the budget of"),
            Self::Steer => ("steer", json!({ "message": text }), "Steered"),
            Self::SendBack | Self::Retry => ("retry", json!({ "message": text }), "Reopened"),
            Self::Choose => {
                let number: usize = text.and_then(|it| it.parse().ok()).unwrap_or_default();
                ("choose", json!({ "attempt": number }), "Chose another attempt for")
            }
            Self::Pause => ("pause", json!({}), "Paused"),
            Self::Archive => ("archive", json!({}), "Archived"),
            Self::Unarchive => ("unarchive", json!({}), "Unarchived"),
            Self::Cancel => ("cancel", json!({}), "Canceled"),
        };
        request[if self == Self::Choose { "id" } else { "task" }] = id.as_str().into();
        let message = text.filter(|_| self.steers_first());
        Ok(ActionCall {
            seen: self.is_decision().then(|| (id.clone(), seen)),
            steer: message.map(|message| json!({ "task": id, "message": message })),
            ..ActionCall::new(verb, request, done_label)
        })
    }

    /// Returns the consequences of the action that the person should read before confirming it.
    pub fn warning(self, task: &TaskView) -> Option<String> {
        Some(match self {
            Self::Approve if task.status == Status::Review => {
                let waiver = "Approving overrides the gate, and the verdict is then waived.";
                return followed_by_landing(Some(waiver), task);
            }
            Self::Finish => {
                let unseen = "The branch has commits that the gate has not seen, and that the diff does not show.";
                return followed_by_landing(task.has_work_by_hand.then_some(unseen), task);
            }
            Self::Start if task.is_goal && !task.paused => {
                "Starting turns on autopilot, so agents will build the whole plan.".into()
            }
            Self::Merge => {
                let repair = "Merging lands the repair that an agent has made. ";
                String::from(if task.has_unread_repair { repair } else { "" })
                    + &brought(task)
                    + "If the merge conflicts or breaks a test, an agent repairs it, and you see \
                       the repair before it lands."
            }
            Self::Discard => "The proposed plan and your answers are not kept.".into(),
            Self::Reject | Self::Cancel => {
                "Its branch is kept. Tasks that need it cannot go on.".into()
            }
            Self::Archive if task.is_unmerged => {
                "Its work is not merged, and tasks that are built on it will merge without it."
                    .into()
            }
            Self::Archive => "It leaves the morning report, until you unarchive it.".into(),
            _ => return None,
        })
    }
}

/// Returns a sentence that names the other tasks that a merge lands, or nothing if there are none.
fn brought(task: &TaskView) -> String {
    match task.merged_first.iter().map(|it| it.id.as_str()).collect::<Vec<_>>().join(", ") {
        none if none.is_empty() => none,
        ids => format!("Merging also lands {ids}, which this work is built on. "),
    }
}

fn followed_by_landing(sentence: Option<&str>, task: &TaskView) -> Option<String> {
    sentence.map(String::from).into_iter().chain(landing(task)).reduce(|a, b| format!("{a} {b}"))
}

/// Returns a sentence about how work lands by itself once it is done, if it does.
fn landing(task: &TaskView) -> Option<String> {
    let target = task.target.as_ref().filter(|_| task.status != Status::AwaitingApproval)?;
    match task.merge_mode {
        Some(MergeMode::Pr) => Some("Its pull request is then marked as ready.".into()),
        mode if mode == Some(MergeMode::Auto) || task.merge.is_some() => {
            Some(format!("The work is then merged into {target}."))
        }
        _ => None,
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
        task.target,
        task.merged_first,
        awaiting_since
    ]);
    blake3::hash(relevant.to_string().as_bytes()).to_string()
}

/// Returns `text` trimmed, or `None` if it is blank.
pub fn non_blank(text: &str) -> Option<&str> {
    Some(text.trim()).filter(|text| !text.is_empty())
}
