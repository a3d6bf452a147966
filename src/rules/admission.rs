//! Whether a task may be claimed, and if not, why.

use std::cell::OnceCell;
use std::fmt;
use std::rc::Rc;

use strum::VariantArray;

use crate::domain::glob;
use crate::domain::id::TaskId;
use crate::domain::task::{Kind, Priority, Status};
use crate::domain::time::Time;
use crate::projections::state::State;
use crate::projections::task::Task;

/// Who would hold the claim.
#[derive(Clone, Copy, PartialEq)]
pub enum Taker {
    Engine,
    /// A person or an agent, through `claim`.
    Other,
}

#[derive(Clone, Debug, PartialEq)]
pub enum Obstacle {
    Deleted,
    Held {
        holder: String,
        until: Option<Time>,
    },
    Status(Status),
    Archived,
    Paused,
    Untriaged,
    NeedsPerson,
    NeedsRecovery,
    Dependencies(Vec<(TaskId, Status)>),
    /// Another task works in place in the same folder, or in one above or below it.
    Folder(TaskId),
    /// A task that is held may change the same files.
    WriteSet(Clash),
    /// A more urgent task is waiting for the same files, and would otherwise never get them.
    Reserved(Clash),
}

#[derive(Clone, Debug, PartialEq)]
pub struct Clash {
    pub task: TaskId,
    pub theirs: String,
    pub ours: String,
}

/// Judges any number of tasks against one state, and looks up only once what they share.
pub struct Admission<'a> {
    state: &'a State,
    taker: Taker,
    running: OnceCell<Vec<Rc<Task>>>,
    held_writers: OnceCell<Vec<Rc<Task>>>,
    /// By priority: the queued tasks that a held write set keeps waiting.
    waiting: [OnceCell<Vec<Rc<Task>>>; Priority::VARIANTS.len()],
}

impl<'a> Admission<'a> {
    pub fn new(state: &'a State, taker: Taker) -> Self {
        let (running, held_writers, waiting) = Default::default();
        Self { state, taker, running, held_writers, waiting }
    }

    pub fn admit(&self, task: &Task) -> Result<(), Obstacle> {
        self.admit_alone(task)?;
        // The runner of one that is to be canceled only saves its work, which nothing need hold up.
        let in_the_way = || {
            self.neighbour(task).or_else(|| self.holder(task)).or_else(|| self.reservation(task))
        };
        task.stop.is_none().then(in_the_way).flatten().map_or(Ok(()), Err)
    }

    fn admit_alone(&self, task: &Task) -> Result<(), Obstacle> {
        let is_engine = self.taker == Taker::Engine;
        Err(match &task.claim {
            Some(claim) => Obstacle::Held { holder: claim.holder.clone(), until: claim.expires_at },
            None if task.deleted => Obstacle::Deleted,
            None if task.status != Status::Todo => Obstacle::Status(task.status),
            None if is_engine && task.stop.is_some() => return Ok(()),
            None if task.archived => Obstacle::Archived,
            None if task.paused => Obstacle::Paused,
            None if task.spec.kind.is_none() => Obstacle::Untriaged,
            None if !task.blocked_by.is_empty() => {
                let blockers = task.blocked_by.iter().filter_map(|id| self.state.task(id));
                Obstacle::Dependencies(blockers.map(|it| (it.id.clone(), it.status)).collect())
            }
            None if is_engine && task.spec.kind == Some(Kind::Hitl) => Obstacle::NeedsPerson,
            None if !is_engine && (task.stop.is_some() || task.work.needs_recovery()) => {
                Obstacle::NeedsRecovery
            }
            None => return Ok(()),
        })
    }

    fn neighbour(&self, task: &Task) -> Option<Obstacle> {
        let folder = task.spec.shared_folder().filter(|_| self.taker == Taker::Engine)?;
        let shares = |other: &&Rc<Task>| {
            let other = other.spec.shared_folder();
            other.is_some_and(|other| other.starts_with(&folder) || folder.starts_with(other))
        };
        let running = self.running.get_or_init(|| self.state.running().collect());
        running.iter().find(shares).map(|other| Obstacle::Folder(other.id.clone()))
    }

    /// Another task that is held, and may change the same files.
    pub fn holder(&self, task: &Task) -> Option<Obstacle> {
        task.touches.first()?;
        self.held_writers().iter().find_map(|other| clash(task, other)).map(Obstacle::WriteSet)
    }

    fn reservation(&self, task: &Task) -> Option<Obstacle> {
        task.touches.first().and(self.held_writers().first())?;
        let waiting = |priority: &Priority| {
            self.waiting[*priority as usize].get_or_init(|| {
                let queued = self.state.queued_writers(*priority);
                queued.filter(|other| self.holder(other).is_some()).collect()
            })
        };
        let mut ahead = Priority::VARIANTS[..task.spec.priority as usize].iter().flat_map(waiting);
        ahead.find_map(|other| clash(task, other)).map(Obstacle::Reserved)
    }

    fn held_writers(&self) -> &[Rc<Task>] {
        self.held_writers.get_or_init(|| self.state.held_writers().collect())
    }
}

fn clash(task: &Task, other: &Task) -> Option<Clash> {
    // A task with no project may be worked in any.
    let is_elsewhere =
        task.spec.root().zip(other.spec.root()).is_some_and(|(ours, theirs)| ours != theirs);
    if task.id == other.id || is_elsewhere {
        return None;
    }
    let theirs = from_root(other);
    from_root(task).into_iter().find_map(|ours| {
        let theirs = theirs.iter().find(|theirs| glob::can_overlap(&ours, theirs))?.clone();
        Some(Clash { task: other.id.clone(), theirs, ours })
    })
}

/// Its write set from the root of its repository, which other projects may share.
fn from_root(task: &Task) -> Vec<String> {
    let subfolder = task.spec.project.as_ref().and_then(|project| project.subfolder.as_ref());
    let start = subfolder.map(|folder| format!("{}/", folder.display())).unwrap_or_default();
    task.touches.iter().map(|glob| format!("{start}{glob}")).collect()
}

impl Obstacle {
    /// The other tasks that it is about.
    pub fn tasks(&self) -> Vec<TaskId> {
        match self {
            Self::Dependencies(blockers) => blockers.iter().map(|(id, _)| id.clone()).collect(),
            Self::Folder(task)
            | Self::WriteSet(Clash { task, .. })
            | Self::Reserved(Clash { task, .. }) => vec![task.clone()],
            _ => Vec::new(),
        }
    }

    /// What would clear it from the task `id`, where a command can.
    pub fn remedy(&self, id: &TaskId) -> Option<String> {
        Some(match self {
            Self::Status(Status::Done | Status::Failed | Status::Canceled | Status::Review) => {
                format!("`nightsmith retry {id}` reopens it")
            }
            Self::Archived => format!("`nightsmith unarchive {id}` brings it back"),
            Self::Paused => format!("`nightsmith unpause {id}` lets it go on"),
            Self::Untriaged => format!("`nightsmith edit {id} --kind afk` (or hitl) triages it"),
            Self::NeedsPerson => format!("`nightsmith claim {id}` takes it"),
            Self::NeedsRecovery => "`nightsmith run` sees to that".into(),
            _ => return None,
        })
    }
}

/// Goes on from the task's id, or from "it".
impl fmt::Display for Obstacle {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        match self {
            Self::Deleted => f.write_str("is deleted"),
            Self::Held { holder, until: None } => write!(f, "is already claimed by {holder}"),
            Self::Held { holder, until: Some(end) } => {
                write!(f, "is already claimed by {holder}, until {end}")
            }
            Self::Status(status) => write!(f, "is {}", status.spoken()),
            Self::Archived => f.write_str("is archived"),
            Self::Paused => f.write_str("is paused"),
            Self::Untriaged => f.write_str("is untriaged"),
            Self::NeedsPerson => f.write_str("needs a person"),
            Self::NeedsRecovery => {
                f.write_str("has work from a dead runner that is yet to be saved")
            }
            Self::Dependencies(blockers) => {
                let each =
                    blockers.iter().map(|(id, status)| format!("{id} ({})", status.spoken()));
                write!(f, "is blocked by {}", each.collect::<Vec<_>>().join(", "))
            }
            Self::Folder(other) => write!(f, "waits for {other}, which is working in its folder"),
            Self::WriteSet(Clash { task, theirs, ours }) => {
                write!(
                    f,
                    "waits for {task}, which is held and whose write set `{theirs}` overlaps its own `{ours}`"
                )
            }
            Self::Reserved(Clash { task, theirs, ours }) => {
                write!(
                    f,
                    "waits behind the more urgent {task}, whose write set `{theirs}` overlaps its own `{ours}`"
                )
            }
        }
    }
}
