//! This module turns a folder of files into a commit.
//!
//! Only the files decide the commit's content. Whatever the agent did to the index, to `HEAD` or to
//! the branch, the commit is made from a temporary index. Every commit that might contain work
//! becomes one of its ancestors.

use std::path::{Path, PathBuf};
use std::{env, fs};

use super::temp_index::{TempIndex, joined, skipped_by};
use super::worktree::{self, head_of, worktree_git};
use super::{Git, Repo, new_submodules};
use crate::domain::error::{IoContext, OrLog, Result};
use crate::domain::id::Commit;
use crate::os::files;

/// The name and email address that commits get if the user has configured no git identity.
pub(super) const NAME: &str = "Nightsmith";
pub(super) const EMAIL: &str = "nightsmith@localhost";
/// The files that an unfinished merge, rebase or similar command leaves in the git folder. They are
/// obsolete once the worktree has been committed.
pub(super) const UNFINISHED_COMMAND_FILES: [&str; 7] = [
    "index.lock",
    "MERGE_HEAD",
    "CHERRY_PICK_HEAD",
    "REVERT_HEAD",
    "rebase-merge",
    "rebase-apply",
    "sequencer",
];

/// A `MessageFor` returns a commit's message, given the paths that the commit changes.
pub type MessageFor<'a> = &'a dyn Fn(&[PathBuf]) -> String;

/// A `SaveRequest` tells [`save`] what to commit and where.
pub struct SaveRequest<'a> {
    pub worktree: &'a Path,
    pub branch: &'a str,
    /// The last commit that the log records for this work.
    pub recorded: &'a Commit,
    /// The files that must not be committed, relative to the worktree's root.
    pub private: &'a [PathBuf],
    /// The tracked files that must stay as they are in `recorded`, whatever the worktree contains.
    pub unchanged: &'a [PathBuf],
    pub message: MessageFor<'a>,
    /// An unused path for a temporary index.
    pub index: &'a Path,
    /// An earlier index of the worktree. The files that are still as it lists them are not read.
    pub known_index: Option<&'a Path>,
}

/// A `Saved` is the result of committing a worktree.
pub struct Saved {
    pub commit: Commit,
    /// The nested repositories whose content could not be committed.
    pub left_out: Vec<PathBuf>,
}

/// Commits a worktree's changes, if it has any, to its branch, and puts it back on that branch.
pub fn save(repo: &Repo, request: &SaveRequest) -> Result<Saved> {
    repo.check_not_checked_out(request.branch, &[request.worktree])?;
    let tip = repo.tip(request.branch)?;
    let head = head_of(repo, request.worktree);
    let start = head.as_ref().or(tip.as_ref()).unwrap_or(request.recorded);
    let (tree, left_out) = write_tree(repo, request, start)?;
    let parents = parents(repo, request, [tip.as_ref(), head.as_ref()].into_iter().flatten())?;
    let commit = commit_if_changed(repo, &tree, &parents, request.message)?;
    repo.set_ref(&format!("refs/heads/{}", request.branch), &commit)?;
    keep_abandoned(repo, request, head.as_ref(), &commit)?;
    worktree::attach(repo, request.worktree, request.branch)?;
    install_index(repo, request)?;
    Ok(Saved { commit, left_out })
}

/// Commits `tree`, unless it is the tree of the only parent, which is then returned.
fn commit_if_changed(
    repo: &Repo,
    tree: &str,
    parents: &[Commit],
    message: MessageFor,
) -> Result<Commit> {
    let git = repo.git().args(["diff-tree", "-r", "-z", "--name-only", "--ignore-submodules=none"]);
    match (parents, &*git.args([&parents[0].0, tree]).paths()?) {
        ([only], []) => Ok(only.clone()),
        (_, changed) => commit_tree(repo, tree, parents, &message(changed)),
    }
}

/// Commits the current files of the user's checkout, on no branch and without touching its index.
pub fn snapshot(repo: &Repo, private: &[PathBuf]) -> Result<Commit> {
    let (head, index) = (repo.resolve("HEAD")?, &temporary_index());
    let start = head.clone().map_or_else(|| empty_root(repo), Ok)?;
    let stage = TempIndex::new(repo, &repo.root, index, &start, None)?;
    stage.skip(&skipped_by(Git::in_user_checkout(&repo.root))?)?;
    stage.add_all(private, Git::new(&repo.root), &start)?;
    let tree = stage.git().arg("write-tree").text()?;
    files::discard(index);
    commit_tree(repo, &tree, head.as_slice(), "Include uncommitted changes")
}

/// Replaces the commits between `base` and the tip of `branch` with a single commit. A ref keeps
/// the old commits reachable.
pub fn squash(
    repo: &Repo,
    branch: &str,
    base: &Commit,
    tip: &Commit,
    message: &str,
) -> Result<Commit> {
    let commit = commit_tree(repo, &repo.tree_of(tip)?, std::slice::from_ref(base), message)?;
    repo.keep_reachable(tip)?;
    repo.set_ref(&format!("refs/heads/{branch}"), &commit).map(|()| commit)
}

/// Returns an unused path for an index, in the system's temporary folder.
pub(super) fn temporary_index() -> PathBuf {
    env::temp_dir().join(format!("nightsmith-{:x}.index", fastrand::u128(..)))
}

/// Creates an empty root commit, which serves as the base in a repository that has no commits.
pub fn empty_root(repo: &Repo) -> Result<Commit> {
    let tree = repo.git().arg("mktree").text()?;
    let commit = commit_tree(repo, &tree, &[], "Start the repository")?;
    repo.keep_reachable(&commit).map(|()| commit)
}

/// Creates refs to the commits that were made in the worktree and that `saved` lacks, such as those
/// that someone reset or switched away from. Only the worktree's `head` and its reflog refer to them,
/// and those are deleted with the worktree.
fn keep_abandoned(
    repo: &Repo,
    request: &SaveRequest,
    head: Option<&Commit>,
    saved: &Commit,
) -> Result<()> {
    let git = worktree_git(repo, request.worktree)
        .map(|git| git.args(["log", "--walk-reflogs", "--no-show-signature", "--format=%H %gs"]));
    let reflog =
        git.and_then(|git| git.text().ok_or_log("read the worktree's reflog")).unwrap_or_default();
    let made: Vec<_> = reflog
        .lines()
        .filter_map(|entry| Some(entry.split_once(" commit")?.0))
        .filter(|it| !it.contains(' '))
        .chain(head.filter(|head| *head != request.recorded).map(|head| &*head.0))
        .collect();
    if made.is_empty() {
        return Ok(());
    }
    let tips = repo.git().args(["merge-base", "--independent", &saved.0]).args(made).text()?;
    tips.lines()
        .filter(|tip| *tip != saved.0)
        .try_for_each(|tip| repo.keep_reachable(&Commit(tip.into())))
}

/// Writes the worktree's files as a tree. Returns its id and the nested repositories left out of
/// it.
fn write_tree(
    repo: &Repo,
    request: &SaveRequest,
    start: &Commit,
) -> Result<(String, Vec<PathBuf>)> {
    let path = request.worktree;
    // A missing file does not count as deleted if the whole worktree was deleted, even if a write
    // or `git init` has created the folder again. Neither does a file outside a sparse checkout.
    let was_deleted = !path.join(".git").is_file();
    fs::create_dir_all(path).cannot("create", path)?;
    let stage = TempIndex::new(repo, path, request.index, start, request.known_index)?;
    let own = worktree_git(repo, path).map(|git| git.env("GIT_WORK_TREE", path));
    let skipped = own.and_then(|git| skipped_by(git).ok_or_log("list the skipped files"));
    let skipped = skipped.unwrap_or_default();
    if was_deleted || !skipped.is_empty() {
        stage.restore_missing(|file| was_deleted || skipped.contains(file))?;
    }
    let mut left_out = Vec::new();
    let recorded_links = repo.gitlinks(request.recorded)?;
    for (inner, pinned) in repo.gitlinks(start)? {
        let place = path.join(&inner);
        if files::has_symlink(path, &inner) {
            continue;
        }
        let recorded = recorded_links.iter().find(|link| link.0 == inner).map(|link| &link.1);
        match repo.submodule(&inner)?.filter(|sub| worktree::git_dir(sub, &place).is_some()) {
            Some(submodule) if place.join(".git").is_file() => {
                let index = request.index.with_added_extension("inner");
                let recorded = recorded.unwrap_or(&pinned);
                let request = SaveRequest {
                    worktree: &place,
                    recorded,
                    index: &index,
                    known_index: None,
                    private: &[],
                    unchanged: &[],
                    ..*request
                };
                let nested = save_submodule(&submodule, &request)?;
                left_out.extend(nested.iter().map(|nested| inner.join(nested)));
            }
            _ if recorded.is_none() && new_submodules::store(repo, &place)? => {}
            _ if has_changes(repo, &place, recorded) => left_out.push(inner),
            _ => {}
        }
    }
    let real_index = worktree_git(repo, path).unwrap_or_else(|| stage.git());
    for nested in stage.add_all(request.private, real_index, request.recorded)? {
        let inner = nested.components().as_path();
        if new_submodules::is_declared(path, inner)?
            && new_submodules::store(repo, &path.join(inner))?
        {
            stage.git().args(["update-index", "--add", "--"]).arg(inner).run()?;
        } else {
            left_out.push(nested);
        }
    }
    stage.reset(request.recorded, request.unchanged)?;
    Ok((stage.git().arg("write-tree").text()?, left_out))
}

/// Commits any work in a submodule to a branch in the user's copy of that submodule. Returns the
/// nested repositories that were left out.
fn save_submodule(repo: &Repo, request: &SaveRequest) -> Result<Vec<PathBuf>> {
    let head = head_of(repo, request.worktree).unwrap_or_else(|| request.recorded.clone());
    let (tree, left_out) = write_tree(repo, request, &head)?;
    let commit = commit_if_changed(repo, &tree, &[head], request.message)?;
    if commit != *request.recorded {
        // The parent's history refers to this commit permanently, even if the branch moves later.
        repo.keep_reachable(&commit)?;
        repo.set_ref(&format!("refs/heads/{}", request.branch), &commit)?;
        worktree::detach(repo, request.worktree, &commit)?;
    }
    install_index(repo, request).map(|()| left_out)
}

/// Returns true if a submodule's folder has any changes. This is for a folder that is not a
/// worktree of the user's copy of the submodule.
fn has_changes(parent: &Repo, place: &Path, recorded: Option<&Commit>) -> bool {
    if !place.join(".git").exists() {
        return fs::read_dir(place).is_ok_and(|mut entries| entries.next().is_some());
    }
    let is_untouched = |repo: Repo| {
        Ok(repo.resolve("HEAD")?.as_ref() == recorded && repo.dirty_paths()?.is_empty())
    };
    !parent.nested(place).and_then(is_untouched).ok_or_log("inspect a submodule").unwrap_or(false)
}

/// Returns the parents for the new commit: the recorded commit and any of `others` whose history
/// touches no private file. A commit that is an ancestor of another one is left out.
fn parents<'a>(
    repo: &Repo,
    request: &SaveRequest<'a>,
    others: impl Iterator<Item = &'a Commit>,
) -> Result<Vec<Commit>> {
    let mut parents = vec![request.recorded.clone()];
    for other in others {
        if !parents.contains(other) && !touches_private_files(repo, request, other)? {
            parents.push(other.clone());
        }
    }
    if parents.len() > 1 {
        let git = repo.git().args(["merge-base", "--independent"]);
        let independent = git.args(parents.iter().map(|parent| &parent.0)).text()?;
        parents.retain(|parent| independent.contains(&parent.0));
    }
    Ok(parents)
}

fn touches_private_files(repo: &Repo, request: &SaveRequest, commit: &Commit) -> Result<bool> {
    let private = [request.private, request.unchanged].concat();
    if private.is_empty() {
        return Ok(false);
    }
    let mut input = format!("{commit}\n^{}\n--\n", request.recorded).into_bytes();
    input.extend(joined(&private, b'\n'));
    let git =
        repo.git().args(["--literal-pathspecs", "rev-list", "--full-history", "-1", "--stdin"]);
    Ok(!git.input(input).text()?.is_empty())
}

/// Creates an unsigned commit on no branch. Uses Nightsmith's identity if the user has none.
pub fn commit_tree(repo: &Repo, tree: &str, parents: &[Commit], message: &str) -> Result<Commit> {
    commit_tree_command(repo, "--no-gpg-sign", tree, parents, message).commit()
}

pub(super) fn commit_tree_command(
    repo: &Repo,
    signing_flag: &str,
    tree: &str,
    parents: &[Commit],
    message: &str,
) -> Git {
    let mut git = repo.git().args(["commit-tree", signing_flag, tree]);
    for role in ["AUTHOR", "COMMITTER"] {
        if repo.git().args(["var", &format!("GIT_{role}_IDENT")]).run().is_err() {
            git = git.env(&format!("GIT_{role}_NAME"), NAME);
            git = git.env(&format!("GIT_{role}_EMAIL"), EMAIL);
        }
    }
    git.args(parents.iter().flat_map(|parent| ["-p", &parent.0])).input(message.replace('\0', ""))
}

/// Makes the temporary index the worktree's real one, so that the worktree looks as if the agent
/// had made the commit itself.
fn install_index(repo: &Repo, request: &SaveRequest) -> Result<()> {
    if let Some(own) = worktree::git_dir(repo, request.worktree) {
        for leftover in UNFINISHED_COMMAND_FILES.map(|name| own.join(name)) {
            files::discard(&leftover);
        }
        fs::copy(request.index, own.join("index")).cannot("replace the index in", &own)?;
        let link = request.worktree.join(".git");
        if !link.is_dir() {
            fs::write(&link, worktree::git_file_content(&own)).cannot("write", &link)?;
        }
    }
    fs::remove_file(request.index).cannot("remove", request.index)
}
