//! This module keeps the commits of submodules that an agent has added.
//!
//! The user's checkout has no copy of such a submodule, so other checkouts could not include it. The
//! commits of all of them are kept in one repository inside the user's git folder.

use std::path::{Path, PathBuf};

use super::{Git, Repo};
use crate::domain::error::{OrLog, Result};
use crate::domain::id::Commit;

const FOLDER: &str = "nightsmith-submodules";

fn folder(repo: &Repo) -> PathBuf {
    repo.common_dir.join(FOLDER)
}

/// Returns true if the `.gitmodules` file of `worktree` has a submodule at the path `inner`.
pub(super) fn is_declared(worktree: &Path, inner: &Path) -> Result<bool> {
    let git = Git::new(worktree).args(["config", "--file=.gitmodules", "--fixed-value"]);
    let found = git.args(["--get-regexp", r"^submodule\..*\.path$"]).arg(inner).optional();
    Ok(found?.is_some())
}

/// Keeps the commit of the submodule at `place`. Returns false, and keeps nothing, if a fresh clone
/// would not get the same files because the submodule has changes or commits of its own.
pub(super) fn store(repo: &Repo, place: &Path) -> Result<bool> {
    let Ok(submodule) = repo.nested(place) else { return Ok(false) };
    let Some(head) = submodule.resolve("HEAD")? else { return Ok(false) };
    if !submodule.is_published(&head)? || !submodule.dirty_paths()?.is_empty() {
        return Ok(false);
    }
    // The submodule's own submodules are checked out from the same repository of kept commits.
    for (inner, _) in submodule.gitlinks(&head)? {
        store(repo, &place.join(inner))?;
    }
    let _lock = repo.lock()?;
    repo.git().args(["init", "--quiet", "--template="]).arg(folder(repo)).run()?;
    let git = Repo::at(&folder(repo))?.git().setting("protocol.file.allow", "always");
    let git =
        git.args(["fetch", "--quiet", "--no-tags", "--update-shallow", "--no-recurse-submodules"]);
    git.arg(place).arg(format!("+HEAD:refs/kept/{head}")).run().map(|()| true)
}

/// Returns the repository of the kept commits, if it has `commit`.
pub(super) fn holding(repo: &Repo, commit: &Commit) -> Option<Repo> {
    let is_kept = repo.root.ends_with(FOLDER);
    let kept = if is_kept { repo.clone() } else { repo.nested(&folder(repo)).ok()? };
    kept.resolve(&commit.0).ok_or_log("look for a submodule's commit")?.map(|_| kept)
}
