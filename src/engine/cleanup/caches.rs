//! This module lists the folders that only make tasks faster, and keeps them within their limit.
//!
//! Those are the gate's checkouts, the seeds of dependencies and the spare worktrees. Each is locked
//! while it is in use.

use std::fs::{self, File};
use std::os::unix::fs::MetadataExt;
use std::path::{Path, PathBuf};
use std::time::Duration;

use crate::domain::config::Config;
use crate::domain::error::{IoContext, Result};
use crate::domain::limits;
use crate::gate::checkout::Checkout;
use crate::os::files;
use crate::sandbox::{seed, spare};

/// The file that holds the caches' size in bytes, as it was when the file was written.
const SIZE_FILE: &str = "_cache-size";
/// How long a measurement is trusted, if it was under half of the limit.
const MEASUREMENT_LIFETIME: Duration = Duration::from_mins(5);

/// An `IdleCache` is a cache folder that nobody uses, and that is locked until this is dropped.
pub enum IdleCache {
    Checkout(Checkout),
    Folder { dir: PathBuf, _lock: File },
}

impl IdleCache {
    /// Locks and returns the idle caches in the folder `worktrees`, the least recently used first.
    pub fn all(runs: &Path, worktrees: &Path) -> Result<Vec<Self>> {
        let folders = files::entries(worktrees).into_iter();
        let folders = folders.filter(|dir| has_prefix(dir, &[seed::PREFIX, spare::PREFIX]));
        let lock = |dir: PathBuf| Some(Self::Folder { _lock: files::try_lock(&dir).ok()??, dir });
        let mut all: Vec<_> = folders.filter_map(lock).collect();
        all.extend(Checkout::idle(runs, worktrees)?.into_iter().map(Self::Checkout));
        all.sort_by_cached_key(|cache| files::modified(cache.dir()));
        Ok(all)
    }

    pub fn dir(&self) -> &Path {
        match self {
            Self::Checkout(checkout) => checkout.dir(),
            Self::Folder { dir, .. } => dir,
        }
    }

    pub fn remove(self) -> Result<()> {
        match self {
            Self::Checkout(checkout) => checkout.work_dir.discard(),
            Self::Folder { dir, .. } => {
                // The records go first, so that nobody takes a half removed folder for a whole one.
                files::entries(&dir)
                    .iter()
                    .filter(|it| it.is_file())
                    .for_each(|it| files::discard(it));
                files::remove_tree(&dir).cannot("remove", &dir)
            }
        }
    }
}

fn has_prefix(dir: &Path, prefixes: &[&str]) -> bool {
    let name = dir.file_name().unwrap_or_default().to_string_lossy();
    prefixes.iter().any(|prefix| name.starts_with(prefix))
}

fn size(dir: &Path) -> u64 {
    files::walk(dir, &[]).iter().map(|(_, meta)| meta.blocks() * 512).sum()
}

/// Removes idle caches, the least recently used first, until all fit in `engine.worktree.maxCacheMb`.
pub fn trim(runs: &Path, worktrees: &Path, config: &Config) -> Result<()> {
    let limit = config.engine.worktree.max_cache_mb.map_or(limits::CACHE_MB, |it| it.0);
    let (limit, record) = (u64::from(limit) << 20, worktrees.join(SIZE_FILE));
    let age = files::modified(&record).and_then(|time| time.elapsed().ok());
    let known = fs::read_to_string(&record).ok().and_then(|text| text.parse::<u64>().ok());
    if age.is_some_and(|age| age < MEASUREMENT_LIFETIME) && known.is_some_and(|it| it < limit / 2) {
        return Ok(());
    }
    let prefixes = [seed::PREFIX, spare::PREFIX, crate::gate::checkout::PREFIX];
    let caches = files::entries(worktrees).into_iter().filter(|dir| has_prefix(dir, &prefixes));
    let mut total: u64 = caches.map(|dir| size(&dir)).sum();
    if total > limit {
        for cache in IdleCache::all(runs, worktrees)? {
            if total > limit {
                total = total.saturating_sub(size(cache.dir()));
                cache.remove()?;
            }
        }
    }
    if total == 0 { Ok(()) } else { fs::write(&record, total.to_string()).cannot("write", &record) }
}
