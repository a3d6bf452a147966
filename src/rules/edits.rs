//! This module edits a task's fields, tags, write set and edges.

use super::admission::{Admission, Claimant};
use super::decision::Decision;
use super::{agents, approvals, edges, plans, sandboxes, settings};
use crate::domain::card::{ClearableField, Edit};
use crate::domain::config::Config;
use crate::domain::error::{Error, Result};
use crate::domain::event::Event;
use crate::domain::gate_settings::GateSettings;
use crate::domain::id::TaskId;
use crate::domain::limits;
use crate::domain::list_items::ListItem;
use crate::domain::merge::MergeMode;
use crate::domain::task::{EdgeKind, Status};
use crate::domain::text::Text;
use crate::languages;
use crate::projections::state::State;
use crate::projections::task::Task;

/// The bytes of globs after which a write set continues in another event. This many fit in one line
/// of the log beside the rest of the event, even if every character is escaped.
const GLOB_BYTES_PER_EVENT: usize = 600;

/// A `ListEdits` holds the requested changes to a task's tags, write set and edges.
#[derive(Clone, Debug, Default)]
pub struct ListEdits {
    pub tags: Vec<ListItem>,
    /// The changes to the write set.
    pub touches: Vec<ListItem>,
    pub edges: Vec<(EdgeKind, Vec<ListItem>)>,
}

impl ListEdits {
    pub fn is_empty(&self) -> bool {
        self.tags.is_empty()
            && self.touches.is_empty()
            && self.edges.iter().all(|(_, items)| items.is_empty())
    }
}

/// `SettingChanges` are the changes that a person asks for when retrying a task.
pub struct SettingChanges {
    pub edit: Edit,
    pub lists: ListEdits,
}

/// Applies `changes` to a task that has just been queued again.
///
/// `may_edit` and `allow_failing` need no waiver here. They are the remedies that the gate itself
/// suggests, and it then judges the work anew.
pub fn change_settings(
    decision: &mut Decision,
    id: &TaskId,
    changes: &SettingChanges,
    config: &Config,
) -> Result<()> {
    let mut others = changes.edit.clone();
    let mut checks = others.checks.take().unwrap_or_default();
    let (may_edit, allow_failing) = (checks.may_edit.take(), checks.allow_failing.take());
    others.checks = checks.boxed();
    let task = decision.task(id)?;
    let usual = settings::project_config(task.spec.project.as_ref(), config).gate.to_checks()?;
    edit(decision, &task, others, &changes.lists, &usual, false)?;
    if let Some(checks) =
        (GateSettings { may_edit, allow_failing, ..GateSettings::default() }).boxed()
    {
        let mut remedies = Edit { checks: Some(checks), ..Edit::default() };
        run_past_allowed_failures(&*decision.task(id)?, &mut remedies);
        decision.emit(id, Event::TaskEdited(Box::new(remedies)));
    }
    let task = decision.task(id)?;
    agents::check_names(&task.spec.options, config)?;
    sandboxes::validate(&task.spec, config)?;
    task.approval
        .as_ref()
        .map_or_else(|| approvals::ask_after_edit(decision, id, config), |_| Ok(()))
}

/// If `edit` allows old failures, makes the validation go on after them, so that they hide no new ones.
fn run_past_allowed_failures(task: &Task, edit: &mut Edit) {
    let is_allowed = edit.checks.as_ref().is_some_and(|checks| checks.allows_failing());
    let is_cleared = edit.cleared.iter().flatten().any(|it| *it == ClearableField::Validate);
    let command = edit.validate.as_ref().or(task.spec.options.validate.as_ref());
    let command = command.filter(|_| is_allowed && !is_cleared).and_then(Text::inline);
    if let Some(command) = command.and_then(languages::fail_fast_rewrite) {
        edit.validate = Some(command.into());
    }
}

/// Applies `edit` and `lists` to a task.
///
/// `project_checks` are the checks of the task's project, which an edit of the task's own checks
/// can also weaken. `is_moved` is true if the edit's project is the task's own repository at a new
/// path.
pub fn edit(
    decision: &mut Decision,
    task: &Task,
    mut edit: Edit,
    lists: &ListEdits,
    project_checks: &GateSettings,
    is_moved: bool,
) -> Result<()> {
    let tags = apply_items(task.spec.tags(), &lists.tags, |tag| Ok(tag.to_owned()))?;
    edit.tags = (tags != task.spec.tags()).then(|| checked_tags(tags)).transpose()?;
    edit.project.take_if(|project| task.spec.project.as_ref() == Some(project));
    if edit.project.is_some() && (task.claim.is_some() || task.work.base.is_some() && !is_moved) {
        let message = format!("work on {} has begun, so its project cannot change", task.id);
        return Err(Error::refused(message).hint("duplicate it, and edit the copy"));
    }
    if is_moved {
        edit.base.clone_from(&task.spec.base);
    }
    edit.base.take_if(|_| edit.project.is_none());
    check_validation(&decision.state, task, &mut edit, project_checks)?;
    run_past_allowed_failures(task, &mut edit);
    edit.options.iter().filter_map(|it| it.merge).try_for_each(|it| check_merge_mode(task, it))?;
    if edit != Edit::default() {
        decision.emit(&task.id, Event::TaskEdited(Box::new(edit)));
    }
    set_lists(decision, &task.id, lists)
}

/// Applies the changes to the write set and the edges. The caller handles the tags, because they
/// are part of the event that creates or edits the task.
pub fn set_lists(decision: &mut Decision, id: &TaskId, lists: &ListEdits) -> Result<()> {
    let task = decision.task(id)?;
    let touches = apply_items(&task.touches, &lists.touches, |glob| Ok(glob.to_owned()))?;
    if touches != task.touches {
        declare_write_set(decision, id, touches)?;
    }
    for (kind, items) in &lists.edges {
        let find = |name: &str| decision.state.find(name).map(|task| task.id.clone());
        let wanted = apply_items(task.edges(*kind), items, find)?;
        edges::set(decision, id, *kind, &wanted)?;
    }
    Ok(())
}

/// Returns the list `old` with `items` added, removed or put in its place. `resolve` converts an
/// item's text to a value.
pub fn apply_items<T: Clone + PartialEq>(
    old: &[T],
    items: &[ListItem],
    resolve: impl Fn(&str) -> Result<T>,
) -> Result<Vec<T>> {
    let is_replaced = items.iter().any(|item| matches!(item, ListItem::Only(_)));
    let mut list = if is_replaced { Vec::new() } else { old.to_vec() };
    for item in items {
        let (ListItem::Only(Some(text)) | ListItem::Add(text) | ListItem::Remove(text)) = item
        else {
            continue;
        };
        let value = resolve(text)?;
        if matches!(item, ListItem::Remove(_)) {
            list.retain(|other| *other != value);
        } else if !list.contains(&value) {
            list.push(value);
        }
    }
    Ok(list)
}

/// Returns the tags, or an error if there are too many.
pub fn checked_tags(tags: Vec<String>) -> Result<Vec<String>> {
    let too_many = || Error::invalid(format!("a task has at most {} tags", limits::TAGS));
    (tags.len() <= limits::TAGS).then_some(tags).ok_or_else(too_many)
}

/// Replaces a task's write set. For a claimed task, refuses a write set that overlaps that of
/// another claimed task.
fn declare_write_set(decision: &mut Decision, id: &TaskId, globs: Vec<String>) -> Result<()> {
    if globs.len() > limits::GLOBS {
        return Err(Error::invalid(format!("a write set has at most {} globs", limits::GLOBS)));
    }
    let (mut rest, mut continues) = (globs.into_iter().peekable(), false);
    while !continues || rest.peek().is_some() {
        let (mut globs, mut bytes) = (Vec::new(), 0);
        while let Some(glob) = rest.next_if(|_| bytes < GLOB_BYTES_PER_EVENT) {
            bytes += glob.len() + "\"\",".len();
            globs.push(glob);
        }
        decision.emit(id, Event::WriteSetDeclared { globs, continues });
        continues = true;
    }
    let task = decision.task(id)?;
    let conflict = task
        .claim
        .as_ref()
        .and_then(|_| Admission::new(&decision.state, Claimant::Other).write_set_conflict(&task));
    conflict.map_or(Ok(()), |conflict| {
        Err(Error::refused(format!(
            "{id} is claimed, so it cannot take a write set with which it {conflict}"
        )))
    })
}

/// Refuses a new way of landing that could not take effect.
fn check_merge_mode(task: &Task, mode: MergeMode) -> Result<()> {
    let id = &task.id;
    let (cause, hint) = if task.spec.level.is_some() {
        ("is a part of a plan", "give --merge to its goal, which lands as a whole".into())
    } else if task.live_pull().is_some() && mode != MergeMode::Pr {
        ("has an open pull request", format!("first run `nightsmith pr {id} --cancel`"))
    } else if task.status == Status::Done {
        ("is done already", format!("`nightsmith merge {id}` or `nightsmith pr {id}` lands it"))
    } else {
        return Ok(());
    };
    Err(Error::refused(format!("{id} {cause}")).hint(hint))
}

/// Checks an edit of the validation or the checks, and removes the parts of it that change nothing.
/// Weakening either one after work has begun requires a waiver.
fn check_validation(
    state: &State,
    task: &Task,
    edit: &mut Edit,
    project_checks: &GateSettings,
) -> Result<()> {
    let (id, old) = (&task.id, task.spec.options.validate.as_ref());
    edit.validate.take_if(|new| old == Some(new));
    let checks = task.spec.options.checks.clone().unwrap_or_default();
    edit.checks.take_if(|new| new.clone().with_defaults((*checks).clone()) == *checks);
    edit.cleared
        .iter_mut()
        .for_each(|fields| fields.retain(|it| *it != ClearableField::Validate || old.is_some()));
    if !edit.changes_validation() {
        edit.waiver = None;
        return Ok(());
    }
    if task.status == Status::Done {
        let message =
            format!("{id} is done, so the validation that its verdict is based on cannot change");
        return Err(Error::refused(message).hint(format!("`nightsmith retry {id}` reopens it")));
    }
    if task.is_held_by_engine() || task.claim.is_some() && task.work.current.is_some() {
        let message =
            format!("{id} is being run or validated, so its validation cannot change now");
        return Err(Error::refused(message).hint("pause it or release it first"));
    }
    let is_replaced = edit.validate.is_some()
        || edit.cleared.iter().flatten().any(|it| *it == ClearableField::Validate);
    let is_weakened = plans::has_begun(state, task)
        && (is_replaced && old.is_some_and(|old| !implies(edit.validate.as_ref(), old))
            || edit.checks.as_ref().is_some_and(|new| {
                new.weakens(&checks.clone().with_defaults(project_checks.clone()))
            }));
    edit.waiver.take_if(|_| !is_weakened);
    if is_weakened && edit.waiver.is_none() {
        let message = format!(
            "{id} has been claimed, so replacing or removing its validation or a check is a waiver"
        );
        return Err(Error::refused(message)
            .hint("a person may pass --waive \"reason\"; appending `&& COMMAND` needs no waiver"));
    }
    Ok(())
}

/// Returns true if `new` can pass only when `old` passes. Shell commands cannot be compared in
/// general, so only the form `old && more` is recognised.
fn implies(new: Option<&Text>, old: &Text) -> bool {
    let more = || new?.inline()?.strip_prefix(old.inline()?)?.strip_prefix(" && ");
    more().is_some_and(|more| !more.replace("&&", "").contains(['|', ';', '&', '\n']))
}
