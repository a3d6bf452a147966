//! This module makes, screens and logs the commits of a task's branch under a claim.

use super::session::ClaimSession;
use crate::domain::error::{Error, Result};
use crate::domain::event::Event;
use crate::domain::id::Commit;
use crate::domain::text::TextList;
use crate::engine::branch::{base_commit, commit_messages, remote_sync, screening, worktrees};
use crate::git::{Repo, commit};
use crate::projections::task::Task;
use crate::sandbox::{CommitRequest, WorkDir, uncommitted};

impl ClaimSession {
    /// Merges into the task's branch the work that conflicts with it, and returns the new tip.
    pub(super) fn merge_pending(
        &mut self,
        repo: &Repo,
        task: &Task,
        tip: Commit,
    ) -> Result<Commit> {
        let (commit, conflicts) =
            base_commit::merge_pending(&mut self.writer.workspace, repo, task, &tip)?;
        if commit == tip {
            return Ok(tip);
        }
        if task.work.commit.as_ref() != Some(&commit) {
            let base = task.base_commit()?.clone();
            let flag = self.screen_and_push(task, &base, &commit)?;
            let joined = joined_event(repo, base, commit.clone(), &conflicts)?;
            self.writer.record([joined].into_iter().chain(flag))?;
        }
        repo.set_ref(&format!("refs/heads/{}", task.id.branch()), &commit).map(|()| commit)
    }

    /// Commits the newest worktree to the task's branch.
    pub fn commit(&mut self, task: &Task) -> Result<()> {
        let (project, work) = (task.project()?, &task.work);
        let (base, worktree) = (
            task.base_commit()?,
            work.worktrees.last().ok_or_else(|| task.missing_error("worktree"))?,
        );
        let (store, secrets) = (&self.writer.workspace.store, &self.writer.secrets);
        let (id, message) = (&task.id, commit_messages::of_iteration(store, secrets, task)?);
        let recorded = work.commit.as_ref().unwrap_or(base);
        let request = CommitRequest { branch: &id.branch(), recorded, message: &message };
        let work_dir = WorkDir::checkout(worktree.path.clone(), project);
        let saved = work_dir.commit_changes(&request).map_err(|error| {
            error.about(format!("the work stays in {}", worktree.path.display()))
        })?;
        let left_out = saved.left_out.iter().map(|path| path.to_string_lossy().into()).collect();
        let mut ignored = uncommitted::find(&work_dir, &saved.commit)?;
        ignored.retain(|file| !saved.left_out.iter().any(|nested| file.starts_with(nested)));
        self.record_commit(
            task,
            saved.commit,
            [left_out, worktrees::hand_written(&work_dir, &ignored)],
        )
    }

    /// Screens and logs the tip of the task's branch. `lacks` lists the nested repositories and the
    /// ignored files that the commit does not contain.
    pub(super) fn record_commit(
        &mut self,
        task: &Task,
        mut commit: Commit,
        lacks: [Vec<String>; 2],
    ) -> Result<()> {
        let (repo, base) = (Repo::of(task.project()?)?, task.base_commit()?);
        task.work
            .run
            .iter()
            .try_for_each(|(_, run)| self.load_secrets(task, &run.settings.copy))?;
        let findings = screening::screen(&repo, base, &commit, &self.writer.secrets)?;
        // A secret that was added and removed again must not stay in the branch's history.
        if findings.has_earlier {
            let (store, secrets) = (&self.writer.workspace.store, &self.writer.secrets);
            let message = commit_messages::of_task(store, secrets, task)?.to_string()
                + &commit_messages::trailers(task);
            commit = commit::squash(&repo, &task.id.branch(), base, &commit, &message)?;
        }
        let flag = self.push_unless_flagged(task, &commit, findings.reason())?;
        let [left_out, ignored] = lacks.map(|paths| TextList::unless_empty(&paths));
        let (iteration, diff) = (task.work.iteration(), repo.diff_size(base, &commit)?);
        let committed = Event::WorkCommitted { iteration, commit, diff, left_out, ignored };
        self.writer.record([committed].into_iter().chain(flag))
    }

    /// Screens `commit` and pushes it if it is clean. Call this before logging an event that names
    /// a commit made under this claim.
    ///
    /// If the commit adds something to `base` that must not leave this machine, returns the
    /// `CommitFlagged` event, which must be logged right after the caller's event.
    pub fn screen_and_push(
        &mut self,
        task: &Task,
        base: &Commit,
        commit: &Commit,
    ) -> Result<Option<Event>> {
        let repo = Repo::of(task.project()?)?;
        let findings = screening::screen(&repo, base, commit, &self.writer.secrets)?;
        if findings.has_earlier && repo.remote.is_some() {
            let message =
                format!("a commit before {} holds a secret or a huge file", commit.short());
            return Err(
                Error::refused(message).hint("squash the commits, since a fleet pushes them")
            );
        }
        self.push_unless_flagged(task, commit, findings.reason())
    }

    fn push_unless_flagged(
        &mut self,
        task: &Task,
        commit: &Commit,
        flag: Option<String>,
    ) -> Result<Option<Event>> {
        if flag.is_none() {
            remote_sync::push_commit(&mut self.writer.workspace, task, self.writer.token, commit)?;
        }
        Ok(flag
            .map(|reason| Event::CommitFlagged { commit: commit.clone(), reason: reason.into() }))
    }
}

/// Protects a merge commit that is on no branch yet from garbage collection, and returns its
/// `WorkJoined` event.
pub fn joined_event(
    repo: &Repo,
    base: Commit,
    commit: Commit,
    conflicts: &[String],
) -> Result<Event> {
    repo.keep_reachable(&commit)?;
    let conflicts = TextList::unless_empty(conflicts);
    Ok(Event::WorkJoined { diff: repo.diff_size(&base, &commit)?, base, commit, conflicts })
}
