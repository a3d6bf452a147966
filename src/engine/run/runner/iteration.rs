//! This module starts an iteration: it prepares the work directory and the prompt, and calls the agent.

use std::thread;
use std::time::Duration;

use super::{Runner, is_new_project};
use crate::agent_call::{self, AgentCall};
use crate::domain::agent_report::AgentReport;
use crate::domain::error::{Error, ErrorKind, OrLog, Result};
use crate::domain::event::RunStarted;
use crate::domain::run::Purpose;
use crate::engine::branch::worktrees;
use crate::engine::run::prompt_files::PromptFiles;
use crate::engine::run::prompt_inputs::PromptInputs;
use crate::gate::{feedback, lock};
use crate::os::clock::Stopwatch;
use crate::projections::task::Task;
use crate::projections::work::Conclusion;
use crate::rules::settings;
use crate::sandbox::{WorkDir, step};
use crate::workspace::recorder::Recorder;

impl Runner {
    pub(super) fn iterate(&mut self, task: &Task, cooldown_ms: u64) -> Result<()> {
        let mut stopwatch = Stopwatch::start();
        while let Some(left) = Duration::from_millis(cooldown_ms)
            .checked_sub(stopwatch.elapsed())
            .filter(|left| !left.is_zero())
        {
            thread::sleep(left.min(step::POLL_INTERVAL));
            if self.session.writer.must_stop() {
                return Ok(());
            }
        }
        if self.hand_over_if_needed(task)? {
            return Ok(());
        }
        let (run, work) = (task.run()?, &task.work);
        let sandbox = self.session.sandbox(&run.settings)?;
        let (work_dir, failed_setup) = self.prepared_work_dir(task, run)?;
        // Read the task again, because creating a worktree may have logged conflicts.
        let task = &*self.session.writer.task()?;
        let (config, settings) =
            (self.session.config.as_ref().map_err(Clone::clone)?, &run.settings);
        let step = &self.session.writer.new_step()?;
        let files = PromptFiles::of(&self.session.writer.workspace, task, step, &work_dir)?;
        let inputs = PromptInputs {
            task,
            settings,
            config,
            work_dir: &work_dir,
            failed_setup: failed_setup.as_deref(),
            files: &files,
        };
        let (prompt, skills) = match inputs.compile(&mut self.session.writer.workspace) {
            // An invalid directive would fail every task in the queue, so the task is requeued
            // instead.
            Err(error) if error.kind == ErrorKind::Invalid => {
                return self.conclude(Conclusion::Unavailable(error.to_string().into()));
            }
            compiled => compiled?,
        };
        let writer = &mut self.session.writer;
        let disallowed_tools = writer.optional_text(task.spec.options.disallowed_tools.as_ref())?;
        // The answer to a task without a validation, such as research, is itself the result.
        let schema = task.spec.options.validate.as_ref().map(|_| AgentReport::schema());
        let call = AgentCall {
            step,
            role: Purpose::Build,
            iteration: work.iteration(),
            prompt: &prompt.text,
            parts: serde_json::to_string(&prompt.parts).ok(),
            files: &files.into_contents(),
            skills: &skills,
            messages: work.messages.len(),
            work_dir: &work_dir,
            settings: &run.settings,
            model: settings::model_after(&run.settings, work.failed_iterations.len()),
            disallowed_tools: disallowed_tools.as_deref(),
            resume: work.conversation_to_resume(),
            answer_schema: schema.as_deref(),
        };
        if writer.must_stop() {
            return Ok(());
        }
        let _lock = lock::for_agent(writer, work_dir.project_root())?;
        agent_call::call(writer, &sandbox, config, &call).map(drop)
    }

    /// Returns the agent's work directory after running the set-up in it. If the set-up failed in a
    /// way that the agent may be able to fix, also returns the feedback on that failure.
    fn prepared_work_dir(
        &mut self,
        task: &Task,
        run: &RunStarted,
    ) -> Result<(WorkDir, Option<String>)> {
        let work_dir = match (self.work_dir.clone(), &run.folder) {
            (Some(work_dir), Some(_)) => return Ok((work_dir, None)),
            (Some(work_dir), None) if work_dir.is_registered() => work_dir,
            (Some(_), None) => {
                self.session.clean_up_worktrees()?;
                let task = &*self.session.writer.task()?;
                self.session.new_worktree(task, &run.settings)?
            }
            (None, Some(folder)) => WorkDir::in_place(folder.clone()),
            (None, None) => self.session.new_worktree(task, &run.settings)?,
        };
        if run.settings.sandbox.is_some() && run.folder.is_none() {
            let kept = worktrees::conversations_folder(&self.session.worktrees_dir()?, task);
            work_dir.restore_conversations(&kept).or_log("restore the agent's conversations");
        }
        self.work_dir = Some(work_dir.clone());
        let Some(failed) = self.session.set_up(task, &work_dir, &run.settings)? else {
            return Ok((work_dir, None));
        };
        let is_untouched = task.work.iterations == 0 && task.work.commit.is_none();
        if let Some(outage) = failed.outage().filter(|_| is_untouched) {
            return Err(outage);
        }
        if is_untouched && task.spec.options.baseline != Some(false) && !is_new_project(task)? {
            let reason = feedback::reason("set-up", &failed.command, &failed.output);
            return Err(Error::failed(reason).hint("`setup:` sets another command"));
        }
        Ok((work_dir, Some(feedback::feedback("set-up", &failed.command, &failed.output))))
    }
}
