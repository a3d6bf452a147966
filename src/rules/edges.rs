//! This module adds and removes edges between tasks, and keeps dependencies and parents free of
//! cycles.

use std::collections::{BTreeMap, BTreeSet};
use std::rc::Rc;

use petgraph::algo::astar;
use petgraph::graphmap::DiGraphMap;

use super::decision::Decision;
use super::plans;
use crate::domain::error::{Error, Result};
use crate::domain::event::Event;
use crate::domain::id::TaskId;
use crate::domain::task::EdgeKind;
use crate::projections::state::State;
use crate::projections::task::Task;

/// Replaces the task's edges of one `kind` with edges from the tasks in `wanted`.
pub fn set(decision: &mut Decision, id: &TaskId, kind: EdgeKind, wanted: &[TaskId]) -> Result<()> {
    if kind == EdgeKind::Parent {
        refuse_other_goal(&decision.state, &*decision.task(id)?, wanted.first())?;
    }
    let mut present = decision.task(id)?.edges(kind).to_vec();
    for from in present.extract_if(.., |from| !wanted.contains(from)) {
        decision.emit(id, Event::EdgeRemoved { kind, from });
    }
    for from in wanted {
        if !present.contains(from) {
            check(&decision.state, &*decision.task(id)?, kind, &*decision.task(from)?)?;
            decision.emit(id, Event::EdgeAdded { kind, from: from.clone() });
            present.push(from.clone());
        }
    }
    Ok(())
}

/// Returns the dependencies that a task inherits from its ancestors, as pairs of the ancestor and
/// its dependency.
///
/// A dependency that descends from the same ancestor, or that itself waits for the task, is left
/// out, because waiting for it would deadlock.
pub fn inherited(state: &State, task: &Task) -> Vec<(TaskId, Rc<Task>)> {
    let mut found = Vec::new();
    // The parts of a plan inherit nothing here, because the plan orders them.
    for ancestor in ancestors(state, task).filter(|_| task.spec.level.is_none()) {
        let is_inside = |other: &Task| ancestors(state, other).any(|above| above.id == ancestor.id);
        let others = ancestor.depends_on.iter().filter_map(|id| state.task(id));
        let others = others.filter(|other| !is_inside(other) && !waits_for(state, other, &task.id));
        found.extend(others.map(|other| (ancestor.id.clone(), other)));
    }
    found
}

/// Returns the task's parent, that task's parent, and so on.
pub fn ancestors<'a>(state: &'a State, task: &Task) -> impl Iterator<Item = Rc<Task>> + use<'a> {
    let parent = |task: &Task| state.task(task.parent.as_ref()?);
    std::iter::successors(parent(task), move |task| parent(task))
}

/// Returns true if `task` waits for `other`, through its own dependencies or those of its
/// ancestors.
fn waits_for(state: &State, task: &Task, other: &TaskId) -> bool {
    let (mut pending, mut seen) = (vec![task.id.clone()], BTreeSet::new());
    while let Some(id) = pending.pop() {
        let Some(task) = state.task(&id).filter(|_| seen.insert(id)) else { continue };
        pending.extend(task.blocked_by.iter().chain(&task.parent).cloned());
    }
    seen.contains(other)
}

/// Refuses to move a part out of its goal's plan, because the part's work merges into that goal's
/// branch.
fn refuse_other_goal(state: &State, task: &Task, parent: Option<&TaskId>) -> Result<()> {
    let Some(goal) = task.spec.level.and_then(|_| state.goal(task)) else { return Ok(()) };
    let new = parent.and_then(|id| state.task(id)).and_then(|it| state.goal(&it));
    let error =
        || Error::refused(format!("{} can only move within the plan of {}", task.id, goal.id));
    new.filter(|new| new.id == goal.id).map(drop).ok_or_else(error)
}

/// Refuses an edge that starts at a deleted task, misplaces a part of a plan or closes a cycle.
fn check(state: &State, task: &Task, kind: EdgeKind, from: &Task) -> Result<()> {
    if from.deleted {
        return Err(Error::refused(format!("{} is deleted", from.id)));
    }
    super::attempts::check_is_own_task(from)?;
    if let (EdgeKind::Parent, Some(level)) = (kind, task.spec.level) {
        plans::refuse_misplaced(level, from)?;
    }
    let (followers, meaning) = match kind {
        EdgeKind::Blocks => (&task.dependents, "each waiting for the next"),
        EdgeKind::Parent => (&task.children, "each a part of the next"),
        EdgeKind::Related if task.id == from.id => {
            return Err(Error::refused(format!("{} cannot be related to itself", task.id)));
        }
        EdgeKind::Related | EdgeKind::FixedBy => return Ok(()),
    };
    // A task that nothing points to, such as a new one, cannot close a cycle. Skipping the search
    // avoids walking a long chain once for each link that is added to it.
    let may_close_cycle = task.id == from.id || !followers.is_empty();
    let Some(path_back) = may_close_cycle.then(|| path(state, kind, &from.id, &task.id)).flatten()
    else {
        return Ok(());
    };
    let cycle: Vec<_> = [&task.id].into_iter().chain(&path_back).map(TaskId::as_str).collect();
    Err(Error::refused(format!("that would make a cycle, {meaning}: {}", cycle.join(" -> "))))
}

/// Returns the shortest path from `start` to `goal` along edges of one kind.
fn path(state: &State, kind: EdgeKind, start: &TaskId, goal: &TaskId) -> Option<Vec<TaskId>> {
    let mut reached = BTreeMap::new();
    let mut pending = vec![start.clone()];
    while let Some(id) = pending.pop() {
        if let Some(task) = state.task(&id).filter(|_| !reached.contains_key(&id)) {
            pending.extend_from_slice(task.edges(kind));
            reached.insert(id, task);
        }
    }
    let edges =
        reached.iter().flat_map(|(id, task)| task.edges(kind).iter().map(move |next| (id, next)));
    let graph: DiGraphMap<_, ()> = edges.collect();
    let (_, path) = astar(&graph, start, |id| id == goal, |_| 1, |_| 0)?;
    Some(path.into_iter().cloned().collect())
}
