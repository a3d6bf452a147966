//! This module holds the rules for work that lands through a pull request: when one is opened, what it
//! shows, and what its end means for the task.

use std::collections::HashSet;

use super::decision::Decision;
use super::settings::project_config;
use super::{claims, lifecycle, merges};
use crate::domain::config::Config;
use crate::domain::error::{Error, Result};
use crate::domain::event::Event;
use crate::domain::id::Commit;
use crate::domain::id::TaskId;
use crate::domain::merge::{MergeMode, MergeResult};
use crate::domain::pull::{Offer, PullConfig};
use crate::domain::run::DiffSize;
use crate::domain::task::{FailureClass, Source, Spec, Status, Verdict};
use crate::projections::pull::Pull;
use crate::projections::state::State;
use crate::projections::task::Task;

const DEFAULT_ROUNDS: u32 = 3;

/// Returns the settings for the pull requests of a task's project.
pub fn settings(spec: &Spec, config: &Config) -> PullConfig {
    let own = project_config(spec.project.as_ref(), config).pull_requests.unwrap_or_default();
    let usual = config.task_defaults.pull_requests.clone().unwrap_or_default();
    PullConfig {
        remote: own.remote.or(usual.remote),
        rounds: own.rounds.or(usual.rounds),
        auto_merge: own.auto_merge.or(usual.auto_merge),
    }
}

/// Returns true if the task or its project says `merge: pr`. A part of a plan lands on its goal's
/// branch instead.
pub fn is_wanted(spec: &Spec, config: &Config) -> bool {
    let configured =
        project_config(spec.project.as_ref(), config).merge.or(config.task_defaults.merge);
    spec.level.is_none() && spec.options.merge.or(configured.map(|it| it.0)) == Some(MergeMode::Pr)
}

/// Returns how many more times the task's agent may be sent back for its pull request.
pub fn rounds_left(task: &Task, config: &Config) -> u32 {
    let limit = settings(&task.spec, config).rounds.map_or(DEFAULT_ROUNDS, |count| count.0);
    task.live_pull().filter(|it| it.has_rounds).map_or(0, |it| limit.saturating_sub(it.rounds))
}

/// Returns true if the task has work that the gate has passed, or has left to a person to judge.
fn has_judged_work(task: &Task) -> bool {
    let is_judged =
        task.status == Status::Done || task.status == Status::Review && !task.is_asking();
    is_judged && task.work.has_changes() && !task.work.merged && !task.work.has_unapproved_flag()
}

/// Asks for a pull request for a task, and for the unmerged tasks that it is built on. Returns the ids
/// of all of them.
pub fn request(decision: &mut Decision, id: &TaskId, has_rounds: bool) -> Result<Vec<TaskId>> {
    restore_closed(decision, &*decision.task(id)?);
    let mut tasks = vec![decision.task(id)?];
    tasks.extend(merges::unmerged_dependencies(&decision.state, &tasks[0]));
    let mut tasks = merges::with_unmerged_dependencies(&decision.state, tasks);
    tasks.sort_by_key(|task| task.seq);
    tasks.dedup_by_key(|task| task.seq);
    for task in tasks.iter().filter(|task| task.id == *id || task.live_pull().is_none()) {
        let about = |error: Error| {
            if task.id == *id { error } else { error.about("it is built on other work") }
        };
        let target = checked_target(task).map_err(about)?.into();
        decision.emit(&task.id, Event::PullRequested { target, has_rounds });
    }
    Ok(tasks.iter().map(|task| task.id.clone()).collect())
}

/// Gives its verdict back to a task that was canceled because its pull request was closed.
fn restore_closed(decision: &mut Decision, task: &Task) {
    let closed = task.pull.as_ref().filter(|it| it.has_ended && task.status == Status::Canceled);
    let offer = closed.and_then(|pull| pull.publication()).map(|it| &it.offer);
    let offer = offer.filter(|it| Some(&it.commit) == task.work.commit.as_ref());
    if let Some(verdict) = offer.and_then(|it| it.verdict) {
        decision.emit(&task.id, claims::resolved_event(task, verdict, None));
    }
}

fn checked_target(task: &Task) -> Result<&str> {
    let cause = match task.target() {
        _ if task.archived || task.deleted => "is archived or deleted".into(),
        _ if task.spec.level.is_some() => "is a part of a plan, whose goal lands as a whole".into(),
        _ if task.merge.is_some() => "is in the merge queue".into(),
        _ if task.work.merged => "is merged already".into(),
        _ if task.work.has_unapproved_flag() => "adds what must not be published".into(),
        _ if !task.has_ended() || task.work.has_changes() && !has_judged_work(task) => {
            format!("is {}, and has no work that has passed the gate", task.status.describe())
        }
        _ if !task.work.has_changes() => "has no commits to open a pull request for".into(),
        Some(target) => return Ok(target),
        None => "was not submitted from a branch".into(),
    };
    Err(Error::refused(format!("{} {cause}", task.id)))
}

/// Returns true if the task's work may be pushed without a person's word. A push can run the
/// repository's CI, so an outsider's task needs approval, unless its sender could push too.
pub fn may_push(task: &Task) -> bool {
    !task.spec.source.is_external()
        || task.spec.source == Source::GithubWebhook
        // An outsider's own request for a pull request needs approval, so one without is a person's.
        || task.approval.as_ref().map_or(task.spec.options.merge == Some(MergeMode::Pr), |it| it.is_granted)
}

/// Asks for the pull request of a task that has `merge: pr`, once the gate has judged its work.
#[expect(clippy::unnecessary_wraps, reason = "`consequences::Effect` needs this signature")]
pub(super) fn request_if_automatic(decision: &mut Decision, task: &Task) -> Result<()> {
    let is_due =
        task.merge_mode() == Some(MergeMode::Pr) && task.live_pull().is_none() && may_push(task);
    if let Some(target) = checked_target(task).ok().filter(|_| is_due) {
        decision.emit(&task.id, Event::PullRequested { target: target.into(), has_rounds: true });
    }
    Ok(())
}

/// Returns what the task's pull request should show now. Returns `None` while its work is not fit to
/// push, and an error while it waits for the tasks that it is built on.
pub fn offer(state: &State, task: &Task) -> Result<Option<Offer>> {
    let Some((pull, commit)) = task.wanted_pull().zip(task.work.commit.clone()) else {
        return Ok(None);
    };
    // Work that the gate objects to may open a draft, but never replaces what was pushed before.
    let is_first = pull.publication().is_none_or(|it| it.offer.commit == commit);
    if !has_judged_work(task) || task.claim.is_some() || task.status != Status::Done && !is_first {
        return Ok(None);
    }
    let waits = |cause: String| Error::temporary(format!("it is built on {cause}"));
    let base = match &*merges::unmerged_dependencies(state, task) {
        [] => pull.target.clone(),
        [parent] if let Some(other) = landed_elsewhere(state, task, parent) => {
            let parent = &parent.id;
            return Err(waits(format!(
                "{parent}, whose branch lacks {other}, so it must land first"
            )));
        }
        [parent] if parent.live_pull().is_some_and(|it| it.published.is_some()) => {
            parent.id.branch()
        }
        [parent] => {
            let error = waits(format!("{}, which has no open pull request", parent.id));
            return Err(error.hint(format!("`nightsmith pr {}` opens one", parent.id)));
        }
        several => {
            let ids: Vec<_> = several.iter().map(|it| it.id.as_str()).collect();
            return Err(waits(format!(
                "several pull requests ({}), which must land first",
                ids.join(" and ")
            )));
        }
    };
    Ok(Some(Offer { commit, verdict: task.verdict, base, is_draft: !task.may_ship_unattended() }))
}

/// Returns true if a person has rejected, canceled or deleted the task, whose pull request must then not
/// pass.
pub fn is_turned_down(task: &Task) -> bool {
    task.deleted
        || task.status == Status::Canceled
        || task.failure.as_ref().is_some_and(|it| it.class == FailureClass::Rejected)
}

/// Returns true if the task is done with the work that its pull request shows, and that needs no person.
pub fn may_auto_merge(task: &Task) -> bool {
    let shown = task.wanted_pull().and_then(|pull| pull.publication()).map(|it| &it.offer);
    task.status == Status::Done
        && shown.is_some_and(|it| !it.is_draft && Some(&it.commit) == task.work.commit.as_ref())
}

/// Returns true if the forge's auto-merge is on for work that may no longer merge by itself.
pub fn must_stop_auto_merge(task: &Task) -> bool {
    task.live_pull().is_some_and(|it| it.auto_merge_head.is_some()) && !may_auto_merge(task)
}

/// Returns true if the pull request still has the status of work that a person has turned down.
pub fn must_withdraw_status(task: &Task) -> bool {
    is_turned_down(task) && task.live_pull().is_some_and(Pull::has_status)
}

/// Returns true if the forge has yet to be told that the work on the pull request must not be merged.
pub fn may_merge_unwanted(task: &Task) -> bool {
    must_stop_auto_merge(task) || must_withdraw_status(task)
}

/// Returns a merged dependency of `task` on which its other dependency `parent` is not built.
fn landed_elsewhere(state: &State, task: &Task, parent: &Task) -> Option<TaskId> {
    let (mut pending, mut of_parent) = (parent.depends_on.clone(), HashSet::new());
    while let Some(next) = pending.pop().and_then(|id| state.task(&id)) {
        if of_parent.insert(next.id.clone()) {
            pending.extend_from_slice(&next.depends_on);
        }
    }
    let others = task.depends_on.iter().filter(|id| !of_parent.contains(id));
    others.filter_map(|id| state.task(id)).find(|it| it.work.merged).map(|it| it.id.clone())
}

/// A `Landing` says what the merge of a pull request has brought into its target.
pub struct Landing {
    pub result: MergeResult,
    /// True if the merge has all of the task's work.
    pub has_work: bool,
    /// The size and the commit of the work that was pushed last, if the task has later work.
    pub earlier_work: Option<(DiffSize, Commit)>,
}

/// Records that a task's pull request was merged with this `landing`, or else closed. Does nothing while
/// the task is claimed, but for stopping the agent of a closed one.
pub fn end(decision: &mut Decision, id: &TaskId, landing: Option<&Landing>) -> Result<()> {
    let task = decision.task(id)?;
    let Some(pull) = task.live_pull() else { return Ok(()) };
    if task.claim.is_some() || task.work.needs_recovery() {
        let must_stop = landing.is_none() && task.is_held_by_engine() && task.stop.is_none();
        return must_stop.then(|| lifecycle::cancel(decision, id.as_str())).transpose().map(drop);
    }
    decision.emit(id, Event::PullEnded { merged: landing.map(|it| it.result.commit.clone()) });
    let offer = pull.publication().map(|it| &it.offer);
    let offer = offer.filter(|it| Some(&it.commit) == task.work.commit.as_ref());
    match landing {
        None if task.status == Status::Canceled => {}
        None => {
            let reason = Some("its pull request was closed".into());
            decision.emit(id, Event::TaskCanceled { reason, cause: None });
        }
        Some(Landing { result, has_work: true, .. }) => {
            if task.status != Status::Done {
                let verdict = offer.and_then(|it| it.verdict);
                let waiver = verdict.is_none().then(|| "its pull request was merged".into());
                let verdict = verdict.unwrap_or(Verdict::Waived);
                decision.emit(id, claims::resolved_event(&task, verdict, waiver));
            }
            decision.emit(id, Event::MergeFinished(result.clone()));
        }
        // The commits that came too late for the merge get a pull request of their own.
        Some(_) if task.status == Status::Done => {
            let (target, has_rounds) = (pull.target.clone(), pull.has_rounds);
            decision.emit(id, Event::PullRequested { target, has_rounds });
        }
        // Later work did not pass. It stays on the task's branch, and the task is what was merged.
        Some(Landing { result, earlier_work: Some((diff, commit)), .. }) if task.has_ended() => {
            let (iteration, commit, diff) = (task.work.iterations, commit.clone(), *diff);
            decision.emit(
                id,
                Event::WorkCommitted { iteration, commit, diff, left_out: None, ignored: None },
            );
            let waiver = "its pull request was merged without the work of its last round";
            let task = decision.task(id)?;
            decision.emit(id, claims::resolved_event(&task, Verdict::Waived, Some(waiver.into())));
            decision.emit(id, Event::MergeFinished(result.clone()));
        }
        Some(_) => {}
    }
    Ok(())
}
