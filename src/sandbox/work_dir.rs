//! This module defines `WorkDir`, which checks out a commit for a task and commits the task's
//! changes.

use std::collections::HashSet;
use std::ffi::OsString;
use std::fs;
use std::os::unix::ffi::OsStringExt;
use std::path::{Path, PathBuf};

use serde::{Deserialize, Serialize};

use super::dirs::SandboxDirs;
use super::setup_files::SetupFiles;
use crate::domain::error::{Error, IoContext, Result};
use crate::domain::id::Commit;
use crate::domain::task::Project;
use crate::git::commit::{self, Saved};
use crate::git::exclusions::Exclusions;
use crate::git::private_repo::PrivateRepo;
use crate::git::{Repo, config, generated, worktree};
use crate::languages::shell;
use crate::os::disk::if_present;
use crate::os::files;

/// The name of the record that lists the files copied in from the user's checkout.
const COPIED: &str = "copied";
/// The name of the record that exists from when a worktree is checked out on a branch until its
/// removal starts.
const COMPLETE: &str = "whole";

/// The name of the record that exists while the checkout may be using its private repository.
const PRIVATE: &str = "private-git";

/// The name of the record that exists once services have run beside an agent.
const SERVICES: &str = "services";

/// The name of the record that is a worktree's index as its checkout wrote it. No command has had
/// access to it, so its file times can be trusted.
pub(super) const CHECKED_OUT_INDEX: &str = "checked-out-index";

/// The name of the record that lists the folders which the task's commands enter.
const ENTERED: &str = "entered";

/// A `WorkDir` is the folder in which a task's commands run: a checkout that Nightsmith made, or a
/// folder that is used in place.
#[derive(Clone, Debug, Serialize, Deserialize)]
pub struct WorkDir {
    pub root: PathBuf,
    /// The project's folder, which is `root` or a folder under it.
    pub folder: PathBuf,
    /// The project in the user's own checkout, or `None` if the folder is used in place.
    pub origin: Option<Project>,
}

/// A `CommitRequest` describes the commit that `WorkDir::commit_changes` is to make.
pub struct CommitRequest<'a> {
    pub branch: &'a str,
    /// The latest commit that the log records for this work.
    pub recorded: &'a Commit,
    pub message: commit::MessageFor<'a>,
}

impl WorkDir {
    /// Returns a work directory that uses `folder` directly, with no checkout.
    pub fn in_place(folder: PathBuf) -> Self {
        Self { root: folder.clone(), folder, origin: None }
    }

    /// Returns a checkout of `project` at `root`. The parent of `root` also belongs to the work
    /// directory: it holds the records, and `discard` removes it.
    pub fn checkout(root: PathBuf, project: &Project) -> Self {
        Self { folder: project.folder_in(&root), root, origin: Some(project.clone()) }
    }

    /// Returns a checkout inside `parent` that is named after its repository, since some tools
    /// depend on the folder's name.
    pub fn checkout_in(parent: &Path, project: &Project) -> Self {
        Self::checkout(parent.join(project.root.file_name().unwrap_or("root".as_ref())), project)
    }

    /// Returns the project's folder and each of its ancestors up to the root.
    pub fn folders(&self) -> impl Iterator<Item = &Path> {
        self.folder.ancestors().take_while(|dir| dir.starts_with(&self.root))
    }

    /// Returns the folders whose packages the task's commands may use: those that the commands enter,
    /// and then those of `folders`.
    pub fn package_folders(&self) -> Vec<PathBuf> {
        self.entered_folders().into_iter().chain(self.folders().map(Into::into)).collect()
    }

    /// Returns the folders that `record_entered_folders` last found.
    pub(super) fn entered_folders(&self) -> Vec<PathBuf> {
        let record =
            self.origin.as_ref().and_then(|_| fs::read_to_string(self.record_path(ENTERED)).ok());
        record.unwrap_or_default().lines().map(|inner| self.root.join(inner)).collect()
    }

    /// Finds and records the folders of a checkout that `commands` enter.
    pub(super) fn record_entered_folders(&self, commands: &[String]) -> Result<()> {
        let Some(project) = &self.origin else { return Ok(()) };
        let start = project.subfolder.clone().unwrap_or_default();
        let read = |file: &str| self.read(&self.root.join(file));
        let entered = commands
            .iter()
            .flat_map(|it| shell::entered_folders(it, &start.to_string_lossy(), &read));
        let is_inside =
            |it: &String| self.root.join(it).is_dir() && self.contains(&self.root.join(it));
        let record = self.record_path(ENTERED);
        fs::write(&record, entered.filter(is_inside).collect::<Vec<_>>().join("\n"))
            .cannot("write", &record)
    }

    /// Returns the folder that stands for the project in all its work directories.
    pub fn project_root(&self) -> &Path {
        self.origin.as_ref().map_or(&self.root, |project| &project.root)
    }

    /// Returns true if `path` stays inside the work directory after following any symbolic links
    /// that a command has left. The host must not read or write any other path on the directory's
    /// behalf.
    pub fn contains(&self, path: &Path) -> bool {
        let present = path.ancestors().find(|part| part.symlink_metadata().is_ok());
        let real =
            present.and_then(|part| part.canonicalize().ok()).zip(self.root.canonicalize().ok());
        real.is_some_and(|(real, root)| real.starts_with(root))
    }

    /// Returns the text of `file`, or an empty string if it is unreadable or outside the directory.
    pub fn read(&self, file: &Path) -> String {
        self.contains(file).then(|| fs::read_to_string(file).ok()).flatten().unwrap_or_default()
    }

    /// Checks out `commit`, on `branch` if one is given, and copies in the user's untracked files
    /// that match the patterns in `copy`.
    pub(super) fn prepare(
        &self,
        commit: &Commit,
        branch: Option<&str>,
        copy: &[String],
    ) -> Result<()> {
        let repo = self.repo()?;
        worktree::check_out(&repo, &self.root, commit)?;
        if let Some(branch) = branch {
            worktree::attach(&repo, &self.root, branch)?;
            worktree::copy_index_to(&repo, &self.root, &self.record_path(CHECKED_OUT_INDEX))?;
            fs::write(self.record_path(COMPLETE), "")
                .cannot("write", &self.record_path(COMPLETE))?;
        }
        if self.contains(&self.folder) {
            fs::create_dir_all(&self.folder).cannot("create", &self.folder)?;
        }
        let mut copied = Repo::untracked(&self.project()?.folder(), copy)?;
        // The commit may have a file at that path, or a symbolic link on the way to it that could
        // lead anywhere.
        let is_taken =
            |file: &Path| self.root.join(file).exists() || files::has_symlink(&self.root, file);
        copied.retain(|file| repo.root.join(file).is_file() && !is_taken(file));
        if copied.is_empty() {
            return Ok(());
        }
        let names: Vec<_> = copied.iter().map(|file| file.as_os_str().as_encoded_bytes()).collect();
        let record = self.record_path(COPIED);
        files::write_durably(&record, &names.join(&0)).cannot("write", &record)?;
        copied.iter().try_for_each(|file| {
            let to = self.root.join(file);
            let parent = to.parent().map_or(Ok(()), fs::create_dir_all);
            parent
                .and_then(|()| fs::copy(repo.root.join(file), &to).map(drop))
                .cannot("copy to", &to)
        })
    }

    /// Commits the directory's changes to the requested branch in the user's repository.
    pub fn commit_changes(&self, request: &CommitRequest) -> Result<Saved> {
        let (repo, SetupFiles { mut new, tracked }) = (self.repo()?, SetupFiles::of(self));
        if self.has_had_services() {
            let untracked = worktree::listed_files(&repo, &self.root, true)?.into_iter();
            new.extend(untracked.filter(|file| generated::is_written_by_servers(file)));
        }
        // Git ignores these files in an agent's repository, so one that is staged was forced in.
        if !new.is_empty() {
            let staged = HashSet::<_>::from_iter(worktree::listed_files(&repo, &self.root, false)?);
            new.retain(|file| !staged.contains(file));
        }
        let CommitRequest { branch, recorded, message } = *request;
        let (private, unchanged) = (&[self.copied()?, new].concat(), &tracked);
        let (worktree, index) = (&self.root, &self.record_path("index"));
        let known_index = self.record_path(CHECKED_OUT_INDEX);
        let known_index = Some(&*known_index);
        let request = commit::SaveRequest {
            worktree,
            branch,
            recorded,
            private,
            unchanged,
            message,
            index,
            known_index,
        };
        commit::save(&repo, &request)
    }

    pub fn has_had_services(&self) -> bool {
        self.record_path(SERVICES).exists()
    }

    /// Records that services run in a checkout beside the agent.
    pub(super) fn record_services(&self) -> Result<()> {
        let record = self.record_path(SERVICES);
        self.origin.as_ref().map_or(Ok(()), |_| fs::write(&record, "").cannot("write", &record))
    }

    /// Returns what an agent's `git add --all` must not take: the files that were copied in or made
    /// by set-up, and those that services write.
    pub(super) fn exclusions(&self, repo: &Repo) -> Result<Exclusions> {
        let foreign = HashSet::<_>::from_iter([self.copied()?, SetupFiles::of(self).new].concat());
        let mut files = Vec::new();
        if !foreign.is_empty() && self.is_complete() {
            let untracked = worktree::listed_files(repo, &self.root, true)?.into_iter();
            files.extend(untracked.filter(|it| foreign.contains(it)).map(|it| self.root.join(it)));
        }
        Ok(Exclusions { files, has_services: self.has_had_services() })
    }

    /// Gives the next command on the host a private repository. The next call of `repo` ends that.
    pub fn use_private_repo(&self) -> Result<()> {
        let (repo, record) = (self.repo()?, self.record_path(PRIVATE));
        let exclusions = self.exclusions(&repo)?;
        let private = PrivateRepo::all(&repo, &self.root)?;
        // The record comes between the two, so that no half-written repository is ever taken over.
        private.iter().try_for_each(|it| it.prepare(&exclusions))?;
        fs::write(&record, "").cannot("write", &record)?;
        private.iter().try_for_each(PrivateRepo::enter)
    }

    pub fn uses_private_repo(&self) -> bool {
        self.root.exists() && self.record_path(PRIVATE).exists()
    }

    /// Ends the use of the private repository, and moves `branch` to where it is in that repository.
    /// Returns false if the directory was not using one.
    pub fn leave_private_repo(&self, branch: &str) -> Result<bool> {
        if !self.uses_private_repo() {
            return Ok(false);
        }
        let private = Repo::discover(&self.root)?.map(|it| it.tip(branch)).transpose()?.flatten();
        let repo = self.repo()?;
        if let Some(tip) = private {
            if let Some(old) =
                repo.tip(branch)?.filter(|it| repo.descends_from(&tip, it) != Ok(true))
            {
                repo.keep_reachable(&old)?;
            }
            repo.set_ref(&format!("refs/heads/{branch}"), &tip)?;
            if worktree::head_of(&repo, &self.root) == Some(tip) {
                worktree::attach(&repo, &self.root, branch)?;
            }
        }
        Ok(true)
    }

    /// Writes a copy of the user's global git config that a command may change, and returns its path.
    pub fn copy_global_git_config(&self) -> Result<PathBuf> {
        let file = self.record_path("gitconfig");
        let settings = config::Settings::global(&self.project()?.root)?;
        fs::write(&file, settings.to_string()).cannot("write", &file).map(|()| file)
    }

    /// Returns the files that differ from the commit but are not the task's work: those that were
    /// copied in, and those that set-up made.
    pub fn setup_and_copied_files(&self) -> Result<Vec<PathBuf>> {
        let SetupFiles { new, tracked } = SetupFiles::of(self);
        Ok([self.copied()?, new, tracked].concat())
    }

    /// Returns true if the repository still has this directory as a worktree.
    pub fn is_registered(&self) -> bool {
        self.repo().is_ok_and(|repo| worktree::head_of(&repo, &self.root).is_some())
    }

    /// Returns true if the worktree is fully checked out. A worktree that is half made or half
    /// removed appears to have changes that nobody made.
    pub fn is_complete(&self) -> bool {
        self.record_path(COMPLETE).exists()
    }

    pub(super) fn mark_incomplete(&self) {
        files::discard(&self.record_path(COMPLETE));
    }

    /// Returns true if the directory has commits or changes that `branch` lacks.
    pub fn has_new_work(&self, branch: &str) -> Result<bool> {
        if !self.root.exists() {
            return Ok(false);
        }
        let own = self.repo()?.nested(&self.root)?;
        let is_on_branch = own.resolve("HEAD")?.map(|head| own.branch_contains(branch, &head));
        Ok(is_on_branch.transpose()? != Some(true)
            || !own.uncommitted(&self.setup_and_copied_files()?)?.is_empty())
    }

    /// Returns true if the directory is at another commit than `commit`, or has changes.
    pub fn differs_from(&self, commit: &Commit) -> Result<bool> {
        let own = self.repo()?.nested(&self.root)?;
        Ok(own.resolve("HEAD")?.as_ref() != Some(commit)
            || !own.uncommitted(&self.setup_and_copied_files()?)?.is_empty())
    }

    /// Removes everything that earlier commands made, including the sandbox's home folder.
    pub fn clear(&self) -> Result<()> {
        let folders = [self.root.clone(), SandboxDirs::of_checkout(self).dir];
        folders.iter().try_for_each(|dir| files::remove_tree(dir).cannot("remove", dir))
    }

    /// Removes a checkout whose changes have been committed.
    pub fn discard(&self) -> Result<()> {
        self.mark_incomplete();
        // If the repository is gone, there is no worktree to unregister.
        if let Ok(repo) = Repo::at(&self.project()?.root) {
            worktree::remove(&repo, &self.root)?;
        }
        let parent = self.root.parent();
        parent.map_or(Ok(()), |parent| files::remove_tree(parent).cannot("remove", parent))
    }

    /// Returns the user's repository, after taking over the last command's commits and sanitizing
    /// whatever a sandboxed command left here. Always get the repository through this method, so that
    /// git never runs on unsanitized files.
    pub(super) fn repo(&self) -> Result<Repo> {
        let (repo, dirs) = (Repo::at(&self.project()?.root)?, SandboxDirs::of_checkout(self));
        let record = self.record_path(PRIVATE);
        if record.exists() {
            // Only a task's own worktree is ever complete. The gate's checkouts have no work to keep.
            let keeps_work = self.is_complete();
            PrivateRepo::all(&repo, &self.root)?.iter().try_for_each(|it| it.leave(keeps_work))?;
            fs::remove_file(&record).cannot("remove", &record)?;
        }
        if !dirs.dir.exists() {
            return Ok(repo);
        }
        let repo = repo.without_filters()?;
        dirs.sanitize_and_import(self, &repo).map(|()| repo)
    }

    /// Returns the path of the record `name`, which is kept beside the root.
    pub(super) fn record_path(&self, name: &str) -> PathBuf {
        self.root.with_file_name(format!(".nightsmith-{name}"))
    }

    pub(super) fn project(&self) -> Result<&Project> {
        self.origin
            .as_ref()
            .ok_or_else(|| Error::failed(format!("{} is not a checkout", self.root.display())))
    }

    /// Returns the files that were copied in from the user's checkout.
    pub(super) fn copied(&self) -> Result<Vec<PathBuf>> {
        let record = self.record_path(COPIED);
        let names = if_present(fs::read(&record)).cannot("read", &record)?.unwrap_or_default();
        let names = names.split(|byte| *byte == 0).filter(|name| !name.is_empty());
        Ok(names.map(|name| OsString::from_vec(name.into()).into()).collect())
    }
}
