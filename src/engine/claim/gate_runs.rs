//! This module runs the gate on a claimed task's work.

use std::path::PathBuf;
use std::rc::Rc;

use super::gate_inputs;
use super::session::ClaimSession;
use crate::domain::agent_report::WorkOutcome;
use crate::domain::error::Result;
use crate::domain::run::Ruling;
use crate::domain::sandbox::SandboxName;
use crate::engine::machine::{dispatchers, recovery};
use crate::gate::checks::review::Reviewer;
use crate::gate::input::GateInput;
use crate::gate::run::GateRun;
use crate::gate::sandbox_runner::{SandboxRunner, ThreadRecorder};
use crate::gate::{self, GateResult};
use crate::git::Repo;
use crate::git::tree;
use crate::languages::roles;
use crate::projections::task::Task;
use crate::prompt::{self, review};
use crate::sandbox::ports::PortNote;

impl ClaimSession {
    /// Runs the gate on the task's latest commit, or on its folder if the task runs in place.
    pub fn run_gate(&mut self, task: &Task) -> Result<Ruling> {
        let input = gate_inputs::gate_input(&mut self.writer.workspace, task)?;
        if input.needs_reviewer() && input.outcome == WorkOutcome::Done {
            let second_writer = self.writer.clone_for_thread();
            let result = self.with_reviewer(task, &input, |session, reviewer| {
                session.with_gate(&input, |gate| reviewer.decide_concurrently(gate, second_writer))
            });
            return result.map(Into::into);
        }
        let (result, input) =
            self.with_gate(&input, |gate| Ok((gate::decide(gate)?, gate.input.clone())))?;
        if !matches!(result, GateResult::Passed(_)) || !is_reviewed_by_default(task)? {
            return Ok(result.into());
        }
        let finding = self.with_reviewer(task, &input, |session, reviewer| {
            reviewer.check(&mut session.writer, &input)
        })?;
        Ok(result.and(finding).into())
    }

    /// Calls `use_reviewer` with a reviewer that is told what `input` knows about the work.
    fn with_reviewer<T>(
        &mut self,
        task: &Task,
        input: &GateInput,
        use_reviewer: impl FnOnce(&mut Self, &Reviewer) -> Result<T>,
    ) -> Result<T> {
        let criteria = gate_inputs::criteria(&mut self.writer.workspace, task)?;
        // A review that was stopped at its spending cap continues in the same conversation.
        let is_resumed = input.evidence.capped_reviews.conversation.is_some();
        let prompt = self.review_prompt(task, &criteria, input)?;
        let reviewer = Reviewer {
            config: &self.config.clone()?,
            sandbox: &*self.sandbox(&input.settings)?,
            worktrees: &self.checkouts_folder(input)?,
            prompt: prompt::with_resume_note(&prompt, is_resumed),
            assertions: criteria.assertions,
        };
        use_reviewer(self, &reviewer)
    }

    /// Calls `use_gate` with a gate whose runs are logged under this claim.
    pub fn with_gate<T>(
        &mut self,
        input: &GateInput,
        use_gate: impl FnOnce(&mut GateRun) -> Result<T>,
    ) -> Result<T> {
        let (worktrees, sandbox) =
            (&self.checkouts_folder(input)?, &*self.sandbox(&input.settings)?);
        let free_slots = self.free_slots(input)?;
        let input = &GateInput { reuses_results: true, free_slots, ..input.clone() };
        let new_recorder = |_| -> ThreadRecorder {
            let new_writer = self.writer.clone_for_thread();
            Box::new(|| Box::new(new_writer()))
        };
        let thread_recorders = (0..free_slots).map(new_recorder).collect();
        let mut runner = SandboxRunner::new(&mut self.writer, sandbox, worktrees, input);
        runner.thread_recorders = thread_recorders;
        runner.with_gate(use_gate)
    }

    /// Returns the number of this machine's slots that no task is using. A project whose tests need a
    /// fixed port gains nothing from them, and a virtual machine runs one command at a time.
    fn free_slots(&mut self, input: &GateInput) -> Result<usize> {
        let workspace = &mut self.writer.workspace;
        let is_serial = PortNote::Fixed.holds(workspace, input.project_root())
            || input.settings.sandbox.as_ref().is_some_and(|it| it.name == SandboxName::Proxmox);
        let configured = self.config.as_ref().ok().and_then(|config| config.engine.concurrency);
        let slots = dispatchers::local_slots(workspace).or(configured.map(|it| it.0 as usize));
        let running: Vec<_> = workspace.read(|state| Ok(state.running().collect()))?;
        let is_other = |task: &&Rc<Task>| {
            task.id != self.writer.id && recovery::is_on_this_machine(&self.writer.workspace, task)
        };
        let others = running.iter().filter(is_other).count();
        Ok(slots.filter(|_| !is_serial).unwrap_or_default().saturating_sub(others + 1))
    }

    /// Returns the folder for the gate's checkouts. Work in place needs no checkout, so it gets
    /// an empty path, and no folder is created.
    fn checkouts_folder(&mut self, input: &GateInput) -> Result<PathBuf> {
        if input.commit().is_some() { self.worktrees_dir() } else { Ok(PathBuf::new()) }
    }

    fn review_prompt(
        &self,
        task: &Task,
        criteria: &gate_inputs::ReviewCriteria,
        input: &GateInput,
    ) -> Result<String> {
        let (store, work) = (&self.writer.workspace.store, &task.work);
        let commits = work.base.as_ref().zip(work.commit.as_ref());
        let patch =
            commits.map(|(base, commit)| Repo::of(task.project()?)?.readable_patch(base, commit));
        Ok(review::compile(&review::ReviewPromptInput {
            title: &store.text(&task.spec.title)?,
            task: &criteria.task,
            acceptance: criteria.acceptance.as_deref(),
            assertions: &criteria.assertions,
            messages: &[store.load(&task.questions)?, store.load(&work.messages)?].concat(),
            patch: patch.transpose()?.as_deref(),
            has_passed: !input.needs_reviewer(),
            proof: input.evidence.proof.as_ref(),
            answer_schema: &gate::checks::review::schema(!criteria.assertions.is_empty()),
        }))
    }
}

/// Returns true if work that has passed the other checks is reviewed though no setting asks for that.
/// A change to documents alone is not, and a plan has reviews of its own.
fn is_reviewed_by_default(task: &Task) -> Result<bool> {
    let is_in_plan = task.spec.level.is_some() || task.is_built_from_parts();
    let commits = task.work.base.as_ref().zip(task.work.commit.as_ref());
    let Some((base, commit)) = commits.filter(|_| task.work.has_reviewer() && !is_in_plan) else {
        return Ok(false);
    };
    let changes = tree::changes(&Repo::of(task.project()?)?, base, commit)?;
    Ok(changes.iter().any(|change| !roles::is_document(&change.path)))
}
