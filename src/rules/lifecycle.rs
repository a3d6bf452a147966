//! What people ask for: a new task, a stop, another try.

use super::decision::Decision;
use crate::domain::error::{Error, Result};
use crate::domain::event::Event;
use crate::domain::id::TaskId;
use crate::domain::run::AfterStop;
use crate::domain::task::{EdgeKind, Spec, Status};

#[derive(Clone, Debug)]
pub struct NewTask {
    pub id: Option<TaskId>,
    pub spec: Spec,
    /// Tasks that exist, or come earlier in the same request. So there can be no cycle.
    pub depends_on: Vec<String>,
}

/// Creates all the tasks or none. A request whose `key` is known gives its first answer again.
pub fn submit(decision: &mut Decision, new: &[NewTask], key: Option<&str>) -> Result<Vec<TaskId>> {
    if let Some(ids) = key.and_then(|key| decision.state.request(key)) {
        return Ok(ids);
    }
    new.iter().map(|task| create(decision, task, key)).collect()
}

fn create(decision: &mut Decision, new: &NewTask, key: Option<&str>) -> Result<TaskId> {
    let id = new.id.clone().unwrap_or_else(|| decision.new_id());
    if let Some(taken) = decision.state.task(&id) {
        let hint = format!("choose another id, or run `nightsmith retry {}`", taken.id);
        return Err(Error::refused(format!("the task {} exists already", taken.id)).hint(hint));
    }
    let mut blockers = Vec::new();
    for name in &new.depends_on {
        let blocker = decision.state.find(name).map_err(|error| {
            error.about("depends_on").hint("name a task that exists, or is earlier in the file")
        })?;
        if !blockers.contains(&blocker.id) {
            blockers.push(blocker.id.clone());
        }
    }
    decision.emit_keyed(Some(&id), key, Event::TaskCreated(Box::new(new.spec.clone())));
    for from in blockers {
        decision.emit(&id, Event::EdgeAdded { kind: EdgeKind::Blocks, from });
    }
    Ok(id)
}

/// Cancels a task, or asks its runner to where there is an agent to stop or work to save.
pub fn cancel(decision: &mut Decision, name: &str) -> Result<TaskId> {
    let task = decision.state.find(name)?;
    let unsettled = task.work.step.is_some() || task.work.current.is_some();
    match task.status {
        Status::Canceled => {}
        Status::Done => return Err(Error::refused(format!("{} is done already", task.id))),
        Status::InProgress => stop(decision, &task.id, AfterStop::Cancel)?,
        Status::Todo if unsettled => stop(decision, &task.id, AfterStop::Cancel)?,
        _ => drop(decision.emit(&task.id, Event::TaskCanceled { reason: None })),
    }
    Ok(task.id.clone())
}

pub fn stop(decision: &mut Decision, id: &TaskId, then: AfterStop) -> Result<()> {
    let task = decision.task(id)?;
    let adds_nothing = match then {
        AfterStop::Queue => task.claim.is_none() || task.stop.is_some(),
        AfterStop::Cancel => task.stop == Some(AfterStop::Cancel),
    };
    if !adds_nothing {
        decision.emit(id, Event::StopRequested { then });
    }
    Ok(())
}

/// Queues an ended task again. `retried` is its `TaskRetried` event.
pub fn retry(decision: &mut Decision, name: &str, retried: &Event) -> Result<TaskId> {
    let task = decision.state.find(name)?;
    let id = &task.id;
    if !task.has_ended() {
        let (state, hint) = match task.status {
            Status::InProgress => ("running", format!("wait, or run `nightsmith cancel {id}`")),
            _ => ("still queued", "`nightsmith run` starts it".into()),
        };
        return Err(Error::refused(format!("{id} is {state}")).hint(hint));
    }
    if matches!(retried, Event::TaskRetried { fresh: true, .. }) {
        if task.spec.base.is_none() {
            let message = format!("{id} runs in place, so it has no base to go back to");
            return Err(Error::refused(message).hint("retry it without --fresh"));
        }
        if task.work.current.as_ref().is_some_and(|current| !current.committed) {
            let message = format!("{id} has work that no commit holds yet");
            return Err(Error::refused(message).hint("retry it without --fresh first"));
        }
    }
    decision.emit(id, retried.clone());
    Ok(id.clone())
}
