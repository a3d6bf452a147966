//! This module manages a task's worktrees, sandbox and steps for the holder of a claim.

use std::path::PathBuf;
use std::rc::Rc;

use crate::agent_call::{self, StartedCall};
use crate::domain::config::Config;
use crate::domain::error::{OrLog, Result};
use crate::domain::event::Event;
use crate::domain::id::Commit;
use crate::domain::run::{Settings, Step, StepKind};
use crate::engine::branch::task_secrets::copied_secrets;
use crate::engine::branch::{remote_sync, worktrees};
use crate::engine::cleanup::caches;
use crate::git::Repo;
use crate::projections::task::Task;
use crate::sandbox::seed::{self, Seed};
use crate::sandbox::setup::{self, SetupFailure};
use crate::sandbox::step::{self, StepFiles};
use crate::sandbox::{self, Sandbox, WorkDir, environment, uncommitted};
use crate::workspace::claim_writer::ClaimWriter;
use crate::workspace::recorder::Recorder;
use crate::workspace::{diagnostics, locate};

/// A `ClaimSession` holds the state that the holder of a claim needs in order to work on the task.
pub struct ClaimSession {
    pub writer: ClaimWriter,
    /// The sandbox that the latest step ran in.
    sandbox: Option<Rc<Sandbox>>,
    /// The config, or the error in it. An invalid config prevents a new run, but work can still be
    /// saved.
    pub config: Result<Config>,
}

impl ClaimSession {
    pub fn new(mut writer: ClaimWriter) -> Self {
        let config = writer.workspace.config();
        writer.secrets.add(environment::secrets(&writer.workspace.dir));
        diagnostics::mask(&writer.secrets);
        Self { writer, sandbox: None, config }
    }

    /// Returns the sandbox that `settings` ask for, and reuses the current one if it matches.
    pub fn sandbox(&mut self, settings: &Settings) -> Result<Rc<Sandbox>> {
        let wanted = settings.sandbox.as_deref();
        if let Some(sandbox) = self.sandbox.as_ref().filter(|it| it.settings() == wanted) {
            return Ok(sandbox.clone());
        }
        let config = self.config.as_ref().map_err(Clone::clone)?;
        let sandbox = Sandbox::new(&self.writer.workspace, config, wanted, &self.writer.label())?;
        Ok(self.sandbox.insert(sandbox.into()).clone())
    }

    /// Shuts the sandbox down. Call this before the claim ends, so that a process that waits for
    /// the end of the claim finds nothing still running in the sandbox.
    pub fn close_sandbox(&mut self) {
        self.sandbox = None;
    }

    /// Creates a worktree on the task's branch. No earlier claim has used its path, so no process
    /// left by an earlier holder can be running in it.
    pub fn new_worktree(&mut self, task: &Task, settings: &Settings) -> Result<WorkDir> {
        let sandbox = self.sandbox(settings)?;
        let (project, branch) = (task.project()?, task.id.branch());
        let start = task.work.commit.as_ref().map_or_else(|| task.base_commit(), Ok)?;
        let (repo, store) = (Repo::of(project)?, self.writer.workspace.store_id()?);
        repo.check_not_checked_out(&branch, &[])?;
        remote_sync::align_branch(&repo, &store, task, start)?;
        let tip =
            repo.ensure_owned_branch(&branch, &worktrees::ownership_ref(&store, task), start)?;
        let tip = self.merge_pending(&repo, task, tip)?;
        let name = worktrees::name(task, self.writer.token);
        let worktrees = self.worktrees_dir()?;
        let work_dir = WorkDir::checkout_in(&worktrees.join(name), project);
        self.writer.record([Event::WorktreeAssigned {
            path: work_dir.root.clone(),
            branch: branch.clone(),
        }])?;
        if settings.sandbox.is_none() {
            work_dir.take_spare(&tip).or_log("reuse a spare worktree");
        }
        sandbox.prepare(&work_dir, &tip, Some(&branch), &settings.copy)?;
        let setup = self.writer.optional_text(settings.setup.as_ref())?;
        if let Some(seed) = Seed::of(&worktrees, project, &sandbox, setup.as_deref()) {
            let copied = seed.copy_into(&work_dir, &tip);
            copied.and_then(|()| seed::copy_users_crates(&work_dir)).or_log("copy dependencies");
        }
        task.work
            .kept_files
            .iter()
            .try_for_each(|kept| uncommitted::restore(&work_dir, &kept.folder))?;
        Ok(work_dir)
    }

    /// Sets up the agent's work directory for the task's commands, and returns the failure if that
    /// fails.
    pub fn set_up(
        &mut self,
        task: &Task,
        work_dir: &WorkDir,
        settings: &Settings,
    ) -> Result<Option<SetupFailure>> {
        let (sandbox, store) = (self.sandbox(settings)?, &self.writer.workspace.store);
        let checks = store.load(&settings.checks)?.and_then(|it| it.checks).unwrap_or_default();
        let commands: Vec<_> =
            store.load(&task.spec.options.validate)?.into_iter().chain(checks).collect();
        setup::ensure(&mut self.writer, &sandbox, work_dir, settings, &commands, false)
    }

    /// Commits any new work in the worktree of a manual claim, and then cleans up all the task's
    /// worktrees.
    pub fn save_and_clean_up_worktrees(&mut self) -> Result<()> {
        let task = &*self.writer.task()?;
        let (work, branch) = (&task.work, task.id.branch());
        let manual = work.worktrees.last().filter(|tree| tree.manual_claim_token.is_some());
        if let Some((tree, base)) = manual.zip(work.base.as_ref()) {
            let project = task.project()?;
            let is_new = |tip: &Commit| tip != work.commit.as_ref().unwrap_or(base);
            if WorkDir::checkout(tree.path.clone(), project).has_new_work(&branch) != Ok(false) {
                self.commit(task)?;
            } else if let Some(tip) = Repo::of(project)?.tip(&branch)?.filter(is_new) {
                self.record_commit(task, tip, Default::default())?;
            }
        }
        self.clean_up_worktrees()
    }

    /// Removes the task's worktrees, except those that hold work which its branch lacks.
    pub fn clean_up_worktrees(&mut self) -> Result<()> {
        let (task, here) = (&*self.writer.task()?, locate::current_dir().unwrap_or_default());
        for tree in task
            .work
            .worktrees
            .iter()
            .filter(|tree| tree.kept.is_none() || tree.manual_claim_token.is_some())
        {
            if here.starts_with(&tree.path) {
                // The caller's shell is in this worktree. The next claim or a cleanup removes it.
                worktrees::detach_branch(task.project()?, tree);
            } else {
                self.writer.record([worktrees::clean_up(task, task.project()?, tree)])?;
            }
        }
        Ok(())
    }

    /// Frees the oldest caches if they take too much disk space.
    pub fn trim_caches(&mut self) -> Result<()> {
        let (runs, worktrees) = (self.writer.workspace.runs_dir(), self.worktrees_dir()?);
        caches::trim(&runs, &worktrees, self.config.as_ref().map_err(Clone::clone)?)
    }

    /// Stops a step whose holder died, and logs its outcome.
    pub fn recover(&mut self, task: &Task, step: &Step) -> Result<()> {
        let files = StepFiles::of(&self.writer.workspace, &step.id);
        // Only a dead runner's processes are stopped when its claim is released, so those of any
        // other holder must be stopped here.
        sandbox::stop_all(
            &self.writer.workspace.runs_dir(),
            &step::mark(&self.writer.workspace.store_id()?, &step.id),
            &[&step.process],
        )?;
        if !step.kind.is_agent() {
            self.writer.record([Event::StepAbandoned { step: step.id.clone(), reason: None }])?;
            files.remove();
            return Ok(());
        }
        let own = &task.run()?.settings;
        let settings = if step.kind == StepKind::Reviewer { &own.for_reviewer() } else { own };
        self.writer.secrets.add_digests(files.digests());
        // The cost must be recorded even if the repository cannot be read.
        self.load_secrets(task, &settings.copy).or_log("read the secrets in the copied files");
        let of_agent = task.work.model.as_ref().filter(|_| step.kind == StepKind::Agent);
        let (iteration, model) = (task.work.iteration(), of_agent.unwrap_or(&settings.model));
        let call = StartedCall { step: &step.id, kind: step.kind, iteration, settings, model };
        agent_call::finish(
            &mut self.writer,
            &self.config.clone().ok_or_log("load the config").unwrap_or_default(),
            &call,
            files.output()?,
        )
        .map(drop)
    }

    /// Creates and returns the folder for this store's worktrees.
    pub fn worktrees_dir(&mut self) -> Result<PathBuf> {
        worktrees::folder(&mut self.writer.workspace, self.config.as_ref().map_err(Clone::clone)?)
    }

    /// Adds the values in the `.env` files that `copy` matches to the secrets that are masked.
    pub fn load_secrets(&mut self, task: &Task, copy: &[String]) -> Result<()> {
        self.writer.secrets.add_settings(copied_secrets(task.spec.project.as_ref(), copy)?);
        diagnostics::mask(&self.writer.secrets);
        Ok(())
    }
}
