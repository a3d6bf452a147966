//! This module manages the gate's reusable checkouts. Each repository has one pool of them for
//! commands and one for the reviewer.

use std::fs::{self, File};
use std::path::{Path, PathBuf};

use crate::domain::error::{IoContext, Result};
use crate::domain::task::Project;
use crate::os::files;
use crate::sandbox::{self, Sandbox, WorkDir, step};
use crate::workspace;
use crate::workspace::recorder::Recorder;

/// The prefix of a checkout's folder name. No task id starts with it, so it cannot collide with a
/// task's folder.
pub const PREFIX: &str = "_gate-";
/// The file that records, as JSON, which project a checkout belongs to.
const PROJECT_FILE: &str = ".nightsmith-project";
/// The file that holds the process mark of the claim that is using a checkout, or that died while
/// using it.
const USER_FILE: &str = ".nightsmith-user";

/// A `Pool` is a group of checkouts that are used for the same purpose.
#[derive(Clone, Copy, PartialEq)]
pub enum Pool {
    /// The checkouts for the gate's commands, in which no agent ever runs.
    Gate,
    /// The checkouts that the reviewer reads.
    Reviewer,
}

/// A `Checkout` is a pooled checkout that is locked for the caller's exclusive use until it is
/// dropped.
pub struct Checkout {
    pub work_dir: WorkDir,
    dir: PathBuf,
    _lock: File,
}

impl Checkout {
    /// Locks the first free checkout of `project` in `pool`, creating its folder if necessary.
    pub fn acquire(
        recorder: &mut dyn Recorder,
        sandbox: &Sandbox,
        worktrees: &Path,
        pool: Pool,
        project: &Project,
    ) -> Result<Self> {
        let (runs, mark) = (
            recorder.workspace().runs_dir(),
            step::claim_mark(&recorder.workspace().store_id()?, recorder.label()),
        );
        let repository = sandbox.cache_name(project);
        let kind = if pool == Pool::Reviewer { "review-" } else { "" };
        let mut number = 0;
        loop {
            number += 1;
            let dir = worktrees.join(format!("{PREFIX}{kind}{repository}-{number}"));
            workspace::create_dir(&dir)?;
            if let Some(checkout) = Self::lock(&runs, dir, project)? {
                let dir = &checkout.dir;
                let json = serde_json::to_vec(project).unwrap_or_default();
                let noted = fs::write(dir.join(PROJECT_FILE), json)
                    .and_then(|()| fs::write(dir.join(USER_FILE), mark));
                return noted.cannot("write in", dir).map(|()| checkout);
            }
        }
    }

    /// Returns the folder that holds the checkout and its records.
    pub fn dir(&self) -> &Path {
        &self.dir
    }

    /// Locks and returns all the checkouts that are not in use.
    pub fn idle(runs: &Path, worktrees: &Path) -> Result<Vec<Self>> {
        let entries = fs::read_dir(worktrees).into_iter().flatten().flatten();
        let pooled =
            entries.filter(|entry| entry.file_name().to_string_lossy().starts_with(PREFIX));
        let take = |dir: PathBuf| {
            let project = serde_json::from_slice(&fs::read(dir.join(PROJECT_FILE)).ok()?).ok()?;
            Self::lock(runs, dir, &project).transpose()
        };
        pooled.filter_map(|entry| take(entry.path())).collect()
    }

    /// Locks the checkout in `dir`, and stops any processes that a dead claim left running there.
    /// Returns `None` if the checkout is in use.
    fn lock(runs: &Path, dir: PathBuf, project: &Project) -> Result<Option<Self>> {
        let Some(lock) = files::try_lock(&dir).cannot("lock", &dir)? else { return Ok(None) };
        if let Some(mark) =
            fs::read_to_string(dir.join(USER_FILE)).ok().filter(|mark| mark.ends_with('-'))
        {
            sandbox::stop_all(runs, &mark, &[])?;
        }
        Ok(Some(Self { work_dir: WorkDir::checkout_in(&dir, project), dir, _lock: lock }))
    }
}

impl Drop for Checkout {
    fn drop(&mut self) {
        files::discard(&self.dir.join(USER_FILE));
    }
}
