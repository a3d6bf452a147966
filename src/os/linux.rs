//! Processes on Linux, from `/proc`.

use std::fs;
use std::io;
use std::os::unix::fs::MetadataExt;
use std::path::{Path, PathBuf};

use rustix::io::Errno;
use rustix::process::{PidfdFlags, Signal};

use super::process::{Process, to_pid};

pub fn boot_id() -> String {
    fs::read_to_string("/proc/sys/kernel/random/boot_id").unwrap_or_default().trim().to_owned()
}

/// This very program, even if an upgrade has replaced its file since.
#[expect(clippy::unnecessary_wraps, reason = "it can fail on other systems")]
pub fn own_program() -> io::Result<PathBuf> {
    Ok("/proc/self/exe".into())
}

/// Makes this process the parent of any descendant whose own parent dies. False if it cannot.
pub fn adopt_orphans() -> bool {
    rustix::process::set_child_subreaper(Some(rustix::process::getpid())).is_ok()
}

pub fn process(pid: u32) -> Option<Process> {
    let stat = fs::read(format!("/proc/{pid}/stat")).ok()?;
    // The name comes second, in parentheses, and may hold anything. proc(5) numbers fields from 1.
    let after_name = str::from_utf8(&stat[memchr::memrchr(b')', &stat)? + 1..]).ok()?;
    let fields: Vec<_> = after_name.split_ascii_whitespace().collect();
    let field = |number: usize| fields.get(number - 3).copied();
    // A process whose first thread has ended shows as a zombie while its others run on.
    if matches!(field(3)?, "Z" | "X") && field(20)? == "1" {
        return None;
    }
    Some(Process {
        pid,
        parent: field(4)?.parse().ok()?,
        started: field(22)?.to_owned(),
        ignored_signals: field(33)?.parse().ok()?,
    })
}

fn pids() -> io::Result<impl Iterator<Item = u32>> {
    Ok(fs::read_dir("/proc")?.filter_map(|entry| entry.ok()?.file_name().to_str()?.parse().ok()))
}

/// Every live process, and whether an entry of its environment starts with `mark`.
pub fn processes(mark: &str) -> io::Result<Vec<(Process, bool)>> {
    let with_mark = |process: Process| {
        let environment = fs::read(format!("/proc/{}/environ", process.pid)).unwrap_or_default();
        (process, environment.split(|b| *b == 0).any(|entry| entry.starts_with(mark.as_bytes())))
    };
    Ok(pids()?.filter_map(process).map(with_mark).collect())
}

pub fn signal(target: &Process, signal: Signal) {
    let Some(pid) = to_pid(target.pid) else { return };
    // The descriptor pins one process; the start time, read after it, says that it is the right one.
    let pinned = rustix::process::pidfd_open(pid, PidfdFlags::empty());
    if process(target.pid).is_some_and(|now| now.started == target.started) {
        let _ = match pinned {
            Ok(pinned) => rustix::process::pidfd_send_signal(pinned, signal),
            Err(Errno::SRCH) => Ok(()),
            // Old kernels and some containers have no pidfd.
            Err(_) => rustix::process::kill_process(pid, signal),
        };
    }
}

/// Whether any process that the user can see has the file open for writing.
pub fn is_open_for_writing(path: &Path) -> bool {
    let (Ok(path), Ok(pids)) = (path.canonicalize(), pids()) else { return false };
    let descriptors = pids.filter_map(|pid| fs::read_dir(format!("/proc/{pid}/fd")).ok());
    descriptors.flatten().flatten().any(|link| {
        // A descriptor's link carries the mode that it was opened with.
        fs::read_link(link.path()).is_ok_and(|target| target == path)
            && link.metadata().is_ok_and(|meta| meta.mode() & 0o200 != 0)
    })
}
