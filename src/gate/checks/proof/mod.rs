//! This module finds out what the tests show about the work.
//!
//! `old_code` runs the work's tests on the base's code, to find the tests that need the change. A
//! test that only imports a new name needs the change too. So `mutation` then breaks each changed
//! function on purpose, and sees which tests notice. Both run only a `selection` of the tests where
//! that is enough.

mod mutation;
pub(in crate::gate) mod old_code;
mod selection;

use super::judge::pin::Judge;
use crate::domain::census::Census;
use crate::domain::error::Result;
use crate::domain::event::Event;
use crate::domain::limits;
use crate::domain::proof::Proof;
use crate::domain::task::FailureClass;
use crate::domain::text::{bullet_list, head_and_tail, pluralize};
use crate::gate::finding::Finding;
use crate::gate::run::GateRun;
use crate::languages::{self, chains};

const REQUEST: &str = "Add tests that call these functions as their users would, and that assert on what \
    they return or do. Keep the rest of your work as it is. If no test fits, as for layout or wording, change \
    nothing and say why. You will not be asked again.";

/// An `OwnRun` is the validation of the work itself, with which the runs on other code are compared.
struct OwnRun<'a> {
    /// The part of the validation that runs the tests.
    command: String,
    census: &'a Census,
    duration_ms: u64,
}

/// Records the work's `Proof`. If a changed function is unchecked, the agent is asked for tests once.
pub(super) fn check(gate: &mut GateRun) -> Result<Option<Finding>> {
    if gate.input.evidence.proof.is_none()
        && let Some(proof) = examine(gate)?
    {
        gate.record(Event::ProofRecorded(Box::new(proof.stored())))?;
        gate.input.evidence.proof = Some(proof);
    }
    let input = &gate.input;
    let unchecked = input.evidence.proof.as_ref().map(|it| &it.unchecked[..]).unwrap_or_default();
    if unchecked.is_empty()
        || !input.may_ask_for_tests
        || input.must_go_to_person(FailureClass::Untested)
    {
        return Ok(None);
    }
    let reason = format!("no test checks {}", pluralize(unchecked.len(), "changed function"));
    let feedback = format!(
        "The validation passes. But it also passes when the lines that you wrote in these functions \
         are broken on purpose, so no test checks them:\n{}\n\n{REQUEST}\n\n\
         Let your final summary cover the whole task. Your last one was: {}",
        bullet_list(unchecked),
        head_and_tail(&input.answer, limits::REASON_BYTES)
    );
    Ok(Some(Finding::for_agent(FailureClass::Untested, reason, feedback)))
}

/// Returns `None` if there are no commits to compare, or if no tests could be counted.
fn examine(gate: &mut GateRun) -> Result<Option<Proof>> {
    let can_examine = gate.input.has_changes && gate.input.command.is_some();
    let Some(commits) = gate.commits().filter(|_| can_examine) else { return Ok(None) };
    let own = gate.validate()?;
    let Some(census) = own.census.as_ref().filter(|census| census.size() > 0) else {
        return Ok(None);
    };
    let judge = Judge::new(commits, &gate.input, None)?;
    let command = chains::without_linters(gate.input.command.as_deref().unwrap_or_default());
    let own = OwnRun {
        command: languages::without_fail_fast(&command),
        census,
        duration_ms: own.output.duration_ms.unwrap_or_default(),
    };
    let needing = old_code::tests_that_need_the_change(gate, &judge, &own)?;
    mutation::run(gate, &judge, &own, &needing).map(Some)
}
