//! This module lets a person take a task over, whatever state it is in.

use std::rc::Rc;

use super::decision::Decision;
use super::leases::{self, LeaseTerms};
use super::obstacle::Obstacle;
use super::{archive, merges};
use crate::domain::error::{Error, Result};
use crate::domain::event::Event;
use crate::domain::id::TaskId;
use crate::domain::task::Status;
use crate::projections::task::Task;

/// Pauses the task if the engine holds it or has yet to stop it, so that no runner takes it again
/// before the person does.
pub fn stop_agent(decision: &mut Decision, task: &Task) -> Result<()> {
    refuse_obstacle(task)?;
    if task.is_held_by_engine() || task.stop.is_some() {
        archive::pause(decision, task, true)?;
    }
    Ok(())
}

/// Claims the task for the caller, with no lease. A task that the caller has taken already is left as
/// it is.
pub fn take(decision: &mut Decision, id: &TaskId) -> Result<Rc<Task>> {
    let (task, holder) = (decision.task(id)?, &decision.context.caller.actor);
    refuse_obstacle(&task)?;
    match &task.claim {
        Some(claim) if claim.holder == *holder && claim.dispatcher.is_none() => return Ok(task),
        Some(claim) => {
            let held = Obstacle::Held { holder: claim.holder.clone(), until: claim.expires_at };
            return Err(Error::refused(format!("{id} {held}")));
        }
        None => {}
    }
    if task.queued_merge().is_some() {
        merges::withdraw(decision, &task)?;
    }
    archive::pause(decision, &task, false)?;
    leases::emit_claim(decision, id, &LeaseTerms { holder, ttl_ms: None, key: None })
}

/// Cancels a task that has been given an attempt's work, and takes it again. New work ends a task's
/// earlier status, and this task must still be canceled if the person only looks at it.
pub fn take_canceled_again(decision: &mut Decision, id: &TaskId) -> Result<Rc<Task>> {
    decision.emit(id, Event::TaskCanceled { reason: None, cause: None });
    take(decision, id)
}

/// Returns whether a person's `done` may take the task first. It may not after the loss of a manual
/// claim, because the caller may be that claim's holder, who must learn of the loss.
pub fn is_free_for_done(task: &Task) -> bool {
    let has_work =
        task.work.existing_branch().is_some() || task.has_ended() && task.work.run.is_some();
    let was_lost = task.past_claims.last().is_some_and(|past| past.was_lost && past.was_manual);
    task.claim.is_none() && has_work && !was_lost && refuse_obstacle(task).is_ok()
}

fn refuse_obstacle(task: &Task) -> Result<()> {
    let id = &task.id;
    let obstacle = match task.status {
        Status::Done if task.work.merged || task.is_merging() => {
            let error = Error::refused(format!("{id} is merged, or is being merged"));
            return Err(error.hint(format!("`nightsmith retry {id} -m TEXT` starts a follow-up")));
        }
        _ if task.archived => Obstacle::Archived,
        // The task's set-up and validation would run, although nobody has approved them.
        status if task.pending_approval().is_some() => Obstacle::Status(status),
        _ if task.interview.is_some() => Obstacle::Interview,
        _ if task.spec.is_outline() => Obstacle::Outline,
        _ if task.is_built_from_parts() => Obstacle::EngineOnly,
        _ if !task.blocked_by.is_empty() && task.work.base.is_none() => {
            let error = Error::refused(format!("{id} has no work yet, and waits for other tasks"));
            return Err(error.hint(format!("`nightsmith why {id}` names them")));
        }
        _ => return Ok(()),
    };
    Err(Error { hint: obstacle.remedy(id), ..Error::refused(format!("{id} {obstacle}")) })
}
