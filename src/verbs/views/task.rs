//! This module defines `TaskView`, the form in which every interface shows a task.

use std::path::PathBuf;

use schemars::JsonSchema;
use serde::Serialize;

use super::approval::ApprovalView;
use super::attempts::AttemptView;
use super::gate_runs::{GateRunView, JudgementView};
use super::interview::InterviewView;
use super::merge::{MergeState, MergeView};
use super::notes::{self, AttachmentView, NoteView};
use super::pull::PullView;
use super::question::QuestionView;
use crate::domain::agent_report::WorkOutcome;
use crate::domain::breaker::BreakerRule;
use crate::domain::card::{Due, Estimate};
use crate::domain::checks::Review;
use crate::domain::error::Result;
use crate::domain::id::{Commit, TaskId};
use crate::domain::link::Link;
use crate::domain::merge::MergeMode;
use crate::domain::money::{MicroUsd, Spend};
use crate::domain::plan::Level;
use crate::domain::run::{DiffSize, ExitReason, KeptFiles, Purpose};
use crate::domain::task::{
    Base, Column, FailureClass, Kind, Priority, Project, Source, Status, Verdict,
};
use crate::domain::text::Text;
use crate::domain::time::Time;
use crate::projections::task::Task;
use crate::rules::{budgets, merges};
use crate::store::Store;
use crate::workspace::Workspace;

const RECENT_NOTES: u32 = 20;

/// A `TaskView` is a task as callers see it.
#[derive(Clone, Serialize, JsonSchema)]
pub struct TaskView {
    pub id: TaskId,
    pub title: String,
    pub slug: Option<String>,
    /// The task's prompt. Lists omit it, as they do `log` and `attachments`.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub prompt: Option<String>,
    pub kind: Option<Kind>,
    pub status: Status,
    pub verdict: Option<Verdict>,
    pub column: Column,
    pub priority: Priority,
    pub project: Option<String>,
    pub project_path: Option<PathBuf>,
    /// The labels that an engine must have to run the task.
    pub needs: Vec<String>,
    pub source: Source,
    pub depends_on: Vec<TaskId>,
    pub blocked_by: Vec<TaskId>,
    pub parent: Option<TaskId>,
    pub children: Vec<TaskId>,
    pub related: Vec<TaskId>,
    /// The attempts from which the task's work is chosen.
    pub attempts: Vec<AttemptView>,
    /// The task at which this is one of several attempts.
    pub attempt_of: Option<TaskId>,
    /// The time before which the task does not start.
    pub not_before: Option<Time>,
    /// The graph that the task is a step of.
    pub graph: Option<TaskId>,
    /// The task's level in a plan. Null unless it is a part of one.
    pub level: Option<Level>,
    /// The acceptance criteria that a reviewer checks.
    pub acceptance: Option<String>,
    /// The features whose faults this task fixes.
    pub fixes: Vec<TaskId>,
    pub autopilot: bool,
    /// The planner's interview, while the task's plan is being made.
    pub interview: Option<InterviewView>,
    /// The first question of the task's agent or planner that waits for an answer.
    pub question: Option<QuestionView>,
    /// The questions that the task's agent has asked, with their answers.
    pub questions: Vec<QuestionView>,
    /// The task's plan. Only `show` and `plan` include it.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub hierarchy: Option<Vec<PartView>>,
    /// The state of the merge. Null until a merge is requested or the work is found merged.
    pub merge: Option<MergeView>,
    /// The state of the pull request. Null unless the work is to land through one.
    pub pull_request: Option<PullView>,
    /// The task's chat threads, issues, pull requests and deployments.
    pub links: Vec<Link>,
    pub touches: Vec<String>,
    pub tags: Vec<String>,
    pub due: Option<Due>,
    pub estimate: Option<Estimate>,
    pub paused: bool,
    pub archived: bool,
    pub deleted: bool,
    pub claim: Option<ClaimView>,
    /// The worktree in which the claim's holder works, if Nightsmith created one.
    pub worktree: Option<PathBuf>,
    pub validate: Option<String>,
    pub agent: Option<String>,
    pub model: Option<String>,
    /// The branch and commit that the work starts from. Null for a task that runs in place.
    pub base: Option<Base>,
    /// The folder in which the task runs, if it runs in place.
    pub folder: Option<PathBuf>,
    pub branch: Option<String>,
    pub commit: Option<Commit>,
    pub diff: Option<DiffSize>,
    pub iterations: u32,
    /// The cost of the task's agent calls. Null if no agent reported a cost.
    pub cost_usd: Option<f64>,
    /// False if part of the cost is unknown, is calculated from tokens, or is covered by a
    /// subscription.
    pub cost_is_exact: bool,
    /// The task's own budget.
    pub max_cost_usd: Option<f64>,
    /// The request for approval. Null if the task never needed one.
    pub approval: Option<ApprovalView>,
    pub failure: Option<FailureView>,
    /// The reason why the task is in review, was canceled, or went back to the queue.
    pub note: Option<String>,
    /// What the tests and the reviewer show about the work, in a few sentences. Null if no tests
    /// could be counted and there was no review.
    pub evidence: Option<String>,
    /// True if the work may be merged, close an issue or be deployed without a person's approval.
    pub may_ship_unattended: bool,
    /// How far the agent says that it got. Null if it gave no report.
    pub outcome: Option<WorkOutcome>,
    /// What the agent decided for itself where the task was silent.
    pub assumptions: Vec<String>,
    /// The agent's reason why no test fits some of its code.
    pub untested: Option<String>,
    /// The agent's reason for changing existing tests.
    pub changed_tests: Option<String>,
    /// The limits of the evidence, which a reader should know before trusting the verdict.
    pub caveats: Vec<String>,
    /// The agent's message for the commit of the task's work.
    pub commit_message: Option<String>,
    /// The agent's final message.
    pub answer: Option<String>,
    pub denied_tools: Vec<String>,
    /// The worktrees that are kept because they hold work that is not on the branch.
    pub kept_worktrees: Vec<PathBuf>,
    /// The task's latest notes, oldest first.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub log: Option<Vec<NoteView>>,
    #[serde(skip_serializing_if = "Option::is_none")]
    pub attachments: Option<Vec<AttachmentView>>,
    pub created_at: Time,
    pub updated_at: Time,
    #[serde(skip)]
    pub spend: Spend,
    #[serde(skip)]
    pub spend_with_parts: Option<Spend>,
    #[serde(skip)]
    pub is_goal: bool,
    #[serde(skip)]
    pub is_opened: bool,
    #[serde(skip)]
    pub is_unmerged: bool,
    #[serde(skip)]
    pub has_unread_repair: bool,
    /// True if there is a comment or a message with which the work can be compared.
    #[serde(skip)]
    pub has_comment: bool,
    /// The branch into which the work would be merged.
    #[serde(skip)]
    pub target: Option<String>,
    /// The unmerged tasks that a merge would bring along. Only `with_context` fills this in.
    #[serde(skip)]
    pub merged_first: Vec<BroughtWork>,
    /// How the work is set to land once it is done. Null if the task does not say, and has not run with
    /// its project's setting.
    pub merge_mode: Option<MergeMode>,
    /// True if the branch has commits that the gate has not seen. Only a screen's client fills this in.
    #[serde(skip)]
    pub has_work_by_hand: bool,
    /// True if the task has used up its own budget. Only `with_context` fills this in.
    #[serde(skip)]
    pub is_out_of_budget: bool,
}

/// A `BroughtWork` is the work of another task, which a merge would land too.
#[derive(Clone, Serialize)]
pub struct BroughtWork {
    pub id: TaskId,
    pub commit: Option<Commit>,
    /// False if the work is not done, or has a repair that nobody has read.
    pub may_land: bool,
    pub status: Status,
}

/// A `ClaimView` is the current claim on a task.
#[derive(Clone, Serialize, JsonSchema)]
pub struct ClaimView {
    pub holder: String,
    pub token: u64,
    /// The end of the lease. Null if the claim lasts until its runner exits or it is released.
    pub expires_at: Option<Time>,
    #[serde(skip)]
    pub is_held_by_engine: bool,
}

/// A `FailureView` says why a task failed.
#[derive(Clone, Serialize, JsonSchema)]
pub struct FailureView {
    pub class: FailureClass,
    pub reason: String,
    /// The circuit breaker rule that stopped the task, if one did.
    pub rule: Option<BreakerRule>,
}

impl TaskView {
    /// Returns the full view of each of these tasks.
    pub fn all(workspace: &mut Workspace, ids: &[TaskId]) -> Result<Vec<Self>> {
        let view =
            |id: &str| workspace.find(id).and_then(|task| Self::full(&workspace.store, &task));
        ids.iter().map(TaskId::as_str).map(view).collect()
    }

    /// Returns the brief view, with the cost of the task's parts added to its own.
    pub fn with_parts(workspace: &mut Workspace, task: &Task) -> Result<Self> {
        let spend = if task.children.is_empty() {
            task.spend
        } else {
            workspace.read(|state| Ok(state.spend_with_parts(task)))?
        };
        let own = Self::brief(&workspace.store, task)?.with_context(workspace, task)?;
        Ok(Self { spend, cost_usd: spend.usd(), cost_is_exact: spend.is_exact(), ..own })
    }

    /// Adds what depends on other tasks and on the config, which the buttons of a screen need.
    pub fn with_context(mut self, workspace: &mut Workspace, task: &Task) -> Result<Self> {
        if task.is_unmerged() && !task.depends_on.is_empty() {
            let all = workspace.read(|state| {
                Ok(merges::with_unmerged_dependencies(state, Vec::from_iter(state.task(&task.id))))
            })?;
            let brought = all.iter().skip(1).map(|it| BroughtWork {
                id: it.id.clone(),
                commit: it.work.commit.clone(),
                may_land: it.status == Status::Done && !it.work.has_unread_repair,
                status: it.status,
            });
            self.merged_first = brought.collect();
            let caveat = self.stopped_dependency().map(|other| {
                let (id, status) = (&other.id, other.status.describe());
                format!("This work cannot be merged, since it is built on {id}, which is {status}.")
            });
            self.caveats.extend(caveat);
        }
        self.is_out_of_budget = task.status == Status::Todo
            && task.charged.0 > 0
            && budgets::own_remaining(task, &workspace.config_or_default()).is_err();
        Ok(self)
    }

    /// Returns the failed or canceled task that keeps this one's work from being merged.
    pub fn stopped_dependency(&self) -> Option<&BroughtWork> {
        self.merged_first.iter().find(|it| matches!(it.status, Status::Failed | Status::Canceled))
    }

    /// Returns true for a goal that has begun, and whose autopilot is off.
    pub fn is_stopped_goal(&self) -> bool {
        self.is_goal && self.status == Status::Todo && !self.autopilot
    }

    /// Returns true if a task that was asked to merge is merged, or is done with nothing to merge.
    pub fn is_merged(&self) -> bool {
        self.status == Status::Done
            && !self.is_unmerged
            && self.merge.as_ref().is_none_or(|it| it.state == MergeState::Merged)
    }

    /// Returns the view with the prompt, the latest notes and the attachments.
    pub fn full(store: &Store, task: &Task) -> Result<Self> {
        Ok(Self {
            prompt: Some(store.text(&task.spec.prompt)?),
            log: Some(notes::latest(store, task, RECENT_NOTES)?),
            attachments: Some(notes::attachments(store, task)?),
            ..Self::brief(store, task)?
        })
    }

    /// Returns the view that lists use, which omits the prompt, the notes and the attachments.
    #[expect(clippy::too_many_lines, reason = "one for each field")]
    pub fn brief(store: &Store, task: &Task) -> Result<Self> {
        let Task { spec, work, .. } = task;
        let text = |text: Option<&Text>| text.map(|text| store.text(text)).transpose();
        let run = work.run.as_ref().map(|(_, run)| run).filter(|run| run.purpose != Purpose::Gate);
        let failure = task.failure.as_ref().zip(text(task.failure.as_ref().map(|it| &it.reason))?);
        let started = |base: &Base| Base {
            commit: work.base.clone().or(base.commit.clone()),
            ..base.clone()
        };
        Ok(Self {
            id: task.id.clone(),
            title: store.text(&spec.title)?,
            slug: spec.slug.clone(),
            prompt: None,
            log: None,
            attachments: None,
            kind: spec.kind,
            status: task.status,
            verdict: task.verdict,
            column: task.column(),
            priority: spec.priority,
            project: spec.project.as_ref().map(|project| project.name.clone()),
            project_path: spec.project.as_ref().map(Project::folder),
            needs: spec.options.needs.clone().unwrap_or_default(),
            source: spec.source,
            depends_on: task.depends_on.clone(),
            blocked_by: task.blocked_by.clone(),
            claim: task.claim.clone().map(|it| ClaimView {
                holder: it.holder,
                token: it.token,
                expires_at: it.expires_at,
                is_held_by_engine: it.dispatcher.is_some(),
            }),
            worktree: task.current_worktree().map(|tree| tree.path.clone()),
            parent: task.parent.clone(),
            children: task.children.clone(),
            related: task.related.clone(),
            attempts: AttemptView::all(store, task)?,
            attempt_of: spec.attempt_of.clone(),
            not_before: spec.options.not_before,
            graph: spec.graph.clone(),
            level: spec.level,
            acceptance: text(spec.acceptance.as_ref())?,
            fixes: task.fixes.clone(),
            autopilot: task.planning.autopilot,
            interview: task
                .interview
                .as_deref()
                .map(|it| InterviewView::of(store, it))
                .transpose()?,
            question: QuestionView::first_open(store, task)?,
            questions: QuestionView::all(store, &task.questions)?,
            hierarchy: None,
            merge: MergeView::of(store, task)?,
            pull_request: PullView::of(store, task)?,
            links: task.links.clone(),
            touches: task.touches.clone(),
            tags: spec.tags().into(),
            due: spec.due.clone(),
            estimate: spec.estimate.clone(),
            paused: task.paused,
            archived: task.archived,
            deleted: task.deleted,
            validate: text(spec.options.validate.as_ref())?,
            agent: run.map(|run| run.settings.agent.clone()).or(spec.options.agent.clone()),
            model: run.and(work.model.clone()).or(spec.options.model.clone()),
            base: spec.base.as_ref().map(started),
            folder: run.and_then(|run| run.folder.clone()).or(spec.in_place_folder()),
            branch: work.existing_branch().cloned(),
            commit: work.commit.clone(),
            diff: work.commit.is_some().then_some(work.diff),
            iterations: work.iterations + u32::from(work.current.is_some()),
            cost_usd: task.spend.usd(),
            cost_is_exact: task.spend.is_exact(),
            failure: failure.map(|(failure, reason)| FailureView {
                class: failure.class,
                reason,
                rule: failure.rule,
            }),
            max_cost_usd: spec.options.max_micro_usd.map(MicroUsd::usd),
            approval: ApprovalView::of(store, task)?,
            note: text(task.note.as_ref())?,
            evidence: evidence(store, task)?,
            may_ship_unattended: task.may_ship_unattended(),
            outcome: work.report.as_ref().map(|report| report.outcome),
            assumptions: store
                .load(&work.report.as_ref().and_then(|report| report.assumptions.clone()))?
                .unwrap_or_default(),
            untested: text(work.report.as_ref().and_then(|report| report.untested.as_ref()))?,
            changed_tests: text(work.report.as_ref().and_then(|it| it.changed_tests.as_ref()))?,
            caveats: caveats(task),
            commit_message: text(work.commit_message.as_ref())?,
            answer: text(work.answer.as_ref())?,
            denied_tools: work.denied_tools.clone(),
            kept_worktrees: work.kept().map(|worktree| worktree.path.clone()).collect(),
            created_at: task.created,
            updated_at: task.updated,
            spend: task.spend,
            spend_with_parts: None,
            is_goal: task.planning.is_goal,
            is_opened: task.is_opened(),
            is_unmerged: task.is_unmerged(),
            has_unread_repair: work.has_unread_repair && task.is_unmerged(),
            has_comment: work.commit_at_comment.is_some(),
            target: task.target().map(Into::into),
            merged_first: Vec::new(),
            merge_mode: task.merge_mode(),
            has_work_by_hand: false,
            is_out_of_budget: false,
        })
    }
}

/// Returns the sentences that a reader should know before trusting the task's verdict.
pub fn caveats(task: &Task) -> Vec<String> {
    let work = &task.work;
    let is_unverified = task.verdict == Some(Verdict::Unverified) && !task.spec.is_outline();
    let [base, again] =
        [&work.baseline, &work.baseline_again].map(|it| it.as_ref().map(|it| it.ending));
    let caveats = [
        (
            work.has_unread_repair && task.is_unmerged(),
            "An agent had to repair this work for the merge. Read the repair, and then merge again.",
        ),
        (work.commit.is_some() && !work.has_changes(), "The agent changed nothing."),
        (
            task.may_be_proposed() && !task.may_ship_unattended() && task.is_unmerged(),
            "The tests show too little for this work to be merged or deployed unattended.",
        ),
        (
            base.is_some_and(ExitReason::is_success) && work.proof.is_none(),
            "This validation passed before the work, so it does not show that the work was needed.",
        ),
        (
            work.is_undone && !work.merged,
            "This work was merged before, and its target has since undone it.",
        ),
        (
            base.into_iter().chain(again).any(|ending| !ending.ran_to_completion()),
            "The validation of the base was killed or ran out of time, so nothing is proven by it.",
        ),
        (
            again.is_some_and(ExitReason::is_success),
            "The base failed once and passed when it ran alone, so its failure proves nothing.",
        ),
        (
            is_unverified && task.spec.options.validate.is_none(),
            "No validation was run, so nothing is proven.",
        ),
        (
            is_unverified && task.spec.options.validate.is_some(),
            "The goal's validation was failing, and still is; only the goal's own gate can prove this.",
        ),
    ];
    let is_unchanged = task.has_ended() && !task.is_asking() && work.is_unchanged_since_send_back();
    let applicable = caveats.into_iter().filter(|(applies, _)| *applies && task.verdict.is_some());
    (is_unchanged.then_some("Nothing has changed since you sent it back.").into_iter())
        .chain(applicable.map(|(_, it)| it))
        .map(Into::into)
        .chain(work.kept_files.as_deref().and_then(KeptFiles::notice))
        .chain(task.merge_result.iter().filter_map(|result| result.skipped.clone()))
        .collect()
}

/// A `PartView` is one part of a plan, with its own parts.
#[derive(Clone, Serialize, JsonSchema)]
pub struct PartView {
    #[serde(flatten)]
    pub task: TaskView,
    /// The gate's results for the part, oldest first.
    pub runs: Vec<GateRunView>,
    /// For an assertion, the latest decision on it. Null until it has been judged.
    pub outcome: Option<JudgementView>,
    pub parts: Vec<Self>,
}

/// Describes what the tests and the reviewer show about the task's work.
fn evidence(store: &Store, task: &Task) -> Result<Option<String>> {
    let proof = store.load(&task.work.proof)?.map(|proof| proof.summary(task.verdict));
    let review = store.load(&task.work.review)?.and_then(|answer| Review::parse(&answer));
    let sentences: Vec<_> = proof.into_iter().chain(review.map(|it| it.summary())).collect();
    Ok((!sentences.is_empty()).then(|| sentences.join(" ")))
}
