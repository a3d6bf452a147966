use schemars::JsonSchema;
use serde::Deserialize;

use super::reply::{self, Reply};
use super::{Context, Verb};
use crate::domain::caller::Access;
use crate::domain::error::{Error, Result};
use crate::git::Repo;

#[derive(clap::Args, Deserialize, JsonSchema)]
#[serde(deny_unknown_fields)]
pub struct Diff {
    /// A task's id, or the start of it
    id: String,
}

impl Verb for Diff {
    const ACCESS: Access = Access::Read;

    fn run(self, context: &mut Context) -> Result<Reply> {
        let task = context.workspace.find(&self.id)?;
        let id = task.id.clone();
        let (Some(project), Some(base), Some(commit)) =
            (&task.spec.project, task.work.base.clone(), task.work.commit.clone())
        else {
            let cause = if task.spec.base.is_some() {
                "no iteration of it has finished"
            } else {
                "it runs in place"
            };
            return Err(Error::refused(format!("{id} has no commit: {cause}")));
        };
        let exact_patch = Repo::at(&project.root)?.patch(&base, &commit)?;
        let patch = String::from_utf8_lossy(&exact_patch).into();
        Ok(Reply::Diff(reply::Diff { id, base, commit, size: task.work.diff, patch, exact_patch }))
    }
}
