//! This module implements `export`, which writes every task as JSON or as a Markdown file.

use std::fmt::Write;
use std::fs;
use std::path::{Path, PathBuf};

use schemars::JsonSchema;
use serde::{Deserialize, Serialize};
use serde_json::{Value, json};

use crate::domain::card;
use crate::domain::error::{Error, IoContext, Result};
use crate::domain::task::Status;
use crate::domain::time::Time;
use crate::os::files;
use crate::projections::task::Task;
use crate::verbs::outputs::{Either, VerbOutput};
use crate::verbs::views::notes;
use crate::verbs::views::task::TaskView;
use crate::verbs::{Context, Verb};

#[derive(clap::Args, Default, Deserialize, JsonSchema)]
#[serde(default, deny_unknown_fields)]
pub struct Export {
    /// Write a Markdown file for each task into this new folder, and print no JSON
    #[arg(long, value_name = "FOLDER")]
    markdown: Option<PathBuf>,
}

/// An `ExportResult` says where `export --markdown` wrote its files, and how many it wrote.
#[derive(Serialize, JsonSchema)]
pub struct ExportResult {
    pub folder: PathBuf,
    pub files: usize,
}

impl Verb for Export {
    type Output = Either<ExportedTasks, ExportResult>;

    fn run(self, context: &mut Context) -> Result<Self::Output> {
        let mut tasks: Vec<_> = context.workspace.read(|state| {
            Ok(state.tasks().filter(|it| !it.deleted && !it.is_attempt()).collect())
        })?;
        tasks.sort_by_key(|task| task.seq);
        let view = |task: &Task| {
            Ok(TaskView {
                log: Some(notes::latest(&context.workspace.store, task, u32::MAX)?),
                ..context.view(task)?
            })
        };
        let Some(folder) = self.markdown else {
            return tasks
                .iter()
                .map(|task| view(task))
                .collect::<Result<_>>()
                .map(|views| Either::Left(ExportedTasks(views)));
        };
        if !files::entries(&folder).is_empty() {
            return Err(Error::refused(format!("{} is not empty", folder.display()))
                .hint("name a new folder"));
        }
        fs::create_dir_all(&folder).cannot("create", &folder)?;
        tasks.iter().try_for_each(|task| write_markdown(&folder, task, &view(task)?))?;
        Ok(Either::Right(ExportResult { folder, files: tasks.len() }))
    }
}

/// Writes one task as Markdown with front matter. The keys that the mentat tool reads come first,
/// in its format: unquoted, and present even when empty.
fn write_markdown(folder: &Path, task: &Task, view: &TaskView) -> Result<()> {
    let status = match task.status {
        Status::Todo | Status::AwaitingApproval => "todo",
        Status::InProgress => "in-progress",
        Status::Review | Status::Failed => "review",
        Status::Done => "done",
        Status::Canceled => "wontfix",
    };
    let seconds = |time: Time| format!("{:.0}", time.timestamp());
    let is_word = |text: &str| text.chars().all(|c| c.is_alphanumeric() || "-_.".contains(c));
    let holder = task.claim.as_ref().map_or("", |claim| &claim.holder);
    let mut text = format!(
        "---\nid: {}\nstatus: {status}\nkind: {}\nclaimed_by: {}\nclaim_expires_at: {}\ncreated_at: {}\n",
        task.id,
        task.spec.kind.map(|kind| kind.to_string().to_uppercase()).unwrap_or_default(),
        if is_word(holder) { holder.into() } else { json!(holder).to_string() },
        task.claim.as_ref().and_then(|claim| claim.expires_at).map(seconds).unwrap_or_default(),
        seconds(task.created),
    );
    let more = [
        ("title", json!(view.title)),
        ("priority", json!(view.priority)),
        ("validate", json!(view.validate)),
        ("parent", json!(task.parent)),
        ("tags", json!(task.spec.tags())),
        ("depends_on", json!(task.depends_on)),
    ];
    for (key, value) in
        more.iter().filter(|(_, value)| *value != Value::Null && *value != json!([]))
    {
        _ = writeln!(text, "{key}: {value}");
    }
    let slug = task.spec.slug.clone().or_else(|| card::slug(&view.title)).unwrap_or("task".into());
    let path = folder.join(format!("{}-{slug}.md", task.id));
    fs::write(
        &path,
        format!("{text}---\n{}\n", view.prompt.as_deref().unwrap_or_default().trim_end()),
    )
    .cannot("write", &path)
}

impl VerbOutput for ExportResult {}

/// `ExportedTasks` is the list of all tasks, which is always printed as JSON.
#[derive(Serialize, JsonSchema)]
#[serde(transparent)]
pub struct ExportedTasks(Vec<TaskView>);

impl VerbOutput for ExportedTasks {}
