//! Which part a plan is waiting for, and whether that will pass by itself.

use std::rc::Rc;

use super::admission::Admission;
use super::obstacle::Obstacle;
use crate::domain::id::TaskId;
use crate::domain::plan::Level;
use crate::domain::task::Status;
use crate::projections::state::State;
use crate::projections::task::Task;

pub struct Holdup {
    pub part: TaskId,
    /// Absent where it waits only for an engine.
    pub obstacle: Option<Obstacle>,
    /// Whether nothing in the plan moves until a person acts.
    pub is_stuck: bool,
}

/// Of a goal, a milestone or a slice. Nothing where its parts are all finished.
pub fn of(state: &State, admission: &Admission, whole: &Task) -> Option<Holdup> {
    let leaves = leaves(state, whole);
    let obstacle = |it: &Rc<Task>| {
        let is_empty = !it.is(Level::Feature)
            && state.parts(it).iter().all(|part| part.is_dropped() || part.is(Level::Assertion));
        if is_empty { Some(Obstacle::Parts(Vec::new())) } else { admission.admit(it).err() }
    };
    let each = leaves.iter().map(|it| (it, obstacle(it)));
    let each = each.map(|(it, obstacle)| Holdup {
        part: it.id.clone(),
        is_stuck: obstacle.as_ref().is_some_and(|it| is_lasting(state, it)),
        obstacle,
    });
    // A dependency on a neighbour says less than what that neighbour waits for.
    each.min_by_key(|it| (matches!(&it.obstacle, Some(own @ Obstacle::Dependencies(_)) if own.tasks().iter().any(|id| leaves.iter().any(|leaf| leaf.id == *id))), it.is_stuck))
}

/// The unfinished parts that have none under them: of all that are active, or else of the first.
fn leaves(state: &State, whole: &Task) -> Vec<Rc<Task>> {
    let mut open = state.parts(whole);
    open.retain(|it| !it.is_dropped() && !it.is_finished() && !it.is(Level::Assertion));
    if !whole.is(Level::Slice) {
        let first =
            open.iter().find(|it| it.blocked_by.is_empty()).or(open.first()).map(|it| it.seq);
        open.retain(|it| {
            Some(it.seq) == first
                || it.spec.kind.is_some()
                || state.parts(it).iter().any(|part| part.spec.kind.is_some())
        });
    }
    open.into_iter()
        .flat_map(|part| {
            Some(leaves(state, &part)).filter(|it| !it.is_empty()).unwrap_or(vec![part])
        })
        .collect()
}

fn is_lasting(state: &State, obstacle: &Obstacle) -> bool {
    let is_moving = |id: &TaskId| {
        state.task(id).is_some_and(|it| {
            it.status == Status::InProgress
                || it.is_queued()
                || !it.blocked_by.is_empty() && it.spec.level.is_none()
        })
    };
    match obstacle {
        Obstacle::Above(_, own) => is_lasting(state, own),
        Obstacle::Dependencies(blockers) => !blockers.iter().all(|(id, _)| is_moving(id)),
        Obstacle::Held { .. }
        | Obstacle::NeedsRecovery
        | Obstacle::Folder(_)
        | Obstacle::WriteSet(_)
        | Obstacle::Reserved(_)
        | Obstacle::Limited { .. }
        | Obstacle::Budget { .. }
        | Obstacle::LowDisk(_)
        | Obstacle::MergeTurn(_)
        | Obstacle::MergeOrder(_) => false,
        _ => true,
    }
}

impl std::fmt::Display for Holdup {
    fn fmt(&self, f: &mut std::fmt::Formatter<'_>) -> std::fmt::Result {
        write!(f, "waits for its part {}, which ", self.part)?;
        let Some(obstacle) = &self.obstacle else { return f.write_str("is ready for an engine") };
        write!(f, "{obstacle}")?;
        obstacle.remedy(&self.part).iter().try_for_each(|remedy| write!(f, "; {remedy}"))
    }
}
