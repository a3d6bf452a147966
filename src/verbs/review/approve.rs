//! This module implements `approve` and `reject`, which decide on a task that awaits approval or is
//! in review. `reject` also discards work that is done.

use schemars::JsonSchema;
use serde::Deserialize;

use crate::domain::caller::Access;
use crate::domain::error::{Error, Result};
use crate::domain::id::TaskId;
use crate::domain::task::Status;
use crate::domain::text::Text;
use crate::domain::time::Time;
use crate::engine::branch::merge_watch;
use crate::projections::task::Task;
use crate::rules::verdicts;
use crate::verbs::control::open;
use crate::verbs::flags::common::{self, TaskArg};
use crate::verbs::outputs::{ChangedTask, Either, FinishedTask};
use crate::verbs::work::submit;
use crate::verbs::{Context, Verb};

#[derive(clap::Args, Default, Deserialize, JsonSchema)]
#[serde(default, deny_unknown_fields)]
pub struct Approve {
    #[command(flatten)]
    #[serde(flatten)]
    which: TaskArg,
    /// Your reason, for the log and the receipt
    #[arg(long, short = 'm', value_name = "TEXT", allow_hyphen_values = true)]
    reason: Option<String>,
    /// The task's `updated_at` when you read it; the request is refused if that has changed
    #[arg(skip)]
    seen: Option<Time>,
}

#[derive(clap::Args, Deserialize, JsonSchema)]
#[serde(transparent)]
pub struct Reject {
    #[command(flatten)]
    decision: Approve,
}

impl Verb for Approve {
    const ACCESS: Access = Access::Write;

    type Output = Either<FinishedTask, ChangedTask>;

    fn run(self, context: &mut Context) -> Result<Self::Output> {
        let reason = self.reason(context)?;
        // If the config is invalid, nobody can have seen what will run, so the task may not start.
        let config = context.workspace.config();
        let task = context.change(self.which.name()?, |it, task| {
            self.refuse_if_changed(task)?;
            if task.status == Status::AwaitingApproval {
                config.as_ref().map_err(Clone::clone)?;
            }
            if task.status == Status::Review && it.context.caller.rights != Access::Person {
                let error = Error::forbidden(format!(
                    "{} is in review, so approving it would waive the gate",
                    task.id
                ));
                return Err(error.hint("a person can do that in a terminal of their own"));
            }
            verdicts::approve(it, task, reason.as_ref())
        })?;
        // The task's branch may have been merged while the task was in review.
        context.check_for_merges(|workspace, caller| {
            merge_watch::detect_merge(workspace, caller, &task)
        });
        let task = context.workspace.task(&task.id).and_then(|task| context.view(&task))?;
        if task.status == Status::Done {
            return Ok(Either::Left(FinishedTask(task)));
        }
        submit::note_if_waiting_for_engine(context, std::slice::from_ref(&task));
        Ok(Either::Right(ChangedTask(task)))
    }
}

impl Verb for Reject {
    const ACCESS: Access = Access::Write;

    type Output = ChangedTask;

    fn run(self, context: &mut Context) -> Result<Self::Output> {
        let reason = self.decision.reason(context)?;
        let before = context.workspace.find(self.decision.which.name()?)?;
        if before.is_opened() {
            self.decision.refuse_if_changed(&before)?;
            open::save(context, &before)?;
        } else {
            // Work that was merged by hand must not be recorded as discarded.
            context.check_for_merges(|workspace, caller| {
                merge_watch::detect_merge(workspace, caller, &before)
            });
        }
        let task = context.change(before.id.as_str(), |it, task| {
            if !before.is_opened() || task.token() != before.token() {
                self.decision.refuse_if_changed(task)?;
            }
            verdicts::reject(it, task, reason.as_ref())
        })?;
        context.changed(&task)
    }
}

impl Approve {
    fn refuse_if_changed(&self, task: &Task) -> Result<()> {
        self.seen
            .is_none_or(|seen| seen == task.updated)
            .then_some(())
            .ok_or_else(|| changed_since_seen(&task.id))
    }

    /// Checks that the caller may approve or reject, and returns the reason that it gave.
    fn reason(&self, context: &mut Context) -> Result<Option<Text>> {
        context.require_approver()?;
        self.reason.as_deref().map(|reason| common::required_text("the reason", reason)).transpose()
    }
}

/// Returns the error for a decision on a task that has changed since the caller read it.
pub fn changed_since_seen(id: &TaskId) -> Error {
    Error::refused(format!("{id} has changed since you looked")).hint("look again")
}
