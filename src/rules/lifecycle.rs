//! This module creates, stops, cancels and retries tasks.

use super::approvals::{self, ApprovalRequest};
use super::attempts;
use super::decision::{Decision, key_reused};
use super::edits::{self, ListEdits};
use super::{archive, graphs};
use crate::domain::config::Config;
use crate::domain::error::{Error, Result};
use crate::domain::event::Event;
use crate::domain::id::TaskId;
use crate::domain::run::AfterStop;
use crate::domain::task::{Spec, Status};
use crate::projections::task::Task;

/// A `NewTask` is a task that has been validated and is ready to be created.
#[derive(Clone, Debug)]
pub struct NewTask {
    /// The id that was asked for, or `None` to generate one.
    pub id: Option<TaskId>,
    pub spec: Spec,
    /// The task's tags, write set and edges. Each edge leads to a task that exists or that comes
    /// earlier in the same request.
    pub lists: ListEdits,
    /// The approval that the task must wait for before it starts.
    pub approval: Option<ApprovalRequest>,
}

impl NewTask {
    /// Returns the spec with which the task will be created, which includes its tags.
    pub fn full_spec(&self) -> Result<Spec> {
        let tags = edits::apply_items(&[], &self.lists.tags, |tag| Ok(tag.to_owned()))?;
        let tags = Some(edits::checked_tags(tags)?).filter(|tags| !tags.is_empty());
        Ok(Spec { tags, ..self.spec.clone() })
    }

    /// Makes the task wait for approval if one of the config's rules matches it.
    pub fn with_approval_rules(self, config: &Config) -> Result<Self> {
        let by_rule = approvals::needed(&self.full_spec()?, config);
        Ok(Self { approval: self.approval.or(by_rule), ..self })
    }
}

/// The special id that asks for the next of `T001`, `T002` and so on.
const NEXT: &str = "next";

/// Creates all the tasks or none, and returns their ids. A repeated request with the same
/// idempotency `key` returns the ids from the first time.
pub fn submit(decision: &mut Decision, new: &[NewTask], key: Option<&str>) -> Result<Vec<TaskId>> {
    if let Some(request) = key.and_then(|key| decision.state.keyed_request(key)) {
        let first = request.tasks.first().and_then(|id| decision.state.task(id));
        return first
            .filter(|task| task.seq == request.seq)
            .map(|_| request.tasks)
            .ok_or_else(key_reused);
    }
    let mut ids = Vec::with_capacity(new.len());
    for tasks in new.chunk_by(|a, b| a.spec.graph.is_some() && a.spec.graph == b.spec.graph) {
        match &tasks[0].spec.graph {
            Some(name) => ids.extend(graphs::create(decision, name, tasks, key)?),
            None => ids.push(create(decision, &tasks[0], key)?),
        }
    }
    Ok(ids)
}

pub(super) fn create(decision: &mut Decision, new: &NewTask, key: Option<&str>) -> Result<TaskId> {
    let id = match &new.id {
        Some(id) if id.as_str().eq_ignore_ascii_case(NEXT) => decision.state.totals.next_id(),
        Some(id) => id.clone(),
        None => decision.new_id("T"),
    };
    if let Some(taken) = decision.state.task(&id) {
        let error = Error::refused(format!("the task {} exists already", taken.id));
        return Err(error.hint("choose another id, or leave it out"));
    }
    decision.emit_keyed(Some(&id), key, Event::TaskCreated(Box::new(new.full_spec()?)));
    edits::set_lists(decision, &id, &new.lists)?;
    new.approval.iter().try_for_each(|request| approvals::ask(decision, &id, request)).map(|()| id)
}

/// Cancels a task. If there is an agent to stop or work to save, this only asks the task's runner
/// to cancel it.
pub fn cancel(decision: &mut Decision, name: &str) -> Result<TaskId> {
    let task = decision.state.find(name)?;
    let has_unsaved_work =
        task.work.needs_recovery() || !attempts::unsettled(&decision.state, &task).is_empty();
    let needs_runner = task.is_held_by_engine() || task.status == Status::Todo && has_unsaved_work;
    match task.status {
        Status::Canceled => {}
        Status::Done => {
            return archive::refuse_queued(&task)
                .and(Err(Error::refused(format!("{} is done already", task.id))));
        }
        _ if needs_runner => stop(decision, &task.id, AfterStop::Cancel)?,
        status => {
            // This event distinguishes a claim that was taken from its holder from one that the
            // holder ended with `wontfix`.
            if status == Status::InProgress {
                stop(decision, &task.id, AfterStop::Cancel)?;
            }
            keep_manual_worktrees(decision, &task);
            decision.emit(&task.id, Event::TaskCanceled { reason: None, cause: None });
        }
    }
    Ok(task.id.clone())
}

/// Asks the task's runner to stop, and then to requeue or cancel the task. Does nothing if the
/// request is redundant.
pub fn stop(decision: &mut Decision, id: &TaskId, then: AfterStop) -> Result<()> {
    let task = decision.task(id)?;
    let is_redundant = match then {
        AfterStop::Queue => task.claim.is_none() || task.stop.is_some(),
        AfterStop::Cancel => task.stop == Some(AfterStop::Cancel),
    };
    if !is_redundant {
        decision.emit(id, Event::StopRequested { then });
    }
    Ok(())
}

/// Queues a task again that has ended, or that a person has opened. `retried` is the `TaskRetried` event to emit.
pub fn retry(decision: &mut Decision, name: &str, retried: &Event) -> Result<TaskId> {
    let task = decision.find(name)?;
    let id = &task.id;
    if !task.has_ended() && !task.is_opened() {
        let (state, hint) = match task.status {
            Status::InProgress => ("running", format!("wait, or run `nightsmith cancel {id}`")),
            Status::AwaitingApproval => {
                ("awaiting approval", format!("`nightsmith approve {id}` approves it"))
            }
            _ => ("still queued", "`nightsmith run` starts it".into()),
        };
        return Err(Error::refused(format!("{id} is {state}")).hint(hint));
    }
    if task.is_merging() {
        return Err(Error::refused(format!("{id} is being merged")).hint("wait for that to end"));
    }
    if matches!(retried, Event::TaskRetried { fresh: true, .. }) {
        if task.is_built_from_parts() {
            let message = format!("the work of {id} is that of its parts, so it cannot start over");
            return Err(Error::refused(message).hint("retry it without --fresh, or add a feature"));
        }
        if task.spec.base.is_none() {
            let message = format!("{id} runs in place, so it has no base to go back to");
            return Err(Error::refused(message).hint("retry it without --fresh"));
        }
        if task.work.current.as_ref().is_some_and(|current| !current.committed) {
            let message = format!("{id} has work that is not committed yet");
            return Err(Error::refused(message).hint("retry it without --fresh first"));
        }
    }
    decision.emit(id, retried.clone());
    approvals::last_request(&task)
        .iter()
        .try_for_each(|request| approvals::ask(decision, id, request))?;
    Ok(id.clone())
}

/// Retries a task with its work and settings unchanged.
pub(super) fn reopen(decision: &mut Decision, id: &TaskId) -> Result<()> {
    retry(decision, id.as_str(), &retried()).map(drop)
}

/// Returns a `TaskRetried` event that changes no work or settings.
pub(super) fn retried() -> Event {
    Event::TaskRetried { message: None, fresh: false, model: None, max_iterations: None }
}

/// Marks the worktrees of a task's manual claims to be kept. This is for a task that is ended by
/// someone other than its holder, who may still be working there.
pub(super) fn keep_manual_worktrees(decision: &mut Decision, task: &Task) {
    for tree in task
        .work
        .worktrees
        .iter()
        .filter(|tree| tree.manual_claim_token.is_some() && tree.kept.is_none())
    {
        let reason = "its holder may have left work in it".into();
        decision.emit(&task.id, Event::WorktreeKept { path: tree.path.clone(), reason });
    }
}
