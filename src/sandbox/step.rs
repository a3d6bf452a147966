//! This module runs one step, which is one command of a run.
//!
//! A step is logged before its command may act, is timed while it runs, and is ended together with
//! every process that it started.

use std::fmt::Display;
use std::io::Write;
use std::path::{Path, PathBuf};
use std::process::{Child, ChildStdin, Command, Stdio};
use std::sync::mpsc::{self, RecvTimeoutError};
use std::time::Duration;
use std::{fs, thread};

use super::backend::{HostCommand, PathMap};
use super::exec_record::SandboxExecRecord;
use super::services::StopRecord;
use super::{Job, Sandbox, launch, stop, supervisor};
use crate::agent::CallFiles;
use crate::domain::error::{Error, IoContext, OrLog, Result};
use crate::domain::event::Event;
use crate::domain::limits;
use crate::domain::run::{ExitReason, Output, ProcessId, Step, StepKind, StepProgress};
use crate::domain::text::head_and_tail;
use crate::domain::time::{Time, millis};
use crate::os::clock::Stopwatch;
use crate::os::disk::if_present;
use crate::os::files;
use crate::os::process::{self, Process};
use crate::workspace::recorder::Recorder;
use crate::workspace::secrets::{Digest, Secrets};
use crate::workspace::{self, Workspace};

/// The environment variable that identifies a claim's processes, even after their parents have
/// died.
pub const MARK_VARIABLE: &str = "NIGHTSMITH_MARK";
/// How often a running step's timers, output and stop request are checked.
pub const POLL_INTERVAL: Duration = Duration::from_millis(100);
/// How long a command has to end by itself once it has been asked to.
const CANCEL_GRACE: Duration = Duration::from_secs(3);
/// How many times to try to start a supervisor.
const SUPERVISOR_STARTS: u32 = 3;
const DIGESTS: &str = "digests";

/// Returns the prefix that the marks of all of one recorder's processes share. `label` is a claim's
/// token, or the label of a recorder that has no claim.
pub fn claim_mark(store: &str, label: impl Display) -> String {
    format!("{store}.{label}-")
}

/// Returns the value of `MARK_VARIABLE` for the processes of `step`. `store` is the store's id.
pub fn mark(store: &str, step: &str) -> String {
    format!("{store}.{step}.")
}

/// `StepFiles` is a step's folder, `runs/<step>/`. Output is written to files there so that it
/// survives the death of the runner.
pub struct StepFiles {
    pub dir: PathBuf,
}

impl StepFiles {
    pub fn of(workspace: &Workspace, step: &str) -> Self {
        Self { dir: workspace.runs_dir().join(step) }
    }

    /// Returns the only subfolder that a sandboxed command can reach.
    pub fn shared(&self) -> PathBuf {
        self.dir.join("shared")
    }

    pub fn stdin(&self) -> PathBuf {
        self.shared().join("stdin")
    }

    /// Returns the path of the link to the folder in which a sandboxed agent keeps its records.
    pub fn agent(&self) -> PathBuf {
        self.dir.join("agent")
    }

    pub(super) fn exec_record(&self) -> PathBuf {
        self.dir.join("passage.json")
    }

    /// Returns the files that an agent's adapter may use.
    pub fn for_adapter(&self) -> CallFiles {
        let (prompt, shared, private) = (self.stdin(), self.shared(), self.dir.clone());
        CallFiles { prompt, shared, private, sandbox_home: self.agent() }
    }

    pub fn stdout(&self) -> PathBuf {
        self.dir.join("stdout")
    }

    pub fn stderr(&self) -> PathBuf {
        self.dir.join("stderr")
    }

    /// Returns the file in which the supervisor records how the command ended.
    pub(super) fn exit_reason_file(&self) -> PathBuf {
        self.dir.join("ending")
    }

    /// Returns digests of the secrets that the step's runner knew. Any reader of the step's output
    /// must mask those secrets.
    pub fn digests(&self) -> Vec<Digest> {
        let bytes = if_present(fs::read(self.dir.join(DIGESTS)));
        let bytes = bytes.ok_or_log("read a step's secret digests").flatten().unwrap_or_default();
        postcard::from_bytes(&bytes).unwrap_or_default()
    }

    /// Returns a `Secrets` that masks the secrets in `digests`.
    pub fn secrets(&self) -> Secrets {
        let mut secrets = Secrets::default();
        secrets.add_digests(self.digests());
        secrets
    }

    /// Returns what the step has printed, with secrets masked, and the exit reason that its
    /// supervisor recorded. The reason is `Stopped` if none was recorded.
    pub fn output(&self) -> Result<Output<String>> {
        let secrets = self.secrets();
        let read = |path: PathBuf| {
            let text = if_present(files::read_ends(&path, limits::OUTPUT_BYTES));
            text.cannot("read", &path).map(|text| secrets.masked(text.unwrap_or_default()))
        };
        let ending = fs::read(self.exit_reason_file())
            .ok()
            .and_then(|json| serde_json::from_slice(&json).ok());
        Ok(Output {
            ending: ending.unwrap_or(ExitReason::Stopped),
            duration_ms: None,
            stdout: read(self.stdout())?,
            stderr: read(self.stderr())?,
        })
    }

    /// Returns both streams in full, if `output` truncates one and the disk still has all of it.
    fn full_output(&self) -> Option<String> {
        let streams = [self.stdout(), self.stderr()];
        let longest = streams.iter().filter_map(|it| it.metadata().ok()).map(|it| it.len()).max();
        let longest = usize::try_from(longest?).ok()?;
        (limits::OUTPUT_BYTES < longest && longest <= limits::COUNTED_OUTPUT_BYTES).then_some(())?;
        let [stdout, stderr] =
            streams.map(|path| files::read_ends(&path, longest).ok_or_log("read a step's output"));
        Some(stdout? + "\n" + &stderr?)
    }

    /// Removes the folder. Call this once the log holds everything that matters in it.
    /// `workers --cleanup` removes any folder that is left.
    pub fn remove(&self) {
        files::discard(&self.dir);
    }

    /// Returns when the command ended, if its supervisor recorded that.
    pub fn ended_at(&self) -> Option<Time> {
        files::modified(&self.exit_reason_file()).map(Time::from)
    }

    /// Creates the folder afresh, with the command's input and the digests of `secrets`.
    pub fn create(&self, stdin: &str, secrets: &Secrets) -> Result<()> {
        self.remove();
        workspace::create_dir(&self.shared())?;
        let digests = postcard::to_stdvec(&secrets.digests()).unwrap_or_default();
        fs::write(self.dir.join(DIGESTS), digests).cannot("write in", &self.dir)?;
        let contents = [(self.stdin(), stdin), (self.stdout(), ""), (self.stderr(), "")];
        contents.iter().try_for_each(|(path, text)| fs::write(path, text).cannot("write", path))
    }

    fn printed_bytes(&self) -> u64 {
        let len = |path: PathBuf| path.metadata().map_or(0, |meta| meta.len());
        len(self.stdout()) + len(self.stderr())
    }
}

/// A `StepHandle` is the runner's pipe to a running step's supervisor. Dropping it stops the step.
pub struct StepHandle<'a> {
    pipe: ChildStdin,
    path_map: &'a PathMap,
    /// The line that asks the command to stop. It is sent a moment before the command is stopped.
    pub cancel_line: Option<String>,
}

impl StepHandle<'_> {
    /// Sends one more line of input to an interactive step. An empty line closes the step's input.
    pub fn send_line(&mut self, line: &str) {
        self.send((self.path_map.to_guest(line) + "\n").as_bytes());
    }

    /// Writes to the supervisor. A broken pipe is ignored, since `watch` sees the supervisor exit.
    fn send(&mut self, bytes: &[u8]) {
        _ = self.pipe.write_all(bytes);
    }
}

/// A `StepSpec` says how a step is logged and timed. A timer of zero is off.
pub struct StepSpec<'a> {
    pub id: &'a str,
    pub kind: StepKind,
    /// The first line of input of an interactive step. If this is set, the step reads from a pipe
    /// that stays open, and not from its `stdin` file.
    pub first_line: Option<String>,
    /// An event to log in the same transaction as the step's start.
    pub start_event: Option<Event>,
    /// How long the step may run in all.
    pub limit_ms: u64,
    /// How long the step may go without printing anything.
    pub silence_ms: u64,
    /// How long the step may go without printing anything once it has given its answer.
    pub linger_ms: u64,
}

/// A `StepResult` is the outcome of a step that has ended.
pub struct StepResult {
    pub output: Output<String>,
    /// Everything that a validation or a holdout printed, if `output` has only its start and end.
    pub full_output: Option<String>,
    /// The sandbox's own failure, if any. The exit reason then says nothing about the command.
    pub sandbox_error: Option<Error>,
}

/// Runs `job` until it ends, calling `poll_progress` at each `POLL_INTERVAL`.
///
/// The caller creates the step's files beforehand. Afterwards it logs the step's end and removes
/// the files.
pub fn run<R: Recorder + ?Sized>(
    recorder: &mut R,
    sandbox: &Sandbox,
    job: &Job,
    spec: StepSpec,
    poll_progress: &mut dyn FnMut(&mut R, &mut StepHandle) -> StepProgress,
) -> Result<StepResult> {
    let files = StepFiles::of(recorder.workspace(), spec.id);
    let mark = mark(&recorder.workspace().store_id()?, spec.id);
    sandbox.start(job.work_dir, &mut || recorder.must_stop())?;
    // The folder is sanitized after each command, which is safe only while no other command is
    // running in it.
    let root = &job.work_dir.root;
    let _lock = sandbox.settings().map(|_| files::lock(root).cannot("lock", root)).transpose()?;
    let mut command = sandbox.host_command(recorder.workspace(), job, &files, &mark)?;
    let is_host_checkout = sandbox.settings().is_none() && job.work_dir.origin.is_some();
    if is_host_checkout {
        let copy = job.work_dir.copy_global_git_config().ok_or_log("copy the git config");
        command.variables.extend(copy.map(|file| ("GIT_CONFIG_GLOBAL".into(), file.into())));
        job.work_dir.use_private_repo()?;
    }
    let counts_tests = matches!(spec.kind, StepKind::Validation | StepKind::Holdout);
    let watched = watch(recorder, &command, &files, &mark, spec, poll_progress);
    StopRecord::stop_if_left(&files, &mark);
    let full_output = counts_tests.then(|| files.full_output()).flatten();
    if is_host_checkout {
        // If this fails, the next use of the checkout tries again, and the step's result still counts.
        job.work_dir.repo().map(drop).or_log("take over the command's commits");
    }
    let Some(settings) = sandbox.settings() else {
        return watched.map(|output| StepResult { output, full_output, sandbox_error: None });
    };
    if watched.is_err() {
        stop::end_processes(&mark, &[])?;
    }
    let closed = SandboxExecRecord::close(&files);
    let output = watched?.map(|text| command.path_map.to_host(&text));
    let has_sandbox_failed =
        output.ending.code().is_some() && launch::ended_marker(&files).symlink_metadata().is_err();
    let stderr = head_and_tail(output.stderr.trim(), limits::REASON_BYTES);
    let sandbox_failure = has_sandbox_failed.then(|| {
        Error::failed(format!("the sandbox {settings} failed: it {}: {stderr}", output.ending))
    });
    Ok(StepResult {
        output,
        full_output: full_output.map(|text| command.path_map.to_host(&text)),
        sandbox_error: closed.err().or(sandbox_failure),
    })
}

/// Starts the supervisor, logs the step, lets the command start, and waits for it to end.
fn watch<R: Recorder + ?Sized>(
    recorder: &mut R,
    launch: &HostCommand,
    files: &StepFiles,
    mark: &str,
    mut spec: StepSpec,
    poll_progress: &mut dyn FnMut(&mut R, &mut StepHandle) -> StepProgress,
) -> Result<Output<String>> {
    let (mut supervisor, mut handle, found) = start_supervisor(launch, files, mark)?;
    let process = ProcessId { boot: process::boot_id(), pid: found.pid, started: found.started };
    let started = Event::StepStarted(Step {
        id: spec.id.into(),
        kind: spec.kind,
        process,
        guest: launch.guest.clone(),
    });
    recorder.log(spec.start_event.take().into_iter().chain([started]).collect())?;
    handle.send(&[if spec.first_line.is_some() {
        supervisor::FROM_PIPE
    } else {
        supervisor::FROM_FILE
    }]);
    spec.first_line.iter().for_each(|line| handle.send_line(line));

    let (sender, exited) = mpsc::channel();
    thread::spawn(move || sender.send(supervisor.wait().is_ok_and(|status| status.success())));
    let (mut handle, mut timer, mut was_canceled) = (Some(handle), None, false);
    let (mut stopwatch, mut printed, mut last_output_ms) = (Stopwatch::start(), 0, 0);
    let exited_cleanly = loop {
        match exited.recv_timeout(POLL_INTERVAL) {
            Err(RecvTimeoutError::Timeout) => {}
            status => break status == Ok(true),
        }
        let now_ms = millis(stopwatch.elapsed());
        if files.printed_bytes() != printed {
            (printed, last_output_ms) = (files.printed_bytes(), now_ms);
        }
        if let Some(open_handle) = &mut handle {
            timer = spec.reason_to_stop(
                poll_progress(recorder, open_handle),
                now_ms,
                now_ms - last_output_ms,
            );
            let stopping = handle.take_if(|_| timer.is_some() || recorder.must_stop());
            if let Some(exited_cleanly) = stopping.and_then(|it| ask_to_stop(it, &exited)) {
                timer = timer.or(Some(ExitReason::Stopped));
                was_canceled = true;
                break exited_cleanly;
            }
        }
    };
    if !exited_cleanly {
        stop::end_processes(mark, &[])?;
    }
    let output = files.output()?;
    let ending = match output.ending {
        // The runner did not ask for a stop, so something else killed the supervisor.
        ExitReason::Stopped if handle.is_some() => {
            ExitReason::Signaled(signal_hook::consts::SIGKILL)
        }
        ExitReason::Stopped => timer.unwrap_or(ExitReason::Stopped),
        own => timer.filter(|_| was_canceled).unwrap_or(own),
    };
    tracing::info!(step = spec.id, "the {} step {ending}", spec.kind);
    Ok(Output { ending, duration_ms: Some(millis(stopwatch.elapsed())), ..output })
}

/// Gives a command that takes a request to stop a moment to do so. Returns whether its supervisor exited
/// cleanly, or `None` if it is still running. It is then stopped, because the handle is dropped.
fn ask_to_stop(mut handle: StepHandle, exited: &mpsc::Receiver<bool>) -> Option<bool> {
    let line = handle.cancel_line.take()?;
    handle.send_line(&line);
    handle.send_line("");
    exited.recv_timeout(CANCEL_GRACE).ok()
}

/// Starts the supervisor. If it is killed this early it has done nothing, so another is started.
fn start_supervisor<'a>(
    launch: &'a HostCommand,
    files: &StepFiles,
    mark: &str,
) -> Result<(Child, StepHandle<'a>, Process)> {
    let mut command =
        Command::new(process::own_program().cannot("find", Path::new("this program"))?);
    command.arg(supervisor::VERB).arg(&files.dir).arg(&launch.dir).args(&launch.argv);
    command.env_clear().envs(&launch.variables).env(MARK_VARIABLE, mark);
    command.stdin(Stdio::piped()).stdout(Stdio::null()).stderr(Stdio::null());
    for _ in 0..SUPERVISOR_STARTS {
        let mut supervisor = command.spawn().cannot("start a command in", &launch.dir)?;
        if let Some((pipe, found)) = supervisor.stdin.take().zip(Process::find(supervisor.id())) {
            let handle = StepHandle { pipe, path_map: &launch.path_map, cancel_line: None };
            return Ok((supervisor, handle, found));
        }
        _ = supervisor.wait();
    }
    Err(Error::temporary("a step's process died before it could start"))
}

impl StepSpec<'_> {
    /// Returns the reason to stop the step at this point, if there is one.
    fn reason_to_stop(
        &self,
        progress: StepProgress,
        elapsed_ms: u64,
        quiet_ms: u64,
    ) -> Option<ExitReason> {
        let is_over = |ms, limit_ms| limit_ms > 0 && ms >= limit_ms;
        match progress {
            StepProgress::Hopeless => Some(ExitReason::Stopped),
            StepProgress::Answered if is_over(quiet_ms, self.linger_ms) => {
                Some(ExitReason::Stopped)
            }
            _ if is_over(elapsed_ms, self.limit_ms) => Some(ExitReason::TimedOut),
            _ => is_over(quiet_ms, self.silence_ms).then_some(ExitReason::Silent),
        }
    }
}
