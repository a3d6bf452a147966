//! Edges between tasks. Neither dependencies nor parents may form a cycle.

use std::collections::BTreeMap;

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

/// Makes `wanted` the tasks that stand to `id` as `kind` says.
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

/// A part's work is bound for its goal's branch.
fn refuse_other_goal(state: &State, task: &Task, parent: Option<&TaskId>) -> Result<()> {
    let Some(goal) = task.spec.level.and_then(|_| state.goal(task)) else { return Ok(()) };
    let new = parent.and_then(|id| state.task(id)).and_then(|it| state.goal(&it));
    let error =
        || Error::refused(format!("{} can only move within the plan of {}", task.id, goal.id));
    new.filter(|new| new.id == goal.id).map(drop).ok_or_else(error)
}

fn check(state: &State, task: &Task, kind: EdgeKind, from: &Task) -> Result<()> {
    if from.deleted {
        return Err(Error::refused(format!("{} is deleted", from.id)));
    }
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
    // Nothing leads to a new task, so a long chain is not walked for each of its links.
    let may_close = task.id == from.id || !followers.is_empty();
    let Some(way_back) = may_close.then(|| path(state, kind, &from.id, &task.id)).flatten() else {
        return Ok(());
    };
    let cycle: Vec<_> = [&task.id].into_iter().chain(&way_back).map(TaskId::as_str).collect();
    Err(Error::refused(format!("that would make a cycle, {meaning}: {}", cycle.join(" -> "))))
}

/// The shortest way along edges of one kind.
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
