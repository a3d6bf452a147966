//! This module provides the locks that let a validation run apart from the rest of its project's
//! work.
//!
//! Tests that bind a fixed port or share a database fail when two runs overlap. Agents run those
//! tests too. Every validation and every agent therefore holds a shared lock, which a run that must
//! be alone takes exclusively.

use std::fs::File;
use std::path::Path;
use std::time::{Duration, Instant};
use std::{io, thread};

use fs2::FileExt;
use xxhash_rust::xxh3::xxh3_64;

use crate::domain::error::{Error, ErrorKind, IoContext, Result};
use crate::sandbox::step;
use crate::workspace;
use crate::workspace::recorder::Recorder;

/// The folder under `runs/` that holds the lock files.
pub const FOLDER: &str = "validations";

/// An `Isolation` says what else of the same project may be running during a validation.
#[derive(Clone, Copy, Debug, PartialEq, PartialOrd)]
pub enum Isolation {
    Shared,
    /// No other validation runs.
    Exclusive,
    /// No other validation and no agent runs.
    WithoutAgents,
}

impl Isolation {
    pub fn greater(self) -> Option<Self> {
        match self {
            Self::Shared => Some(Self::Exclusive),
            Self::Exclusive => Some(Self::WithoutAgents),
            Self::WithoutAgents => None,
        }
    }
}

/// Waits until a validation of the project at `root` may run. The locks are held until the returned
/// files are dropped.
///
/// The wait for agents ends after `patience`, since an agent may itself be waiting for this task, or
/// for another whose agent cannot start meanwhile.
pub(super) fn for_validation(
    recorder: &mut dyn Recorder,
    root: &Path,
    isolation: Isolation,
    patience: Duration,
) -> Result<[Option<File>; 2]> {
    // The agents are awaited first, because an agent may itself be waiting for a validation.
    let agents = match isolation {
        Isolation::WithoutAgents => acquire(recorder, root, "agents", true, patience)?,
        _ => None,
    };
    let is_exclusive = isolation != Isolation::Shared;
    Ok([agents, acquire(recorder, root, "validations", is_exclusive, Duration::MAX)?])
}

/// Waits until no other task is making the run with this fingerprint. Runs share a few lock files, so
/// that those do not pile up.
pub(super) fn for_shared_run(
    recorder: &mut dyn Recorder,
    fingerprint: &str,
) -> Result<Option<File>> {
    let folder = recorder.workspace().runs_dir().join(FOLDER);
    workspace::create_dir(&folder)?;
    let path = folder.join(format!("shared-{}", &fingerprint[..2]));
    wait(recorder, &path, FileExt::try_lock_exclusive, Duration::MAX)
}

/// Waits until an agent may work on the project at `root`. The lock is held until the returned file
/// is dropped.
pub fn for_agent(recorder: &mut dyn Recorder, root: &Path) -> Result<Option<File>> {
    acquire(recorder, root, "agents", false, Duration::MAX)
}

/// Returns the locked file, or `None` if it could not be locked within `patience`.
fn acquire(
    recorder: &mut dyn Recorder,
    root: &Path,
    holders: &str,
    is_exclusive: bool,
    patience: Duration,
) -> Result<Option<File>> {
    let folder = recorder.workspace().runs_dir().join(FOLDER);
    workspace::create_dir(&folder)?;
    let project = xxh3_64(root.as_os_str().as_encoded_bytes());
    let path = folder.join(format!("{project:016x}-{holders}"));
    // A waiting run holds the queue lock, so that later shared runs cannot starve an exclusive one.
    let queue = path.with_extension("queue");
    let _queue = wait(recorder, &queue, FileExt::try_lock_exclusive, Duration::MAX)?;
    let try_lock =
        if is_exclusive { FileExt::try_lock_exclusive } else { FileExt::try_lock_shared };
    wait(recorder, &path, try_lock, patience)
}

fn wait(
    recorder: &mut dyn Recorder,
    path: &Path,
    try_lock: fn(&File) -> io::Result<()>,
    patience: Duration,
) -> Result<Option<File>> {
    let (file, started) = (File::create(path).cannot("create", path)?, Instant::now());
    while started.elapsed() < patience {
        match try_lock(&file) {
            Err(cause) if cause.kind() == io::ErrorKind::WouldBlock => {}
            locked => return locked.cannot("lock", path).map(|()| Some(file)),
        }
        if recorder.must_stop() {
            return Err(Error::new(ErrorKind::Interrupted, "the step was stopped"));
        }
        thread::sleep(step::POLL_INTERVAL / 4);
    }
    Ok(None)
}
