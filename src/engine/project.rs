//! From a project's name or path to its folder, its repository and a task's base.

use std::path::{Path, PathBuf};
use std::{env, fs};

use crate::domain::config::Config;
use crate::domain::error::{Attempt, Error, Result};
use crate::domain::input::nearest;
use crate::domain::task::{Base, Project};
use crate::git::{Git, Repo};
use crate::os::files;
use crate::workspace;
use crate::workspace::locate::{self, GitFolders};

/// A project, with the checkout through which it was reached.
#[derive(Clone)]
pub struct Found {
    pub project: Project,
    pub repo: Option<Repo>,
}

impl Found {
    /// The project's folder in that checkout, which may be a linked one.
    pub fn folder(&self) -> PathBuf {
        self.project.folder_in(self.repo.as_ref().map_or(&self.project.root, |repo| &repo.root))
    }
}

/// A name that is known, or else a path from `here`.
pub fn named(name: &str, here: &Path, workspace: &Path, config: &Config) -> Result<Found> {
    let homes = [Some(workspace.join("projects")), config.workspace.projects_dir.clone()];
    let homes: Vec<_> = homes.into_iter().flatten().collect();
    if !is_path(name) {
        let configured = config.projects.get(name).and_then(|project| project.path.clone());
        let known = configured
            .or_else(|| homes.iter().map(|home| home.join(name)).find(|dir| dir.is_dir()));
        if let Some(folder) = known {
            let found = at(&folder, config)?;
            return Ok(Found { project: Project { name: name.into(), ..found.project }, ..found });
        }
        if let Some(current) = around(here, config)
            .ok()
            .filter(|it| it.project.name == name && !here.join(name).join(".git").exists())
        {
            return Ok(current);
        }
    }
    let path = locate::expand(Path::new(name), here)?;
    if path.is_dir() {
        return at(&path, config);
    }
    let entries = homes.iter().flat_map(fs::read_dir).flatten().flatten();
    let mut names: Vec<_> =
        entries.filter_map(|entry| entry.file_name().into_string().ok()).collect();
    names.extend(config.projects.keys().filter(|known| *known != name).cloned());
    let hint = match nearest(name, names.iter().map(String::as_str)) {
        Some(meant) => format!("did you mean `{meant}`?"),
        None => format!(
            "give a path, or the name of a folder in {} or workspace.projectsDir",
            homes[0].display()
        ),
    };
    Err(Error::invalid(format!("there is no project {name:?}")).hint(hint))
}

pub fn is_path(name: &str) -> bool {
    name.contains('/') || name.starts_with(['.', '~'])
}

/// Makes a new project's folder and its repository, unless it has either files or a repository. Says where.
pub fn start(
    name: &str,
    here: &Path,
    workspace: &Path,
    config: &Config,
) -> Result<Option<PathBuf>> {
    let folder = match (
        named(name, here, workspace, config),
        config.projects.get(name).and_then(|it| it.path.clone()),
    ) {
        (Ok(found), _)
            if found.repo.is_some()
                || files::entries(&found.folder()).iter().any(|it| it != workspace) =>
        {
            return Ok(None);
        }
        (Ok(found), _) => found.folder(),
        (_, Some(configured)) => configured,
        _ if is_path(name) => locate::expand(Path::new(name), here)?,
        _ => config.workspace.projects_dir.clone().unwrap_or(workspace.join("projects")).join(name),
    };
    if folder.starts_with(workspace) {
        workspace::create_dir(workspace)?;
    }
    fs::create_dir_all(&folder).cannot("create", &folder)?;
    Git::new(&folder)
        .args(["-c", "init.defaultBranch=main", "init", "--quiet"])
        .run()
        .map(|()| Some(folder))
}

/// The whole repository around a folder, or the folder itself where there is none.
pub fn around(folder: &Path, config: &Config) -> Result<Found> {
    // A home folder that is a repository, for its dotfiles, is not the project of all that it ignores.
    let root = GitFolders::around(folder).map(|it| it.root);
    let found = at(
        root.as_deref().filter(|root| Some(*root) != env::home_dir().as_deref()).unwrap_or(folder),
        config,
    )?;
    match found.repo {
        Some(repo) if found.project.subfolder.is_some() => at(&repo.root, config),
        _ => Ok(found),
    }
}

/// The innermost project of the config that holds `folder`, or else the one around it.
pub fn configured_around(folder: &Path, config: &Config) -> Result<Found> {
    let twin = locate::in_main_checkout(folder).unwrap_or(folder.into());
    let paths =
        config.projects.values().filter_map(|project| project.path.as_ref()?.canonicalize().ok());
    paths
        .filter(|path| twin.starts_with(path))
        .max()
        .map_or_else(|| around(folder, config), |path| at(&path, config))
}

fn at(folder: &Path, config: &Config) -> Result<Found> {
    let folder = folder.canonicalize().cannot("find the project", folder)?;
    let mut repo = Repo::around(&folder)?;
    if repo.is_none() && ["HEAD", "objects", "refs"].iter().all(|name| folder.join(name).exists()) {
        return Err(Error::invalid(format!("{} is a bare repository", folder.display()))
            .hint("work from a clone or a worktree of it"));
    }
    let inner = repo.as_ref().and_then(|repo| folder.strip_prefix(&repo.root).ok());
    let mut subfolder = inner.filter(|inner| inner.file_name().is_some()).map(Path::to_owned);
    // A folder that the repository ignores is no part of it.
    if let (Some(outer), Some(inner)) = (&repo, &subfolder)
        && outer.ignores(&inner.join(""))?
    {
        (repo, subfolder) = (None, None);
    }
    let root = repo.as_ref().map_or(&*folder, Repo::main_checkout).to_owned();
    let mut project = Project { name: String::new(), root, subfolder, git: repo.is_some() };
    let folder = project.folder();
    let is_here = |path: &Option<PathBuf>| {
        path.as_ref().and_then(|path| path.canonicalize().ok()).as_ref() == Some(&folder)
    };
    let configured = config.projects.iter().find(|(_, settings)| is_here(&settings.path));
    let own_name = || folder.file_name().unwrap_or("root".as_ref()).to_string_lossy().into();
    project.name = configured.map_or_else(own_name, |(name, _)| name.clone());
    Ok(Found { project, repo })
}

/// Where work starts: at `name`, or else where the checkout stands.
pub fn base(repo: &Repo, name: Option<&str>) -> Result<Base> {
    let current = repo.current_branch()?;
    let Some(name) = name else {
        let commit = if current.is_some() { None } else { repo.resolve("HEAD")? };
        return Ok(Base { branch: current, commit, dirty: None });
    };
    if repo.tip(name)?.is_some() && !name.contains(['~', '^', '@']) {
        return Ok(Base { branch: Some(name.into()), commit: None, dirty: None });
    }
    let unknown =
        || Error::invalid(format!("{} has no branch or commit {name:?}", repo.root.display()));
    Ok(Base {
        branch: current,
        commit: Some(repo.resolve(name)?.ok_or_else(unknown)?),
        dirty: None,
    })
}
