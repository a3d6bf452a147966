//! This module builds the keys of all tables and indexes.
//!
//! All tables share one sorted map. A key's first byte names its table, and the rest of the key
//! gives the order within that table.

use std::path::Path;

use xxhash_rust::xxh3::xxh3_64;

use super::tables::Key;
use super::task::Task;
use crate::domain::task::{Kind, Priority, Status};
use crate::domain::time::Time;

pub const TOTALS: &[u8] = b"a";
/// The claimed tasks that have a write set.
pub const CLAIMED_WRITERS: &[u8] = b"b";
/// The tasks that an engine has claimed.
pub const RUNNING: &[u8] = b"c";
/// The tasks that have reserved money for an agent call.
pub const RESERVING: &[u8] = b"d";
/// The tasks with a lease or a wait for approval, by the time at which that expires.
pub const DEADLINES: &[u8] = b"e";
pub const CHARGES: &[u8] = b"i";
/// The summaries of ended tasks, by the time at which they ended.
pub const FINISHED_TASKS: &[u8] = b"j";
pub const MAY_NEED_PERSON: &[u8] = b"l";
pub const MEMORIES: &[u8] = b"m";
/// The word stems of each memory, by the memory's id.
pub const STEMS: &[u8] = b"n";
pub const KEPT_MEMORIES: &[u8] = b"o";
/// The merge queue.
pub const MERGES: &[u8] = b"u";
pub const UNMERGED: &[u8] = b"v";
pub const MERGED: &[u8] = b"B";
/// The tasks whose pull requests are followed.
pub const PULLS: &[u8] = b"D";
/// The tasks whose title or prompt is in a blob.
pub const WITH_BLOBS: &[u8] = b"E";
pub const CARDS: &[u8] = b"x";
pub const STRANDED: &[u8] = b"z";

fn key<const N: usize>(parts: [&[u8]; N]) -> Key {
    let mut key = Key::new();
    for part in parts {
        key.extend_from_slice(part);
    }
    key
}

pub fn deadline(time: Time) -> Key {
    key([DEADLINES, &time.0.to_be_bytes()])
}

/// Returns a key in a table that is sorted by time.
pub fn timed(table: &[u8], time: Time, seq: u64) -> Key {
    key([table, &time.0.max(0).to_be_bytes(), &seq.to_be_bytes()])
}

/// Returns the key that marks a working tree as checked by the guard.
pub fn cleared(fingerprint: &str) -> Key {
    key([b"f", fingerprint.as_bytes()])
}

/// Returns the key that marks a blob as dropped.
pub fn dropped(hash: &str) -> Key {
    key([b"A", hash.as_bytes()])
}

/// Returns the key of the latest validation with this fingerprint.
pub fn validation(fingerprint: &str) -> Key {
    key([b"C", fingerprint.as_bytes()])
}

pub fn conversation(id: &str) -> Key {
    key([b"g", id.as_bytes()])
}

/// Returns the key of a memory. Newer memories sort first.
pub fn memory(time: Time, id: u64) -> Key {
    timed(MEMORIES, Time(i64::MAX - time.0.max(0)), !id)
}

pub fn stems(memory: u64) -> Key {
    key([STEMS, &memory.to_be_bytes()])
}

/// Returns the key of a kept memory. Newer memories sort first.
pub fn kept_memory(memory: u64) -> Key {
    key([KEPT_MEMORIES, &(!memory).to_be_bytes()])
}

pub fn schedule_state(name: &str) -> Key {
    key([b"h", name.as_bytes()])
}

pub fn request(idempotency_key: &str) -> Key {
    key([b"k", idempotency_key.as_bytes()])
}

/// Returns the hash that stands for a repository in keys.
pub fn repo_hash(root: &Path) -> u64 {
    xxh3_64(root.as_os_str().as_encoded_bytes())
}

/// Returns the prefix of the queue for one kind of task, in one repository or in all.
pub fn queue(repo: Option<u64>, kind: Kind) -> Key {
    let kind = &[kind as u8];
    repo.map_or_else(|| key([b"q", kind]), |repo| key([b"p", &repo.to_be_bytes(), kind]))
}

/// Returns the prefix of the keys of one target's tasks, in `UNMERGED` or in `MERGED`.
pub fn of_target(table: &[u8], target_hash: u64) -> Key {
    key([table, &target_hash.to_be_bytes()])
}

pub fn graph(id: &str) -> Key {
    let mut key = key([b"r", id.as_bytes()]);
    key.make_ascii_lowercase();
    key
}

pub fn status(status: Status) -> Key {
    key([b"s", &[status as u8]])
}

pub fn task(id: &str) -> Key {
    let mut key = key([b"t", id.as_bytes()]);
    key.make_ascii_lowercase();
    key
}

pub fn queued_writers(priority: Priority) -> Key {
    key([b"w", &[priority as u8]])
}

/// Returns the key of the count of a group of cards. `name` is their column and repository.
pub fn group(name: &[u8]) -> Key {
    key([b"y", name])
}

/// Returns the prefix of the keys of a group of cards.
pub fn cards(group: &[u8]) -> Key {
    key([CARDS, group])
}

fn card(task: &Task) -> Key {
    let repo = task.spec.root().map_or(0, repo_hash).to_be_bytes();
    // Six bytes hold any rank, and keep the key short enough to need no allocation.
    key([CARDS, &[task.column() as u8], &repo, &task.board_rank().0.to_be_bytes()[2..]])
}

/// Returns the prefix of a merged task's key, which sorts the latest first. Parts of a plan are
/// left out, because they are merged into their goal's own branch.
fn merged(task: &Task) -> Option<Key> {
    task.merge_result
        .as_ref()
        .filter(|_| task.spec.level.is_none() && !task.archived && !task.deleted)?;
    Some(key([&of_target(MERGED, task.target_hash()?), &(!task.history.last()?).to_be_bytes()]))
}

/// A task's key in each index, or `None` if the task is not in that index.
pub type IndexKeys = [Option<Key>; 17];

/// Returns the task's index keys, of which the first is its card. Each key ends with the task's
/// `seq`, so that ties are sorted oldest first.
pub fn index_keys(task: &Task) -> IndexKeys {
    if task.spec.is_outline() {
        return IndexKeys::default();
    }
    // Only its task's runner picks an attempt, so it is in no list and no queue.
    let listed = task.spec.is_listed().then_some(());
    let (priority, writes) = (task.spec.priority, !task.touches.is_empty());
    let kind =
        task.is_for_engine().then_some(Kind::Afk).or(task.spec.kind).filter(|_| task.is_queued());
    let kind = listed.and(kind);
    let is_unmerged = task.is_unmerged() && !task.archived && !task.deleted;
    let queued = |repo| kind.map(|kind| key([&queue(repo, kind), &[priority as u8]]));
    let claim = task.claim.as_ref();
    let prefixes = [
        listed.map(|()| card(task)),
        listed.map(|()| status(task.status)),
        queued(None),
        task.spec.root().and_then(|root| queued(Some(repo_hash(root)))),
        (kind.is_some() && writes).then(|| queued_writers(priority)),
        (claim.is_some() && writes).then(|| CLAIMED_WRITERS.into()),
        task.is_held_by_engine().then(|| RUNNING.into()),
        task.deadline().map(deadline),
        listed.filter(|()| task.may_need_person()).map(|()| MAY_NEED_PERSON.into()),
        listed.and(task.ended).map(|time| key([FINISHED_TASKS, &time.0.to_be_bytes()])),
        (!task.reservations.is_empty()).then(|| RESERVING.into()),
        task.merge
            .as_ref()
            .filter(|_| is_unmerged || kind == Some(Kind::Afk))
            .map(|merge| key([MERGES, &merge.seq.to_be_bytes()])),
        is_unmerged.then(|| Some(of_target(UNMERGED, task.target_hash()?))).flatten(),
        merged(task).filter(|_| !task.was_merged_on_forge()),
        task.is_pull_followed().then(|| PULLS.into()),
        task.work
            .machine_state
            .as_ref()
            .filter(|it| !it.stranded.is_empty())
            .map(|_| STRANDED.into()),
        task.spec.has_text_in_blob().then(|| WITH_BLOBS.into()),
    ];
    prefixes.map(|prefix| Some(key([&prefix?, &task.seq.to_be_bytes()])))
}
