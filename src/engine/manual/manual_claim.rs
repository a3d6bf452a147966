//! This module equips the holder of a manual claim: it records a base, creates a worktree, and runs
//! a command that keeps the claim for as long as it runs.

use std::process::{Command, ExitStatus};
use std::sync::Arc;
use std::sync::atomic::{AtomicBool, Ordering};
use std::sync::mpsc::{self, RecvTimeoutError};
use std::thread;

use signal_hook::consts::{SIGHUP, SIGINT, SIGTERM};

use crate::domain::error::{Error, IoContext, Result};
use crate::domain::event::Event;
use crate::engine::branch::{base_commit, project_settings, remote_sync};
use crate::engine::claim::session::ClaimSession;
use crate::engine::claim::stranded_work;
use crate::engine::notice::{Notice, Notices};
use crate::gate::feedback;
use crate::git::Repo;
use crate::os::process::ProcessTree;
use crate::projections::task::Task;
use crate::sandbox::{WorkDir, step};
use crate::workspace::Workspace;
use crate::workspace::claim_writer::ClaimWriter;

/// The environment variable that gives a command the ID of its claimed task.
pub const TASK_VARIABLE: &str = "NIGHTSMITH_TASK";
/// The environment variable that gives a command the token of its claim.
pub const TOKEN_VARIABLE: &str = "NIGHTSMITH_TOKEN";

/// Logs the task's base if it has none yet, so that the gate can later compare the work with it.
pub fn record_base(holder: &mut ClaimWriter, task: &Task) -> Result<()> {
    let (Some(project), Some(_), None) = (&task.spec.project, &task.spec.base, &task.work.base)
    else {
        return Ok(());
    };
    remote_sync::fetch(&holder.workspace, task)?;
    let commit = base_commit::choose(&mut holder.workspace, &Repo::of(project)?, task)?;
    remote_sync::push_base(&holder.workspace, task, &commit)?;
    holder.record([Event::BaseRecorded { commit }])
}

/// Creates a worktree on the task's branch, with all the work of earlier holders, and runs the
/// set-up in it. An agent's worktree gets a private repository, while a person uses their own.
pub fn create_worktree(
    session: &mut ClaimSession,
    is_for_agent: bool,
    notices: Notices,
) -> Result<()> {
    let task = session.writer.task()?;
    if task.spec.base.is_none() {
        let error = Error::refused(format!("{} has no repository to make a worktree of", task.id));
        return Err(
            error.hint(format!("`nightsmith edit {} --project PATH` gives it one", task.id))
        );
    }
    stranded_work::sync(session, &task)?;
    let settings = project_settings::task_settings(&session.config.clone()?, &task)?;
    session.load_secrets(&task, &settings.copy)?;
    session.save_and_clean_up_worktrees()?;
    record_base(&mut session.writer, &task)?;
    let task = session.writer.task()?;
    let work_dir = session.new_worktree(&task, &settings)?;
    if let Some(failed) = session.set_up(&task, &work_dir, &settings)? {
        notices(Notice::Warning(feedback::reason("set-up", &failed.command, &failed.output)));
    }
    work_dir.leave_private_repo(&task.id.branch())?;
    if is_for_agent { work_dir.use_private_repo() } else { Ok(()) }
}

/// Stops the command of the task's last claim if that claim was lost. Such a command outlives its
/// claim when `exec` itself is killed.
pub fn stop_lost_command(workspace: &mut Workspace, task: &Task) -> Result<()> {
    let Some(lost) = task.past_claims.last().filter(|past| past.was_lost) else { return Ok(()) };
    stop(&mark(workspace, lost.token)?, task)
}

fn mark(workspace: &mut Workspace, token: u64) -> Result<String> {
    Ok(step::claim_mark(&workspace.store_id()?, token) + "exec")
}

fn stop(mark: &str, task: &Task) -> Result<()> {
    let processes = ProcessTree { ancestor: None, mark: format!("{}={mark}", step::MARK_VARIABLE) };
    processes.terminate().cannot("stop the command of", task.id.as_str().as_ref())
}

/// Runs `script` on the caller's terminal. The script is stopped if the claim is lost, or if this
/// process receives SIGTERM or SIGHUP.
pub fn exec(holder: &mut ClaimWriter, script: &str) -> Result<ExitStatus> {
    let (task, token, dir) = (holder.task()?, holder.token, holder.workspace.dir.clone());
    let mark = mark(&mut holder.workspace, token)?;
    let mut command = Command::new("sh");
    command.args(["-c", script]).env(step::MARK_VARIABLE, &mark).env("NIGHTSMITH_DIR", &dir);
    command.env(TASK_VARIABLE, task.id.as_str()).env(TOKEN_VARIABLE, token.to_string());
    command.envs(task.claim.as_ref().map(|claim| ("NIGHTSMITH_ACTOR", &claim.holder)));
    if let Some((tree, project)) = task.manual_claim_worktree().zip(task.spec.project.as_ref()) {
        let work_dir = WorkDir::checkout(tree.path.clone(), project);
        command.current_dir(&work_dir.folder);
        command.env("GIT_CONFIG_GLOBAL", work_dir.copy_global_git_config()?);
    }

    // The terminal sends Ctrl-C to the command too, so this process ignores it.
    let must_exit = Arc::new(AtomicBool::new(false));
    for (signal, flag) in
        [(SIGINT, Arc::default()), (SIGTERM, must_exit.clone()), (SIGHUP, must_exit.clone())]
    {
        signal_hook::flag::register(signal, flag).cannot("catch signals in", &dir)?;
    }
    let mut child = command.spawn().cannot("start", "sh".as_ref())?;
    let (sender, exited) = mpsc::channel();
    thread::spawn(move || sender.send(child.wait()));
    loop {
        match exited.recv_timeout(step::POLL_INTERVAL) {
            Ok(status) => return status.cannot("wait for", "sh".as_ref()),
            Err(RecvTimeoutError::Disconnected) => {
                return Err(Error::failed("cannot get the command's exit status"));
            }
            Err(RecvTimeoutError::Timeout) => {}
        }
        let is_lost = holder.workspace.task(&task.id).is_ok_and(|task| task.has_lost(token));
        if is_lost || must_exit.load(Ordering::Relaxed) {
            stop(&mark, &task)?;
        }
    }
}
