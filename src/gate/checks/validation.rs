//! This module holds the checks that run the validation itself: on the base, on the commit, and
//! again to confirm a pass. It also runs the validations of a plan's merged features.

use super::contents;
use crate::domain::census::{Census, TestResult};
use crate::domain::checks::ValidationKind;
use crate::domain::error::Result;
use crate::domain::limits;
use crate::domain::run::Output;
use crate::domain::task::{Failure, FailureClass};
use crate::domain::text::{one_line, printable};
use crate::formats::failure;
use crate::gate::feedback;
use crate::gate::finding::Finding;
use crate::gate::input::{GateInput, GatePurpose};
use crate::gate::run::{CommandResult, CommandRun, GateRun};
use crate::languages::selection::{self, WantedTests};
use crate::languages::{self, chains, excerpt, signs};

const CANNOT_RUN_HINT: &str = "install what is missing and retry, or submit the task again with another \
    validation, or with --no-baseline if the task itself is meant to make this command work";

const SETUP_HINT: &str = "`setup:` sets another command, and `services:` what is started";

const DIAGNOSED_HINT: &str =
    "Then submit the task again. If the task itself is meant to fix this, pass --no-baseline.";

const OLD_FAILURES_HINT: &str = "; those tests failed before the work too, and `allow_failing: baseline` \
    would let them, as in `retry --allow-failing baseline`";

/// Runs the validation on the base, before any agent is called. Returns the result, and the task's
/// failure if no agent could make the validation pass. A new project is expected not to run yet.
///
/// The task's failure has already been logged, unless it is that of a set-up.
pub fn baseline(
    gate: &mut GateRun,
    is_new_project: bool,
) -> Result<(CommandResult, Option<Failure>)> {
    // The failure is logged in the same transaction as the result. Otherwise a crash between the
    // two would let the task go on to paid agent calls.
    let fails_task = &|result: &CommandResult| obstacle(result).filter(|_| !is_new_project);
    let (base, command) =
        (gate.input.base().cloned(), gate.input.command.clone().unwrap_or_default());
    let run = CommandRun::new(ValidationKind::Plain, 0, base.as_ref(), &command);
    let is_usable = !is_new_project;
    let result = gate.run(CommandRun {
        needs_setup: is_usable,
        is_diagnosed: is_usable,
        fails_task,
        ..run
    })?;
    let failure = obstacle(&result).filter(|_| is_usable || result.is_setup_failure);
    Ok((result, failure))
}

/// Returns the failure of a task whose base gave `result`, if calling an agent would be useless.
fn obstacle(result: &CommandResult) -> Option<Failure> {
    let cause = feedback::reason(result.label(), &result.command, &result.output);
    let reason = match &result.diagnosis {
        Some(diagnosis) => format!("on the base, {cause}\n{diagnosis}\n{DIAGNOSED_HINT}"),
        None if result.is_setup_failure => format!("on the base, {cause}; {SETUP_HINT}"),
        None if signs::cannot_run(&result.output) => {
            format!("on the base, {cause}; {CANNOT_RUN_HINT}")
        }
        None => return None,
    };
    Some(Failure::new(FailureClass::Infra, reason))
}

pub(super) fn check(gate: &mut GateRun) -> Result<Option<Finding>> {
    if gate.input.command.is_none() {
        return Ok(None);
    }
    if let Some(result) = repeated_failure(gate)? {
        return Ok(Some(failed(&gate.input, &result, "")));
    }
    let result = gate.validate()?;
    if !result.output.ending.ran_to_completion()
        && let Some(base) = gate.base()?.filter(|base| !base.ending.ran_to_completion())
    {
        let cause = feedback::reason(result.label(), &result.command, &result.output);
        let reason = format!(
            "{cause}; on the base it {} too, so the gate cannot tell whether the work is at fault",
            base.ending
        );
        return Ok(Some(Finding::for_person(reason).with_evidence(&result)));
    }
    if !is_acceptable(gate, &result)? {
        return Ok(Some(failed(&gate.input, &result, "")));
    }
    let Some(now) = result.census.as_ref().filter(|_| !result.is_green()) else { return Ok(None) };
    let before = gate.confirmed_base_failures()?.and_then(|base| base.census).unwrap_or_default();
    let finding = newly_failed_targets(&result, now, &before)
        .or_else(|| newly_failed_namesakes(&result, now, &before))
        .or_else(|| unreached_work(gate, &result).map(Finding::for_person));
    Ok(finding.map(|finding| finding.with_evidence(&result)))
}

/// Returns the reason for a person to decide, if allowed failures have ended the validation early.
fn unreached_work(gate: &GateRun, result: &CommandResult) -> Option<String> {
    // A merge records a caveat instead, if its task was waived or the command is the project's.
    if gate.input.purpose == GatePurpose::ValidationOnly || gate.input.checks.is_partial {
        return None;
    }
    if result.census.as_ref().is_some_and(|census| census.stopped_early) {
        let reason = "nothing new fails, but the runner stopped at an old failure, so other tests may never have run";
        return Some(reason.into());
    }
    let steps = steps_after_tests(gate, result)?;
    Some(format!(
        "nothing new fails, but the old failures may have kept {steps} from running; validate with \
        the tests alone, and list the later steps under `checks`"
    ))
}

/// Returns a list of the validation's steps that follow the tests which failed in `result`, if any do.
///
/// The gate never runs such a step by itself, since it may be one that must wait for passing tests,
/// such as a release.
pub fn steps_after_tests(gate: &GateRun, result: &CommandResult) -> Option<String> {
    let census = result.census.clone().unwrap_or_default();
    let steps = chains::steps_after_tests(&result.command, &census, &|name| gate.base_file(name));
    (!steps.is_empty())
        .then(|| format!("`{}`", one_line(&steps.join("`, `"), limits::REASON_BYTES)))
}

/// Returns a finding if a failing test only shares its name with one that failed on the base.
fn newly_failed_namesakes(
    result: &CommandResult,
    now: &Census,
    before: &Census,
) -> Option<Finding> {
    let tests = one_line(&now.newly_located_failures(before).join(", "), limits::ACTIVITY_CHARS);
    (!tests.is_empty()).then(|| {
        let reason = format!("the validation has failures that the base did not have: {tests}");
        with_output(FailureClass::Test, reason, result)
    })
}

/// Returns a finding whose feedback puts `reason` before the output of `result`.
fn with_output(class: FailureClass, reason: String, result: &CommandResult) -> Finding {
    let details = feedback::feedback(result.label(), &result.command, &result.output);
    let feedback = format!("Note that {reason}.\n\n{details}");
    Finding::for_agent(class, reason, feedback)
}

/// Returns a finding if a run with no new failing test fails in a part of the build that did not fail
/// on the base.
fn newly_failed_targets(result: &CommandResult, now: &Census, before: &Census) -> Option<Finding> {
    let targets = now.newly_failed_targets(before).join("`, `");
    if targets.is_empty() {
        return None;
    }
    let targets = one_line(&targets, limits::ACTIVITY_CHARS);
    let reason = format!("the validation fails in `{targets}`, which did not fail on the base");
    let count = |census: &Census| census.failed_targets.iter().flatten().count();
    // If no more parts fail than before, the work may only have renamed one.
    Some(if count(now) > count(before) {
        with_output(failure_class(&result.output, Some(now)), reason, result)
    } else {
        Finding::for_person(reason)
    })
}

/// Runs the tests that failed in the previous iteration, and returns the result if one fails again.
///
/// A test may fail only because it is run without the others. So it must fail with the same message, and
/// this is never done in the last iteration, nor in two iterations in a row.
fn repeated_failure(gate: &mut GateRun) -> Result<Option<CommandResult>> {
    let input = &gate.input;
    let is_due = !input.is_last && input.evidence.of_kind(ValidationKind::Plain).next().is_none();
    let before = input.last_failure.as_ref().and_then(|it| it.census.clone());
    let Some(before) = before.filter(|it| is_due && it.is_complete() && it.failed < it.size())
    else {
        return Ok(None);
    };
    let base = input.baseline.as_ref().and_then(|base| base.census.clone());
    let excused = base.filter(|_| input.checks.allows_failing()).unwrap_or_default();
    let names = before.partition_failures(&excused).1.into_iter().collect();
    let wanted = WantedTests { names, files: Vec::new() };
    let validation = input.command.as_deref().unwrap_or_default();
    let Some(command) = selection::command(validation, &wanted, &|it| gate.project_file(it)) else {
        return Ok(None);
    };
    let result = gate.result(ValidationKind::LastFailed, None, &command, 0)?;
    let cause = excerpt::cause(&printable(&result.output.streams().join("\n")));
    let fails_again = result.output.ending.is_failure()
        && cause.is_some_and(|it| gate.input.last_feedback.contains(&it))
        && result.census.iter().flat_map(Census::failures).any(|it| wanted.names.contains(it));
    Ok(fails_again.then_some(result))
}

/// Checks that the validations of a plan's merged features still pass.
pub(super) fn check_features(gate: &mut GateRun) -> Result<Option<Finding>> {
    for command in gate.input.feature_commands.clone() {
        let result = gate.result(ValidationKind::Feature, None, &command, 0)?;
        if !result.is_green() {
            let CommandResult { command, output, census, .. } = &result;
            let reason = feedback::reason("a feature's validation", command, output);
            let details = feedback::feedback(result.label(), command, output);
            let feedback = format!("This passed when its feature was merged. {details}");
            let finding =
                Finding::for_agent(failure_class(output, census.as_ref()), reason, feedback);
            return Ok(Some(finding.with_evidence(&result)));
        }
    }
    Ok(None)
}

/// Runs the validation `confirm_runs` more times, to catch a flaky pass.
pub(super) fn confirm(gate: &mut GateRun) -> Result<Option<Finding>> {
    let runs = gate.input.checks.confirm_runs.filter(|_| gate.input.command.is_some());
    for repeat in 0..runs.unwrap_or_default() as usize {
        let result = gate.validate_on(ValidationKind::Confirmation, None, repeat)?;
        if !is_acceptable(gate, &result)? {
            let preamble = format!(
                "the same commit passed at first, and failed on run {}, so it is flaky: ",
                repeat + 2
            );
            return Ok(Some(failed(&gate.input, &result, &preamble)));
        }
    }
    Ok(None)
}

/// Returns true if a run passed, or if it has only the base's own failures and the task allows
/// those.
pub(super) fn is_acceptable(gate: &mut GateRun, result: &CommandResult) -> Result<bool> {
    if !result.output.ending.is_failure() || !gate.input.checks.allows_failing() {
        return Ok(result.is_green());
    }
    let base = gate.confirmed_base_failures()?;
    if !result.is_setup_failure && is_inconclusive(gate)? {
        let before = base.and_then(|base| base.census).unwrap_or_default();
        let now = result.census.clone().unwrap_or_default();
        let has_lost_all = before.size() > 0 && now.size() == 0;
        return Ok(!has_lost_all && !now.fails_what_passed_in(&before));
    }
    let base = base.filter(|base| base.ending == result.output.ending);
    let censuses = result.census.as_ref().zip(base.as_ref().and_then(|base| base.census.as_ref()));
    Ok(censuses.is_some_and(|(now, before)| !now.unfinished && now.has_only_failures_of(before)))
}

/// Returns true if new failures cannot be told from old ones. That happens when the validation
/// covers more than this work, and it already failed on the base without a result for each test.
pub fn is_inconclusive(gate: &mut GateRun) -> Result<bool> {
    let is_opaque =
        |base: TestResult| !base.census.is_some_and(|it| it.is_complete() && it.failed > 0);
    Ok(gate.input.checks.is_partial && gate.confirmed_base_failures()?.is_some_and(is_opaque))
}

/// Returns the finding for a validation that failed. `preamble` goes before the reason.
fn failed(input: &GateInput, result: &CommandResult, preamble: &str) -> Finding {
    let CommandResult { command, output, census, .. } = result;
    let class = if result.is_setup_failure {
        FailureClass::Infra
    } else {
        failure_class(output, census.as_ref())
    };
    let before = input.baseline.as_ref().and_then(|base| base.census.as_ref());
    let may_fail = input.checks.allows_failing();
    // The names of the failing tests come first, since the output may be mostly a build log.
    let mut parts = Vec::new();
    match census.as_ref().zip(before) {
        Some((now, before)) => parts.extend(feedback::failure_lists(now, before, may_fail)),
        None if may_fail => parts.push("No tests can be told apart in the output here or on the base, so the command must succeed.".into()),
        None => {}
    }
    parts.push(feedback::feedback(result.label(), command, output));
    parts.extend((!preamble.is_empty()).then(|| format!("Note that {preamble}find the cause.")));
    parts.extend(contents::ignored_files_note(input));
    parts.extend(contents::nested_repositories_note(input).map(|note| {
        format!("Note that {note}. Delete each one's .git to have its files committed.")
    }));
    let failures =
        census.as_ref().and_then(|census| feedback::reason_with_tests(command, output, census));
    let reason = failures.unwrap_or_else(|| feedback::reason(result.label(), command, output));
    let has_only_old_failures = |(now, before): (&Census, &Census)| {
        // With `allow_failing`, a command that stopped at its first failure is rewritten to go on.
        let can_run_all = !now.stopped_early || languages::fail_fast_rewrite(command).is_some();
        let has_loaded_all = !now.unfinished && now.unloaded == 0;
        let is_old = now.has_only_failures_of(before)
            && now.newly_failed_targets(before).is_empty()
            && now.newly_located_failures(before).is_empty();
        now.failed > 0 && can_run_all && has_loaded_all && is_old
    };
    let is_old = !may_fail && census.as_ref().zip(before).is_some_and(has_only_old_failures);
    let hint = if is_old { OLD_FAILURES_HINT } else { "" };
    Finding::for_agent(class, [preamble, &reason, hint].concat(), parts.join("\n\n"))
        .with_evidence(result)
}

/// Returns the class of a failed validation. If tests ran and failed, the class is `Test`, even if
/// their output has words that suggest another class.
pub fn failure_class(output: &Output<String>, census: Option<&Census>) -> FailureClass {
    match output.ending {
        ending if ending.was_killed() => FailureClass::Test,
        ending if !ending.ran_to_completion() => FailureClass::Timeout,
        _ if signs::cannot_run(output) => FailureClass::Infra,
        _ if census.is_some_and(|census| census.failed > 0 && census.is_complete()) => {
            FailureClass::Test
        }
        _ => failure::classify(output).unwrap_or(FailureClass::Test),
    }
}
