//! This module describes an iteration for the circuit breaker, which stops an agent that is stuck.

use crate::domain::breaker::Symptoms;
use crate::domain::census::TestResult;
use crate::domain::checks::ValidationKind;
use crate::domain::error::Result;
use crate::domain::run::CallOutcome;
use crate::formats::failure;
use crate::gate::input::GateInput;
use crate::gate::run::CommandResult;
use crate::git::Repo;
use crate::projections::task::Task;
use crate::store::Store;

/// Returns the symptoms of the task's current iteration.
pub fn of(store: &Store, task: &Task) -> Result<Symptoms> {
    let work = &task.work;
    let answer =
        work.answer.as_ref().map(|answer| store.text(answer)).transpose()?.unwrap_or_default();
    if work.current.as_ref().and_then(|current| current.outcome) != Some(CallOutcome::Completed) {
        return Ok(Symptoms {
            fingerprint: failure::fingerprint(&[&answer]),
            ..Symptoms::default()
        });
    }
    let evidence = GateInput::of_task(store, task)?.evidence;
    let plain = evidence.of_kind(ValidationKind::Plain).next();
    let partial = evidence.of_kind(ValidationKind::LastFailed).next().filter(|_| plain.is_none());
    let failed_output = plain.or(partial).map(|it| &it.output).filter(|it| !it.ending.is_success());
    // The output of a few tests cannot be compared with that of all, but their failures can.
    let earlier = work.failed_iterations.last().zip(store.load(&work.last_failure)?);
    let same =
        earlier.filter(|(_, before)| partial.is_some_and(|it| has_same_failures(it, before)));
    Ok(Symptoms {
        fingerprint: match same {
            Some((iteration, _)) => iteration.symptoms.fingerprint.clone(),
            None => failed_output.and_then(|output| failure::fingerprint(&output.streams())),
        },
        contradiction: failed_output.is_some() && failure::claims_success(&answer),
        unchanged: is_unchanged(task)?,
    })
}

fn has_same_failures(run: &CommandResult, before: &TestResult) -> bool {
    let censuses = run.census.as_ref().zip(before.census.as_ref());
    censuses.is_some_and(|(now, before)| before.has_only_failures_of(now))
}

/// Returns the advice to append to the gate's feedback.
pub fn advice(symptoms: &Symptoms) -> &'static str {
    match symptoms {
        Symptoms { contradiction: true, .. } => {
            "\n\nYou reported success, and the validation failed. Run it yourself before you stop."
        }
        Symptoms { unchanged: true, .. } => "\n\nThat iteration changed no file.",
        _ => "",
    }
}

/// Returns true if the iteration changed no file. This is unknown for work in place, which gives
/// false.
fn is_unchanged(task: &Task) -> Result<bool> {
    let work = &task.work;
    let before = work.judged.as_ref().or(work.base.as_ref());
    let (Some(root), Some(before), Some(now)) = (task.spec.root(), before, &work.commit) else {
        return Ok(false);
    };
    let repo = Repo::at(root)?;
    Ok(repo.tree_of(before)? == repo.tree_of(now)?)
}
