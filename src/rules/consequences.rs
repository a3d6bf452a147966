//! This module applies the effects of one task's events on other tasks.
//!
//! The effects are decided in the same transaction as their cause. A crash therefore cannot
//! separate the two, and a plan advances without any background process.

use std::collections::BTreeSet;

use super::attempts;
use super::decision::Decision;
use super::{autopilot, graphs, merges, pulls};
use crate::domain::error::Result;
use crate::domain::event::Event;
use crate::projections::task::Task;

type Effect = fn(&mut Decision, &Task) -> Result<()>;

/// Emits the consequences of the decision's events, and then the consequences of those, until none
/// are left. This runs at the end of every transaction.
pub fn apply(decision: &mut Decision) -> Result<()> {
    let (mut seen, mut goals) = (0, BTreeSet::new());
    loop {
        while let Some(record) = decision.records().get(seen) {
            seen += 1;
            let Some(task) = record.task.as_ref().and_then(|id| decision.state.task(id)) else {
                continue;
            };
            attempts::check_event(&task, &record.event)?;
            let for_attempts = task.attempts.as_ref().map(|_| record.event.clone());
            let effects: &[Effect] = match record.event {
                _ if task.is_attempt() => &[],
                Event::TaskFailed(_) | Event::TaskCanceled { .. } => &[graphs::cancel_dependents],
                Event::TaskRetried { .. } => &[graphs::reopen_dependents],
                Event::TaskResolved { .. } => &[
                    graphs::reopen_dependents,
                    merges::request_if_automatic,
                    pulls::request_if_automatic,
                ],
                Event::ReviewRequested { .. } => &[pulls::request_if_automatic],
                _ => &[],
            };
            for_attempts.iter().try_for_each(|event| attempts::pass_on(decision, &task, event))?;
            goals.extend(decision.state.goal(&task).map(|goal| goal.id.clone()));
            effects.iter().try_for_each(|effect| effect(decision, &task))?;
        }
        let Some(goal) = goals.pop_first() else { return Ok(()) };
        autopilot::advance(decision, &goal)?;
    }
}
