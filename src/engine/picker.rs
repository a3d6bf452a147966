//! Which task a dispatcher takes next, and what the others wait for.

use std::rc::Rc;

use crate::domain::id::TaskId;
use crate::domain::task::Kind;
use crate::domain::time::Time;
use crate::projections::state::State;
use crate::projections::task::Task;
use crate::rules::admission::{Admission, Taker};
use crate::rules::agents::{self, Agent};
use crate::rules::obstacle::Obstacle;
use crate::rules::policy::Policy;

pub struct Picker<'a> {
    /// Absent where any task will do.
    pub only: Option<&'a [TaskId]>,
    pub policy: &'a Policy,
    /// The keys of the agents that cannot be used.
    pub unusable: &'a [Option<String>],
    /// What comes later in the log has not been reported yet, and may add to those.
    pub reported_seq: u64,
}

impl Picker<'_> {
    pub fn first_ready(&self, state: &State, now: Time) -> Option<Rc<Task>> {
        let admission = Admission::new(state, Taker::Engine(self.policy, now));
        self.candidates(state).find(|task| {
            admission.admit(task).is_ok()
                && (task.stop.is_some()
                    || !self.unusable.contains(&agent_key(state, task, self.policy, now)))
                && (task.note.is_none() || task.history.last() <= Some(&self.reported_seq))
        })
    }

    /// The first task that lacks an agent, money or disk space.
    pub fn first_waiting(&self, state: &State, now: Time) -> Option<(TaskId, Obstacle)> {
        let admission = Admission::new(state, Taker::Engine(self.policy, now));
        self.candidates(state).find_map(|task| {
            Some((task.id.clone(), admission.admit(&task).err().filter(Obstacle::is_of_means)?))
        })
    }

    /// Whether a task could start but for a rate limit. Its fallback may be one that cannot be used.
    pub fn is_paused(&self, state: &State, now: Time) -> bool {
        let admission = Admission::new(state, Taker::Engine(self.policy, now));
        let is_paused = |task: Rc<Task>| {
            Agent::of(&task.spec.options, &self.policy.config)
                .is_ok_and(|own| own.limit(state, now).is_some())
                && matches!(admission.admit(&task), Ok(()) | Err(Obstacle::Limited { .. }))
        };
        state.totals.limits(now).next().is_some() && self.candidates(state).any(is_paused)
    }

    fn candidates<'s>(&'s self, state: &'s State) -> Box<dyn Iterator<Item = Rc<Task>> + 's> {
        match self.only {
            Some(only) => Box::new(only.iter().filter_map(|id| state.task(id))),
            None => Box::new(state.queue(None, Some(Kind::Afk))),
        }
    }
}

/// That of the agent which would work the task. Nothing for one that the config lacks.
pub fn agent_key(state: &State, task: &Task, policy: &Policy, now: Time) -> Option<String> {
    let (options, config) = (&task.spec.options, &policy.config);
    let own = Agent::of(options, config).ok()?;
    Some(agents::on_duty(state, options, own.clone(), config, now).unwrap_or(own).key())
}
