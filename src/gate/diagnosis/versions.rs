//! This module looks for a file that picks the version of a tool for the user's checkout, and not for a
//! clean one.

use std::path::Path;
use std::process::Command;
use std::time::Duration;

use super::{Difference, Fix, Search, quoted};
use crate::domain::error::OrLog;
use crate::gate::detect_command;
use crate::languages;
use crate::os::child;
use crate::sandbox::environment;

/// The files from which version managers pick the versions of any tools.
const COMMON_FILES: [&str; 5] =
    [".tool-versions", "mise.toml", ".mise.toml", "mise.local.toml", ".mise.local.toml"];
/// The version files of languages that have no adapter.
const OTHER_FILES: [&str; 1] = [".ruby-version"];
/// The phrases which show that a tool is missing or has the wrong version. See `Clues::shows`.
const WRONG_VERSION: &str = "no version is set|no preset version|command not found|: not found|\
    unsupported engine|ebadengine|requires python|requires a different python|requires rustc|\
    is incompatible with this module|e0554|couldn't exec process";
/// The phrases with which an old version rejects newer code. They may as well be about a fault of the
/// code's own.
const NEWER_CODE: &str = "syntaxerror|syntax error|unsupported operand type(s) for|\
    object is not subscriptable|from 'typing'|'tomllib'|err_require_esm|err_unknown_builtin_module|\
    bad option|requires go|is not in goroot|is not in std|e0658|edition20|invalid target release|\
    release version|class file version";
/// How long a tool may take to print its version.
const TIMEOUT: Duration = Duration::from_secs(20);

/// Returns the version files that the run lacked, if it could not run its tests and is known to have
/// had the wrong version of a tool.
pub(super) fn differences(search: &Search) -> Vec<Difference> {
    let is_certain = search.clues.shows(WRONG_VERSION);
    if !search.clues.could_not_run || !is_certain && !search.clues.shows(NEWER_CODE) {
        return Vec::new();
    }
    let own_files = languages::versions().flat_map(|version| version.files);
    let unrelated = detect_command::version_files_of_other_languages(&search.base.work_dir.folder);
    let difference = |name: &&str| {
        let found = version_file(search, name)?;
        if is_certain && !unrelated.contains(name) {
            return Some(found);
        }
        let (users, clean) = unequal_versions(search, name)?;
        let cause =
            format!("{}, so you have `{users}` and a clean checkout has `{clean}`", found.cause);
        Some(Difference { cause, ..found })
    };
    COMMON_FILES.iter().chain(own_files).chain(&OTHER_FILES).filter_map(difference).collect()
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

/// Returns the user's version and the clean checkout's of a language that the file `name` governs, if
/// they differ.
fn unequal_versions(search: &Search, name: &str) -> Option<(String, String)> {
    // A checkout that belongs to a sandbox must not choose a program to run on the host.
    if !search.base.is_on_host {
        return None;
    }
    let version = |command: &str, folder: &Path| {
        let (mut shell, mut first_line) = (Command::new("/bin/sh"), None);
        shell.args(["-c", command]).current_dir(folder);
        shell.env_clear().envs(environment::allowed(search.base.pass_env));
        let outcome = child::run(shell, Vec::new(), TIMEOUT, &mut |line| {
            first_line.get_or_insert_with(|| line.trim().to_owned());
            false
        });
        let status = outcome.ok_or_log("ask a tool for its version")?.status?;
        first_line.filter(|_| status.success())
    };
    let (users, clean) = (search.base.project.folder(), &search.base.work_dir.folder);
    languages::versions()
        .filter(|it| it.files.contains(&name) || COMMON_FILES.contains(&name))
        .filter_map(|it| version(it.command, &users).zip(version(it.command, clean)))
        .find(|(users, clean)| users != clean)
}
