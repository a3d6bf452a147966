//! This module starts a run: it chooses the agent, the settings and the place of the work.

use std::fs;
use std::path::{Path, PathBuf};

use super::Runner;
use crate::agent::{self, Account};
use crate::agent_call;
use crate::domain::error::{IoContext, Result};
use crate::domain::event::{Event, RunStarted};
use crate::domain::id::Commit;
use crate::domain::run::{Purpose, Settings};
use crate::domain::task::{Project, Spec};
use crate::engine::branch::{base_commit, project_settings, remote_sync};
use crate::engine::manual::manual_claim;
use crate::git::Repo;
use crate::projections::task::Task;
use crate::projections::work::Conclusion;
use crate::rules::agents::{self, Agent};
use crate::rules::next::purpose;
use crate::rules::{approvals, autopilot, merges, sandboxes, settings};
use crate::sandbox::environment;
use crate::workspace::{self, diagnostics};

impl Runner {
    pub(super) fn begin(&mut self, task: &Task) -> Result<()> {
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
    pub(super) fn hand_over_if_needed(&mut self, task: &Task) -> Result<bool> {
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
}
