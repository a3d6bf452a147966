//! This module keeps a dispatcher to `--until` and to the engine's hours.

use std::rc::Rc;
use std::time::Duration;

use super::Dispatcher;
use crate::domain::error::Result;
use crate::domain::run::AfterStop;
use crate::domain::time::Time;
use crate::projections::task::Task;
use crate::rules::{lifecycle, nights};
use crate::store::Sentinel;
use crate::workspace;

impl Dispatcher<'_> {
    pub(super) fn is_past_until(&self) -> bool {
        self.options.until.is_some_and(|until| until <= workspace::now())
    }

    /// Returns the time at which the runner of a new claim must stop. A merge that a person asks for is
    /// made at any hour.
    pub(super) fn deadline(&mut self, claim: &Sentinel) -> Result<Option<Time>> {
        let task = self.workspace.task(&claim.task)?;
        let since = task.claim.as_ref().map_or_else(workspace::now, |claim| claim.since);
        let is_bound = self.policy.hours.is_some() && !task.is_merging();
        // A claim outside the hours only saves the work of a dead runner.
        let end = is_bound.then(|| nights::end_of_hours(&self.policy, since).unwrap_or(since));
        Ok(end.into_iter().chain(self.options.until).min())
    }

    /// Returns how long it is until `--until`, or until the hours next begin or end.
    pub(super) fn time_to_next_change(&self) -> Duration {
        let now = workspace::now();
        let hours = self.policy.hours.as_ref().map(|it| it.current_or_next(now, &self.policy.zone));
        let changes = hours.into_iter().flat_map(<[Time; 2]>::from).chain(self.options.until);
        let next = changes.filter(|time| *time > now).min();
        next.map_or(Duration::MAX, |time| Duration::from_millis(time.since(now)))
    }

    /// Once the night is over, stops the runners that are left and then logs its summary. A runner stops
    /// by itself too, unless it was started before the hours were set or by another dispatcher.
    pub(super) fn end_night(&mut self, running: &[Rc<Task>]) -> Result<()> {
        let Some(night) = self.ended_night(workspace::now()) else { return Ok(()) };
        let is_late = |task: &&Rc<Task>| {
            self.is_own(task) && task.claim.as_ref().is_some_and(|claim| claim.since < night.1)
        };
        let late: Vec<_> = running.iter().filter(is_late).collect();
        if late.iter().any(|task| task.stop.is_none()) {
            self.workspace.transact(self.caller, |decision| {
                late.iter().try_for_each(|it| lifecycle::stop(decision, &it.id, AfterStop::Queue))
            })?;
        }
        let is_own_end = self.is_past_until();
        if late.is_empty()
            && (is_own_end || self.workspace.read(|it| Ok(nights::needs_summary(it, night)))?)
        {
            self.workspace.transact(self.caller, |decision| {
                nights::summarize(decision, night);
                Ok(())
            })?;
            self.report()?;
        }
        Ok(())
    }

    /// Returns the start and the end of the last night, unless the engine may work at `now`.
    fn ended_night(&self, now: Time) -> Option<(Time, Time)> {
        let own = self.options.until.filter(|until| *until <= now).map(|end| (self.started, end));
        let hours = self.policy.hours.as_ref();
        let hours = hours.filter(|_| nights::end_of_hours(&self.policy, now).is_none());
        let last = hours.and_then(|hours| hours.last(now, &self.policy.zone));
        last.filter(|(_, end)| own.is_none() || *end > self.started).or(own)
    }
}
