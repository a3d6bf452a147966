//! This module runs the commands in the setting `checks`, such as a type checker or a linter.
//!
//! A command that fails on the base too objects only to the problems that are new.

use super::judge::pin::{Judge, KeptTests};
use crate::domain::checks::ValidationKind;
use crate::domain::error::Result;
use crate::domain::id::Commit;
use crate::domain::limits;
use crate::domain::task::FailureClass;
use crate::domain::text::{bullet_list, headline};
use crate::formats::diagnostics;
use crate::gate::feedback;
use crate::gate::finding::{self, Finding, Remedy};
use crate::gate::run::{CommandResult, GateRun};
use crate::languages::signs;

/// Runs every command, so that the agent learns of all its faults in one iteration.
pub(super) fn check(gate: &mut GateRun) -> Result<Option<Finding>> {
    let commands = gate.input.checks.checks.clone().unwrap_or_default();
    let mut findings = Vec::new();
    if gate.input.has_changes || gate.input.base().is_none() {
        for command in &commands {
            let found = check_commit(gate, command, None)?;
            findings.extend(if found.is_some() { found } else { check_pinned(gate, command)? });
        }
    }
    Ok(findings.into_iter().reduce(Finding::and))
}

/// Runs every command on the base, and returns the results.
pub fn run_on_base(gate: &mut GateRun) -> Result<Vec<CommandResult>> {
    let (base, commands) = (gate.input.base().cloned(), gate.input.checks.checks.clone());
    let run = |command: String| gate.result(ValidationKind::BaseCheck, base.as_ref(), &command, 0);
    commands.into_iter().flatten().map(run).collect()
}

/// Runs `command` on `commit`, or on the work's own commit if that is `None`.
fn check_commit(
    gate: &mut GateRun,
    command: &str,
    commit: Option<&Commit>,
) -> Result<Option<Finding>> {
    let result = gate.result(ValidationKind::Check, commit, command, 0)?;
    if result.is_green() {
        return Ok(None);
    }
    let base = gate.input.base().cloned();
    let on_base = base.map(|base| gate.result(ValidationKind::BaseCheck, Some(&base), command, 0));
    let on_base = on_base.transpose()?.filter(|it| !it.is_green());
    let reason = feedback::reason("the check", &result.command, &result.output);
    let details = feedback::feedback("check", &result.command, &result.output);
    let finding = match on_base {
        Some(on_base) if has_no_answer(&on_base) && has_no_answer(&result) => {
            Finding::for_person(format!("{reason}; it gives no answer on the base either"))
        }
        Some(on_base) if !has_no_answer(&on_base) && !has_no_answer(&result) => {
            let new = new_problems(gate, &result, &on_base)?;
            let Some(first) = new.first().map(|it| headline(it, limits::TITLE_CHARS)) else {
                return Ok(None);
            };
            let name = headline(command, limits::ACTIVITY_CHARS);
            let feedback = format!(
                "The check `{command}` failed before your work too. Fix only what is new:\n{}\n\n{details}",
                bullet_list(&new)
            );
            let reason = format!("the check `{name}` finds something new: {first}");
            Finding::for_agent(FailureClass::Test, reason, feedback)
        }
        _ => Finding::for_agent(FailureClass::Test, reason, details),
    };
    Ok(Some(finding.with_evidence(&result)))
}

/// Runs `command` with the base's configuration, if the work has changed that.
fn check_pinned(gate: &mut GateRun, command: &str) -> Result<Option<Finding>> {
    let Some(commits) = gate.commits().filter(|_| gate.input.purpose.pins_judge()) else {
        return Ok(None);
    };
    let pinning = Judge::new(commits, &gate.input, Some(command))?.pin(KeptTests::AllTests)?;
    let Some(commit) = &pinning.commit else { return Ok(None) };
    let Some(found) = check_commit(gate, command, Some(commit))? else { return Ok(None) };
    let reason = format!(
        "the check `{}` passes only with the work's changes to its configuration\n{}",
        headline(command, limits::ACTIVITY_CHARS),
        bullet_list(&pinning.files)
    );
    let finding = match found.remedy {
        Remedy::Agent { feedback, .. } if !gate.input.must_go_to_person(FailureClass::Judge) => {
            let feedback = format!(
                "Your work does not count, since {reason}\n\nWith those files as they were: {feedback}"
            );
            Finding::for_agent(FailureClass::Judge, reason, feedback)
        }
        _ => Finding::for_person(finding::with_agents_words(&reason, &gate.input.answer)),
    };
    Ok(Some(Finding { evidence: found.evidence, ..finding }))
}

/// Returns true if a run that failed says nothing about the code.
pub fn has_no_answer(result: &CommandResult) -> bool {
    let lacks_tool = result.output.stderr.trim_end().lines().last().is_some_and(|line| {
        line.contains(": No module named ") || line.contains("no such command: ")
    });
    result.is_setup_failure
        || !result.output.ending.ran_to_completion()
        || signs::cannot_run(&result.output)
        || lacks_tool && !result.output.stderr.contains("Traceback")
}

fn new_problems(gate: &GateRun, now: &CommandResult, base: &CommandResult) -> Result<Vec<String>> {
    let changes = gate.commits().map(|it| it.repo.changes(&it.base, &it.commit)).transpose()?;
    let renames = changes.into_iter().flatten().filter_map(|change| {
        Some((change.source?.to_string_lossy().into(), change.path.to_string_lossy().into()))
    });
    let [now, before] = [now, base].map(|run| run.output.streams().join("\n"));
    Ok(diagnostics::new_problems(&now, &before, &renames.collect::<Vec<_>>()))
}
