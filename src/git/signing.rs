//! This module signs commits with the user's key, in a repository whose config asks for that.

use std::time::Duration;

use super::{Repo, commit};
use crate::domain::error::Result;
use crate::domain::id::Commit;

/// How long signing may take. It takes longer only if it waits for a passphrase or a touch.
const TIMEOUT: Duration = Duration::from_secs(20);

/// Returns true if the user's git signs its commits in `repo`.
pub fn is_required(repo: &Repo) -> Result<bool> {
    let value = repo.git().args(["config", "--type=bool", "commit.gpgsign"]).optional()?;
    Ok(value.as_deref() == Some("true"))
}

/// Returns true if every commit that `head` has and `onto` lacks has a signature.
pub fn are_signed(repo: &Repo, onto: &Commit, head: &Commit) -> Result<bool> {
    let listed = repo.git().args(["rev-list", "--header", &format!("{onto}..{head}")]).text()?;
    let has_signature =
        |commit: &str| commit.split("\n\n").next().is_some_and(|it| it.contains("\ngpgsig"));
    Ok(listed.split_terminator('\0').all(has_signature))
}

/// Creates a signed commit on no branch. Fails if the key cannot be used without a person.
pub fn commit_tree(repo: &Repo, tree: &str, parents: &[Commit], message: &str) -> Result<Commit> {
    let git = commit::commit_tree_command(repo, "--gpg-sign", tree, parents, message);
    git.text_within(TIMEOUT).map(Commit)
}
