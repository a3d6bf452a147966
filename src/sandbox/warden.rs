//! The process between a runner and each of its commands.
//!
//! It exists before the command does, so it can be logged before anything acts. It adopts whatever
//! the command orphans, so nothing escapes by `setsid` or `nohup`. And it holds a pipe from the
//! runner, so the runner's death stops the command at once, in the gentle way that saves its cost.

use std::ffi::OsString;
use std::fs::{self, File};
use std::io::{self, Read, Write};
use std::os::unix::process::CommandExt;
use std::path::Path;
use std::process::Command;
use std::sync::mpsc;
use std::thread;

use signal_hook::consts::{SIGHUP, SIGINT, SIGTERM};

use super::step::{Files, MARK};
use crate::domain::run::Ending;
use crate::os::host;
use crate::os::process::{self, Family, Process, Reaped};

pub const VERB: &str = "__warden";
/// The shell's code for a command that cannot be found.
const NOT_FOUND: i32 = 127;

/// `args` are the step's folder, the folder to run in, and the command.
pub fn main(args: &[OsString]) -> io::Result<()> {
    let [files, dir, program, args @ ..] = args else {
        return Err(io::ErrorKind::InvalidInput.into());
    };
    let files = Files { dir: files.into() };
    // It leaves only when its command has. Unlike an ignored signal, a caught one is not inherited.
    for signal in [SIGINT, SIGTERM, SIGHUP] {
        signal_hook::flag::register(signal, std::sync::Arc::default())?;
    }
    process::adopt_orphans();
    if io::stdin().read(&mut [0])? == 0 {
        return Ok(());
    }
    let mut stderr = File::options().append(true).open(files.stderr())?;
    let mut command = Command::new(program);
    // In a group of its own, so that its `kill 0` reaches no further.
    command.args(args).current_dir(dir).process_group(0).stdin(File::open(files.stdin())?);
    command.stdout(File::options().append(true).open(files.stdout())?).stderr(stderr.try_clone()?);
    let ending = match command.spawn() {
        Ok(child) => wait(child.id()),
        Err(cause) => {
            let (program, dir) = (Path::new(program).display(), Path::new(dir).display());
            writeln!(stderr, "cannot start {program} in {dir}: {cause}")?;
            Ending::Exited(NOT_FOUND)
        }
    };
    let noted = fs::write(files.ending(), serde_json::to_vec(&ending)?);
    let ancestor = Process::find(std::process::id()).map(|this| (this.pid, this.started));
    let mark = host::variable(MARK).ok_or(io::ErrorKind::InvalidInput)?;
    Family { ancestor, mark: format!("{MARK}={mark}") }.end().and(noted)
}

fn wait(child: u32) -> Ending {
    let (sender, first) = mpsc::channel();
    let stopped = sender.clone();
    thread::spawn(move || {
        let _ = io::copy(&mut io::stdin(), &mut io::sink());
        stopped.send(Ending::Stopped)
    });
    thread::spawn(move || {
        while let Some((pid, reaped)) = process::reap_any() {
            let ending = match reaped {
                Reaped::Exited(code) => Ending::Exited(code),
                Reaped::Signaled(signal) => Ending::Signaled(signal),
            };
            if pid == child {
                let _ = sender.send(ending);
            }
        }
    });
    first.recv().unwrap_or(Ending::Stopped)
}
