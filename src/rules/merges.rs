//! This module holds the rules of the merge queue: which tasks join it, in what order they merge,
//! and which other tasks' work each task is built on.

use std::collections::HashSet;
use std::rc::Rc;

use super::attempts;
use super::decision::Decision;
use super::obstacle::Obstacle;
use super::settings::project_config;
use crate::domain::config::Config;
use crate::domain::error::{Error, Result};
use crate::domain::event::Event;
use crate::domain::id::{Commit, TaskId};
use crate::domain::merge::{MergeMode, MergeResult, MergeStyle};
use crate::domain::plan::Level;
use crate::domain::task::Status;
use crate::domain::time::MINUTE_MS;
use crate::projections::state::State;
use crate::projections::task::Task;

/// The default number of iterations that an agent gets to repair a merge.
const DEFAULT_REPAIRS: u32 = 2;

/// Returns the configured merge style for the task's project.
pub fn style(task: &Task, config: &Config) -> MergeStyle {
    let style = project_config(task.spec.project.as_ref(), config).merge_style;
    style.or(config.task_defaults.merge_style).map_or(MergeStyle::Merge, |word| word.0)
}

/// Returns how many more iterations the task's agent may use to repair a merge.
pub fn repairs_left(task: &Task, config: &Config) -> u32 {
    let limit = project_config(task.spec.project.as_ref(), config).merge_repairs;
    let limit =
        limit.or(config.task_defaults.merge_repairs).map_or(DEFAULT_REPAIRS, |count| count.0);
    limit.saturating_sub(task.repair_iterations().unwrap_or_default())
}

/// Queues tasks for merging, and returns the ids of all that are involved. The unmerged tasks that
/// they are built on are queued first, because their commits contain that work. `into` overrides
/// the target.
pub fn request(
    decision: &mut Decision,
    ids: &[TaskId],
    into: Option<&str>,
    review_repairs: bool,
) -> Result<Vec<TaskId>> {
    let mut wanted = with_unmerged_dependencies(
        &decision.state,
        ids.iter().map(|id| decision.task(id)).collect::<Result<_>>()?,
    );
    for dependency in &wanted[ids.len()..] {
        checked_target(dependency, into)
            .map_err(|error| error.about("it is built on other work"))?;
        if review_repairs && dependency.work.has_unread_repair {
            let id = &dependency.id;
            return Err(Error::refused(format!(
                "it is built on {id}, whose repair you have not read"
            ))
            .hint(format!("read that, and merge {id} first")));
        }
    }
    // Move the dependencies to the front. Their order need not be exact, because `obstacle` keeps
    // each task waiting until its own dependencies are merged.
    wanted.rotate_left(ids.len());
    for task in &wanted {
        let target = checked_target(task, into)?;
        let is_queued = task.merge.as_ref().is_some_and(|it| {
            it.target == target && it.deferral.is_none() && it.review_repairs >= review_repairs
        });
        if task.is_unmerged() && !is_queued {
            let (target, review_repairs) = (target.into(), review_repairs.then_some(true));
            decision.emit(&task.id, Event::MergeRequested { target, review_repairs });
        }
    }
    Ok(wanted.iter().map(|task| task.id.clone()).collect())
}

/// Returns `tasks`, followed by the unmerged tasks that they are built on, directly or indirectly.
pub fn with_unmerged_dependencies(state: &State, mut tasks: Vec<Rc<Task>>) -> Vec<Rc<Task>> {
    let (mut seen, mut looked_at): (HashSet<_>, _) =
        (tasks.iter().map(|it| it.id.clone()).collect(), 0);
    while let Some(task) = tasks.get(looked_at).cloned() {
        looked_at += 1;
        if task.is_unmerged() {
            tasks.extend(
                unmerged_dependencies(state, &task)
                    .into_iter()
                    .filter(|it| seen.insert(it.id.clone())),
            );
        }
    }
    tasks
}

/// Returns the done and unmerged tasks that are built on `task`, directly or indirectly.
pub fn unmerged_dependents(state: &State, task: &Task) -> Vec<Rc<Task>> {
    let (mut pending, mut found) = (task.dependents.clone(), Vec::new());
    let mut base_ids = HashSet::from([task.id.clone()]);
    while let Some(id) = pending.pop() {
        let Some(next) = state.task(&id) else { continue };
        let is_built_on_one = next.is_unmerged()
            && unmerged_dependencies(state, &next).iter().any(|it| base_ids.contains(&it.id));
        if is_built_on_one && base_ids.insert(next.id.clone()) {
            pending.extend_from_slice(&next.dependents);
            found.push(next);
        }
    }
    found
}

/// Queues a task that has been merged before, either for another target or for a target that has
/// since lost the work.
pub fn request_again(decision: &mut Decision, id: &TaskId, into: Option<&str>) -> Result<()> {
    let task = decision.task(id)?;
    decision.emit(id, Event::merge_requested(checked_target(&task, into)?));
    Ok(())
}

/// Returns the ids of the tasks that can be queued, and a reason for each task that is built on
/// work which cannot be merged. `tasks` must be sorted oldest first.
pub fn mergeable(
    state: &State,
    tasks: &[Rc<Task>],
    into: Option<&str>,
) -> (Vec<TaskId>, Vec<String>) {
    let (mut ids, mut stuck, mut reasons) = (Vec::new(), HashSet::new(), Vec::new());
    for task in tasks {
        let is_stuck = |it: &Rc<Task>| stuck.contains(&it.id) || checked_target(it, into).is_err();
        match unmerged_dependencies(state, task).into_iter().find(is_stuck) {
            Some(other) => {
                reasons.push(format!(
                    "{} is left out, since it is built on {}, which cannot be merged",
                    task.id, other.id
                ));
                stuck.insert(task.id.clone());
            }
            None => ids.push(task.id.clone()),
        }
    }
    (ids, reasons)
}

/// Returns true if the task has an open pull request, other than one that a plugin has opened.
fn lands_through_pull(task: &Task) -> bool {
    task.live_pull().is_some_and(|pull| pull.has_rounds && pull.published.is_some())
}

/// Returns the branch to merge a task into, or an error that says why it cannot be merged.
pub fn checked_target<'a>(task: &'a Task, into: Option<&'a str>) -> Result<&'a str> {
    if lands_through_pull(task) {
        let error = Error::refused(format!("{} has an open pull request", task.id));
        return Err(
            error.hint(format!("merge that, or first run `nightsmith pr {} --cancel`", task.id))
        );
    }
    attempts::check_is_own_task(task)?;
    let id = &task.id;
    let refused = |cause: &str| Error::refused(format!("{id} {cause}"));
    if task.status != Status::Done && task.merge.is_none() {
        return Err(refused(&format!("is {}, and only done tasks merge", task.status.describe())));
    }
    if task.deleted || task.archived {
        return Err(refused(if task.deleted { "is deleted" } else { "is archived" }));
    }
    if task.spec.base.is_none() && task.work.commit.is_none() {
        return Err(refused("ran in place, so it has no branch to merge"));
    }
    let has_fixed_target =
        task.claim.is_some() || task.status != Status::Done || task.has_level(Level::Feature);
    match (into, task.target()) {
        (Some(into), Some(own)) if into != own && has_fixed_target => {
            Err(refused(&format!("can only be merged into `{own}`")))
        }
        (Some(target), _) | (None, Some(target)) => Ok(target),
        (None, None) => {
            Err(refused("has no target branch, since it was not submitted from a branch")
                .hint("name one with --into"))
        }
    }
}

/// Requeues a merge that was deferred, so that it is tried again.
pub fn resume(decision: &mut Decision, id: &TaskId) -> Result<()> {
    if let Some(merge) = decision.task(id)?.queued_merge().filter(|merge| merge.deferral.is_some())
    {
        decision.emit(id, Event::merge_requested(&merge.target));
    }
    Ok(())
}

/// Records that a task's work was found on its target. Does nothing if the task has changed since
/// the snapshot `seen` was read.
pub fn record_merged(decision: &mut Decision, seen: &Task, result: &MergeResult) -> Result<()> {
    let task = decision.task(&seen.id)?;
    if task.is_unmerged()
        && task.claim.is_none()
        && task.work.commit == seen.work.commit
        && task.target() == seen.target()
    {
        decision.emit(&task.id, Event::MergeFinished(result.clone()));
    }
    Ok(())
}

/// Records that the target, at the commit `tip`, no longer has a task's work. Does nothing if the
/// task has changed since the snapshot `seen` was read.
pub fn record_undone(decision: &mut Decision, seen: &Task, tip: &Commit) -> Result<()> {
    let task = decision.task(&seen.id)?;
    if task.merge_result.is_some() && task.merge_result == seen.merge_result {
        decision.emit(&task.id, Event::MergeUndone { tip: tip.clone() });
    }
    Ok(())
}

/// Returns how long a merge that failed with an error waits before its next try, or `None` if it
/// was not deferred by an error. The pauses grow with each error, and the longest one repeats.
pub fn pause_after_error_ms(task: &Task) -> Option<u64> {
    const PAUSES_MS: [u64; 4] = [1000, 10_000, 2 * MINUTE_MS, 20 * MINUTE_MS];
    let merge = task.queued_merge()?;
    // Only a deferral that an error caused has no `situation`.
    merge.deferral.as_ref().filter(|deferral| deferral.situation.is_none())?;
    PAUSES_MS.get(merge.errors.saturating_sub(1) as usize).or(PAUSES_MS.last()).copied()
}

/// Removes a task from the merge queue, unless its merge has started.
pub fn withdraw(decision: &mut Decision, task: &Task) -> Result<()> {
    let cause = match &task.merge {
        None => "is not in the merge queue",
        Some(_) if task.is_merging() => "is being merged",
        Some(_) => {
            decision.emit(&task.id, Event::MergeWithdrawn {});
            return Ok(());
        }
    };
    Err(Error::refused(format!("{} {cause}", task.id)))
}

/// Queues a done task for merging if it is set to merge automatically. A feature always is, because
/// its target is its goal's own branch, and the goal must pass the gate itself. Work whose repair a
/// person is to read leaves the queue instead.
#[expect(clippy::unnecessary_wraps, reason = "`consequences::Effect` needs this signature")]
pub(super) fn request_if_automatic(decision: &mut Decision, task: &Task) -> Result<()> {
    if task.merge.as_ref().is_some_and(|merge| merge.has_repair_to_review()) {
        decision.emit(&task.id, Event::MergeWithdrawn {});
        return Ok(());
    }
    let is_automatic = task.has_level(Level::Feature)
        || task.merge_mode() == Some(MergeMode::Auto)
            && task.may_ship_unattended()
            && !lands_through_pull(task);
    if let Some(target) =
        task.target().filter(|_| is_automatic && task.is_unmerged() && task.merge.is_none())
    {
        decision.emit(&task.id, Event::merge_requested(target));
    }
    Ok(())
}

/// Returns true if the task may ship unattended, and so may all the unmerged work that it contains.
pub fn may_ship_with_dependencies(state: &State, task: Rc<Task>) -> bool {
    let is_held = |it: &Rc<Task>| it.may_be_proposed() && !it.may_ship_unattended();
    task.may_ship_unattended() && !with_unmerged_dependencies(state, vec![task]).iter().any(is_held)
}

/// Returns the nearest dependencies whose work the task's own work needs. Archived tasks are left
/// out, because they have been merged or dropped by hand.
pub fn built_on(state: &State, task: &Task) -> Vec<Rc<Task>> {
    let has_work = |it: &Task| {
        it.work.has_changes() || it.work.base_merged_as.is_some() || it.status != Status::Done
    };
    let mut tasks = nearest(state, task, &task.depends_on, has_work);
    tasks.retain(|it| !it.archived);
    tasks
}

/// Returns the reason why a queued task cannot be merged yet. `running` holds the tasks that the
/// engine has claimed.
pub(super) fn obstacle(state: &State, task: &Task, running: &[Rc<Task>]) -> Option<Obstacle> {
    if task.archived {
        return Some(Obstacle::Archived);
    }
    if task.merge.as_ref()?.deferral.is_some() {
        return Some(Obstacle::MergeDeferred);
    }
    // A task whose merge is being repaired keeps its turn. Otherwise the target would move away
    // from the commit that the repair is based on.
    let shares_target = |other: &&Rc<Task>| {
        other.merge.is_some()
            && other.spec.shares_repository(&task.spec)
            && other.target() == task.target()
    };
    let turn =
        running.iter().find(shares_target).map(|other| Obstacle::OtherMerge(other.id.clone()));
    turn.or_else(|| {
        unmerged_dependencies(state, task).first().map(|it| Obstacle::MergeOrder(it.id.clone()))
    })
}

/// Returns the unmerged tasks that `task` is built on and that have the same base branch.
pub fn unmerged_dependencies(state: &State, task: &Task) -> Vec<Rc<Task>> {
    let branch = |task: &Task| task.spec.base.as_ref().and_then(|base| base.branch.clone());
    let mut tasks = built_on(state, task);
    tasks.retain(|it| !it.is_done_and_merged() && branch(it) == branch(task));
    tasks
}

/// Returns the tasks whose commits the task's work starts from. Unlike `built_on`, this
/// includes the dependencies of the task's ancestors and, for a feature, those of its goal.
pub fn starting_tasks(state: &State, task: &Task) -> Vec<Rc<Task>> {
    let goal = state.goal(task).filter(|_| task.has_level(Level::Feature));
    let ids: Vec<_> = task
        .depends_on
        .iter()
        .chain(goal.iter().flat_map(|goal| &goal.depends_on))
        .cloned()
        .chain(super::edges::inherited(state, task).into_iter().map(|(_, it)| it.id.clone()))
        .collect();
    let mut found = nearest(state, task, &ids, |it| it.work.commit.is_some());
    // A task that changed nothing may still carry the code of its own dependencies.
    found.retain(|it| {
        it.work.has_changes() || it.work.base_merged_as.is_some() || !it.depends_on.is_empty()
    });
    found
}

/// Follows each chain of dependencies from `ids`, and returns the first task on it that is in the
/// same repository and satisfies `wanted`. A task whose merge was undone brings only its own changes
/// back, so its chains are followed further. The result is sorted oldest first.
fn nearest(state: &State, task: &Task, ids: &[TaskId], wanted: fn(&Task) -> bool) -> Vec<Rc<Task>> {
    let (mut pending, mut seen, mut found) = (ids.to_vec(), HashSet::new(), Vec::new());
    while let Some(id) = pending.pop() {
        let Some(other) = state.task(&id).filter(|_| seen.insert(id)) else { continue };
        let is_wanted = other.spec.shares_repository(&task.spec) && wanted(&other);
        if !is_wanted || other.work.is_undone && !other.work.merged {
            pending.extend_from_slice(&other.depends_on);
        }
        found.extend(is_wanted.then_some(other));
    }
    found.sort_by_key(|it| it.seq);
    found
}
