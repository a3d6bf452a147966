//! This module is the gate, which decides whether a commit is good enough and gives it its verdict.
//!
//! A `GateRun` (in `run`) puts the work that `input` describes through the `checks` for its
//! purpose. Each check returns a `Finding` (in `finding`) or nothing. `census` counts tests, and
//! `feedback` describes failed commands. `detect_command` detects a project's commands.
//!
//! The checks run commands through `CommandRunner` and read git through `Commits` (in `commits`),
//! so that `tests` can run them without starting a process. The real runner is `sandbox_runner`,
//! which uses `checkout`, `lock`, `port_retry`, `reuse` and `run_events`. `side_by_side` starts
//! independent runs together. When a run fails, `failed_run` and `diagnosis` look
//! for a cause outside the code. `comparison` runs the tests of one attempt on the code of another.
//!
//! Two words are used throughout. The *judge* is the base's tests and test runner configuration,
//! and a *census* is the count of the tests in one run.

mod census;
pub mod checkout;
pub mod checks;
pub mod commits;
pub mod comparison;
pub mod detect_command;
mod diagnosis;
mod failed_run;
pub mod feedback;
pub mod finding;
pub mod input;
pub mod lock;
mod port_retry;
mod reuse;
pub mod run;
mod run_events;
pub mod sandbox_runner;
mod side_by_side;
#[cfg(test)]
mod tests;

use self::checks::{Check, validation};
use self::finding::{Finding, Remedy};
use self::run::GateRun;
use crate::domain::agent_report::WorkOutcome;
use crate::domain::error::Result;
use crate::domain::run::Ruling;
use crate::domain::task::Verdict;

/// A `GateResult` is the gate's decision on a commit: a verdict, or a finding against it.
#[derive(Debug)]
pub enum GateResult {
    Passed(Verdict),
    Found(Finding),
}

impl GateResult {
    /// Adds the finding of a check that ran concurrently with the others.
    pub fn and(self, finding: Option<Finding>) -> Self {
        match (self, finding) {
            (result, None) => result,
            (Self::Passed(_), Some(finding)) => Self::Found(finding),
            (Self::Found(first), Some(second)) => Self::Found(first.and(second)),
        }
    }
}

impl From<GateResult> for Ruling {
    fn from(result: GateResult) -> Self {
        match result {
            GateResult::Passed(verdict) => Self::Pass { verdict },
            GateResult::Found(Finding {
                reason,
                remedy: Remedy::Agent { class, feedback },
                ..
            }) => Self::Retry { class, reason: reason.into(), feedback: feedback.into() },
            GateResult::Found(Finding { reason, remedy: Remedy::Person, .. }) => {
                Self::NeedsPerson { reason: reason.into() }
            }
        }
    }
}

/// Runs the checks, and gives the commit its verdict if they find nothing.
pub fn decide(gate: &mut GateRun) -> Result<GateResult> {
    gate.input.may_ask_for_tests &= gate.input.outcome == WorkOutcome::Done;
    let found = find_faults(gate)?;
    match checks::ending::if_unfinished(&gate.input, found) {
        Some(finding) => Ok(GateResult::Found(finding)),
        None => verdict(gate).map(GateResult::Passed),
    }
}

/// Runs the checks in order, and returns what they found as one finding.
///
/// A fault that the agent can fix ends the checks. After a fault that needs a person the checks
/// continue, so that work which a person approves has skipped none of them.
pub fn find_faults(gate: &mut GateRun) -> Result<Option<Finding>> {
    let mut found: Option<Finding> = None;
    for check in checks::for_purpose(gate.input.purpose) {
        let Some(finding) = check.run(gate)? else {
            if *check == Check::Validation {
                side_by_side::run_ahead(gate)?;
            }
            continue;
        };
        tracing::info!(?check, runs = finding.evidence.len(), "a check objects to the work");
        // Work that waits for a person anyway is not sent round again for more tests.
        gate.input.may_ask_for_tests = false;
        let all = match found.take() {
            Some(earlier) => found.insert(earlier.and(finding)),
            None => found.insert(finding),
        };
        // Every later check compares its results with the first validation run, so they cannot
        // continue if that run was killed or timed out.
        if all.remedy != Remedy::Person
            || all.abnormal_exit().is_some() && *check == Check::Validation
        {
            break;
        }
    }
    Ok(found)
}

/// Returns the verdict for work in which the checks found no fault.
fn verdict(gate: &mut GateRun) -> Result<Verdict> {
    if gate.input.command.is_none() {
        return Ok(Verdict::Unverified);
    }
    let is_green = gate.validate()?.is_green();
    if !is_green && validation::is_inconclusive(gate)? {
        return Ok(Verdict::Unverified);
    }
    let is_proven = is_green
        && match &gate.input.evidence.proof {
            Some(proof) if !proof.tests.is_empty() => true,
            Some(proof) if proof.has_tried_any() => false,
            // With no named test and no mutant, a validation that failed on the base is the proof.
            _ => gate.input.has_changes && gate.confirmed_base_failures()?.is_some(),
        };
    Ok(if is_proven { Verdict::Proven } else { Verdict::Passed })
}
