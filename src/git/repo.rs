//! This module queries a repository's commits, branches and checkout, and manages the refs that
//! Nightsmith owns.

use std::collections::HashSet;
use std::fs;
use std::path::{Path, PathBuf};

use super::{Git, fast_forward, generated, private_repo, shared};
use crate::domain::error::{Error, IoContext, Result};
use crate::domain::id::Commit;
use crate::domain::limits;
use crate::domain::run::DiffSize;
use crate::domain::task::Project;
use crate::domain::text::one_line;
use crate::os::files;
use crate::workspace::locate::{self, GitFolders};

/// A `Repo` is a git repository, as seen from one of the user's checkouts.
#[derive(Clone, Debug)]
pub struct Repo {
    /// The root folder of the checkout.
    pub root: PathBuf,
    /// The remote through which the project's code is shared between machines, if it is shared.
    /// Target branches are then the branches of that remote.
    pub remote: Option<String>,
    /// The git folder that all worktrees of the repository share.
    pub(super) common_dir: PathBuf,
    folders: GitFolders,
    /// The config sections of all filters, such as `filter.lfs`, if filters are disabled.
    disabled_filters: Option<Vec<String>>,
}

impl Repo {
    /// Returns the repository that contains `folder`, or `None` if there is none. A repository that
    /// cannot be opened is an error. If a running agent's private repository is in use there, its
    /// objects are first shared with the user's, so that both see the agent's commits.
    pub fn discover(folder: &Path) -> Result<Option<Self>> {
        let repo = locate::checkout_root(folder).map(Self::at).transpose()?;
        if let Some(repo) = repo.as_ref().filter(|repo| repo.folders.is_private()) {
            private_repo::share_objects(&repo.folders.own, &repo.common_dir)?;
        }
        Ok(repo)
    }

    /// Opens the repository whose checkout is exactly at `root`. Unlike git, this never falls back
    /// to a repository in a parent folder.
    pub fn at(root: &Path) -> Result<Self> {
        let missing = || Error::failed(format!("{} is not a git repository", root.display()));
        let folders = GitFolders::at(root).ok_or_else(missing)?;
        Ok(Self {
            root: root.to_owned(),
            common_dir: folders.common.clone(),
            folders,
            disabled_filters: None,
            remote: None,
        })
    }

    /// Opens the repository of a project.
    pub fn of(project: &Project) -> Result<Self> {
        Ok(Self::at(&project.root)?.with_remote(project.remote.clone()))
    }

    pub fn with_remote(self, remote: Option<String>) -> Self {
        Self { remote, ..self }
    }

    /// Disables all clean and smudge filters but Git LFS, which then works offline. Use this for
    /// untrusted files, which could select a filter in `.gitattributes`, replace the script that a
    /// filter runs, or name a server in `.lfsconfig`.
    pub fn without_filters(self) -> Result<Self> {
        let keys =
            self.git().args(["config", "--name-only", "--get-regexp", r"^filter\."]).optional()?;
        let keys = keys.unwrap_or_default();
        let names = keys.lines().filter_map(|key| Some(key.rsplit_once('.')?.0.to_owned()));
        Ok(Self { disabled_filters: Some(names.collect()), ..self })
    }

    /// Opens a nested repository. Its filters are disabled if this repository's are.
    pub fn nested(&self, root: &Path) -> Result<Self> {
        Self::at(root).and_then(|it| {
            if self.disabled_filters.is_some() { it.without_filters() } else { Ok(it) }
        })
    }

    /// Starts building a git command that runs in the checkout's root.
    pub fn git(&self) -> Git {
        let ceiling = self.root.parent().unwrap_or(&self.root);
        let git = self.git_in(&self.root).env("GIT_CEILING_DIRECTORIES", ceiling);
        if self.folders.is_private() {
            git.env("GIT_OBJECT_DIRECTORY", self.common_dir.join("objects"))
        } else {
            git
        }
    }

    /// Starts building a git command that reads or writes the files in `dir`.
    pub(super) fn git_in(&self, dir: &Path) -> Git {
        const OFF: [(&str, &str); 4] =
            [("clean", ""), ("smudge", ""), ("process", ""), ("required", "false")];
        const OFFLINE_LFS: [(&str, &str); 4] = [
            ("filter.lfs.process", "git-lfs filter-process"),
            ("filter.lfs.required", "true"),
            ("lfs.url", "file:///dev/null"),
            ("lfs.skipDownloadErrors", "true"),
        ];
        let mut git = Git::new(dir);
        for filter in self.disabled_filters.iter().flatten() {
            git =
                OFF.iter().fold(git, |git, (key, it)| git.setting(&format!("{filter}.{key}"), it));
            if filter == "filter.lfs" {
                git = OFFLINE_LFS.iter().fold(git, |git, (key, value)| git.setting(key, value));
            }
        }
        git
    }

    /// Returns the git folder that belongs to this checkout alone.
    pub(super) fn git_dir(&self) -> &Path {
        &self.folders.own
    }

    pub fn folders(&self) -> &GitFolders {
        &self.folders
    }

    pub fn main_checkout(&self) -> &Path {
        &self.folders.main_checkout
    }

    /// Returns the commit that a revision names, or `None` if it names none.
    pub fn resolve(&self, name: &str) -> Result<Option<Commit>> {
        let git = self.git().args(["rev-parse", "--verify", "--quiet", "--end-of-options"]);
        Ok(git.arg(format!("{name}^{{commit}}")).optional()?.map(Commit))
    }

    /// Returns the commit that a local branch points at, or `None` if there is no such branch.
    pub fn tip(&self, branch: &str) -> Result<Option<Commit>> {
        self.branch_ref(&format!("refs/heads/{branch}"))
    }

    /// Returns the tip of a branch that work starts from or is merged into. In a shared repository,
    /// this is the remote's branch as it was last fetched.
    pub fn target_tip(&self, branch: &str) -> Result<Option<Commit>> {
        let refs = if self.remote.is_some() { shared::BRANCH_REFS } else { "refs/heads" };
        self.branch_ref(&format!("{refs}/{branch}"))
    }

    /// Returns the commit of a branch's ref. Starting git would double the time of `claim`, so a ref
    /// that has a file of its own is read directly.
    fn branch_ref(&self, name: &str) -> Result<Option<Commit>> {
        let text = fs::read_to_string(self.common_dir.join(name)).unwrap_or_default();
        let is_id = |it: &&str| it.len() >= 40 && it.bytes().all(|byte| byte.is_ascii_hexdigit());
        match Some(text.trim_end())
            .filter(is_id)
            .filter(|_| !name.contains("..") && !self.folders.is_private())
        {
            Some(id) => Ok(Some(Commit(id.into()))),
            None => self.resolve(name),
        }
    }

    /// Returns the branch that is checked out, or `None` if `HEAD` is detached.
    pub fn current_branch(&self) -> Result<Option<String>> {
        // With the reftable back end, the file holds only a placeholder.
        let head = fs::read_to_string(self.folders.own.join("HEAD")).unwrap_or_default();
        let name =
            match head.trim_end().strip_prefix("ref: ").filter(|name| !name.ends_with("/.invalid"))
            {
                Some(name) => Some(name.to_owned()),
                None => self.git().args(["symbolic-ref", "--quiet", "HEAD"]).optional()?,
            };
        Ok(name.and_then(|name| name.strip_prefix("refs/heads/").map(Into::into)))
    }

    /// Points a ref at `commit`. The ref must be the caller's alone, because any lock on it is
    /// assumed to be left by a killed process and is removed.
    pub fn set_ref(&self, name: &str, commit: &Commit) -> Result<()> {
        files::discard(&self.common_dir.join(format!("{name}.lock")));
        self.git().args(["update-ref", name, &commit.0]).run()
    }

    /// Creates `branch` at `start` unless it exists, and returns its tip.
    ///
    /// The ref `ownership_ref` is created first, and records that the branch is the caller's. Fails
    /// if the branch exists without that ref.
    pub fn ensure_owned_branch(
        &self,
        branch: &str,
        ownership_ref: &str,
        start: &Commit,
    ) -> Result<Commit> {
        let _lock = self.lock()?;
        let tip = self.tip(branch)?;
        self.check_branch_owned(branch, ownership_ref)?;
        if tip.is_none() {
            self.set_ref(ownership_ref, start)?;
            self.set_ref(&format!("refs/heads/{branch}"), start)?;
        }
        Ok(tip.unwrap_or_else(|| start.clone()))
    }

    /// Removes a branch of the caller's that is at `tip`. `ownership_ref` is moved to `tip` first,
    /// so that the commits stay reachable.
    pub fn remove_branch(&self, branch: &str, ownership_ref: &str, tip: &Commit) -> Result<()> {
        let _lock = self.lock()?;
        self.set_ref(ownership_ref, tip)?;
        if self.tip(branch)?.is_none() {
            return Ok(());
        }
        self.git().args(["update-ref", "-d", &format!("refs/heads/{branch}"), &tip.0]).run()
    }

    /// Fails if `branch` exists without `ownership_ref`, which means that someone else created it.
    pub fn check_branch_owned(&self, branch: &str, ownership_ref: &str) -> Result<()> {
        if self.tip(branch)?.is_none() || self.resolve(ownership_ref)?.is_some() {
            return Ok(());
        }
        let message = format!("the branch {branch} exists, and this workspace did not make it");
        Err(Error::failed(message).hint("rename it, or submit the task under another id"))
    }

    /// Fails if `branch` is checked out anywhere other than in the folders `own`, since moving the
    /// branch would disturb that checkout.
    pub fn check_not_checked_out(&self, branch: &str, own: &[&Path]) -> Result<()> {
        let _lock = self.lock()?;
        let place = self.checkout_of(branch)?;
        if place.is_empty() || own.contains(&Path::new(&place)) {
            return Ok(());
        }
        let message = format!("the branch {branch} is checked out in {place}");
        Err(Error::failed(message).hint("switch that checkout to another branch, and retry"))
    }

    /// Returns the folder in which `branch` is checked out, or an empty string. The repository's
    /// lock must be held.
    pub(super) fn checkout_of(&self, branch: &str) -> Result<String> {
        let name = format!("refs/heads/{branch}");
        // The pattern also matches branches named `<branch>/...`, so the listed name is checked.
        let listed = self
            .git()
            .args(["for-each-ref", "--format=%(refname) %(worktreepath)", &name])
            .text()?;
        Ok(listed.strip_prefix(&format!("{name} ")).unwrap_or_default().into())
    }

    /// Creates a ref to `commit`, so that git does not garbage-collect it when it is on no branch.
    pub fn keep_reachable(&self, commit: &Commit) -> Result<()> {
        let name = format!("refs/nightsmith/kept/{commit}");
        let kept = self.git().args(["update-ref", &name, &commit.0]).run();
        kept.or_else(|_| self.set_ref(&name, commit))
    }

    /// Returns the paths in the checkout that differ from `HEAD`, including untracked ones.
    pub fn dirty_paths(&self) -> Result<Vec<PathBuf>> {
        let git = self.git().args(["status", "--porcelain", "-z", "--no-renames"]);
        let entries = git.args(["--untracked-files=normal", "--", ".", ":!.nightsmith"]).paths()?;
        Ok(entries.iter().filter_map(|entry| Some(entry.to_str()?.get(3..)?.into())).collect())
    }

    /// Returns the changed and untracked files in the checkout, except generated files and those in
    /// `private`. Untracked folders are listed file by file.
    pub fn uncommitted(&self, private: &[PathBuf]) -> Result<Vec<PathBuf>> {
        let git = self.git().args([
            "status",
            "--porcelain",
            "-z",
            "--no-renames",
            "--untracked-files=all",
        ]);
        let (mut changed, mut new) = (Vec::new(), Vec::new());
        for entry in git.paths()?.iter().map(|entry| entry.to_string_lossy()) {
            let list = if entry.starts_with("??") { &mut new } else { &mut changed };
            list.extend(entry.get(3..).map(PathBuf::from));
        }
        generated::filter_out(&self.root, &mut new);
        Ok(changed.into_iter().chain(new).filter(|path| !private.contains(path)).collect())
    }

    /// Returns the commit that the checkout is at, and the paths that differ from it, using a
    /// single git command.
    pub fn head_and_changes(&self) -> Result<(String, Vec<PathBuf>)> {
        let git =
            self.git().args(["status", "--porcelain=v2", "-z", "--branch", "--no-ahead-behind"]);
        let entries = git.args(["--no-renames", "--untracked-files=all"]).paths()?;
        let (mut head, mut paths) = (String::new(), Vec::new());
        for entry in entries.iter().map(|entry| entry.to_string_lossy()) {
            let fields_before_path = match entry.split_once(' ') {
                Some(("?", _)) => 1,
                Some(("1", _)) => 8,
                Some(("u", _)) => 10,
                _ => {
                    head.extend(entry.strip_prefix("# branch.oid "));
                    continue;
                }
            };
            paths.extend(entry.splitn(fields_before_path + 1, ' ').last().map(PathBuf::from));
        }
        Ok((head, paths))
    }

    /// Returns true if a remote-tracking branch contains `commit`.
    pub fn is_published(&self, commit: &Commit) -> Result<bool> {
        Ok(self.git().args(["rev-list", "-1", &commit.0, "--not", "--remotes"]).text()?.is_empty())
    }

    /// Returns the id of a commit's tree.
    pub fn tree_of(&self, commit: &Commit) -> Result<String> {
        self.git().args(["rev-parse", &format!("{commit}^{{tree}}")]).cached().text()
    }

    pub fn message_of(&self, commit: &Commit) -> Result<String> {
        self.git().args(["rev-list", "--no-commit-header", "--format=%B", "-1", &commit.0]).text()
    }

    /// Returns the newest common ancestor of two commits.
    pub fn merge_base(&self, a: &Commit, b: &Commit) -> Result<Option<Commit>> {
        Ok(self.git().args(["merge-base", &a.0, &b.0]).optional()?.map(Commit))
    }

    /// Returns true if `commit` is `ancestor` or descends from it.
    pub fn descends_from(&self, commit: &Commit, ancestor: &Commit) -> Result<bool> {
        Ok(commit == ancestor || self.merge_base(commit, ancestor)?.as_ref() == Some(ancestor))
    }

    /// Returns true if the history of `commit` has a commit, other than a merge, that `onto` lacks.
    pub fn adds_commits(&self, commit: &Commit, onto: &Commit) -> Result<bool> {
        Ok(!self.commits_between(onto, commit, &["--no-merges", "-1"])?.is_empty())
    }

    /// Returns the commits that `to` has and `from` lacks. `options` are passed to `git rev-list`.
    pub fn commits_between(
        &self,
        from: &Commit,
        to: &Commit,
        options: &[&str],
    ) -> Result<Vec<Commit>> {
        let listed =
            self.git().arg("rev-list").args(options).arg(format!("{from}..{to}")).text()?;
        Ok(listed.lines().map(|line| Commit(line.into())).collect())
    }

    /// Returns the subjects of the latest `count` commits of a revision or a range, other than merges.
    /// If `paths` are given, only the commits that change one of them count.
    pub fn subjects(&self, revisions: &str, count: usize, paths: &[String]) -> Result<Vec<String>> {
        let git =
            self.git().args(["--literal-pathspecs", "rev-list", "--no-merges", "--format=%s"]);
        let git =
            git.args(["--no-commit-header", &format!("--max-count={count}"), revisions, "--"]);
        Ok(git.args(paths).text()?.lines().map(|it| one_line(it, limits::ACTIVITY_CHARS)).collect())
    }

    /// Returns the `commits` that are in the history of `tip`.
    pub fn reachable_from<'a>(
        &self,
        tip: &Commit,
        commits: &[&'a Commit],
    ) -> Result<Vec<&'a Commit>> {
        let names: String = commits.iter().flat_map(|commit| [&*commit.0, "\n"]).collect();
        let git = self.git().args(["rev-list", "--ignore-missing", &format!("^{tip}"), "--stdin"]);
        let beyond = git.input(names).text()?;
        let beyond: HashSet<_> = beyond.lines().collect();
        // `rev-list` also omits a commit that the repository has lost, so each is confirmed.
        let is_held = |commit: &&Commit| {
            !beyond.contains(&*commit.0) && self.descends_from(tip, commit) == Ok(true)
        };
        Ok(commits.iter().copied().filter(is_held).collect())
    }

    /// Returns true if the local branch exists and has `commit` in its history.
    pub fn branch_contains(&self, branch: &str, commit: &Commit) -> Result<bool> {
        self.tip(branch)?.map_or(Ok(false), |tip| self.descends_from(&tip, commit))
    }

    pub fn ignores(&self, path: &Path) -> Result<bool> {
        Ok(self.git().args(["check-ignore", "--quiet", "--"]).arg(path).optional()?.is_some())
    }

    /// Returns the checkout's untracked files, whether ignored or not. A folder that has no tracked
    /// file stands for everything in it.
    pub fn untracked_entries(&self) -> Result<Vec<PathBuf>> {
        let git =
            self.git().args(["ls-files", "--others", "--directory", "--no-empty-directory", "-z"]);
        Ok(git.paths()?.iter().map(|path| path.components().collect()).collect())
    }

    /// Returns the untracked files in `folder` that match `globs`, relative to the repository's
    /// root.
    pub fn untracked(folder: &Path, globs: &[String]) -> Result<Vec<PathBuf>> {
        if globs.is_empty() || !folder.is_dir() {
            return Ok(Vec::new());
        }
        let git = Git::new(folder).args(["ls-files", "--others", "--full-name", "-z", "--"]);
        git.args(globs.iter().map(|glob| format!(":(glob){glob}"))).paths()
    }

    /// Returns the paths of the entries in one folder of a commit, or in its root if `folder` is
    /// `None`.
    pub fn names_in(&self, commit: &Commit, folder: Option<&Path>) -> Result<Vec<PathBuf>> {
        let git =
            self.git().args(["--literal-pathspecs", "ls-tree", "-z", "--name-only", &commit.0]);
        git.arg("--").args(folder.map(|folder| folder.join(""))).cached().paths()
    }

    pub fn diff_size(&self, from: &Commit, to: &Commit) -> Result<DiffSize> {
        let git = self.git().args(["diff-tree", "-r", "-M", "--numstat", &from.0, &to.0]);
        let mut size = DiffSize::default();
        for row in git.text()?.lines() {
            // A binary file has dashes for its counts.
            let mut counts = row.split('\t').map(|count| count.parse().unwrap_or(0));
            size.files += 1;
            size.insertions += counts.next().unwrap_or(0);
            size.deletions += counts.next().unwrap_or(0);
        }
        Ok(size)
    }

    /// Returns the diff between two commits, including the content of binary files.
    pub fn patch(&self, from: &Commit, to: &Commit) -> Result<Vec<u8>> {
        let patch =
            ["-c", "core.quotePath=false", "diff-tree", "-p", "-M", "--binary", &from.0, &to.0];
        self.git().args(patch).bytes()
    }

    /// Returns the diff between two commits, without the content of binary files.
    pub fn readable_patch(&self, from: &Commit, to: &Commit) -> Result<String> {
        self.git().args(["diff-tree", "-p", "-M", &from.0, &to.0]).text()
    }

    /// Locks the repository against other Nightsmith processes, because git's worktree commands are
    /// not safe to run concurrently. Also completes or undoes any fast-forward that was
    /// interrupted.
    pub(super) fn lock(&self) -> Result<fs::File> {
        let lock = files::lock(&self.common_dir).cannot("lock", &self.common_dir)?;
        // A killed `git worktree add` can leave `commondir` empty, and git then cannot list
        // worktrees.
        for link in files::entries(&self.common_dir.join("worktrees"))
            .iter()
            .map(|own| own.join("commondir"))
        {
            if link.metadata().is_ok_and(|meta| meta.len() == 0) {
                fs::write(&link, "../..\n").cannot("write", &link)?;
            }
        }
        fast_forward::finish_or_undo(self).map(|()| lock)
    }

    /// Returns the path of each submodule in a commit, with the commit that the submodule is at.
    pub(super) fn gitlinks(&self, commit: &Commit) -> Result<Vec<(PathBuf, Commit)>> {
        let entries = self.git().args(["ls-tree", "-r", "-d", "-z", &commit.0]).cached().paths()?;
        let gitlink = |entry: &PathBuf| {
            let (commit, path) =
                entry.to_str()?.strip_prefix("160000 commit ")?.split_once('\t')?;
            Some((path.into(), Commit(commit.into())))
        };
        Ok(entries.iter().filter_map(gitlink).collect())
    }

    /// Opens the submodule at `path`, if it is initialized in the user's checkout.
    pub fn submodule(&self, path: &Path) -> Result<Option<Self>> {
        let root = self.root.join(path);
        root.join(".git").exists().then(|| self.nested(&root)).transpose()
    }
}
