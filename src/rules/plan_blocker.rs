//! This module finds the part that a plan is waiting for, and whether the wait will end by itself.

use std::rc::Rc;

use super::admission::Admission;
use super::obstacle::Obstacle;
use crate::domain::id::TaskId;
use crate::domain::plan::Level;
use crate::domain::task::{Kind, Status};
use crate::projections::state::State;
use crate::projections::task::Task;

/// A `PlanBlocker` is the part that a plan is waiting for, with the reason.
pub struct PlanBlocker {
    /// The part, or `None` if the plan has no parts left.
    pub part: Option<TaskId>,
    /// The part's obstacle, or `None` if it only waits for an engine.
    pub obstacle: Option<Obstacle>,
    /// True if nothing in the plan can advance until a person acts.
    pub is_stuck: bool,
}

/// Returns what a goal, a milestone or a slice is waiting for, or `None` if all its parts are
/// finished.
pub fn of(state: &State, admission: &Admission, whole: &Task) -> Option<PlanBlocker> {
    let leaves = leaves(state, whole);
    if leaves.is_empty() && whole.planning.is_goal && is_empty(state, whole) {
        return Some(PlanBlocker {
            part: None,
            obstacle: Some(Obstacle::Parts(Vec::new())),
            is_stuck: true,
        });
    }
    let each = leaves.iter().map(|leaf| {
        let obstacle = match admission.admit(leaf) {
            _ if !leaf.has_level(Level::Feature) && is_empty(state, leaf) => {
                Some(Obstacle::Parts(Vec::new()))
            }
            Err(Obstacle::Status(Status::Done)) => Some(Obstacle::Unmerged),
            admitted => admitted.err(),
        };
        let is_stuck = obstacle.as_ref().is_some_and(|it| needs_person(state, it));
        PlanBlocker { part: Some(leaf.id.clone()), obstacle, is_stuck }
    });
    // If one part waits for another, the other part's obstacle is the more useful one to report.
    let is_for_other_part = |obstacle: &Obstacle| {
        matches!(obstacle, Obstacle::Dependencies(_) | Obstacle::MergeOrder(_))
            && leaves.iter().any(|leaf| obstacle.tasks().contains(&leaf.id))
    };
    each.min_by_key(|it| (it.obstacle.as_ref().is_some_and(is_for_other_part), it.is_stuck))
}

fn is_empty(state: &State, whole: &Task) -> bool {
    state.parts(whole).iter().all(|part| part.is_dropped() || part.has_level(Level::Assertion))
}

/// Returns the lowest unfinished parts under `whole`. Above the level of features, only the active
/// parts and the first one that is due are followed.
fn leaves(state: &State, whole: &Task) -> Vec<Rc<Task>> {
    let mut open = state.parts(whole);
    open.retain(|it| {
        !it.is_dropped() && !it.is_done_and_merged() && !it.has_level(Level::Assertion)
    });
    if !whole.has_level(Level::Slice) {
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

/// Returns true if the obstacle will not clear until a person acts.
fn needs_person(state: &State, obstacle: &Obstacle) -> bool {
    let is_progressing = |id: &TaskId| {
        state.task(id).is_some_and(|it| {
            it.status == Status::InProgress
                || it.is_queued() && it.spec.kind != Some(Kind::Hitl)
                || !it.blocked_by.is_empty() && it.spec.level.is_none()
        })
    };
    match obstacle {
        Obstacle::Ancestor(_, own) => needs_person(state, own),
        Obstacle::Dependencies(blockers) => !blockers.iter().all(|(id, _)| is_progressing(id)),
        Obstacle::Held { .. }
        | Obstacle::NeedsRecovery
        | Obstacle::FolderInUse(_)
        | Obstacle::WriteSet(_)
        | Obstacle::WriteSetReserved(_)
        | Obstacle::OtherMerge(_)
        | Obstacle::MergeOrder(_) => false,
        other => !other.passes_by_itself(),
    }
}

impl std::fmt::Display for PlanBlocker {
    fn fmt(&self, f: &mut std::fmt::Formatter<'_>) -> std::fmt::Result {
        let Some(part) = &self.part else {
            return f.write_str("has no parts left; add one, or cancel it");
        };
        write!(f, "waits for its part {part}, which ")?;
        let Some(obstacle) = &self.obstacle else { return f.write_str("is ready for an engine") };
        write!(f, "{obstacle}")?;
        obstacle.remedy(part).iter().try_for_each(|remedy| write!(f, "; {remedy}"))
    }
}
