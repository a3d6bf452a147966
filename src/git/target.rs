//! This module moves a target branch, together with any checkout of the user's that is on it.

use std::fs::{self, File};
use std::path::{Path, PathBuf};

use xxhash_rust::xxh3::xxh3_64;

use super::{Git, Repo, fast_forward, shared};
use crate::domain::error::{Error, ErrorKind, IoContext, OrLog, Result};
use crate::domain::id::Commit;
use crate::domain::limits;
use crate::domain::merge::MergeCandidate;
use crate::domain::text::one_line;
use crate::os::files;

/// The files in which a rebase in progress records the name of its branch.
const REBASE_HEAD_FILES: [&str; 2] = ["rebase-merge/head-name", "rebase-apply/head-name"];

/// A `Target` is a branch that tasks are merged into.
pub struct Target<'a> {
    pub repo: &'a Repo,
    pub branch: &'a str,
}

/// A `MoveResult` is the outcome of an attempt to move a target branch.
pub enum MoveResult {
    /// The branch contains the candidate.
    Moved,
    /// The branch has moved since the candidate was built, or another git command briefly held a
    /// lock. The caller should try again.
    Overtaken,
    /// Something is in the way, such as local changes. `situation` is the value of
    /// [`Target::situation`] at the time, which shows when another attempt is worthwhile.
    Blocked { reason: String, situation: String },
}

impl Target<'_> {
    /// Returns the branch's tip. First waits for any move in progress, and completes or undoes one
    /// that a dead runner left unfinished.
    pub fn tip(&self) -> Result<Option<Commit>> {
        let _lock = self.repo.lock()?;
        self.repo.target_tip(self.branch)
    }

    /// Moves the branch to the candidate's commit.
    ///
    /// `mark_variable` names the environment variable that marks a step's processes. Git must not
    /// inherit its value, because marked processes may be killed.
    pub fn advance(&self, candidate: &MergeCandidate, mark_variable: &str) -> Result<MoveResult> {
        if self.repo.remote.is_some() {
            return self.push(candidate);
        }
        let lock = self.repo.lock()?;
        let checkout = self.checkout()?;
        let (locks, situation) =
            (self.locks(checkout.as_ref()), self.fingerprint(checkout.as_ref())?);
        let blocked = |reason| Ok(MoveResult::Blocked { reason, situation });
        if self.repo.tip(self.branch)? != candidate.onto {
            return Ok(MoveResult::Overtaken);
        }
        if self.is_being_rebased() {
            return blocked(format!("{} is being rebased", self.branch));
        }
        if let Some(lock) = locks.iter().find(|lock| lock.exists()) {
            return blocked(format!(
                "{} cannot be moved while {} exists",
                self.branch,
                lock.display()
            ));
        }
        // Check the checkout again: the fingerprint can take seconds, and git moves whichever
        // branch is checked out when it runs.
        if self.checkout()?.map(|it| it.root) != checkout.clone().map(|it| it.root) {
            return Ok(MoveResult::Overtaken);
        }
        let git = self.move_command(candidate, checkout.as_ref(), &lock)?.env(mark_variable, "");
        match fast_forward::run(self.repo, checkout.as_ref(), self.branch, candidate, git) {
            Ok(()) if self.repo.branch_contains(self.branch, &candidate.commit)? => {
                Ok(MoveResult::Moved)
            }
            Ok(()) => Ok(MoveResult::Overtaken),
            Err(_) if self.repo.tip(self.branch)? != candidate.onto => Ok(MoveResult::Overtaken),
            Err(error) if error.kind != ErrorKind::Failed => Err(error),
            Err(error) if self.failed_on_new_lock(checkout.as_ref(), &error.message) => {
                Ok(MoveResult::Overtaken)
            }
            Err(error) => blocked(self.explain(checkout.as_ref(), &error.message)),
        }
    }

    /// Moves the branch on the remote. No local checkout is updated, since users pull for
    /// themselves.
    fn push(&self, candidate: &MergeCandidate) -> Result<MoveResult> {
        let pushed = shared::compare_and_swap(
            self.repo,
            self.branch,
            candidate.onto.as_ref(),
            &candidate.commit,
            &[],
        );
        let fetched = shared::fetch(self.repo).ok_or_log("fetch after pushing a merge");
        let Err(error) = pushed else { return Ok(MoveResult::Moved) };
        // The next attempt starts with a fetch, and waits if the remote is unreachable.
        if fetched.is_none() || self.tip()? != candidate.onto {
            return Ok(MoveResult::Overtaken);
        }
        let reason = self.explain(None, &error.message);
        // A hook or a rule would decline the push again. After any other error it is retried later.
        if !error.message.contains("declined") {
            return Err(Error::failed(reason));
        }
        Ok(MoveResult::Blocked { reason, situation: self.situation()? })
    }

    /// Returns a fingerprint of everything that can block a move, followed by the branch's tip. If
    /// the result starts with an earlier result, nothing that matters has changed since then.
    pub fn situation(&self) -> Result<String> {
        if self.repo.remote.is_some() {
            return Ok(self.tip()?.map_or("none".into(), |tip| tip.0));
        }
        let checkout = self.repo.lock().and_then(|_lock| self.checkout())?;
        let tip = self.repo.tip(self.branch)?;
        Ok(self.fingerprint(checkout.as_ref())? + tip.as_ref().map_or("", Commit::short))
    }

    fn move_command(
        &self,
        candidate: &MergeCandidate,
        checkout: Option<&Repo>,
        lock: &File,
    ) -> Result<Git> {
        let git = if let Some(checkout) = checkout {
            let git = Git::in_user_checkout(&checkout.root)
                .setting("maintenance.auto", "false")
                .args(["merge", "--ff-only", "--quiet", "--no-squash"]);
            git.args([
                "--no-autostash",
                "--no-overwrite-ignore",
                "--no-verify-signatures",
                &candidate.commit.0,
            ])
        } else {
            let git = self.repo.git().args(["update-ref", "-m", "nightsmith merge", &self.name()]);
            git.args([&*candidate.commit.0, candidate.onto.as_ref().map_or("", |onto| &onto.0)])
        };
        let lock = lock.try_clone().cannot("lock", &self.repo.common_dir)?;
        Ok(git.env("GIT_REFLOG_ACTION", "nightsmith merge").holding_lock(lock))
    }

    fn name(&self) -> String {
        format!("refs/heads/{}", self.branch)
    }

    /// Returns the checkout that is on the branch, if there is one.
    fn checkout(&self) -> Result<Option<Repo>> {
        // `checkout_of` does not find a branch that has no commit yet.
        if self.repo.current_branch()?.as_deref() == Some(self.branch)
            && self.repo.root.join(".git").exists()
        {
            return Ok(Some(self.repo.clone()));
        }
        let place = PathBuf::from(self.repo.checkout_of(self.branch)?);
        (place.is_absolute() && place.join(".git").exists()).then(|| Repo::at(&place)).transpose()
    }

    /// Returns true if any worktree is rebasing the branch. A rebase detaches `HEAD` while it runs
    /// and sets the branch when it ends, so the branch does not appear to be checked out.
    fn is_being_rebased(&self) -> bool {
        let common = &self.repo.common_dir;
        let folders = files::entries(&common.join("worktrees")).into_iter().chain([common.clone()]);
        let mut head_files =
            folders.flat_map(|folder| REBASE_HEAD_FILES.map(|file| folder.join(file)));
        head_files
            .any(|file| fs::read_to_string(file).is_ok_and(|name| name.trim_end() == self.name()))
    }

    /// Returns the existing lock files that would stop git from moving the branch.
    fn locks(&self, checkout: Option<&Repo>) -> Vec<PathBuf> {
        let mut locks = fast_forward::ref_locks(self.repo, checkout, self.branch);
        locks.extend(checkout.map(|checkout| checkout.git_dir().join("index.lock")));
        locks.retain(|lock| lock.exists());
        locks
    }

    /// Returns true if git failed on a lock that appeared after the fingerprint was taken. Such a
    /// failure must not count as blocked, because the lock's removal would not change the
    /// fingerprint.
    fn failed_on_new_lock(&self, checkout: Option<&Repo>, stderr: &str) -> bool {
        let named = stderr
            .split_once("Unable to create '")
            .and_then(|(_, rest)| rest.split_once("': File exists"));
        named.is_some_and(|(lock, _)| !Path::new(lock).exists() || !self.locks(checkout).is_empty())
    }

    fn fingerprint(&self, checkout: Option<&Repo>) -> Result<String> {
        let status = |it: &Repo| {
            it.git()
                .args([
                    "status",
                    "--porcelain",
                    "-z",
                    "--untracked-files=all",
                    "--ignored=matching",
                ])
                .paths()
        };
        let edits = checkout.map(|it| status(it).map(|entries| (&it.root, entries))).transpose()?;
        let unfinished = checkout.map(|it| {
            ["MERGE_HEAD", "CHERRY_PICK_HEAD"].map(|name| it.git_dir().join(name).exists())
        });
        let all =
            format!("{:?}", (edits, unfinished, self.locks(checkout), self.is_being_rebased()));
        Ok(format!("{:016x}", xxh3_64(all.as_bytes())))
    }

    /// Turns git's error into a one-line reason. Git lists each file that is in its way after a
    /// tab.
    fn explain(&self, checkout: Option<&Repo>, stderr: &str) -> String {
        let files: Vec<_> = stderr.lines().filter_map(|line| line.strip_prefix('\t')).collect();
        let reason = match checkout.filter(|_| !files.is_empty()) {
            Some(checkout) => format!(
                "local changes in {} are in the way: {}",
                checkout.root.display(),
                files.join(", ")
            ),
            None => format!("{} cannot be moved: {stderr}", self.branch),
        };
        one_line(&reason, limits::REASON_BYTES)
    }
}
