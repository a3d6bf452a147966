//! This module collects the secrets that a task's runner knows.

use std::fs;

use crate::domain::error::{OrLog, Result};
use crate::domain::task::Project;
use crate::formats::dotenv;
use crate::git::Repo;
use crate::projections::task::Task;
use crate::sandbox::environment;
use crate::workspace::Workspace;
use crate::workspace::secrets::Secrets;

/// Returns the secrets that a runner of `task` knows.
pub fn secrets_of(workspace: &Workspace, task: &Task) -> Result<Secrets> {
    let mut secrets = Secrets::of(environment::secrets(&workspace.dir));
    if let Some((_, run)) = &task.work.run {
        secrets.add_settings(copied_secrets(task.spec.project.as_ref(), &run.settings.copy)?);
    }
    Ok(secrets)
}

/// Returns the names and values in the `.env` files that the globs in `copy` bring into a checkout.
pub fn copied_secrets(project: Option<&Project>, copy: &[String]) -> Result<Vec<(String, String)>> {
    let Some(project) = project.filter(|it| it.git) else { return Ok(Vec::new()) };
    let mut files = Repo::untracked(&project.folder(), copy)?;
    files.retain(|file| {
        file.file_name().is_some_and(|name| name.to_string_lossy().contains(".env"))
    });
    let read = |file| fs::read(project.root.join(file)).ok_or_log("read a copied .env file");
    let values = |file| dotenv::settings(&read(file).unwrap_or_default());
    Ok(files.into_iter().flat_map(values).collect())
}
