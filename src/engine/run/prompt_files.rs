//! This module collects the files that an iteration's prompt refers to. The agent gets copies of them
//! in its step's folder, which it can reach from a sandbox too.

use std::collections::BTreeMap;
use std::path::{Path, PathBuf};

use crate::domain::error::Result;
use crate::domain::event::Event;
use crate::domain::run::WORKTREE_PLACEHOLDER;
use crate::domain::text::printable;
use crate::projections::task::Task;
use crate::sandbox::WorkDir;
use crate::sandbox::step::StepFiles;
use crate::workspace::Workspace;

/// `PromptFiles` holds the path and the content of each file.
pub struct PromptFiles {
    /// The whole output of the last command that failed.
    pub output: Option<(PathBuf, Vec<u8>)>,
    /// The task's attachments. A later one replaces an earlier one of the same name.
    pub attachments: BTreeMap<PathBuf, Vec<u8>>,
}

impl PromptFiles {
    /// Returns the files for the agent that will work in `work_dir` as the step `step`.
    pub fn of(workspace: &Workspace, task: &Task, step: &str, work_dir: &WorkDir) -> Result<Self> {
        let (store, folder) = (&workspace.store, StepFiles::of(workspace, step).shared());
        let output = store.load(&task.work.failed_output)?.map(|output| {
            let text = printable(&output.streams().join("\n"));
            let text = text.replace(WORKTREE_PLACEHOLDER, &work_dir.root.to_string_lossy());
            (folder.join("output.txt"), text.into_bytes())
        });
        let mut attachments = BTreeMap::new();
        for record in store.lines(&task.attachments)?.into_iter().filter_map(|line| line.record) {
            if let Event::FileAttached { name, content } = record.event {
                let name = Path::new(&name).file_name().unwrap_or("attachment".as_ref());
                attachments.insert(folder.join("attachments").join(name), store.blob(&content)?);
            }
        }
        Ok(Self { output, attachments })
    }

    pub fn into_contents(self) -> Vec<(PathBuf, Vec<u8>)> {
        self.attachments.into_iter().chain(self.output).collect()
    }
}
