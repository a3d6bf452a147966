//! A plan as callers see it: its parts, and how each check of them went.

use schemars::JsonSchema;
use serde::Serialize;

use super::view::TaskView;
use crate::domain::error::Result;
use crate::domain::event::Event;
use crate::domain::id::{Commit, TaskId};
use crate::domain::run::Ruling;
use crate::domain::time::Time;
use crate::projections::task::Task;
use crate::store::Store;
use crate::workspace::Workspace;

#[derive(Clone, Serialize, JsonSchema)]
pub struct PartView {
    #[serde(flatten)]
    pub task: TaskView,
    /// Each time that it was put to the gate, oldest first.
    pub runs: Vec<RunView>,
    /// Of an assertion: the latest word on it. Null while it is pending.
    pub outcome: Option<JudgementView>,
    pub parts: Vec<Self>,
}

#[derive(Clone, Serialize, JsonSchema)]
pub struct RunView {
    pub iteration: u32,
    pub seq: u64,
    pub ts: Time,
    pub commit: Option<Commit>,
    pub passed: bool,
    pub reason: Option<String>,
    pub assertions: Vec<JudgementView>,
}

#[derive(Clone, Serialize, JsonSchema)]
pub struct JudgementView {
    pub assertion: TaskId,
    pub passed: bool,
    pub evidence: String,
}

/// A task in full, with its plan if it has one.
pub fn view(workspace: &mut Workspace, task: &Task) -> Result<TaskView> {
    let mut view = TaskView::full(&workspace.store, task)?;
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
            (TaskView::brief(&workspace.store, part)?, runs(&workspace.store, part)?);
        views.push(PartView { task, runs, outcome: None, parts: parts(workspace, part)? });
    }
    // A milestone's assertions are judged in the runs of the slices beside them.
    let mut runs: Vec<_> = views.iter().flat_map(|view| &view.runs).collect();
    runs.sort_by_key(|run| run.seq);
    let judgements: Vec<_> = runs.into_iter().flat_map(|run| run.assertions.clone()).collect();
    for view in &mut views {
        view.outcome = judgements.iter().rfind(|it| it.assertion == view.task.id).cloned();
    }
    Ok(views)
}

fn runs(store: &Store, task: &Task) -> Result<Vec<RunView>> {
    let (mut runs, mut commit, mut assertions) = (Vec::new(), None, Vec::new());
    for record in store.lines(&task.history)?.into_iter().filter_map(|line| line.record) {
        match record.event {
            Event::WorkCommitted { commit: made, .. } => commit = Some(made),
            Event::WorkSubmitted { commit: made, .. }
            | Event::PartsGathered { commit: made, .. } => commit = made,
            Event::AssertionJudged { assertion, passed, evidence } => assertions
                .push(JudgementView { assertion, passed, evidence: store.text(&evidence)? }),
            Event::IterationFinished { iteration, ruling, .. } => {
                let reason = match ruling {
                    Ruling::Void => continue,
                    Ruling::Pass { .. } => None,
                    Ruling::Retry { reason, .. } | Ruling::NeedsPerson { reason } => {
                        Some(store.text(&reason)?)
                    }
                };
                let (commit, assertions) = (commit.clone(), std::mem::take(&mut assertions));
                runs.push(RunView {
                    iteration,
                    seq: record.seq,
                    ts: record.time,
                    commit,
                    passed: reason.is_none(),
                    reason,
                    assertions,
                });
            }
            _ => {}
        }
    }
    Ok(runs)
}
