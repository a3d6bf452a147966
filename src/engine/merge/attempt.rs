//! This module merges one task from the merge queue. Each step starts by reading the state from
//! git, so a crash at any point needs no special recovery.

use super::repair_brief;
use super::validation::{self, MergeCheck, MergeFailure};
use crate::domain::config::Config;
use crate::domain::error::{Error, Result};
use crate::domain::event::Event;
use crate::domain::id::{Commit, TaskId};
use crate::domain::limits;
use crate::domain::merge::{MergeCandidate, MergeResult, MergeStyle};
use crate::domain::task::{Failure, FailureClass, Kind, Verdict};
use crate::domain::text::{Text, one_line};
use crate::engine::branch::{
    base_commit, commit_messages, project_settings, remote_sync, screening,
};
use crate::engine::claim::commits::joined_event;
use crate::engine::claim::session::ClaimSession;
use crate::git::merge::{MergeSide, TreeMerge};
use crate::git::target::{MoveResult, Target};
use crate::git::{Repo, signing};
use crate::projections::task::Task;
use crate::rules::merges;
use crate::sandbox::step;

struct MergeAttempt<'a> {
    session: &'a mut ClaimSession,
    task: &'a Task,
    target: Target<'a>,
    config: Config,
}

/// Does the next step of the task's merge: prepares a candidate, moves the target to it, or logs
/// that the target has it.
pub fn advance(session: &mut ClaimSession, task: &Task) -> Result<()> {
    let merge =
        task.merge.as_deref().ok_or_else(|| Error::failed("it is not in the merge queue"))?;
    let repo = Repo::of(task.project()?)?;
    let (target, config) = (Target { repo: &repo, branch: &merge.target }, session.config.clone()?);
    let (tip, mut attempt) = (target.tip()?, MergeAttempt { session, task, target, config });
    let is_on_target =
        |commit| tip.as_ref().map_or(Ok(false), |tip| repo.descends_from(tip, commit));
    // No ref points to a candidate, so git may have garbage-collected one that has waited for
    // weeks.
    match merge.candidate.as_ref().filter(|it| repo.resolve(&it.commit.0) != Ok(None)) {
        Some(candidate) if is_on_target(&candidate.commit)? => {
            attempt.finish(candidate.to_result(&merge.target))
        }
        Some(candidate) if candidate.onto == tip => attempt.move_target(candidate),
        _ => attempt.prepare(tip.clone()),
    }
}

impl MergeAttempt<'_> {
    /// Merges the task's work with `tip`, validates the result, and logs it as the candidate.
    fn prepare(&mut self, tip: Option<Commit>) -> Result<()> {
        let Target { repo, branch } = self.target;
        let onto = match (&tip, &self.task.work.base) {
            (Some(tip), _) => tip.clone(),
            (None, Some(base))
                if repo.remote.is_none() && repo.current_branch()?.as_deref() == Some(branch) =>
            {
                base.clone()
            }
            _ => {
                return Err(Error::failed(format!("there is no branch {branch}")));
            }
        };
        let head = base_commit::own_work(repo, &onto, self.task)?;
        if repo.descends_from(&onto, &head.commit)? {
            return self.finish(MergeResult::found(branch, &onto, MergeStyle::Merge));
        }
        if let Some(reason) = self.missing_work(&onto, &head)? {
            return self.defer(reason, self.target.situation()?);
        }
        let merged = TreeMerge::of(repo, &onto, &head)?;
        if merged.adds_nothing_to(repo, &onto)? {
            return self.finish(MergeResult::found(branch, &onto, MergeStyle::Squash));
        }
        if !merged.conflicts.is_empty() {
            let reason = one_line(
                &format!("it conflicts with {branch} in {}", merged.conflicts.join(", ")),
                limits::REASON_BYTES,
            );
            return self.request_repair(
                &onto,
                &head,
                &merged,
                MergeFailure { feedback: format!("Now {reason}."), reason },
            );
        }
        let Some((commit, style)) = self.commit(&onto, &head, &merged)? else { return Ok(()) };
        match validation::run(self.session, self.task, branch, &onto, &commit)? {
            MergeCheck::Passed { skipped } => {
                self.session.writer.record([Event::MergePrepared(MergeCandidate {
                    onto: tip,
                    commit,
                    style,
                    skipped,
                })])
            }
            MergeCheck::Failed(fault) => self.request_repair(&onto, &head, &merged, fault),
            // The merge is retried after a delay, as after any error.
            MergeCheck::Killed(reason) => Err(Error::failed(reason)),
            MergeCheck::Unanswered(reason) => self.defer(reason, self.target.situation()?),
        }
    }

    /// Creates the commit that the target would move to. Returns `None` after logging that a person
    /// must first approve something that it adds, or must help to sign it.
    fn commit(
        &mut self,
        onto: &Commit,
        head: &MergeSide,
        merged: &TreeMerge,
    ) -> Result<Option<(Commit, MergeStyle)>> {
        self.session.load_secrets(
            self.task,
            &project_settings::task_settings(&self.config, self.task)?.copy,
        )?;
        let (repo, task, message) = (self.target.repo, self.task, self.message()?);
        // A goal's branch needs no signatures, since it is merged in its turn.
        let must_sign =
            !self.target.branch.starts_with(TaskId::BRANCH_PREFIX) && signing::is_required(repo)?;
        // Never fast-forward, so that the task's iterations stay out of the first-parent history.
        let parents = [onto.clone(), head.commit.clone()];
        let parents_for =
            |style| if style == MergeStyle::Merge { &parents[..] } else { &parents[..1] };
        // The target must get neither the history before a fork point, nor an unsigned commit.
        let must_squash =
            head.fork.is_some() || must_sign && !signing::are_signed(repo, onto, &head.commit)?;
        let mut style =
            if must_squash { MergeStyle::Squash } else { merges::style(task, &self.config) };
        let mut commit = merged.commit(repo, parents_for(style), &message)?;
        let findings = screening::screen(repo, onto, &commit, &self.session.writer.secrets)?;
        if let Some(reason) = findings
            .reason()
            .filter(|_| task.work.flag.is_none() || task.work.has_unapproved_flag())
        {
            let reason = Text::from(reason);
            let flagged =
                Event::CommitFlagged { commit: head.commit.clone(), reason: reason.clone() };
            return self
                .session
                .writer
                .record([flagged, Event::ReviewRequested { reason }])
                .map(|()| None);
        }
        if findings.has_earlier {
            style = MergeStyle::Squash;
            commit = merged.commit(repo, parents_for(style), &message)?;
        }
        if !must_sign {
            return Ok(Some((commit, style)));
        }
        match signing::commit_tree(repo, &merged.tree, parents_for(style), &message) {
            Ok(signed) => Ok(Some((signed, style))),
            Err(error) => {
                let (id, cause) = (&task.id, one_line(&error.message, limits::ACTIVITY_CHARS));
                let reason = format!(
                    "your git signs its commits, and signing needs you ({cause}); unlock your key, \
                     and run `nightsmith merge {id}`"
                );
                self.defer(reason, self.target.situation()?).map(|()| None)
            }
        }
    }

    /// Describes any work that a person would expect this merge to include, and that it would lack.
    fn missing_work(&mut self, onto: &Commit, head: &MergeSide) -> Result<Option<String>> {
        let (Target { repo, branch }, task) = (&self.target, self.task);
        let (id, own) = (&task.id, task.id.branch());
        if let Some(tip) =
            repo.target_tip(&own)?.filter(|_| task.work.branch.as_ref() == Some(&own))
            && !repo.descends_from(&head.commit, &tip)?
        {
            return Ok(Some(format!(
                "{own} has commits that the gate has not seen; `nightsmith done {id}` checks them"
            )));
        }
        if head.fork.is_none() {
            return Ok(None);
        }
        if let Some(earlier) = &task.work.base_merged_as
            && !repo.descends_from(onto, earlier)?
            && !TreeMerge::of(repo, onto, &earlier.clone().into())?.adds_nothing_to(repo, onto)?
        {
            return Ok(Some(format!(
                "it follows up on work that was merged as {}, which {branch} lacks; merge its branch by hand",
                earlier.short()
            )));
        }
        let built_on =
            self.session.writer.workspace.read(|state| Ok(merges::built_on(state, task)))?;
        let missing = built_on
            .iter()
            .find(|other| base_commit::is_merged_into(repo, onto, other) != Ok(true));
        Ok(missing.map(|other| {
            format!(
                "it is built on {}, whose work {branch} lacks; merge that first, or archive it",
                other.id
            )
        }))
    }

    fn move_target(&mut self, candidate: &MergeCandidate) -> Result<()> {
        match self.target.advance(candidate, step::MARK_VARIABLE)? {
            MoveResult::Moved => self.finish(candidate.to_result(self.target.branch)),
            MoveResult::Overtaken => remote_sync::fetch(&self.session.writer.workspace, self.task),
            MoveResult::Blocked { reason, situation } => self.defer(reason, situation),
        }
    }

    fn defer(&mut self, reason: String, situation: String) -> Result<()> {
        self.session
            .writer
            .record([Event::MergeDeferred { reason: reason.into(), situation: Some(situation) }])
    }

    /// Returns true if `commit` merges into `onto` without conflicts and adds changes to it.
    fn lacks(&self, onto: &Commit, commit: &Commit) -> Result<bool> {
        let merged = TreeMerge::of(self.target.repo, onto, &commit.clone().into())?;
        Ok(merged.conflicts.is_empty() && !merged.adds_nothing_to(self.target.repo, onto)?)
    }

    fn finish(&mut self, result: MergeResult) -> Result<()> {
        self.session.clean_up_worktrees()?;
        self.session.writer.record([Event::MergeFinished(result)])
    }

    /// Handles a merge that conflicts or fails validation. If a repair is possible, the agent gets
    /// the result of the merge on top of its own work. Otherwise the merge is deferred or the task
    /// fails.
    fn request_repair(
        &mut self,
        onto: &Commit,
        head: &MergeSide,
        merged: &TreeMerge,
        MergeFailure { reason, feedback }: MergeFailure,
    ) -> Result<()> {
        let (Target { repo, branch }, task) = (&self.target, self.task);
        if let Some(snapshot) =
            task.uncommitted_snapshot().filter(|_| task.repair_iterations().is_none())
            && self.lacks(onto, snapshot)?
        {
            let reason = format!(
                "it was built on uncommitted changes; commit those to {branch}, since without them {reason}"
            );
            return self.defer(reason, self.target.situation()?);
        }
        if task.spec.kind != Some(Kind::Afk) || merges::repairs_left(task, &self.config) == 0 {
            return self
                .session
                .writer
                .record([Event::TaskFailed(Failure::new(FailureClass::Merge, reason))]);
        }
        let message = format!("Merge {branch}\n\nNightsmith-Task: {}\n", task.id);
        // Work with a fork point must not be a parent. The merge leaves out the changes of its
        // ancestors, and git would then hide those changes from every later merge.
        let parents = [head.commit.clone(), onto.clone()];
        repo.keep_reachable(&head.commit)?;
        let commit = merged.commit(repo, &parents[usize::from(head.fork.is_some())..], &message)?;
        let workspace = &mut self.session.writer.workspace;
        let others =
            repair_brief::describe_other_work(workspace, repo, task, onto, &merged.conflicts)?;
        let feedback = format!(
            "The branch {branch} has moved on, and has been merged into this folder. {feedback}\n\n\
             {others}Make the two sides work together, and undo neither."
        );
        let flag = self.session.screen_and_push(task, onto, &commit)?;
        let repair = Event::RepairRequested { reason: reason.into(), feedback: feedback.into() };
        let joined = joined_event(repo, onto.clone(), commit, &merged.conflicts)?;
        self.session.writer.record([repair, joined].into_iter().chain(flag))
    }

    /// Returns the merge commit's message. Its trailer identifies the receipt by the verdict and by
    /// the line of the log that `receipt` prints.
    fn message(&self) -> Result<String> {
        let (task, store) = (self.task, &self.session.writer.workspace.store);
        let message = commit_messages::of_task(store, &self.session.writer.secrets, task)?;
        let mut records = store.lines(&task.history)?.into_iter().filter_map(|line| line.record);
        let seq =
            records.rfind(|record| record.event.ends_task()).map_or(task.seq, |record| record.seq);
        let (verdict, hash) =
            (task.verdict.unwrap_or(Verdict::Unverified), store.hash_and_time(seq)?.0);
        Ok(format!(
            "{message}Nightsmith-Task: {}\nNightsmith-Receipt: {verdict} {seq} {hash}\n",
            task.id
        ))
    }
}
