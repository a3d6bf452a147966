//! This module ends the processes that a dead runner or a dead supervisor left running.

use std::path::Path;
use std::time::{Duration, Instant};

use super::exec_record::SandboxExecRecord;
use super::proxmox;
use super::services::StopRecord;
use super::step::{self, StepFiles};
use crate::domain::error::{Error, OrLog, Result};
use crate::domain::run::ProcessId;
use crate::os::files;
use crate::os::process::{self, Process, ProcessTree};
use crate::workspace::Workspace;

/// How long a supervisor gets to stop its own command before anything else signals the command.
const SUPERVISOR_GRACE: Duration = Duration::from_secs(10);

/// Ends everything that the recorder with `label` started, and releases its virtual machine.
pub fn stop_and_release(
    workspace: &mut Workspace,
    label: &str,
    supervisors: &[&ProcessId],
) -> Result<()> {
    let mark = step::claim_mark(&workspace.store_id()?, label);
    stop_all(&workspace.runs_dir(), &mark, supervisors)?;
    // A machine that cannot be released here is listed as a leftover by the cleanup.
    for machine in
        proxmox::abandoned(workspace).into_iter().filter(|machine| machine.label() == label)
    {
        workspace
            .config()
            .and_then(|config| machine.release(workspace, &config))
            .or_log("release a virtual machine");
    }
    Ok(())
}

/// Ends every command whose mark starts with `mark` or that descends from one of `supervisors`,
/// including commands in a sandbox, and stops their services.
pub fn stop_all(runs: &Path, mark: &str, supervisors: &[&ProcessId]) -> Result<()> {
    end_processes(mark, supervisors)?;
    for files in files::entries(runs).into_iter().map(|dir| StepFiles { dir }) {
        StopRecord::stop_if_left(&files, mark);
        if SandboxExecRecord::load(&files).is_some_and(|record| record.mark.starts_with(mark)) {
            // A failure loses nothing. A checkout is sanitized again at its next use, and a virtual
            // machine keeps any work that was not copied back.
            SandboxExecRecord::close(&files).or_log("clean up after a sandboxed command");
        }
    }
    Ok(())
}

/// Ends the matching processes on the host, after giving `supervisors` time to do so themselves.
pub(super) fn end_processes(mark: &str, supervisors: &[&ProcessId]) -> Result<()> {
    let supervisors =
        || supervisors.iter().copied().filter(|supervisor| supervisor.boot == process::boot_id());
    let is_alive =
        |id: &ProcessId| Process::find(id.pid).is_some_and(|it| it.started == id.started);
    // Wait first, because an agent that is interrupted twice quits without reporting its cost.
    let deadline = Instant::now() + SUPERVISOR_GRACE;
    while supervisors().any(is_alive) && Instant::now() < deadline {
        std::thread::sleep(process::POLL);
    }
    let mark = format!("{}={mark}", step::MARK_VARIABLE);
    let cannot = |cause| Error::failed(format!("cannot end a step's processes: {cause}"));
    for supervisor in supervisors() {
        let ancestor = Some((supervisor.pid, supervisor.started.clone()));
        ProcessTree { ancestor, mark: mark.clone() }.terminate().map_err(cannot)?;
    }
    ProcessTree { ancestor: None, mark }.terminate().map_err(cannot)
}
