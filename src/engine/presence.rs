//! Which dispatchers are alive: each holds the lock on a file in `runs/dispatchers/`.

use std::fs::{self, File};
use std::path::{Path, PathBuf};
use std::process;

use crate::domain::error::{Attempt, Result};
use crate::os::files;
use crate::workspace::{self, Workspace};

pub const FOLDER: &str = "dispatchers";
/// An engine takes any task. A guest, such as `do`, takes only its own.
const ENGINE: &str = "engine";
const GUEST: &str = "guest";

pub struct Presence {
    path: PathBuf,
    _lock: File,
}

impl Presence {
    pub fn announce(workspace: &Workspace, is_engine: bool) -> Result<Self> {
        let dir = workspace.runs().join(FOLDER);
        workspace::create_dir(&dir)?;
        // Under the folder's lock, a file that is free is a dead dispatcher's and not a new one's.
        let _dir_lock = files::lock(&dir).cannot("lock", &dir)?;
        for dead in entries(workspace).filter(|path| !files::is_locked(path)) {
            let _ = fs::remove_file(dead);
        }
        // A server may have several guests at once.
        let kind = if is_engine { ENGINE } else { GUEST };
        let path = dir.join(format!("{}.{}.{kind}", process::id(), fastrand::u64(..)));
        let lock = File::create(&path).and_then(|_| files::lock(&path)).cannot("create", &path)?;
        Ok(Self { path, _lock: lock })
    }
}

impl Drop for Presence {
    fn drop(&mut self) {
        let _ = fs::remove_file(&self.path);
    }
}

pub fn is_alive(workspace: &Workspace, pid: u32) -> bool {
    entries(workspace).any(|path| pid_of(&path) == Some(pid) && files::is_locked(&path))
}

/// The PIDs of the engines that are running.
pub fn engines(workspace: &Workspace) -> Vec<u32> {
    let live = entries(workspace)
        .filter(|path| path.extension() == Some(ENGINE.as_ref()) && files::is_locked(path));
    live.filter_map(|path| pid_of(&path)).collect()
}

fn pid_of(path: &Path) -> Option<u32> {
    path.file_prefix()?.to_str()?.parse().ok()
}

fn entries(workspace: &Workspace) -> impl Iterator<Item = PathBuf> {
    files::entries(&workspace.runs().join(FOLDER)).into_iter()
}
