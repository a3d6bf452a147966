//! This module adds the settings in a project's own file to the user's config.
//!
//! The file is read from the commit that the work starts from, and never from the work itself. An
//! agent therefore cannot loosen the settings that it is checked by.

use std::path::Path;

use crate::domain::config::Config;
use crate::domain::error::{ErrorKind, Result};
use crate::domain::id::Commit;
use crate::domain::run::Settings;
use crate::domain::task::{Base, Project};
use crate::formats::project_file;
use crate::git::{Repo, tree};
use crate::projections::task::Task;
use crate::rules::settings;

/// Returns `config` with the settings in the project's file at `revision`. A project that is not a
/// repository has no commits, and so no such file.
pub fn at(config: &Config, project: &Project, revision: &str) -> Result<Config> {
    let mut merged = config.clone();
    if !project.git {
        return Ok(merged);
    }
    let folder = project.subfolder.clone().unwrap_or_default();
    let objects =
        project_file::NAMES.map(|name| format!("{revision}:{}", folder.join(name).display()));
    let files = tree::read_blobs(&Repo::at(&project.root)?, &objects)?;
    if let Some(bytes) = files.into_iter().find(|bytes| !bytes.is_empty()) {
        let settings = project_file::merge(&bytes, config, &project.name)?;
        merged.projects.insert(project.name.clone(), settings);
    }
    Ok(merged)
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

/// Adds the project's file to the settings of a run of `task` that starts from `base`, or that works
/// in place. A mistake in the file makes the task wait, since the task is not at fault.
pub fn for_run(
    config: &Config,
    task: &Task,
    base: Option<&Commit>,
    own: Settings,
) -> Result<Settings> {
    let Some(project) = &task.spec.project else { return Ok(own) };
    let merged = at(config, project, base.map_or("HEAD", |base| &base.0)).map_err(|error| {
        if error.kind == ErrorKind::Invalid { error.with_kind(ErrorKind::Temporary) } else { error }
    })?;
    // These three hold every key of the file but `validate`, which the task has had from its start.
    let Settings { setup, copy, mut checks, .. } = settings::of_task(task, &merged)?;
    // An agent that works in place may have committed another file since the task's last run.
    let earlier = task.work.run.as_ref().filter(|_| base.is_none());
    let project_checks = |settings: &Settings| settings.checks.as_ref()?.checks.clone();
    if let Some(kept) = project_checks(&own).or_else(|| project_checks(&earlier?.1.settings)) {
        checks.get_or_insert_default().checks = Some(kept);
    }
    Ok(Settings { setup, copy, checks, ..own })
}

/// Returns the settings for working on a task outside a run of the engine's.
pub fn task_settings(config: &Config, task: &Task) -> Result<Settings> {
    settings::of_task(task, &of_task(config, task)?)
}

/// Returns true if `folder` has the file. A verb that must be quick asks this first,
/// so that it starts no git for a project without one.
pub fn is_in(folder: &Path) -> bool {
    project_file::NAMES.iter().any(|name| folder.join(name).exists())
}
