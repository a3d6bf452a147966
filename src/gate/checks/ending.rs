//! This module stops work whose agent did not finish it: work that the agent reports as partial or
//! blocked, and work that changes nothing.

use crate::domain::agent_report::WorkOutcome;
use crate::gate::finding::{Finding, with_agents_words};
use crate::gate::input::GateInput;

/// Returns the finding for work that passes its validation without having changed anything.
pub(super) fn check_empty(input: &GateInput) -> Option<Finding> {
    let is_empty = !input.has_changes && input.base().is_some() && input.command.is_some();
    let is_allowed = input.checks.allow_empty.unwrap_or(input.is_empty_usual);
    (is_empty && !is_allowed && input.outcome == WorkOutcome::Done)
        .then(|| Finding::for_person(with_agents_words("the agent changed nothing", &input.answer)))
}

/// Sends work that its agent reports as unfinished to a person, with whatever the checks `found`.
/// Another iteration would only ask the agent to get around the obstacle that it has named.
pub fn if_unfinished(input: &GateInput, found: Option<Finding>) -> Option<Finding> {
    let how = match input.outcome {
        WorkOutcome::Done => return found,
        WorkOutcome::Partial => "the agent did only a part of the task",
        WorkOutcome::Blocked | WorkOutcome::Question => "the agent is blocked",
    };
    let besides = found.map(|finding| format!("\nBesides, {}", finding.reason));
    Some(Finding::for_person(with_agents_words(how, &input.answer) + &besides.unwrap_or_default()))
}
