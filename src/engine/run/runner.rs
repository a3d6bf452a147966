//! This module is the main loop of a runner: it asks the rules for the next step, does that step,
//! and logs the result.

use std::path::{Path, PathBuf};
use std::time::Duration;
use std::{fs, thread};

use super::prompt_files::PromptFiles;
use super::prompt_inputs::PromptInputs;
use super::{attempts, planner, symptoms};
use crate::agent::{self, Account};
use crate::agent_call::{self, AgentCall};
use crate::domain::agent_report::AgentReport;
use crate::domain::error::{Error, ErrorKind, IoContext, OrLog, Result};
use crate::domain::event::{Event, RunStarted};
use crate::domain::id::Commit;
use crate::domain::plan::Level;
use crate::domain::run::{CallOutcome, Purpose, Ruling, Settings};
use crate::domain::task::{Failure, FailureClass, Mode, Project, Spec, Verdict};
use crate::engine::branch::{base_commit, project_settings, remote_sync, worktrees};
use crate::engine::claim::session::ClaimSession;
use crate::engine::claim::{gate_inputs, stranded_work};
use crate::engine::machine::outages;
use crate::engine::manual::manual_claim;
use crate::engine::merge::attempt;
use crate::formats::failure;
use crate::gate::checks::validation;
use crate::gate::input::GateInput;
use crate::gate::{feedback, lock};
use crate::git::Repo;
use crate::os::awake::SleepInhibitor;
use crate::os::clock::Stopwatch;
use crate::os::volume;
use crate::projections::task::Task;
use crate::projections::work::Conclusion;
use crate::rules::agents::{self, Agent};
use crate::rules::next::{Next, next, purpose};
use crate::rules::policy::{Outage, OutageCause};
use crate::rules::{approvals, autopilot, merges, sandboxes, settings};
use crate::sandbox::{WorkDir, environment, step};
use crate::workspace::claim_writer::ClaimWriter;
use crate::workspace::recorder::Recorder;
use crate::workspace::{self, diagnostics};

struct Runner {
    session: ClaimSession,
    engine_mode: Option<Mode>,
    /// The agent's work directory under this claim, once it has been prepared.
    work_dir: Option<WorkDir>,
    /// True once this machine has been brought up to date for the task.
    is_synced: bool,
}

/// Works on the task until the claim has ended. After an error the claim is still held, and a
/// dispatcher later releases it.
pub fn run(writer: ClaimWriter, engine_mode: Option<Mode>) -> Result<()> {
    let _awake = SleepInhibitor::hold();
    let _renewal = writer.workspace.store.server().map(|_| writer.renewal());
    let mut runner = Runner {
        session: ClaimSession::new(writer.for_runner(true)),
        engine_mode,
        work_dir: None,
        is_synced: false,
    };
    loop {
        let Err(error) = runner.advance() else { continue };
        // A run that ends as it should also finds that its claim has ended.
        if error.kind != ErrorKind::Fenced {
            tracing::warn!(kind = ?error.kind, "the step failed: {error}");
        }
        let ended = match error.kind {
            ErrorKind::Interrupted | ErrorKind::Busy => continue,
            ErrorKind::Unreachable => {
                thread::sleep(step::POLL_INTERVAL);
                continue;
            }
            ErrorKind::Fenced => return Ok(()),
            ErrorKind::Deferred => runner.conclude(Conclusion::Waiting(error.message.into())),
            ErrorKind::Failed | ErrorKind::DiskFull | ErrorKind::Temporary
                if runner.must_wait_for_disk_space() =>
            {
                continue;
            }
            kind if kind.is_store_error() && kind != ErrorKind::DiskFull => return Err(error),
            _ => runner.wait_or_fail(&error),
        };
        return ended
            .or_else(|error| if error.kind == ErrorKind::Fenced { Ok(()) } else { Err(error) });
    }
}

impl Runner {
    /// Returns true if a disk is full and the run has not been asked to stop. A failure on a full
    /// disk says nothing about the task.
    fn must_wait_for_disk_space(&mut self) -> bool {
        let worktrees =
            self.session.config.as_ref().ok().and_then(|it| workspace::worktrees_root(it).ok());
        let is_full = volume::is_full(&self.session.writer.workspace.dir)
            || worktrees.is_some_and(|it| volume::is_full(&it));
        is_full && !self.session.writer.must_stop()
    }

    fn advance(&mut self) -> Result<()> {
        while self.must_wait_for_disk_space() {
            thread::sleep(step::POLL_INTERVAL);
        }
        let task = &*self.session.writer.task()?;
        if task.is_lease_expiring(workspace::now()) {
            return Err(Error::new(ErrorKind::Unreachable, "its lease cannot be renewed"));
        }
        let next = next(task, self.session.writer.token);
        tracing::info!(claim = self.session.writer.token, "next: {}", <&str>::from(&next));
        let needs_project = !matches!(next, Next::Recover(_) | Next::Void | Next::Conclude(_));
        if needs_project && task.spec.project.as_ref().and_then(outages::probe).is_some() {
            return Err(Error::temporary("its project could not be used for a moment"));
        }
        if !self.is_synced && needs_project {
            stranded_work::sync(&mut self.session, task)?;
            self.is_synced = true;
        }
        match next {
            Next::Recover(step) => self.session.recover(task, &step),
            Next::Commit => self.session.commit(task),
            Next::Void => self.finish_iteration(task, Ruling::Void),
            Next::Begin => self.begin(task),
            Next::Baseline => self.baseline(task),
            Next::Gate(outcome) => self.gate(task, outcome),
            Next::Iterate { cooldown_ms } => self.iterate(task, cooldown_ms),
            Next::Attempts if attempts::can_start(&mut self.session.writer.workspace, task)? => {
                let conclusion = attempts::advance(&mut self.session, task, self.engine_mode)?;
                conclusion.map_or(Ok(()), |conclusion| self.conclude(conclusion))
            }
            Next::Attempts => self.iterate(task, 0),
            Next::Merge => attempt::advance(&mut self.session, task),
            Next::Plan => self.plan(task),
            Next::Digest(outcome, answer) => {
                planner::record_answer(&mut self.session.writer, outcome, &answer)
            }
            Next::Gather => gate_inputs::start_iteration(&mut self.session.writer, task),
            Next::Conclude(conclusion) => self.conclude(conclusion),
        }
    }

    fn begin(&mut self, task: &Task) -> Result<()> {
        // The task may have been claimed only to save a dead runner's work, or to make the plan
        // that it has since got.
        if self
            .session
            .writer
            .workspace
            .read(|state| Ok(autopilot::obstacle(state, task).is_some()))?
        {
            return self.conclude(Conclusion::Stopped);
        }
        let mut spec = task.spec.clone();
        self.session.writer.workspace.store.inline_blobs(spec.texts_mut())?;
        let config = self
            .session
            .config
            .as_ref()
            .ok()
            .filter(|_| task.approval.is_none() && !task.is_attempt());
        // An approval rule may have been added since the task was created.
        if let Some(request) =
            config.and_then(|config| approvals::needed_in_mode(self.engine_mode, &spec, config))
        {
            return self
                .session
                .writer
                .record([approvals::request_event(&request, workspace::now())]);
        }
        let (settings, account) = match self.settings(task, spec) {
            Ok(resolved) => resolved,
            Err(error) if error.kind.is_store_error() => return Err(error),
            Err(error) => return self.conclude(Conclusion::Unavailable(error.to_string().into())),
        };
        manual_claim::stop_lost_command(&mut self.session.writer.workspace, task)?;
        self.session.save_and_clean_up_worktrees()?;
        let task = &*self.session.writer.task()?;
        let (base, folder) = self.base_or_folder(task)?;
        let config = self.session.config.as_ref().map_err(Clone::clone)?;
        let settings = project_settings::for_run(config, task, base.as_ref(), settings)?;
        self.session.load_secrets(task, &settings.copy)?;
        base.iter().try_for_each(|base| {
            remote_sync::push_base(&self.session.writer.workspace, task, base)
        })?;
        let subscription = account.as_ref().is_some_and(|account| account.is_subscription);
        let account = account.map(|account| account.name);
        let run =
            RunStarted { purpose: purpose(task), base, folder, account, subscription, settings };
        self.session.writer.record([Event::RunStarted(Box::new(run))])
    }

    /// Returns either the commit that the work starts from, or the folder in which it is done in
    /// place.
    fn base_or_folder(&mut self, task: &Task) -> Result<(Option<Commit>, Option<PathBuf>)> {
        let workspace = &mut self.session.writer.workspace;
        match (&task.spec.project, &task.spec.base) {
            (Some(project), Some(_)) => {
                // Agreeing on a plan may take days, so planning does not fix the task's base.
                let find = if purpose(task) == Purpose::Plan {
                    base_commit::current_start
                } else {
                    base_commit::choose
                };
                Ok((Some(find(workspace, &Repo::of(project)?, task)?), None))
            }
            (Some(project), None) => {
                let folder = project.folder();
                folder
                    .read_dir()
                    .cannot("open the project", &folder)
                    .map(|_| (None, Some(folder.clone())))
            }
            (None, _) => {
                let goal = workspace.read(|state| Ok(state.goal(task)))?;
                let inner = Path::new("_folders").join(goal.as_deref().unwrap_or(task).id.as_str());
                let earlier = workspace.earlier_worktrees_dir()?.join(&inner);
                let folder = self.session.worktrees_dir()?.join(inner);
                if earlier.exists() && !folder.exists() {
                    workspace::create_dir(&folder)?;
                    fs::rename(&earlier, &folder).cannot("move", &earlier)?;
                }
                workspace::create_dir(&folder).map(|()| (None, Some(folder)))
            }
        }
    }

    fn settings(&mut self, task: &Task, mut spec: Spec) -> Result<(Settings, Option<Account>)> {
        let config = self.session.config.clone()?;
        if let Some(agent) = self.available_agent(task)? {
            spec.options = agents::options_for(&agent, &spec.options, &config);
        }
        let mut settings = settings::resolve(&spec, self.engine_mode, &config)?;
        settings.sandbox = self.session.writer.workspace.read(|state| {
            let attempted = state.attempted(task);
            Ok(sandboxes::of_run(
                state,
                attempted.as_deref().unwrap_or(task),
                settings.mode,
                &config,
            ))
        })?;
        if purpose(task) == Purpose::Repair {
            let used = task.work.iterations - task.work.earlier_iterations;
            settings.max_iterations = used + merges::repairs_left(task, &config);
        }
        let folder = task.spec.project.as_ref().map(Project::folder);
        let account = agent::adapter(&settings.protocol()).account(&config, folder.as_deref());
        agent_call::check_usable(&settings).map(|()| (settings, account))
    }

    /// Returns the agent to use, or `None` if the task's agent and its fallback are both
    /// rate-limited.
    fn available_agent(&mut self, task: &Task) -> Result<Option<Agent>> {
        let (options, config) =
            (&task.spec.options, self.session.config.as_ref().map_err(Clone::clone)?);
        let own = Agent::of(options, config)?;
        let now = workspace::now();
        self.session.writer.workspace.read(|state| {
            Ok(agents::available_agent(state, options, own.clone(), config, now).ok())
        })
    }

    /// Reloads the config and the secrets. If a different agent should now take over, ends the run
    /// and returns true.
    fn hand_over_if_needed(&mut self, task: &Task) -> Result<bool> {
        // A budget may have been lowered since the run began.
        self.session.config =
            self.session.writer.workspace.config().or_else(|_| self.session.config.clone());
        self.session.writer.secrets.add(environment::secrets(&self.session.writer.workspace.dir));
        diagnostics::mask(&self.session.writer.secrets);
        let in_use = Agent::in_use(&task.run()?.settings).key();
        let Some(other) = self.available_agent(task)?.filter(|it| it.key() != in_use) else {
            return Ok(false);
        };
        self.conclude(Conclusion::Waiting(format!("{} takes over", other.name).into()))
            .map(|()| true)
    }

    fn plan(&mut self, task: &Task) -> Result<()> {
        if self.hand_over_if_needed(task)? {
            Ok(())
        } else {
            planner::call(&mut self.session, task)
        }
    }

    fn baseline(&mut self, task: &Task) -> Result<()> {
        let is_new = is_new_project(task)?;
        let input = GateInput::of_task(&self.session.writer.workspace.store, task)?;
        let (result, failure) =
            self.session.with_gate(&input, |gate| validation::baseline(gate, is_new))?;
        let failure = failure.filter(|_| result.is_setup_failure);
        failure.map_or(Ok(()), |failure| self.conclude(Conclusion::Failed(failure)))
    }

    fn iterate(&mut self, task: &Task, cooldown_ms: u64) -> Result<()> {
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

    /// Runs the gate and ends the iteration. An agent that failed may have finished the work first,
    /// but that counts only if the work can be proven.
    fn gate(&mut self, task: &Task, outcome: CallOutcome) -> Result<()> {
        let work = &task.work;
        // Work that was only asked for more tests had been finished before this call.
        let was_finished = work.warnings.last() == Some(&FailureClass::Untested)
            && work.failed_iterations.is_empty();
        let outcome = if was_finished { CallOutcome::Completed } else { outcome };
        let is_provable = work.base_failed() && (work.has_changes() || work.base.is_none());
        let ruling = if outcome == CallOutcome::Completed || is_provable {
            Some(self.session.run_gate(task)?)
        } else {
            None
        };
        let gate_feedback = match ruling {
            Some(Ruling::Retry { feedback, .. }) if outcome != CallOutcome::Completed => {
                Some(feedback)
            }
            // Work in place is never `proven`, so there a base that failed is evidence enough.
            Some(Ruling::Pass { verdict })
                if outcome != CallOutcome::Completed
                    && verdict != Verdict::Proven
                    && work.base.is_some() =>
            {
                None
            }
            Some(ruling) => return self.finish_iteration(task, ruling),
            None => None,
        };
        let answer = self.session.writer.optional_text(work.answer.as_ref())?.unwrap_or_default();
        let gate_feedback =
            self.session.writer.optional_text(gate_feedback.as_ref())?.unwrap_or_default();
        let class = if outcome == CallOutcome::TimedOut {
            FailureClass::Timeout
        } else {
            FailureClass::Agent
        };
        let reason = format!("the agent failed: {answer}").into();
        let feedback = format!("The agent failed: {answer}\n\n{gate_feedback}").into();
        self.finish_iteration(task, Ruling::Retry { class, reason, feedback })
    }

    fn finish_iteration(&mut self, task: &Task, mut ruling: Ruling) -> Result<()> {
        let needs_symptoms = match ruling {
            _ if task.has_level(Level::Slice) => false,
            Ruling::Retry { .. } => true,
            Ruling::Pass { .. } => !task.work.failed_iterations.is_empty(),
            _ => false,
        };
        // Read the task again, because the gate has logged events since.
        let (judged, store) = (self.session.writer.task()?, &self.session.writer.workspace.store);
        let symptoms = needs_symptoms.then(|| symptoms::of(store, &judged)).transpose()?;
        if let (Ruling::Retry { feedback, .. }, Some(symptoms)) = (&mut ruling, &symptoms) {
            *feedback = (store.text(feedback)? + symptoms::advice(symptoms)).into();
        }
        let iteration = task.work.iteration();
        let mut events = gate_inputs::judgements(&mut self.session.writer.workspace, &judged)?;
        events.push(Event::IterationFinished { iteration, ruling, symptoms });
        self.session.writer.record(events)
    }

    /// Requeues the task to wait if the error's cause is outside the task, and fails it otherwise.
    fn wait_or_fail(&mut self, error: &Error) -> Result<()> {
        let task = self.session.writer.task()?;
        let (writer, project) = (&mut self.session.writer, task.spec.project.as_ref());
        let is_sandboxed =
            task.work.run.as_ref().is_some_and(|(_, run)| run.settings.sandbox.is_some());
        let words = writer.secrets.masked(&error.message);
        let own = match error.kind {
            ErrorKind::Temporary | ErrorKind::DiskFull => Some(OutageCause::Other(words)),
            _ => (is_sandboxed && failure::is_server_unreachable(&words))
                .then_some(OutageCause::Sandbox(words)),
        };
        let own =
            own.map(|it| Outage { task: Some(task.id.clone()), ..Outage::of_project(project, it) });
        let of_project = project.and_then(outages::probe).map(|it| Outage::of_project(project, it));
        let Some(outage) = of_project.or(own) else {
            let failure = Failure::new(FailureClass::Infra, error.to_string());
            return self.conclude(Conclusion::Failed(failure));
        };
        let obstacle = outages::record(&writer.workspace, outage).obstacle();
        self.conclude(Conclusion::Waiting(format!("it {obstacle}").into()))
    }

    fn conclude(&mut self, conclusion: Conclusion) -> Result<()> {
        self.session.close_sandbox();
        attempts::settle(&mut self.session.writer, self.engine_mode)?;
        let task = self.session.writer.task()?;
        // Without the repository, there is no way to tell which of a worktree's files are saved.
        if task.spec.project.as_ref().and_then(outages::probe) != Some(OutageCause::Missing) {
            self.session.clean_up_worktrees()?;
        }
        if task.spec.base.is_some() {
            self.session.trim_caches().or_log("free the oldest caches");
        }
        if self.is_synced {
            // If this fails, the work is still at the claim's own ref.
            remote_sync::publish(&mut self.session.writer.workspace, &task)
                .or_log("push the task's branch");
        }
        self.session.writer.conclude(conclusion)
    }
}

fn is_new_project(task: &Task) -> Result<bool> {
    let run = task.run()?;
    worktrees::is_new_project(task, run.base.as_ref(), run.folder.as_deref())
}
