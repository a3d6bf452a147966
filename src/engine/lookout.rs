//! Noticing what the user has done in git: merged a branch by hand, or got out of the way of a merge.
//! A repository that cannot be read is passed over, since whoever needs it will say what is wrong.

use std::fs;
use std::rc::Rc;

use super::foundations;
use crate::domain::caller::Caller;
use crate::domain::error::Result;
use crate::domain::id::Commit;
use crate::domain::merge::{Landing, MergeStyle};
use crate::git::Repo;
use crate::git::merge::Merged;
use crate::git::target::Target;

use crate::projections::task::Task;
use crate::rules::merges;
use crate::rules::scope::Scope;
use crate::workspace::{self, Workspace};

/// Holds, for each target, where it stood when it was last looked at.
const SEEN: &str = "targets";
/// How many of a target's newest tasks are looked for by their content too, which takes a merge each.
const COMPARED: usize = 20;

/// Records the tasks that their targets have been given by hand.
pub fn notice_merges(workspace: &mut Workspace, caller: &Caller, scope: &Scope) -> Result<()> {
    for first in workspace
        .read(|state| Ok(state.targets().filter(|it| scope.holds(it)).collect::<Vec<_>>()))?
    {
        let (Some((repo, tip)), Some(key)) = (target_of(&first), first.target_scope()) else {
            continue;
        };
        let (folder, name) = (workspace.dir.join(SEEN), format!("{key:016x}"));
        if fs::read_to_string(folder.join(&name)).is_ok_and(|seen| seen == tip.0) {
            continue;
        }
        let tasks: Vec<_> = workspace.read(|state| Ok(state.unmerged_like(&first).collect()))?;
        look_for(workspace, caller, &repo, &tip, &tasks)?;
        // Without it, the next look merely takes longer.
        let _ = workspace::create_dir(&folder).map(|()| fs::write(folder.join(name), tip.0));
    }
    Ok(())
}

/// The same for one task.
pub fn notice_merge(workspace: &mut Workspace, caller: &Caller, task: &Rc<Task>) -> Result<()> {
    let Some((repo, tip)) = task.is_unmerged().then(|| target_of(task)).flatten() else {
        return Ok(());
    };
    look_for(workspace, caller, &repo, &tip, std::slice::from_ref(task))
}

/// Puts back in the queue the merges whose way may now be clear.
pub fn resume_merges(workspace: &mut Workspace, caller: &Caller) -> Result<()> {
    let has_changed = |task: &Task| {
        let merge = task.queued_merge()?;
        let (then, repo) =
            (merge.deferral.as_ref()?.situation.as_ref()?, Repo::at(task.spec.root()?).ok()?);
        Some(Target { repo: &repo, branch: &merge.target }.situation().ok()? != *then)
    };
    let mut tasks: Vec<_> =
        workspace.read(|state| Ok(state.merges().filter(|it| it.needs_person()).collect()))?;
    tasks.retain(|task| has_changed(task) == Some(true));
    if !tasks.is_empty() {
        workspace.transact(caller, |decision| {
            tasks.iter().try_for_each(|task| merges::resume(decision, &task.id))
        })?;
    }
    Ok(())
}

fn target_of(task: &Task) -> Option<(Repo, Commit)> {
    let repo = Repo::at(task.spec.root()?).ok()?;
    let tip = repo.tip(task.target()?).ok()??;
    Some((repo, tip))
}

fn look_for(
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
    let commits: Vec<_> = tasks.iter().filter_map(|task| task.work.commit.as_ref()).collect();
    let held =
        if commits.is_empty() { Vec::new() } else { repo.held(tip, &commits).unwrap_or_default() };
    let mut found = Vec::new();
    for (age, task) in tasks.iter().rev().enumerate() {
        let candidate = task.merge.as_ref().and_then(|merge| merge.candidate.as_ref());
        let (commit, style, by_hand) = match candidate {
            // Its runner died before it could say so.
            Some(own) if repo.holds(tip, &own.commit) == Ok(true) => {
                (&own.commit, own.style, false)
            }
            _ if task.work.commit.as_ref().is_some_and(|commit| held.contains(&commit)) => {
                (tip, MergeStyle::Merge, true)
            }
            _ if age < COMPARED && has_content(workspace, repo, tip, task)? => {
                (tip, MergeStyle::Squash, true)
            }
            _ => continue,
        };
        found.push((
            task,
            Landing {
                target: task.target().unwrap_or_default().into(),
                commit: commit.clone(),
                style,
                by_hand,
            },
        ));
    }
    if !found.is_empty() {
        workspace.transact(caller, |decision| {
            found
                .iter()
                .rev()
                .try_for_each(|(task, landing)| merges::found(decision, task, landing))
        })?;
    }
    Ok(())
}

/// As after a squash or a rebase. One that undoes an unmerged dependency would seem to be there too.
fn has_content(workspace: &mut Workspace, repo: &Repo, tip: &Commit, task: &Task) -> Result<bool> {
    let head = workspace.read(|state| {
        Ok(foundations::head(state, task)
            .filter(|_| merges::unmerged_dependencies(state, task).is_empty()))
    })?;
    Ok(head.is_some_and(|head| {
        Merged::of(repo, tip, &head).and_then(|merged| merged.adds_nothing_to(repo, tip))
            == Ok(true)
    }))
}
