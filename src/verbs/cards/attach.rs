//! This module implements `attach`, which stores a copy of a file with a task.

use std::path::{Path, PathBuf};

use schemars::JsonSchema;
use serde::Deserialize;

use crate::domain::caller::Access;
use crate::domain::error::{Error, ErrorKind, IoContext, Result};
use crate::domain::event::Event;
use crate::domain::limits;
use crate::domain::task::Project;
use crate::os::files;
use crate::projections::task::Task;
use crate::rules::trust;
use crate::verbs::flags::common::{self, TaskArg};
use crate::verbs::outputs::ChangedTask;
use crate::verbs::{Context, Verb};

#[derive(clap::Args, Default, Deserialize, JsonSchema)]
#[serde(default, deny_unknown_fields)]
pub struct Attach {
    #[command(flatten)]
    #[serde(flatten)]
    which: TaskArg,
    /// The file to attach
    #[arg(value_name = "FILE")]
    #[serde(skip)]
    word: Option<String>,
    /// The same as FILE
    #[arg(short, long)]
    file: Option<String>,
}

impl Verb for Attach {
    const ACCESS: Access = Access::Write;

    type Output = ChangedTask;

    fn run(mut self, context: &mut Context) -> Result<Self::Output> {
        let file = common::positional_or_flag(
            "the file",
            self.which.take_next_positional(self.word),
            self.file,
        )?;
        let file = file.ok_or_else(|| Error::invalid("no file is named"))?;
        let task = context.workspace.find(self.which.name()?)?;
        // The agent reads an attachment, so it is an instruction like any other.
        if task.approval.is_some() {
            context.require_person("attach a file to a task that needs approval")?;
        }
        context.require_may_instruct(self.which.name()?)?;
        let path = &if context.is_external() {
            within_project(&task, &file)?
        } else {
            PathBuf::from(&file)
        };
        let bytes = files::read_up_to(path, limits::ATTACHMENT_BYTES).cannot("read", path);
        let bytes = bytes.map_err(|error| error.with_kind(ErrorKind::Invalid))?;
        if bytes.len() > limits::ATTACHMENT_BYTES {
            return Err(Error::invalid(format!(
                "{file} is over {} MiB",
                limits::ATTACHMENT_BYTES >> 20
            )));
        }
        let blob = context.workspace.store.put_blob(&context.caller.actor, bytes)?;
        let attached = Event::FileAttached {
            name: path.file_name().unwrap_or_default().display().to_string(),
            content: blob,
        };
        let task = context
            .change(self.which.name()?, |it, task| Ok(it.emit(&task.id, attached.clone())))?;
        context.changed(&task)
    }
}

/// Resolves `file` inside the task's worktree or project, which is all that an external caller may
/// attach. Hidden files are refused, because they often hold secrets.
fn within_project(task: &Task, file: &str) -> Result<PathBuf> {
    let worktree = task.current_worktree().map(|tree| tree.path.clone());
    let inside = |folder: PathBuf| {
        let (path, folder) = (folder.join(file).canonicalize().ok()?, folder.canonicalize().ok()?);
        let is_hidden =
            |inner: &Path| inner.iter().any(|name| name.as_encoded_bytes().starts_with(b"."));
        (!is_hidden(path.strip_prefix(folder).ok()?) && path.is_file()).then_some(path)
    };
    let found = worktree
        .into_iter()
        .chain(task.spec.project.as_ref().map(Project::folder))
        .find_map(inside);
    found.ok_or_else(|| {
        trust::refusal(&format!("attach {file:?}"))
            .hint("name a file in the task's project or worktree that is not hidden")
    })
}
