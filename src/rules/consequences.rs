//! What one task's events mean for others. It is decided in the same transaction, so no crash can
//! come between a cause and its effect, and no process has to be running for a plan to move on.

use std::collections::BTreeSet;

use super::decision::Decision;
use super::{autopilot, graphs, merges};
use crate::domain::error::Result;
use crate::domain::event::Event;
use crate::projections::task::Task;

type Effect = fn(&mut Decision, &Task) -> Result<()>;

/// Comes after every decision. Its own events have consequences in turn.
pub fn follow(decision: &mut Decision) -> Result<()> {
    let (mut seen, mut goals) = (0, BTreeSet::new());
    loop {
        while let Some(record) = decision.records().get(seen) {
            seen += 1;
            let Some(task) = record.task.as_ref().and_then(|id| decision.state.task(id)) else {
                continue;
            };
            let effects: &[Effect] = match record.event {
                Event::TaskFailed(_) | Event::TaskCanceled { .. } => &[graphs::cancel_dependents],
                Event::TaskRetried { .. } => &[graphs::revive_dependents],
                Event::TaskResolved { .. } => {
                    &[graphs::revive_dependents, merges::request_if_automatic]
                }
                _ => &[],
            };
            goals.extend(decision.state.goal(&task).map(|goal| goal.id.clone()));
            effects.iter().try_for_each(|effect| effect(decision, &task))?;
        }
        let Some(goal) = goals.pop_first() else { return Ok(()) };
        autopilot::advance(decision, &goal)?;
    }
}
