//! This module stages a folder's files in a temporary index, from which a commit's tree is written.

use std::collections::HashSet;
use std::ffi::OsStr;
use std::fs;
use std::os::unix::ffi::OsStrExt;
use std::os::unix::fs::PermissionsExt;
use std::path::{Path, PathBuf};

use super::{Git, Repo, generated};
use crate::domain::error::{IoContext, OrLog, Result};
use crate::domain::id::Commit;
use crate::os::files;

/// A `TempIndex` is an index file for a folder, separate from the folder's real index.
pub(super) struct TempIndex<'a> {
    repo: &'a Repo,
    folder: &'a Path,
    index: &'a Path,
    start: Commit,
}

impl<'a> TempIndex<'a> {
    /// Creates the index file at `index`, filled with the tree of `start`. It takes the file times
    /// from the index `known` if that can be read, so that git need not read unchanged files.
    pub fn new(
        repo: &'a Repo,
        folder: &'a Path,
        index: &'a Path,
        start: &Commit,
        known: Option<&Path>,
    ) -> Result<Self> {
        files::discard(&index.with_added_extension("lock"));
        let stage = Self { repo, folder, index, start: start.clone() };
        let has_times = known.is_some_and(|known| files::copy_with_time(known, index).is_ok())
            && stage.git().args(["read-tree", "--reset", "-i", &start.0]).run().is_ok();
        if !has_times {
            files::discard(index);
            stage.git().args(["read-tree", &start.0]).run()?;
        }
        Ok(stage)
    }

    /// Starts building a git command that uses this index.
    pub fn git(&self) -> Git {
        let git = self.repo.git_in(self.folder).env("GIT_DIR", &self.repo.common_dir);
        git.env("GIT_WORK_TREE", self.folder).env("GIT_INDEX_FILE", self.index)
    }

    /// Checks out the tracked files that are missing from the folder and that `wanted` accepts.
    pub fn restore_missing(&self, wanted: impl Fn(&Path) -> bool) -> Result<()> {
        let mut missing = self.git().args(["ls-files", "--deleted", "-z"]).paths()?;
        missing.retain(|path| wanted(path));
        // If the agent has put a file where the commit has a folder, the agent's file stays.
        let is_free = |path: &&PathBuf| {
            let folders =
                path.ancestors().skip(1).map(|it| self.folder.join(it).symlink_metadata());
            folders.flatten().all(|meta| meta.is_dir())
        };
        let missing: Vec<_> = missing.iter().filter(is_free).cloned().collect();
        self.with_paths(&["checkout-index", "--force", "-z", "--stdin"], &missing)
    }

    /// Marks the `skipped` files so that they stay as they are in the start commit.
    pub fn skip(&self, skipped: &HashSet<PathBuf>) -> Result<()> {
        if skipped.is_empty() {
            return Ok(());
        }
        let mut tracked = self.git().args(["ls-files", "-z"]).paths()?;
        tracked.retain(|path| skipped.contains(&**path));
        self.with_paths(&["update-index", "--skip-worktree", "-z", "--stdin"], &tracked)
    }

    /// Stages every change except the `private` files, and returns the nested repositories that it
    /// left out.
    ///
    /// `real_index` is a command on the folder's real index. An ignored file in that index was
    /// added on purpose, so it is staged too. `checked_out` is the commit that the folder began with.
    pub fn add_all(
        &self,
        private: &[PathBuf],
        real_index: Git,
        checked_out: &Commit,
    ) -> Result<Vec<PathBuf>> {
        let update = |flag, paths| {
            self.with_paths(&["update-index", flag, "--replace", "-z", "--stdin"], paths)
        };
        update("--force-remove", private)?;
        self.git().args(["add", "--update"]).run()?;
        self.reset(&self.start, &self.changed_only_by_conversion(checked_out)?)?;
        let mut new =
            self.git().args(["ls-files", "--others", "--exclude-standard", "-z"]).paths()?;
        let forced = real_index.env("GIT_WORK_TREE", self.folder).args([
            "ls-files",
            "--cached",
            "--ignored",
            "--exclude-standard",
            "--full-name",
            "-z",
        ]);
        let tracked = self
            .git()
            .args(["ls-files", "--cached", "--ignored", "--exclude-standard", "-z"])
            .paths()?;
        let forced = forced.paths().ok_or_log("list the force-added files").into_iter().flatten();
        new.extend(
            forced.filter(|path| self.folder.join(path).is_file() && !tracked.contains(path)),
        );
        generated::filter_out(self.folder, &mut new);
        let private: HashSet<_> = private.iter().collect();
        new.retain(|path| !private.contains(path));
        let is_nested = |path: &mut PathBuf| path.as_os_str().as_encoded_bytes().ends_with(b"/");
        let nested = new.extract_if(.., is_nested).collect();
        update("--add", &new).map(|()| nested)
    }

    /// Stages `paths` as they are in `commit`.
    pub fn reset(&self, commit: &Commit, paths: &[PathBuf]) -> Result<()> {
        let reset = ["--literal-pathspecs", "reset", "--quiet", "--pathspec-file-nul"];
        self.with_paths(&[&reset[..], &["--pathspec-from-file=-", &commit.0]].concat(), paths)
    }

    /// Returns the staged files that are exactly as a checkout would write them. Nobody has edited
    /// these. They differ from the commit only because it was made under other rules for line
    /// endings or filters. A file that has been committed since `checked_out` is not among them, since
    /// a sandbox commits without filters.
    fn changed_only_by_conversion(&self, checked_out: &Commit) -> Result<Vec<PathBuf>> {
        let git =
            self.git().args(["diff-index", "--cached", "--name-only", "--diff-filter=M", "-z"]);
        let mut staged = git.arg(&self.start.0).paths()?;
        staged
            .retain(|path| self.folder.join(path).symlink_metadata().is_ok_and(|it| it.is_file()));
        if !staged.is_empty() && *checked_out != self.start {
            let git = self.git().args(["diff-tree", "-r", "--name-only", "-z"]);
            let committed = git.args([&checked_out.0, &self.start.0]).paths()?;
            staged.retain(|path| !committed.contains(path));
        }
        if staged.is_empty() {
            return Ok(staged);
        }
        let scratch = self.index.with_added_extension("files");
        files::remove_tree(&scratch)
            .and_then(|()| fs::create_dir(&scratch))
            .cannot("create", &scratch)?;
        let (index, written) = (scratch.join("index"), scratch.join("tree"));
        let prefix = format!("--prefix={}/", written.display());
        TempIndex::new(self.repo, self.folder, &index, &self.start, None)?
            .with_paths(&["checkout-index", "--force", &prefix, "-z", "--stdin"], &staged)?;
        staged.retain(|path| is_same_file(&self.folder.join(path), &written.join(path)));
        files::remove_tree(&scratch).cannot("remove", &scratch).map(|()| staged)
    }

    fn with_paths(&self, args: &[&str], paths: &[PathBuf]) -> Result<()> {
        if paths.is_empty() { Ok(()) } else { self.git().args(args).input(joined(paths, 0)).run() }
    }
}

/// Returns the files that the index of `git` says not to examine: those outside a sparse checkout,
/// and those marked `skip-worktree` or `assume-unchanged`.
pub(super) fn skipped_by(git: Git) -> Result<HashSet<PathBuf>> {
    let entries = git.args(["ls-files", "-v", "-z"]).paths()?;
    let skipped = entries.iter().filter_map(|entry| match entry.as_os_str().as_bytes() {
        [b'S' | b'a'..=b'z', _, path @ ..] => Some(OsStr::from_bytes(path).into()),
        _ => None,
    });
    Ok(skipped.collect())
}

/// Returns true if two files have the same content and the same executable bit.
fn is_same_file(a: &Path, b: &Path) -> bool {
    let shape = |file: &Path| {
        let meta = file.symlink_metadata().ok().filter(fs::Metadata::is_file)?;
        Some((meta.len(), meta.permissions().mode() & 0o100))
    };
    shape(a) == shape(b) && fs::read(a).is_ok_and(|bytes| fs::read(b).is_ok_and(|it| it == bytes))
}

/// Concatenates `paths`, with `separator` after each.
pub(super) fn joined(paths: &[PathBuf], separator: u8) -> Vec<u8> {
    let each = paths.iter().map(|path| path.as_os_str().as_encoded_bytes());
    each.flat_map(|path| path.iter().copied().chain([separator])).collect()
}
