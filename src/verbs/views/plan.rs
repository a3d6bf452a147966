//! This module builds the view of a plan: its parts, and the gate's results for each.

use super::gate_runs;
use super::task::{PartView, TaskView};
use crate::domain::error::Result;
use crate::projections::task::Task;
use crate::workspace::Workspace;

/// Returns the full view of a task, with its plan if it has one.
pub fn view(workspace: &mut Workspace, task: &Task) -> Result<TaskView> {
    let mut view = TaskView::full(&workspace.store, task)?.with_context(workspace, task)?;
    let parts = parts(workspace, task)?;
    if !parts.is_empty() {
        view.spend_with_parts = Some(workspace.read(|state| Ok(state.spend_with_parts(task)))?);
        view.hierarchy = Some(parts);
    }
    Ok(view)
}

fn parts(workspace: &mut Workspace, task: &Task) -> Result<Vec<PartView>> {
    let mut views = Vec::new();
    for part in workspace.read(|state| Ok(state.parts(task)))?.iter().filter(|part| !part.deleted) {
        let (task, runs) =
            (TaskView::brief(&workspace.store, part)?, gate_runs::of_task(&workspace.store, part)?);
        views.push(PartView { task, runs, outcome: None, parts: parts(workspace, part)? });
    }
    // A milestone's assertions are judged in the gate runs of the same milestone's slices.
    let mut runs: Vec<_> = views.iter().flat_map(|view| &view.runs).collect();
    runs.sort_by_key(|run| run.seq);
    let judgements: Vec<_> = runs.into_iter().flat_map(|run| run.assertions.clone()).collect();
    for view in &mut views {
        view.outcome = judgements.iter().rfind(|it| it.assertion == view.task.id).cloned();
    }
    Ok(views)
}
