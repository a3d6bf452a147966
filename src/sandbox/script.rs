//! This module runs a set-up or a validation as a step, and tells the script's own failures apart
//! from failures with an outside cause, such as a full disk.

use std::path::Path;

use super::step::{self, StepFiles, StepResult, StepSpec};
use super::{Job, Sandbox, WorkDir, environment, services};
use crate::domain::error::{Error, ErrorKind, Result};
use crate::domain::event::Event;
use crate::domain::gate_settings::commands::Services;
use crate::domain::run::{ExitReason, Output, StepKind, StepProgress};
use crate::formats::pipeline;
use crate::languages::signs;
use crate::os::volume;
use crate::workspace::recorder::Recorder;

/// A `Script` is a shell command that runs as a set-up, a validation or a holdout.
pub struct Script<'a> {
    pub kind: StepKind,
    pub command: &'a str,
    pub work_dir: &'a WorkDir,
    /// The command's current directory.
    pub dir: &'a Path,
    /// How long the command may run, or zero for no limit.
    pub limit_ms: u64,
    pub services: &'a Services,
    /// True if the command must not get the variable `PORT`.
    pub omits_port: bool,
}

/// A `ScriptOutput` is what a script printed and how it ended.
pub struct ScriptOutput<'a> {
    /// The id of the step that ran the script.
    pub step: &'a str,
    pub output: Output<String>,
    /// Everything that the script printed, if `output` has only its start and end.
    pub full_output: Option<String>,
    /// The `start` command of a service that failed, in which case the script's own result means nothing.
    pub failed_service: Option<&'a str>,
}

/// Runs a script. `finished` turns its output into a result and the events to log. Returns `None`
/// if the script was killed and `may_repeat` is set.
pub fn run<T>(
    recorder: &mut dyn Recorder,
    sandbox: &Sandbox,
    script: &Script,
    may_repeat: bool,
    finished: impl FnOnce(ScriptOutput) -> (T, Vec<Event>),
) -> Result<Option<T>> {
    let Script { kind, command, work_dir, dir, limit_ms, services, omits_port } = *script;
    let id = recorder.new_step()?;
    let files = StepFiles::of(recorder.workspace(), &id);
    files.create("", recorder.secrets())?;
    let argv =
        vec![environment::shell(), "-c".into(), pipeline::with_failures_shown(command).into()];
    let variables = environment::without_test_caches();
    let job =
        Job { work_dir, dir, argv, variables, services, omits_port, is_agent: false, login: None };
    let spec = StepSpec {
        id: &id,
        kind,
        first_line: None,
        start_event: None,
        limit_ms,
        silence_ms: 0,
        linger_ms: 0,
    };
    let StepResult { mut output, full_output, sandbox_error } =
        step::run(recorder, sandbox, &job, spec, &mut |_, _| StepProgress::Working)?;
    recorder.mask_output(&mut output);
    if output.ending.is_failure() && signs::shows_kill(&output) {
        output.ending = ExitReason::Signaled(signal_hook::consts::SIGKILL);
    } else if output.ending.is_failure() && signs::shows_timeout(&output) {
        output.ending = ExitReason::TimedOut;
    }
    let abandoned = vec![Event::StepAbandoned { step: id.clone(), reason: None }];
    let (result, events) = match interruption(script, output.ending).or(sandbox_error) {
        Some(error) => (Err(error), abandoned),
        None if may_repeat && output.ending.was_killed() => (Ok(None), abandoned),
        None => {
            let full_output = full_output.map(|text| recorder.secrets().masked(text));
            let failed_service = services::failed(services, &files).map(|it| &*it.start);
            let (result, events) =
                finished(ScriptOutput { step: &id, output, full_output, failed_service });
            (Ok(Some(result)), events)
        }
    };
    recorder.log(events)?;
    files.remove();
    result
}

/// Returns an error if the script was stopped, or failed for a reason that says nothing about the
/// code.
fn interruption(Script { command, work_dir, .. }: &Script, ending: ExitReason) -> Option<Error> {
    let repository = work_dir.origin.as_ref().map(|project| &project.root);
    let message = match ending {
        ExitReason::Exited(0) => return None,
        ExitReason::Stopped => "stopped".into(),
        _ if volume::is_full(&work_dir.root) => format!("`{command}` failed on a full disk"),
        _ if repository.is_some_and(|root| !root.exists()) => {
            format!("`{command}` failed while its repository was missing")
        }
        _ if !work_dir.root.exists() && repository.is_some() => {
            format!("`{command}` failed, since its checkout was deleted")
        }
        _ => return None,
    };
    Some(Error::new(ErrorKind::Interrupted, message))
}
