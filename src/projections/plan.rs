//! A goal and its parts, read off the `parent` edges.

use std::iter;
use std::rc::Rc;

use serde::{Deserialize, Serialize};

use super::state::State;
use super::task::Task;
use crate::domain::event::{Event, Record};
use crate::domain::id::TaskId;
use crate::domain::money::Spend;
use crate::domain::plan::Level;
use crate::domain::task::Status;

/// What a task has to do with a plan, as its goal or as a part.
#[derive(Clone, Debug, Default, Serialize, Deserialize)]
pub struct Planning {
    /// Whether it has been given a milestone.
    pub is_goal: bool,
    pub autopilot: bool,
    /// The `seq` at which it was last created, reopened, done or landed.
    pub changed_seq: u64,
    /// The `seq` as of which its parts were last put to the gate, or waived. Zero for never.
    pub covered_seq: u64,
    /// The assertions of a slice's latest check, and whether each passed.
    pub judged: Vec<(TaskId, bool)>,
}

impl Planning {
    pub(super) fn apply(&mut self, record: &Record, is_gathered: bool) {
        match &record.event {
            // Or a run that fails before its gathering would be reopened for ever.
            Event::TaskFailed(_) | Event::ReviewRequested { .. }
                if !is_gathered && self.covered_seq > 0 =>
            {
                self.covered_seq = record.seq;
            }
            Event::AutopilotSet { on } => self.autopilot = *on,
            Event::TaskRetried { .. } | Event::MergeFinished(_) => self.changed_seq = record.seq,
            Event::TaskResolved { waiver, .. } => {
                self.changed_seq = record.seq;
                if waiver.is_some() || self.covered_seq == 0 {
                    self.covered_seq = record.seq;
                }
            }
            Event::PartsGathered { .. } => {
                (self.covered_seq, self.judged) = (record.seq, Vec::new());
            }
            Event::AssertionJudged { assertion, passed, .. } => {
                self.judged.push((assertion.clone(), *passed));
            }
            _ => {}
        }
    }
}

impl Task {
    pub fn is(&self, level: Level) -> bool {
        self.spec.level == Some(level)
    }

    /// Whether its work is that of its parts.
    pub fn gathers(&self) -> bool {
        self.planning.is_goal || self.is(Level::Slice)
    }

    /// Whether the plan goes on without it.
    pub fn is_dropped(&self) -> bool {
        self.deleted || self.status == Status::Canceled
    }

    /// Whether whatever comes after it in a plan can build on it.
    pub fn is_finished(&self) -> bool {
        self.status == Status::Done && !self.is_unmerged()
    }
}

impl State {
    /// The goal that a task is, or is a part of.
    pub fn goal(&self, task: &Task) -> Option<Rc<Task>> {
        if task.spec.level.is_none() {
            return task.planning.is_goal.then(|| self.task(&task.id)).flatten();
        }
        let parent = |task: &Task| self.task(task.parent.as_ref()?);
        iter::successors(parent(task), |it| parent(it)).find(|it| it.spec.level.is_none())
    }

    /// The parts directly under a task, dropped ones too, in the order that they were added.
    pub fn parts(&self, task: &Task) -> Vec<Rc<Task>> {
        task.children
            .iter()
            .filter_map(|id| self.task(id))
            .filter(|it| it.spec.level.is_some())
            .collect()
    }

    /// Those at any depth, each before its own.
    pub fn all_parts(&self, task: &Task) -> Vec<Rc<Task>> {
        self.parts(task)
            .into_iter()
            .flat_map(|part| iter::once(part.clone()).chain(self.all_parts(&part)))
            .collect()
    }

    pub fn spend_with_parts(&self, task: &Task) -> Spend {
        self.all_parts(task).iter().map(|it| it.spend).chain([task.spend]).sum()
    }

    /// Those of one level, at any depth, that still count.
    pub fn live_parts(&self, task: &Task, level: Level) -> Vec<Rc<Task>> {
        let live = self.parts(task).into_iter().filter(|part| !part.is_dropped());
        live.flat_map(
            |part| if part.is(level) { vec![part] } else { self.live_parts(&part, level) },
        )
        .collect()
    }
}
