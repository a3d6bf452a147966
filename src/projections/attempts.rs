//! This module tracks a task's attempts.

use std::rc::Rc;

use serde::{Deserialize, Serialize};

use super::state::State;
use super::task::Task;
use crate::domain::attempts::AttemptResult;
use crate::domain::event::Event;
use crate::domain::id::TaskId;

/// `Attempts` holds the attempts that have been made at one task.
#[derive(Clone, Debug, Default, Serialize, Deserialize)]
pub struct Attempts {
    /// Every attempt, oldest first. An attempt's number is its position, counted from 1.
    pub all: Vec<TaskId>,
    /// How many of `all` no longer count, because the task has changed or started over since.
    pub outdated: usize,
    /// The results of the attempts that count, best first. Empty until they have been compared.
    pub results: Vec<AttemptResult>,
    /// The attempt whose work became the task's.
    pub chosen: Option<TaskId>,
}

impl Attempts {
    /// Returns the attempts that count.
    pub fn current(&self) -> &[TaskId] {
        &self.all[self.outdated..]
    }

    pub fn number(&self, attempt: &TaskId) -> usize {
        self.all.iter().position(|id| id == attempt).map_or(0, |index| index + 1)
    }
}

impl Task {
    pub fn is_attempt(&self) -> bool {
        self.spec.attempt_of.is_some()
    }

    /// Returns the attempts that the task's work is still to come from.
    pub fn pending_attempts(&self) -> &[TaskId] {
        let pending = self.attempts.as_ref().filter(|it| it.chosen.is_none());
        pending.filter(|_| self.work.commit.is_none()).map_or(&[], |it| it.current())
    }

    /// Returns whether the task's work is to come from several attempts, which may have started.
    pub fn needs_attempts(&self) -> bool {
        let is_untouched = self.work.commit.is_none()
            && self.work.iterations == self.work.earlier_iterations
            && self.attempts.as_ref().is_none_or(|it| it.chosen.is_none());
        self.spec.options.attempts.as_ref().is_some_and(|agents| agents.len() > 1)
            && is_untouched
            && self.spec.base.is_some()
            && !self.is_built_from_parts()
    }

    pub(super) fn apply_to_attempts(&mut self, event: &Event) {
        let is_outdating = match event {
            Event::AttemptsStarted { attempts } => {
                return self.attempts.get_or_insert_default().all.extend_from_slice(attempts);
            }
            Event::TaskRetried { fresh, .. } => *fresh,
            Event::TaskEdited(edit) => {
                edit.changes_validation() || edit.prompt.is_some() || edit.project.is_some()
            }
            _ => false,
        };
        let Some(attempts) = &mut self.attempts else { return };
        match event {
            _ if is_outdating => {
                attempts.outdated = attempts.all.len();
                attempts.results.clear();
                attempts.chosen.take_if(|_| matches!(event, Event::TaskRetried { .. }));
            }
            Event::AttemptRanked(result) => attempts.results.push((**result).clone()),
            Event::AttemptChosen { attempt, branch, .. } => {
                attempts.chosen = Some(attempt.clone());
                let (base, baseline) = (self.work.base.clone(), self.work.baseline.clone());
                self.work.retry(None, true);
                (self.work.base, self.work.baseline) = (base, baseline);
                (self.work.iterations, self.work.earlier_iterations) = (0, 0);
                if branch.is_some() {
                    (self.work.branch, self.work.is_branch_removed) = (branch.clone(), false);
                }
            }
            _ => {}
        }
    }
}

impl State {
    /// Returns the task that `task` is an attempt at, if it is an attempt.
    pub fn attempted(&self, task: &Task) -> Option<Rc<Task>> {
        self.task(task.spec.attempt_of.as_ref()?)
    }

    /// Returns every attempt that has been made at `task`.
    pub fn attempts(&self, task: &Task) -> Vec<Rc<Task>> {
        task.attempts.iter().flat_map(|it| &it.all).filter_map(|id| self.task(id)).collect()
    }
}
