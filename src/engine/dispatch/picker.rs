//! This module chooses the task that a dispatcher claims next, and finds what the other tasks wait
//! for.

use std::rc::Rc;

use crate::domain::id::TaskId;
use crate::domain::task::{Kind, Status};
use crate::domain::time::{MINUTE_MS, Time};
use crate::projections::state::State;
use crate::projections::task::Task;
use crate::rules::admission::{Admission, Claimant};
use crate::rules::agents::HoldCause;
use crate::rules::agents::{self, Agent};
use crate::rules::obstacle::Obstacle;
use crate::rules::policy::Policy;
use crate::rules::{budgets, merges};

/// A `Picker` answers a dispatcher's questions about the queue.
pub struct Picker<'a> {
    /// The only tasks to choose from, or `None` for any task.
    pub only: Option<&'a [TaskId]>,
    pub policy: &'a Policy,
    /// The keys of the agents that cannot be used.
    pub unusable: &'a [Option<String>],
    /// The `seq` of the last event that the dispatcher has seen. A later event may show that
    /// another agent cannot be used.
    pub reported_seq: u64,
}

impl Picker<'_> {
    /// Returns the first task that can be claimed now.
    pub fn first_ready(&self, state: &State, now: Time) -> Option<Rc<Task>> {
        let admission = Admission::new(state, Claimant::Engine(self.policy, now));
        self.candidates(state).find(|task| {
            admission.admit(task).is_ok()
                && (task.stop.is_some()
                    || task.queued_merge().is_some()
                    || !self.unusable.contains(&agent_key(state, task, self.policy, now)))
                && (task.note.is_none()
                    || task.merge.is_some()
                    || task.history.last() <= Some(&self.reported_seq))
        })
    }

    /// Returns the first task that waits for a resource, such as an agent, money or disk space.
    pub fn first_waiting(&self, state: &State, now: Time) -> Option<(TaskId, Obstacle)> {
        let admission = Admission::new(state, Claimant::Engine(self.policy, now));
        self.candidates(state).find_map(|task| {
            Some((
                task.id.clone(),
                admission.admit(&task).err().filter(Obstacle::is_about_resources)?,
            ))
        })
    }

    /// Returns true if a task only waits for a rate limit, or for something else that passes soon.
    /// This includes a rate-limited task whose fallback agent cannot be used.
    pub fn is_paused(&self, state: &State, now: Time) -> bool {
        let admission = Admission::new(state, Claimant::Engine(self.policy, now));
        let is_paused = |task: Rc<Task>| {
            let config = &self.policy.config;
            let is_held = || {
                Agent::of(&task.spec.options, config)
                    .is_ok_and(|it| it.hold(state, config, now).is_some())
            };
            task.queued_merge().is_none()
                && match admission.admit(&task) {
                    Ok(()) => is_held(),
                    // A window can last a week, so only a command that names the task waits for it.
                    Err(
                        Obstacle::Limited { cause: HoldCause::Usage { .. }, .. }
                        | Obstacle::NotBefore(_),
                    ) => self.only.is_some(),
                    Err(obstacle) => matches!(obstacle, Obstacle::Limited { .. }),
                }
        };
        let is_retried_soon =
            |task: Rc<Task>| merges::pause_after_error_ms(&task).is_some_and(|ms| ms < MINUTE_MS);
        let is_fleet = self.policy.workers.iter().any(|worker| worker.machine.is_some());
        let is_awaited =
            |task: Rc<Task>| matches!(admission.admit(&task), Err(Obstacle::Awaited(_)));
        (self.only.is_some() || state.totals.limits(now).next().is_some())
            && self.candidates(state).any(is_paused)
            || (is_fleet || !self.policy.outages.is_empty())
                && self.candidates(state).any(is_awaited)
            || self.only.is_none() && state.merge_queue().any(is_retried_soon)
    }

    /// Returns true if a task in `only` may still start once a task that runs elsewhere has ended.
    pub fn awaits_others(&self, state: &State) -> bool {
        let may_start = |task: Rc<Task>| {
            // A goal waits for its parts, and only an engine runs those.
            let is_due = matches!(task.status, Status::Todo | Status::InProgress)
                && (!task.is_built_from_parts() || task.merge.is_some());
            (is_due && budgets::own_remaining(&task, &self.policy.config).is_ok()
                || task.queued_merge().is_some())
                && !task.paused
                && !task.archived
                && !task.needs_person()
        };
        let is_busy =
            || state.totals.count(Status::InProgress) > 0 || state.running().next().is_some();
        self.only.is_some_and(|only| {
            is_busy() && only.iter().filter_map(|id| state.task(id)).any(may_start)
        })
    }

    /// Returns the tasks to consider, in order. Merges come first, because they are quick and later
    /// tasks then start from newer code.
    fn candidates<'s>(&'s self, state: &'s State) -> Box<dyn Iterator<Item = Rc<Task>> + 's> {
        match self.only {
            Some(only) => {
                let tasks = || only.iter().filter_map(|id| state.task(id));
                Box::new(
                    tasks()
                        .filter(|it| it.merge.is_some())
                        .chain(tasks().filter(|it| it.merge.is_none())),
                )
            }
            None => Box::new(state.merge_queue().chain(state.queue(None, Some(Kind::Afk)))),
        }
    }
}

/// Returns the key of the agent that would run the task, or `None` if the config lacks that agent.
pub fn agent_key(state: &State, task: &Task, policy: &Policy, now: Time) -> Option<String> {
    let (options, config) = (&task.spec.options, &policy.config);
    let own = Agent::of(options, config).ok()?;
    Some(agents::available_agent(state, options, own.clone(), config, now).unwrap_or(own).key())
}
