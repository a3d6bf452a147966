//! This module tracks which machine of a fleet has a task's work. Work is stranded when the task
//! continues on another machine without it.

use std::mem;
use std::rc::Rc;

use serde::{Deserialize, Serialize};

use super::keys;
use super::state::State;
use super::task::Task;
use super::work::{Work, Worktree};
use crate::domain::event::RunStarted;
use crate::domain::id::Commit;
use crate::domain::run::Step;
use crate::domain::time::Time;

/// `Stranded` describes the work that a task left behind on one machine.
#[derive(Clone, Debug, Serialize, Deserialize)]
pub struct Stranded {
    pub machine: String,
    /// The token of the task's last claim on that machine.
    pub token: u64,
    /// The task's latest run at that time, with the token of its claim.
    pub run: Option<(u64, Box<RunStarted>)>,
    /// The task's latest commit in the log at that time, or its base if it had no commit.
    pub commit: Option<Commit>,
    pub worktrees: Vec<Worktree>,
    pub steps: Vec<Step>,
}

/// A `MachineState` says on which machines of a fleet a task's worktrees and steps are.
#[derive(Clone, Debug, Default, Serialize, Deserialize)]
pub struct MachineState {
    /// The machine of the task's latest claim.
    pub machine: String,
    /// The token of the task's latest claim.
    pub token: u64,
    /// The time until which a task with unsaved work waits for `machine` to come back.
    pub awaited_until: Time,
    pub stranded: Vec<Stranded>,
}

impl Work {
    /// Returns the machine of the task's latest claim, or `None` if that was not in a fleet.
    pub fn machine(&self) -> Option<&String> {
        self.machine_state.as_ref().map(|it| &it.machine)
    }

    /// Returns the oldest work that is stranded on `machine`.
    pub fn stranded_on(&self, machine: Option<&String>) -> Option<&Stranded> {
        self.machine_state.as_ref()?.stranded.iter().find(|it| Some(&it.machine) == machine)
    }

    /// Returns the unfinished steps on all machines.
    pub fn all_steps(&self) -> impl Iterator<Item = &Step> {
        let stranded = self.machine_state.iter().flat_map(|it| &it.stranded);
        self.steps.iter().chain(stranded.flat_map(|it| &it.steps))
    }

    /// Returns whether the task has worktrees, steps or uncommitted work, which only its machine
    /// can reach.
    pub fn is_bound_to_machine(&self) -> bool {
        !self.worktrees.is_empty()
            || !self.steps.is_empty()
            || self.current.as_ref().is_some_and(|it| !it.committed)
    }

    /// Records a new claim on `machine`. Does nothing outside a fleet.
    pub(super) fn move_to(&mut self, machine: Option<&String>, token: u64) {
        let Some(machine) = machine else { return };
        // An agent stores its conversations locally, so another machine cannot resume one.
        if self.machine() != Some(machine) {
            self.forget_conversation();
        }
        let machine_state = self.machine_state.get_or_insert_default();
        (machine_state.machine, machine_state.token) = (machine.clone(), token);
    }

    /// Records the task's worktrees and steps as left behind on `machine`.
    pub(super) fn strand(&mut self, machine: &str) {
        self.current.take_if(|current| !current.committed);
        let machine_state = self.machine_state.get_or_insert_default();
        machine_state.stranded.push(Stranded {
            machine: machine.into(),
            token: machine_state.token,
            run: self.run.clone(),
            commit: self.commit.clone().or(self.base.clone()),
            worktrees: mem::take(&mut self.worktrees),
            steps: mem::take(&mut self.steps),
        });
    }

    /// Removes the oldest record of stranded work on `machine`.
    pub(super) fn forget_stranded(&mut self, machine: &str) {
        if let Some(MachineState { stranded, .. }) = self.machine_state.as_deref_mut()
            && let Some(at) = stranded.iter().position(|it| it.machine == machine)
        {
            stranded.remove(at);
        }
    }
}

impl Task {
    /// Returns whether the runner's lease is so near its end that the agent must be stopped now, to
    /// have exited before the lease expires.
    pub fn is_lease_expiring(&self, now: Time) -> bool {
        let claim = self.claim.as_ref().filter(|claim| claim.dispatcher.is_some());
        claim.is_some_and(|claim| {
            claim.expires_at.is_some_and(|end| end.since(now) < claim.ttl_ms / 4)
        })
    }
}

impl State {
    pub fn with_stranded_work(&self) -> impl Iterator<Item = Rc<Task>> {
        self.scan(keys::STRANDED.into())
    }
}
