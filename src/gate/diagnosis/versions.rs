//! This module looks for a file that picks the version of a tool for the user's checkout, and not for a
//! clean one.

use std::path::Path;
use std::process::Command;
use std::time::Duration;

use super::{Difference, Fix, Search, quoted};
use crate::domain::error::OrLog;
use crate::gate::detect_command;
use crate::os::child;
use crate::sandbox::environment;

/// The files from which version managers pick the version of a tool.
const VERSION_FILES: [&str; 13] = [
    ".tool-versions",
    "mise.toml",
    ".mise.toml",
    "mise.local.toml",
    ".mise.local.toml",
    ".go-version",
    ".java-version",
    ".ruby-version",
    ".python-version",
    ".node-version",
    ".nvmrc",
    "rust-toolchain",
    "rust-toolchain.toml",
];
/// The phrases which show that a tool is missing or has the wrong version. See `Clues::shows`.
const WRONG_VERSION: &str = "no version is set|no preset version|command not found|: not found|\
    unsupported engine|ebadengine|requires python|requires a different python|requires rustc|\
    is incompatible with this module|e0554|couldn't exec process";
/// How long a tool may take to print its version.
const TIMEOUT: Duration = Duration::from_secs(20);

/// Returns the version files that the run lacked, if it could not run its tests and is known to have
/// had the wrong version of a tool.
pub(super) fn differences(search: &Search) -> Vec<Difference> {
    let names = VERSION_FILES.iter().filter(|_| search.clues.could_not_run);
    let mut found: Vec<_> = names.filter_map(|name| version_file(search, name)).collect();
    if let Some(last) = found.last_mut()
        && !search.clues.shows(WRONG_VERSION)
    {
        // An old version may show only as a syntax error, which may as well be the code's own.
        let Some((users, clean)) = unequal_versions(search) else { return Vec::new() };
        last.cause =
            format!("{}, so you have `{users}` and a clean checkout has `{clean}`", last.cause);
    }
    found
}

/// Returns a difference if the user's checkout is governed by a version file that the commit lacks.
fn version_file(search: &Search, name: &str) -> Option<Difference> {
    let (project, work_dir) = (search.base.project, search.base.work_dir);
    let folder = project.folder();
    let file = folder.ancestors().map(|dir| dir.join(name)).find(|file| file.is_file())?;
    // The clean checkout may be under the same file, or have one of its own.
    let is_shared = file.parent().is_some_and(|dir| work_dir.root.starts_with(dir));
    if is_shared || work_dir.folders().any(|dir| dir.join(name).exists()) {
        return None;
    }
    let mut fixes = vec![match file.strip_prefix(&project.root) {
        Ok(entry) => search.copy(entry),
        Err(_) => Fix::BeforeSetup(format!("cp {} .", quoted(&file.to_string_lossy()))),
    }];
    if name.contains("mise") {
        fixes.insert(0, Fix::BeforeSetup("mise trust".into()));
    }
    Some(Difference {
        cause: format!("{} picks the versions of your tools", file.display()),
        fixes,
    })
}

/// Returns the user's version of one of the project's languages and the clean checkout's, if they differ.
fn unequal_versions(search: &Search) -> Option<(String, String)> {
    let version = |command: &str, folder: &Path| {
        let (mut shell, mut first_line) = (Command::new("/bin/sh"), None);
        shell.args(["-c", command]).current_dir(folder);
        shell.env_clear().envs(environment::allowed(search.base.pass_env));
        let outcome = child::run(shell, Vec::new(), TIMEOUT, &mut |line| {
            first_line.get_or_insert_with(|| line.trim().to_owned());
            false
        });
        outcome.ok_or_log("ask a tool for its version").and(first_line)
    };
    let (users, clean) = (search.base.project.folder(), &search.base.work_dir.folder);
    // A checkout that belongs to a sandbox must not choose a program to run on the host.
    let commands = search.base.is_on_host.then(|| detect_command::version_commands(clean))?;
    let mut versions =
        commands.into_iter().filter_map(|it| version(it, &users).zip(version(it, clean)));
    versions.find(|(users, clean)| users != clean)
}
