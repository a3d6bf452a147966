//! This module keeps an engine's work to its hours, and sums up a night when it ends.

use super::decision::Decision;
use super::obstacle::Obstacle;
use super::policy::Policy;
use crate::domain::event::Event;
use crate::domain::task::Status;
use crate::domain::text::pluralize;
use crate::domain::time::Time;
use crate::projections::state::State;
use crate::projections::task::Task;

/// Returns the obstacle for a task that may not start yet, by its own time or by the engine's hours.
pub fn obstacle(task: &Task, policy: &Policy, now: Time) -> Option<Obstacle> {
    let own = task.spec.options.not_before.filter(|time| now < *time);
    outside_hours(policy, own.unwrap_or(now))
        .or_else(|| Some(Obstacle::NotBefore(own?.in_zone(&policy.zone))))
}

/// Returns the obstacle for every task, if `time` is outside the engine's hours.
pub fn outside_hours(policy: &Policy, time: Time) -> Option<Obstacle> {
    let (start, _) = policy.hours.as_ref()?.current_or_next(time, &policy.zone);
    (time < start).then(|| Obstacle::Hours(start.in_zone(&policy.zone)))
}

/// Returns the time at which work that starts at `now` must stop, by the engine's hours.
pub fn end_of_hours(policy: &Policy, now: Time) -> Option<Time> {
    let (start, end) = policy.hours.as_ref()?.current_or_next(now, &policy.zone);
    (start <= now).then_some(end)
}

/// Returns true if the night that ended at `end` has no summary yet, and anything happened in it.
pub fn needs_summary(state: &State, (start, end): (Time, Time)) -> bool {
    let has_calls = || state.charges(start).next().is_some_and(|it| it.time < end);
    let has_endings = || state.finished_tasks(start).next().is_some_and(|it| it.time < end);
    let was_stopped = || state.totals.last_stop >= end;
    state.keyed_request(&key(end)).is_none() && (has_calls() || has_endings() || was_stopped())
}

/// Logs the summary of a night, unless another engine has.
pub fn summarize(decision: &mut Decision, (start, end): (Time, Time)) {
    if decision.state.keyed_request(&key(end)).is_none() {
        let summary = summary(&decision.state, start).into();
        decision.emit_keyed(None, Some(&key(end)), Event::NightEnded { since: start, summary });
    }
}

fn key(end: Time) -> String {
    format!("night:{end}")
}

/// Returns one line of counts. It names no task, since a notifier may be meant for only some projects.
fn summary(state: &State, since: Time) -> String {
    let ended: Vec<_> = state.finished_tasks(since).filter(|it| !it.is_part).collect();
    let count = |status| ended.iter().filter(|it| it.status == status).count();
    let waiting = state.may_need_person().filter(|task| task.needs_person()).count();
    format!(
        "{} done, {} failed, {waiting} waiting for you and {} still to do; cost {}",
        pluralize(count(Status::Done), "task"),
        count(Status::Failed),
        state.totals.count(Status::Todo),
        state.charged(since).spend(),
    )
}
