//! This module records a person's decision on a task that waits for approval or that the gate did
//! not pass.

use std::rc::Rc;

use super::admission::{Admission, Claimant};
use super::decision::Decision;
use super::obstacle::Obstacle;
use super::{claims, lifecycle};
use crate::domain::error::{Error, Result};
use crate::domain::event::Event;
use crate::domain::task::{Failure, FailureClass, Status, Verdict};
use crate::domain::text::Text;
use crate::projections::task::Task;

/// Marks an unclaimed task done with the verdict `Waived`.
pub fn waive(decision: &mut Decision, name: &str, reason: &Text) -> Result<Rc<Task>> {
    let task = decision.find(name)?;
    let obstacle = match Admission::new(&decision.state, Claimant::Other).admit(&task) {
        Err(held @ Obstacle::Held { .. }) => held,
        _ if task.status == Status::Done => Obstacle::Status(Status::Done),
        _ if task.status == Status::Todo && task.work.needs_recovery() => Obstacle::NeedsRecovery,
        _ => {
            lifecycle::keep_manual_worktrees(decision, &task);
            decision.emit(
                &task.id,
                claims::resolved_event(&task, Verdict::Waived, Some(reason.clone())),
            );
            return decision.task(&task.id);
        }
    };
    Err(Error::refused(format!("{} {obstacle}", task.id)))
}

/// Lets a task that awaits approval start. For a task in review, accepts the work that the gate did
/// not pass, which is a waiver.
pub fn approve(decision: &mut Decision, task: &Task, reason: Option<&Text>) -> Result<()> {
    refuse_unless_awaiting_decision(task)?;
    if task.is_asking() {
        let error = Error::refused(format!("{} {}", task.id, Obstacle::Question));
        return Err(Error { hint: Obstacle::Question.remedy(&task.id), ..error });
    }
    if task.status == Status::AwaitingApproval {
        decision.emit(&task.id, Event::ApprovalGranted { reason: reason.cloned() });
        return Ok(());
    }
    waive(decision, task.id.as_str(), reason.unwrap_or(&"approved in review".into())).map(drop)
}

/// Fails a task that awaits approval, is in review, or is done and not merged. Its branch is kept.
pub fn reject(decision: &mut Decision, task: &Task, reason: Option<&Text>) -> Result<()> {
    let default_reason = match task.status {
        Status::Done if task.work.merged || task.is_merging() => {
            let error = Error::refused(format!("{} is merged, or is being merged", task.id));
            return Err(error.hint("`git revert` takes merged work out again"));
        }
        Status::Done => "its work was discarded",
        Status::InProgress if task.is_opened() => "its work was discarded",
        Status::Review => "rejected in review",
        _ => refuse_unless_awaiting_decision(task).map(|()| "its approval was refused")?,
    };
    let reason = reason.cloned().unwrap_or(default_reason.into());
    decision.emit(&task.id, Event::TaskFailed(Failure::new(FailureClass::Rejected, reason)));
    Ok(())
}

fn refuse_unless_awaiting_decision(task: &Task) -> Result<()> {
    let other = || {
        Error::refused(format!(
            "{} is {}, and waits for nobody's decision",
            task.id,
            task.status.describe()
        ))
    };
    matches!(task.status, Status::Review | Status::AwaitingApproval)
        .then_some(())
        .ok_or_else(|| other().hint("`nightsmith report` shows the tasks that wait for a decision"))
}
