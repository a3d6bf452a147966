//! This module resolves a project's name or path to its folder and repository, and finds a task's
//! base there.

use std::collections::{BTreeMap, BTreeSet};
use std::path::{Path, PathBuf};
use std::{env, fs};

use crate::domain::config::Config;
use crate::domain::error::{Error, IoContext, Result};
use crate::domain::input::closest_match;
use crate::domain::task::{Base, Project, Source};
use crate::engine::machine::outages;
use crate::git::{Git, Repo, shared};
use crate::os::files;
use crate::projections::task::Task;
use crate::rules::policy::OutageCause;
use crate::rules::trust;
use crate::workspace::locate::{self, GitFolders};
use crate::workspace::{self, fleet};

/// A `ResolvedProject` is a project together with the checkout through which it was found.
#[derive(Clone)]
pub struct ResolvedProject {
    pub project: Project,
    pub repo: Option<Repo>,
}

impl ResolvedProject {
    /// Returns the project's folder in that checkout, which may be a linked worktree.
    pub fn folder(&self) -> PathBuf {
        self.project.folder_in(self.repo.as_ref().map_or(&self.project.root, |repo| &repo.root))
    }
}

/// Resolves `name` as a known project's name, or else as a path relative to `here`.
pub fn resolve(
    name: &str,
    here: &Path,
    workspace: &Path,
    config: &Config,
) -> Result<ResolvedProject> {
    if let Some(found) = by_name(name, here, workspace, config)? {
        return Ok(found);
    }
    let path = locate::expand(Path::new(name), here)?;
    match here.file_name() {
        _ if path.is_dir() => at(&path, config),
        Some(own) if own == name => at(here, config),
        _ => Err(unknown_project(name, workspace, config)),
    }
}

/// Resolves `name` as `resolve` does, except that an external caller may not give a path.
pub fn resolve_for_source(
    source: Source,
    name: &str,
    here: &Path,
    workspace: &Path,
    config: &Config,
) -> Result<ResolvedProject> {
    refuse_path(source, name)?;
    if !source.is_external() {
        return resolve(name, here, workspace, config);
    }
    by_name(name, here, workspace, config)?.ok_or_else(|| unknown_project(name, workspace, config))
}

/// Fails if an external caller gives a path, or a variable, where a project's name belongs.
pub fn refuse_path(source: Source, name: &str) -> Result<()> {
    let error = || {
        trust::refusal("name a path")
            .hint("give a project's name, as `nightsmith projects` lists them")
    };
    if source.is_external() && (is_path(name) || name.contains('$')) {
        Err(error())
    } else {
        Ok(())
    }
}

/// Returns the folders of the named projects: those in the config and in the projects folders. The
/// repository of the current folder is not included.
pub fn folders(workspace: &Path, config: &Config) -> BTreeMap<String, PathBuf> {
    let mut folders = BTreeMap::new();
    for folder in projects_folders(workspace, config).rev().flat_map(|home| files::entries(&home)) {
        let name = folder.file_name().and_then(|name| name.to_str()).map(str::to_owned);
        folders.extend(
            name.filter(|name| !is_path(name) && folder.is_dir()).map(|name| (name, folder)),
        );
    }
    folders.extend(
        config.projects.iter().filter_map(|(name, it)| Some((name.clone(), it.path.clone()?))),
    );
    folders
}

/// Returns the names of all known projects, including those that are not cloned yet and the
/// repository that contains the workspace.
pub fn names(workspace: &Path, config: &Config) -> Vec<String> {
    let own = workspace.parent().and_then(|here| implicit(here, config).ok().flatten());
    let uncloned =
        config.projects.iter().filter(|(_, it)| it.remote.is_some()).map(|(name, _)| name.clone());
    let known: BTreeSet<_> = folders(workspace, config).into_keys().chain(uncloned).collect();
    known.into_iter().chain(own.map(|found| found.project.name)).collect()
}

fn projects_folders(workspace: &Path, config: &Config) -> impl DoubleEndedIterator<Item = PathBuf> {
    [Some(workspace.join("projects")), config.workspace.projects_dir.clone()].into_iter().flatten()
}

/// Resolves a project's name, and clones the project if it has a remote and is missing.
fn by_name(
    name: &str,
    here: &Path,
    workspace: &Path,
    config: &Config,
) -> Result<Option<ResolvedProject>> {
    if is_path(name) || name.is_empty() {
        return Ok(None);
    }
    let remote = config.projects.get(name).and_then(|project| project.remote.as_ref());
    if let Some(remote) = remote {
        shared::clone(remote, &fleet::project_folder(workspace, name, config))
            .map_err(|error| error.about(format!("the project {name}")))?;
    }
    let configured = config.projects.get(name).and_then(|project| project.path.clone());
    let in_projects_folder =
        || projects_folders(workspace, config).map(|home| home.join(name)).find(|dir| dir.is_dir());
    if let Some(folder) = configured.or_else(in_projects_folder) {
        let found = at(&folder, config)?;
        let shared = (remote.is_some() && found.project.git).then_some(true);
        return Ok(Some(ResolvedProject {
            project: Project { name: name.into(), shared, ..found.project },
            ..found
        }));
    }
    let is_meant = |it: &ResolvedProject| {
        it.project.name == name && it.repo.is_some() && !here.join(name).join(".git").exists()
    };
    Ok(containing(here, config).ok().filter(is_meant))
}

fn unknown_project(name: &str, workspace: &Path, config: &Config) -> Error {
    let hint = match closest_match(name, folders(workspace, config).keys().map(String::as_str)) {
        Some(meant) => format!("did you mean `{meant}`?"),
        None => format!(
            "`nightsmith projects` lists the folders in {} and workspace.projectsDir",
            workspace.join("projects").display()
        ),
    };
    Error::invalid(format!("there is no project {name:?}")).hint(hint)
}

/// Returns true if `name` is written as a path and not as a project's name.
pub fn is_path(name: &str) -> bool {
    name.contains('/') || name.starts_with(['.', '~'])
}

/// Creates a new project's folder and repository, and returns the folder. Does nothing if the
/// project already has files or a repository.
pub fn create(
    name: &str,
    here: &Path,
    workspace: &Path,
    config: &Config,
) -> Result<Option<PathBuf>> {
    let folder = match (
        resolve(name, here, workspace, config),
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

/// Returns the whole repository that contains `folder` as a project, or the folder itself if it is
/// in no repository.
pub fn containing(folder: &Path, config: &Config) -> Result<ResolvedProject> {
    // A home folder may be a repository for dotfiles. It must not become the project of every
    // folder that it ignores.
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

/// Returns the innermost configured project that contains `folder`, or else what `containing`
/// returns.
pub fn configured_containing(folder: &Path, config: &Config) -> Result<ResolvedProject> {
    let main_folder = locate::in_main_checkout(folder).unwrap_or(folder.into());
    let paths =
        config.projects.values().filter_map(|project| project.path.as_ref()?.canonicalize().ok());
    paths
        .filter(|path| main_folder.starts_with(path))
        .max()
        .map_or_else(|| containing(folder, config), |path| at(&path, config))
}

fn at(folder: &Path, config: &Config) -> Result<ResolvedProject> {
    let folder = folder.canonicalize().cannot("find the project", folder)?;
    let mut repo = Repo::discover(&folder)?;
    if repo.is_none() && ["HEAD", "objects", "refs"].iter().all(|name| folder.join(name).exists()) {
        return Err(Error::invalid(format!("{} is a bare repository", folder.display()))
            .hint("work from a clone or a worktree of it"));
    }
    // The folder around a bare repository and its worktrees has no files of its own.
    let git_folders = repo.as_ref().map(|repo| repo.folders().clone());
    if let Some(git) = git_folders.as_ref().filter(|it| it.is_bare && it.own == it.common)
        && git.main_checkout != git.root
    {
        return at(&git.main_checkout, config);
    }
    let inner = repo.as_ref().and_then(|repo| folder.strip_prefix(&repo.root).ok());
    let mut subfolder = inner.filter(|inner| inner.file_name().is_some()).map(Path::to_owned);
    // A folder that the repository ignores is not part of it.
    if let (Some(outer), Some(inner)) = (&repo, &subfolder)
        && outer.ignores(&inner.join(""))?
    {
        (repo, subfolder) = (None, None);
    }
    let root = repo.as_ref().map_or(&*folder, Repo::main_checkout).to_owned();
    let mut project =
        Project { name: String::new(), root, subfolder, git: repo.is_some(), ..Project::default() };
    let folder = project.folder();
    let is_here = |path: &Option<PathBuf>| {
        let path = path.as_ref().and_then(|path| path.canonicalize().ok());
        path.is_some_and(|it| {
            it == folder || locate::in_main_checkout(&it).as_ref() == Some(&folder)
        })
    };
    let configured = config.projects.iter().find(|(_, settings)| is_here(&settings.path));
    let bare_name = git_folders.filter(|_| folder == project.root).and_then(|it| it.bare_name());
    let folder_name = || folder.file_name().unwrap_or("root".as_ref()).to_string_lossy().into();
    let own_name = || bare_name.unwrap_or_else(folder_name);
    project.name = configured.map_or_else(own_name, |(name, _)| name.clone());
    // A folder that merely has a configured project's name must not be pushed to that project's
    // remote.
    let remote =
        config.projects.get(&project.name).and_then(|it| it.remote.as_ref()).zip(repo.as_ref());
    project.shared = remote
        .is_some_and(|(url, repo)| configured.is_some() || shared::is_clone_of(repo, url))
        .then_some(true);
    // Such a folder must not get that project's commands and copied files either, so it is given
    // another name.
    let elsewhere = config.projects.get(&project.name).and_then(|it| it.path.as_ref());
    if configured.is_none() && !project.is_shared() && elsewhere.is_some_and(|path| path.exists()) {
        let parent = folder.parent().and_then(Path::file_name).unwrap_or("root".as_ref());
        project.name = format!("{}-{}", parent.display(), project.name);
    }
    Ok(ResolvedProject { project, repo })
}

/// Returns true if a task's repository is gone from its path, and `new` has the commit or branch
/// that the task starts from.
pub fn has_moved_to(task: &Task, new: &Project) -> bool {
    let is_gone = task.spec.project.as_ref().and_then(outages::probe) == Some(OutageCause::Missing);
    let start = task.spec.base.as_ref().and_then(|base| {
        let commit = task.work.commit.as_ref().or(task.work.base.as_ref()).or(base.commit.as_ref());
        commit.map(|commit| &commit.0).or(base.branch.as_ref())
    });
    let has = |name: &String| Repo::at(&new.root).and_then(|repo| repo.resolve(name));
    is_gone && start.is_some_and(|name| matches!(has(name), Ok(Some(_))))
}

/// Returns the base for the branch or commit `name`, or for the checkout's `HEAD` if no name is
/// given.
pub fn resolve_base(repo: &Repo, name: Option<&str>) -> Result<Base> {
    let current = repo.current_branch()?;
    let Some(name) = name else {
        let commit = if current.is_some() { None } else { repo.resolve("HEAD")? };
        return Ok(Base { branch: current, commit, dirty: None });
    };
    if repo.target_tip(name)?.is_some() && !name.contains(['~', '^', '@']) {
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

/// Returns the repository that contains a folder which nobody chose as a project, if there is one.
/// The home folder itself never counts.
pub fn implicit(folder: &Path, config: &Config) -> Result<Option<ResolvedProject>> {
    if env::home_dir().is_some_and(|home| home == folder) {
        return Ok(None);
    }
    Ok(Some(containing(folder, config)?).filter(|it| it.repo.is_some()))
}
