//! This module turns the forge's own auto-merge on and off for a task's pull request.

use super::visit::{ACTOR, Visit};
use crate::domain::event::Event;
use crate::domain::id::Commit;
use crate::domain::input::Switch;
use crate::domain::pull::Publication;
use crate::engine::follow::follower;
use crate::rules::{merges, pulls};
use crate::services::Delivery;

/// Turns auto-merge on for the pushed commit, if the project wants that and an earlier visit has not. A
/// draft waits, and so does a pull request that is stacked on another.
pub fn enable(visit: &mut Visit) -> Delivery {
    let (task, known) = (&visit.task, visit.pull()?);
    let Some(Publication { number, head, .. }) = known.publication() else { return Ok(()) };
    let is_wanted = Switch::is_on(pulls::settings(&task.spec, &visit.config).auto_merge, false);
    if !is_wanted || !pulls::may_auto_merge(task) || known.auto_merge_head.as_ref() == Some(head) {
        return Ok(());
    }
    let pull = visit.forge.get(*number)?;
    if pull.content.is_draft || pull.content.base != known.target {
        return Ok(());
    }
    visit.forge.enable_auto_merge(&pull, head, merges::style(task, &visit.config))?;
    record(visit, Some(head))?;
    // A person may have sent the task back during the request.
    if pulls::must_stop_auto_merge(&visit.task) { disable(visit) } else { Ok(()) }
}

/// Turns auto-merge off, if an earlier visit has turned it on.
pub fn disable(visit: &mut Visit) -> Delivery {
    let known = visit.pull()?;
    let Some(publication) = known.publication().filter(|_| known.auto_merge_head.is_some()) else {
        return Ok(());
    };
    visit.forge.disable_auto_merge(&visit.forge.get(publication.number)?)?;
    record(visit, None)
}

/// Logs the forge's new setting. Unlike `Visit::record`, this does so even if the task has changed.
fn record(visit: &mut Visit, head: Option<&Commit>) -> Delivery {
    let id = visit.task.id.clone();
    visit.workspace.transact(&follower::caller(ACTOR), |decision| {
        Ok(decision.emit(&id, Event::PullAutoMergeSet { head: head.cloned() }))
    })?;
    visit.task = visit.workspace.task(&id)?;
    Ok(())
}
