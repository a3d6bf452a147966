//! This module implements `projects`, which lists the named projects or describes one.

use std::path::{Path, PathBuf};

use schemars::JsonSchema;
use serde::{Deserialize, Serialize};

use crate::domain::caller::Access;
use crate::domain::error::Result;
use crate::engine::intake::{instructions, project};
use crate::engine::run::prompt_inputs::CLAUDE_FILE;
use crate::os::files;
use crate::verbs::outputs::VerbOutput;
use crate::verbs::{Context, Verb};
use crate::workspace::locate;

const MAX_ENTRIES: usize = 200;

#[derive(clap::Args, Default, Deserialize, JsonSchema)]
#[serde(default, deny_unknown_fields)]
pub struct Projects {
    /// Show only this project, with its CLAUDE.md and its top-level files
    name: Option<String>,
}

/// A `ProjectView` is a project's name and folder.
#[derive(Serialize, JsonSchema)]
pub struct ProjectView {
    pub name: String,
    pub path: PathBuf,
    /// Present only if the project was requested by name.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub contents: Option<ProjectContents>,
    /// True if the current folder is in this project.
    #[serde(skip)]
    pub is_here: bool,
}

/// A `ProjectContents` is an overview of a project's folder.
#[derive(Serialize, JsonSchema)]
pub struct ProjectContents {
    /// The text of the project's CLAUDE.md.
    pub instructions: Option<String>,
    /// The first 200 names in the folder, without hidden ones. A subfolder's name ends in `/`.
    pub entries: Vec<String>,
}

impl Verb for Projects {
    const ACCESS: Access = Access::Read;

    type Output = Vec<ProjectView>;

    fn run(self, context: &mut Context) -> Result<Self::Output> {
        let (dir, config, here) =
            (&context.workspace.dir, context.workspace.config()?, locate::current_dir()?);
        if let Some(name) = &self.name {
            let project =
                project::resolve_for_source(context.caller.source, name, &here, dir, &config)?
                    .project;
            let path = project.folder();
            let contents = Some(ProjectContents::of(&path)?);
            return Ok(vec![ProjectView { name: project.name, path, contents, is_here: false }]);
        }
        let mut folders = project::folders(dir, &config);
        let own = project::implicit(&here, &config)?.map(|found| found.project);
        if let Some(project) = &own {
            folders.entry(project.name.clone()).or_insert(project.folder());
        }
        let view = |(name, path): (String, PathBuf)| {
            let is_here = own.as_ref().is_some_and(|it| it.name == name && it.folder() == path);
            ProjectView { name, path, contents: None, is_here }
        };
        Ok(folders.into_iter().map(view).collect())
    }
}

impl ProjectContents {
    fn of(folder: &Path) -> Result<Self> {
        let name = |path: PathBuf| {
            let name = path.file_name()?.to_str().filter(|name| !name.starts_with('.'))?;
            Some([name, if path.is_dir() { "/" } else { "" }].concat())
        };
        let file = Some(folder.join(CLAUDE_FILE)).filter(|file| file.is_file());
        Ok(Self {
            instructions: file.as_deref().map(instructions::read).transpose()?,
            entries: files::entries(folder)
                .into_iter()
                .filter_map(name)
                .take(MAX_ENTRIES)
                .collect(),
        })
    }
}

impl VerbOutput for Vec<ProjectView> {
    fn list_key(&self) -> &'static str {
        "projects"
    }
}
