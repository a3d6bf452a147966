//! This module finds the workspace that a command should use, resolves the paths that a user types,
//! and finds a checkout's git folders.

use std::path::{self, Path, PathBuf};
use std::{env, fs};

use crate::domain::error::{Error, IoContext, Result};
use crate::formats::variables;
use crate::os::{files, host};

/// The name of a workspace's folder, in the home folder or in a project.
pub const FOLDER: &str = ".nightsmith";
/// The name of the repository, inside a worktree's git folder, that commands use in place of the
/// user's. See `git::private_repo`.
pub const PRIVATE_GIT_FOLDER: &str = "nightsmith";

/// Returns the workspace to use, given the value of `--dir`.
pub fn workspace(flag: Option<&Path>) -> Result<PathBuf> {
    match flag {
        Some(dir) => path::absolute(dir).cannot("find", dir),
        None => workspace_from(current_dir().ok().as_deref()),
    }
}

/// Returns the workspace that a command without `--dir` would use if it were run in `here`.
pub fn workspace_from(here: Option<&Path>) -> Result<PathBuf> {
    match host::variable("NIGHTSMITH_DIR") {
        Some(dir) => workspace(Some(dir.as_ref())),
        None => here.and_then(nearest).map_or_else(home_workspace, Ok),
    }
}

/// Describes how the workspace `dir` was selected for the current command.
pub fn selection_reason(dir: &Path) -> &'static str {
    match host::variable("NIGHTSMITH_DIR") {
        _ if workspace(None).as_deref() != Ok(dir) => "--dir",
        Some(_) => "NIGHTSMITH_DIR",
        None if home_workspace().as_deref() == Ok(dir) => "the one in your home",
        None => "the nearest .nightsmith",
    }
}

pub fn home_workspace() -> Result<PathBuf> {
    Ok(home()?.join(FOLDER))
}

pub fn current_dir() -> Result<PathBuf> {
    env::current_dir().cannot("find", Path::new("the current folder"))
}

/// Expands `~` and `${NAME}` in a path, and resolves it against `base`.
pub fn expand(path: &Path, base: &Path) -> Result<PathBuf> {
    let text = path.to_string_lossy();
    if let Some(name) = variables::names(&text).find(|name| host::variable(name).is_none()) {
        return Err(Error::invalid(format!("{text}: the variable {name} is not set")));
    }
    let path = PathBuf::from(variables::substitute(&text, &host::variable));
    Ok(match path.strip_prefix("~") {
        Ok(in_home) => home()?.join(in_home),
        Err(_) => base.join(path),
    })
}

pub fn home() -> Result<PathBuf> {
    env::home_dir().ok_or_else(|| Error::invalid("there is no home folder").hint("set HOME"))
}

fn nearest(start: &Path) -> Option<PathBuf> {
    // A broken link still counts, because silently using another workspace would be worse.
    let above = |dir: &Path| {
        dir.ancestors().map(|dir| dir.join(FOLDER)).find(|dir| dir.is_dir() || dir.is_symlink())
    };
    in_main_checkout(start).and_then(|main_folder| above(&main_folder)).or_else(|| above(start))
}

/// Returns the corresponding folder in the main checkout, if `dir` is in a linked worktree.
pub fn in_main_checkout(dir: &Path) -> Option<PathBuf> {
    let checkout = GitFolders::around(dir).filter(|it| it.root != it.main_checkout)?;
    Some(checkout.main_checkout.join(dir.strip_prefix(&checkout.root).ok()?))
}

/// Returns the root of the checkout that contains `dir`. Like git, this skips an empty `.git`,
/// which Codex's sandbox can leave in `/tmp`.
pub fn checkout_root(dir: &Path) -> Option<&Path> {
    let is_empty = |git: &Path| fs::read_dir(git).is_ok_and(|mut entries| entries.next().is_none());
    dir.ancestors().find(|dir| {
        let git = dir.join(".git");
        git.exists() && !is_empty(&git)
    })
}

/// A `GitFolders` says where a checkout's git data is. It is read from the files, because running
/// git would double the time of a verb that only uses the store.
#[derive(Clone, Debug)]
pub struct GitFolders {
    pub root: PathBuf,
    /// The checkout's own git folder, which has its `HEAD`.
    pub own: PathBuf,
    /// The git folder that all the repository's worktrees share.
    pub common: PathBuf,
    /// The root of the checkout that stands for the repository, and that outlasts the others.
    pub main_checkout: PathBuf,
    /// True if the repository has no checkout of its own, but only linked worktrees.
    pub is_bare: bool,
}

impl GitFolders {
    /// Returns the folders of the checkout that contains `dir`.
    pub fn around(dir: &Path) -> Option<Self> {
        Self::at(checkout_root(dir)?)
    }

    /// Returns the folders of the checkout whose root is `root`.
    pub fn at(root: &Path) -> Option<Self> {
        let target = |file: PathBuf, label: &str| {
            let text = fs::read_to_string(&file).ok()?;
            file.with_file_name(text.strip_prefix(label)?.trim()).canonicalize().ok()
        };
        let own = target(root.join(".git"), "gitdir:").unwrap_or_else(|| root.join(".git"));
        let linked = own.parent().filter(|_| own.ends_with(PRIVATE_GIT_FOLDER)).unwrap_or(&own);
        let common = [&own, linked].iter().find_map(|dir| target(dir.join("commondir"), ""));
        let common = common.unwrap_or_else(|| own.clone());
        let is_bare = !common.join("index").exists()
            && fs::read_to_string(common.join("config")).is_ok_and(|it| it.contains("bare = true"));
        let main_checkout = if is_bare {
            main_worktree(&common)
        } else {
            common.parent().filter(|_| common.ends_with(".git")).map(Path::to_owned)
        };
        let main_checkout = main_checkout.unwrap_or_else(|| root.into());
        let has_head = own.join("HEAD").exists();
        has_head.then(|| Self { root: root.into(), own, common, main_checkout, is_bare })
    }

    /// Returns true if the checkout uses its private repository, because a command is running in it.
    pub fn is_private(&self) -> bool {
        self.own != self.common
            && self.own.ends_with(PRIVATE_GIT_FOLDER)
            && self.own.with_file_name("commondir").is_file()
    }

    /// Returns the name of a bare repository: `shop` for `shop.git`, and for `shop/.bare`.
    pub fn bare_name(&self) -> Option<String> {
        let mut names = self.common.iter().rev().map(|name| name.to_string_lossy());
        let name = names.find(|name| !name.starts_with('.')).filter(|_| self.is_bare)?;
        Some(name.trim_end_matches(".git").into())
    }
}

/// Returns the worktree that stands for the bare repository in `common`: the one that is named after
/// the default branch, or else the oldest. Switching branches does not change that.
fn main_worktree(common: &Path) -> Option<PathBuf> {
    let head = fs::read_to_string(common.join("HEAD")).unwrap_or_default();
    let branch = head.trim_end().strip_prefix("ref: refs/heads/").unwrap_or("main");
    let worktrees = files::entries(&common.join("worktrees")).into_iter().filter_map(|own| {
        let link = own.join(fs::read_to_string(own.join("gitdir")).ok()?.trim_end());
        let root = link.canonicalize().ok()?.parent()?.to_owned();
        Some((!root.ends_with(branch), files::modified(&own.join("commondir")), root))
    });
    worktrees.min().map(|(.., root)| root)
}
