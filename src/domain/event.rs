//! This module defines the events in the log.
//!
//! These types are the log's format. A field may be added, as an `Option` or with a default, but
//! never changed or removed.

use std::path::PathBuf;

use compact_str::CompactString;
use schemars::JsonSchema;
use serde::{Deserialize, Serialize};
use strum::{IntoStaticStr, VariantNames};

use super::agent_report::AgentReport;
use super::attempts::AttemptResult;
use super::breaker::Symptoms;
use super::budget::BudgetWarning;
use super::card::{Edit, NoteKind};
use super::checks::{JudgeChanges, Validation};
use super::guard::StopAttempt;
use super::id::{Commit, TaskId};
use super::link::Link;
use super::memory::Memory;
use super::merge::{MergeCandidate, MergeResult};
use super::money::MicroUsd;
use super::proof::StoredProof;
use super::pull::Publication;
use super::pull::Round;
use super::question::Question;
use super::run::{
    AfterStop, CallOutcome, DiffSize, KeptFiles, Output, Protocol, Purpose, Ruling, Settings, Step,
};
use super::task::{EdgeKind, Failure, Spec, Status, Verdict};
use super::text::{Blob, Text, TextList};
use super::time::Time;
use super::usage::WindowUsage;

/// A `Record` is an event together with its position in the log, its time, its task and its author.
#[derive(Clone, Debug, PartialEq)]
pub struct Record {
    pub seq: u64,
    pub time: Time,
    pub task: Option<TaskId>,
    pub actor: CompactString,
    /// The idempotency key of the request that caused the event.
    pub key: Option<String>,
    pub event: Event,
}

/// An `Event` is one change that the log records.
#[derive(
    Clone, Debug, PartialEq, Serialize, Deserialize, JsonSchema, IntoStaticStr, VariantNames,
)]
#[serde(rename_all = "snake_case")]
#[strum(serialize_all = "snake_case")]
#[schemars(tag = "event", content = "data")]
pub enum Event {
    /// The log was created. This is always line 1.
    StoreCreated {
        store: String,
    },
    /// An incomplete write, which was never acknowledged, was cut from the end of the log.
    TailCut {
        offset: u64,
        saved: Blob,
    },
    /// This event replaces a line that `repair` could not recover.
    LineLost {},
    /// `repair` rewrote the log. Its hashes differ from the original's from the first lost line on.
    LogRepaired {
        /// The name under which the damaged file is kept, beside the log.
        original: String,
        /// The number of lines that were replaced.
        lost: u64,
        /// The number of lines that were kept unverified, because the previous hash was lost.
        unchecked: u64,
    },
    /// These blobs are no longer stored, unless a later line refers to them again.
    BlobsDropped {
        hashes: Vec<String>,
        cause: DropCause,
    },
    /// A file in the inbox was not a valid task.
    FileRejected {
        file: Text,
        reason: Text,
    },
    /// The guard allowed or blocked an interactive agent's attempt to stop.
    StopGuarded(Box<StopAttempt>),
    /// A message was turned into tasks, which were created under this line's `key`.
    MessageAccepted {
        origin: Box<Link>,
    },
    /// A message from someone who may submit tasks was not a valid task.
    MessageRejected {
        origin: Box<Link>,
        text: Text,
        reason: Text,
    },
    /// A connection gave up on delivering an event, because the service kept refusing it or a
    /// person chose to skip it.
    DeliveryAbandoned {
        connection: String,
        event_seq: u64,
        reason: Text,
    },

    /// An agent is paused, and gets no task until this pause and any longer one have ended. The
    /// event belongs to the task that hit the limit.
    AgentLimited(AgentPause),
    /// An agent's pause was ended early.
    AgentUnpaused {
        agent: String,
    },
    /// An agent said how much of its subscription is used. The event belongs to the task that asked.
    UsageReported {
        agent: String,
        windows: Vec<WindowUsage>,
    },
    /// An engine's hours are over, and its runners have stopped.
    NightEnded {
        since: Time,
        summary: Text,
    },
    /// A budget is nearly or fully spent. The event belongs to the task whose call caused that.
    BudgetWarned(BudgetWarning),
    /// A schedule was added, retimed or removed. Runs that were due earlier are not caught up.
    ScheduleSet {
        schedule: String,
        /// The schedule's new times. Absent if the schedule was removed.
        timing: Option<Timing>,
    },
    /// A schedule created a task. The event belongs to that task.
    ScheduleFired {
        schedule: String,
        due: Time,
    },
    ScheduleSkipped {
        schedule: String,
        due: Time,
        reason: Text,
    },
    MemoryStored(Box<Memory>),
    /// A person marked a memory as trusted, and it stays in prompts however old it gets.
    MemoryKept {
        memory: u64,
    },
    MemoryForgotten {
        memory: u64,
    },

    TaskCreated(Box<Spec>),
    /// The task was imported from another tool with the status that it had there. That status is
    /// not reported as a new event, and is not evidence that the work was checked.
    TaskImported {
        tool: String,
        /// The other tool's word for `status`.
        was: String,
        status: Status,
        created: Option<Time>,
    },
    /// An edge of this `kind` was added from the task `from` to this task.
    EdgeAdded {
        kind: EdgeKind,
        from: TaskId,
    },
    EdgeRemoved {
        kind: EdgeKind,
        from: TaskId,
    },
    TaskEdited(Box<Edit>),
    /// The task's write set, which is the files that it may change, was set.
    WriteSetDeclared {
        globs: Vec<String>,
        /// True if these globs add to those of the previous line, because a long list was split.
        continues: bool,
    },
    NoteAdded {
        kind: NoteKind,
        message: Text,
    },
    FileAttached {
        name: String,
        content: Blob,
    },
    LinkAdded(Box<Link>),
    TaskPaused {},
    TaskUnpaused {},
    TaskArchived {},
    TaskUnarchived {},
    /// The task was deleted. Its events stay in the log, and its id is not used again.
    TaskDeleted {},
    /// The task may not start, or start again, until a person approves it in its current form.
    ApprovalRequested {
        reason: Text,
        /// The time at which the task is rejected if nobody has answered.
        expires_at: Option<Time>,
    },
    ApprovalGranted {
        reason: Option<Text>,
    },
    /// The task was claimed. The line's `seq` is the claim's fencing token.
    TaskClaimed {
        holder: String,
        /// The end of the lease. Absent if the claim lasts until its runner dies or it is released.
        expires_at: Option<Time>,
        /// The engine that holds the claim. Absent for a manual claim.
        dispatcher: Option<DispatcherId>,
        /// The machine that has the claim's worktrees and processes. Present only in a fleet.
        machine: Option<String>,
    },
    ClaimRefreshed {
        expires_at: Time,
    },
    /// The claim ended because its lease ran out or its runner died.
    ClaimExpired {
        token: u64,
    },
    /// The holder gave up the claim.
    TaskReleased {
        /// Why the task's agent cannot be used, if that caused the release.
        unavailable: Option<Text>,
        /// The rate limit or budget that the task waits for, if that caused the release.
        waits: Option<Text>,
    },
    StopRequested {
        then: AfterStop,
    },
    ReviewRequested {
        reason: Text,
    },
    /// The task is done.
    TaskResolved {
        verdict: Verdict,
        commit: Option<Commit>,
        /// The person's reason, if the verdict is `waived`.
        waiver: Option<Text>,
    },
    TaskFailed(Failure),
    TaskCanceled {
        reason: Option<Text>,
        /// The task whose end caused the cancellation. Retrying that task undoes it.
        cause: Option<TaskId>,
    },
    TaskRetried {
        message: Option<Text>,
        /// True if work starts again from the base, and not from the task's branch.
        fresh: bool,
        model: Option<String>,
        max_iterations: Option<u32>,
    },

    RunStarted(Box<RunStarted>),
    /// The work under a manual claim starts from this commit.
    BaseRecorded {
        commit: Commit,
    },
    /// The holder of a manual claim submitted work. This starts an iteration that has no agent.
    WorkSubmitted {
        iteration: u32,
        /// The submitted commit. Absent for a folder that is not a repository.
        commit: Option<Commit>,
        branch: Option<String>,
        /// The size of the diff from the base.
        diff: DiffSize,
        /// True if the task's base branch already contains the commit.
        merged: bool,
        /// The commit's message, if the holder made that one commit and no other.
        message: Option<Text>,
    },
    /// A worktree is about to be created, and so is the branch if the task has none.
    WorktreeAssigned {
        path: PathBuf,
        branch: String,
    },
    WorktreeRemoved {
        path: PathBuf,
        /// The uncommitted files that were moved out of the worktree first, if there were any.
        kept: Option<Box<KeptFiles>>,
    },
    /// The task's branch was removed after its merge. A ref outside `refs/heads` keeps its commits.
    BranchRemoved {
        branch: String,
    },
    /// A worktree was not removed, because it contains work that its branch does not.
    WorktreeKept {
        path: PathBuf,
        reason: Text,
    },
    /// Another machine continues the task from its last commit, because later work on `machine`
    /// cannot be reached.
    WorkStranded {
        machine: String,
    },
    /// The machine that had stranded work is back, and has recovered that work.
    WorkSalvaged {
        machine: String,
        /// The work that the task continued without. The machine keeps this commit, and pushes it
        /// to the ref of its claim.
        commit: Option<Commit>,
    },
    /// A step is starting. This event is written before the step may act.
    StepStarted(Step),
    /// A set-up or validation has no result.
    StepAbandoned {
        step: String,
        /// Why the step's failure does not count. Absent if the step was interrupted.
        reason: Option<String>,
    },
    SetupFinished {
        /// The id of the step that ran the command. Absent in logs of earlier releases.
        step: Option<String>,
        command: Text,
        output: Box<Output>,
    },
    IterationStarted {
        iteration: u32,
        protocol: Protocol,
        model: String,
        prompt: Text,
        /// The name, source and size of each part of the prompt, as the text of a JSON array.
        parts: Option<Text>,
        /// How many of the task's messages the prompt has. Absent if the task has none, and in logs of
        /// earlier releases.
        messages: Option<usize>,
    },
    /// The running agent was given a steering note.
    AgentSteered {
        message: Text,
    },
    AgentFinished(Box<AgentFinished>),
    /// The most that an agent call may spend was reserved. The amount counts against the budgets
    /// until the call's cost is known.
    SpendReserved {
        step: String,
        micro_usd: MicroUsd,
        /// True if the run uses a subscription's login, but the agent's last call was billed
        /// anyway.
        billed: Option<bool>,
    },
    CostRecorded(Cost),
    WorkCommitted {
        iteration: u32,
        commit: Commit,
        /// The size of the diff from the base.
        diff: DiffSize,
        /// The nested repositories, which a commit cannot contain, one on each line.
        left_out: Option<TextList>,
        /// The files that git ignores and that look hand-written, one on each line.
        ignored: Option<TextList>,
    },
    /// The commit adds a secret or a huge file. It is neither merged nor pushed until a person
    /// approves it.
    CommitFlagged {
        commit: Commit,
        reason: Text,
    },
    ValidationFinished(Box<Validation>),
    /// `receipt --check` found that the task's verdict does not hold. No earlier result is reused.
    ReceiptRefuted {},
    JudgeChanged(Box<JudgeChanges>),
    /// What the tests show about the task's latest commit.
    ProofRecorded(Box<StoredProof>),
    ReviewerStarted {
        iteration: u32,
        protocol: Protocol,
        model: String,
        prompt: Text,
    },
    ReviewerFinished(Box<AgentFinished>),
    IterationFinished {
        iteration: u32,
        #[serde(flatten)]
        ruling: Ruling,
        /// The input for the circuit breaker. Present if an agent's iteration did not pass, or
        /// follows one that did not.
        symptoms: Option<Symptoms>,
    },
    /// These tasks were created as attempts at this one.
    AttemptsStarted {
        attempts: Vec<TaskId>,
    },
    /// The attempts have been compared. There is one such event for each, and the best comes first.
    AttemptRanked(Box<AttemptResult>),
    /// An attempt's work becomes the task's own.
    AttemptChosen {
        attempt: TaskId,
        /// The task's branch, which is now at the attempt's commit. Absent if the attempt has none.
        branch: Option<String>,
        /// How many of the events after this one repeat the attempt's.
        repeated: u64,
    },
    /// Other work was merged into the task's own, for its agent to reconcile.
    WorkJoined {
        base: Commit,
        commit: Commit,
        /// The size of the diff from the base.
        diff: DiffSize,
        /// The files that git could not merge, one on each line.
        conflicts: Option<TextList>,
    },
    /// A done task joined the merge queue. The task stays done while it is claimed for the merge.
    MergeRequested {
        target: String,
        /// True if work that had to be repaired is to leave the queue, so that a person reads it first.
        review_repairs: Option<bool>,
    },
    MergeWithdrawn {},
    /// The merged tree was validated, or the target was, to find the failures that are allowed.
    MergeValidated(Box<Validation>),
    /// The target is about to be moved to this commit. After a crash, git shows whether it was.
    MergePrepared(MergeCandidate),
    /// The merge was postponed, because the target cannot be moved at the moment.
    MergeDeferred {
        reason: Text,
        /// A fingerprint of what blocks the merge, which is retried when the fingerprint changes.
        /// Absent after an error.
        situation: Option<String>,
    },
    /// The merge has conflicts or fails its validation, and the task goes back to its agent.
    RepairRequested {
        reason: Text,
        feedback: Text,
    },
    MergeFinished(MergeResult),
    /// The target no longer contains the merged work, because it was reverted or reset.
    MergeUndone {
        /// The target's commit at the time when this was noticed.
        tip: Commit,
    },
    /// The task's work is to land through a pull request.
    PullRequested {
        target: String,
        /// True if the agent is sent back for failed checks, comments and conflicts.
        has_rounds: bool,
    },
    /// The pull request was opened, or brought up to date.
    PullPublished(Box<Publication>),
    /// The task's work was combined with other commits, and goes through the gate again with no agent.
    PullCommitTaken {
        base: Commit,
        commit: Commit,
        diff: DiffSize,
        /// The tip of the remote branch, if someone else's commits on it are among the others.
        head: Option<Commit>,
        reason: Text,
    },
    /// A failed check is about to be run once more.
    PullCheckRerun {
        key: String,
        name: String,
    },
    /// The comments with these keys start no round, because their threads have been resolved.
    PullCommentsSkipped {
        keys: Vec<String>,
    },
    /// The forge's auto-merge has been turned on for this commit of the remote branch, or else off.
    PullAutoMergeSet {
        head: Option<Commit>,
    },
    /// The commit status now says that a person has rejected or canceled the task.
    PullStatusWithdrawn {},
    PullRoundStarted(Box<Round>),
    /// The threads of the last round have had their replies.
    PullAnswered {},
    /// The pull request cannot be opened or followed, or else can be again.
    PullWaited {
        /// Absent if the wait is over.
        reason: Option<Text>,
        needs_person: bool,
    },
    PullEnded {
        /// The commit as which the pull request was merged. Absent if it was closed.
        merged: Option<Commit>,
    },
    AutopilotSet {
        on: bool,
    },
    /// A planning interview started or continued.
    PlanRequested {
        /// True if the planner answers its own questions, and its plan needs no approval.
        unattended: bool,
        /// What a person wants changed in the plan that was proposed.
        remark: Option<Text>,
    },
    PlannerStarted {
        protocol: Protocol,
        model: String,
        prompt: Text,
    },
    PlannerFinished(Box<AgentFinished>),
    QuestionAsked(Question),
    QuestionAnswered {
        /// The question's number, counted from 1 in the order in which they were asked.
        number: u32,
        answer: Text,
    },
    /// The planner's answer was unusable. The planner is given the reason.
    PlanRefused {
        reason: Text,
    },
    PlanProposed {
        /// The plan, in the format of a plan file.
        plan: Text,
    },
    /// The interview is over. The plan's parts are created in the same transaction.
    PlanAccepted {},
    PlanDiscarded {},
    /// The combined work of a slice's or goal's parts goes to the gate. This starts an iteration
    /// that has no agent.
    PartsGathered {
        iteration: u32,
        /// The commit with the combined work. Absent for work in place.
        commit: Option<Commit>,
        /// The size of the diff from the base.
        diff: DiffSize,
    },
    /// A reviewer judged an assertion. The event belongs to the slice that was reviewed.
    AssertionJudged {
        assertion: TaskId,
        passed: bool,
        evidence: Text,
    },
}

/// A `DropCause` says why blobs are no longer stored.
#[derive(Clone, Copy, Debug, PartialEq, Serialize, Deserialize, JsonSchema)]
#[serde(rename_all = "snake_case")]
pub enum DropCause {
    /// `gc` deleted the blobs.
    Freed,
    /// `repair` found the blobs missing or damaged.
    Lost,
}

/// A `Cost` is what one agent call spent.
#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize, JsonSchema)]
pub struct Cost {
    /// The id of the step that made the call. Each call is charged once.
    pub step: String,
    /// The amount. Absent if the agent reported no cost.
    pub micro_usd: Option<MicroUsd>,
    /// True if the amount was calculated from token counts.
    pub estimated: bool,
    /// The amount that is charged to the budgets if the real cost is unknown.
    pub assumed_micro_usd: Option<MicroUsd>,
    /// True if a subscription covers the call. False if the call was billed despite a
    /// subscription's login.
    pub subscription: Option<bool>,
    pub model: Option<String>,
}

impl Cost {
    pub fn is_covered_by_subscription(&self) -> bool {
        self.subscription == Some(true)
    }

    /// Returns whether the amount may differ from the bill, because it is an estimate or is covered
    /// by a subscription.
    pub fn is_inexact(&self) -> bool {
        self.estimated || self.is_covered_by_subscription()
    }
}

/// A `Timing` says when a schedule is due.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize, JsonSchema)]
pub struct Timing {
    pub cron: String,
    /// The time zone of `cron`. Absent for the machine's time zone.
    pub timezone: Option<String>,
}

/// An `AgentPause` is a time in which an agent is not called, because of a rate limit or an outage
/// of its API.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize, JsonSchema)]
pub struct AgentPause {
    pub agent: String,
    pub until: Time,
    /// The agent's error message.
    pub reason: Text,
    /// For an outage, the number of pauses in a row that it has caused, including this one.
    pub outages: Option<u32>,
}

/// A `DispatcherId` identifies the `run` or `do` process that made a claim.
#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize, JsonSchema)]
pub struct DispatcherId {
    pub host: String,
    pub pid: u32,
}

/// `RunStarted` records the purpose, the starting point and the settings of a run.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize, JsonSchema)]
pub struct RunStarted {
    pub purpose: Purpose,
    /// The commit that the run starts from. Absent for a task that runs in place.
    pub base: Option<Commit>,
    /// The working folder of a task that runs in place.
    pub folder: Option<PathBuf>,
    /// The account that pays for the agent, if it is known.
    pub account: Option<String>,
    /// True if the account is a subscription, so that costs are only what the tokens would have
    /// cost.
    #[serde(default)]
    pub subscription: bool,
    pub settings: Settings,
}

/// `AgentFinished` records the result of a call of an agent, a reviewer or a planner.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize, JsonSchema)]
pub struct AgentFinished {
    /// The id of the step that made the call. Absent in logs of earlier releases.
    pub step: Option<String>,
    pub iteration: u32,
    pub outcome: CallOutcome,
    /// The agent's final message, or the error.
    pub answer: Text,
    /// The start of a long answer. Memories are built from this, because replay never reads blobs.
    pub gist: Option<Text>,
    /// The agent's own account of how its work ended, if it gave one.
    pub report: Option<Box<AgentReport>>,
    /// The agent's id for the conversation, by which it can be resumed.
    pub conversation: Option<String>,
    /// What the whole conversation has cost, if the agent reports only that running total.
    pub conversation_micro_usd: Option<MicroUsd>,
    pub turns: Option<u32>,
    #[serde(default)]
    pub denied_tools: Vec<String>,
    pub output: Output,
}
