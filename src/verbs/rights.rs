//! This module holds the permission checks that depend on a verb's arguments. `Verb::ACCESS`
//! decides whether a caller may use the verb at all.

use std::cell::LazyCell;
use std::rc::Rc;

use super::Context;
use crate::domain::caller::Access;
use crate::domain::config::Config;
use crate::domain::error::{Error, Result};
use crate::domain::merge::MergeMode;
use crate::domain::run::Step;
use crate::domain::task::{Kind, Spec};
use crate::engine::branch::project_settings;
use crate::os::process;
use crate::projections::task::Task;
use crate::rules::lifecycle::NewTask;
use crate::rules::{approvals, budgets, trust};

impl Context<'_> {
    /// Returns the task whose agent or validation started this process, if any. It checks the
    /// process's ancestors, so an agent cannot hide by changing its environment.
    pub fn enclosing_task(&mut self) -> Result<Option<Rc<Task>>> {
        let ancestors = LazyCell::new(process::ancestors);
        let is_ours = |step: &Step| {
            ancestors
                .iter()
                .any(|it| it.pid == step.process.pid && it.started == step.process.started)
        };
        self.workspace
            .read(|state| Ok(state.running().find(|task| task.work.steps.iter().any(is_ours))))
    }

    /// Restricts the tasks that an agent submits, and does nothing for other callers. The tasks are
    /// trusted no more than the agent's own, and may not exceed the default budget or merge
    /// automatically.
    pub fn restrict_agent_tasks(&mut self, tasks: &mut [NewTask], config: &Config) -> Result<()> {
        let Some(parent) = self.enclosing_task()? else { return Ok(()) };
        for NewTask { spec, approval, .. } in tasks {
            if budgets::exceeds_default(&spec.options, config) {
                self.require_person("give a task more than taskDefaults.maxCostUsd")?;
            }
            if lands_by_itself(spec) {
                self.require_person("have a task merged")?;
            }
            // The approval rules for the parent task's source apply too, so that an agent cannot
            // avoid them by submitting through a server that it started.
            let as_source = Spec { source: parent.spec.source, ..spec.clone() };
            *approval = approval.take().or_else(|| approvals::needed(&as_source, config));
            spec.source = spec.source.least_trusted(parent.spec.source);
        }
        Ok(())
    }

    /// Refuses `action` unless the caller is a person, and no agent started this process.
    pub fn require_person(&mut self, action: &str) -> Result<()> {
        if self.caller.rights == Access::Person && self.enclosing_task()?.is_none() {
            return Ok(());
        }
        let cause = if self.is_external() {
            "request is from outside"
        } else {
            "command runs under an agent"
        };
        let error = Error::forbidden(format!("only a person may {action}, and this {cause}"));
        Err(error.hint("a person can run it in a terminal of their own"))
    }

    /// Refuses a caller who may not approve. A person may, and so may a token with full access,
    /// unless an agent started the server.
    pub fn require_approver(&mut self) -> Result<()> {
        if self.caller.rights == Access::Approve && self.enclosing_task()?.is_none() {
            return Ok(());
        }
        self.require_person("approve or reject a task")
    }

    /// Refuses `action` unless the caller has the `needed` rights.
    pub fn require(&self, needed: Access, action: &str) -> Result<()> {
        let error = || Error::forbidden(format!("this caller may not {action}"));
        self.caller.rights.includes(needed).then_some(()).ok_or_else(error)
    }

    pub fn is_external(&self) -> bool {
        self.caller.source.is_external()
    }

    /// Refuses `action` if `is_asked` is true and the caller is external.
    pub fn refuse_external(&self, is_asked: bool, action: &str) -> Result<()> {
        if is_asked && self.is_external() { Err(trust::refusal(action)) } else { Ok(()) }
    }

    /// Refuses `action` if a running task's agent or validation started this process.
    pub fn refuse_enclosed(&mut self, action: &str) -> Result<()> {
        self.enclosing_task()?.map_or(Ok(()), |_| self.require_person(action))
    }

    /// Refuses a caller who may not change what a task asks for. Call this in place of
    /// `require_may_instruct` if the gate reads the new text.
    pub fn require_may_reword(&mut self, name: &str) -> Result<()> {
        self.refuse_rewording_own_task(name)?;
        self.require_may_instruct(name)
    }

    /// Refuses an agent that would change what its own task asks for, since the gate judges the work by
    /// those words. That includes the task at which it makes an attempt, and the rest of its plan.
    fn refuse_rewording_own_task(&mut self, name: &str) -> Result<()> {
        let Some(own) = self.enclosing_task()? else { return Ok(()) };
        let is_own = self.workspace.read(|state| {
            let whole = |task: Rc<Task>| {
                let task = state.attempted(&task).unwrap_or(task);
                state.goal(&task).unwrap_or(task).id.clone()
            };
            Ok(whole(state.find(name)?) == whole(own.clone()))
        })?;
        if is_own {
            self.require_person("change what the agent's own task asks for")
        } else {
            Ok(())
        }
    }

    /// Refuses `action` if it would let a running task's agent decide what another task, or that task's
    /// goal, lands by itself.
    pub fn refuse_agent_landing(&mut self, name: &str, action: &str) -> Result<()> {
        let task = self.workspace.find(name)?;
        let goal = self.workspace.read(|state| Ok(state.goal(&task)))?;
        let lands = goal.iter().chain([&task]).any(|it| lands_by_itself(&it.spec));
        if lands && self.enclosing_task()?.is_some_and(|own| own.id != task.id) {
            self.require_person(&format!("{action} a task that lands by itself"))?;
        }
        Ok(())
    }

    /// Refuses a caller whose text would reach the agent of a task with more rights than that caller
    /// could give it. An external caller may not add to a task that needs approval or has extra
    /// permissions, and an agent may not add to one that lands by itself. The task's goal is checked
    /// too. Call this before adding text to a task.
    pub fn require_may_instruct(&mut self, name: &str) -> Result<()> {
        self.refuse_agent_landing(name, "add to")?;
        if !self.is_external() {
            return Ok(());
        }
        let config = self.workspace.config()?;
        let tasks = self
            .workspace
            .read(|state| state.find(name).map(|task| [state.goal(&task), Some(task)]))?;
        for task in tasks.iter().flatten() {
            // A task with an external source is checked against the approval rules when it is
            // triaged, so only other tasks are checked here.
            let as_source =
                Spec { source: self.caller.source, kind: Some(Kind::Afk), ..task.spec.clone() };
            let is_gated =
                !task.spec.source.is_external() && approvals::needed(&as_source, &config).is_some();
            if task.approval.is_some() || is_gated {
                self.require_person("add to a task that needs approval")?;
            }
            if trust::is_privileged(&task.spec, &config) {
                self.require_person("add to a task that has more than the usual permissions")?;
            }
        }
        Ok(())
    }

    /// Refuses an external caller's commands that the config does not allow. This is for the parts
    /// of a plan, which cannot wait for approval one by one.
    pub fn require_allowed_commands<'a>(
        &mut self,
        name: &str,
        commands: impl IntoIterator<Item = &'a String>,
    ) -> Result<()> {
        if !self.is_external() {
            return Ok(());
        }
        let (task, config) = (self.workspace.find(name)?, self.workspace.config()?);
        let config = project_settings::of_task(&config, &task)?;
        let unlisted = commands
            .into_iter()
            .find(|it| !trust::is_allowed_command(it, task.spec.project.as_ref(), &config));
        unlisted.map_or(Ok(()), |command| {
            Err(trust::refusal(&format!(
                "give a feature `{command}`, which is not in engine.allowedCommands"
            )))
        })
    }
}

/// Returns true if the task itself asks to be merged or pushed once it is done.
fn lands_by_itself(spec: &Spec) -> bool {
    spec.options.merge.is_some_and(|mode| mode != MergeMode::Manual)
}
