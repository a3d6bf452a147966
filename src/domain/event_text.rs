//! This module finds the text in each event, so that it can be moved to a blob, masked or hidden.

use std::mem;

use super::checks::ValidationKind;
use super::event::{AgentFinished, AgentPause, Event};
use super::run::Ruling;
use super::task::Failure;
use super::text::{Blob, Text};

/// The text that replaces a holdout's command and output.
pub const HIDDEN: &str = "(hidden from agents)";

impl AgentFinished {
    fn texts_mut(&mut self) -> Vec<&mut Text> {
        let always = [&mut self.answer, &mut self.output.stdout, &mut self.output.stderr];
        let reported = self.report.iter_mut().flat_map(|report| report.texts_mut());
        always.into_iter().chain(&mut self.gist).chain(reported).collect()
    }
}

impl Event {
    /// Returns the texts that may be moved to blobs.
    #[expect(
        clippy::too_many_lines,
        reason = "it names every event, so that a new one must be placed"
    )]
    pub fn texts_mut(&mut self) -> Vec<&mut Text> {
        match self {
            Self::NightEnded { summary, .. } => vec![summary],
            Self::AttemptRanked(it) => {
                it.failed_tests.iter_mut().map(|it| &mut it.0).chain(&mut it.question).collect()
            }
            Self::TaskCreated(spec) => spec.texts_mut(),
            Self::TaskEdited(edit) => edit.texts_mut(),
            Self::StopGuarded(stop) => stop.texts_mut(),
            Self::ValidationFinished(it) | Self::MergeValidated(it) => it.texts_mut(),
            Self::QuestionAsked(question) => question.texts_mut(),
            Self::ProofRecorded(proof) => proof.texts_mut(),
            Self::JudgeChanged(changes) => vec![&mut changes.files.0, &mut changes.patch],
            Self::RunStarted(run) => run.settings.texts_mut(),
            Self::IterationStarted { prompt, parts, .. } => {
                [prompt].into_iter().chain(parts).collect()
            }
            Self::FileRejected { file, reason } => vec![file, reason],
            Self::MessageRejected { text, reason, .. } => vec![text, reason],
            Self::TaskReleased { unavailable, waits } => {
                unavailable.iter_mut().chain(waits).collect()
            }
            Self::ApprovalGranted { reason: text }
            | Self::TaskCanceled { reason: text, .. }
            | Self::PlanRequested { remark: text, .. }
            | Self::TaskRetried { message: text, .. }
            | Self::WorkSubmitted { message: text, .. }
            | Self::PullWaited { reason: text, .. }
            | Self::TaskResolved { waiver: text, .. } => text.iter_mut().collect(),
            Self::WorkCommitted { left_out, ignored, .. } => {
                left_out.iter_mut().chain(ignored).map(|list| &mut list.0).collect()
            }
            Self::WorkJoined { conflicts, .. } => {
                conflicts.iter_mut().map(|list| &mut list.0).collect()
            }
            Self::ReviewRequested { reason: text }
            | Self::TaskFailed(Failure { reason: text, .. })
            | Self::WorktreeKept { reason: text, .. }
            | Self::CommitFlagged { reason: text, .. }
            | Self::DeliveryAbandoned { reason: text, .. }
            | Self::AgentLimited(AgentPause { reason: text, .. })
            | Self::ScheduleSkipped { reason: text, .. }
            | Self::ApprovalRequested { reason: text, .. }
            | Self::NoteAdded { message: text, .. }
            | Self::AgentSteered { message: text }
            | Self::MergeDeferred { reason: text, .. }
            | Self::PullCommitTaken { reason: text, .. }
            | Self::PlannerStarted { prompt: text, .. }
            | Self::QuestionAnswered { answer: text, .. }
            | Self::PlanRefused { reason: text }
            | Self::PlanProposed { plan: text }
            | Self::AssertionJudged { evidence: text, .. }
            | Self::ReviewerStarted { prompt: text, .. }
            | Self::IterationFinished { ruling: Ruling::NeedsPerson { reason: text }, .. } => {
                vec![text]
            }
            Self::RepairRequested { reason, feedback }
            | Self::IterationFinished { ruling: Ruling::Retry { reason, feedback, .. }, .. } => {
                vec![reason, feedback]
            }
            Self::PullRoundStarted(round) => vec![&mut round.reason, &mut round.feedback],
            Self::SetupFinished { command, output, .. } => {
                vec![command, &mut output.stdout, &mut output.stderr]
            }
            Self::AgentFinished(agent)
            | Self::ReviewerFinished(agent)
            | Self::PlannerFinished(agent) => agent.texts_mut(),
            Self::StoreCreated { .. }
            | Self::TailCut { .. }
            | Self::LineLost {}
            | Self::LogRepaired { .. }
            | Self::BlobsDropped { .. }
            | Self::BranchRemoved { .. }
            | Self::MessageAccepted { .. }
            | Self::LinkAdded(_)
            | Self::EdgeAdded { .. }
            | Self::TaskImported { .. }
            | Self::TaskClaimed { .. }
            | Self::ClaimExpired { .. }
            | Self::StopRequested { .. }
            | Self::EdgeRemoved { .. }
            | Self::WriteSetDeclared { .. }
            | Self::FileAttached { .. }
            | Self::TaskPaused {}
            | Self::TaskUnpaused {}
            | Self::TaskArchived {}
            | Self::TaskUnarchived {}
            | Self::TaskDeleted {}
            | Self::ClaimRefreshed { .. }
            | Self::BaseRecorded { .. }
            | Self::WorktreeAssigned { .. }
            | Self::WorktreeRemoved { .. }
            | Self::WorkStranded { .. }
            | Self::WorkSalvaged { .. }
            | Self::StepStarted(_)
            | Self::StepAbandoned { .. }
            | Self::SpendReserved { .. }
            | Self::CostRecorded { .. }
            | Self::AgentUnpaused { .. }
            | Self::UsageReported { .. }
            | Self::ReceiptRefuted {}
            | Self::AttemptsStarted { .. }
            | Self::AttemptChosen { .. }
            | Self::BudgetWarned(_)
            | Self::MemoryStored(_)
            | Self::MemoryKept { .. }
            | Self::MemoryForgotten { .. }
            | Self::MergeRequested { .. }
            | Self::MergeWithdrawn {}
            | Self::MergePrepared(_)
            | Self::MergeFinished(_)
            | Self::MergeUndone { .. }
            | Self::PullRequested { .. }
            | Self::PullPublished(_)
            | Self::PullCheckRerun { .. }
            | Self::PullCommentsSkipped { .. }
            | Self::PullAutoMergeSet { .. }
            | Self::PullStatusWithdrawn {}
            | Self::PullAnswered {}
            | Self::PullEnded { .. }
            | Self::AutopilotSet { .. }
            | Self::PlanAccepted {}
            | Self::PlanDiscarded {}
            | Self::PartsGathered { .. }
            | Self::ScheduleSet { .. }
            | Self::ScheduleFired { .. }
            | Self::IterationFinished { ruling: Ruling::Pass { .. } | Ruling::Void, .. } => vec![],
        }
    }

    /// Hides the holdout's command and output, for a reader who may be the task's agent.
    pub fn hide_holdout(&mut self) {
        let checks = match self {
            Self::TaskCreated(spec) => spec.options.checks.as_deref_mut(),
            Self::TaskEdited(edit) => edit.checks.as_deref_mut(),
            Self::RunStarted(run) => run.settings.checks.as_deref_mut(),
            Self::ValidationFinished(it) | Self::MergeValidated(it)
                if it.kind == ValidationKind::Holdout =>
            {
                it.census = None;
                return it.texts_mut().into_iter().for_each(|text| *text = HIDDEN.into());
            }
            _ => None,
        };
        if let Some(checks) = checks.filter(|checks| checks.has_holdout()) {
            checks.holdout = Some(HIDDEN.into());
        }
    }

    /// Removes a step's output from the event, and returns the blobs that held the output.
    pub fn take_transcripts(&mut self) -> Vec<Blob> {
        let output = match self {
            Self::SetupFinished { output, .. } => &mut **output,
            Self::ValidationFinished(it) | Self::MergeValidated(it) => &mut it.output,
            Self::AgentFinished(it) | Self::ReviewerFinished(it) | Self::PlannerFinished(it) => {
                &mut it.output
            }
            _ => return Vec::new(),
        };
        let streams = [&mut output.stdout, &mut output.stderr];
        streams.into_iter().filter_map(|it| mem::replace(it, "".into()).blob().cloned()).collect()
    }

    /// Returns every blob that the event refers to.
    pub fn into_blobs(mut self) -> Vec<Blob> {
        if let Self::TailCut { saved: blob, .. } | Self::FileAttached { content: blob, .. } = self {
            return vec![blob];
        }
        self.texts_mut().into_iter().filter_map(|text| text.blob().cloned()).collect()
    }
}
