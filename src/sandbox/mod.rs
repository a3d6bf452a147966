//! Where commands run. Every agent, set-up and validation starts through `Sandbox`, by way of `step`.

pub mod environment;
mod host;
pub mod setup;
pub mod step;
mod venv;
pub mod warden;

use std::ffi::OsString;
use std::path::{Path, PathBuf};
use std::process::Child;

pub use self::host::Host;
use crate::domain::error::Result;
use crate::domain::id::Commit;
use crate::domain::run::ProcessId;
use crate::domain::task::Project;
use crate::git::commit::Saved;

/// A folder in which a task's commands run.
#[derive(Clone, Debug)]
pub struct Site {
    pub root: PathBuf,
    /// The project's folder in it.
    pub folder: PathBuf,
    /// The user's own checkout, where this is a second one.
    pub origin: Option<Project>,
}

impl Site {
    pub fn in_place(folder: PathBuf) -> Self {
        Self { root: folder.clone(), folder, origin: None }
    }

    /// The folder above `root` is the site's too, and holds its records.
    pub fn checkout(root: PathBuf, project: &Project) -> Self {
        Self { folder: project.folder_in(&root), root, origin: Some(project.clone()) }
    }

    /// A checkout in `holder` that has its repository's name, since some tools go by that.
    pub fn checkout_in(holder: &Path, project: &Project) -> Self {
        Self::checkout(holder.join(project.root.file_name().unwrap_or("root".as_ref())), project)
    }

    /// From the project's folder up to the root.
    pub fn folders(&self) -> impl Iterator<Item = &Path> {
        self.folder.ancestors().take_while(|dir| dir.starts_with(&self.root))
    }

    fn record(&self, name: &str) -> PathBuf {
        self.root.with_file_name(format!(".nightsmith-{name}"))
    }
}

/// A command, ready to start.
pub struct Job<'a> {
    pub site: &'a Site,
    pub dir: &'a Path,
    pub argv: Vec<OsString>,
    /// Beyond those that every command gets.
    pub variables: Vec<(String, OsString)>,
}

/// What `collect` is to make of a worktree.
pub struct Collection<'a> {
    pub branch: &'a str,
    /// The last commit that the log names for this work.
    pub recorded: &'a Commit,
    pub message: &'a str,
}

pub trait Sandbox: Sync {
    /// Makes the site hold `commit`, on `branch` if there is one, and the files that `copy` matches.
    fn prepare(
        &self,
        site: &Site,
        commit: &Commit,
        branch: Option<&str>,
        copy: &[String],
    ) -> Result<()>;

    /// Starts a process that runs the job, with its output in `files`, as its standard input bids:
    /// `warden` has the protocol. When that input closes, it stops all that the job started.
    fn spawn(&self, job: &Job, files: &step::Files, mark: &str) -> Result<Child>;

    /// Ends every process that carries `mark` or descends from one of `wardens`.
    fn stop_all(&self, mark: &str, wardens: &[&ProcessId]) -> Result<()>;

    /// Commits the site's work to its branch in the user's repository.
    fn collect(&self, site: &Site, collection: &Collection) -> Result<Saved>;

    /// Whether the site has work that `branch` lacks.
    fn has_new_work(&self, site: &Site, branch: &str) -> Result<bool>;

    /// Removes the site, whose work has been collected.
    fn discard(&self, site: &Site) -> Result<()>;
}
