//! Whether the engine may start a task, and if not, why.

use std::fmt;

use crate::domain::id::TaskId;
use crate::domain::task::{Kind, Status};
use crate::projections::state::State;
use crate::projections::task::Task;

#[derive(Clone, Debug, PartialEq)]
pub enum Obstacle {
    Status(Status),
    Untriaged,
    NeedsPerson,
    Dependencies(Vec<TaskId>),
    /// Another task works in place in the same folder, or in one above or below it.
    Folder(TaskId),
}

pub fn admit(state: &State, task: &Task) -> Result<(), Obstacle> {
    if task.status != Status::Todo {
        return Err(Obstacle::Status(task.status));
    }
    // Its runner only saves the work and ends it, which nothing need hold up.
    if task.stop.is_some() {
        return Ok(());
    }
    match task.spec.kind {
        None => return Err(Obstacle::Untriaged),
        Some(Kind::Hitl) => return Err(Obstacle::NeedsPerson),
        Some(Kind::Afk) => {}
    }
    if !task.blocked_by.is_empty() {
        return Err(Obstacle::Dependencies(task.blocked_by.clone()));
    }
    let Some(folder) = task.spec.shared_folder() else { return Ok(()) };
    let neighbour = state.with_status(Status::InProgress).find(|other| {
        let other = other.spec.shared_folder();
        other.is_some_and(|other| other.starts_with(&folder) || folder.starts_with(other))
    });
    neighbour.map_or(Ok(()), |other| Err(Obstacle::Folder(other.id.clone())))
}

impl fmt::Display for Obstacle {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        match self {
            Self::Status(status) => write!(f, "it is {status}"),
            Self::Untriaged => f.write_str("it is untriaged"),
            Self::NeedsPerson => f.write_str("it needs a person"),
            Self::Dependencies(ids) => {
                let ids: Vec<_> = ids.iter().map(TaskId::as_str).collect();
                write!(f, "it waits for {}", ids.join(", "))
            }
            Self::Folder(other) => write!(f, "{other} is working in its folder"),
        }
    }
}
