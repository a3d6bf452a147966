//! This module prepares a task for the person who has taken it over, and starts that person's shell
//! or conversation.

use std::path::{Path, PathBuf};
use std::process::{Command, ExitStatus};
use std::sync::Arc;

use signal_hook::consts::{SIGINT, SIGQUIT};

use super::manual_claim::{TASK_VARIABLE, TOKEN_VARIABLE};
use crate::agent;
use crate::domain::error::{IoContext, Result};
use crate::domain::event::Event;
use crate::domain::run::Ruling;
use crate::engine::claim::session::ClaimSession;
use crate::os::host;
use crate::projections::task::Task;
use crate::rules::next::{Next, next};

/// Saves what the task's last runner left, and closes its iteration without counting it.
pub fn settle(session: &mut ClaimSession) -> Result<()> {
    loop {
        let task = &*session.writer.task()?;
        match next(task, session.writer.token) {
            Next::Recover(step) => session.recover(task, &step)?,
            Next::Commit => session.commit(task)?,
            _ if task.work.current.is_none() => return Ok(()),
            _ => {
                let (iteration, ruling) = (task.work.iteration(), Ruling::Void);
                let closed = Event::IterationFinished { iteration, ruling, symptoms: None };
                session.writer.record([closed])?;
            }
        }
    }
}

/// Returns the folder in which the holder of `task` works, if the task has one.
pub fn folder(task: &Task) -> Option<PathBuf> {
    match task.manual_claim_worktree().zip(task.spec.project.as_ref()) {
        Some((tree, project)) => Some(project.folder_in(&tree.path)),
        None => task.spec.in_place_folder().or_else(|| task.run().ok()?.folder.clone()),
    }
}

/// Returns the command that continues the agent's conversation, or the reason why there is none.
pub fn conversation_command(task: &Task) -> Result<Vec<String>, &'static str> {
    let (run, id) = task.run().ok().zip(task.work.conversation.as_ref()).ok_or(NO_CONVERSATION)?;
    if run.settings.sandbox.is_some() {
        return Err("the agent's conversation cannot be continued outside its sandbox");
    }
    agent::adapter(&run.settings.protocol()).interactive_command(id).ok_or(NO_CONVERSATION)
}

const NO_CONVERSATION: &str = "the task has no conversation to continue";

/// Returns the command of the user's shell.
pub fn shell_command() -> Vec<String> {
    vec![host::variable("SHELL").unwrap_or("sh".into())]
}

/// Runs `argv` in `folder` on the caller's terminal, as the holder of `task`.
pub fn run(workspace: &Path, task: &Task, folder: &Path, argv: &[String]) -> Result<ExitStatus> {
    let mut command = Command::new(&argv[0]);
    command.args(&argv[1..]).current_dir(folder).env("PWD", folder);
    command.env("NIGHTSMITH_DIR", workspace).env(TASK_VARIABLE, task.id.as_str());
    command.envs(task.token().map(|token| (TOKEN_VARIABLE, token.to_string())));
    // The terminal sends these signals to the command too, so this process ignores them.
    for signal in [SIGINT, SIGQUIT] {
        signal_hook::flag::register(signal, Arc::default()).cannot("catch signals in", folder)?;
    }
    command.status().cannot("start", argv[0].as_ref())
}
