//! This module runs commands, checks their output, and finds and kills a world's processes.

use std::fs::{self, File};
use std::os::unix::process::CommandExt;
use std::path::Path;
use std::process::{Child, Command};
use std::sync::{Arc, Once};

use rustix::process::{Pid, Signal};
use serde_json::Value;
use signal_hook::consts::SIGINT;
use signal_hook::flag::register_conditional_default;
use tempfile::NamedTempFile;

use super::{World, assert_contains, wait_for};

/// A `Finished` is the exit code and output of a command. Its assertions can be chained.
#[derive(Debug)]
pub struct Finished {
    /// The exit code, or -1 if a signal ended the command.
    pub code: i32,
    pub stdout: String,
    pub stderr: String,
}

impl Finished {
    /// Runs `command` and waits for it to exit.
    pub fn of(command: &mut Command) -> Self {
        let output = command.output().unwrap();
        let text = |bytes: &[u8]| String::from_utf8_lossy(bytes).into();
        let code = output.status.code().unwrap_or(-1);
        Self { code, stdout: text(&output.stdout), stderr: text(&output.stderr) }
    }

    #[track_caller]
    pub fn exits(self, code: i32) -> Self {
        assert_eq!(self.code, code, "\n{}\n{}", self.stdout, self.stderr);
        self
    }

    #[track_caller]
    pub fn succeeds(self) -> Self {
        self.exits(0)
    }

    /// Asserts that standard error contains `words`.
    #[track_caller]
    pub fn stderr_has(self, words: &str) -> Self {
        assert_contains(&self.stderr, words);
        self
    }

    /// Asserts that standard output contains `words`.
    #[track_caller]
    pub fn stdout_has(self, words: &str) -> Self {
        assert_contains(&self.stdout, words);
        self
    }

    /// Parses standard output as JSON.
    #[track_caller]
    pub fn json(&self) -> Value {
        serde_json::from_str(&self.stdout).unwrap_or_else(|_| panic!("no JSON in {self:#?}"))
    }
}

/// A `Running` is a background command. Like a shell's job, it has its own process group.
pub struct Running {
    child: Child,
    stdout: NamedTempFile,
    stderr: NamedTempFile,
}

impl Running {
    /// Starts `command`, with its output going to temporary files in `dir`.
    pub fn start(command: &mut Command, dir: &Path) -> Self {
        stop_ignoring_sigint();
        let [stdout, stderr] = [(); 2].map(|()| NamedTempFile::new_in(dir).unwrap());
        let to = |file: &NamedTempFile| File::create(file).unwrap();
        let child = command.process_group(0).stdout(to(&stdout)).stderr(to(&stderr)).spawn();
        Self { child: child.unwrap(), stdout, stderr }
    }

    /// Waits until standard output or standard error contains `words`.
    pub fn await_output(&self, words: &str) {
        wait_for(words, || (text(&self.stdout) + &text(&self.stderr)).contains(words));
    }

    /// Returns the standard output so far.
    pub fn stdout(&self) -> String {
        text(&self.stdout)
    }

    /// Returns the standard error so far.
    pub fn stderr(&self) -> String {
        text(&self.stderr)
    }

    pub fn press_ctrl_c(&self) {
        rustix::process::kill_process_group(Pid::from_child(&self.child), Signal::INT).unwrap();
    }

    /// Kills the command with SIGKILL, and leaves its children running.
    pub fn kill(mut self) {
        self.child.kill().unwrap();
        self.child.wait().unwrap();
    }

    pub fn has_exited(&mut self) -> bool {
        self.child.try_wait().unwrap().is_some()
    }

    /// Waits for the command to exit.
    pub fn finish(mut self) -> Finished {
        wait_for("a command to end", || self.has_exited());
        let code = self.child.wait().unwrap().code().unwrap_or(-1);
        Finished { code, stdout: text(&self.stdout), stderr: text(&self.stderr) }
    }
}

/// Makes sure that child processes react to Ctrl-C. When a script runs the tests as a background
/// job, SIGINT is ignored, and children inherit that. They do not inherit a handler, so installing
/// one gives them the default action.
fn stop_ignoring_sigint() {
    static HANDLER: Once = Once::new();
    HANDLER.call_once(|| {
        register_conditional_default(SIGINT, Arc::new(true.into())).unwrap();
    });
}

fn text(file: &NamedTempFile) -> String {
    String::from_utf8_lossy(&fs::read(file).unwrap()).into()
}

pub fn kill(pid: i32) {
    _ = rustix::process::kill_process(Pid::from_raw(pid).unwrap(), Signal::KILL);
}

impl World {
    /// Kills every process of this world whose command line contains one of `victims`, and waits
    /// until the first runner is reported dead. All are stopped first, so that none can clean up
    /// after another.
    pub fn crash(&self, victims: &[&str]) {
        let mut matching = self.processes();
        matching.retain(|(_, command)| victims.iter().any(|word| command.contains(word)));
        let pids: Vec<_> = matching.iter().map(|(pid, _)| pid.to_string()).collect();
        self.sh(&format!("kill -STOP {0}; kill -KILL {0}", pids.join(" ")));
        wait_for("its death", || self.json(&["workers"])["runners"][0]["alive"] == false);
    }

    /// Returns the PID and command line of each live process whose `HOME` is this world's. It finds
    /// processes only on Linux.
    pub fn processes(&self) -> Vec<(i32, String)> {
        let home = format!("HOME={}\0", self.home.display());
        let read = |entry: &fs::DirEntry, name| {
            fs::read(entry.path().join(name)).ok().map(|it| String::from_utf8_lossy(&it).into())
        };
        let describe = |entry: fs::DirEntry| {
            let pid = entry.file_name().to_str()?.parse().ok()?;
            read(&entry, "environ").filter(|variables: &String| variables.contains(&home))?;
            Some((pid, read(&entry, "cmdline")?.replace('\0', " ")))
        };
        fs::read_dir("/proc").into_iter().flatten().flatten().filter_map(describe).collect()
    }

    /// Kills every process of this world whose command line contains `word`, and waits until all
    /// are gone.
    pub fn kill_all(&self, word: &str) {
        self.kill_where(|command| command.contains(word));
    }

    /// Kills every process of this world whose command line `is_victim` accepts, and waits until all are
    /// gone.
    pub fn kill_where(&self, is_victim: impl Fn(&str) -> bool) {
        wait_for("processes to die", || {
            let mut found = self.processes();
            found.retain(|(_, command)| is_victim(command));
            for (pid, _) in &found {
                kill(*pid);
            }
            found.is_empty()
        });
    }

    /// Suspends the world's processes whose command lines contain `word`.
    pub fn freeze_all(&self, word: &str) {
        for (pid, _) in self.processes().iter().filter(|(_, command)| command.contains(word)) {
            self.sh(&format!("kill -s STOP {pid}")).succeeds();
        }
    }
}

impl Drop for World {
    fn drop(&mut self) {
        self.kill_all("");
    }
}
