//! This module defines the summary of an ended task, which is small enough that a report can read
//! the summaries of all tasks.

use compact_str::CompactString;
use serde::{Deserialize, Serialize};

use super::task::Task;
use crate::domain::id::TaskId;
use crate::domain::money::Spend;
use crate::domain::task::{Column, FailureClass, Status, Verdict};
use crate::domain::time::Time;

/// A `FinishedTaskRow` summarizes a task that has ended.
#[derive(Clone, Debug, Serialize, Deserialize)]
pub struct FinishedTaskRow {
    pub id: TaskId,
    /// The time at which the task ended.
    pub time: Time,
    pub status: Status,
    pub column: Column,
    pub verdict: Option<Verdict>,
    pub class: Option<FailureClass>,
    pub project: Option<CompactString>,
    pub skill: CompactString,
    /// The model of the last iteration.
    pub model: Option<CompactString>,
    /// The model of the first iteration, if the task escalated to another one.
    pub escalated_from: Option<CompactString>,
    pub iterations: u32,
    /// The time from the task's first claim to its end.
    pub duration_ms: Option<u64>,
    pub spend: Spend,
    /// The fingerprint of the last failed iteration.
    pub fingerprint: Option<CompactString>,
    pub is_flaky: bool,
    /// True if the task failed or was canceled, and other tasks depend on it.
    pub blocks_dependents: bool,
    /// True if the task is a part of a plan, and so is reported through its goal.
    pub is_part: bool,
    pub is_demo: bool,
}

impl FinishedTaskRow {
    pub(super) fn of(task: &Task, time: Time) -> Self {
        let (spec, work) = (&task.spec, &task.work);
        let settings = work.run.as_ref().map(|(_, run)| &run.settings).filter(|it| it.escalates);
        let first = settings
            .map(|it| &it.model)
            .filter(|first| work.model.as_ref().is_some_and(|last| last != *first));
        Self {
            id: task.id.clone(),
            time,
            status: task.status,
            column: task.column(),
            verdict: task.verdict,
            class: task.failure.as_ref().map(|failure| failure.class),
            project: spec.project.as_ref().map(|project| project.name.as_str().into()),
            skill: spec.options.skill().into(),
            model: work.model.as_deref().map(Into::into),
            escalated_from: first.map(Into::into),
            iterations: work.iterations,
            duration_ms: task.started.map(|started| time.since(started)),
            spend: task.spend,
            fingerprint: work
                .failed_iterations
                .last()
                .and_then(|it| it.symptoms.fingerprint.as_deref())
                .map(Into::into),
            is_flaky: work.is_flaky,
            is_part: spec.level.is_some(),
            is_demo: task.is_demo(),
            blocks_dependents: matches!(task.status, Status::Failed | Status::Canceled)
                && !task.dependents.is_empty(),
        }
    }
}
