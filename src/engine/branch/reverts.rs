//! This module detects that a target has lost a task's work, because the merge was reverted or the
//! branch was reset.

use std::collections::HashSet;
use std::rc::Rc;

use crate::domain::caller::Caller;
use crate::domain::error::{OrLog, Result};
use crate::domain::id::Commit;
use crate::domain::limits;
use crate::git::merge::{self, MergeSide, TreeMerge};
use crate::git::{Repo, shared};
use crate::projections::task::Task;
use crate::rules::merges;
use crate::workspace::Workspace;

/// A pattern for the trailer that every commit made by Nightsmith has.
const OWN_TRAILER: &str = "^Nightsmith-Task: ";
/// The `git log` limit on the commits that are searched for a revert. Each one costs a merge.
const COMMITS_SEARCHED: &str = "--max-count=10";

/// Logs each of `tasks` that was merged into the branch at `tip` and has since been undone there.
pub fn detect(
    workspace: &mut Workspace,
    caller: &Caller,
    repo: &Repo,
    tip: &Commit,
    tasks: &[Rc<Task>],
) -> Result<()> {
    let target_without_merge = |task: &Rc<Task>| {
        task.merge_result.as_ref().filter(|it| repo.descends_from(tip, &it.commit) != Ok(true))?;
        task.target().map(str::to_owned)
    };
    // This machine's copy of a remote's branch may be older than a merge, so only a new copy can show
    // that the branch was reset.
    let doubted = repo.remote.as_ref().and_then(|_| tasks.iter().find_map(target_without_merge));
    let current = doubted.map_or(Some(tip.clone()), |target| {
        let fetched = shared::fetch_within(repo, limits::SERVICE_TIMEOUT);
        fetched.and_then(|()| repo.target_tip(&target)).ok_or_log("fetch the target").flatten()
    });
    let Some(tip) = &current else { return Ok(()) };
    // If git has garbage-collected a task's commits, the task stays as the log has it.
    let undone: Vec<_> = tasks.iter().filter(|it| is_undone(repo, tip, it) == Ok(true)).collect();
    if undone.is_empty() {
        return Ok(());
    }
    workspace
        .transact(caller, |it| {
            undone.iter().try_for_each(|task| merges::record_undone(it, task, tip))
        })
        .map(drop)
}

/// Logs the reverts among the tasks that `task` builds on or is merged after.
pub fn detect_among_dependencies(
    workspace: &mut Workspace,
    caller: &Caller,
    task: &Task,
) -> Result<()> {
    let (Some(project), Some(target)) = (&task.spec.project, task.target()) else { return Ok(()) };
    let mut seen = HashSet::new();
    // Each revert that is found makes the reverted task's own dependencies matter.
    loop {
        let mut merged = workspace.read(|state| Ok(merges::starting_tasks(state, task)))?;
        merged.retain(|it| it.merge_result.as_ref().is_some_and(|result| result.target == target));
        merged.retain(|it| seen.insert(it.id.clone()));
        if merged.is_empty() {
            return Ok(());
        }
        let repo = Repo::of(project)?;
        let Some(tip) = repo.target_tip(target)? else { return Ok(()) };
        detect(workspace, caller, &repo, &tip, &merged)?;
    }
}

/// Returns true if only Nightsmith's own merges lead from `earlier` to `tip`.
pub fn has_only_own_merges(repo: &Repo, earlier: &Commit, tip: &Commit) -> Result<bool> {
    let others = ["-1", "--first-parent", "--invert-grep", "--grep", OWN_TRAILER];
    Ok(repo.descends_from(tip, earlier)? && repo.commits_between(earlier, tip, &others)?.is_empty())
}

fn is_undone(repo: &Repo, tip: &Commit, task: &Task) -> Result<bool> {
    let (Some(result), Some(base), Some(commit)) =
        (&task.merge_result, &task.work.base, &task.work.commit)
    else {
        return Ok(false);
    };
    // The user's own branch need not have what was merged on a forge.
    if task.was_merged_on_forge()
        || !task.work.has_changes()
        || has_only_own_merges(repo, &result.commit, tip) == Ok(true)
    {
        return Ok(false);
    }
    // The work is absent from a commit if undoing it there changes nothing. `undoing` is what
    // `git revert` would make: a child of the work that has the base's files.
    let undoing = merge::with_tree_of(repo, base, commit)?;
    let undoing = MergeSide { commit: undoing, fork: Some(commit.clone()) };
    let merged = TreeMerge::of(repo, tip, &undoing)?;
    let lacks =
        |commit: &Commit| TreeMerge::of(repo, commit, &undoing)?.adds_nothing_to(repo, commit);
    // After a reset, a machine that did not make the merge may never have fetched it.
    let merged_at = &repo.resolve(&result.commit.0)?.unwrap_or(base.clone());
    let is_absent = if merged.conflicts.is_empty() {
        merged.adds_nothing_to(repo, tip)?
    } else {
        // Later commits changed the same lines, so only a revert message or an earlier commit can
        // show whether the work was undone.
        has_revert_message(repo, tip, merged_at)?
            || was_absent_before_conflicts(repo, merged_at, tip, &undoing)?
    };
    if !is_absent || was_relocated(repo, [base, commit], [merged_at, tip])? {
        return Ok(false);
    }
    // If a later task removed the work, that was deliberate. It is a revert only if the work was
    // already gone before that task's merge.
    let own = ["--first-parent", "--reverse", "--grep", OWN_TRAILER];
    if repo.descends_from(tip, &result.commit) == Ok(true) {
        for later in repo.commits_between(&result.commit, tip, &own)? {
            if lacks(&later)? {
                return repo.resolve(&format!("{later}^"))?.map_or(Ok(false), |it| lacks(&it));
            }
        }
    }
    Ok(true)
}

/// Finds the newest commit after `merged_at` to which `undoing` applies without a conflict, and
/// returns true if that commit lacks the work.
fn was_absent_before_conflicts(
    repo: &Repo,
    merged_at: &Commit,
    tip: &Commit,
    undoing: &MergeSide,
) -> Result<bool> {
    for earlier in repo.commits_between(merged_at, tip, &["--first-parent", COMMITS_SEARCHED])? {
        let merged = TreeMerge::of(repo, &earlier, undoing)?;
        if merged.conflicts.is_empty() {
            return merged.adds_nothing_to(repo, &earlier);
        }
    }
    Ok(false)
}

/// Returns true if the `later` range adds most of the lines that the `work` range added, as a
/// refactoring does.
fn was_relocated(repo: &Repo, work: [&Commit; 2], later: [&Commit; 2]) -> Result<bool> {
    let added = |[from, to]: [&Commit; 2]| -> Result<HashSet<String>> {
        let patch = repo.readable_patch(from, to)?;
        let lines = patch
            .lines()
            .filter(|it| !it.starts_with("+++ "))
            .filter_map(|it| it.strip_prefix('+'));
        Ok(lines
            .filter(|it| it.contains(char::is_alphanumeric))
            .map(|it| it.trim().into())
            .collect())
    };
    let (work, later) = (added(work)?, added(later)?);
    Ok(work.intersection(&later).count() > work.len() / 2)
}

/// Returns true if a commit's message says that it reverts `commit`, and that revert has not itself
/// been reverted.
fn has_revert_message(repo: &Repo, tip: &Commit, commit: &Commit) -> Result<bool> {
    let words = format!("This reverts commit {commit}");
    let reverts =
        repo.commits_between(commit, tip, &["-1", "--fixed-strings", "--grep", &words])?;
    reverts.first().map_or(Ok(false), |revert| Ok(!has_revert_message(repo, tip, revert)?))
}
