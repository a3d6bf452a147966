//! This module adds the settings in a project's own file to the user's config.
//!
//! The file is read from the commit that the work starts from, and never from the work itself. An
//! agent therefore cannot loosen the settings that it is checked by.

use std::fs;

use crate::domain::config::Config;
use crate::domain::error::{ErrorKind, IoContext, Result};
use crate::domain::id::Commit;
use crate::domain::run::Settings;
use crate::domain::task::{Base, Project};
use crate::formats::project_file;
use crate::git::{Repo, tree};
use crate::os::disk::if_present;
use crate::projections::task::Task;
use crate::rules::settings;

/// Returns `config` with the settings in the project's file at `revision`. A project that is not a
/// repository has no revisions, so its file is read from its folder.
pub fn at(config: &Config, project: &Project, revision: &str) -> Result<Config> {
    let bytes = if project.git {
        let path = project.subfolder.clone().unwrap_or_default().join(project_file::NAME);
        let object = format!("{revision}:{}", path.display());
        tree::read_texts(&Repo::at(&project.root)?, &[object])?.concat().into_bytes()
    } else {
        let path = project.folder().join(project_file::NAME);
        if_present(fs::read(&path)).cannot("read", &path)?.unwrap_or_default()
    };
    let mut config = config.clone();
    if !bytes.is_empty() {
        let own = config.projects.entry(project.name.clone()).or_default();
        *own = project_file::merge(&bytes, own)?;
    }
    Ok(config)
}

/// Does what `at` does, for the base that a task has asked for.
pub fn at_base(config: &Config, project: Option<&Project>, base: Option<&Base>) -> Result<Config> {
    let commit = base.and_then(|base| base.commit.as_ref()).map(ToString::to_string);
    let branch = base.and_then(|base| base.branch.as_ref()).map(|it| format!("refs/heads/{it}"));
    let revision = commit.or(branch).unwrap_or_else(|| "HEAD".into());
    // The repository may have been moved, which is reported wherever it is needed.
    let project = project.filter(|project| project.root.exists());
    project.map_or_else(|| Ok(config.clone()), |project| at(config, project, &revision))
}

/// Does what `at` does, for the commit that a task's work starts from.
pub fn of_task(config: &Config, task: &Task) -> Result<Config> {
    let recorded = task.work.base.clone().map(|it| Base { commit: Some(it), ..Base::default() });
    at_base(config, task.spec.project.as_ref(), recorded.as_ref().or(task.spec.base.as_ref()))
}

/// Does what `at` does, for a run of `task` that starts from `base`, or that works in place. A
/// mistake in the file makes the task wait, since the task is not at fault.
pub fn for_run(config: &Config, task: &Task, base: Option<&Commit>) -> Result<Config> {
    let revision = base.map_or("HEAD", |base| &base.0);
    let project = task.spec.project.as_ref();
    let merged = project.map_or_else(|| Ok(config.clone()), |it| at(config, it, revision));
    merged.map_err(|error| match error.kind {
        ErrorKind::Invalid => error.with_kind(ErrorKind::Temporary),
        _ => error,
    })
}

/// Returns the settings for working on a task outside a run of the engine's.
pub fn task_settings(config: &Config, task: &Task) -> Result<Settings> {
    settings::of_task(task, &of_task(config, task)?)
}

/// Returns true if the project's checkout has the file. A verb that must be quick asks this first,
/// so that it starts no git for a project without one.
pub fn is_checked_out(project: &Project) -> bool {
    project.folder().join(project_file::NAME).exists()
}
