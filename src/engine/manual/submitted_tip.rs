//! This module finds the commit that `done` puts through the gate.

use crate::domain::error::{Error, Result};
use crate::domain::id::Commit;
use crate::domain::task::Status;
use crate::git::Repo;
use crate::projections::claim::Claim;
use crate::projections::task::Task;

/// A `SubmittedTip` is the commit that holds the work of a manual claim.
pub struct SubmittedTip {
    pub commit: Commit,
    pub branch: Option<String>,
    /// The name of the checkout or the branch, for messages.
    pub place: String,
}

impl SubmittedTip {
    /// Returns the `HEAD` of the holder's checkout `repo`, or the tip of the task's branch if that is
    /// meant.
    pub fn of(task: &Task, repo: &Repo) -> Result<Self> {
        let (own, place) = (task.id.branch(), repo.root.display().to_string());
        match branch_tip_missing_from_head(task, repo)? {
            Some(commit) if is_claimed_without_worktree(task) => {
                Ok(Self { commit, branch: Some(own.clone()), place: own })
            }
            // The work on the branch would never be merged.
            Some(_) => Err(Error::refused(format!(
                "{} is not done: {place} lacks the work on {own}",
                task.id
            ))
            .hint("switch to that branch or merge it; to drop that work, delete the branch")),
            None => {
                let none = || Error::refused(format!("{place} has no commit"));
                let commit = repo.resolve("HEAD")?.ok_or_else(none)?;
                Ok(Self { commit, branch: repo.current_branch()?, place })
            }
        }
    }
}

/// Returns true if the work is the task's branch, and has nothing to do with the checkout `repo`.
pub fn submits_task_branch(task: &Task, repo: &Repo) -> Result<bool> {
    Ok(is_claimed_without_worktree(task) && branch_tip_missing_from_head(task, repo)?.is_some())
}

/// Returns true if the task's branch has moved from the last commit that the log has for it.
pub fn has_commits_by_hand(task: &Task) -> Result<bool> {
    let Some(branch) = task.work.existing_branch() else { return Ok(false) };
    let logged = task.work.commit.as_ref().or(task.work.base.as_ref());
    Ok(has_work_to_check(task)? && Repo::of(task.project()?)?.tip(branch)?.as_ref() != logged)
}

/// Returns true if the task's branch has commits that have not passed the gate.
pub fn has_work_to_check(task: &Task) -> Result<bool> {
    let own = task.id.branch();
    if task.work.existing_branch() != Some(&own) {
        return Ok(false);
    }
    let passed = if task.status == Status::Done { &task.work.commit } else { &task.work.base };
    Ok(Repo::of(task.project()?)?.tip(&own)?.is_some_and(|tip| Some(tip) != *passed))
}

fn is_claimed_without_worktree(task: &Task) -> bool {
    task.claim.as_ref().is_some_and(Claim::is_by_hand) && task.manual_claim_worktree().is_none()
}

/// Returns the tip of the task's branch, if that has work which the `HEAD` of `repo` lacks.
fn branch_tip_missing_from_head(task: &Task, repo: &Repo) -> Result<Option<Commit>> {
    let is_ahead = |tip: &Commit| task.work.base.as_ref().is_some_and(|base| base != tip);
    let Some(tip) = repo.tip(&task.id.branch())?.filter(is_ahead) else { return Ok(None) };
    let is_contained = repo.resolve("HEAD")?.map(|head| repo.descends_from(&head, &tip));
    Ok((is_contained.transpose()? != Some(true)).then_some(tip))
}
