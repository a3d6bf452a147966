//! This module turns a draft into changes to the settings of a task that exists.

use serde_json::{Map, Value};

use super::instructions::{self, Instructions};
use super::options;
use crate::domain::card::{ClearableField, Edit};
use crate::domain::error::{Error, Result};
use crate::domain::input::List;
use crate::domain::task::{EdgeKind, Options};
use crate::domain::text::checked_text;
use crate::domain::{limits, list_items};
use crate::formats::task_file::Draft;
use crate::projections::task::Task;
use crate::rules::edits::{ListEdits, SettingChanges};
use crate::workspace::Workspace;

/// Returns the changes that `draft` asks for, or `None` if it sets nothing.
pub fn from_draft(
    workspace: &Workspace,
    task: &Task,
    draft: &Draft,
) -> Result<Option<SettingChanges>> {
    if draft.params.worktree.is_some() || draft.params.working_dir.is_some() {
        let error = Error::invalid(format!("the place in which {} works cannot change", task.id));
        return Err(error.hint("submit a new task"));
    }
    let mut options = options::from_draft(draft)?;
    if let Some(skill) = &options.template {
        let skills = Instructions::new(&workspace.dir, task.spec.project.as_ref()).skills();
        instructions::skill_context(&skills, skill)?;
    }
    if let Some(old) = options.params.as_ref().and(workspace.store.load(&task.spec.options.params)?)
    {
        let mut all: Map<_, _> = serde_json::from_str(&old).unwrap_or_default();
        all.extend(draft.params.others.clone());
        options.params = Some(Value::from(all).to_string().into());
    }
    let command = draft.params.validation_command.as_deref();
    let is_cleared = draft.no_validate.is_some() || command.is_some_and(|it| it.trim().is_empty());
    let checked = |command| checked_text("the validation", command, limits::COMMAND_BYTES);
    let edit = Edit {
        priority: draft.priority.map(|word| word.0),
        validate: command.filter(|_| !is_cleared).map(checked).transpose()?,
        cleared: is_cleared.then(|| vec![ClearableField::Validate]),
        checks: options.checks.take(),
        max_micro_usd: options.max_micro_usd.take(),
        options: (options != Options::default()).then(|| Box::new(options)),
        ..Edit::default()
    };
    let words = |list: &Option<List>| list.clone().unwrap_or_default().0;
    let lists = ListEdits {
        tags: list_items::tags(&words(&draft.tags))?,
        touches: list_items::globs(&words(&draft.touches))?,
        edges: vec![(EdgeKind::Blocks, list_items::tasks(&words(&draft.depends_on)))],
    };
    Ok((edit != Edit::default() || !lists.is_empty()).then_some(SettingChanges { edit, lists }))
}
