//! `reserve`: room that is set aside, so that `gc` can log what it frees on a full disk.

use std::fs::{self, File};
use std::path::Path;

use crate::domain::limits;

const FILE: &str = "reserve";

/// Nothing else depends on it, so a failure is passed over.
pub fn keep(dir: &Path) {
    let file = File::options().append(true).create(true).open(dir.join(FILE));
    let _ = file.and_then(|file| fs2::FileExt::allocate(&file, limits::RESERVE_BYTES));
}

/// Does `work` with that room free.
pub fn spend<T>(dir: &Path, work: impl FnOnce() -> T) -> T {
    let _ = fs::remove_file(dir.join(FILE));
    let done = work();
    keep(dir);
    done
}
