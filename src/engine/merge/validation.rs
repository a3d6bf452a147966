//! This module validates a merge before the target is moved, with the task's own validation and
//! with its project's.

use crate::domain::checks::ValidationKind;
use crate::domain::error::Result;
use crate::domain::gate_settings::LoadedGateSettings;
use crate::domain::id::Commit;
use crate::domain::limits;
use crate::domain::run::Settings;
use crate::domain::task::Verdict;
use crate::domain::text::headline;
use crate::engine::branch::project_settings;
use crate::engine::claim::session::ClaimSession;
use crate::gate::checks::{project_checks, validation};
use crate::gate::finding::Remedy;
use crate::gate::input::{GateInput, GatePurpose, WorkLocation};
use crate::gate::run::GateRun;
use crate::gate::{self, detect_command};
use crate::languages;
use crate::projections::task::Task;
use crate::rules::settings;

/// A `MergeCheck` is the result of validating a merge.
pub enum MergeCheck {
    /// The target may be moved. `skipped` describes any command that could not check the merge.
    Passed {
        skipped: Option<String>,
    },
    Failed(MergeFailure),
    /// A validation was killed twice, as the text describes. The work is not at fault, but the
    /// merge is still unchecked.
    Killed(String),
    /// A command timed out or cannot run on the target itself, as the text describes, so there is
    /// nothing to compare with.
    Unanswered(String),
}

/// A `MergeFailure` says why a merge was not accepted.
pub struct MergeFailure {
    /// The reason in one line.
    pub reason: String,
    /// The full explanation for an agent.
    pub feedback: String,
}

/// Validates `commit`, which is the merge of a task's work into `branch` at `onto`.
///
/// The task's own validation must pass. The project's validation, which is guessed if the config
/// names none, must not lose any test that passes on `onto`.
pub fn run(
    session: &mut ClaimSession,
    task: &Task,
    branch: &str,
    onto: &Commit,
    commit: &Commit,
) -> Result<MergeCheck> {
    let project = task.project()?;
    let config = project_settings::at(&session.config.clone()?, project, &onto.0)?;
    let settings = Settings { baseline: true, ..settings::of_task(task, &config)? };
    let location = WorkLocation::Commits {
        project: project.clone(),
        base: onto.clone(),
        commit: commit.clone(),
    };
    let is_waived = task.verdict == Some(Verdict::Waived);
    let purpose = if is_waived { GatePurpose::ValidationOnly } else { GatePurpose::Merge };
    let (store, command) = (&session.writer.workspace.store, task.spec.options.validate.as_ref());
    let mut own = GateInput {
        iteration: task.work.iterations.max(1),
        ..GateInput::load(store, purpose, location, command, settings)?
    };
    // The project's checks and services apply to a merge even if the task has no validation.
    let configured = settings::project_config(Some(project), &config);
    let LoadedGateSettings { junit, checks, services, .. } =
        store.load(&configured.gate.to_checks()?)?;
    own.checks.checks = own.checks.checks.or(checks);
    own.checks.services = own.checks.services.or(services);
    let mut skipped = match session.with_gate(&own, |gate| check(gate, branch, false))? {
        // A feature is merged into its goal's branch, and the goal has a gate of its own.
        MergeCheck::Passed { skipped } if task.spec.level.is_none() => skipped,
        other => return Ok(other),
    };
    let is_guess = configured.validate.is_none();
    let commands = match configured.validate {
        Some(command) => vec![languages::without_fail_fast(&command)],
        None => detect_command::test_commands_at(project, onto)?
            .iter()
            .map(|it| languages::for_comparison(it))
            .collect(),
    };
    let services = own.checks.services.clone();
    let checks =
        LoadedGateSettings { is_partial: true, junit, services, ..LoadedGateSettings::default() };
    let is_other = |command: &String| {
        let own = own.command.as_deref().map(languages::for_comparison);
        !command.trim().is_empty() && own != Some(languages::for_comparison(command))
    };
    for command in commands.into_iter().filter(is_other) {
        let (purpose, command, checks) =
            (GatePurpose::ValidationOnly, Some(command), checks.clone());
        let input = GateInput { purpose, command, checks, ..own.clone() };
        match session.with_gate(&input, |gate| check(gate, branch, is_guess))? {
            MergeCheck::Passed { skipped: more } => {
                skipped = skipped.into_iter().chain(more).reduce(|a, b| format!("{a} {b}"));
            }
            other => return Ok(other),
        }
    }
    Ok(MergeCheck::Passed { skipped })
}

/// Runs one gate on the merge. A guessed command that cannot judge the merge is skipped.
fn check(gate: &mut GateRun, branch: &str, is_guess: bool) -> Result<MergeCheck> {
    let command =
        headline(gate.input.command.as_deref().unwrap_or_default(), limits::ACTIVITY_CHARS);
    let skipped = |why: &str| MergeCheck::Passed {
        skipped: Some(format!(
            "The merge was not checked by `{command}`, which {why} on {branch}."
        )),
    };
    let Some(finding) = gate::find_faults(gate)? else {
        let last = gate.input.evidence.of_kind(ValidationKind::Plain).last();
        let Some(red) = last.filter(|run| run.output.ending.is_failure()).cloned() else {
            return Ok(MergeCheck::Passed { skipped: None });
        };
        let has_stopped = red.census.as_ref().is_some_and(|census| census.stopped_early);
        if has_stopped || validation::is_inconclusive(gate)? {
            return Ok(skipped("already fails before it has run all its tests"));
        }
        let skipped = validation::steps_after_tests(gate, &red).map(|steps| {
            format!(
                "The merge was not checked by {steps}, since earlier tests in `{command}` already \
                fail on {branch}."
            )
        });
        return Ok(MergeCheck::Passed { skipped });
    };
    let mut base_checks = gate.input.evidence.of_kind(ValidationKind::BaseCheck);
    let has_unanswered_check = base_checks.any(project_checks::has_no_answer);
    Ok(match (gate.abnormal_base_exit(), finding.abnormal_exit()) {
        (Some(ending), _) | (None, Some(ending)) if ending.was_killed() => {
            MergeCheck::Killed(format!("the merge's validation `{command}` {ending}, twice"))
        }
        (Some(_), _) if is_guess => skipped("does not finish"),
        (Some(ending), _) => MergeCheck::Unanswered(format!(
            "the merge's validation `{command}` {ending} on {branch} itself"
        )),
        // The command's set-up fails on the merge and on the target alike.
        (None, None) if is_guess && gate.input.baseline.is_none() => skipped("cannot be set up"),
        (None, _) if finding.remedy == Remedy::Person && has_unanswered_check => {
            MergeCheck::Unanswered(finding.reason)
        }
        (None, _) => {
            let feedback = match finding.remedy {
                Remedy::Agent { feedback, .. } => feedback,
                Remedy::Person => finding.reason.clone(),
            };
            let reason = format!("merged with {branch}, {}", finding.reason);
            MergeCheck::Failed(MergeFailure { reason, feedback })
        }
    })
}
