//! This module makes a fresh checkout usable, by running the task's `setup` or else the install
//! that its lockfile calls for.

use std::fs;
use std::path::{Path, PathBuf};

use super::script::{self, Script};
use super::setup_files::{self, DirtyFiles};
use super::{Sandbox, WorkDir, venv};
use crate::domain::error::{Error, IoContext, Result};
use crate::domain::event::Event;
use crate::domain::gate_settings::commands::Services;
use crate::domain::limits;
use crate::domain::run::{Output, Settings, StepKind};
use crate::domain::text::one_line;
use crate::formats::failure;
use crate::git::generated::SETUP_MARKER;
use crate::git::worktree;
use crate::languages::{self, Installer, shell};
use crate::os::files;
use crate::workspace::recorder::Recorder;

/// A `SetupFailure` is a set-up command that did not succeed, with its output.
pub struct SetupFailure {
    pub command: String,
    pub output: Output<String>,
}

impl SetupFailure {
    /// Returns a temporary error, which makes the task wait, if the output shows that the set-up
    /// could not reach a server.
    pub fn outage(&self) -> Option<Error> {
        let line =
            failure::outage_line(&self.output).filter(|_| self.output.ending.is_failure())?;
        let is_local = ["127.0.0.1", "localhost", "::1"].iter().any(|host| line.contains(host));
        let remedy = if is_local { "; start it, since set-up runs without `services`" } else { "" };
        let (command, line) = (&self.command, one_line(line, limits::ACTIVITY_CHARS));
        Some(Error::temporary(format!(
            "the set-up `{command}` cannot reach a server that it needs ({line}){remedy}"
        )))
    }
}

/// A `PackageInstall` is a package manager's command that the checkout's files call for.
struct PackageInstall {
    command: String,
    dir: PathBuf,
    /// The name of the folder that the command fills, such as `node_modules`.
    build_folder: &'static str,
    /// The hash of the lockfile and the manifests, which decide what is installed.
    fingerprint: String,
    /// True if the command copies packages from the commit itself, which the fingerprint does not
    /// cover.
    has_local_packages: bool,
}

/// Runs any set-up that is not up to date, and returns the failure of a command that fails.
/// `commands` are those that the checkout is set up for. `is_cleaned` is true if everything but the
/// build folders is removed between uses of the checkout.
pub fn ensure(
    recorder: &mut dyn Recorder,
    sandbox: &Sandbox,
    work_dir: &WorkDir,
    settings: &Settings,
    commands: &[String],
    is_cleaned: bool,
) -> Result<Option<SetupFailure>> {
    work_dir.record_entered_folders(commands)?;
    let own =
        settings.setup.as_ref().map(|text| recorder.workspace().store.text(text)).transpose()?;
    let installs = if work_dir.origin.is_some() { installs(work_dir) } else { Vec::new() };
    let installs_python =
        own.is_none() && installs.iter().any(|install| install.build_folder == venv::FOLDER);
    if sandbox.has_hosts_tools() && !installs_python {
        venv::ensure_copy(work_dir)?;
    }
    let mut run = |command: &str, dir: &Path| -> Result<_> {
        let limit_ms = settings.timers.validation_ms;
        let (kind, services) = (StepKind::Setup, &Services::default());
        let script = Script { kind, command, work_dir, dir, limit_ms, services, omits_port: false };
        let is_committed = work_dir.origin.is_some() && !is_cleaned;
        let before = is_committed.then(|| DirtyFiles::of(work_dir)).transpose()?;
        let failed = run_with_retry(recorder, sandbox, &script);
        before.iter().try_for_each(|before| setup_files::record(work_dir, before)).and(failed)
    };
    if let Some(command) = own {
        let fingerprint: String = installs.iter().map(|install| &*install.fingerprint).collect();
        let stamp = work_dir
            .origin
            .is_some()
            .then(|| work_dir.record_path("setup"))
            .filter(|_| !is_cleaned);
        if command.trim().is_empty()
            || stamp
                .as_ref()
                .is_some_and(|stamp| fs::read_to_string(stamp).is_ok_and(|it| it == fingerprint))
        {
            return Ok(None);
        }
        let failed = run(&command, &work_dir.folder)?;
        if let (None, Some(stamp)) = (&failed, stamp) {
            fs::write(&stamp, fingerprint).cannot("write", &stamp)?;
            mark_installed(work_dir)?;
        }
        return Ok(failed);
    }
    remove_stale(work_dir, &installs)?;
    for PackageInstall { command, dir, build_folder, fingerprint, has_local_packages } in installs {
        let stamp = dir.join(build_folder).join(SETUP_MARKER);
        if work_dir.read(&stamp) == fingerprint {
            continue;
        }
        let files_to_clean =
            || is_cleaned.then(|| worktree::files_to_clean(&work_dir.root)).transpose();
        let before = files_to_clean()?;
        if work_dir.contains(&stamp) {
            files::discard(&stamp);
        }
        if let Some(failed) = run(&command, &dir)? {
            return Ok(Some(failed));
        }
        // Files that an install's scripts make outside the build folders are cleaned away. If there
        // are any, or the commit's own files are installed, no fingerprint is stored. The install then
        // runs every time.
        let is_reusable = files_to_clean()? == before && !(is_cleaned && has_local_packages);
        let fingerprint = if is_reusable { fingerprint } else { String::new() };
        if !work_dir.contains(&stamp) {
            continue;
        }
        let written = fs::create_dir_all(dir.join(build_folder))
            .and_then(|()| fs::write(&stamp, fingerprint));
        written.cannot("write", &stamp)?;
    }
    Ok(None)
}

/// Writes a marker file in each folder that the task's own set-up has filled, to record when that
/// was. Not every installer leaves a record of its own.
fn mark_installed(work_dir: &WorkDir) -> Result<()> {
    let folders = install_folders(work_dir);
    let mut filled =
        folders.filter(|dir| dir.is_dir() && work_dir.contains(&dir.join(SETUP_MARKER)));
    filled.try_for_each(|dir| fs::write(dir.join(SETUP_MARKER), "").cannot("write in", &dir))
}

/// Runs a set-up command, and runs it again if it is killed. A second kill is a temporary error,
/// since it says nothing about the task.
fn run_with_retry(
    recorder: &mut dyn Recorder,
    sandbox: &Sandbox,
    script: &Script,
) -> Result<Option<SetupFailure>> {
    let command = script.command;
    let finished = |script::ScriptOutput { step, output, .. }: script::ScriptOutput| {
        let (step, stored) = (Some(step.into()), Box::new(output.stored()));
        (output, vec![Event::SetupFinished { step, command: command.into(), output: stored }])
    };
    for _ in 0..2 {
        let Some(output) = script::run(recorder, sandbox, script, true, finished)? else {
            continue;
        };
        return Ok(
            (!output.ending.is_success()).then(|| SetupFailure { command: command.into(), output })
        );
    }
    Err(Error::temporary(format!("the set-up `{command}` was killed twice")))
}

/// Removes the packages that were installed for another commit, in folders that none of `installs`
/// fills.
fn remove_stale(work_dir: &WorkDir, installs: &[PackageInstall]) -> Result<()> {
    let folders = install_folders(work_dir);
    let is_wanted =
        |folder: &Path| installs.iter().any(|it| it.dir.join(it.build_folder) == folder);
    let mut stale = folders.filter(|folder| {
        work_dir.contains(folder) && folder.join(SETUP_MARKER).exists() && !is_wanted(folder)
    });
    stale.try_for_each(|folder| files::remove_tree(&folder).cannot("remove", &folder))
}

/// Returns each installer, with the name of the folder that it fills.
fn installers() -> impl Iterator<Item = (&'static Installer, &'static str)> {
    languages::ALL.into_iter().filter_map(|it| it.installer.as_ref().zip(it.build_folder))
}

/// Returns the folders that an installer may have filled, in the project's folder or above it.
fn install_folders(work_dir: &WorkDir) -> impl Iterator<Item = PathBuf> {
    let folders = work_dir.package_folders().into_iter();
    folders.flat_map(|dir| installers().map(move |(_, build_folder)| dir.join(build_folder)))
}

/// Returns the installs that the files in `work_dir` call for, in the project's folder and in those
/// that its commands enter.
fn installs(work_dir: &WorkDir) -> Vec<PackageInstall> {
    let folders = [work_dir.folder.clone()].into_iter().chain(work_dir.entered_folders());
    let mut found: Vec<PackageInstall> = Vec::new();
    for install in folders.flat_map(|folder| installs_for(work_dir, &folder)) {
        let is_same = |it: &&mut PackageInstall| {
            (&it.dir, it.build_folder) == (&install.dir, install.build_folder)
        };
        match found.iter_mut().find(is_same) {
            Some(same) => same.fingerprint += &install.fingerprint,
            None => found.push(install),
        }
    }
    found
}

/// Returns the installs that give the package in `folder` its dependencies.
fn installs_for(work_dir: &WorkDir, folder: &Path) -> Vec<PackageInstall> {
    let install = |(installer, build_folder): (&Installer, &'static str)| {
        let manifest = folder.join(installer.manifest);
        let mut folders = folder.ancestors().take_while(|dir| dir.starts_with(&work_dir.root));
        let locked = folders.find_map(|dir| {
            let (lockfile, command) =
                installer.lockfiles.iter().find(|it| dir.join(it.0).exists())?;
            Some((dir, *lockfile, *command))
        });
        let (dir, lockfile, command) = locked.or_else(|| {
            let command = (installer.without_lockfile)(&work_dir.read(&manifest))?;
            Some((folder, installer.manifest, command))
        })?;
        let flags = (installer.test_flags)(command, &work_dir.read(&dir.join(installer.manifest)));
        let files = [dir.join(lockfile), dir.join(installer.manifest), manifest];
        let text = files.map(|file| work_dir.read(&file)).concat();
        // The packages of a workspace have install scripts of their own.
        let skipped: Vec<_> = languages::build_folders().chain([".git"]).collect();
        let all = text.contains("workspace").then(|| files::walk(dir, &skipped));
        let manifests = all.into_iter().flatten().filter(|it| it.0.ends_with(installer.manifest));
        let members: String = manifests.map(|(file, _)| work_dir.read(&file)).collect();
        // Husky's script only installs git hooks.
        let scripts = (members + &text).replace("\"prepare\": \"husky\"", "");
        Some(PackageInstall {
            command: command.to_owned() + &flags,
            dir: dir.into(),
            build_folder,
            fingerprint: blake3::hash(text.as_bytes()).to_string(),
            has_local_packages: installer
                .local_package_signs
                .iter()
                .any(|sign| scripts.contains(sign)),
        })
    };
    installers().filter_map(install).collect()
}

/// Returns the installs that are made without a `setup`, as commands to run in the project's folder.
/// With `folder`, returns those for the package there.
pub fn usual_commands(work_dir: &WorkDir, folder: Option<&Path>) -> Vec<String> {
    let installs = folder.map_or_else(|| installs(work_dir), |it| installs_for(work_dir, it));
    let command = |PackageInstall { command, dir, .. }| {
        shell::in_folder(&relative_path(&work_dir.folder, &dir).to_string_lossy(), command)
    };
    installs.into_iter().map(command).collect()
}

/// Returns the path that leads from the folder `from` to `to`.
pub fn relative_path(from: &Path, to: &Path) -> PathBuf {
    let shared = from.iter().zip(to).take_while(|(a, b)| a == b).count();
    from.iter().skip(shared).map(|_| "..".as_ref()).chain(to.iter().skip(shared)).collect()
}
