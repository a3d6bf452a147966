//! This module applies a task's events to its `Work`.

use std::mem;

use super::claim::Claim;
use super::work::{
    CommitFlag, Conclusion, FailedIteration, FlagState, Iteration, StoredEvidence, Work, Worktree,
};
use crate::domain::breaker::Symptoms;
use crate::domain::card::NoteKind;
use crate::domain::checks::{Validation, ValidationKind};
use crate::domain::event::{AgentFinished, Event, RunStarted};
use crate::domain::id::Commit;
use crate::domain::run::FeedbackOrigin;
use crate::domain::run::{CallOutcome, ConversationStart, DiffSize, Purpose, Ruling, StepKind};
use crate::domain::task::{Failure, FailureClass};
use crate::domain::text::Text;

impl Work {
    pub(super) fn apply(&mut self, event: &Event, claim: Option<&Claim>) {
        let manual_claim_token =
            claim.filter(|claim| claim.dispatcher.is_none()).map(|claim| claim.token);
        match event {
            // If no work has been built on the base, the next holder starts from a newer base.
            Event::TaskClaimed { .. } if self.branch.is_none() && self.run.is_none() => {
                self.base = None;
            }
            Event::RunStarted(run) => self.start_run(run, claim),
            Event::BaseRecorded { commit } => self.set_base(Some(commit)),
            Event::WorkSubmitted { commit, branch, diff, merged, message, .. } => {
                // An agent's message does not describe what a person has made of its work.
                let kept = self.commit_message.take().filter(|_| self.commit == *commit);
                self.commit_message = kept.or(message.clone());
                (self.commit, self.branch, self.is_branch_removed) =
                    (commit.clone(), branch.clone(), false);
                (self.diff, self.merged) = (*diff, *merged);
                (self.flag, self.ignored, self.report) = (None, None, None);
                self.discard_gate_results();
                self.current =
                    Some(Box::new(Iteration { committed: true, ..Iteration::default() }));
            }
            Event::TaskEdited(edit) if edit.changes_validation() => {
                (self.baseline, self.baseline_again) = (None, None);
                self.discard_gate_results();
            }
            Event::NoteAdded { kind: kind @ (NoteKind::Steer | NoteKind::Comment), message } => {
                self.messages.extend((*kind == NoteKind::Steer).then(|| message.clone()));
                self.mark_comment();
            }
            Event::WorktreeAssigned { path, branch } => {
                (self.branch, self.is_branch_removed) = (Some(branch.clone()), false);
                self.worktrees.push(Worktree {
                    path: path.clone(),
                    manual_claim_token,
                    left_out: None,
                    kept: None,
                });
            }
            Event::IterationStarted { model, messages, .. } => {
                self.current = Some(Box::new(Iteration {
                    heard_messages: messages.unwrap_or_default(),
                    is_resumed: self.conversation_start.is_resumed(),
                    ..Iteration::default()
                }));
                (self.model, self.report, self.conclusion) = (Some(model.clone()), None, None);
            }
            Event::AgentSteered { .. } => {
                self.current.iter_mut().for_each(|current| current.heard_messages += 1);
            }
            Event::WorkCommitted { commit, diff, left_out, ignored, .. } => {
                self.commit_message
                    .take_if(|_| manual_claim_token.is_some() && self.current.is_none());
                (self.flag, self.ignored) = (None, ignored.clone());
                (self.commit, self.diff, self.merged) = (Some(commit.clone()), *diff, false);
                self.current.iter_mut().for_each(|current| current.committed = true);
                self.is_joined = false;
                self.discard_gate_results();
                if let Some(worktree) = self.worktrees.last_mut() {
                    (worktree.left_out, worktree.kept) = (left_out.clone(), None);
                }
            }
            Event::IterationFinished { ruling, symptoms, .. } => {
                self.finish_iteration(ruling, symptoms.clone().unwrap_or_default());
            }
            Event::ClaimExpired { .. } if manual_claim_token.is_none() => self.runner_deaths += 1,
            Event::TaskReleased { .. } => {
                self.conclusion.take_if(|ending| matches!(ending, Conclusion::Unavailable(_)));
            }
            Event::TaskRetried { message, fresh, .. } => self.retry(message.as_ref(), *fresh),
            _ => self.apply_to_branch(event),
        }
    }

    fn start_run(&mut self, run: &RunStarted, claim: Option<&Claim>) {
        if run.purpose != Purpose::Plan {
            self.set_base(run.base.as_ref());
        }
        // An agent cannot resume another agent's conversation.
        if self.run.as_ref().is_none_or(|(_, earlier)| earlier.settings.agent != run.settings.agent)
        {
            self.forget_conversation();
        }
        // The run of an attempt that a person chooses is repeated under no claim.
        self.run = Some((claim.map_or(0, |claim| claim.token), Box::new(run.clone())));
    }

    /// Applies the events that concern branches, merges, flags and other machines.
    fn apply_to_branch(&mut self, event: &Event) {
        match event {
            Event::WorktreeRemoved { path, kept } => {
                self.worktrees.retain(|tree| tree.path != *path);
                self.kept_files.clone_from(kept);
            }
            Event::WorktreeKept { path, reason } => {
                let trees = self.worktrees.iter_mut().filter(|tree| tree.path == *path);
                trees.for_each(|tree| tree.kept = Some(reason.clone()));
            }
            Event::WorkJoined { base, commit, diff, conflicts } => {
                self.set_base(Some(base));
                (self.proof, self.review) = (None, None);
                (self.commit, self.diff, self.is_joined) = (Some(commit.clone()), *diff, true);
                self.conflicts = conflicts
                    .clone()
                    .map(|files| (commit.clone(), files))
                    .or(self.conflicts.take());
            }
            Event::BranchRemoved { .. } => self.is_branch_removed = true,
            Event::WorkStranded { machine } => self.strand(machine),
            Event::WorkSalvaged { machine, .. } => self.forget_stranded(machine),
            Event::CommitFlagged { reason, .. } => {
                self.flag =
                    Some(Box::new(CommitFlag { reason: reason.clone(), state: FlagState::Raised }));
            }
            // A question does not show the flag.
            Event::ReviewRequested { .. } if self.question().is_none() => {
                self.advance_flag(FlagState::Raised, FlagState::Shown);
            }
            Event::TaskResolved { .. } => {
                self.conflicts = None;
                // Only a person can resolve a task that is in review, so this approves the flag.
                self.advance_flag(FlagState::Shown, FlagState::Approved);
            }
            Event::MergeUndone { .. } => {
                (self.merged, self.merged_as, self.is_undone) = (false, None, true);
            }
            Event::MergeRequested { .. } => self.merged = false,
            Event::MergeFinished(result) => {
                (self.merged, self.merged_as) = (true, Some(result.commit.clone()));
            }
            Event::RepairRequested { feedback, .. } => {
                self.send_back(feedback, FeedbackOrigin::Merge);
            }
            Event::PullRoundStarted(round) => {
                self.send_back(&round.feedback, FeedbackOrigin::PullRequest);
            }
            Event::PullCommitTaken { base, commit, diff, .. } => {
                self.take_commit(base, commit, *diff);
            }
            Event::PartsGathered { commit, diff, .. } => {
                (self.commit, self.diff, self.is_gathered) = (commit.clone(), *diff, true);
                (self.is_joined, self.proof, self.review, self.report) = (false, None, None, None);
                let outcome = Some(CallOutcome::Completed);
                self.current =
                    Some(Box::new(Iteration { outcome, committed: true, ..Iteration::default() }));
            }
            _ => self.apply_to_steps(event),
        }
    }

    /// Starts the iterations anew for work that had passed the gate.
    fn send_back(&mut self, feedback: &Text, origin: FeedbackOrigin) {
        let is_gathered = self.is_gathered;
        self.retry(None, false);
        (self.feedback, self.feedback_origin) = (Some(feedback.clone()), origin);
        self.is_gathered = is_gathered;
    }

    /// Starts an iteration that has no agent, on a commit that holds the work and others' commits. The
    /// agent's last report still describes the work.
    fn take_commit(&mut self, base: &Commit, commit: &Commit, diff: DiffSize) {
        let kept = (self.is_gathered, self.report.take(), self.answer.take(), self.gist.take());
        self.retry(None, false);
        self.set_base(Some(base));
        (self.is_gathered, self.report, self.answer, self.gist) = kept;
        (self.commit, self.diff, self.is_joined) = (Some(commit.clone()), diff, false);
        let outcome = Some(CallOutcome::Completed);
        self.current =
            Some(Box::new(Iteration { outcome, committed: true, ..Iteration::default() }));
    }

    /// Notes the commit that a person has commented on. A repair that is still to be read stays in view.
    fn mark_comment(&mut self) {
        if !self.has_unread_repair {
            self.commit_at_comment = self.commit.clone().or(self.base.clone());
        }
    }

    fn advance_flag(&mut self, from: FlagState, to: FlagState) {
        if let Some(flag) = self.flag.as_mut().filter(|flag| flag.state == from) {
            flag.state = to;
        }
    }

    fn apply_to_steps(&mut self, event: &Event) {
        self.track_failed_output(event);
        let evidence = self.current.as_mut().map(|current| &mut current.evidence);
        match (event, evidence) {
            (Event::StepStarted(step), _) => self.steps.push(step.clone()),
            (Event::StepAbandoned { step, .. }, _) => self.steps.retain(|it| it.id != *step),
            (Event::SetupFinished { step, .. }, _) => self.finish_step(step.as_deref()),
            (Event::MergeValidated(validation), _) => {
                self.runner_deaths = 0;
                self.finish_step(validation.step.as_deref());
            }
            (Event::PlannerFinished(planner), _) => {
                self.runner_deaths = 0;
                self.finish_step(planner.step.as_deref());
            }
            (Event::AgentFinished(agent), _) => self.finish_agent(agent),
            (Event::ValidationFinished(validation), evidence) => {
                match evidence {
                    _ if validation.iteration == 0
                        && validation.kind == ValidationKind::Confirmation =>
                    {
                        self.baseline_again = Some(Box::new(validation.result()));
                    }
                    _ if validation.iteration == 0 => {
                        (self.baseline, self.baseline_again) =
                            (Some(Box::new(validation.result())), None);
                    }
                    Some(evidence) => evidence.validations.push((**validation).clone()),
                    None => {}
                }
                self.is_flaky |= self.contradicts_earlier(validation);
                self.runner_deaths = 0;
                self.finish_step(validation.step.as_deref());
            }
            (Event::ProofRecorded(proof), _) => self.proof = Some(proof.clone()),
            (Event::JudgeChanged(changes), Some(evidence)) => {
                evidence.judge = Some((**changes).clone());
            }
            (Event::ReviewerFinished(reviewer), evidence) => {
                if let Some(evidence) = evidence {
                    evidence.capped_reviews.record(reviewer);
                    if !reviewer.outcome.is_cut_short() {
                        evidence.reviews.push((reviewer.outcome, reviewer.answer.clone()));
                    }
                }
                self.review =
                    (reviewer.outcome == CallOutcome::Completed).then(|| reviewer.answer.clone());
                let id = reviewer.step.as_ref();
                self.steps
                    .retain(|step| id.map_or(step.kind != StepKind::Reviewer, |id| step.id != *id));
            }
            _ => {}
        }
    }

    /// Keeps the output of the latest command that failed, until an agent has acted on it.
    fn track_failed_output(&mut self, event: &Event) {
        let output = match event {
            Event::SetupFinished { output, .. } => &**output,
            Event::ValidationFinished(it) | Event::MergeValidated(it)
                if it.iteration > 0 && it.kind.is_shown_to_agent() =>
            {
                &it.output
            }
            Event::AgentFinished(agent) if agent.outcome.counts_as_iteration() => {
                self.failed_output = None;
                return;
            }
            _ => return,
        };
        if !output.ending.is_success() {
            self.failed_output = Some(Box::new(output.clone()));
        }
    }

    /// Returns whether `validation` and an earlier run on the same files had opposite results.
    fn contradicts_earlier(&self, validation: &Validation) -> bool {
        let mut all = self.current.iter().flat_map(|current| &current.evidence.validations);
        let first = all.find(|it| it.kind == ValidationKind::Plain);
        let base = self.baseline.as_ref().map(|base| base.ending);
        let earlier = match validation.kind {
            ValidationKind::Confirmation if validation.iteration == 0 => base,
            ValidationKind::Confirmation => first.map(|first| first.output.ending),
            ValidationKind::Plain if validation.commit.is_some() && !self.has_changes() => base,
            _ => None,
        };
        let now = validation.output.ending;
        earlier.is_some_and(|it| {
            it.ran_to_completion() && now.ran_to_completion() && it.is_failure() != now.is_failure()
        })
    }

    /// Removes the step with this id. Events of earlier releases have no id. Those releases ran
    /// only a reviewer in parallel with another step, so every step but a reviewer is removed.
    fn finish_step(&mut self, id: Option<&str>) {
        self.steps.retain(|step| id.map_or(step.kind == StepKind::Reviewer, |id| step.id != id));
    }

    fn set_base(&mut self, base: Option<&Commit>) {
        if self.base.as_ref() != base {
            (self.base, self.baseline, self.baseline_again) = (base.cloned(), None, None);
        }
    }

    /// Discards the conclusion and the gate's results, after the commit or the validation has
    /// changed.
    fn discard_gate_results(&mut self) {
        (self.conclusion, self.proof, self.review) = (None, None, None);
        self.current.iter_mut().for_each(|current| current.evidence = StoredEvidence::default());
    }

    pub(super) fn forget_conversation(&mut self) {
        (self.conversation, self.conversation_start) = (None, ConversationStart::New);
    }

    fn finish_agent(&mut self, agent: &AgentFinished) {
        self.finish_step(agent.step.as_deref());
        let message = agent.report.as_ref().and_then(|report| report.commit_message.as_ref());
        let current = self.current.get_or_insert_default();
        current.outcome = Some(agent.outcome);
        current.repeats_commit_message = message == self.commit_message.as_ref();
        // The message of a repair would describe the repair, and not the task.
        let is_repair = self.run.as_ref().is_some_and(|(_, run)| run.purpose == Purpose::Repair);
        if let Some(message) = message.filter(|_| !is_repair) {
            self.commit_message = Some(message.clone());
        }
        (self.answer, self.gist) = (Some(agent.answer.clone()), agent.gist.clone());
        self.report.clone_from(&agent.report);
        let earlier_cost = self.cost_of_conversation(agent.conversation.as_deref());
        self.conversation_cost = agent.conversation_micro_usd.unwrap_or(earlier_cost);
        self.conversation.clone_from(&agent.conversation);
        self.conversation_start = match agent.outcome {
            _ if agent.conversation.is_none() => ConversationStart::New,
            CallOutcome::Completed => ConversationStart::Resumed,
            // The conversation itself may be why a call failed, as when it has grown too long.
            outcome if outcome.counts_as_iteration() => ConversationStart::New,
            _ => ConversationStart::Interrupted,
        };
        if agent.outcome.counts_as_iteration() {
            self.runner_deaths = 0;
        }
        self.denied_tools.extend(agent.denied_tools.iter().cloned());
        self.denied_tools.sort();
        self.denied_tools.dedup();
    }

    fn finish_iteration(&mut self, ruling: &Ruling, symptoms: Symptoms) {
        let Iteration { outcome, heard_messages, is_resumed, evidence, .. } =
            *self.current.take().unwrap_or_default();
        // The answer of a call that was stopped only says that it was.
        self.answer.take_if(|_| outcome == Some(CallOutcome::Interrupted));
        if *ruling != Ruling::Void {
            let plain = evidence.validations.iter().find(|it| it.kind == ValidationKind::Plain);
            let failed = plain.filter(|it| it.output.ending.is_failure());
            self.last_failure = failed.map(|it| Box::new(it.result()));
            self.heard_messages = self.heard_messages.max(heard_messages);
            self.iterations += 1;
            (self.feedback, self.judged) = (None, self.commit.clone());
            self.feedback_origin = FeedbackOrigin::Gate;
            // Attempts under a manual claim do not count towards the engine's limit on iterations.
            self.earlier_iterations += u32::from(self.is_manual_run());
        }
        let had_failed = self.failed_iterations.last().is_some_and(|it| {
            matches!(it.failure.class, FailureClass::Test | FailureClass::Timeout)
        });
        self.is_flaky |= had_failed && symptoms.unchanged && matches!(ruling, Ruling::Pass { .. });
        self.conclusion = match ruling.clone() {
            Ruling::Pass { verdict } => Some(Conclusion::Done(verdict)),
            Ruling::NeedsPerson { reason } => Some(Conclusion::Review(reason)),
            Ruling::Retry { class, reason, feedback } => {
                if class.has_one_retry() {
                    self.warnings.push(class);
                }
                let failure = Failure::new(class, reason);
                // A request for tests is no failure, so it can neither trip the breaker nor fail the task.
                if class == FailureClass::Untested {
                    self.failed_iterations.clear();
                } else if !self.is_manual_run() {
                    self.add_failure(FailedIteration { failure: failure.clone(), symptoms });
                }
                self.feedback = Some(feedback);
                let is_final = outcome == Some(CallOutcome::Rejected) && !is_resumed;
                is_final.then_some(Conclusion::Failed(failure))
            }
            // A message that came too late for the call may well be the answer, so the agent gets it
            // before anyone is asked.
            Ruling::Void if let Some(question) = self.question().cloned() => {
                self.heard_messages = self.heard_messages.max(heard_messages);
                (self.heard_messages >= self.messages.len()).then_some(Conclusion::Asked(question))
            }
            Ruling::Void => {
                let reason =
                    self.answer.clone().filter(|_| outcome == Some(CallOutcome::Unavailable));
                reason.map(Conclusion::Unavailable)
            }
        };
    }

    /// Records a failed iteration. Every second like failure in a row ends the conversation.
    fn add_failure(&mut self, failed: FailedIteration) {
        let earlier = self.failed_iterations.iter().rev().take_while(|it| it.is_like(&failed));
        if earlier.count() % 2 == 1 {
            self.conversation_start = ConversationStart::Restarted;
        }
        self.failed_iterations.push(failed);
    }

    /// Resets the work for a retry. A `fresh` retry also forgets the base and the commit.
    pub(super) fn retry(&mut self, message: Option<&Text>, fresh: bool) {
        let old = mem::take(self);
        // An uncommitted iteration survives both kinds of retry, so that its work is saved first.
        let unsaved = old.current.filter(|current| !current.committed);
        let has_news = message.is_some() || old.heard_messages < old.messages.len();
        *self = Self {
            branch: old.branch,
            is_branch_removed: old.is_branch_removed,
            worktrees: old.worktrees,
            steps: old.steps,
            current: unsaved,
            iterations: old.iterations,
            earlier_iterations: old.iterations,
            messages: old.messages.into_iter().chain(message.cloned()).collect(),
            run: old.run,
            machine_state: old.machine_state,
            model: old.model,
            commit_at_comment: message.and(old.commit.clone()).or(old.commit_at_comment),
            kept_files: old.kept_files.filter(|_| !fresh),
            ..Self::default()
        };
        let has_begun = self.current.is_some() || !self.worktrees.is_empty();
        if !fresh && (old.commit.is_some() || old.iterations > 0 || has_begun) {
            (self.base, self.commit, self.diff) = (old.base, old.commit, old.diff);
            (self.is_joined, self.conflicts) = (old.is_joined, old.conflicts);
            // A message needs an agent. If the parts were gathered again and passed, no agent would
            // be called.
            self.is_gathered = old.is_gathered && message.is_some();
            (self.baseline, self.feedback, self.judged) = (old.baseline, old.feedback, old.judged);
            (self.base_merged_as, self.baseline_again) = (old.base_merged_as, old.baseline_again);
            (self.is_undone, self.failed_output) = (old.is_undone, old.failed_output);
            (self.conversation, self.conversation_start) =
                (old.conversation, old.conversation_start);
            (self.heard_messages, self.commit_message) = (old.heard_messages, old.commit_message);
            (self.feedback_origin, self.conversation_cost) =
                (old.feedback_origin, old.conversation_cost);
            self.commit_at_send_back = self.commit.clone().filter(|_| has_news);
            self.flag =
                old.flag.map(|flag| Box::new(CommitFlag { state: FlagState::Raised, ..*flag }));
            // Merged work must not be merged again, so it becomes the base of the follow-up.
            if old.merged && old.merged_as.is_some() {
                (self.base_merged_as, self.commit_message) = (old.merged_as, None);
                (self.base, self.baseline, self.diff) =
                    (self.commit.clone(), None, DiffSize::default());
                (self.baseline_again, self.flag, self.is_undone) = (None, None, false);
            }
        }
    }
}
