//! This module detects what the user has done in git: merged a task's branch by hand, reverted a
//! merge, or removed whatever blocked a merge.
//!
//! A repository that cannot be read is skipped, because the next operation that needs it reports
//! the error.

use std::collections::HashMap;
use std::fs;
use std::rc::Rc;

use super::{base_commit, reverts};
use crate::domain::caller::Caller;
use crate::domain::error::{IoContext, OrLog, Result};
use crate::domain::id::Commit;
use crate::domain::merge::{MergeResult, MergeStyle};
use crate::engine::machine::recovery;
use crate::git::Repo;
use crate::git::merge::TreeMerge;
use crate::git::target::Target;
use crate::projections::task::Task;
use crate::rules::merges;
use crate::rules::scope::Scope;
use crate::workspace::{self, Workspace};

/// The workspace folder with one file per target, which holds the target's tip at the last check.
const TIPS_FOLDER: &str = "targets";
/// How many of a target's newest tasks are also searched for by content. Each search costs a merge.
const TASKS_COMPARED: usize = 20;

/// Records the tasks that were merged into their targets by hand, and those whose merges were
/// undone.
pub fn detect_merges(workspace: &mut Workspace, caller: &Caller, scope: &Scope) -> Result<()> {
    let firsts: HashMap<_, _> = workspace.read(|state| {
        let firsts =
            state.merged_targets().chain(state.unmerged_targets()).filter(|it| scope.contains(it));
        Ok(firsts.map(|first| (first.target_hash(), first)).collect())
    })?;
    for first in firsts.into_values() {
        let local = workspace.localized(first.clone());
        let (Some((repo, mut tip)), Some(key)) = (target_of(&local), first.target_hash()) else {
            continue;
        };
        let (folder, name) = (workspace.dir.join(TIPS_FOLDER), format!("{key:016x}"));
        let seen = fs::read_to_string(folder.join(&name)).ok().map(Commit);
        if seen.as_ref() == Some(&tip) {
            continue;
        }
        if seen.is_none_or(|seen| reverts::has_only_own_merges(&repo, &seen, &tip) != Ok(true)) {
            let merged: Vec<_> = workspace.read(|state| {
                Ok(state.merged_into_same_target(&first).take(TASKS_COMPARED).collect())
            })?;
            reverts::detect(workspace, caller, &repo, &tip, &merged)?;
            // That may have fetched a shared project's target.
            if repo.remote.is_some() {
                tip = target_of(&local).map_or(tip, |(_, tip)| tip);
            }
        }
        let tasks: Vec<_> =
            workspace.read(|state| Ok(state.unmerged_with_same_target(&first).collect()))?;
        record_merged(workspace, caller, &repo, &tip, &tasks)?;
        // If this fails, the next check only takes longer.
        workspace::create_dir(&folder)
            .and_then(|()| fs::write(folder.join(name), tip.0).cannot("write in", &folder))
            .or_log("record the target's tip");
    }
    Ok(())
}

/// Records whether one task was merged by hand, or its merge was undone.
pub fn detect_merge(workspace: &mut Workspace, caller: &Caller, task: &Rc<Task>) -> Result<()> {
    let is_merged = task.merge_result.is_some() && task.spec.level.is_none();
    let Some((repo, tip)) = (task.is_unmerged() || is_merged).then(|| target_of(task)).flatten()
    else {
        return Ok(());
    };
    let detect = if is_merged { reverts::detect } else { record_merged };
    detect(workspace, caller, &repo, &tip, std::slice::from_ref(task))
}

/// Requeues the deferred merges that may no longer be blocked.
pub fn resume_merges(workspace: &mut Workspace, caller: &Caller) -> Result<()> {
    let (mut situations, now) = (HashMap::new(), workspace::now());
    let mut has_changed = |task: &Task| {
        let merge = task.queued_merge()?;
        let Some(then) = &merge.deferral.as_ref()?.situation else {
            // A time in the future came from a clock that has since been corrected.
            return Some(
                task.updated > now
                    || now.since(task.updated) >= merges::pause_after_error_ms(task)?,
            );
        };
        let read_situation = || {
            let repo = &Repo::of(task.spec.project.as_ref()?).ok()?;
            Target { repo, branch: &merge.target }.situation().ok_or_log("inspect the target")
        };
        Some(
            !situations
                .entry(task.target_hash())
                .or_insert_with(read_situation)
                .as_ref()?
                .starts_with(then),
        )
    };
    let mut tasks: Vec<_> =
        workspace.read(|state| Ok(state.merge_queue().filter(|it| it.needs_person()).collect()))?;
    // Only the task's own machine checks, because another may have fetched more or less.
    tasks.retain(|task| {
        recovery::is_on_this_machine(workspace, task)
            && has_changed(&workspace.localized(task.clone())) == Some(true)
    });
    if !tasks.is_empty() {
        workspace.transact(caller, |decision| {
            tasks.iter().try_for_each(|task| merges::resume(decision, &task.id))
        })?;
    }
    Ok(())
}

/// Returns the task's repository and the tip of its target.
fn target_of(task: &Task) -> Option<(Repo, Commit)> {
    let repo = Repo::of(task.spec.project.as_ref()?).ok()?;
    let tip = repo.target_tip(task.target()?).ok_or_log("read the target's tip")??;
    Some((repo, tip))
}

/// Records as merged each of `tasks` whose work `tip` contains.
fn record_merged(
    workspace: &mut Workspace,
    caller: &Caller,
    repo: &Repo,
    tip: &Commit,
    tasks: &[Rc<Task>],
) -> Result<()> {
    let tasks: Vec<_> = tasks
        .iter()
        .filter(|task| task.claim.is_none() && task.work.base.as_ref() != Some(tip))
        .collect();
    // A reverted commit stays in the target's history, so finding it there proves nothing.
    let not_undone = tasks.iter().filter(|task| !task.work.is_undone);
    let commits: Vec<_> = not_undone.filter_map(|task| task.work.commit.as_ref()).collect();
    let held = if commits.is_empty() {
        Vec::new()
    } else {
        repo.reachable_from(tip, &commits)
            .ok_or_log("search the target's history")
            .unwrap_or_default()
    };
    let mut found = Vec::new();
    for (age, task) in tasks.iter().rev().enumerate() {
        let branch = task.target().unwrap_or_default();
        match task.merge.as_ref().and_then(|merge| merge.candidate.as_ref()) {
            // The runner moved the target, and died before it could log the merge.
            Some(own) if repo.descends_from(tip, &own.commit) == Ok(true) => {
                // Reading the tip also finishes any update of the checkout's index that is pending.
                let is_index_current = Target { repo, branch }.tip().is_ok();
                found.extend(is_index_current.then(|| (Rc::clone(task), own.to_result(branch))));
            }
            _ if task.work.commit.as_ref().is_some_and(|commit| held.contains(&commit)) => {
                found.push((Rc::clone(task), MergeResult::found(branch, tip, MergeStyle::Merge)));
            }
            // Skip old tasks, and queued merges, which the merge queue checks itself.
            _ if age >= TASKS_COMPARED || task.merge.is_some() && !task.needs_person() => {}
            _ if base_commit::is_merged_into(repo, tip, task) == Ok(true) => {
                let chain = workspace.read(|state| {
                    Ok(merges::with_unmerged_dependencies(state, vec![Rc::clone(task)]))
                })?;
                if chain.len() == 1 || has_chain(repo, tip, task, &chain) == Ok(true) {
                    found.extend(
                        chain
                            .into_iter()
                            .map(|it| (it, MergeResult::found(branch, tip, MergeStyle::Squash))),
                    );
                }
            }
            _ => {}
        }
    }
    if !found.is_empty() {
        workspace.transact(caller, |decision| {
            found
                .iter()
                .rev()
                .try_for_each(|(task, result)| merges::record_merged(decision, task, result))
        })?;
    }
    Ok(())
}

/// Returns false if git shows that a task recorded as merged is no longer on its target.
pub fn is_still_merged(task: &Task) -> bool {
    task.was_merged_on_forge()
        || target_of(task)
            .is_none_or(|(repo, tip)| base_commit::is_merged_into(&repo, &tip, task) != Ok(false))
}

/// Returns true if `tip` has all the changes of the task and of the unmerged tasks in `chain`. A
/// task that only undoes its dependencies does not count, because its empty diff would match any
/// target.
fn has_chain(repo: &Repo, tip: &Commit, task: &Task, chain: &[Rc<Task>]) -> Result<bool> {
    let commit = base_commit::own_work(repo, tip, task)?.commit;
    let holds_all = chain
        .iter()
        .filter_map(|it| it.work.commit.as_ref())
        .all(|it| repo.descends_from(&commit, it) == Ok(true));
    let fork = repo.merge_base(tip, &commit)?.map(|fork| repo.tree_of(&fork)).transpose()?;
    Ok(holds_all
        && fork != Some(repo.tree_of(&commit)?)
        && TreeMerge::of(repo, tip, &commit.into())?.adds_nothing_to(repo, tip)?)
}
