//! This module chooses the next step of a run.
//!
//! Crash recovery uses the same function, applied to the state that a dead runner left.

use super::breaker;
use crate::domain::plan::Level;
use crate::domain::run::{AfterStop, CallOutcome, Purpose, Step};
use crate::domain::text::Text;
use crate::projections::task::Task;
use crate::projections::work::{Conclusion, FailedIteration};

/// A `Next` is the step that a runner must take next.
#[derive(Clone, Debug, PartialEq, strum::IntoStaticStr)]
pub enum Next {
    /// Record the outcome of a step whose runner died.
    Recover(Step),
    /// Commit the changes that the agent left.
    Commit,
    /// Close an iteration without counting it, because the agent call was cut short or never ran,
    /// or because the agent has a question.
    Void,
    /// Start a run, which determines its base and its settings.
    Begin,
    /// Run the validation on the base.
    Baseline,
    /// Put the iteration's commit through the gate.
    Gate(CallOutcome),
    /// Wait for the cooldown, and then call the agent.
    Iterate { cooldown_ms: u64 },
    /// Start, wait for or compare the task's attempts.
    Attempts,
    /// Merge a done task into its target.
    Merge,
    /// Call the planner.
    Plan,
    /// Turn the planner's answer into questions or a plan.
    Digest(CallOutcome, Text),
    /// Collect the work that the parts of a slice or a goal have built.
    Gather,
    /// End the run.
    Conclude(Conclusion),
}

/// Returns the next step for the holder of the claim `token`. Saving unsaved work comes before any
/// request to stop.
pub fn next(task: &Task, token: u64) -> Next {
    let work = &task.work;
    if let Some(step) = work.step() {
        return Next::Recover(step.clone());
    }
    if task.is_merging() {
        return if task.stop.is_some() { Next::Conclude(Conclusion::Stopped) } else { Next::Merge };
    }
    if let Some((outcome, answer)) = task.interview.as_ref().and_then(|it| it.reply.clone()) {
        return Next::Digest(outcome, answer);
    }
    let outcome = work.current.as_ref().and_then(|current| current.outcome);
    if let Some(current) = &work.current {
        if task.spec.base.is_some() && !current.committed {
            return Next::Commit;
        }
        if !outcome.is_some_and(CallOutcome::counts_as_iteration) || work.question().is_some() {
            return Next::Void;
        }
    }
    // A message that the agent has not heard gets it one more iteration, whatever the gate decided.
    let has_more_to_hear = work.has_unheard_message() && task.stop != Some(AfterStop::Cancel);
    if let Some(conclusion) = work.conclusion.as_ref().filter(|_| !has_more_to_hear) {
        return Next::Conclude(conclusion.clone());
    }
    if task.stop.is_some() || task.pending_approval().is_some() {
        return Next::Conclude(Conclusion::Stopped);
    }
    let Some((_, run)) = work.run.as_ref().filter(|(started_by, _)| *started_by == token) else {
        return Next::Begin;
    };
    if run.purpose == Purpose::Plan {
        let is_due = task.interview.as_ref().is_some_and(|it| it.needs_planner());
        return if is_due { Next::Plan } else { Next::Conclude(Conclusion::Stopped) };
    }
    if let Some(outcome) = outcome {
        return Next::Gate(outcome);
    }
    if task.has_level(Level::Slice) {
        let faulted =
            |it: &FailedIteration| Next::Conclude(Conclusion::Faulted(it.failure.clone()));
        return work.failed_iterations.last().map_or(Next::Gather, faulted);
    }
    if task.is_built_from_parts() && !work.is_gathered {
        return Next::Gather;
    }
    if run.settings.baseline && work.baseline.is_none() {
        return Next::Baseline;
    }
    if task.needs_attempts() {
        return Next::Attempts;
    }
    let Some(failed) = work.failed_iterations.last().filter(|_| !has_more_to_hear) else {
        return Next::Iterate { cooldown_ms: 0 };
    };
    let exhausted =
        (work.last_iteration() <= Some(work.iterations)).then(|| failed.failure.clone());
    match breaker::tripped(&run.settings, &work.failed_iterations, task.spend.known).or(exhausted) {
        Some(failure) => Next::Conclude(Conclusion::Failed(failure)),
        None => Next::Iterate { cooldown_ms: run.settings.cooldown_ms },
    }
}

/// Returns the purpose of the task's next run.
pub fn purpose(task: &Task) -> Purpose {
    match task.repair_iterations() {
        _ if task.interview.is_some() => Purpose::Plan,
        _ if task.has_level(Level::Slice) => Purpose::Review,
        Some(_) => Purpose::Repair,
        None => Purpose::Build,
    }
}
