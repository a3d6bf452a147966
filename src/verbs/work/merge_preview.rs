//! This module implements `merge --dry-run`, which says what a merge would do.

use std::collections::HashMap;
use std::collections::hash_map::Entry;
use std::rc::Rc;
use std::slice;

use schemars::JsonSchema;
use serde::Serialize;

use crate::domain::error::{Error, Result};
use crate::domain::id::TaskId;
use crate::domain::run::DiffSize;
use crate::engine::manual::submitted_tip;
use crate::engine::merge::forecast::Forecast;
use crate::projections::task::Task;
use crate::rules::merges;
use crate::verbs::outputs::VerbOutput;
use crate::workspace::Workspace;

/// A `MergePreview` lists the merges that would be made, in order. No validation has been run on them.
#[derive(Serialize, JsonSchema)]
pub struct MergePreview {
    pub merges: Vec<PreviewedMerge>,
}

/// A `PreviewedMerge` says what the merge of one task would meet.
#[derive(Serialize, JsonSchema)]
pub struct PreviewedMerge {
    pub id: TaskId,
    pub title: String,
    pub target: String,
    pub diff: DiffSize,
    /// The files in which the work conflicts with its target.
    pub conflicts: Vec<String>,
    /// The other ready tasks with which the work conflicts. Whichever is merged later needs a repair.
    pub conflicts_with: Vec<TaskConflict>,
}

/// A `TaskConflict` names another task, and the files in which the two conflict.
#[derive(Serialize, JsonSchema)]
pub struct TaskConflict {
    pub id: TaskId,
    pub files: Vec<String>,
}

impl VerbOutput for MergePreview {}

impl MergePreview {
    /// Previews the merges of the tasks `ids` and of the unmerged tasks that they are built on.
    pub fn of(workspace: &mut Workspace, ids: &[TaskId], into: Option<&str>) -> Result<Self> {
        let named = ids.iter().map(|id| workspace.task(id)).collect::<Result<Vec<_>>>()?;
        let tasks = in_order(workspace, &named)?;
        let (mut forecasts, mut merges) = (HashMap::new(), Vec::new());
        for task in &tasks {
            let target = merges::checked_target(task, into)?;
            if !task.is_unmerged() {
                continue;
            }
            if submitted_tip::has_work_to_check(task)? {
                let (id, branch) = (&task.id, task.id.branch());
                let error =
                    Error::refused(format!("{branch} has commits that the gate has not seen"));
                return Err(error.hint(format!("`nightsmith done {id}` checks them")));
            }
            let mut others: Vec<_> =
                workspace.read(|state| Ok(state.unmerged_with_same_target(task).collect()))?;
            others.retain(|it| it.id != task.id && !it.archived && !it.deleted);
            for it in others.iter().chain([task]) {
                if let Entry::Vacant(slot) = forecasts.entry(it.id.clone()) {
                    slot.insert(forecast(workspace, it, target));
                }
            }
            let own = forecasts[&task.id].as_ref().map_err(Clone::clone)?;
            let mut conflicts_with = Vec::new();
            // A task whose own merge cannot be tried is no reason to say nothing about this one.
            for (other, theirs) in
                others.iter().filter_map(|it| Some((it, forecasts[&it.id].as_ref().ok()?)))
            {
                let files = own.conflicts_with(theirs)?;
                let is_related =
                    builds_on(workspace, task, other)? || builds_on(workspace, other, task)?;
                if !files.is_empty() && !is_related {
                    conflicts_with.push(TaskConflict { id: other.id.clone(), files });
                }
            }
            merges.push(PreviewedMerge {
                id: task.id.clone(),
                title: workspace.store.text(&task.spec.title)?,
                target: target.into(),
                diff: task.work.diff,
                conflicts: own.conflicts.clone(),
                conflicts_with,
            });
        }
        Ok(Self { merges })
    }
}

/// Returns `tasks` with the unmerged tasks that they are built on, in the order in which they ended.
fn in_order(workspace: &mut Workspace, tasks: &[Rc<Task>]) -> Result<Vec<Rc<Task>>> {
    let mut all =
        workspace.read(|state| Ok(merges::with_unmerged_dependencies(state, tasks.to_vec())))?;
    all.sort_by_key(|task| task.planning.changed_seq);
    Ok(all.into_iter().map(|task| workspace.localized(task)).collect())
}

fn forecast(workspace: &mut Workspace, task: &Rc<Task>, target: &str) -> Result<Forecast> {
    let all = in_order(workspace, slice::from_ref(task))?;
    let built_on: Vec<_> = all.iter().filter(|it| it.id != task.id).map(Rc::as_ref).collect();
    Forecast::of(&workspace.localized(task.clone()), target, &built_on)
}

fn builds_on(workspace: &mut Workspace, task: &Rc<Task>, other: &Task) -> Result<bool> {
    Ok(in_order(workspace, slice::from_ref(task))?.iter().any(|it| it.id == other.id))
}
