//! This module describes the machine, the user, the environment and the terminal.

use std::ffi::{OsStr, OsString};
use std::os::unix::fs::PermissionsExt;
use std::path::PathBuf;
use std::{env, io};

use rustix::event::{PollFd, PollFlags};

/// Returns the host name.
pub fn name() -> String {
    rustix::system::uname().nodename().to_string_lossy().into_owned()
}

/// Returns the user's login name, or a name made from the user id if the environment has none.
pub fn user() -> String {
    variable("USER").or_else(|| variable("LOGNAME")).unwrap_or_else(|| {
        if is_root() { "root".into() } else { format!("uid{}", rustix::process::getuid().as_raw()) }
    })
}

/// Returns the user id and the group id of this process.
pub fn uid_and_gid() -> (u32, u32) {
    (rustix::process::getuid().as_raw(), rustix::process::getgid().as_raw())
}

pub fn is_root() -> bool {
    rustix::process::getuid().is_root()
}

/// Returns the value of an environment variable, if it is set and not empty.
pub fn variable(name: &str) -> Option<String> {
    env::var(name).ok().filter(|value| !value.is_empty())
}

/// Finds a program in the folders of a `PATH` value.
pub fn find_program(name: &str, path: &OsStr) -> Option<PathBuf> {
    env::split_paths(path).map(|dir| dir.join(name)).find(|file| {
        file.metadata().is_ok_and(|meta| meta.is_file() && meta.permissions().mode() & 0o111 != 0)
    })
}

/// Returns the width of the terminal on standard error, if there is one.
pub fn terminal_columns() -> Option<usize> {
    let size = rustix::termios::tcgetwinsize(std::io::stderr()).ok()?;
    Some(usize::from(size.ws_col)).filter(|columns| *columns > 0)
}

/// Blocks until the terminal on standard input hangs up. Returns false if the system cannot tell.
pub fn wait_for_hangup() -> bool {
    let input = io::stdin();
    let mut watched = [PollFd::new(&input, PollFlags::HUP)];
    if let Err(error) = rustix::io::retry_on_intr(|| rustix::event::poll(&mut watched, None)) {
        tracing::warn!("cannot wait for the terminal to hang up: {error}");
    }
    watched[0].revents().contains(PollFlags::HUP)
}

/// Returns the environment variables whose names match `patterns`. A pattern is a name in which one
/// `*` may stand for any text.
pub fn select_variables<'a>(
    patterns: impl IntoIterator<Item = &'a str>,
) -> Vec<(String, OsString)> {
    let patterns: Vec<_> = patterns.into_iter().collect();
    let is_named = |name: &str| {
        let matches = |pattern: &&str| {
            pattern.split_once('*').map_or(name == *pattern, |(start, end)| {
                name.strip_prefix(start).is_some_and(|rest| rest.ends_with(end))
            })
        };
        patterns.iter().any(matches)
    };
    let variables =
        env::vars_os().filter_map(|(name, value)| Some((name.into_string().ok()?, value)));
    variables.filter(|(name, _)| is_named(name)).collect()
}
