//! This module records which files in a worktree were made or changed by set-up.
//!
//! Such files are not the agent's work, and are left out of its commits for as long as they stay as
//! set-up left them.

use std::collections::BTreeMap;
use std::ffi::OsString;
use std::fs;
use std::os::unix::ffi::OsStringExt;
use std::path::{Path, PathBuf};
use std::time::SystemTime;

use serde::{Deserialize, Serialize};

use super::WorkDir;
use crate::domain::error::{IoContext, OrLog, Result};
use crate::git::worktree;
use crate::os::disk::if_present;
use crate::os::files;

const RECORD: &str = "setup-files";

/// A `SetupFile` is the state in which set-up left one file.
#[derive(Serialize, Deserialize)]
struct SetupFile {
    is_tracked: bool,
    /// The hash of the file's content, or `None` if set-up deleted the file.
    hash: Option<[u8; 32]>,
}

/// `DirtyFiles` maps each file that differs from the commit to whether git tracks it and when it
/// was last written.
pub struct DirtyFiles(BTreeMap<PathBuf, (bool, Option<SystemTime>)>);

/// `SetupFiles` lists the files that are still as set-up left them.
#[derive(Default)]
pub struct SetupFiles {
    /// The files that git does not track.
    pub new: Vec<PathBuf>,
    /// The tracked files that set-up changed or deleted.
    pub tracked: Vec<PathBuf>,
}

impl DirtyFiles {
    /// Returns the tracked files that have been written since `earlier`.
    pub fn rewritten_since<'a>(&'a self, earlier: &'a Self) -> impl Iterator<Item = &'a PathBuf> {
        let changed = self.0.iter().filter(|(path, state)| earlier.0.get(*path) != Some(state));
        changed.filter_map(|(path, (is_tracked, _))| is_tracked.then_some(path))
    }

    pub fn of(work_dir: &WorkDir) -> Result<Self> {
        let written =
            |path: &Path| work_dir.root.join(path).symlink_metadata().ok()?.modified().ok();
        let changes = worktree::changed_files(&work_dir.repo()?, &work_dir.root)?.into_iter();
        let dated = changes.map(|(path, is_tracked)| (is_tracked, written(&path), path));
        Ok(Self(dated.map(|(is_tracked, time, path)| (path, (is_tracked, time))).collect()))
    }
}

/// Records the files that have changed since `before` as made by set-up. A file that the agent had
/// already changed still counts as the agent's.
pub fn record(work_dir: &WorkDir, before: &DirtyFiles) -> Result<()> {
    let mut made = read(work_dir);
    for (path, state) in DirtyFiles::of(work_dir)?.0 {
        let name = path.as_os_str().as_encoded_bytes().to_vec();
        let is_rewritten_by_setup = |earlier| earlier != &state && made.contains_key(&name);
        if before.0.get(&path).is_none_or(is_rewritten_by_setup) {
            made.insert(name, SetupFile { is_tracked: state.0, hash: hash(work_dir, &path) });
        }
    }
    let record = work_dir.record_path(RECORD);
    files::replace(&record, &postcard::to_stdvec(&made).unwrap_or_default())
        .cannot("write", &record)
}

impl SetupFiles {
    pub fn of(work_dir: &WorkDir) -> Self {
        let mut unchanged = Self::default();
        for (name, made) in read(work_dir) {
            let path = PathBuf::from(OsString::from_vec(name));
            if hash(work_dir, &path) == made.hash {
                if made.is_tracked { &mut unchanged.tracked } else { &mut unchanged.new }
                    .push(path);
            }
        }
        unchanged
    }
}

fn read(work_dir: &WorkDir) -> BTreeMap<Vec<u8>, SetupFile> {
    let bytes = if_present(fs::read(work_dir.record_path(RECORD)));
    let bytes = bytes.ok_or_log("read the list of set-up's files").flatten().unwrap_or_default();
    postcard::from_bytes(&bytes).unwrap_or_default()
}

/// Returns the hash of a file's content, or of a symbolic link's target path.
fn hash(work_dir: &WorkDir, inner: &Path) -> Option<[u8; 32]> {
    let (path, mut hasher) = (work_dir.root.join(inner), blake3::Hasher::new());
    match fs::read_link(&path) {
        Ok(target) => hasher.update(target.as_os_str().as_encoded_bytes()),
        Err(_) => hasher.update_reader(files::open_regular(&path).ok()?).ok()?,
    };
    Some(hasher.finalize().into())
}
