//! This module implements `retry`, which gives an ended or opened task back to its agent.

use std::rc::Rc;

use schemars::JsonSchema;
use serde::Deserialize;

use super::open;
use crate::domain::caller::Access;
use crate::domain::config::Config;
use crate::domain::error::{Error, Result};
use crate::domain::event::Event;
use crate::domain::gate_settings::GateOptions;
use crate::domain::limits;
use crate::engine::branch::{project_settings, worktrees};
use crate::engine::intake::changes;
use crate::formats::task_file::Draft;
use crate::projections::task::Task;
use crate::rules::edits::{self, SettingChanges};
use crate::rules::lifecycle;
use crate::verbs::flags::common::{self, TaskArg};
use crate::verbs::flags::task_settings::TaskSettings;
use crate::verbs::outputs::Tasks;
use crate::verbs::views::task::TaskView;
use crate::verbs::work::submit;
use crate::verbs::{Context, Verb};

#[derive(clap::Args, Default, Deserialize, JsonSchema)]
#[serde(default, deny_unknown_fields)]
#[command(after_help = "A setting that is not given stays as it is. --iterations counts from now.")]
pub struct Retry {
    #[command(flatten)]
    #[serde(flatten)]
    which: TaskArg,
    /// Further instructions for the agent
    #[arg(short, long, value_name = "TEXT", allow_hyphen_values = true)]
    message: Option<String>,
    /// Start again from the base; the old commits stay under refs/nightsmith/kept/
    #[arg(long)]
    fresh: bool,
    /// Your reason for replacing the validation or weakening a check
    #[arg(long, value_name = "REASON")]
    waive: Option<String>,
    #[command(flatten)]
    #[serde(flatten)]
    settings: TaskSettings,
    #[command(flatten)]
    #[serde(flatten)]
    checks: GateOptions,
}

impl Verb for Retry {
    const ACCESS: Access = Access::Write;

    type Output = Tasks;

    fn run(mut self, context: &mut Context) -> Result<Self::Output> {
        if self.message.as_ref().is_some_and(|message| message.len() > limits::PROMPT_BYTES) {
            return Err(Error::invalid(format!(
                "the message is over {} KiB",
                limits::PROMPT_BYTES / 1024
            )));
        }
        if self.message.is_some() {
            context.require_may_reword(self.which.name()?)?;
        }
        let retried = Event::TaskRetried {
            message: self.message.take().filter(|it| !it.trim().is_empty()).map(Into::into),
            fresh: self.fresh,
            model: self.settings.model.take().map(|name| name.0),
            max_iterations: self.settings.iterations.take().map(|count| count.0),
        };
        let task = context.workspace.find(self.which.name()?)?;
        let changes = self.changes(context, &task, &retried)?;
        if task.has_ended() || task.is_opened() {
            worktrees::refuse_branch_in_use(&task)?;
        }
        if task.is_opened() {
            open::save(context, &task)?;
        }
        let task: Rc<Task> = context.change(task.id.as_str(), |decision, task| {
            lifecycle::retry(decision, task.id.as_str(), &retried)?;
            changes.iter().try_for_each(|(changes, config)| {
                edits::change_settings(decision, &task.id, changes, config)
            })
        })?;
        let tasks = TaskView::all(&mut context.workspace, std::slice::from_ref(&task.id))?;
        submit::note_if_waiting_for_engine(context, &tasks);
        Ok(tasks.into())
    }
}

impl Retry {
    /// Returns the changes that the flags make to the task's settings, with the config of its project.
    fn changes(
        &self,
        context: &mut Context,
        task: &Task,
        retried: &Event,
    ) -> Result<Option<(SettingChanges, Config)>> {
        let draft = self.settings.apply(&self.checks, Draft::default())?;
        let Some(mut changes) = changes::from_draft(&context.workspace, task, &draft)? else {
            return Ok(None);
        };
        context.require_person("change a task's settings")?;
        changes.edit.waiver = common::waiver(context, self.waive.as_deref())?;
        // A new agent would otherwise drop the model that was given with it.
        if let (Some(options), Event::TaskRetried { model, .. }) =
            (&mut changes.edit.options, retried)
        {
            options.model.clone_from(model);
        }
        Ok(Some((changes, project_settings::of_task(&context.workspace.config()?, task)?)))
    }
}
