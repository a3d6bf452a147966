//! This module finds the commit that a task's work starts from: the tip of its base branch, merged
//! with the work of its dependencies.

use std::rc::Rc;

use super::remote_sync;
use super::upstream;
use super::worktrees::ownership_ref;
use crate::domain::error::{Error, Result};
use crate::domain::id::{Commit, TaskId};
use crate::domain::plan::Level;
use crate::domain::task::Status;
use crate::git::merge::{self, MergeSide, TreeMerge};
use crate::git::{Repo, commit, shared};
use crate::projections::state::State;
use crate::projections::task::Task;
use crate::rules::merges;
use crate::workspace::Workspace;

/// Returns the task's recorded base, or else chooses one.
///
/// If the task starts over, its local branch is reset to the new base and the old tip is kept under
/// a ref. A goal's branch is never reset, because the goal's parts share it.
pub fn choose(workspace: &mut Workspace, repo: &Repo, task: &Task) -> Result<Commit> {
    let (store, branch) = (workspace.store_id()?, task.id.branch());
    if repo.remote.is_none() {
        repo.check_branch_owned(&branch, &ownership_ref(&store, task))?;
    }
    if let Some(commit) = &task.work.base {
        return Ok(commit.clone());
    }
    if let Some(goal) = workspace.read(|state| Ok(state.goal(task)))? {
        let origin = ensure_goal_branch(workspace, repo, &goal)?;
        if task.is_built_from_parts() {
            let checked = workspace.read(|state| Ok(last_checked(state, &goal)))?;
            return Ok(checked.filter(|_| task.has_level(Level::Slice)).unwrap_or(origin));
        }
    }
    let commit = current_start(workspace, repo, task)?;
    if let Some(old) = repo.tip(&branch)?.filter(|_| repo.remote.is_none()) {
        repo.check_not_checked_out(&branch, &[])?;
        repo.keep_reachable(&old)?;
        repo.set_ref(&format!("refs/heads/{branch}"), &commit)?;
    }
    Ok(commit)
}

/// Returns the commit that the task would start from at this moment. A dependency that conflicts is
/// left out, so that the base can be validated.
pub fn current_start(workspace: &mut Workspace, repo: &Repo, task: &Task) -> Result<Commit> {
    let base = task.spec.base.clone().unwrap_or_default();
    let tip = match (base.commit, &base.branch) {
        (Some(commit), _) => commit,
        (None, Some(name))
            if let Some(tip) =
                upstream::start_of(&task.spec, name, &workspace.config_or_default())? =>
        {
            tip
        }
        (None, Some(name)) => match repo.target_tip(name)? {
            Some(tip) => tip,
            None if repo.remote.is_some() => {
                return Err(Error::failed(format!("the remote has no branch {name}"))
                    .hint("push it, and retry"));
            }
            None if repo.current_branch()?.as_ref() == Some(name) => commit::empty_root(repo)?,
            None => return Err(Error::failed(format!("the base branch {name} no longer exists"))),
        },
        (None, None) => return Err(Error::failed("the task has no base")),
    };
    let mut commit = tip.clone();
    for (id, head) in dependency_work(workspace, repo, &tip, task)? {
        let (joined, conflicts) = merge::join(repo, &commit, &head, &merge_message(&id, task))?;
        if conflicts.is_empty() {
            commit = joined;
        }
    }
    if commit != tip {
        repo.keep_reachable(&commit)?;
    }
    Ok(commit)
}

/// Merges into `tip` the work that the task's next agent call must reconcile with it. Returns the
/// resulting commit and the files that conflict.
pub fn merge_pending(
    workspace: &mut Workspace,
    repo: &Repo,
    task: &Task,
    tip: &Commit,
) -> Result<(Commit, Vec<String>)> {
    let missing = match &task.work.commit {
        Some(commit)
            if task.work.is_joined
                && task
                    .work
                    .judged
                    .as_ref()
                    .is_some_and(|it| repo.descends_from(it, tip) == Ok(true)) =>
        {
            return Ok((commit.clone(), Vec::new()));
        }
        // Someone has added commits to the branch since that merge was made.
        Some(commit) if task.work.is_joined => vec![(task.id.clone(), commit.clone().into())],
        Some(_) => Vec::new(),
        None => dependency_work(workspace, repo, tip, task)?,
    };
    missing.iter().try_fold((tip.clone(), Vec::new()), |(commit, earlier), (id, head)| {
        let (commit, conflicts) = merge::join(repo, &commit, head, &merge_message(id, task))?;
        Ok((commit, [earlier, conflicts].concat()))
    })
}

/// Returns the task's own work as one side of a merge into `onto`.
///
/// The task's base may contain commits that `onto` lacks, because they were squashed, were a
/// snapshot of uncommitted changes, or are on another branch. The merge leaves those out.
pub fn own_work(repo: &Repo, onto: &Commit, task: &Task) -> Result<MergeSide> {
    let (base, commit) = task
        .work
        .base
        .clone()
        .zip(task.work.commit.clone())
        .ok_or_else(|| Error::failed("it has nothing to merge"))?;
    if repo.resolve(&commit.0)?.is_none() {
        return Err(Error::failed(format!(
            "its commit {} is no longer in the repository",
            commit.short()
        )));
    }
    // Git considers a reverted commit to be merged already, so a new commit must carry its changes.
    if task.work.is_undone
        && repo
            .merge_base(onto, &commit)?
            .is_some_and(|shared| shared != base && repo.descends_from(&shared, &base) == Ok(true))
    {
        return Ok(MergeSide {
            commit: merge::with_tree_of(repo, &commit, &commit)?,
            fork: Some(base),
        });
    }
    // A feature brings its whole history: the goal also needs whatever the feature depends on from
    // outside the plan.
    let may_fork = task.spec.level.is_none() || task.work.base_merged_as.is_some();
    Ok(MergeSide { commit, fork: (may_fork && repo.adds_commits(&base, onto)?).then_some(base) })
}

/// Returns true if `tip` contains the task's own work, either through the commit that merged it or
/// as the same changes after a squash or a rebase.
pub fn is_merged_into(repo: &Repo, tip: &Commit, task: &Task) -> Result<bool> {
    let merged_at = if task.work.has_changes() {
        task.merge_result.as_ref().map(|it| &it.commit)
    } else {
        task.work.base_merged_as.as_ref()
    };
    if merged_at.is_some_and(|commit| repo.descends_from(tip, commit) == Ok(true)) {
        return Ok(true);
    }
    Ok(task.work.has_changes()
        && TreeMerge::of(repo, tip, &own_work(repo, tip, task)?)?.adds_nothing_to(repo, tip)?)
}

/// Returns the work of each task that `task` builds on, ready to be merged into `tip`.
fn dependency_work(
    workspace: &mut Workspace,
    repo: &Repo,
    tip: &Commit,
    task: &Task,
) -> Result<Vec<(TaskId, MergeSide)>> {
    let branch = task.spec.base.as_ref().and_then(|base| base.branch.as_deref());
    let others: Vec<_> = workspace.read(|state| {
        let is_merged = |it: &Rc<Task>| it.work.merged && it.target() == branch;
        let stands_alone = |it: &Task| {
            it.target() == branch
                && it.spec.base.as_ref().is_some_and(|base| base.commit.is_none())
                && merges::built_on(state, it).iter().all(is_merged)
        };
        Ok(merges::starting_tasks(state, task)
            .into_iter()
            .map(|it| (stands_alone(&it), it))
            .collect())
    })?;
    let mut heads = Vec::new();
    for (stands_alone, other) in others {
        let work = &other.work;
        for commit in work.commit.iter().chain(other.merge_result.as_ref().map(|it| &it.commit)) {
            remote_sync::fetch_commit(workspace, task, commit)?;
        }
        let head = match &other.merge_result {
            Some(result) if Some(&*result.target) == branch => Some(result.commit.clone().into()),
            _ if !work.has_changes() => {
                work.base_merged_as.clone().or(work.base.clone()).map(MergeSide::from)
            }
            _ if stands_alone || work.is_undone => Some(own_work(repo, tip, &other)?),
            _ => work.commit.clone().map(MergeSide::from),
        };
        heads.extend(head.map(|head| (other.id.clone(), head)));
    }
    Ok(heads)
}

fn merge_message(other: &TaskId, task: &Task) -> String {
    format!("Merge the work of {other}\n\nNightsmith-Task: {}\n", task.id)
}

/// Creates the branch that a goal's features are merged into, unless it exists. Returns the commit
/// at which the branch started.
fn ensure_goal_branch(workspace: &mut Workspace, repo: &Repo, goal: &Task) -> Result<Commit> {
    let is_shared = repo.remote.is_some();
    let ownership_ref = if is_shared {
        remote_sync::goal_origin_ref(workspace, goal)?
    } else {
        ownership_ref(&workspace.store_id()?, goal)
    };
    let branch = goal.id.branch();
    let has_merged_parts = workspace
        .read(|state| Ok(state.all_parts(goal).iter().any(|it| it.merge_result.is_some())))?;
    if is_shared && has_merged_parts && repo.target_tip(&branch)?.is_none() {
        shared::fetch(repo)?;
    }
    if repo.target_tip(&branch)?.is_none() {
        if has_merged_parts {
            let error = Error::failed(format!(
                "the branch {branch}, which holds the work on its goal, no longer exists"
            ));
            return Err(error.hint(format!(
                "`nightsmith show {}` has the commits to make it again from",
                goal.id
            )));
        }
        let start = current_start(workspace, repo, goal)?;
        if is_shared {
            let opened = shared::compare_and_swap(
                repo,
                &branch,
                None,
                &start,
                &[format!("+{start}:{ownership_ref}")],
            );
            // A failed push is no error if another machine has created the branch first.
            shared::fetch(repo)
                .and_then(|()| repo.resolve(&ownership_ref))?
                .map_or(opened, |_| Ok(()))?;
        } else {
            repo.ensure_owned_branch(&branch, &ownership_ref, &start)?;
        }
    }
    if !is_shared {
        repo.check_branch_owned(&branch, &ownership_ref)?;
    }
    let origin = goal.work.base.clone().or(repo.resolve(&ownership_ref)?);
    origin.ok_or_else(|| Error::failed(format!("the ref {ownership_ref} no longer exists")))
}

/// Returns the commit at which a slice of the goal last passed the gate.
fn last_checked(state: &State, goal: &Task) -> Option<Commit> {
    let slices =
        state.live_parts(goal, Level::Slice).into_iter().filter(|it| it.status == Status::Done);
    slices.max_by_key(|it| it.planning.covered_seq)?.work.commit.clone()
}
