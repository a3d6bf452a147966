//! This module creates the steps of a graph, and cancels or reopens steps when a step that they
//! depend on fails or is retried.

use std::collections::HashMap;
use std::rc::Rc;

use super::decision::Decision;
use super::lifecycle::{self, NewTask};
use crate::domain::error::{Error, Result};
use crate::domain::event::Event;
use crate::domain::id::TaskId;
use crate::domain::list_items::ListItem;
use crate::domain::task::{EdgeKind, Spec, Status};
use crate::projections::graph::Graph;
use crate::projections::state::State;
use crate::projections::task::Task;

/// Creates the steps of the graph `name`, and returns their ids. Each step's `id` is its name
/// within the graph, and each step must come after the steps that it depends on.
pub(super) fn create(
    decision: &mut Decision,
    name: &TaskId,
    steps: &[NewTask],
    key: Option<&str>,
) -> Result<Vec<TaskId>> {
    let (graph, ids) = unused_ids(&decision.state, name, steps)?;
    let mut earlier: HashMap<&str, &TaskId> = HashMap::with_capacity(steps.len());
    for (step, id) in steps.iter().zip(&ids) {
        // Edges between steps were checked when the file was parsed, so they are emitted directly.
        // Any other edge leads to an existing task, and is checked as usual.
        let (mut lists, mut inner) = (step.lists.clone(), Vec::new());
        for (_, items) in &mut lists.edges {
            items.retain(|item| match item {
                ListItem::Only(Some(name)) => {
                    earlier.get(name.as_str()).map(|from| inner.push(*from)).is_none()
                }
                _ => true,
            });
        }
        let spec = Spec { graph: Some(graph.clone()), ..step.spec.clone() };
        lifecycle::create(
            decision,
            &NewTask { id: Some(id.clone()), spec, lists, approval: step.approval.clone() },
            key,
        )?;
        for from in inner {
            decision.emit(id, Event::EdgeAdded { kind: EdgeKind::Blocks, from: from.clone() });
        }
        earlier.extend(step.id.as_ref().map(|name| (name.as_str(), id)));
    }
    Ok(ids)
}

/// Returns unused ids for a graph and its steps. The first run of a file uses its `dag_id`, and
/// later runs append `-2`, `-3` and so on.
fn unused_ids(state: &State, name: &TaskId, steps: &[NewTask]) -> Result<(TaskId, Vec<TaskId>)> {
    let parse = |id: String| id.parse::<TaskId>().map_err(|cause| Error::invalid(cause).about(&id));
    let mut run = 0_u64;
    loop {
        run += 1;
        let graph = if run == 1 { name.clone() } else { parse(format!("{name}-{run}"))? };
        if state.graph(graph.as_str()).is_some() {
            continue;
        }
        let names = steps.iter().filter_map(|step| step.id.as_ref());
        let ids = names.map(|step| parse(format!("{graph}.{step}"))).collect::<Result<Vec<_>>>()?;
        if ids.iter().all(|id| state.task(id).is_none()) {
            return Ok((graph, ids));
        }
    }
}

/// Returns the graph that a user named by its id or a unique prefix.
pub fn find(state: &State, name: &str) -> Result<Graph> {
    let mut matches = state.graphs(name);
    match (state.graph(name), matches.next(), matches.next()) {
        (Some(graph), ..) | (None, Some(graph), None) => Ok(graph),
        (None, Some(first), Some(second)) => {
            Err(Error::refused(format!("{name:?} could be {} or {}", first.id, second.id))
                .hint("type more of the id"))
        }
        _ => Err(Error::not_found(format!("there is no graph {name:?}"))
            .hint("`nightsmith dag --list` shows them all")),
    }
}

/// Returns the second and later runs of the graph `name`.
pub fn later_runs(state: &State, name: &TaskId) -> impl Iterator<Item = Graph> {
    (2..u64::MAX).map_while(move |run| state.graph(&format!("{name}-{run}")))
}

/// Cancels the unstarted graph steps that depend on `task`, if it has failed or been canceled.
pub(super) fn cancel_dependents(decision: &mut Decision, task: &Task) -> Result<()> {
    if !is_failed_or_canceled(task) {
        return Ok(());
    }
    let how = if task.status == Status::Failed { "failed" } else { "was canceled" };
    for id in &task.dependents {
        let dependent = decision.task(id)?;
        if dependent.spec.graph.is_some() && is_unstarted(&dependent) {
            let reason = Some(format!("it depends on {}, which {how}", task.id).into());
            decision.emit(id, Event::TaskCanceled { reason, cause: Some(task.id.clone()) });
        }
    }
    Ok(())
}

/// Reopens the dependents of `task` that were canceled because of a dependency, once none of their
/// dependencies is failed or canceled.
pub(super) fn reopen_dependents(decision: &mut Decision, task: &Task) -> Result<()> {
    for id in task.dependents.iter().filter(|_| task.spec.level.is_none()) {
        let dependent = decision.task(id)?;
        let is_blocking =
            |id| decision.state.task(id).is_some_and(|it: Rc<Task>| is_failed_or_canceled(&it));
        // Steps are reopened first to last, so the last dependency is the likeliest to be canceled
        // still. Searching from the end finds it sooner.
        if dependent.canceled_by.is_some()
            && !dependent.deleted
            && !dependent.blocked_by.iter().rev().any(is_blocking)
        {
            lifecycle::reopen(decision, id)?;
        }
    }
    Ok(())
}

fn is_failed_or_canceled(task: &Task) -> bool {
    matches!(task.status, Status::Failed | Status::Canceled)
}

/// Returns true if the task can be canceled with no runner to stop and no work to save.
pub(super) fn is_unstarted(task: &Task) -> bool {
    matches!(task.status, Status::Todo | Status::AwaitingApproval) && !task.work.needs_recovery()
}
