//! `reserve`: room that is set aside, so that `gc` and a stop can be logged on a full disk.

use std::fs::{self, File};
use std::path::Path;

use crate::domain::error::{ErrorKind, Result};
use crate::domain::limits;

const FILE: &str = "reserve";

/// Nothing else depends on it, so a failure is passed over.
pub fn keep(dir: &Path) {
    let file = File::options().append(true).create(true).open(dir.join(FILE));
    let take = |file: &File, part| fs2::FileExt::allocate(file, limits::RESERVE_BYTES / part);
    // Some of it may have just been spent.
    let _ = file.and_then(|file| take(&file, 1).or_else(|_| take(&file, 2)));
}

/// Does `work` with that room free.
pub fn spend<T>(dir: &Path, work: impl FnOnce() -> T) -> T {
    let _ = fs::remove_file(dir.join(FILE));
    let done = work();
    keep(dir);
    done
}

/// Does `work`, and again with that room free if it finds none.
pub fn fall_back<T>(dir: &Path, mut work: impl FnMut() -> Result<T>) -> Result<T> {
    match work() {
        Err(error) if error.kind == ErrorKind::DiskFull => spend(dir, work),
        done => done,
    }
}
