//! This module lists and reads the files of a commit, and creates commits with some files replaced.

use std::path::{Path, PathBuf};

use super::{Repo, commit};
use crate::domain::error::Result;
use crate::domain::id::Commit;
use crate::os;

/// A `TreeEntry` is the mode and the object id of one file in a git tree.
#[derive(Clone, Debug)]
pub struct TreeEntry {
    pub mode: String,
    pub object: String,
}

impl TreeEntry {
    /// Returns the commit that this entry points to, if the entry is a submodule.
    pub fn submodule_commit(&self) -> Option<Commit> {
        (self.mode == "160000").then(|| Commit(self.object.clone()))
    }
}

/// A `Change` is the difference in one path between two commits.
#[derive(Debug)]
pub struct Change {
    pub path: PathBuf,
    pub old: Option<TreeEntry>,
    pub new: Option<TreeEntry>,
    /// The path that this file was renamed from, if it was added by a rename.
    pub source: Option<PathBuf>,
}

/// Returns the changes between two commits. A rename is returned as a deletion and an addition.
pub fn changes(repo: &Repo, from: &Commit, to: &Commit) -> Result<Vec<Change>> {
    let git =
        repo.git().args(["diff-tree", "-r", "-z", "-M", "--raw", "--no-abbrev", &from.0, &to.0]);
    let (mut fields, mut changes) = (git.cached().paths()?.into_iter(), Vec::new());
    while let Some((record, path)) = fields.next().zip(fields.next()) {
        let record = record.to_string_lossy();
        let words: Vec<_> = record.trim_start_matches(':').split(' ').collect();
        let [old_mode, new_mode, old, new, status] = words[..] else { continue };
        let [old, new] = [(old_mode, old), (new_mode, new)].map(|(mode, object)| {
            (mode != "000000").then(|| TreeEntry { mode: mode.into(), object: object.into() })
        });
        if let Some(renamed) = status.starts_with('R').then(|| fields.next()).flatten() {
            changes.push(Change { path: path.clone(), old, new: None, source: None });
            changes.push(Change { path: renamed, old: None, new, source: Some(path) });
        } else {
            changes.push(Change { path, old, new, source: None });
        }
    }
    Ok(changes)
}

/// Returns the paths of all files in a commit.
pub fn files(repo: &Repo, commit: &Commit) -> Result<Vec<PathBuf>> {
    repo.git().args(["ls-tree", "-r", "-z", "--name-only", &commit.0]).cached().paths()
}

/// Returns the text of each object, which is named in git's syntax, such as `<commit>:<path>`. The
/// text is empty for an object that is missing or is not a file.
pub fn read_texts(repo: &Repo, objects: &[String]) -> Result<Vec<String>> {
    read_each(repo, objects, |content| encoding_rs::UTF_8.decode(content).0.into_owned())
}

/// Does what `read_texts` does, and leaves the bytes as they are.
pub fn read_blobs(repo: &Repo, objects: &[String]) -> Result<Vec<Vec<u8>>> {
    read_each(repo, objects, <[u8]>::to_vec)
}

fn read_each<T: Default>(
    repo: &Repo,
    objects: &[String],
    convert: fn(&[u8]) -> T,
) -> Result<Vec<T>> {
    if objects.is_empty() {
        return Ok(Vec::new());
    }
    let names: String = objects.iter().map(|name| name.replace('\n', " ") + "\n").collect();
    let git = repo.git().args(["cat-file", "--batch=%(objecttype) %(objectsize)"]);
    let bytes = git.input(names).bytes()?;
    let mut rest = &bytes[..];
    let mut next = || {
        let (head, after) = rest.split_at(memchr::memchr(b'\n', rest)? + 1);
        rest = after;
        let (kind, size) = str::from_utf8(head).ok()?.trim_end().split_once(' ')?;
        let (content, after) = rest.split_at_checked(size.parse().ok()?)?;
        rest = after.get(1..)?;
        (kind == "blob").then(|| convert(content))
    };
    Ok(objects.iter().map(|_| next().unwrap_or_default()).collect())
}

/// Returns true if a file of `commit` that matches `pathspecs` contains a match for the regular
/// expression `pattern`.
pub fn mentions(repo: &Repo, commit: &Commit, pattern: &str, pathspecs: &[String]) -> Result<bool> {
    let git =
        repo.git().args(["grep", "--quiet", "--extended-regexp", "-e", pattern, &commit.0, "--"]);
    Ok(git.args(pathspecs).cached().optional()?.is_some())
}

/// Writes `text` to the repository as a blob, and returns an entry for it as a regular file.
pub fn write_blob(repo: &Repo, text: String) -> Result<TreeEntry> {
    let git = repo.git().args(["hash-object", "-w", "--no-filters", "--stdin"]);
    Ok(TreeEntry { mode: "100644".into(), object: git.input(text).text()? })
}

/// Creates a child of `parent` in which each path has the given entry, or is deleted if the entry
/// is `None`. The commit is on no branch.
pub fn commit_with_entries(
    repo: &Repo,
    parent: &Commit,
    entries: &[(&Path, Option<TreeEntry>)],
) -> Result<Commit> {
    let absent = TreeEntry { mode: "0".into(), object: "0".repeat(parent.0.len()) };
    let mut input = Vec::new();
    for (path, entry) in entries {
        let TreeEntry { mode, object } = entry.as_ref().unwrap_or(&absent);
        input.extend(
            [format!("{mode} {object}\t").as_bytes(), path.as_os_str().as_encoded_bytes(), b"\0"]
                .concat(),
        );
    }
    let index = commit::temporary_index();
    let git = || repo.git().env("GIT_INDEX_FILE", &index);
    let tree = (git().args(["read-tree", &parent.0]).run())
        .and_then(|()| git().args(["update-index", "-z", "--index-info"]).input(input).run())
        .and_then(|()| git().arg("write-tree").text());
    os::files::discard(&index);
    // A fixed author and date make the commit id reproducible, so that a gate that resumes after a
    // crash finds its earlier results for this commit.
    let mut git = repo.git().args(["commit-tree", "--no-gpg-sign", &tree?, "-p", &parent.0]);
    for role in ["AUTHOR", "COMMITTER"] {
        for (field, value) in
            [("NAME", commit::NAME), ("EMAIL", commit::EMAIL), ("DATE", "@946684800 +0000")]
        {
            git = git.env(&format!("GIT_{role}_{field}"), value);
        }
    }
    git.input("Put the tests back as they were").commit()
}
