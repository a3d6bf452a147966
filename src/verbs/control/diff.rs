//! This module implements `diff`, which prints the changes between a task's base and its commit.

use std::path::Path;

use schemars::JsonSchema;
use serde::{Deserialize, Serialize};

use crate::domain::caller::Access;
use crate::domain::error::{Error, Result};
use crate::domain::id::{Commit, TaskId};
use crate::domain::run::DiffSize;
use crate::engine::branch::remote_sync;
use crate::formats::patch::{self, FileDiff, LineKind};
use crate::gate::checks::judge::base_files;
use crate::git::{Repo, merge, tree};
use crate::languages::roles;
use crate::projections::task::Task;
use crate::verbs::flags::common::TaskArg;
use crate::verbs::outputs::VerbOutput;
use crate::verbs::review::receipt::Receipt;
use crate::verbs::{Context, Verb};
use crate::workspace::LogPoint;

#[derive(clap::Args, Deserialize, JsonSchema)]
#[serde(deny_unknown_fields)]
pub struct Diff {
    #[command(flatten)]
    #[serde(flatten)]
    which: TaskArg,
    /// Print only the name and the size of each change
    #[arg(long)]
    #[serde(default)]
    stat: bool,
    /// Print only what has changed since your last comment or message
    #[arg(long)]
    #[serde(default)]
    since_comment: bool,
    /// Print the changes from the work of this other task, such as another attempt
    #[arg(long, value_name = "ID", conflicts_with = "since_comment")]
    against: Option<String>,
    /// Show the state at this event or time
    #[arg(long, value_name = "SEQ|TIME")]
    at: Option<LogPoint>,
}

impl Verb for Diff {
    const ACCESS: Access = Access::Read;

    type Output = DiffView;

    fn run(self, context: &mut Context) -> Result<Self::Output> {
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
        remote_sync::fetch_if_missing(&context.workspace, &task)?;
        let repo = Repo::of(project)?;
        let start = match &self.against {
            Some(other) => commit_of_other(context, &task, other)?,
            None if self.since_comment => as_commented(&repo, &task)?,
            None => base.clone(),
        };
        let exact_patch = repo.patch(&start, &commit)?;
        let patch = String::from_utf8_lossy(&exact_patch).into_owned();
        let folder = project.subfolder.clone().unwrap_or_default();
        let receipt = Receipt::of(&context.workspace.store, &task)?;
        let mut known = base_files::called_files(
            &repo,
            &base,
            &base_files::file_paths(&repo, &base)?,
            &folder.to_string_lossy(),
            receipt.command.as_deref(),
        )?;
        // The gate finds further changes to the judge, such as tests inside a source file. It looks
        // for them only in work that passes, so its list alone is not enough.
        known.extend(receipt.judge.changes.into_iter().map(|it| it.path));
        let is_judge = |path: &String| {
            let own =
                Path::new(path).strip_prefix(&folder).ok().and_then(Path::to_str).unwrap_or(path);
            roles::is_test(own) || roles::is_config(own) || known.contains(path)
        };
        let changed = patch::files(&patch);
        let judge = changed
            .iter()
            .filter(|file| file.old_path.iter().chain([&file.path]).any(is_judge))
            .map(|file| file.path.clone())
            .collect();
        let files = changed.iter().map(FileSize::of).collect();
        let size = if start == base { task.work.diff } else { repo.diff_size(&start, &commit)? };
        if self.since_comment && size.files == 0 {
            context.note("nothing has changed since your last comment");
        }
        let is_stat = self.stat;
        Ok(DiffView {
            id,
            base: start,
            commit,
            size,
            patch,
            judge,
            changes: files,
            exact_patch,
            is_stat,
            repo,
        })
    }
}

/// Returns the commit of the task `name`, with which `task` is to be compared.
fn commit_of_other(context: &mut Context, task: &Task, name: &str) -> Result<Commit> {
    let other = context.workspace.find(name)?;
    let commit = other.work.commit.clone().filter(|_| other.spec.shares_repository(&task.spec));
    remote_sync::fetch_if_missing(&context.workspace, &other)?;
    commit.ok_or_else(|| Error::refused(format!("{} has no commit in this repository", other.id)))
}

/// Returns the task's work as it was at the latest comment. If the base has moved since, that work is
/// merged with the new base, so that other people's changes are not shown as the task's.
fn as_commented(repo: &Repo, task: &Task) -> Result<Commit> {
    let none = || {
        Error::refused(format!("{} has had no comment or message since its work began", task.id))
    };
    let earlier = task.work.commit_at_comment.clone().ok_or_else(none)?;
    Ok(merge::join(repo, task.base_commit()?, &earlier.into(), "Compare with a comment")?.0)
}

/// A `FileSize` counts the lines that a diff changes in one file.
#[derive(Serialize, JsonSchema)]
pub struct FileSize {
    pub path: String,
    pub insertions: usize,
    pub deletions: usize,
}

impl FileSize {
    fn of(file: &FileDiff) -> Self {
        let count = |kind| file.lines.iter().filter(|line| line.kind == kind).count();
        let (insertions, deletions) = (count(LineKind::Added), count(LineKind::Removed));
        Self { path: file.path.clone(), insertions, deletions }
    }
}

/// A `DiffView` holds the changes between a task's base and its commit.
#[derive(Serialize, JsonSchema)]
pub struct DiffView {
    pub id: TaskId,
    pub base: Commit,
    pub commit: Commit,
    #[serde(flatten)]
    pub size: DiffSize,
    pub patch: String,
    /// The changed paths that are tests or test configuration.
    pub judge: Vec<String>,
    pub changes: Vec<FileSize>,
    /// True if only `changes` are to be printed.
    #[serde(skip)]
    pub is_stat: bool,
    /// The patch as raw bytes, which `git apply` needs if a file is not UTF-8.
    #[serde(skip)]
    pub exact_patch: Vec<u8>,
    #[serde(skip)]
    repo: Repo,
}

impl DiffView {
    /// Returns the old and the new text of each of these files. A version that is missing is empty.
    pub fn texts(&self, files: &[&FileDiff]) -> Result<Vec<[String; 2]>> {
        let objects = files.iter().flat_map(|FileDiff { path, old_path, .. }| {
            let old_path = old_path.as_ref().unwrap_or(path);
            [format!("{}:{old_path}", self.base.0), format!("{}:{path}", self.commit.0)]
        });
        let mut texts = tree::read_texts(&self.repo, &objects.collect::<Vec<_>>())?.into_iter();
        Ok(files.iter().map(|_| [(); 2].map(|()| texts.next().unwrap_or_default())).collect())
    }
}

impl VerbOutput for DiffView {}
