//! This module defines the progress of the work on a task, which is all that a runner needs to
//! continue it. `work_events` applies events to it.

use std::path::PathBuf;

use serde::{Deserialize, Serialize};

use super::stranded::MachineState;
use crate::agent;
use crate::domain::agent_report::AgentReport;
use crate::domain::breaker::Symptoms;
use crate::domain::census::StoredTestResult;
use crate::domain::checks::{JudgeChanges, Validation};
use crate::domain::event::{AgentFinished, RunStarted};
use crate::domain::id::Commit;
use crate::domain::money::MicroUsd;
use crate::domain::proof::StoredProof;
use crate::domain::question::Question;
use crate::domain::run::FeedbackOrigin;
use crate::domain::run::{
    CallOutcome, ConversationStart, DiffSize, KeptFiles, Output, Protocol, Purpose, Settings, Step,
    StepKind,
};
use crate::domain::task::{Failure, FailureClass, Verdict};
use crate::domain::text::{Text, TextList};

/// `Work` holds the progress of a task: its commits, worktrees, steps and iterations.
#[derive(Clone, Debug, Default, Serialize, Deserialize)]
pub struct Work {
    /// The latest run, and the token of the claim under which it started.
    pub run: Option<(u64, Box<RunStarted>)>,
    pub base: Option<Commit>,
    pub branch: Option<String>,
    /// True if `gc` has removed the branch. The next run creates it again.
    pub is_branch_removed: bool,
    pub commit: Option<Commit>,
    pub diff: DiffSize,
    /// True if the base branch is known to contain `commit`.
    pub merged: bool,
    /// The commit of the target that merged `commit`.
    pub merged_as: Option<Commit>,
    /// The commit of the target that merged `base`, if this is a follow-up to merged work.
    pub base_merged_as: Option<Commit>,
    /// True if `commit` is a merge with other work. The branch may not have been moved to it yet.
    pub is_joined: bool,
    /// A merge commit that left conflicts, and the conflicting files. Cleared when the task is
    /// done.
    pub conflicts: Option<(Commit, TextList)>,
    /// True if the work of the task's parts has gone to the gate since the task was last reopened.
    pub is_gathered: bool,
    /// The worktrees that may still be on disk, oldest first.
    pub worktrees: Vec<Worktree>,
    /// The result of the validation on the base, once it is known.
    pub baseline: Option<Box<StoredTestResult>>,
    /// The result of the second validation of a base that failed the first.
    pub baseline_again: Option<Box<StoredTestResult>>,
    /// The result of the last iteration's validation, if that was run whole and failed.
    pub last_failure: Option<Box<StoredTestResult>>,
    /// What the tests show about `commit`, once the gate has found that out.
    pub proof: Option<Box<StoredProof>>,
    /// The reviewer's latest answer about `commit`.
    pub review: Option<Text>,
    /// The agent's account of its latest call.
    pub report: Option<Box<AgentReport>>,
    /// The kinds of failure that the agent is warned about only once, and has been warned about.
    pub warnings: Vec<FailureClass>,
    /// The files that look hand-written, and that `commit` lacks because git ignores them.
    pub ignored: Option<TextList>,
    pub kept_files: Option<Box<KeptFiles>>,
    /// The flag on `commit`, if it adds a secret or a huge file.
    pub flag: Option<Box<CommitFlag>>,
    /// True if `commit` was merged, and the target no longer contains it.
    pub is_undone: bool,
    /// The steps that have started and not finished.
    pub steps: Vec<Step>,
    /// The number of finished iterations that count.
    pub iterations: u32,
    /// The number of `iterations` that do not count towards the limit, because they came before the
    /// latest retry or were made under a manual claim.
    pub earlier_iterations: u32,
    /// The iteration that has started and not finished.
    pub current: Option<Box<Iteration>>,
    /// Why each iteration since the latest retry did not pass.
    pub failed_iterations: Vec<FailedIteration>,
    /// The feedback for the agent on the latest iteration, if that did not pass.
    pub feedback: Option<Text>,
    /// True if `feedback` is about the merge of work that had passed.
    pub feedback_origin: FeedbackOrigin,
    /// The output of the last failing command that `feedback` may be about.
    pub failed_output: Option<Box<Output>>,
    /// The commit of the latest iteration that counted.
    pub judged: Option<Commit>,
    /// The model of the latest iteration.
    pub model: Option<String>,
    /// How the run must end, once an iteration has decided that.
    pub conclusion: Option<Conclusion>,
    /// What people said when they retried or steered the task.
    pub messages: Vec<Text>,
    /// How many of `messages` an agent has been given in an iteration that counted.
    pub heard_messages: usize,
    /// The agent's id for the conversation of its latest call.
    pub conversation: Option<String>,
    /// What `conversation` has cost, if the agent reports only that running total.
    pub conversation_cost: MicroUsd,
    /// Whether the next agent call resumes `conversation`.
    pub conversation_start: ConversationStart,
    /// The agent's latest message for the commit of all the task's work.
    pub commit_message: Option<Text>,
    /// True from a repair that a person is to read, until they ask for the merge again.
    pub has_unread_repair: bool,
    /// The task's commit at the time of the latest comment or message, or before such a repair.
    pub commit_at_comment: Option<Commit>,
    /// The task's commit at the time when it was sent back with a message, unless it has been retried
    /// without one since.
    pub commit_at_send_back: Option<Commit>,
    /// The agent's final message.
    pub answer: Option<Text>,
    /// The start of `answer`, if that is long.
    pub gist: Option<Text>,
    /// True if the validation has both passed and failed on the same files.
    pub is_flaky: bool,
    pub denied_tools: Vec<String>,
    /// The number of runners that have died since an agent call or a validation last finished.
    pub runner_deaths: u32,
    pub machine_state: Option<Box<MachineState>>,
}

/// A `CommitFlag` says why a commit may not be published, and whether a person has allowed it.
#[derive(Clone, Debug, Serialize, Deserialize)]
pub struct CommitFlag {
    pub reason: Text,
    pub state: FlagState,
}

/// A `FlagState` says how far a flagged commit has come towards a person's approval.
#[derive(Clone, Copy, Debug, PartialEq, Serialize, Deserialize)]
pub enum FlagState {
    Raised,
    /// The task has gone to review with the flag.
    Shown,
    Approved,
}

/// A `Worktree` is a git worktree that was created for a task.
#[derive(Clone, Debug, Serialize, Deserialize)]
pub struct Worktree {
    pub path: PathBuf,
    /// The token of the manual claim that the worktree was created for, or `None` if it was created
    /// for the engine. Nightsmith does not commit in a manual claim's worktree during the claim.
    pub manual_claim_token: Option<u64>,
    /// The nested repositories in the worktree, which its branch lacks.
    pub left_out: Option<TextList>,
    /// Why the worktree was not removed.
    pub kept: Option<Text>,
}

/// An `Iteration` holds the progress of an iteration that has not finished.
#[derive(Clone, Debug, Default, Serialize, Deserialize)]
pub struct Iteration {
    /// How the agent call ended, once it has.
    pub outcome: Option<CallOutcome>,
    /// True if the iteration's work has been committed.
    pub committed: bool,
    /// How many of the task's messages the agent has been given.
    pub heard_messages: usize,
    /// True if the agent call resumes a conversation.
    pub is_resumed: bool,
    /// True if the agent's commit message is the one that it gave before.
    pub repeats_commit_message: bool,
    pub evidence: StoredEvidence,
}

/// `StoredEvidence` holds the gate's results for a commit, so that no check has to be repeated.
#[derive(Clone, Debug, Default, Serialize, Deserialize)]
pub struct StoredEvidence {
    pub validations: Vec<Validation>,
    pub judge: Option<JudgeChanges>,
    /// How each call of the reviewer ended, and its answer.
    pub reviews: Vec<(CallOutcome, Text)>,
    pub capped_reviews: CappedCalls,
}

/// `CappedCalls` tracks the reviewer or planner calls that reached their spend cap before
/// answering.
#[derive(Clone, Debug, Default, Serialize, Deserialize)]
pub struct CappedCalls {
    pub calls: u32,
    /// True if the latest call was cut short, and so gave no answer.
    pub is_latest: bool,
    /// The conversation that the next call resumes.
    pub conversation: Option<String>,
}

impl CappedCalls {
    /// Records a finished call.
    pub fn record(&mut self, call: &AgentFinished) {
        self.calls += u32::from(call.outcome == CallOutcome::Capped);
        self.is_latest = call.outcome.is_cut_short();
        self.conversation = call.conversation.clone().filter(|_| self.is_latest);
    }

    /// Returns the message that explains why no further call is made.
    pub fn reason(&self) -> String {
        format!(
            "{} calls spent all that was reserved for each; raise taskDefaults.budget.reserveUsd",
            self.calls
        )
    }
}

/// A `FailedIteration` records why an iteration did not pass.
#[derive(Clone, Debug, Serialize, Deserialize)]
pub struct FailedIteration {
    pub failure: Failure,
    pub symptoms: Symptoms,
}

impl FailedIteration {
    /// Returns whether the two iterations failed in the same way.
    pub fn is_like(&self, other: &Self) -> bool {
        let fingerprint = &self.symptoms.fingerprint;
        *fingerprint == other.symptoms.fingerprint
            && (fingerprint.is_some() || self.failure == other.failure)
    }
}

/// A `Conclusion` says how a run must end.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub enum Conclusion {
    Done(Verdict),
    Review(Text),
    /// The agent waits for the answer to this question.
    Asked(Question),
    Failed(Failure),
    /// The agent cannot be used, for this reason.
    Unavailable(Text),
    /// The task must wait for the rate limit or budget that the text describes.
    Waiting(Text),
    /// A slice did not pass, and needs a fix.
    Faulted(Failure),
    /// The run ends as the task's stop request says.
    Stopped,
}

impl Work {
    pub fn has_changes(&self) -> bool {
        self.diff.files > 0
    }

    /// Returns the task's branch, unless it has been removed.
    pub fn existing_branch(&self) -> Option<&String> {
        self.branch.as_ref().filter(|_| !self.is_branch_removed)
    }

    /// Returns whether the validation failed on the base.
    pub fn base_failed(&self) -> bool {
        self.baseline.as_ref().is_some_and(|base| base.ending.is_failure())
    }

    /// Returns whether `commit` adds a secret or a huge file that no person has approved.
    pub fn has_unapproved_flag(&self) -> bool {
        self.flag.as_ref().is_some_and(|flag| flag.state != FlagState::Approved)
    }

    /// Returns the running step to show to a person. A reviewer is chosen only if no other step
    /// runs.
    pub fn step(&self) -> Option<&Step> {
        self.steps.iter().min_by_key(|step| step.kind == StepKind::Reviewer)
    }

    /// Returns the number of the iteration that is running, or would be next.
    pub fn iteration(&self) -> u32 {
        self.iterations + 1
    }

    /// Returns the number of the last iteration that the latest run allows.
    pub fn last_iteration(&self) -> Option<u32> {
        let (_, run) = self.run.as_ref()?;
        Some(self.earlier_iterations.saturating_add(run.settings.max_iterations))
    }

    /// Returns whether `worktree` holds an agent's work that is not committed yet.
    pub fn is_unsaved(&self, worktree: &Worktree) -> bool {
        self.current.as_ref().is_some_and(|current| !current.committed)
            && self.worktrees.last().is_some_and(|last| last.path == worktree.path)
    }

    /// Returns whether an agent's work or cost is not recorded yet, as after the death of a runner.
    pub fn needs_recovery(&self) -> bool {
        self.current.as_ref().is_some_and(|current| {
            !current.committed && (current.outcome.is_none() || !self.worktrees.is_empty())
        }) || !self.is_manual_run() && self.steps.iter().any(|step| step.kind.is_agent())
    }

    /// Returns whether the latest run checked a commit from a manual claim, and was not the
    /// engine's.
    pub fn is_manual_run(&self) -> bool {
        self.run.as_ref().is_some_and(|(_, run)| run.purpose == Purpose::Gate)
    }

    pub fn protocol(&self) -> Option<Protocol> {
        self.run.as_ref().map(|(_, run)| run.settings.protocol())
    }

    /// Returns whether a subscription pays for the latest run.
    pub fn uses_subscription(&self) -> bool {
        self.run.as_ref().is_some_and(|(_, run)| run.subscription)
    }

    /// Returns whether a subscription pays for the latest run's calls of the agent that speaks
    /// `protocol`. Only the login of the run's own agent is known, and not that of another reviewer.
    pub fn has_subscription_for(&self, protocol: &Protocol) -> bool {
        self.uses_subscription() && self.protocol().as_ref() == Some(protocol)
    }

    /// Returns the settings of the reviewer that the latest run names, if the work is at the gate.
    pub fn next_reviewer(&self) -> Option<Settings> {
        let settings = &self.run.as_ref()?.1.settings;
        (self.current.is_some() && settings.reviewer.is_some()).then(|| settings.for_reviewer())
    }

    /// Returns whether a message came too late for the agent's latest iteration, which has ended.
    pub fn has_unheard_message(&self) -> bool {
        let is_agents = |run: &RunStarted| matches!(run.purpose, Purpose::Build | Purpose::Repair);
        self.heard_messages < self.messages.len()
            && self.iterations > self.earlier_iterations
            && self.current.is_none()
            && !self.is_gathered
            && self.run.as_ref().is_some_and(|(_, run)| is_agents(run))
            && matches!(self.conclusion, None | Some(Conclusion::Done(_) | Conclusion::Review(_)))
    }

    /// Returns the question with which the agent ended its latest call.
    pub fn question(&self) -> Option<&Question> {
        self.report.as_ref()?.question.as_ref()
    }

    /// Returns the id of the conversation that the next agent call resumes.
    pub fn conversation_to_resume(&self) -> Option<&str> {
        self.conversation.as_deref().filter(|_| self.conversation_start.is_resumed())
    }

    /// Returns the running total that the agent last reported for `conversation`.
    pub fn cost_of_conversation(&self, conversation: Option<&str>) -> MicroUsd {
        let is_own = conversation.is_some() && conversation == self.conversation.as_deref();
        if is_own { self.conversation_cost } else { MicroUsd(0) }
    }

    /// Returns whether the work was sent back with a message, and is still the same.
    pub fn is_unchanged_since_send_back(&self) -> bool {
        self.commit_at_send_back.is_some() && self.commit_at_send_back == self.commit
    }

    /// Returns whether a runner must call an agent to make any progress.
    pub fn needs_agent(&self) -> bool {
        !self.needs_recovery()
            && (self.conclusion.is_none() || self.has_unheard_message())
            && (self.current.is_none() || self.has_reviewer())
    }

    /// Returns whether a reviewer may be called in the latest run. Unless the settings say otherwise,
    /// work is reviewed if its agent can answer as a reviewer, or if a reviewer is named.
    pub fn has_reviewer(&self) -> bool {
        self.run.as_ref().is_some_and(|(_, run)| {
            let by_default = run.settings.reviewer.is_some()
                || matches!(run.purpose, Purpose::Build | Purpose::Repair)
                    && agent::capabilities(&run.settings.protocol()).takes_answer_schema;
            run.settings.checks.as_ref().and_then(|checks| checks.review).unwrap_or(by_default)
        })
    }

    /// Returns the worktrees that were not removed because they contain unsaved work.
    pub fn kept(&self) -> impl Iterator<Item = &Worktree> {
        self.worktrees.iter().filter(|worktree| worktree.kept.is_some())
    }
}
