//! This module starts a runner process.

use std::fs::File;
use std::path::PathBuf;
use std::process::{Child, Command, Stdio};

use crate::domain::caller::Caller;
use crate::domain::error::{IoContext, Result};
use crate::domain::task::Mode;
use crate::domain::time::Time;
use crate::os::process;
use crate::sandbox::step;
use crate::store::Sentinel;
use crate::workspace::{self, Workspace};

/// The hidden first argument that makes the program act as a runner.
pub const VERB: &str = "__runner";

/// Returns the file that receives a runner's standard error. A runner has no terminal, and may
/// outlive its dispatcher.
pub fn stderr_path(workspace: &Workspace, token: u64) -> PathBuf {
    workspace.runs_dir().join(format!("{token}-runner"))
}

/// Starts a runner for a claim. The runner inherits the sentinel's descriptor as its standard
/// input, so the sentinel's lock is never free in between. It stops at `deadline` by itself, since its
/// dispatcher may be gone by then.
pub fn start(
    workspace: &mut Workspace,
    caller: &Caller,
    sentinel: &Sentinel,
    mode: Option<Mode>,
    deadline: Option<Time>,
) -> Result<Child> {
    let (stderr_path, mark) = (
        stderr_path(workspace, sentinel.token),
        step::claim_mark(&workspace.store_id()?, sentinel.token),
    );
    workspace::create_dir(&workspace.runs_dir())?;
    let spawn = || {
        let mut command = Command::new(process::own_program()?);
        command.arg(VERB).arg(&workspace.dir).args([&caller.actor, sentinel.task.as_str()]);
        command
            .arg(sentinel.token.to_string())
            .arg(deadline.map(|it| it.0.to_string()).unwrap_or_default());
        command.args(mode.map(|mode| mode.to_string()));
        command.env(step::MARK_VARIABLE, mark).current_dir("/").stdin(sentinel.file.descriptor()?);
        command.stdout(Stdio::null()).stderr(File::create(&stderr_path)?).spawn()
    };
    spawn().cannot("start a runner in", &workspace.dir)
}
