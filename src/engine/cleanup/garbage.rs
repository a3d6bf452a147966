//! This module frees the space that long-finished tasks still use: their transcripts, ignored files
//! and merged branches.

use std::collections::HashSet;
use std::rc::Rc;

use schemars::JsonSchema;
use serde::Serialize;

use super::leftovers::{self, Leftover, LeftoverKind};
use crate::domain::caller::Caller;
use crate::domain::error::Result;
use crate::domain::event::{DropCause, Event};
use crate::domain::id::Commit;
use crate::domain::limits;
use crate::domain::run::KeptFiles;
use crate::domain::time::Time;
use crate::engine::branch::worktrees;
use crate::git::Repo;
use crate::os::files;
use crate::projections::task::Task;
use crate::rules::maintenance;
use crate::workspace::{Workspace, diagnostics};

/// The most blobs that one transaction drops. A transaction of this size fits easily in the
/// reserved disk space.
const BLOBS_AT_ONCE: usize = 32 * limits::HASHES_PER_LINE;

/// A `Garbage` lists what `gc` has removed or would remove.
#[derive(Debug, Default, Serialize, JsonSchema)]
pub struct Garbage {
    pub transcripts: usize,
    pub transcript_bytes: u64,
    pub leftovers: Vec<Leftover>,
    /// True if everything that need not be kept has been removed.
    pub removed: bool,
}

/// Finds the garbage of the tasks that had ended by `time`, and removes it if `remove` is set.
/// Transcripts are removed first, because removing a branch itself needs disk space.
pub fn collect(
    workspace: &mut Workspace,
    caller: &Caller,
    time: Time,
    remove: bool,
) -> Result<Garbage> {
    let old: Vec<_> = workspace.read(|state| {
        // An attempt can be chosen for as long as its task's work is not merged. Until one has been
        // chosen, the attempts have the only copies of the work.
        let is_old = |it: &Rc<Task>| match state.attempted(it) {
            Some(task) => {
                it.claim.is_none()
                    && !task.pending_attempts().contains(&it.id)
                    && maintenance::is_old(&task, time)
            }
            None => maintenance::is_old(it, time),
        };
        Ok(state.tasks().filter(is_old).collect())
    })?;
    let ids: HashSet<_> = old.iter().map(|task| task.id.clone()).collect();
    let spare = workspace.store.unused_blobs(&ids)?;
    let mut garbage = Garbage {
        transcripts: spare.transcripts.len(),
        transcript_bytes: spare.transcripts.iter().map(|blob| blob.bytes).sum(),
        leftovers: Vec::new(),
        removed: remove,
    };
    if remove {
        workspace.store.remove_blobs(&caller.actor, spare.leftover_files, spare.seq)?;
        for blobs in spare.transcripts.chunks(BLOBS_AT_ONCE) {
            workspace.transact(caller, |decision| {
                maintenance::drop_blobs(decision, blobs, DropCause::Freed);
                Ok(())
            })?;
            let hashes = blobs.iter().map(|blob| blob.hash.clone()).collect();
            workspace.store.remove_blobs(&caller.actor, hashes, spare.seq)?;
        }
    }
    garbage.leftovers = leftovers::sweep(workspace, caller, remove)?;
    for task in old {
        if remove {
            files::discard(&diagnostics::runner_file(&workspace.dir, &task.id));
            if let Ok(folder) = workspace.config().and_then(|it| workspace.worktrees_dir(&it)) {
                files::discard(&worktrees::conversations_folder(&folder, &task));
            }
        }
        garbage.leftovers.extend(ignored_files(&task, remove));
        garbage.leftovers.extend(branch(workspace, caller, task, remove)?);
    }
    Ok(garbage)
}

/// Handles the folder with a task's git-ignored files. If a file in it looks hand-written, the
/// folder is left for the user to remove.
fn ignored_files(task: &Task, remove: bool) -> Option<Leftover> {
    let KeptFiles { folder, names } =
        task.work.kept_files.as_deref().filter(|it| it.folder.exists())?;
    let mut kept = names.as_ref().map(|names| format!("it holds {names}, which no commit has"));
    if remove && kept.is_none() {
        kept = files::remove_tree(folder).err().map(|cause| cause.to_string());
    }
    Some(Leftover { kept, ..Leftover::new(LeftoverKind::Ignored, Some(task), folder.clone()) })
}

/// Handles the branch of a merged task, or of an attempt.
fn branch(
    workspace: &mut Workspace,
    caller: &Caller,
    task: Rc<Task>,
    remove: bool,
) -> Result<Option<Leftover>> {
    let (task, store) = (workspace.localized(task), workspace.store_id()?);
    let (name, work) = (task.id.branch(), &task.work);
    let is_spent = (work.merged || task.is_attempt()) && work.existing_branch() == Some(&name);
    // A fleet's branches are on its remote, where others may be using them.
    let project = task.spec.project.as_ref().filter(|it| is_spent && it.remote.is_none());
    let Some((repo, commit)) = project.and_then(|it| Repo::of(it).ok()).zip(work.commit.as_ref())
    else {
        return Ok(None);
    };
    let ownership_ref = worktrees::ownership_ref(&store, &task);
    let mut kept =
        reason_to_keep(&repo, &name, &ownership_ref, commit).unwrap_or_else(|it| Some(it.message));
    if remove && kept.is_none() {
        kept = repo.remove_branch(&name, &ownership_ref, commit).err().map(|error| error.message);
        if kept.is_none() {
            let removed = Event::BranchRemoved { branch: name.clone() };
            workspace.transact(caller, |decision| Ok(decision.emit(&task.id, removed.clone())))?;
        }
    }
    Ok(Some(Leftover { kept, ..Leftover::new(LeftoverKind::Branch, Some(&task), name.into()) }))
}

fn reason_to_keep(
    repo: &Repo,
    name: &str,
    ownership_ref: &str,
    merged: &Commit,
) -> Result<Option<String>> {
    repo.check_branch_owned(name, ownership_ref)
        .and_then(|()| repo.check_not_checked_out(name, &[]))?;
    let has_moved = repo.tip(name)?.is_some_and(|tip| tip != *merged);
    Ok(has_moved.then(|| "it has moved since its task ended".into()))
}
