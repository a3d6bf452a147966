//! This module implements `edit`, which changes the fields of a task.

use schemars::JsonSchema;
use serde::Deserialize;

use crate::domain::caller::Access;
use crate::domain::card;
use crate::domain::error::{Error, Result};
use crate::engine::branch::project_settings;
use crate::engine::intake::project;
use crate::rules::{approvals, edits, settings};
use crate::verbs::flags::card_fields::CardFields;
use crate::verbs::flags::common::{self, TaskArg};
use crate::verbs::outputs::ShownTask;
use crate::verbs::{Context, Verb};

#[derive(clap::Args, Default, Deserialize, JsonSchema)]
#[serde(default)]
#[schemars(deny_unknown_fields)]
#[command(
    after_help = "A list flag replaces the whole list. To change one item, use --tag +a to add it or --tag=-a to remove it.\nAn empty value clears a field."
)]
pub struct Edit {
    #[command(flatten)]
    #[serde(flatten)]
    which: TaskArg,
    #[command(flatten)]
    #[serde(flatten)]
    fields: CardFields,
    /// Your reason for changing or removing the validation of a task that has been claimed
    #[arg(long, value_name = "REASON")]
    waive: Option<String>,
}

impl Verb for Edit {
    const ACCESS: Access = Access::Write;

    type Output = ShownTask;

    fn run(mut self, context: &mut Context) -> Result<Self::Output> {
        let lists = self.fields.lists()?;
        self.fields.read_description(context, false)?;
        let mut edit = self.fields.edit(context)?;
        if edit == card::Edit::default() && lists.is_empty() {
            return Err(Error::invalid("no field to change is given")
                .hint("`nightsmith edit --help` lists the fields"));
        }
        let changes_gate = edit.changes_validation() || edit.project.is_some();
        // The person who is signed in to the web page could approve any command anyway.
        let is_refused = changes_gate && context.caller.rights < Access::Person;
        context.refuse_external(is_refused, "change a task's validation, checks or project")?;
        if changes_gate {
            context.refuse_enclosed("change a task's validation, checks or project")?;
        }
        if edit.title.is_some() || edit.prompt.is_some() {
            context.require_may_reword(self.which.name()?)?;
        } else {
            context.require_may_instruct(self.which.name()?)?;
        }
        edit.waiver = common::waiver(context, self.waive.as_deref())?;
        if edit.max_micro_usd.is_some() {
            context.require_person("change a task's budget")?;
        }
        if self.fields.merge.is_some() {
            context.require_person("change how a task's work lands")?;
        }
        // An agent may not edit a task that needs approval. Otherwise a person could approve
        // something that they have not seen.
        if context.workspace.find(self.which.name()?)?.approval.is_some() {
            context.refuse_enclosed("edit a task that needs approval")?;
        }
        let mut config = context.workspace.config()?;
        if edit.changes_validation() {
            config =
                project_settings::of_task(&config, &*context.workspace.find(self.which.name()?)?)?;
        }
        let is_moved = match &edit.project {
            Some(new) => project::has_moved_to(&*context.workspace.find(self.which.name()?)?, new),
            None => false,
        };
        let task = context.change(self.which.name()?, |it, task| {
            let usual =
                settings::project_config(task.spec.project.as_ref(), &config).gate.to_checks()?;
            let before = it.state.seq;
            edits::edit(it, task, edit.clone(), &lists, &usual, is_moved)?;
            if it.state.seq == before {
                Ok(())
            } else {
                approvals::ask_after_edit(it, &task.id, &config)
            }
        })?;
        Ok(ShownTask(context.view(&task)?))
    }
}
