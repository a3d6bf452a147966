//! Proving work: an ordered list of checks on a commit. Nothing else yields a verdict.

pub mod checkout;
pub mod feedback;
pub mod usual;
pub mod validation;

use std::path::Path;

use crate::domain::error::Result;
use crate::domain::event::RunStarted;
use crate::domain::run::Ruling;
use crate::domain::task::Verdict;
use crate::projections::task::Task;
use crate::sandbox::Sandbox;
use crate::workspace::holder::Holder;

/// What a check has to go by. It records its evidence through the holder.
pub struct Trial<'a> {
    pub holder: &'a mut Holder,
    pub sandbox: &'a dyn Sandbox,
    pub task: &'a Task,
    pub run: &'a RunStarted,
    /// Where checkouts are kept.
    pub worktrees: &'a Path,
}

/// Nothing where the work passes. Otherwise a retry with feedback, or a call for a person.
type Check = fn(&mut Trial) -> Result<Option<Ruling>>;

const CHECKS: [Check; 2] = [validation::check, is_complete];

/// Rules on the task's latest commit, or on its folder if it runs in place.
pub fn judge(trial: &mut Trial) -> Result<Ruling> {
    for check in CHECKS {
        if let Some(objection) = check(trial)? {
            return Ok(objection);
        }
    }
    let Task { spec, work, .. } = trial.task;
    let verdict = match spec.options.validate {
        None => Verdict::Unverified,
        Some(_) if work.base_passed == Some(false) && work.has_changes() => Verdict::Proven,
        Some(_) => Verdict::Passed,
    };
    Ok(Ruling::Pass { verdict })
}

/// Without a validation, nothing shows that the branch can do without what was left out of it.
fn is_complete(trial: &mut Trial) -> Result<Option<Ruling>> {
    let left_out = left_out(trial)?.filter(|_| trial.task.spec.options.validate.is_none());
    Ok(left_out.map(|note| Ruling::NeedsPerson { reason: note.into() }))
}

fn left_out(trial: &Trial) -> Result<Option<String>> {
    let paths = trial.task.work.worktrees.last().and_then(|worktree| worktree.left_out.as_ref());
    let paths = trial.holder.optional_text(paths)?;
    Ok(paths.map(|paths| {
        format!("the commit lacks the nested git repositories {}", paths.replace('\n', ", "))
    }))
}
