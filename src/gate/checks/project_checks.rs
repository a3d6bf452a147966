//! This module runs the commands in the setting `checks`, such as a type checker or a linter.
//!
//! A command that fails on the base too objects only to the problems that are new.

use super::judge::pin::{Judge, KeptTests};
use crate::domain::checks::ValidationKind;
use crate::domain::error::Result;
use crate::domain::id::Commit;
use crate::domain::limits;
use crate::domain::task::FailureClass;
use crate::domain::text::{bullet_list, headline, one_line};
use crate::formats::diagnostics;
use crate::gate::feedback;
use crate::gate::finding::{self, Finding, Remedy};
use crate::gate::run::{CommandResult, GateRun};
use crate::languages::{self, chains, shell, signs};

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
    let commands = gate.input.checks.checks.clone().unwrap_or_default();
    commands.iter().filter_map(|command| on_base(gate, command).transpose()).collect()
}

/// Runs `command` on `commit`, or on the work's own commit if that is `None`.
fn check_commit(
    gate: &mut GateRun,
    command: &str,
    commit: Option<&Commit>,
) -> Result<Option<Finding>> {
    if !is_red_on_both(gate, command, commit)? {
        return check_tool(gate, command, commit);
    }
    // A tool with old problems would hide the later tools of its chain, so each is run by itself.
    let tools = chains::split::tools(command, &|name| gate.base_file(name));
    let findings = tools.iter().filter_map(|tool| check_part(gate, tool, commit).transpose());
    Ok(findings.collect::<Result<Vec<_>>>()?.into_iter().reduce(Finding::and))
}

fn is_red_on_both(gate: &mut GateRun, command: &str, commit: Option<&Commit>) -> Result<bool> {
    let is_red = |result: CommandResult| result.output.ending.is_failure();
    Ok(is_red(gate.result(ValidationKind::Check, commit, command, 0)?)
        && on_base(gate, command)?.is_some_and(is_red))
}

/// Does what `check_commit` does, for a command that cannot be split any further.
fn check_part(
    gate: &mut GateRun,
    command: &str,
    commit: Option<&Commit>,
) -> Result<Option<Finding>> {
    if !is_red_on_both(gate, command, commit)?
        || !chains::may_skip_a_tool(command, &|name| gate.base_file(name))
    {
        return check_tool(gate, command, commit);
    }
    if let Some(going_on) = chains::split::ignoring_errors(command, &|name| gate.base_file(name)) {
        return check_tool(gate, &going_on, commit);
    }
    let reason = format!(
        "the check `{}` has old problems, which may have kept its later tools from running; list \
        each tool under `checks`",
        name(command)
    );
    Ok(check_tool(gate, command, commit)?.or_else(|| Some(Finding::for_person(reason))))
}

/// Returns a command as a message shows it.
fn name(command: &str) -> String {
    headline(&command.replace(shell::PACKAGE_PATH, ""), limits::ACTIVITY_CHARS)
}

/// Does what `check_commit` does, for a command that runs one tool.
fn check_tool(
    gate: &mut GateRun,
    command: &str,
    commit: Option<&Commit>,
) -> Result<Option<Finding>> {
    let result = gate.result(ValidationKind::Check, commit, command, 0)?;
    if result.is_green() {
        return Ok(None);
    }
    let shown = result.command.replace(shell::PACKAGE_PATH, "");
    let reason = feedback::reason("the check", &shown, &result.output);
    let details = feedback::feedback("check", &result.command, &result.output);
    let finding = match on_base(gate, command)?.filter(|it| !it.is_green()) {
        Some(on_base) if has_no_answer(&on_base) => Finding::for_person(format!(
            "{reason}; on the base it lists no problems that this could be compared with"
        )),
        Some(on_base) if !has_no_answer(&result) => match new_problems(gate, &result, &on_base)? {
            new if new.is_empty() => return Ok(None),
            new => found_new(command, &new, &details),
        },
        _ => Finding::for_agent(FailureClass::Test, reason, details),
    };
    Ok(Some(finding.with_evidence(&result)))
}

fn found_new(command: &str, new: &[String], details: &str) -> Finding {
    let (name, first) = (name(command), new.iter().take(2));
    let first = one_line(&first.cloned().collect::<Vec<_>>().join(" "), limits::TITLE_CHARS);
    let feedback = format!(
        "The check `{command}` failed before your work too. Fix only what is new:\n{}\n\n{details}",
        bullet_list(new)
    );
    let reason = format!("the check `{name}` finds something new: {first}");
    Finding::for_agent(FailureClass::Test, reason, feedback)
}

/// Runs `command` on the base. Work in place has no base.
fn on_base(gate: &mut GateRun, command: &str) -> Result<Option<CommandResult>> {
    let base = gate.input.base().cloned();
    base.map(|base| gate.result(ValidationKind::BaseCheck, Some(&base), command, 0)).transpose()
}

/// Returns globs of the files that configure the project's linters and type checkers.
fn linter_config(gate: &GateRun) -> Vec<String> {
    let mut globs: Vec<_> =
        languages::each(|it| it.linter_config).map(ToString::to_string).collect();
    let tsconfig = gate.base_file("tsconfig.json");
    let extended = tsconfig.split_once("\"extends\"").and_then(|(_, rest)| rest.split('"').nth(1));
    globs.extend(extended.map(|path| shell::join_path("", path) + "*"));
    globs
}

/// Runs `command` with the base's configuration, if the work has changed that.
fn check_pinned(gate: &mut GateRun, command: &str) -> Result<Option<Finding>> {
    let Some(commits) = gate.commits().filter(|_| gate.input.purpose.pins_judge()) else {
        return Ok(None);
    };
    let mut input = gate.input.clone();
    input.checks.protect.get_or_insert_default().extend(linter_config(gate));
    let pinning = Judge::new(commits, &input, Some(command))?.pin(KeptTests::AllTests)?;
    let Some(commit) = &pinning.commit else { return Ok(None) };
    let Some(found) = check_commit(gate, command, Some(commit))? else { return Ok(None) };
    let reason = format!(
        "the check `{}` passes only with the work's changes to its configuration\n{}",
        name(command),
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
        || result.census.as_ref().is_some_and(|census| census.stopped_early)
        || !diagnostics::lists_problems(&result.output.streams().join("\n"))
        || lacks_tool && !result.output.stderr.contains("Traceback")
}

fn new_problems(gate: &GateRun, now: &CommandResult, base: &CommandResult) -> Result<Vec<String>> {
    let changes = gate.commits().map(|it| it.repo.changes(&it.base, &it.commit)).transpose()?;
    let renames = changes.into_iter().flatten().filter_map(|change| {
        Some((change.source?.to_string_lossy().into(), change.path.to_string_lossy().into()))
    });
    // The command's flags may say that warnings count.
    let [now, before] =
        [now, base].map(|it| format!("> {}\n{}", it.command, it.output.streams().join("\n")));
    Ok(diagnostics::new_problems(&now, &before, &renames.collect::<Vec<_>>()))
}
