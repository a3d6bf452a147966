//! This module creates, resets and removes linked worktrees.
//!
//! Each submodule that the user has initialized becomes a linked worktree of the user's copy of it.
//! It then needs no network access, and its commits outlive the worktree.

use std::path::{Path, PathBuf};
use std::{fs, io};

use super::{Git, Repo, new_submodules};
use crate::domain::error::{Error, IoContext, Result};
use crate::domain::id::Commit;
use crate::languages;
use crate::os::files;
use crate::workspace::locate::PRIVATE_GIT_FOLDER;

/// The folders in which git-crypt and transcrypt keep what their filters need.
const FILTER_FOLDERS: [&str; 2] = ["git-crypt", "crypt"];

/// Makes `path` a worktree that contains exactly `commit`. Of whatever was there before, only build
/// folders are kept.
pub fn check_out(repo: &Repo, path: &Path, commit: &Commit) -> Result<()> {
    if reset(repo, path, commit).is_err() {
        remove(repo, path)?;
        register(repo, path, commit)?;
        reset(repo, path, commit)?;
    }
    for (inner, commit) in repo.gitlinks(commit)? {
        let place = path.join(&inner);
        match repo.submodule(&inner)?.or_else(|| new_submodules::holding(repo, &commit)) {
            Some(submodule) => check_out(&submodule, &place, &commit).map_err(|error| {
                let about = format!("the submodule {}", inner.display());
                error.about(about).hint("run `git submodule update` in your checkout")
            })?,
            None => files::remove_tree(&place)
                .and_then(|()| fs::create_dir(&place))
                .cannot("empty", &place)?,
        }
    }
    Ok(())
}

/// Adds an empty worktree at `path`.
fn register(repo: &Repo, path: &Path, commit: &Commit) -> Result<()> {
    let git = repo.git().args(["worktree", "add", "--force", "--detach", "--no-checkout"]);
    let lock = repo.lock()?;
    unregister_unfinished(repo, path)?;
    git.arg(path).arg(&commit.0).holding_lock(lock).run()
}

/// Moves the folder `files`, which `index` describes, to `path` and makes it a worktree.
/// [`check_out`] must follow.
pub fn adopt(repo: &Repo, path: &Path, commit: &Commit, files: &Path, index: &Path) -> Result<()> {
    register(repo, path, commit)?;
    let Some(dir) = git_dir(repo, path) else { return Ok(()) };
    files::remove_tree(&files.join(".git"))
        .and_then(|()| fs::rename(path.join(".git"), files.join(".git")))
        .and_then(|()| fs::rename(files, path))
        .and_then(|()| files::copy_with_time(index, &dir.join("index")))
        .cannot("move a worktree to", path)
}

pub fn copy_index_to(repo: &Repo, path: &Path, copy: &Path) -> Result<()> {
    let Some(dir) = git_dir(repo, path) else { return Ok(()) };
    files::copy_with_time(&dir.join("index"), copy).cannot("write", copy)
}

/// Removes every file in a worktree that `index` does not list.
pub fn remove_untracked(repo: &Repo, path: &Path, index: &Path) -> Result<()> {
    let git = repo.git_in(path).env("GIT_DIR", &repo.common_dir).env("GIT_WORK_TREE", path);
    git.env("GIT_INDEX_FILE", index).args(["clean", "-ffdxq"]).run()
}

fn reset(repo: &Repo, path: &Path, commit: &Commit) -> Result<()> {
    let not_reusable =
        || Error::failed(format!("{} is not a worktree that can be reused", path.display()));
    let dir =
        git_dir(repo, path).filter(|_| path.join(".git").is_file()).ok_or_else(not_reusable)?;
    set_head(&dir, &commit.0)?;
    // Nobody else uses this checkout, so any lock in it was left by a killed process.
    files::discard(&dir.join("index.lock"));
    files::remove_tree(&dir.join(PRIVATE_GIT_FOLDER))
        .and_then(|()| copy_filter_keys(repo, &dir))
        .cannot("write in", &dir)?;
    let git = || repo.git_in(path).env("GIT_DIR", &dir).env("GIT_WORK_TREE", path);
    // Attributes decide how other files are written, and git rewrites them all only without an index.
    let changed = ["diff-index", "--cached", "--name-only", "-z", &commit.0, "--"];
    if !git().args(changed).arg(":(glob)**/.gitattributes").paths()?.is_empty() {
        // Git obeys the old attributes for as long as their files are there.
        git().args(["reset", "--hard", "--quiet"]).run()?;
        files::discard(&dir.join("index"));
    }
    git().args(["reset", "--hard", "--quiet"]).run()?;
    // The reset does not affect an entry that is marked `assume-unchanged` or `skip-worktree`.
    let entries = git().args(["ls-files", "-v", "-z"]).paths()?;
    if !entries.iter().all(|entry| entry.as_os_str().as_encoded_bytes().starts_with(b"H")) {
        return Err(not_reusable());
    }
    git().args(["clean", "-ffdxq"]).args(exclude_build_folders()).run()
}

/// Copies the keys of the user's encrypting filters into another git folder. Git-crypt looks for them
/// in each worktree's own folder.
pub(super) fn copy_filter_keys(repo: &Repo, git_dir: &Path) -> io::Result<()> {
    let copy = |name: &&str| files::copy_files(&repo.git_dir().join(name), &git_dir.join(name));
    FILTER_FOLDERS.iter().try_for_each(copy)
}

/// Returns the files that a worktree's index lists, or with `untracked` those that it neither lists
/// nor ignores.
pub fn listed_files(repo: &Repo, path: &Path, untracked: bool) -> Result<Vec<PathBuf>> {
    let Some(dir) = git_dir(repo, path) else { return Ok(Vec::new()) };
    let git = repo.git_in(path).env("GIT_DIR", &dir).env("GIT_WORK_TREE", path);
    let which = if untracked { "--others" } else { "--cached" };
    git.args(["ls-files", "-z", "--exclude-standard", which]).paths()
}

/// Returns git's listing of the files that the next [`check_out`] would remove from a worktree.
pub fn files_to_clean(path: &Path) -> Result<String> {
    Git::new(path).args(["clean", "-ffdxn"]).args(exclude_build_folders()).text()
}

/// Returns the files that differ from the index, each with whether git tracks it. Untracked files
/// in folders of installed packages are left out.
pub fn changed_files(repo: &Repo, path: &Path) -> Result<Vec<(PathBuf, bool)>> {
    let Some(dir) = git_dir(repo, path) else { return Ok(Vec::new()) };
    let list = |which: &str| {
        let git = repo.git_in(path).env("GIT_DIR", &dir).env("GIT_WORK_TREE", path);
        let folders = languages::ALL
            .iter()
            .filter(|it| it.installer.is_some())
            .filter_map(|it| it.build_folder)
            .map(|folder| format!("--exclude={folder}/"));
        git.args(["ls-files", "-z", which]).args(folders).paths()
    };
    let tracked = list("--modified")?.into_iter().map(|file| (file, true));
    Ok(tracked.chain(list("--others")?.into_iter().map(|file| (file, false))).collect())
}

fn exclude_build_folders() -> impl Iterator<Item = String> {
    languages::build_folders().map(|folder| format!("--exclude={folder}/"))
}

/// Puts a worktree on a branch, and leaves its files as they are.
pub fn attach(repo: &Repo, path: &Path, branch: &str) -> Result<()> {
    git_dir(repo, path).map_or(Ok(()), |dir| set_head(&dir, &format!("ref: refs/heads/{branch}")))
}

/// Detaches a worktree's `HEAD` at `commit`, so that its branch can be checked out elsewhere.
pub fn detach(repo: &Repo, path: &Path, commit: &Commit) -> Result<()> {
    git_dir(repo, path).map_or(Ok(()), |dir| set_head(&dir, &commit.0))
}

fn set_head(git_dir: &Path, head: &str) -> Result<()> {
    files::discard(&git_dir.join("HEAD.lock"));
    let git = Git::new(git_dir).env("GIT_DIR", git_dir);
    match head.strip_prefix("ref: ") {
        Some(name) => git.args(["symbolic-ref", "HEAD", name]).run(),
        None => git.args(["update-ref", "--no-deref", "HEAD", head]).run(),
    }
}

/// Removes a worktree, whatever state it is in. `git worktree prune` is avoided, because it could
/// also remove the user's own worktrees.
pub fn remove(repo: &Repo, path: &Path) -> Result<()> {
    files::remove_tree(path).cannot("remove", path)?;
    with_submodules(repo, path)?.iter().try_for_each(|(repo, path)| {
        let _lock = repo.lock()?;
        git_dir(repo, path).map_or(Ok(()), |dir| unregister(&dir))
    })
}

/// Unregisters Nightsmith's worktrees near `neighbour` whose `git worktree add` was killed, since
/// one of those can make every later `add` fail. The repository's lock must be held.
fn unregister_unfinished(repo: &Repo, neighbour: &Path) -> Result<()> {
    let home = neighbour.ancestors().nth(2).unwrap_or(neighbour);
    let is_unfinished =
        |dir: &Path| fs::read(dir.join("locked")).is_ok_and(|why| why == b"initializing\n");
    let ours = registered(repo).filter(|(dir, path)| path.starts_with(home) && is_unfinished(dir));
    ours.map(|(dir, _)| dir).try_for_each(|dir| unregister(&dir))
}

fn unregister(git_dir: &Path) -> Result<()> {
    // Git ignores a worktree that lacks this file, so it never sees a partly removed one.
    files::discard(&git_dir.join("gitdir"));
    files::remove_tree(git_dir).cannot("remove", git_dir)
}

/// Starts building a git command on a worktree's `HEAD` and index. It works even if the worktree's
/// `.git` file has been changed or removed.
pub(super) fn worktree_git(repo: &Repo, path: &Path) -> Option<Git> {
    git_dir(repo, path).map(|dir| repo.git_in(&dir).env("GIT_DIR", &dir))
}

/// Returns the commit that a worktree is at, or `None` if it has none or is not a worktree of
/// `repo`.
pub fn head_of(repo: &Repo, path: &Path) -> Option<Commit> {
    worktree_git(repo, path)?.args(["rev-parse", "--verify", "HEAD^{commit}"]).commit().ok()
}

/// Returns the content of a `.git` file that points to `git_dir`.
pub fn git_file_content(git_dir: &Path) -> String {
    format!("gitdir: {}\n", git_dir.display())
}

/// Returns the worktree at `path` and the worktrees of its submodules, each with its repository.
pub fn with_submodules(repo: &Repo, path: &Path) -> Result<Vec<(Repo, PathBuf)>> {
    let mut all = Vec::new();
    if repo.root.join(".gitmodules").exists()
        && let Some(head) = repo.resolve("HEAD")?
    {
        for (inner, _) in repo.gitlinks(&head)? {
            if let Some(submodule) = repo.submodule(&inner)? {
                all.extend(with_submodules(&submodule, &path.join(inner))?);
            }
        }
    }
    all.push((repo.clone(), path.into()));
    Ok(all)
}

/// Returns a worktree's git folder. It is looked up in the repository, which an agent has no reason
/// to touch, and not through the worktree's `.git` file.
pub(super) fn git_dir(repo: &Repo, path: &Path) -> Option<PathBuf> {
    registered(repo).find(|(_, worktree)| worktree == path).map(|(dir, _)| dir)
}

/// Returns the git folder and the path of each linked worktree.
fn registered(repo: &Repo) -> impl Iterator<Item = (PathBuf, PathBuf)> {
    let entries = fs::read_dir(repo.common_dir.join("worktrees")).into_iter().flatten().flatten();
    entries.filter_map(|entry| {
        let link = fs::read_to_string(entry.path().join("gitdir")).ok()?;
        Some((entry.path(), Path::new(link.trim_end_matches('\n')).parent()?.to_owned()))
    })
}
