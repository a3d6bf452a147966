//! This module defines the current state of a task. `task_events` applies events to it.

use serde::{Deserialize, Serialize};

use super::attempts::Attempts;
use super::claim::{Approval, Claim, Ending, PastClaim};
use super::interview::Interview;
use super::ledger::{Reservation, Tally};
use super::merge::Merge;
use super::plan::Planning;
use super::pull::Pull;
use super::questions::Questions;
use super::work::{Work, Worktree};
use crate::domain::budget::BudgetWarning;
use crate::domain::error::{Error, Result};
use crate::domain::event::{Record, RunStarted};
use crate::domain::id::{Commit, TaskId};
use crate::domain::link::Link;
use crate::domain::merge::MergeResult;
use crate::domain::money::{MicroUsd, Spend};
use crate::domain::question::Question;
use crate::domain::run::AfterStop;
use crate::domain::task::{
    Column, EdgeKind, Failure, FailureClass, Project, Spec, Status, Verdict,
};
use crate::domain::text::Text;
use crate::domain::time::Time;

/// A `Task` is the current state of one task, as folded from its events.
#[derive(Clone, Debug, Serialize, Deserialize)]
pub struct Task {
    pub id: TaskId,
    /// The `seq` of the task's first event, which orders tasks by age.
    pub seq: u64,
    pub created: Time,
    pub updated: Time,
    /// The time of the task's first claim.
    pub started: Option<Time>,
    /// The time at which the task ended, unless it has been reopened since.
    pub ended: Option<Time>,
    pub spec: Spec,
    pub status: Status,
    pub verdict: Option<Verdict>,
    pub failure: Option<Failure>,
    /// Why the task is in review, was canceled or waived, or went back to the queue.
    pub note: Option<Text>,
    pub claim: Option<Claim>,
    /// How the task had ended before a person opened it, until its work changes.
    pub earlier_ending: Option<Box<Ending>>,
    /// The claims that have ended, oldest first.
    pub past_claims: Vec<PastClaim>,
    /// Why a person weakened the task's validation. After that, its verdict can only be `waived`.
    pub waiver: Option<Text>,
    pub paused: bool,
    pub archived: bool,
    pub deleted: bool,
    /// The task's write set, as globs of the files that it may change.
    pub touches: Vec<String>,
    /// The pending request to stop, until a runner has carried it out.
    pub stop: Option<AfterStop>,
    pub depends_on: Vec<TaskId>,
    /// The tasks in `depends_on` that are not done.
    pub blocked_by: Vec<TaskId>,
    pub dependents: Vec<TaskId>,
    pub parent: Option<TaskId>,
    pub children: Vec<TaskId>,
    pub related: Vec<TaskId>,
    /// The features whose faults this task fixes.
    pub fixes: Vec<TaskId>,
    /// The task whose end canceled this task.
    pub canceled_by: Option<TaskId>,
    /// The pending request to merge the task.
    pub merge: Option<Box<Merge>>,
    /// The result of the task's merge, once it has been merged.
    pub merge_result: Option<Box<MergeResult>>,
    /// The pull request through which the work lands, once one has been asked for.
    pub pull: Option<Box<Pull>>,
    pub attempts: Option<Box<Attempts>>,
    /// True if the task's last run ended because its agent could not be used.
    pub lacks_agent: bool,
    pub planning: Planning,
    /// The planning interview, while one is in progress.
    pub interview: Option<Box<Interview>>,
    /// The questions of the task's agent. The planner's are in `interview`.
    pub questions: Questions,
    /// The question that was open when a person took the task, until it is answered or that claim ends.
    pub held_question: Option<Box<Question>>,
    /// The id of the memory that summarizes the task's latest ending.
    pub summary: Option<u64>,
    pub spend: Spend,
    /// The ids of the steps whose cost `spend` includes.
    pub charged_steps: Vec<String>,
    /// The amount charged to the task's budget. A call of unknown cost counts as its reservation.
    pub charged: MicroUsd,
    pub reservations: Vec<Reservation>,
    /// The latest warning about the task's own budget.
    pub warning: Option<Box<BudgetWarning>>,
    /// The latest request for approval, if the task has ever needed one.
    pub approval: Option<Box<Approval>>,
    pub work: Work,
    /// The `seq` of each of the task's events.
    pub history: Vec<u64>,
    /// The `seq` of each event that added a note.
    pub notes: Vec<u64>,
    /// The `seq` of each event that attached a file.
    pub attachments: Vec<u64>,
    pub links: Vec<Link>,
}

impl Task {
    /// Returns the task's project, or an error if it has none.
    pub fn project(&self) -> Result<&Project> {
        self.spec.project.as_ref().ok_or_else(|| self.missing_error("project"))
    }

    /// Returns the task's latest run, or an error if it has had none.
    pub fn run(&self) -> Result<&RunStarted> {
        self.work.run.as_ref().map(|(_, run)| &**run).ok_or_else(|| self.missing_error("run"))
    }

    /// Returns the commit that the task's work started from, or an error if none is recorded.
    pub fn base_commit(&self) -> Result<&Commit> {
        self.work.base.as_ref().ok_or_else(|| self.missing_error("base commit"))
    }

    /// Returns the error for a log that lacks `what`, which a step of this task needs.
    pub fn missing_error(&self, what: &str) -> Error {
        Error::failed(format!("the log has no {what} for the task {}", self.id))
    }

    pub(super) fn new(id: TaskId, record: &Record, spec: Spec) -> Self {
        Self {
            id,
            seq: record.seq,
            created: record.time,
            updated: record.time,
            started: None,
            ended: None,
            spec,
            status: Status::Todo,
            verdict: None,
            failure: None,
            note: None,
            claim: None,
            earlier_ending: None,
            past_claims: Vec::new(),
            waiver: None,
            paused: false,
            archived: false,
            deleted: false,
            touches: Vec::new(),
            stop: None,
            depends_on: Vec::new(),
            blocked_by: Vec::new(),
            dependents: Vec::new(),
            parent: None,
            children: Vec::new(),
            related: Vec::new(),
            fixes: Vec::new(),
            canceled_by: None,
            merge: None,
            merge_result: None,
            planning: Planning { changed_seq: record.seq, ..Planning::default() },
            interview: None,
            questions: Questions::default(),
            held_question: None,
            pull: None,
            attempts: None,
            lacks_agent: false,
            summary: None,
            spend: Spend::default(),
            charged_steps: Vec::new(),
            charged: MicroUsd(0),
            reservations: Vec::new(),
            warning: None,
            approval: None,
            work: Work::default(),
            history: vec![record.seq],
            notes: Vec::new(),
            attachments: Vec::new(),
            links: Vec::new(),
        }
    }

    /// Returns the fencing token of the current claim.
    pub fn token(&self) -> Option<u64> {
        self.claim.as_ref().map(|claim| claim.token)
    }

    /// Returns the approval that the task needs and has not been granted.
    pub fn pending_approval(&self) -> Option<&Approval> {
        self.approval.as_deref().filter(|approval| !approval.is_granted)
    }

    /// Returns the time at which the task's lease, or its wait for approval, expires.
    pub fn deadline(&self) -> Option<Time> {
        match &self.claim {
            Some(claim) => claim.expires_at,
            None => {
                self.approval
                    .as_ref()
                    .filter(|_| self.status == Status::AwaitingApproval)?
                    .expires_at
            }
        }
    }

    /// Returns the task's reservations that count in the period from `since` on. While the task is
    /// claimed, all of them count. Otherwise only those that were made in the period do.
    pub fn reserved(&self, since: Time) -> Tally {
        let counted =
            self.reservations.iter().filter(|it| self.claim.is_some() || it.time >= since);
        counted.fold(Tally::default(), |sum, it| sum + it.amount)
    }

    /// Returns the amount that is reserved for the step with this id.
    pub fn reservation(&self, step: &str) -> Option<Tally> {
        self.reservations.iter().find(|it| it.step == step).map(|it| it.amount)
    }

    pub fn is_held_by_engine(&self) -> bool {
        self.claim.as_ref().is_some_and(|claim| claim.dispatcher.is_some())
    }

    /// Returns whether the claim with this token expired or was stopped on request.
    pub fn has_lost(&self, token: u64) -> bool {
        self.past_claims.iter().any(|past| past.token == token && past.was_lost)
    }

    /// Returns the worktree of the current claim, whether that is the engine's or a manual claim.
    pub fn current_worktree(&self) -> Option<&Worktree> {
        let runner_worktree = self
            .work
            .worktrees
            .last()
            .filter(|tree| tree.kept.is_none() && self.is_held_by_engine());
        runner_worktree.or(self.manual_claim_worktree())
    }

    /// Returns the worktree that was created for the current claim, if that is a manual claim.
    pub fn manual_claim_worktree(&self) -> Option<&Worktree> {
        self.work.worktrees.last().filter(|tree| {
            tree.manual_claim_token.is_some() && tree.manual_claim_token == self.token()
        })
    }

    /// Returns whether a person has taken over a task that has work, or that had ended.
    pub fn is_opened(&self) -> bool {
        let has_work = self.work.run.is_some() || self.work.branch.is_some();
        self.claim.as_ref().is_some_and(Claim::is_by_hand)
            && (has_work || self.earlier_ending.is_some())
    }

    /// Returns whether `demo` made the task.
    pub fn is_demo(&self) -> bool {
        self.spec.project.as_ref().is_some_and(|it| it.name.starts_with(Project::DEMO_PREFIX))
    }

    pub fn has_been_claimed(&self) -> bool {
        self.claim.is_some() || !self.past_claims.is_empty()
    }

    /// Returns whether the task waits only to be picked, or for its write set or folder to be free.
    pub fn is_queued(&self) -> bool {
        let is_set_aside = self.paused || self.archived;
        let is_wanted =
            self.interview.as_ref().map_or(self.spec.kind.is_some(), |it| it.needs_planner());
        let is_free = is_wanted && self.blocked_by.is_empty() && !is_set_aside;
        self.status == Status::Todo && (is_free || self.stop.is_some())
    }

    /// Returns whether the task waits to be canceled or planned, which the engine does for any
    /// kind.
    pub fn is_for_engine(&self) -> bool {
        self.stop.is_some() || self.interview.is_some()
    }

    /// Returns whether the task may be merged, close an issue or be deployed without asking a
    /// person.
    pub fn may_ship_unattended(&self) -> bool {
        let checks = self.work.run.as_ref().and_then(|(_, run)| run.settings.checks.as_ref());
        let own = self.spec.options.checks.as_ref().and_then(|checks| checks.ship);
        let ship = own.or(checks.and_then(|checks| checks.ship)).unwrap_or_default();
        let is_unchecked = self.work.proof.as_ref().is_some_and(|it| it.unchecked.is_some());
        self.may_be_proposed() && self.verdict.is_some_and(|it| ship.is_met(it, is_unchecked))
    }

    /// Returns whether the task's work may be pushed for a pull request without asking a person.
    pub fn may_be_proposed(&self) -> bool {
        self.verdict.is_some_and(|verdict| verdict != Verdict::Unverified)
            && self.work.has_changes()
            && !self.work.has_unapproved_flag()
    }

    /// Returns the tasks that have an edge of this kind to this task.
    pub fn edges(&self, kind: EdgeKind) -> &[TaskId] {
        match kind {
            EdgeKind::Blocks => &self.depends_on,
            EdgeKind::Parent => self.parent.as_slice(),
            EdgeKind::Related => &self.related,
            EdgeKind::FixedBy => &self.fixes,
        }
    }

    /// Returns whether the task is in review, done, failed or canceled.
    pub fn has_ended(&self) -> bool {
        matches!(self.status, Status::Review | Status::Done | Status::Failed | Status::Canceled)
    }

    /// Returns whether a person has rejected the task. An approval that timed out has the same class of
    /// failure, although nobody has seen it.
    pub fn is_rejected_by_person(&self) -> bool {
        let timeout = self.approval.as_deref().map(Approval::timeout_failure);
        self.failure.as_ref().is_some_and(|it| it.class == FailureClass::Rejected)
            && self.failure != timeout
    }

    /// Returns whether the task waits for a person to review it, approve it, answer its planner or
    /// unblock its merge.
    pub fn needs_person(&self) -> bool {
        match self.status {
            Status::Review | Status::AwaitingApproval => true,
            Status::Todo => self.interview.as_ref().is_some_and(|it| it.awaits_person()),
            _ if self
                .live_pull()
                .and_then(|it| it.wait.as_ref())
                .is_some_and(|it| it.needs_person) =>
            {
                true
            }
            _ => self.queued_merge().is_some_and(|merge| merge.deferral.is_some()),
        }
    }

    /// Returns whether the task needs a person, or might because its budget is used up or its plan
    /// is stuck. Archived and deleted tasks never do.
    pub fn may_need_person(&self) -> bool {
        let may_be_stuck =
            self.status == Status::Todo && (self.charged.0 > 0 || self.planning.is_goal);
        (may_be_stuck || self.needs_person() || self.is_opened()) && !self.archived && !self.deleted
    }

    /// Returns the column of the board in which the task is shown.
    pub fn column(&self) -> Column {
        match self.status {
            _ if self.archived => Column::Archived,
            _ if self.deleted => Column::Removed,
            Status::Canceled => Column::Removed,
            _ if self.has_ended() && self.work.kept().next().is_some() => Column::CleanupBlocked,
            Status::Done if self.is_unmerged() => Column::ReadyToMerge,
            Status::Done => Column::Done,
            Status::Failed | Status::Review => Column::NeedsChanges,
            Status::InProgress => Column::InProgress,
            Status::Todo | Status::AwaitingApproval => Column::Triage,
        }
    }
}
