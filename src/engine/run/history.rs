//! This module reads what has happened on a task so far, for the prompt of its next iteration.

use crate::domain::error::Result;
use crate::domain::event::Event;
use crate::domain::id::Commit;
use crate::domain::run::Ruling;
use crate::git::{Repo, tree};
use crate::projections::task::Task;
use crate::prompt::history::{EarlierIteration, History};
use crate::store::Store;

/// The number of the project's latest commits whose subjects an agent is shown.
const RECENT_SUBJECTS: usize = 10;

/// Returns the history of `task` since it last started from its base.
pub fn of(store: &Store, task: &Task) -> Result<History> {
    let (mut history, mut agents_commit) = (History::default(), None);
    let mut is_commit_due = false;
    for record in store.lines(&task.history)?.into_iter().filter_map(|line| line.record) {
        match record.event {
            Event::TaskRetried { fresh: true, .. } | Event::AttemptChosen { .. } => {
                (history, agents_commit) = (History::default(), None);
            }
            Event::AgentFinished(call) => {
                is_commit_due = true;
                if call.outcome.counts_as_iteration() {
                    let (number, summary) = (call.iteration, store.text(&call.answer)?);
                    history.iterations.push(EarlierIteration { number, summary, failure: None });
                }
            }
            Event::WorkCommitted { commit, .. } if is_commit_due => {
                (agents_commit, is_commit_due) = (Some(commit), false);
            }
            // The prompt describes such a merge elsewhere.
            Event::WorkJoined { commit, .. } => agents_commit = Some(commit),
            Event::IterationFinished {
                iteration,
                ruling: Ruling::Retry { reason, .. } | Ruling::NeedsPerson { reason },
                ..
            } => {
                if let Some(last) =
                    history.iterations.last_mut().filter(|it| it.number == iteration)
                {
                    last.failure = Some(store.text(&reason)?);
                }
            }
            _ => {}
        }
    }
    let Some((project, planned)) = task.spec.project.as_ref().zip(task.spec.base.as_ref()) else {
        return Ok(history);
    };
    let repo = Repo::of(project)?;
    // A prompt may be previewed before the task has a base.
    let base = match task.work.base.clone().or(planned.commit.clone()) {
        None if let Some(branch) = &planned.branch => repo.target_tip(branch)?,
        known => known,
    };
    let Some(base) = &base else { return Ok(history) };
    history.recent_subjects = repo.subjects(&base.0, RECENT_SUBJECTS, &[])?;
    if let Some(tip) = task.work.commit.as_ref().and(repo.tip(&task.id.branch())?) {
        history.changed_files = changed_files(&repo, base, &tip)?;
        // In a fleet, this machine may lack a commit that was replaced.
        let since = agents_commit.filter(|it| *it != tip && repo.resolve(&it.0) != Ok(None));
        history.changed_by_others =
            since.map(|since| changed_files(&repo, &since, &tip)).transpose()?.unwrap_or_default();
    }
    Ok(history)
}

fn changed_files(repo: &Repo, from: &Commit, to: &Commit) -> Result<Vec<String>> {
    Ok(tree::changes(repo, from, to)?.iter().map(|it| it.path.to_string_lossy().into()).collect())
}
