//! When a schedule makes a task. The log says what has been dealt with, so any number of engines fire it once.

use jiff::tz::TimeZone;

use super::decision::Decision;
use super::lifecycle::{self, NewTask};
use crate::domain::error::Result;
use crate::domain::event::Event;
use crate::domain::time::Time;
use crate::formats::schedule::Schedule;
use crate::projections::state::State;

/// Brings the log into line with the config's schedules.
pub fn set(decision: &mut Decision, schedules: &[Schedule]) {
    let wanted = schedules.iter().map(|it| (it.name.clone(), Some(it.timing())));
    let gone =
        decision.state.rotas().filter(|rota| schedules.iter().all(|it| it.name != rota.name));
    let all: Vec<_> = wanted.chain(gone.map(|rota| (rota.name, None))).collect();
    for (schedule, timing) in all {
        if decision.state.rota(&schedule).and_then(|rota| rota.timing) != timing {
            decision.emit_keyed(None, None, Event::ScheduleSet { schedule, timing });
        }
    }
}

/// The first of its times that has not been dealt with, where the log has it as it now is.
pub fn next(state: &State, schedule: &Schedule, zone: &TimeZone) -> Option<Time> {
    let rota = state.rota(&schedule.name).filter(|rota| rota.timing == Some(schedule.timing()))?;
    schedule.next_after(rota.settled, zone)
}

/// However many of its times have gone by, it fires once. `task` is what it makes, or why it cannot.
pub fn fire(
    decision: &mut Decision,
    schedule: &Schedule,
    zone: &TimeZone,
    task: &Result<Vec<NewTask>>,
) {
    let state = &decision.state;
    let Some(due) = next(state, schedule, zone).filter(|due| *due <= decision.occasion.now) else {
        return;
    };
    let last = state.rota(&schedule.name).and_then(|rota| state.task(&rota.last_task?));
    let made = match (last.filter(|task| !task.has_ended() && !task.archived), task) {
        (Some(last), _) => Err(format!("its last task, {}, has not ended", last.id)),
        (None, Err(error)) => Err(error.to_string()),
        (None, Ok(task)) => {
            // A task that is refused half way must leave nothing.
            let tried =
                lifecycle::submit(&mut Decision::new(state.clone(), decision.occasion), task, None);
            tried
                .and_then(|_| lifecycle::submit(decision, task, None))
                .map_err(|error| error.to_string())
        }
    };
    let schedule = schedule.name.clone();
    match made {
        Ok(ids) => decision.emit_keyed(ids.first(), None, Event::ScheduleFired { schedule, due }),
        Err(reason) => decision.emit_keyed(
            None,
            None,
            Event::ScheduleSkipped { schedule, due, reason: reason.into() },
        ),
    };
}
