//! This module makes the gate's independent runs at the same time, once the validation has passed.
//!
//! The checks then find those results in the evidence. Only a pass is kept: a run that fails beside
//! others may have been disturbed by them, so its check makes it again.

use super::checks::judge::pin::{Judge, KeptTests};
use super::checks::{self, Check};
use super::run::{CommandRun, GateRun};
use crate::domain::checks::ValidationKind;
use crate::domain::error::Result;
use crate::domain::id::Commit;

/// Makes the runs that the remaining checks will ask for, if slots are free for two or more at once.
pub(super) fn run_ahead(gate: &mut GateRun) -> Result<()> {
    if gate.input.free_slots == 0 || !gate.input.has_changes {
        return Ok(());
    }
    let mut planned = Vec::new();
    for check in checks::for_purpose(gate.input.purpose) {
        planned.extend(runs_of(*check, gate)?);
    }
    let iteration = gate.input.iteration;
    let runs = planned.iter().map(|(kind, commit, command)| CommandRun {
        keeps_only_pass: true,
        ..CommandRun::new(*kind, iteration, Some(commit), command)
    });
    gate.run_together(runs.collect())
}

/// Returns the kind, the commit and the command of each run that `check` makes on work that passes.
fn runs_of(check: Check, gate: &GateRun) -> Result<Vec<(ValidationKind, Commit, String)>> {
    let (input, Some(commits)) = (&gate.input, gate.commits()) else { return Ok(Vec::new()) };
    let own = commits.commit.clone();
    let (kind, commit, commands) = match check {
        Check::Features => (ValidationKind::Feature, Some(own), input.feature_commands.clone()),
        Check::ProjectChecks => {
            (ValidationKind::Check, Some(own), input.checks.checks.clone().unwrap_or_default())
        }
        Check::Judge if let Some(command) = &input.command => {
            let judge = Judge::new(commits, input, None)?;
            let pinned = judge.pin(judge.default_kept_tests())?.commit;
            (ValidationKind::Pinned, pinned, vec![command.clone()])
        }
        Check::Holdout
            if let Some(command) = input.checks.holdout.as_ref().filter(|it| !it.is_empty()) =>
        {
            let pinned =
                Judge::new(commits, input, Some(command))?.pin(KeptTests::NewTests)?.commit;
            (ValidationKind::Holdout, pinned.or(Some(own)), vec![command.clone()])
        }
        _ => return Ok(Vec::new()),
    };
    Ok(commands.into_iter().filter_map(|command| Some((kind, commit.clone()?, command))).collect())
}
