//! This module runs the holdout, a second test command that the agent never sees.
//!
//! The agent reads a finding's reason and feedback, so neither may quote the command or its output.

use super::judge::pin::{Judge, KeptTests};
use crate::domain::census::Census;
use crate::domain::checks::ValidationKind;
use crate::domain::error::Result;
use crate::domain::task::FailureClass;
use crate::gate::finding::Finding;
use crate::gate::run::{CommandResult, GateRun};
use crate::languages::signs;

const FEEDBACK: &str = "The validation passes, but a further check, which you cannot see, fails. Read the task \
                        again, and make the work right for all inputs, and not only for those in the tests.";

pub(super) fn check(gate: &mut GateRun) -> Result<Option<Finding>> {
    let Some(holdout) = gate.input.checks.holdout.clone().filter(|it| !it.is_empty()) else {
        return Ok(None);
    };
    // If the base's tests no longer pass, a person will review that anyway. In that case only the
    // scripts and the configuration are restored, and the work's tests are kept.
    let is_disputed =
        gate.input.evidence.of_kind(ValidationKind::Pinned).any(|run| !run.is_green());
    let keep = if is_disputed { KeptTests::AllTests } else { KeptTests::NewTests };
    let judge = gate.commits().map(|commits| Judge::new(commits, &gate.input, Some(&holdout)));
    let pinning = judge.map(|judge| judge?.pin(keep)).transpose()?;
    let commit = pinning.and_then(|pinning| pinning.commit);
    let result = gate.result(ValidationKind::Holdout, commit.as_ref(), &holdout, 0)?;
    let skipped = |run: &CommandResult| run.census.as_ref().map_or(0, |census| census.skipped);
    let finding = if result.summary().is_clean_pass() {
        // The holdout may also run the visible tests, and so report their skips.
        let visible = gate.input.evidence.of_kind(ValidationKind::Plain).map(skipped).max();
        let skips_more = visible.is_some_and(|visible| skipped(&result) > visible);
        skips_more.then(|| Finding::for_person("the holdout succeeds, but skips some of its tests"))
    } else if cannot_run(&result) {
        Some(Finding::for_person("the holdout cannot run"))
    } else {
        Some(Finding::for_agent(FailureClass::Holdout, "the holdout failed", FEEDBACK))
    };
    Ok(finding.map(|finding| finding.with_evidence(&result)))
}

/// Returns true if the holdout failed without testing anything, which the agent cannot fix.
fn cannot_run(result: &CommandResult) -> bool {
    let is_empty = |it: &Census| it.is_complete() && [it.size(), it.failed, it.skipped] == [0; 3];
    let lacks_script = ["can't open file", ": cannot open "]
        .iter()
        .any(|sign| result.output.stderr.contains(sign));
    result.is_setup_failure
        || signs::cannot_run(&result.output)
        || result.census.as_ref().is_some_and(is_empty)
        || lacks_script
}
