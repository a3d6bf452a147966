//! This module fetches a remote's branches, and publishes work by pushing a commit or exporting its files.

use std::path::Path;
use std::time::Duration;

use xxhash_rust::xxh3::xxh3_64;

use super::{Repo, tree};
use crate::domain::error::Result;
use crate::domain::id::Commit;
use crate::os::files;

const PUSH_WAIT: Duration = Duration::from_mins(5);

/// Returns the URL of a remote as it is configured, without applying `insteadOf`.
pub fn url(repo: &Repo, remote: &str) -> Result<Option<String>> {
    repo.git().args(["config", "--get", &format!("remote.{remote}.url")]).optional()
}

/// Returns the URL that git uses for a remote, after applying `insteadOf`.
pub fn rewritten_url(repo: &Repo, remote: &str) -> Result<String> {
    repo.git().args(["ls-remote", "--get-url", "--", remote]).text()
}

/// Returns the folder of the refs that `fetch` writes. The user's remote-tracking branches do not change.
fn refs_of(remote: &str) -> String {
    format!("refs/nightsmith/remotes/{:016x}", xxh3_64(remote.as_bytes()))
}

/// Fetches the branches of `remote` whose names start with one of `prefixes`.
pub fn fetch(repo: &Repo, remote: &str, prefixes: &[&str]) -> Result<()> {
    let flags = "--quiet --prune --no-tags --no-recurse-submodules --no-write-fetch-head --no-auto-maintenance --refmap=";
    let refspecs = prefixes.iter().map(|it| format!("+refs/heads/{it}*:{}/{it}*", refs_of(remote)));
    let _lock = repo.lock()?;
    // Only a holder of that lock writes these refs, so a lock file among them is a killed process's.
    let own = files::walk(&repo.common_dir.join(refs_of(remote)), &[]).into_iter();
    own.filter(|(file, _)| file.extension() == Some("lock".as_ref()))
        .for_each(|(file, _)| files::discard(&file));
    repo.git()
        .arg("fetch")
        .args(flags.split(' '))
        .args(["--", remote])
        .args(refspecs)
        .run_within(PUSH_WAIT)
}

/// Returns the tip of a remote's branch, as `fetch` or `push` last saw it.
pub fn tip(repo: &Repo, remote: &str, branch: &str) -> Result<Option<Commit>> {
    repo.resolve(&format!("{}/{branch}", refs_of(remote)))
}

/// Returns how many commits `branch` lacks of its remote-tracking branch, if it has one.
pub fn commits_behind(repo: &Repo, branch: &str) -> Option<u64> {
    let range = format!("refs/heads/{branch}..{branch}@{{upstream}}");
    let has_remote = repo.common_dir.join("refs/remotes").exists();
    has_remote
        .then(|| repo.git().args(["rev-list", "--count", &range, "--"]).text().ok())??
        .parse()
        .ok()
}

/// Pushes `commit` and its large files to a branch of `remote`, with the user's credentials. The push is
/// never forced.
pub fn push(repo: &Repo, remote: &str, commit: &Commit, branch: &str) -> Result<()> {
    // Git LFS would do this in a hook, and no hook is run.
    if tree::mentions(repo, commit, "filter=lfs", &["*.gitattributes".into()])? {
        repo.git().args(["lfs", "push", remote, &commit.0]).run_within(PUSH_WAIT)?;
    }
    let git = repo.git().args(["push", "--quiet", "--no-follow-tags", "--", remote]);
    git.arg(format!("{commit}:refs/heads/{branch}")).run_within(PUSH_WAIT)?;
    // Without the lock, `fetch` would take git's lock file on this ref for a killed process's.
    let _lock = repo.lock()?;
    repo.set_ref(&format!("{}/{branch}", refs_of(remote)), commit)
}

/// Writes a commit's files to `scratch/tree`. Symlinks become plain files, so that none can point
/// outside that folder.
pub fn export(repo: &Repo, commit: &Commit, scratch: &Path) -> Result<()> {
    let git = || repo.git().env("GIT_INDEX_FILE", scratch.join("index"));
    git().args(["read-tree", &commit.0]).run()?;
    let prefix = format!("--prefix={}/", scratch.join("tree").display());
    git().args(["-c", "core.symlinks=false", "checkout-index", "--all", &prefix]).run()
}
