//! This module follows what a task waits for, to the tasks that wait for nothing else.

use std::collections::{HashSet, VecDeque};

use super::actions::Action;
use super::client::Client;
use crate::domain::error::Result;
use crate::domain::id::TaskId;
use crate::verbs::views::task::TaskView;

const MAX_HOLDUPS: usize = 8;
/// The most tasks that are looked at.
const MAX_VISITS: usize = 100;
/// The actions that can free a task and need no review first, in the order in which they are preferred.
const FREEING: [Action; 6] = [
    Action::Unarchive,
    Action::RaiseBudget,
    Action::Retry,
    Action::Start,
    Action::Finish,
    Action::Merge,
];

/// A `Holdup` is a task that cannot go on, or that others wait for.
pub struct Holdup {
    pub task: TaskView,
    /// What the task waits for, as a sentence.
    pub reason: String,
    /// True if it waits only for an engine.
    pub is_ready: bool,
    pub action: Option<Action>,
}

/// Returns what holds up the tasks `ids`. A task that waits for no other task is its own holdup.
pub fn of(client: &Client, ids: Vec<TaskId>) -> Result<Vec<Holdup>> {
    let (mut pending, mut seen, mut found) = (VecDeque::from(ids), HashSet::new(), Vec::new());
    while let Some(id) = pending.pop_front().filter(|_| seen.len() < MAX_VISITS) {
        if !seen.insert(id.clone()) || found.len() == MAX_HOLDUPS {
            continue;
        }
        let (why, task) = (client.why(id.as_str())?, client.show(id.as_str())?);
        if why.waits_for.is_empty() || task.archived {
            let action = FREEING.into_iter().find(|action| action.applies_to(&task));
            let (action, is_ready) = (action.filter(|_| !task.has_unread_repair), why.ready);
            let is_ready = is_ready && action.is_none();
            found.push(Holdup { task, reason: why.reason, is_ready, action });
        } else {
            pending.extend(why.waits_for);
        }
    }
    Ok(found)
}
