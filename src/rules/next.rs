//! A run's next step. Recovery is this same function, on the state that a dead runner left.

use super::breaker;
use crate::domain::run::{Outcome, Step};
use crate::projections::task::Task;
use crate::projections::work::Conclusion;

#[derive(Clone, Debug, PartialEq)]
pub enum Next {
    /// Record what came of a step whose runner died.
    Recover(Step),
    /// Commit what the agent left.
    Commit,
    /// Close an iteration in which the agent did not get its turn.
    Void,
    /// Fix the base and the settings.
    Begin,
    /// Validate the base.
    Baseline,
    /// Put the iteration's commit through the gate.
    Gate(Outcome),
    Iterate {
        cooldown_ms: u64,
    },
    Conclude(Conclusion),
}

/// What the holder of `token` does next. Work is saved before anything else is considered.
pub fn next(task: &Task, token: u64) -> Next {
    let work = &task.work;
    if let Some(step) = work.step() {
        return Next::Recover(step.clone());
    }
    let outcome = work.current.as_ref().and_then(|current| current.outcome);
    if let Some(current) = &work.current {
        if task.spec.base.is_some() && !current.committed {
            return Next::Commit;
        }
        if !outcome.is_some_and(Outcome::counts) {
            return Next::Void;
        }
    }
    if let Some(conclusion) = &work.conclusion {
        return Next::Conclude(conclusion.clone());
    }
    if task.stop.is_some() || task.pending_approval().is_some() {
        return Next::Conclude(Conclusion::Stopped);
    }
    let Some((_, run)) = work.run.as_ref().filter(|(started_by, _)| *started_by == token) else {
        return Next::Begin;
    };
    if let Some(outcome) = outcome {
        return Next::Gate(outcome);
    }
    if run.settings.baseline && work.baseline.is_none() {
        return Next::Baseline;
    }
    let Some(setback) = work.setbacks.last() else { return Next::Iterate { cooldown_ms: 0 } };
    let exhausted =
        (work.last_iteration() <= Some(work.iterations)).then(|| setback.failure.clone());
    match breaker::tripped(&run.settings, &work.setbacks, task.spend.known).or(exhausted) {
        Some(failure) => Next::Conclude(Conclusion::Failed(failure)),
        None => Next::Iterate { cooldown_ms: run.settings.cooldown_ms },
    }
}
