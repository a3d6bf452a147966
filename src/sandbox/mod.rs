//! This module runs a task's commands, either on the host or inside a sandbox.
//!
//! A task's files are always in a `WorkDir` on this machine. A sandbox lets one command at a time
//! work on those files and on nothing else. Afterwards the files are sanitized, so that nothing the
//! command left there can act on the host.
//!
//! `step` runs and times every agent call, set-up and validation. It starts each under a
//! `supervisor` process, which enforces `output_limit`. `script` and `setup` build on `step`, and
//! `stop` ends whatever a crash left running.
//!
//! `backend` defines the trait that `bubblewrap`, `container` and `proxmox` implement, and
//! `program` runs their host programs. `environment`, `dirs`, `login` and `launch` prepare a
//! command's variables, folders, credentials and start script. `exec_record` records how to clean
//! up after the command. `ports` and `services` give a command its own ports, and what its tests need
//! to have running.
//!
//! `work_dir` manages the checkout, with the help of `setup_files`, `uncommitted`, `venv` and
//! `build_cache`. A new checkout gets its dependencies from a `seed`, and may be made from a `spare`.

mod backend;
mod bubblewrap;
pub mod build_cache;
mod container;
mod dirs;
pub mod environment;
mod exec_record;
mod launch;
pub mod login;
mod output_limit;
pub mod ports;
mod program;
pub mod proxmox;
pub mod script;
pub mod seed;
mod services;
pub mod setup;
mod setup_files;
pub mod spare;
pub mod step;
mod stop;
pub mod supervisor;
pub mod uncommitted;
pub mod venv;
mod work_dir;

use std::ffi::OsString;
use std::fs;
use std::path::{Path, PathBuf};

use xxhash_rust::xxh3::xxh3_64;

use self::backend::{HostCommand, SandboxBackend, SandboxExec};
use self::bubblewrap::Bubblewrap;
pub use self::container::Container;
use self::dirs::SandboxDirs;
use self::environment::Variables;
use self::exec_record::SandboxExecRecord;
use self::ports::PortNote;
use self::proxmox::Proxmox;
use self::services::StopRecord;
pub use self::setup_files::DirtyFiles;
use self::step::StepFiles;
pub use self::stop::{stop_all, stop_and_release};
pub use self::work_dir::{CommitRequest, WorkDir};
use crate::agent::Login;
use crate::domain::config::Config;
use crate::domain::error::{Error, ErrorKind, IoContext, Result};
use crate::domain::gate_settings::commands::Services;
use crate::domain::id::Commit;
use crate::domain::sandbox::{SandboxName, SandboxSettings};
use crate::domain::task::Project;
use crate::formats::{config_file, variables};
use crate::os::host;
use crate::rules::sandboxes::{NEEDS_WORKTREE, NEEDS_WORKTREE_HINT};
use crate::workspace::{self, Workspace};

/// A `Job` is a command that is ready to start in a work directory.
pub struct Job<'a> {
    pub work_dir: &'a WorkDir,
    /// The command's current directory.
    pub dir: &'a Path,
    pub argv: Vec<OsString>,
    /// The environment variables to add to those that every command gets.
    pub variables: Vec<(String, OsString)>,
    pub services: &'a Services,
    /// True if the command must not get the variable `PORT`.
    pub omits_port: bool,
    pub is_agent: bool,
    /// The agent's credentials, which are copied in because a sandbox hides the user's home.
    pub login: Option<Login>,
}

/// A `Sandbox` is the place where a run's commands execute: a backend, or the host itself.
///
/// Dropping it releases the backend's resources, such as a virtual machine.
pub struct Sandbox {
    /// The backend and its settings, or `None` if commands run on the host as the user.
    backend: Option<(SandboxSettings, Box<dyn SandboxBackend>)>,
    /// The root of Nightsmith's worktrees. A folder that is not a checkout may be given to a
    /// sandbox only if it is under this root.
    worktrees: PathBuf,
    /// The variables that `engine.passEnv` passes to every command.
    pass_env: Vec<String>,
    /// The variables that the config's commands mention. A command gets only those that it mentions
    /// itself.
    mentioned_variables: Vec<String>,
}

impl Sandbox {
    /// Creates the sandbox that `settings` describes, or one that runs on the host if there are no
    /// settings. `label` is the label of the recorder whose steps will run in it.
    pub fn new(
        workspace: &Workspace,
        config: &Config,
        settings: Option<&SandboxSettings>,
        label: &str,
    ) -> Result<Self> {
        let backend = |settings: &SandboxSettings| -> Result<Box<dyn SandboxBackend>> {
            Ok(match settings.name {
                SandboxName::Bubblewrap => Box::new(Bubblewrap::new(workspace, config)?),
                SandboxName::Docker | SandboxName::Podman => {
                    Box::new(Container::new(workspace, config, settings)?)
                }
                SandboxName::Proxmox => {
                    Box::new(Proxmox::new(workspace, config, &settings.guest, label)?)
                }
                SandboxName::None => return Err(Error::failed("the settings name no sandbox")),
            })
        };
        let backend = settings.map(|it| {
            backend(it).map(|backend| (it.clone(), backend)).map_err(|error| unavailable(it, error))
        });
        Ok(Self {
            backend: backend.transpose()?,
            worktrees: workspace::worktrees_root(config)?,
            pass_env: config.engine.passed_variables().to_vec(),
            mentioned_variables: variables::in_commands(&config_file::to_json(config)),
        })
    }

    /// Returns the sandbox's settings, or `None` if commands run on the host.
    pub fn settings(&self) -> Option<&SandboxSettings> {
        self.backend.as_ref().map(|(settings, _)| settings)
    }

    /// Checks out `commit` in the work directory, on `branch` if one is given, and copies in the
    /// user's untracked files that match the patterns in `copy`.
    pub fn prepare(
        &self,
        work_dir: &WorkDir,
        commit: &Commit,
        branch: Option<&str>,
        copy: &[String],
    ) -> Result<()> {
        if self.backend.is_some() {
            workspace::create_dir(&SandboxDirs::of_checkout(work_dir).dir)?;
        }
        work_dir.prepare(commit, branch, copy)
    }

    /// Does the slow work that must precede the first command, such as pulling an image. Fails if
    /// the sandbox is unavailable or may not be given `work_dir`.
    pub fn start(&self, work_dir: &WorkDir, must_stop: &mut dyn FnMut() -> bool) -> Result<()> {
        let Some((settings, backend)) = &self.backend else { return Ok(()) };
        let is_own = |worktrees: PathBuf| work_dir.root.starts_with(worktrees);
        if work_dir.origin.is_none() && !self.worktrees.canonicalize().is_ok_and(is_own) {
            return Err(Error::failed(NEEDS_WORKTREE).hint(NEEDS_WORKTREE_HINT));
        }
        backend.start(must_stop).map_err(|error| unavailable(settings, error))
    }

    /// Checks that the sandbox works, and returns a description of it. Also looks for the program
    /// `agent` inside, if the backend can do so cheaply.
    pub fn probe(&self, agent: Option<&str>) -> Result<String> {
        self.backend.as_ref().map_or(Ok(String::new()), |(_, backend)| backend.probe(agent))
    }

    /// Returns the names of the variables that the config passes to every command.
    pub fn pass_env(&self) -> &[String] {
        &self.pass_env
    }

    /// Returns the names of the user's variables that `commands` get besides the usual ones.
    pub fn passed_to(&self, commands: &str) -> Vec<String> {
        [self.pass_env.clone(), self.mentioned_in(commands)].concat()
    }

    fn mentioned_in(&self, commands: &str) -> Vec<String> {
        let is_known = |name: &&str| self.mentioned_variables.iter().any(|it| it == name);
        variables::names(commands).filter(is_known).map(Into::into).collect()
    }

    /// Returns the word that stands for `project` in the names of this sandbox's cache folders.
    pub fn cache_name(&self, project: &Project) -> String {
        cache_name(project, self.settings())
    }

    fn has_hosts_tools(&self) -> bool {
        self.settings().is_none_or(|settings| settings.name.has_host_tools())
    }

    /// Returns the command that the supervisor must run for `job`. If there is a backend, the
    /// caller must call `SandboxExecRecord::close` afterwards.
    fn host_command(
        &self,
        workspace: &Workspace,
        job: &Job,
        files: &StepFiles,
        mark: &str,
    ) -> Result<HostCommand> {
        if job.is_agent && !job.services.0.is_empty() {
            job.work_dir.record_services()?;
        }
        let script = job.argv.last().map(|script| script.to_string_lossy()).unwrap_or_default();
        let commands = serde_json::to_string(job.services).unwrap_or_default() + &script;
        let mentioned = self.mentioned_in(&commands);
        let omits_port =
            job.omits_port || PortNote::NeedsDefault.holds(workspace, job.work_dir.project_root());
        let uses_port = commands.contains("$PORT") || commands.contains("${PORT");
        let lease = ports::variables(job.work_dir, uses_port || !omits_port)?;
        let mut variables =
            Variables::from_iter(host::select_variables(mentioned.iter().map(String::as_str)));
        variables.extend(lease.iter().map(|(name, value)| (name.clone(), value.into())));
        variables.extend(environment::for_work_dir(
            job.work_dir,
            &self.pass_env,
            self.has_hosts_tools(),
        ));
        variables.extend(job.variables.iter().cloned());
        let Some((settings, backend)) = &self.backend else {
            let wrapper = services::write_script(job, files, true)?;
            if !wrapper.is_empty() {
                let (passed, services) =
                    ([&*self.pass_env, &mentioned].concat(), job.services.clone());
                StopRecord { mark: mark.into(), dir: job.dir.into(), passed, lease, services }
                    .save(files)?;
            }
            return Ok(HostCommand {
                dir: job.dir.into(),
                argv: wrapper.into_iter().map(Into::into).chain(job.argv.clone()).collect(),
                variables,
                ..HostCommand::default()
            });
        };
        let dirs = SandboxDirs::of(job.work_dir, files);
        let exec = SandboxExec { job, files, dirs: &dirs, mark };
        dirs.create(job.work_dir)?;
        let mut prepare = || {
            let login = job.login.as_ref().map(|it| it.copy_into_sandbox(&exec, &mut variables));
            let credentials = login.transpose()?.unwrap_or_default();
            backend.adjust_variables(&exec, &mut variables);
            let path_map = backend.path_map(&exec);
            let stdin = fs::read_to_string(files.stdin()).cannot("read", &files.stdin())?;
            fs::write(files.stdin(), path_map.to_guest(&stdin)).cannot("write", &files.stdin())?;
            launch::write_script(&exec, &variables, &path_map, self.has_hosts_tools())?;
            let launch =
                backend.wrap_command(&exec).map_err(|error| unavailable(settings, error))?;
            let record = SandboxExecRecord {
                mark: mark.into(),
                work_dir: job.work_dir.clone(),
                controls: launch.controls.clone(),
                credentials,
            };
            record.save(files).map(|()| HostCommand { path_map, ..launch })
        };
        // Without a saved record, nothing else would ever remove the copied login.
        prepare().inspect_err(|_| job.login.iter().for_each(|login| login.remove_copies(&exec)))
    }
}

/// Each sandbox configuration gets its own caches, because what a sandboxed command leaves in a build
/// folder must never be run outside that sandbox.
fn cache_name(project: &Project, settings: Option<&SandboxSettings>) -> String {
    let backend = settings.map(ToString::to_string).unwrap_or_default();
    let hash = xxh3_64(&[project.root.as_os_str().as_encoded_bytes(), backend.as_bytes()].concat());
    format!("{:08x}", hash >> 32)
}

/// Turns a backend's error into one that fails the task, since a command never falls back to the
/// host. An interruption is returned unchanged.
fn unavailable(settings: &SandboxSettings, error: Error) -> Error {
    if error.kind == ErrorKind::Interrupted {
        return error;
    }
    error.with_kind(ErrorKind::Failed).about(format!("the sandbox {settings} is unavailable"))
}
