//! This module builds the repository that a sandboxed command sees in place of the user's.
//!
//! That repository has one branch with its recent history, and none of the user's hooks or config.
//! It is created again for each step. Only commits are copied back from it, and git checks them as
//! it would check commits from an untrusted remote.

use std::path::{Path, PathBuf};
use std::{env, fs, io};

use super::exclusions::Exclusions;
use super::worktree::{self, head_of, worktree_git};
use super::{Git, Repo, commit, config, private_repo, sanitize};
use crate::domain::error::{Error, IoContext, OrLog, Result};
use crate::domain::id::Commit;
use crate::os::disk::if_present;
use crate::os::{files, host};

/// The number of commits of history. It is enough for `git log` and `git blame` to be useful, and
/// small enough to copy for each task.
const DEPTH: u32 = 50;
const LATEST: &str = "refs/heads/latest";

/// A `SandboxRepo` is the pair of folders that make up a sandbox's repository.
pub struct SandboxRepo {
    /// The git folder, which the sandboxed command may write to.
    pub git_dir: PathBuf,
    /// The repository with the initial objects, which the sandboxed command may only read.
    pub history: PathBuf,
}

impl SandboxRepo {
    pub fn in_folder(dir: &Path) -> Self {
        Self { git_dir: dir.join("git"), history: dir.join("history") }
    }

    /// Creates the repository, with the same `HEAD` and index as the worktree at `path`.
    pub fn create(&self, repo: &Repo, path: &Path, exclusions: &Exclusions) -> Result<()> {
        let lost = || Error::failed(format!("{} is no longer a worktree", path.display()));
        let (head, worktree_git_dir) =
            head_of(repo, path).zip(worktree::git_dir(repo, path)).ok_or_else(lost)?;
        self.fetch_history(repo, &head)?;
        let (own, branch, config) = (&self.git_dir, branch_of(repo, path), identity(repo)?);
        let ignore_files = excludes(repo)?;
        let tags = bare(&self.history)
            .args(["for-each-ref", "--format=%(objectname) %(refname)", "refs/tags"])
            .text()?;
        let write_files = || {
            files::remove_tree(own)?;
            self.link_history(&head, &config)?;
            let patterns = ignore_files.iter().filter_map(|file| fs::read(file).ok());
            let patterns = patterns.chain([exclusions.patterns(path).into()]);
            write(&own.join("info/exclude"), patterns.collect::<Vec<_>>().join(&b'\n'))?;
            write(
                &own.join("packed-refs"),
                tags.lines().flat_map(|line| [line, "\n"]).collect::<String>(),
            )?;
            files::copy_with_time(&worktree_git_dir.join("index"), &own.join("index"))?;
            write(&own.join(branch.as_deref().unwrap_or("HEAD")), format!("{head}\n"))?;
            branch.iter().try_for_each(|name| write(&own.join("HEAD"), format!("ref: {name}\n")))
        };
        write_files().cannot("make a repository in", own)?;
        if !path.join(".gitmodules").exists() {
            return Ok(());
        }
        // The sandbox cannot reach the submodules' repositories, and git would fail at the first
        // one.
        let submodules = repo.gitlinks(&head)?.into_iter().map(|(inner, _)| inner);
        let git = Git::new(path).env("GIT_DIR", own).env("GIT_WORK_TREE", path);
        git.args(["update-index", "--skip-worktree", "--"]).args(submodules).run()
    }

    /// Imports the commits that a step made, moves the worktree's branch to the step's last commit,
    /// and removes the sandbox's git folder. Imports nothing if the worktree is not on a branch.
    pub fn import_and_remove(&self, repo: &Repo, path: &Path) -> Result<()> {
        if let (Some(_), Some(start)) = (branch_of(repo, path), head_of(repo, path)) {
            let sanitized =
                sanitize::repository(&self.git_dir).and_then(|()| self.link_history(&start, ""));
            let head = sanitized.ok_or_log("sanitize the sandbox's repository").and_then(|()| {
                let git = bare(&self.git_dir).args(["rev-parse", "--verify", "HEAD^{commit}"]);
                git.commit().ok_or_log("read the sandbox's HEAD")
            });
            // The worktree's files are committed in any case, so a corrupt history can be dropped.
            let head = head.filter(|head| {
                let fetched = self.fetch_commits(repo, head, &start);
                fetched.ok_or_log("fetch the sandbox's commits").is_some()
            });
            let head = head.filter(|head| *head != start);
            // A sandbox has no filters, so its commits hold the content of files that belong in Git
            // LFS. Such commits stay off the branch, which gets the worktree's files all the same.
            if let Some(head) = head.as_ref().filter(|it| changes_lfs_files(repo, path, &start, it))
            {
                repo.keep_reachable(head)?;
            } else if let Some(head) = head {
                let run = |args: &[&str]| {
                    worktree_git(repo, path).map_or(Ok(()), |git| git.args(args).run())
                };
                run(&["update-ref", "HEAD", &head.0])
                    .and_then(|()| run(&["read-tree", &head.0]))?;
            }
        }
        files::remove_tree(&self.git_dir).cannot("remove", &self.git_dir)
    }

    fn fetch_history(&self, repo: &Repo, head: &Commit) -> Result<()> {
        let history = &self.history;
        if fs::read_to_string(history.join(LATEST)).is_ok_and(|latest| latest.trim() == head.0) {
            return Ok(());
        }
        let made = init_git_dir(history, head, "")
            .and_then(|()| write(&history.join("HEAD"), format!("ref: {LATEST}\n")));
        made.cannot("make a repository in", history)?;
        for lock in ["shallow", LATEST] {
            files::discard(&history.join(lock).with_added_extension("lock"));
        }
        let fetch = |depth: u32| {
            // Tags that point at these commits are fetched too, since builds derive their version
            // from them.
            let git = fetch_command(bare(history))
                .args(["--update-head-ok", &format!("--depth={depth}")]);
            git.arg(&repo.common_dir).arg(format!("+{head}:{LATEST}")).run()
        };
        // A partial clone lacks the files of earlier commits.
        fetch(DEPTH).or_else(|_| fetch(1))
    }

    /// Fetches the commits made since `start` into `repo`, and keeps those that `head` does not
    /// contain.
    fn fetch_commits(&self, repo: &Repo, head: &Commit, start: &Commit) -> Result<()> {
        let list = ["rev-list", "--all", "--reflog", "--parents", &format!("^{start}")];
        let listed = bare(&self.git_dir).args(list).text()?;
        // Fetching a commit brings its ancestors, so only commits without a child are named.
        let made: Vec<_> = private_repo::tips(&listed).chain([&*head.0]).collect();
        if made == [&start.0] {
            return Ok(());
        }
        let checked = repo.git().setting("fetch.fsckObjects", "true");
        fetch_command(checked).arg("--no-tags").arg(&self.git_dir).args(&made).run()?;
        let tips = repo.git().args(["merge-base", "--independent"]).args(made).text()?;
        tips.lines()
            .filter(|tip| *tip != head.0)
            .try_for_each(|tip| repo.keep_reachable(&Commit(tip.into())))
    }

    /// Writes the files that connect the git folder to `history`. The path between them is
    /// relative, so that it also works in a copy of both folders.
    fn link_history(&self, any: &Commit, config: &str) -> io::Result<()> {
        init_git_dir(&self.git_dir, any, config)?;
        write(&self.git_dir.join("objects/info/alternates"), "../../history/objects\n")?;
        files::remove_tree(&self.git_dir.join("shallow"))?;
        if_present(fs::copy(self.history.join("shallow"), self.git_dir.join("shallow"))).map(drop)
    }
}

/// Creates a minimal git folder with the hash format of the commit `any`. `git init` is avoided,
/// because its result depends on the user's templates and defaults.
fn init_git_dir(git_dir: &Path, any: &Commit, config: &str) -> io::Result<()> {
    for name in ["objects", "refs"] {
        files::prepare_path(git_dir, name.as_ref()).and_then(fs::create_dir_all)?;
    }
    let format = if any.0.len() > 40 { "sha256" } else { "sha1" };
    let core = "[core]\nrepositoryformatversion = 1\nlogAllRefUpdates = true\n[gc]\nauto = 0\n";
    write(&git_dir.join("config"), format!("{core}[extensions]\nobjectFormat = {format}\n{config}"))
}

fn write(file: &Path, bytes: impl AsRef<[u8]>) -> io::Result<()> {
    file.parent().map_or(Ok(()), fs::create_dir_all).and_then(|()| fs::write(file, bytes))
}

fn bare(git_dir: &Path) -> Git {
    Git::new(git_dir).env("GIT_DIR", git_dir)
}

/// Adds the `fetch` subcommand. Protocol version 2 is needed to fetch a commit by its id.
fn fetch_command(git: Git) -> Git {
    let git = git.setting("protocol.version", "2").setting("protocol.file.allow", "always");
    git.args([
        "fetch",
        "--quiet",
        "--no-write-fetch-head",
        "--no-auto-maintenance",
        "--no-recurse-submodules",
    ])
}

/// Returns true if a commit between `start` and `head` changes a file that Git LFS tracks.
fn changes_lfs_files(repo: &Repo, path: &Path, start: &Commit, head: &Commit) -> bool {
    let Some(dir) = worktree::git_dir(repo, path) else { return false };
    let git = repo.git_in(path).env("GIT_DIR", dir).env("GIT_WORK_TREE", path);
    let range = format!("{start}..{head}");
    let found = git.args(["rev-list", "--full-history", "-1", &range, "--", ":(attr:filter=lfs)"]);
    found.text().ok_or_log("look for large files").is_some_and(|it| !it.is_empty())
}

fn branch_of(repo: &Repo, path: &Path) -> Option<String> {
    worktree_git(repo, path)?.args(["symbolic-ref", "--quiet", "HEAD"]).text().ok()
}

/// Returns the files with the host's ignore patterns, lowest precedence first.
fn excludes(repo: &Repo) -> Result<[PathBuf; 2]> {
    let own = repo.git().args(["config", "--path", "core.excludesFile"]).optional()?;
    let home = || env::home_dir().unwrap_or_default().join(".config");
    let usual =
        || host::variable("XDG_CONFIG_HOME").map_or_else(home, Into::into).join("git/ignore");
    Ok([own.map_or_else(usual, Into::into), repo.common_dir.join("info/exclude")])
}

/// Returns a config section with the user's name and email address, which an agent needs to commit.
fn identity(repo: &Repo) -> Result<String> {
    let value = |key: &str| repo.git().args(["config", key]).optional();
    let (name, email) = (value("user.name")?, value("user.email")?);
    let name = ("user.name", name.as_deref().unwrap_or(commit::NAME));
    let email = ("user.email", email.as_deref().unwrap_or(commit::EMAIL));
    Ok(config::Settings::from([name, email]).to_string())
}
