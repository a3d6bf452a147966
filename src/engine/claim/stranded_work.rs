//! This module recovers stranded work: the processes, costs and changes that a task left on this
//! machine when another machine took it over.

use std::rc::Rc;
use std::thread::{self, JoinHandle};

use super::session::ClaimSession;
use crate::domain::caller::Caller;
use crate::domain::error::{Error, ErrorKind, IoContext, OrLog, Result};
use crate::domain::event::Event;
use crate::domain::id::{Commit, TaskId};
use crate::engine::branch::{remote_sync, reverts, screening, worktrees};
use crate::engine::machine::outages;
use crate::git::Repo;
use crate::os::files;
use crate::projections::stranded::Stranded;
use crate::projections::task::Task;
use crate::rules::claims;
use crate::rules::policy::Outage;
use crate::sandbox::step::StepFiles;
use crate::sandbox::{self, CommitRequest, WorkDir};
use crate::workspace::claim_writer::ClaimWriter;
use crate::workspace::secrets::Secrets;
use crate::workspace::{self, Workspace};

/// Starts recovering all stranded work on a new thread, because a remote may be slow. Returns
/// `None` if there is nothing to recover.
pub fn spawn_recovery(
    workspace: &mut Workspace,
    caller: &Caller,
) -> Result<Option<JoinHandle<()>>> {
    let (dir, caller) = (workspace.dir.clone(), caller.clone());
    let recover =
        move || recover_all(&mut Workspace::open(dir), &caller).or_log("recover stranded work");
    Ok((!recoverable(workspace)?.is_empty()).then(|| thread::spawn(recover)))
}

/// Returns the tasks with work stranded here, except those that a local runner still holds and
/// those that wait for an outage to end.
fn recoverable(workspace: &mut Workspace) -> Result<Vec<Rc<Task>>> {
    let (machine, active_outages) =
        (workspace.store.machine().cloned(), outages::current(workspace));
    let is_due = |task: &Task| {
        let blocks_task = |outage: &Outage| outage.affects(task);
        task.work.stranded_on(machine.as_ref()).is_some() && !active_outages.iter().any(blocks_task)
    };
    let mut tasks: Vec<_> =
        workspace.read(|state| Ok(state.with_stranded_work().filter(|it| is_due(it)).collect()))?;
    tasks.retain(|task| workspace.store.is_sentinel_locked(&task.id) == Ok(false));
    Ok(tasks)
}

/// Recovers all the work that is stranded on this machine. Only an error of the store is returned.
/// After any other error, the next call tries that task again.
pub fn recover_all(workspace: &mut Workspace, caller: &Caller) -> Result<()> {
    for task in recoverable(workspace)? {
        match recover_task(workspace, caller, &task.id) {
            Err(error) if error.kind.is_store_error() => return Err(error),
            result => result.or_log(&format!("recover the stranded work of {}", task.id)),
        }
    }
    Ok(())
}

/// Recovers one task's stranded work, if it has any on this machine.
pub fn recover_task(workspace: &mut Workspace, caller: &Caller, id: &TaskId) -> Result<()> {
    let machine = workspace.store.machine().cloned();
    if workspace.task(id)?.work.stranded_on(machine.as_ref()).is_none() {
        return Ok(());
    }
    let lock_dir = workspace.runs_dir().join(outages::FOLDER);
    let _lock = workspace::create_dir(&lock_dir)
        .and_then(|()| files::lock(&lock_dir).cannot("lock", &lock_dir))?;
    let task = workspace.task(id)?;
    let Some(stranded) = task.work.stranded_on(machine.as_ref()) else { return Ok(()) };
    let supervisors: Vec<_> = stranded.steps.iter().map(|step| &step.process).collect();
    sandbox::stop_and_release(workspace, &stranded.token.to_string(), &supervisors)?;
    let writer = ClaimWriter::new(
        Workspace::open(workspace.dir.clone()),
        caller.clone(),
        id.clone(),
        stranded.token,
    );
    let mut session = ClaimSession::new(writer);
    record_costs(&mut session, &task, stranded)?;
    stranded.run.iter().try_for_each(|(_, run)| session.load_secrets(&task, &run.settings.copy))?;
    let commit = save(workspace, &task, stranded, &session.writer.secrets)?;
    let recovered = Event::WorkSalvaged { machine: stranded.machine.clone(), commit };
    workspace
        .transact(caller, |decision| claims::record_recovery(decision, id, &recovered))
        .map(drop)
}

/// Logs the cost of the stranded steps. Their claim has ended, so the log accepts nothing else.
fn record_costs(session: &mut ClaimSession, task: &Task, stranded: &Stranded) -> Result<()> {
    let mut then = task.clone();
    then.work.run.clone_from(&stranded.run);
    for step in &stranded.steps {
        let files = StepFiles::of(&session.writer.workspace, &step.id);
        if files.dir.exists() {
            session.recover(&then, step).or_else(|error: Error| {
                if error.kind == ErrorKind::Fenced { Ok(()) } else { Err(error) }
            })?;
            files.remove();
        }
    }
    Ok(())
}

/// Commits the newest worktree and pushes the commit to the ref of its claim. Then removes the
/// worktrees that hold no other work.
fn save(
    workspace: &mut Workspace,
    task: &Task,
    stranded: &Stranded,
    secrets: &Secrets,
) -> Result<Option<Commit>> {
    let (branch, mut saved) = (task.id.branch(), None);
    for (age, tree) in
        stranded.worktrees.iter().rev().enumerate().filter(|(_, tree)| tree.path.exists())
    {
        let (work_dir, mut is_whole) =
            (WorkDir::checkout(tree.path.clone(), task.project()?), tree.left_out.is_none());
        if let Some(recorded) = stranded.commit.as_ref().filter(|_| age == 0)
            && work_dir.differs_from(recorded)?
        {
            let message =
                format!("Work left on {}\n\nNightsmith-Task: {}\n", stranded.machine, task.id);
            let collected = work_dir.commit_changes(&CommitRequest {
                branch: &branch,
                recorded,
                message: &|_| message.clone(),
            })?;
            let repo = Repo::of(task.project()?)?;
            repo.keep_reachable(&collected.commit)?;
            let base = task.work.base.as_ref().unwrap_or(recorded);
            let findings = screening::screen(&repo, base, &collected.commit, secrets)?;
            // A commit that is flagged, or that the remote rejects, is still kept on this machine.
            if findings.reason().is_none()
                && !findings.has_earlier
                && let Err(error) =
                    remote_sync::push_commit(workspace, task, stranded.token, &collected.commit)
                && error.kind == ErrorKind::Deferred
            {
                return Err(error);
            }
            (is_whole, saved) = (collected.left_out.is_empty(), Some(collected.commit));
        }
        if is_whole && (age == 0 || tree.kept.is_none()) {
            let commit = saved.as_ref().or(stranded.commit.as_ref());
            worktrees::remove(task, &work_dir, commit)?;
        } else {
            worktrees::detach_branch(task.project()?, tree);
        }
    }
    Ok(saved)
}

/// Brings this machine up to date for a task: fetches its commits, recovers any work stranded here,
/// and logs any reverts of its dependencies. A holder calls this before any other use of the task's
/// repository.
pub fn sync(session: &mut ClaimSession, task: &Task) -> Result<()> {
    let caller = session.writer.caller().clone();
    let workspace = &mut session.writer.workspace;
    remote_sync::fetch(workspace, task)?;
    recover_task(workspace, &caller, &task.id)?;
    reverts::detect_among_dependencies(workspace, &caller, task)
}
