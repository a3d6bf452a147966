//! This module runs one git command, isolated from the user's hooks and from any settings of theirs
//! that would change its result.

use std::ffi::{OsStr, OsString};
use std::io::Write;
use std::os::unix::ffi::OsStringExt;
use std::os::unix::process::{CommandExt, ExitStatusExt};
use std::path::{Path, PathBuf};
use std::process::{Command, Output, Stdio};
use std::thread;
use std::time::Duration;

use super::{cache, hooks};
use crate::domain::error::{Error, ErrorKind, Result};
use crate::domain::id::Commit;
use crate::domain::run::ExitReason;
use crate::os::{child, files};

/// The setting that makes git sync objects and refs to disk before it exits.
pub const DURABLE: (&str, &str) = ("core.fsync", "committed");

const SETTINGS: [(&str, &str); 7] = [
    DURABLE,
    ("core.fsyncMethod", "batch"),
    ("core.hooksPath", "/dev/null"),
    // A folder of tracked files could otherwise pose as a bare repository with its own config.
    ("safe.bareRepository", "explicit"),
    ("submodule.recurse", "false"),
    ("user.useConfigOnly", "true"),
    ("worktree.useRelativePaths", "false"),
];
/// The settings that make git examine every file, whatever the user has configured for their own
/// checkout.
const FULL_CHECKOUT_SETTINGS: [(&str, &str); 5] = [
    ("core.fsmonitor", "false"),
    ("core.sparseCheckout", "false"),
    ("core.splitIndex", "false"),
    ("core.ignoreStat", "false"),
    ("core.safecrlf", "false"),
];

/// The variables that git sets inside a hook or an alias. If they were inherited, they would point
/// every command at the user's checkout.
const LOCATION_VARIABLES: [&str; 7] = [
    "GIT_DIR",
    "GIT_WORK_TREE",
    "GIT_INDEX_FILE",
    "GIT_COMMON_DIR",
    "GIT_OBJECT_DIRECTORY",
    "GIT_NAMESPACE",
    "GIT_PREFIX",
];

/// The messages that git prints when the machine is short of a resource.
const RESOURCE_ERRORS: [&str; 8] = [
    "Read-only file system",
    "No space left on device",
    "Out of diskspace",
    "Disk quota exceeded",
    "Cannot allocate memory",
    "Out of memory",
    "Too many open files",
    "Resource temporarily unavailable",
];
/// The number of times that a git command is run if it keeps being killed.
const TRIES: u32 = 5;

/// A `Git` builds and runs one git command.
pub struct Git {
    command: Command,
    dir: PathBuf,
    tries: u32,
    /// The subcommand, such as `fetch`. Errors name it, and it decides whether to disable hooks.
    subcommand: String,
    input: Option<Vec<u8>>,
    may_use_cache: bool,
}

impl Git {
    /// Starts building a command that runs in `dir`.
    pub fn new(dir: &Path) -> Self {
        Self::with(dir, &FULL_CHECKOUT_SETTINGS)
    }

    /// Starts building a command for the user's own checkout. It respects a sparse checkout.
    pub(super) fn in_user_checkout(dir: &Path) -> Self {
        Self::with(dir, &[])
    }

    fn with(dir: &Path, more: &[(&str, &str)]) -> Self {
        let mut command = Command::new("git");
        for (key, value) in SETTINGS.iter().chain(more) {
            command.arg("-c").arg(format!("{key}={value}"));
        }
        for name in LOCATION_VARIABLES {
            command.env_remove(name);
        }
        command.arg("-C").arg(dir).env("GIT_OPTIONAL_LOCKS", "0").env("LC_ALL", "C");
        // Git gets its own process group, so that Ctrl-C cannot interrupt it half way.
        command.process_group(0).stdin(Stdio::null());
        Self {
            command,
            dir: dir.into(),
            tries: TRIES,
            subcommand: String::new(),
            input: None,
            may_use_cache: false,
        }
    }

    /// Overrides a config setting. This must be called before any argument is added.
    pub(super) fn setting(mut self, key: &str, value: &str) -> Self {
        self.command.arg("-c").arg(format!("{key}={value}"));
        self
    }

    pub fn args(mut self, args: impl IntoIterator<Item: AsRef<OsStr>>) -> Self {
        for arg in args {
            if self.subcommand.is_empty() && !arg.as_ref().as_encoded_bytes().starts_with(b"-") {
                self.subcommand = arg.as_ref().to_string_lossy().into();
            }
            self.command.arg(arg);
        }
        self
    }

    pub fn arg(self, arg: impl AsRef<OsStr>) -> Self {
        self.args([arg])
    }

    pub fn env(mut self, name: &str, value: impl AsRef<OsStr>) -> Self {
        self.command.env(name, value);
        self
    }

    /// Sets the bytes that git reads on its standard input.
    pub fn input(mut self, bytes: impl Into<Vec<u8>>) -> Self {
        self.command.stdin(Stdio::piped());
        Self { input: Some(bytes.into()), ..self }
    }

    /// Lets an earlier answer stand in for the command. Only the arguments identify an answer, so the
    /// command must take no input, and must only read commits that they name by their ids.
    pub(super) fn cached(self) -> Self {
        Self { may_use_cache: true, ..self }
    }

    /// Passes a locked file to git as its standard input, so that the lock is held for as long as
    /// git runs.
    pub fn holding_lock(mut self, lock: std::fs::File) -> Self {
        self.command.stdin(lock);
        self
    }

    /// Runs the command and returns its standard output.
    pub fn bytes(mut self) -> Result<Vec<u8>> {
        let output = self.output()?;
        if output.status.success() { Ok(output.stdout) } else { Err(self.failure(&output)) }
    }

    /// Runs the command, and does not run it again if it is killed. Use this if the caller must
    /// clean up before another attempt.
    pub(super) fn run_once(self) -> Result<()> {
        Self { tries: 1, ..self }.run()
    }

    pub fn run(self) -> Result<()> {
        self.bytes().map(drop)
    }

    /// Runs a command that talks to a remote, and kills it after `timeout`. Git does not prompt for
    /// a password.
    pub fn run_within(self, timeout: Duration) -> Result<()> {
        self.text_within(timeout).map(drop)
    }

    /// Like [`Self::run_within`], but returns the standard output, without trailing newlines.
    pub(super) fn text_within(mut self, timeout: Duration) -> Result<String> {
        self.command.env("GIT_TERMINAL_PROMPT", "0");
        hooks::disable(&mut self.command, &self.subcommand, &self.dir);
        let mut printed = String::new();
        let outcome =
            child::run(self.command, self.input.unwrap_or_default(), timeout, &mut |it| {
                printed.push_str(it);
                false
            });
        let outcome = outcome.map_err(|cause| Error::failed(format!("cannot run git: {cause}")))?;
        let failure = || Error::failed(format!("git {} {}", self.subcommand, outcome.describe()));
        outcome.is_success().then(|| line(printed.as_bytes())).ok_or_else(failure)
    }

    /// Runs the command and returns its standard output, without trailing newlines.
    pub fn text(self) -> Result<String> {
        self.bytes().map(|bytes| line(&bytes))
    }

    /// Runs a command that prints a commit id, and returns that commit.
    pub fn commit(self) -> Result<Commit> {
        self.text().map(Commit)
    }

    /// Runs a query and returns its output, or `None` if git exits with 1, which means "no result".
    pub fn optional(mut self) -> Result<Option<String>> {
        let output = self.output()?;
        match output.status.code() {
            Some(0) => Ok(Some(line(&output.stdout))),
            Some(1) => Ok(None),
            _ => Err(self.failure(&output)),
        }
    }

    /// Runs a command that has the `-z` option, and returns the NUL-separated fields of its output.
    pub fn paths(self) -> Result<Vec<PathBuf>> {
        self.bytes().map(|bytes| paths(&bytes))
    }

    /// Like [`Self::paths`], for a command that may exit with 1 and still have done its job. Also
    /// returns whether it exited with 0.
    pub(super) fn paths_with_success(mut self) -> Result<(bool, Vec<PathBuf>)> {
        let output = self.output()?;
        match output.status.code() {
            Some(code @ (0 | 1)) if !output.stdout.is_empty() => {
                Ok((code == 0, paths(&output.stdout)))
            }
            _ => Err(self.failure(&output)),
        }
    }

    fn output(&mut self) -> Result<Output> {
        if !self.may_use_cache {
            return self.output_with_retries();
        }
        let args: Vec<_> = self.command.get_args().map(Into::into).collect();
        match cache::get(&args) {
            Some(output) => Ok(output),
            None => self.output_with_retries().inspect(|output| cache::put(args, output)),
        }
    }

    /// Runs the command, and runs it again if it is killed, so that no caller mistakes the missing
    /// output for an answer.
    fn output_with_retries(&mut self) -> Result<Output> {
        hooks::disable(&mut self.command, &self.subcommand, &self.dir);
        for earlier_tries in 0..self.tries {
            let output = self.output_once()?;
            let stderr = line(&output.stderr);
            let args: Vec<_> =
                self.command.get_args().skip_while(|arg| **arg != *self.subcommand).collect();
            tracing::debug!(dir = %self.dir.display(), "git {args:?}: {} {stderr}", output.status);
            let has_lost_child =
                ["died of signal", "killed by signal"].iter().any(|it| stderr.contains(it));
            let is_killed =
                output.status.signal().is_some_and(|it| ExitReason::Signaled(it).was_killed())
                    || has_lost_child && !output.status.success();
            // Git exits with 1 both for the answer "no" and for some errors, which it then prints.
            let has_answered =
                output.status.success() || output.status.code() == Some(1) && stderr.is_empty();
            if is_killed {
                self.remove_index_lock();
            } else if earlier_tries > 0 && !has_answered {
                // This attempt failed on something that the killed one left behind. The caller's
                // next attempt cleans that up.
                return Err(self.failure(&output).with_kind(ErrorKind::Interrupted));
            } else {
                return Ok(output);
            }
        }
        let kind = if self.tries == 1 { ErrorKind::Interrupted } else { ErrorKind::Temporary };
        Err(Error::new(kind, format!("git {} was killed", self.subcommand)))
    }

    /// Removes the lock of the index that `GIT_INDEX_FILE` names. No other command uses that index.
    fn remove_index_lock(&self) {
        let index = self.command.get_envs().find(|(name, _)| *name == "GIT_INDEX_FILE");
        if let Some((_, Some(index))) = index {
            files::discard(&Path::new(index).with_added_extension("lock"));
        }
    }

    fn output_once(&mut self) -> Result<Output> {
        let cannot = |cause: std::io::Error| {
            let error = Error::temporary(format!("cannot run git: {cause}"));
            let is_absent = cause.kind() == std::io::ErrorKind::NotFound;
            if is_absent { error.hint("install git") } else { error }
        };
        let command = self.command.stdout(Stdio::piped()).stderr(Stdio::piped());
        let mut child = command.spawn().map_err(cannot)?;
        let feed = child.stdin.take().zip(self.input.as_deref());
        thread::scope(|scope| {
            if let Some((mut stdin, input)) = feed {
                // If git stops reading, its exit status says why.
                scope.spawn(move || _ = stdin.write_all(input));
            }
            child.wait_with_output().map_err(cannot)
        })
    }

    fn failure(&self, output: &Output) -> Error {
        let stderr = line(&output.stderr);
        let cause = if stderr.is_empty() { output.status.to_string() } else { stderr };
        let is_temporary = RESOURCE_ERRORS.iter().any(|sign| cause.contains(sign));
        let kind = if is_temporary { ErrorKind::Temporary } else { ErrorKind::Failed };
        Error::new(kind, format!("git {} failed: {cause}", self.subcommand))
    }
}

fn line(bytes: &[u8]) -> String {
    String::from_utf8_lossy(bytes).trim_end_matches('\n').to_owned()
}

fn paths(bytes: &[u8]) -> Vec<PathBuf> {
    let paths = bytes.split(|byte| *byte == 0).filter(|path| !path.is_empty());
    paths.map(|path| OsString::from_vec(path.to_vec()).into()).collect()
}
