//! The keys of each table. A key's order is its table's order.

use std::path::Path;

use xxhash_rust::xxh3::xxh3_64;

use super::task::Task;
use crate::domain::task::{Kind, Priority, Status};
use crate::domain::time::Time;

pub const TOTALS: &str = "a";
pub const HELD_WRITERS: &str = "b";
pub const RUNNING: &str = "c";
pub const LEASES: &str = "e";

pub fn lease(expires_at: Time) -> String {
    format!("{LEASES}{:012x}", expires_at.0)
}

pub fn request(idempotency_key: &str) -> String {
    format!("k{idempotency_key}")
}

pub fn scope(root: &Path) -> u64 {
    xxh3_64(root.as_os_str().as_encoded_bytes())
}

pub fn queue(scope: Option<u64>, kind: Kind) -> String {
    let kind = kind as u8;
    scope.map_or_else(|| format!("q{kind}"), |scope| format!("p{scope:016x}{kind}"))
}

pub fn status(status: Status) -> String {
    format!("s{}", status as u8)
}

pub fn task(id: &str) -> String {
    let mut key = ["t", id].concat();
    key.make_ascii_lowercase();
    key
}

pub fn queued_writers(priority: Priority) -> String {
    format!("w{}", priority as u8)
}

/// A place that a task has in an index, before it is spelt out.
#[derive(Clone, Copy, PartialEq)]
pub enum Entry {
    Status(Status),
    Queue(Option<u64>, Kind, Priority),
    QueuedWriter(Priority),
    HeldWriter,
    Running,
    Lease(Time),
}

impl Entry {
    /// Each index keeps its position in the result, so two results can be compared pair by pair.
    pub fn all(task: &Task) -> [Option<Self>; 7] {
        let (priority, writes) = (task.spec.priority, !task.touches.is_empty());
        // One that waits to be canceled is the engine's business, whatever its kind.
        let kind = task.stop.map(|_| Kind::Afk).or(task.spec.kind).filter(|_| task.is_queued());
        let claim = task.claim.as_ref();
        [
            Some(Self::Status(task.status)),
            kind.map(|kind| Self::Queue(None, kind, priority)),
            kind.zip(task.spec.root())
                .map(|(kind, root)| Self::Queue(Some(scope(root)), kind, priority)),
            (kind.is_some() && writes).then_some(Self::QueuedWriter(priority)),
            (claim.is_some() && writes).then_some(Self::HeldWriter),
            task.is_held_by_engine().then_some(Self::Running),
            claim.and_then(|claim| claim.expires_at).map(Self::Lease),
        ]
    }

    /// Within an entry, tasks are in the order of their age.
    pub fn key(self, task_seq: u64) -> String {
        let prefix = match self {
            Self::Status(it) => status(it),
            Self::Queue(scope, kind, priority) => {
                format!("{}{}", queue(scope, kind), priority as u8)
            }
            Self::QueuedWriter(priority) => queued_writers(priority),
            Self::HeldWriter => HELD_WRITERS.into(),
            Self::Running => RUNNING.into(),
            Self::Lease(expires_at) => lease(expires_at),
        };
        format!("{prefix}{task_seq:010x}")
    }
}
