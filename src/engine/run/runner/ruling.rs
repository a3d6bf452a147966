//! This module ends an iteration with a ruling, from the agent's outcome and the gate's.

use super::Runner;
use crate::domain::error::Result;
use crate::domain::event::Event;
use crate::domain::plan::Level;
use crate::domain::run::{CallOutcome, Ruling};
use crate::domain::task::{FailureClass, Verdict};
use crate::engine::claim::gate_inputs;
use crate::engine::run::symptoms;
use crate::projections::task::Task;

impl Runner {
    /// Runs the gate and ends the iteration. An agent that failed may have finished the work first,
    /// but that counts only if the work can be proven.
    pub(super) fn gate(&mut self, task: &Task, outcome: CallOutcome) -> Result<()> {
        let work = &task.work;
        // Work that was only asked for more tests had been finished before this call.
        let was_finished = work.warnings.last() == Some(&FailureClass::Untested)
            && work.failed_iterations.is_empty();
        let outcome = if was_finished { CallOutcome::Completed } else { outcome };
        let is_provable = work.base_failed() && (work.has_changes() || work.base.is_none());
        let ruling = if outcome == CallOutcome::Completed || is_provable {
            Some(self.session.run_gate(task)?)
        } else {
            None
        };
        let gate_feedback = match ruling {
            Some(Ruling::Retry { feedback, .. }) if outcome != CallOutcome::Completed => {
                Some(feedback)
            }
            // Work in place is never `proven`, so there a base that failed is evidence enough.
            Some(Ruling::Pass { verdict })
                if outcome != CallOutcome::Completed
                    && verdict != Verdict::Proven
                    && work.base.is_some() =>
            {
                None
            }
            Some(ruling) => return self.finish_iteration(task, ruling),
            None => None,
        };
        let answer = self.session.writer.optional_text(work.answer.as_ref())?.unwrap_or_default();
        let gate_feedback =
            self.session.writer.optional_text(gate_feedback.as_ref())?.unwrap_or_default();
        let class = if outcome == CallOutcome::TimedOut {
            FailureClass::Timeout
        } else {
            FailureClass::Agent
        };
        let reason = format!("the agent failed: {answer}").into();
        let feedback = format!("The agent failed: {answer}\n\n{gate_feedback}").into();
        self.finish_iteration(task, Ruling::Retry { class, reason, feedback })
    }

    pub(super) fn finish_iteration(&mut self, task: &Task, mut ruling: Ruling) -> Result<()> {
        let needs_symptoms = match ruling {
            _ if task.has_level(Level::Slice) => false,
            Ruling::Retry { .. } => true,
            Ruling::Pass { .. } => !task.work.failed_iterations.is_empty(),
            _ => false,
        };
        // Read the task again, because the gate has logged events since.
        let (judged, store) = (self.session.writer.task()?, &self.session.writer.workspace.store);
        let symptoms = needs_symptoms.then(|| symptoms::of(store, &judged)).transpose()?;
        if let (Ruling::Retry { feedback, .. }, Some(symptoms)) = (&mut ruling, &symptoms) {
            *feedback = (store.text(feedback)? + symptoms::advice(symptoms)).into();
        }
        let iteration = task.work.iteration();
        let mut events = gate_inputs::judgements(&mut self.session.writer.workspace, &judged)?;
        events.push(Event::IterationFinished { iteration, ruling, symptoms });
        self.session.writer.record(events)
    }
}
