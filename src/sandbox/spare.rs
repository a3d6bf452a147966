//! This module keeps the folders of finished worktrees, so that a later task need only check out the
//! files that differ.
//!
//! A spare is not registered with git. It holds tracked files alone, and the index that its first
//! checkout wrote, by which git tells the files that have changed since. No gate checkout is ever made
//! from one.

use std::fs;
use std::path::{Path, PathBuf};

use super::WorkDir;
use super::dirs::SandboxDirs;
use super::work_dir::CHECKED_OUT_INDEX;
use crate::domain::error::{IoContext, Result};
use crate::domain::task::Project;
use crate::git::{Repo, worktree};
use crate::os::files;

/// The prefix of a spare's folder name. No task id starts with it.
pub const PREFIX: &str = "_spare-";
/// The number of bytes in an index from which reuse is faster than a new checkout. That is about a
/// thousand files.
const WORTHWHILE_INDEX_BYTES: u64 = 100_000;

fn name_prefix(project: &Project) -> String {
    format!("{PREFIX}{}-", super::cache_name(project, None))
}

impl WorkDir {
    /// Turns this worktree, whose work has been saved, into a spare if it is large. `discard` must
    /// follow in any case.
    pub fn keep_as_spare(&self) -> Result<()> {
        let (index, project) = (self.record_path(CHECKED_OUT_INDEX), self.project()?);
        let is_large = index.metadata().is_ok_and(|it| it.len() >= WORTHWHILE_INDEX_BYTES);
        // What a sandboxed command has written must not reach a task that runs on the host.
        let is_plain = !SandboxDirs::of_checkout(self).dir.exists()
            && !project.root.join(".gitmodules").exists();
        let Some(worktrees) = self.root.ancestors().nth(2).filter(|_| is_large && is_plain) else {
            return Ok(());
        };
        let repo = self.repo()?;
        self.mark_incomplete();
        worktree::remove_untracked(&repo, &self.root, &index)?;
        let dir = worktrees.join(format!("{}{:08x}", name_prefix(project), fastrand::u32(..)));
        let spare = Self::checkout_in(&dir, project);
        // The index is moved last, since a spare without it is never used.
        let moved = fs::create_dir(&dir)
            .and_then(|()| fs::rename(&self.root, &spare.root))
            .and_then(|()| fs::rename(&index, spare.record_path(CHECKED_OUT_INDEX)));
        moved.cannot("move", &self.root)
    }

    /// Makes this new worktree from a spare of its project, if there is one. `Sandbox::prepare` must
    /// follow.
    pub fn take_spare(&self, commit: &crate::domain::id::Commit) -> Result<()> {
        let project = self.project()?;
        let is_spare = |dir: &PathBuf| {
            dir.file_name()
                .is_some_and(|it| it.to_string_lossy().starts_with(&name_prefix(project)))
        };
        let worktrees = self.root.ancestors().nth(2).unwrap_or(Path::new("/"));
        for dir in files::entries(worktrees).into_iter().filter(is_spare) {
            let spare = Self::checkout_in(&dir, project);
            let index = spare.record_path(CHECKED_OUT_INDEX);
            if let (Ok(Some(_lock)), true) = (files::try_lock(&dir), index.exists()) {
                let adopted = worktree::adopt(
                    &Repo::at(&project.root)?,
                    &self.root,
                    commit,
                    &spare.root,
                    &index,
                );
                files::discard(&dir);
                return adopted;
            }
        }
        Ok(())
    }
}
