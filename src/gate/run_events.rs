//! This module writes the events that log the result of one of the gate's runs.

use super::input::GatePurpose;
use super::run::{CommandResult, CommandRun};
use crate::domain::census::Census;
use crate::domain::checks::Validation;
use crate::domain::event::Event;
use crate::domain::text::Text;

/// A `RunOrigin` says where a result comes from.
pub struct RunOrigin {
    /// The step that ran the command.
    pub step: Option<String>,
    pub fingerprint: Option<String>,
    /// The `seq` of the event that first logged the result, if it is reused.
    pub reused: Option<u64>,
}

/// Returns the events that log `result` as that of `run`.
pub fn of(
    run: &CommandRun,
    RunOrigin { step, fingerprint, reused }: RunOrigin,
    result: &CommandResult,
    purpose: GatePurpose,
) -> Vec<Event> {
    let (command, output) = (Text::from(&result.command), result.output.stored());
    if result.is_setup_failure {
        return vec![Event::SetupFinished { step, command, output: Box::new(output) }];
    }
    let validation = Box::new(Validation {
        step,
        iteration: run.iteration,
        kind: run.kind,
        commit: run.commit.cloned(),
        command,
        output,
        census: result.census.as_ref().map(Census::stored),
        // A diagnosis is not logged with the run, so a later task must find it out again.
        fingerprint: fingerprint.filter(|_| result.diagnosis.is_none()),
        reused,
    });
    // A merge's validation has its own event, because it is not evidence about the task's own commit.
    let finished = match purpose {
        GatePurpose::Merge | GatePurpose::ValidationOnly => Event::MergeValidated(validation),
        GatePurpose::Task | GatePurpose::Slice | GatePurpose::Guard => {
            Event::ValidationFinished(validation)
        }
    };
    [finished].into_iter().chain((run.fails_task)(result).map(Event::TaskFailed)).collect()
}
