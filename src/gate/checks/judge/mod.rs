//! This module checks the work against the *judge*, which is the base's tests and test runner
//! configuration.
//!
//! The work must pass with the judge unchanged, and must not lose any of its tests. To *pin* the
//! judge is to make a commit that has the work's code and the base's judge.
//!
//! `pin` makes that commit. It uses `files` to read what the work changed, and `calls` to find the
//! scripts that the validation calls.

pub mod base_files;
mod calls;
pub(in crate::gate) mod files;
pub mod pin;

use self::pin::{Judge, KeptTests, PinnedJudge};
use super::validation::{is_acceptable, is_inconclusive};
use crate::domain::census::TestResult;
use crate::domain::checks::{JudgeChanges, ValidationKind};
use crate::domain::error::Result;
use crate::domain::event::Event;
use crate::domain::limits;
use crate::domain::task::FailureClass;
use crate::domain::text::{bullet_list, head_and_tail};
use crate::gate::census::{SourceFacts, missing_failures, why_not_a_pass};
use crate::gate::feedback;
use crate::gate::finding::{self, Finding};
use crate::gate::input::GateInput;
use crate::gate::run::{CommandResult, GateRun, WorkCommits};

const ADVICE: &str = "Make the tests pass as they were, with none removed or skipped. If the task really needs \
                      this change, keep it and say why: a person will then decide.";

pub(super) fn check(gate: &mut GateRun) -> Result<Option<Finding>> {
    if gate.input.command.is_none() {
        return Ok(None);
    }
    let (own, base) = (gate.validate()?, gate.base()?);
    let allows_failures = gate.input.checks.allows_failing();
    let Some(commits) = gate.commits() else {
        let facts = SourceFacts::default().allowing_failures(allows_failures);
        let cause = why_not_a_pass(&own.summary(), base.as_ref(), facts);
        return Ok(cause.map(|cause| {
            finding(&gate.input, &cause, &PinnedJudge::default(), None).with_evidence(&own)
        }));
    };
    let judge = Judge::new(commits, &gate.input, None)?;
    let pinning = judge.pin(judge.default_kept_tests())?;
    record(gate, &judge, &pinning)?;
    if let Some(cause) = lost_tests(&judge, &pinning)? {
        return Ok(Some(finding(&gate.input, &cause, &pinning, None)));
    }
    let facts = judge.source_facts(&pinning).allowing_failures(allows_failures);
    let pinned = match &pinning.commit {
        Some(commit) => Some(gate.validate_on(ValidationKind::Pinned, Some(commit), 0)?),
        None => None,
    };
    if let Some(pinned) = &pinned
        && !passes_when_pinned(gate, &judge, pinned, &own)?
    {
        let cause = "the work passes only with its own changes to the tests or their configuration, and fails with the original ones";
        return Ok(Some(finding(&gate.input, cause, &pinning, Some(pinned)).with_evidence(pinned)));
    }
    let pinned = pinned.map(|pinned| pinned.summary());
    let cause = census_objection(&own.summary(), pinned.as_ref(), base.as_ref(), facts);
    Ok(cause.map(|cause| finding(&gate.input, &cause, &pinning, None).with_evidence(&own)))
}

/// Returns a reason if tests are gone in a way that pinning cannot undo.
fn lost_tests(judge: &Judge, pinning: &PinnedJudge) -> Result<Option<String>> {
    if pinning.has_lost_tests {
        return Ok(Some("tests were deleted with the file that held them".into()));
    }
    let module = judge.dropped_module()?;
    Ok(module.map(|name| {
        format!("the module `{name}` is no longer compiled, and so neither are its tests")
    }))
}

/// Returns true if the work does as well with the base's judge as with its own tests.
fn passes_when_pinned(
    gate: &mut GateRun,
    judge: &Judge,
    pinned: &CommandResult,
    own: &CommandResult,
) -> Result<bool> {
    // The commit still fails, as `allow_failing` lets it, so its changes to the tests cannot have
    // made it pass.
    if !own.is_green() && is_inconclusive(gate)? {
        return Ok(true);
    }
    let Some(census) = pinned.census.as_ref().filter(|_| !pinned.is_green()) else {
        return Ok(pinned.is_green());
    };
    let has_run_all =
        census.is_complete() && own.census.as_ref().is_some_and(|own| own.suites <= census.suites);
    if census.short_of_coverage && census.failed == 0 && has_run_all {
        // The base's tests pass, but cannot be expected to cover new code. Check coverage with the
        // work's tests and the base's configuration.
        let Some(commit) = judge.pin(KeptTests::AllTests)?.commit else { return Ok(true) };
        return Ok(gate.validate_on(ValidationKind::PinnedConfig, Some(&commit), 0)?.is_green());
    }
    Ok(own.census.as_ref().is_some_and(|own| census.has_only_failures_of(own))
        && is_acceptable(gate, pinned)?)
}

/// Returns a reason if the censuses of a passing run show that tests have gone missing.
fn census_objection(
    own: &TestResult,
    pinned: Option<&TestResult>,
    base: Option<&TestResult>,
    facts: SourceFacts,
) -> Option<String> {
    // The base's tests are looked up by name only in a run where the work cannot have renamed them.
    let objection_to_old_tests = |run: &TestResult| {
        why_not_a_pass(run, base, facts).or_else(|| missing_failures(run, base, facts))
    };
    let Some(pinned) = pinned else { return objection_to_old_tests(own) };
    // Comparing the work's own run with the base is not enough: new tests can make up for lost
    // ones, and a different reporter can hide the count. The pinned run is therefore compared
    // with both.
    let against_pinned = || why_not_a_pass(own, Some(pinned), facts.without_editable_tests());
    let objection_to_own_run =
        own.census.as_ref().and_then(|_| why_not_a_pass(own, base, facts).or_else(against_pinned));
    objection_to_own_run.or_else(|| objection_to_old_tests(pinned))
}

/// Returns true if `commits.commit`, which is older than the base, lacks some of the base's tests.
pub fn lacks_base_tests(commits: WorkCommits, input: &GateInput) -> Result<bool> {
    let pinning = Judge::new(commits, input, None)?.pin(KeptTests::NewTests)?;
    Ok(pinning.commit.is_some() || pinning.has_lost_tests)
}

/// Logs the work's changes to the judge, once.
fn record(gate: &mut GateRun, judge: &Judge, pinning: &PinnedJudge) -> Result<()> {
    if gate.input.evidence.has_logged_judge || pinning.files.is_empty() {
        return Ok(());
    }
    gate.input.evidence.has_logged_judge = true;
    gate.record(Event::JudgeChanged(Box::new(JudgeChanges {
        iteration: gate.input.iteration,
        files: pinning.files.iter().collect(),
        patch: head_and_tail(&judge.patch(pinning)?, limits::PATCH_BYTES).into(),
    })))
}

/// Returns the finding for a change to the judge. The agent gets one chance to fix it. After that,
/// or if no iteration is left, a person decides.
fn finding(
    input: &GateInput,
    cause: &str,
    pinning: &PinnedJudge,
    pinned: Option<&CommandResult>,
) -> Finding {
    let reason = match &pinning.files[..] {
        [] => cause.into(),
        files => format!("{cause}\n{}", bullet_list(files)),
    };
    // An agent that has already given its reason would only repeat it in another iteration.
    if input.must_go_to_person(FailureClass::Judge) || input.reason_for_changed_tests.is_some() {
        let words = input.reason_for_changed_tests.as_ref().unwrap_or(&input.answer);
        return Finding::for_person(finding::with_agents_words(&reason, words));
    }
    let mut parts = vec![format!("The validation succeeds, but that does not count: {reason}")];
    parts.extend(pinned.map(|run| {
        let details = feedback::feedback(run.label(), &run.command, &run.output);
        format!("This is what happens with those files as they were. {details}")
    }));
    if !pinning.removed_tests.is_empty() {
        parts.push(format!(
            "Your commit no longer has these tests:\n{}",
            bullet_list(&pinning.removed_tests)
        ));
    }
    parts.push(ADVICE.into());
    Finding::for_agent(FailureClass::Judge, reason, parts.join("\n\n"))
}
