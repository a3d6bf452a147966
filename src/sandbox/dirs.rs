//! This module manages the extra folders that a sandboxed command needs besides its work directory.

use std::fs;
use std::path::{Path, PathBuf};

use super::WorkDir;
use super::step::StepFiles;
use crate::domain::error::{IoContext, Result};
use crate::git::sandbox_repo::SandboxRepo;
use crate::git::{Repo, sanitize, worktree};
use crate::os::files;
use crate::workspace;

const NAME: &str = "sandbox";

/// `SandboxDirs` holds a sandboxed command's home folder, its agent's folder, and the repository
/// that it sees in place of the user's.
pub struct SandboxDirs {
    pub dir: PathBuf,
}

impl WorkDir {
    /// Moves the conversations of a sandboxed agent to `folder`, so that they outlive this checkout.
    pub fn set_conversations_aside(&self, folder: &Path) -> Result<()> {
        move_folder(&SandboxDirs::of_checkout(self).agent(), folder)
    }

    /// Moves the conversations that were set aside in `folder` into this checkout's sandbox.
    pub fn restore_conversations(&self, folder: &Path) -> Result<()> {
        move_folder(folder, &SandboxDirs::of_checkout(self).agent())
    }
}

/// Replaces `to` with the folder `from`, if that has anything in it.
fn move_folder(from: &Path, to: &Path) -> Result<()> {
    if from.is_symlink() || files::entries(from).is_empty() {
        return Ok(());
    }
    to.parent().map(workspace::create_dir).transpose()?;
    files::remove_tree(to).and_then(|()| fs::rename(from, to)).cannot("move", from)
}

impl SandboxDirs {
    /// Returns the folders for a step. A checkout's folders last as long as the checkout, which
    /// preserves downloads and agent conversations. Any other work directory gets new folders for
    /// each step.
    pub fn of(work_dir: &WorkDir, files: &StepFiles) -> Self {
        if work_dir.origin.is_some() {
            Self::of_checkout(work_dir)
        } else {
            Self { dir: files.dir.join(NAME) }
        }
    }

    /// Returns the folders that belong to a checkout.
    pub fn of_checkout(work_dir: &WorkDir) -> Self {
        Self { dir: work_dir.record_path(NAME) }
    }

    pub fn home(&self) -> PathBuf {
        self.dir.join("home")
    }

    /// Returns the folder that replaces `~/.claude` or `~/.codex`. In the real folders, a command
    /// could leave hooks that would later run on the host.
    pub fn agent(&self) -> PathBuf {
        self.dir.join("agent")
    }

    /// Returns the `.git` file that a sandboxed command sees.
    pub fn git_file(&self) -> PathBuf {
        self.dir.join("link")
    }

    /// Returns the repository that a sandboxed command sees in place of the user's.
    pub fn repo(&self) -> SandboxRepo {
        SandboxRepo::in_folder(&self.dir)
    }

    /// Creates the folders and, for a checkout, a fresh sandbox repository.
    pub fn create(&self, work_dir: &WorkDir) -> Result<()> {
        [self.home(), self.agent()].iter().try_for_each(|dir| workspace::create_dir(dir))?;
        if work_dir.origin.is_none() {
            return Ok(());
        }
        let (sandbox_repo, git_file) = (self.repo(), self.git_file());
        let repo = work_dir.repo()?;
        sandbox_repo.create(&repo, &work_dir.root, &work_dir.exclusions(&repo)?)?;
        fs::write(&git_file, worktree::git_file_content(&sandbox_repo.git_dir))
            .cannot("write", &git_file)
    }

    /// Sanitizes a checkout, imports the commits made in its sandbox repository, and removes that
    /// repository. Does nothing if the repository is gone, since that means this has been done
    /// since the last command.
    pub fn sanitize_and_import(&self, work_dir: &WorkDir, repo: &Repo) -> Result<()> {
        let sandbox_repo = self.repo();
        if !sandbox_repo.git_dir.exists() {
            return Ok(());
        }
        sanitize::folder(&work_dir.root, Some(repo))?;
        sandbox_repo.import_and_remove(repo, &work_dir.root)
    }
}
