use std::path::Path;

use schemars::JsonSchema;
use serde::Deserialize;

use super::flags::Which;
use super::receipt::Receipt;
use super::reply::{self, Reply};
use super::{Context, Shape, Verb, shape};
use crate::domain::caller::Access;
use crate::domain::error::{Error, Result};
use crate::formats::patch;
use crate::gate::judge::roles;
use crate::git::Repo;
use crate::workspace::Point;

#[derive(clap::Args, Deserialize, JsonSchema)]
#[serde(deny_unknown_fields)]
pub struct Diff {
    #[command(flatten)]
    #[serde(flatten)]
    which: Which,
    /// As it was at this event or time
    #[arg(long, value_name = "SEQ|TIME")]
    at: Option<Point>,
}

impl Verb for Diff {
    const ACCESS: Access = Access::Read;
    const REPLY: Shape = shape::<reply::Diff>;

    fn run(self, context: &mut Context) -> Result<Reply> {
        context.workspace.rewind(self.at)?;
        let task = context.workspace.find(self.which.name()?)?;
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
        let patch = String::from_utf8_lossy(&exact_patch).into_owned();
        // The gate knows of more than a name tells, but looks only at work that passes.
        let found = Receipt::of(&context.workspace.store, &task)?.judge.changes;
        let is_judge = |path: &&str| {
            let own = project
                .subfolder
                .as_ref()
                .and_then(|folder| Path::new(path).strip_prefix(folder).ok()?.to_str());
            let own = own.unwrap_or(path);
            roles::is_test(own) || roles::is_config(own) || found.iter().any(|it| it.path == *path)
        };
        let judge = patch::files(&patch)
            .iter()
            .map(|file| file.path)
            .filter(is_judge)
            .map(Into::into)
            .collect();
        Ok(Reply::Diff(reply::Diff {
            id,
            base,
            commit,
            size: task.work.diff,
            patch,
            judge,
            exact_patch,
        }))
    }
}
