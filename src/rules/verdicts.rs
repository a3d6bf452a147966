//! A person's word on a task that the gate did not pass.

use std::rc::Rc;

use super::admission::{Admission, Obstacle, Taker};
use super::decision::Decision;
use super::{claims, lifecycle};
use crate::domain::error::{Error, Result};
use crate::domain::event::Event;
use crate::domain::task::{Failure, FailureClass, Status, Verdict};
use crate::domain::text::Text;
use crate::projections::task::Task;

/// Makes a task that nobody holds done, on a person's word.
pub fn waive(decision: &mut Decision, name: &str, reason: &Text) -> Result<Rc<Task>> {
    let task = decision.find(name)?;
    let obstacle = match Admission::new(&decision.state, Taker::Other).admit(&task) {
        Err(held @ Obstacle::Held { .. }) => held,
        _ if task.status == Status::Done => Obstacle::Status(Status::Done),
        _ if task.status == Status::Todo && task.work.needs_recovery() => Obstacle::NeedsRecovery,
        _ => {
            lifecycle::keep_lent_worktrees(decision, &task);
            decision.emit(&task.id, claims::resolved(&task, Verdict::Waived, Some(reason.clone())));
            return decision.task(&task.id);
        }
    };
    Err(Error::refused(format!("{} {obstacle}", task.id)))
}

/// The gate did not pass the work, so this is a waiver too.
pub fn approve(decision: &mut Decision, task: &Task, reason: &Text) -> Result<()> {
    refuse_unless_in_review(task)?;
    waive(decision, task.id.as_str(), reason).map(drop)
}

pub fn reject(decision: &mut Decision, task: &Task, reason: &Text) -> Result<()> {
    refuse_unless_in_review(task)?;
    decision
        .emit(&task.id, Event::TaskFailed(Failure::new(FailureClass::Rejected, reason.clone())));
    Ok(())
}

fn refuse_unless_in_review(task: &Task) -> Result<()> {
    let other = || {
        Error::refused(format!(
            "{} is {}, and waits for nobody's decision",
            task.id,
            task.status.spoken()
        ))
    };
    (task.status == Status::Review)
        .then_some(())
        .ok_or_else(|| other().hint("`nightsmith list --status review` shows those that do"))
}
