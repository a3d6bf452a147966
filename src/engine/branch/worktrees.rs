//! This module decides where a task's worktrees go, and removes them when that is safe.

use std::path::{Path, PathBuf};

use crate::domain::config::Config;
use crate::domain::error::{IoContext, OrLog, Result};
use crate::domain::event::Event;
use crate::domain::id::Commit;
use crate::domain::limits;
use crate::domain::run::KeptFiles;
use crate::domain::skill::NEW_PROJECT;
use crate::domain::task::Project;
use crate::domain::text::{printable, truncate_bytes};
use crate::git::{Repo, generated, worktree};
use crate::os::files;
use crate::projections::task::Task;
use crate::projections::work::Worktree;
use crate::sandbox::{WorkDir, uncommitted};
use crate::workspace::{self, Workspace};

/// Creates and returns the folder for this store's worktrees. The path has no symbolic links, so
/// that it matches the paths that git and compilers print.
pub fn folder(workspace: &mut Workspace, config: &Config) -> Result<PathBuf> {
    let dir = workspace.worktrees_dir(config)?;
    workspace::create_dir(&dir)?;
    dir.canonicalize().cannot("find", &dir)
}

/// Returns the folder name of the worktree that is made under the claim `token`.
pub fn name(task: &Task, token: u64) -> String {
    format!("{}.{token}", task.id)
}

/// Returns the ref that marks a task's branch as belonging to this store.
pub fn ownership_ref(store: &str, task: &Task) -> String {
    format!("refs/nightsmith/{store}/{}", task.id)
}

/// Returns the worktree of the task's current claim, if that is a manual claim and has one.
pub fn of_manual_claim(task: &Task) -> Option<WorkDir> {
    let (tree, project) = task.manual_claim_worktree().zip(task.spec.project.as_ref())?;
    Some(WorkDir::checkout(tree.path.clone(), project))
}

/// Returns the folder that keeps the conversations of a task's sandboxed agent between its worktrees,
/// which are in `worktrees`.
pub fn conversations_folder(worktrees: &Path, task: &Task) -> PathBuf {
    worktrees.join("_conversations").join(task.id.as_str())
}

/// Returns true if the project has no files yet that set-up or validation could work on.
pub fn is_new_project(task: &Task, base: Option<&Commit>, folder: Option<&Path>) -> Result<bool> {
    let names: Vec<PathBuf> = match (&task.spec.project, base, folder) {
        (Some(project), Some(base), _) => {
            Repo::of(project)?.names_in(base, project.subfolder.as_deref())?
        }
        (.., Some(folder)) => files::entries(folder),
        _ => Vec::new(),
    };
    let is_boilerplate = |path: &PathBuf| {
        let name = path.file_name().unwrap_or_default().to_string_lossy().to_lowercase();
        [".git", ".nightsmith", "readme", "licen"].iter().any(|start| name.starts_with(start))
    };
    Ok(task.spec.options.skill() == NEW_PROJECT || names.iter().all(is_boilerplate))
}

/// Returns why a worktree must be kept, if it holds anything that the task's branch lacks.
pub fn reason_to_keep(task: &Task, project: &Project, tree: &Worktree) -> Option<&'static str> {
    let (work_dir, branch) = (WorkDir::checkout(tree.path.clone(), project), task.id.branch());
    if task.work.is_unsaved(tree) {
        Some("its work is not committed yet; the task's next run does that")
    } else if tree.left_out.is_some() && tree.path.exists() {
        Some("its branch lacks the nested git repositories in it; delete it when done")
    } else if tree.manual_claim_token.is_some() && work_dir.has_new_work(&branch) != Ok(false)
        || is_from_earlier_claim(task, tree)
            && work_dir.is_complete()
            && work_dir.has_new_work(&branch) == Ok(true)
    {
        Some("it has work that the task's branch lacks; delete it when done")
    } else {
        None
    }
}

/// Returns true if the worktree was not made under the current claim. Its runner has died, so
/// anyone may have worked in it since.
fn is_from_earlier_claim(task: &Task, tree: &Worktree) -> bool {
    let is_own = |token| tree.path.parent().is_some_and(|it| it.ends_with(name(task, token)));
    !task.token().is_some_and(is_own)
}

/// Removes a worktree if all its work is on the task's branch, and keeps it otherwise. Returns the
/// event that says which happened.
pub fn clean_up(task: &Task, project: &Project, tree: &Worktree) -> Event {
    let path = tree.path.clone();
    let reason = match reason_to_keep(task, project, tree) {
        Some(reason) if task.work.is_unsaved(tree) => {
            return Event::WorktreeKept { path, reason: reason.into() };
        }
        Some(reason) => reason.into(),
        None => {
            match remove(task, &WorkDir::checkout(path.clone(), project), task.work.commit.as_ref())
            {
                Ok(kept) => return Event::WorktreeRemoved { path, kept: kept.map(Box::new) },
                Err(error) => error.to_string(),
            }
        }
    };
    detach_branch(project, tree);
    Event::WorktreeKept { path, reason: reason.into() }
}

/// Removes a worktree. First moves out the files that `commit` lacks, or that the task's base lacks
/// if no commit is given.
pub fn remove(
    task: &Task,
    work_dir: &WorkDir,
    commit: Option<&Commit>,
) -> Result<Option<KeptFiles>> {
    let folder = kept_folder(task, work_dir);
    if let Some(commit) = commit.or(task.work.base.as_ref()).filter(|_| work_dir.root.exists()) {
        uncommitted::set_aside(work_dir, commit, &folder)?;
    }
    if let Some(worktrees) =
        work_dir.root.ancestors().nth(2).filter(|_| task.work.conversation.is_some())
    {
        let kept = conversations_folder(worktrees, task);
        work_dir.set_conversations_aside(&kept).or_log("keep the agent's conversations");
    }
    let had_services = work_dir.has_had_services();
    // A person may still have an editor open in the worktree of a manual claim.
    let has_no_manual_worktree =
        task.work.worktrees.iter().all(|tree| tree.manual_claim_token.is_none());
    if has_no_manual_worktree && !task.spec.source.is_external() && work_dir.root.exists() {
        work_dir.keep_as_spare().or_log("keep the worktree for reuse");
    }
    work_dir.discard()?;
    let files = uncommitted::list_set_aside(&folder);
    let mut names: Vec<_> = hand_written(work_dir, &files);
    // A file that was taken for a service's may have been the agent's.
    let maybe_from_services =
        files.iter().filter(|file| had_services && generated::is_written_by_servers(file));
    let maybe_from_services: Vec<_> =
        maybe_from_services.map(|file| file.to_string_lossy().into_owned()).collect();
    names.retain(|name| !maybe_from_services.contains(name));
    names.extend(maybe_from_services);
    let names = (!names.is_empty())
        .then(|| truncate_bytes(&printable(&names.join(", ")), limits::FACT_BYTES));
    Ok((!files.is_empty()).then_some(KeptFiles { folder, names }))
}

/// Returns the folder for the files that a task's commits lack. It lies beside the worktrees, so
/// that moving a file there is only a rename.
fn kept_folder(task: &Task, work_dir: &WorkDir) -> PathBuf {
    work_dir.root.ancestors().nth(2).unwrap_or(&work_dir.root).join("_kept").join(task.id.as_str())
}

/// Returns the names of those `files` that look hand-written. A file that the user's checkout also
/// has is taken to be generated.
pub fn hand_written(work_dir: &WorkDir, files: &[PathBuf]) -> Vec<String> {
    let is_users =
        |file: &Path| work_dir.origin.as_ref().is_some_and(|it| it.root.join(file).exists());
    let mut notable = generated::notable(files);
    notable.retain(|file| !is_users(file));
    notable.sort_by_key(|file| (!generated::is_source(file), *file));
    notable.iter().map(|file| file.to_string_lossy().replace('\n', " ")).collect()
}

/// Detaches the worktree's `HEAD`, so that the branch can be checked out elsewhere. If this fails,
/// the task's next run finds the branch checked out and reports that.
pub fn detach_branch(project: &Project, tree: &Worktree) {
    if let Ok(repo) = Repo::of(project)
        && let Some(head) = worktree::head_of(&repo, &tree.path)
    {
        worktree::detach(&repo, &tree.path, &head).or_log("detach the worktree from its branch");
    }
}

/// Fails if the task's branch is checked out outside the task's own worktrees, because no more work
/// could be committed to it.
pub fn refuse_branch_in_use(task: &Task) -> Result<()> {
    let Some(project) = task.spec.project.as_ref().filter(|_| task.work.branch.is_some()) else {
        return Ok(());
    };
    let own: Vec<_> = task.work.worktrees.iter().map(|tree| &*tree.path).collect();
    Repo::of(project)?.check_not_checked_out(&task.id.branch(), &own)
}
