//! This module is the Proxmox backend, which gives each run a virtual machine.
//!
//! The work directory is copied to the machine before each command, and copied back afterwards.
//! `cluster` clones, boots and releases machines, `machine_lock` records who is using each, and
//! `ssh` runs commands and copies files.

mod cluster;
mod machine_lock;
mod ssh;

use std::fs;
use std::path::PathBuf;
use std::sync::{Mutex, OnceLock, PoisonError};

use serde_json::{Value, json};

use self::cluster::Cluster;
pub use self::machine_lock::{FOLDER, MachineLock, abandoned};
use self::ssh::Ssh;
use super::backend::{HostCommand, PathMap, SandboxBackend, SandboxExec};
use super::exec_record::GuestControls;
use super::launch::{self, quoted};
use super::{environment, program};
use crate::domain::config::Config;
use crate::domain::error::{Error, IoContext, OrLog, Result};
use crate::domain::limits;
use crate::domain::sandbox::{Guest, SandboxName};
use crate::formats::sandbox_keys;
use crate::git::worktree;
use crate::workspace::Workspace;

/// `Proxmox` is the backend that runs commands in a virtual machine. Dropping it releases the
/// machine.
pub struct Proxmox {
    cluster: Cluster,
    guest: Guest,
    /// The label of the recorder whose steps run in the machine.
    label: String,
    /// The lock on the machine. It is set before the clone starts, so that a machine that never
    /// boots is released too.
    lock: Mutex<Option<MachineLock>>,
    ssh: OnceLock<Ssh>,
}

impl Proxmox {
    /// Creates the backend. No machine is cloned until `start` is called.
    pub fn new(workspace: &Workspace, config: &Config, guest: &Guest, label: &str) -> Result<Self> {
        Ok(Self {
            cluster: Cluster::new(workspace, config)?,
            guest: sandbox_keys::resolve_guest(SandboxName::Proxmox, guest.clone(), config),
            label: label.into(),
            lock: Mutex::default(),
            ssh: OnceLock::new(),
        })
    }

    /// Returns the settings and the existing machines, for `plugin run proxmox`.
    pub fn describe(&self) -> Result<Value> {
        let (api, prefix) = (&self.cluster.api, self.cluster.prefix());
        let version = api.version()?;
        let own = api.vms()?.into_iter().filter(|vm| vm.name.starts_with(prefix));
        let machines: Vec<_> = own
            .map(|vm| {
                format!(
                    "{}  {}  {}",
                    vm.id,
                    vm.name,
                    if vm.is_running { "running" } else { "stopped" }
                )
            })
            .collect();
        Ok(json!({
            "host": api.url.0, "version": version, "node": api.node, "template": self.guest.template,
            "pool": self.cluster.keys.pool_name, "machines": machines,
        }))
    }

    fn ssh(&self) -> Result<&Ssh> {
        self.ssh.get().ok_or_else(|| Error::failed("its machine is not up"))
    }
}

impl SandboxBackend for Proxmox {
    fn start(&self, must_stop: &mut dyn FnMut() -> bool) -> Result<()> {
        let mut lock = self.lock.lock().unwrap_or_else(PoisonError::into_inner);
        if self.ssh.get().is_some() {
            return Ok(());
        }
        Ssh::require_programs()?;
        lock.take().map_or(Ok(()), |failed| self.cluster.release(failed))?;
        let machine = self.cluster.acquire(&self.guest, &self.label, &mut lock)?;
        let ssh = self.cluster.boot(machine, must_stop)?;
        self.ssh.get_or_init(|| ssh);
        Ok(())
    }

    /// Checks the API and the template only, since a clone takes minutes and a whole disk's space.
    fn probe(&self, _: Option<&str>) -> Result<String> {
        Ssh::require_programs()?;
        let version = self.cluster.api.version()?;
        let template = self.cluster.template(&self.guest)?;
        Ok(format!("Proxmox VE {version} has the template {template}; it is not started"))
    }

    fn path_map(&self, exec: &SandboxExec) -> PathMap {
        let folders = [&exec.job.work_dir.root, &exec.dirs.dir, &exec.files.shared()]
            .map(|path| path.to_string_lossy().into());
        PathMap {
            prefix: self.ssh().map(|ssh| format!("{}/nightsmith", ssh.home)).unwrap_or_default(),
            folders: folders.into(),
        }
    }

    fn wrap_command(&self, exec: &SandboxExec) -> Result<HostCommand> {
        let (ssh, path_map, SandboxExec { job, files, dirs, mark }) =
            (self.ssh()?, self.path_map(exec), exec);
        let (root, repo, is_checkout) =
            (&job.work_dir.root, dirs.repo(), job.work_dir.origin.is_some());
        let mut folders: Vec<PathBuf> = vec![root.clone(), files.shared()];
        folders.extend(job.login.as_ref().map(|_| dirs.agent()));
        folders.extend(is_checkout.then(|| repo.git_dir.clone()));
        // The host and the guest each have their own `.git` file.
        let excluded = |folder: &PathBuf| (is_checkout && folder == root).then_some("/.git");
        for folder in folders.iter().chain(is_checkout.then_some(&repo.history)) {
            program::run(
                &ssh.push(folder, &path_map.guest_path(folder), excluded(folder))?,
                limits::TRANSFER_TIMEOUT,
            )?;
        }
        let mut confirm: Vec<_> = folders
            .iter()
            .map(|it| ssh.pull(&path_map.guest_path(it), it, excluded(it)))
            .collect::<Result<_>>()?;
        if job.is_agent {
            let marker = machine_lock::unfetched_marker(&ssh.dir, mark);
            fs::write(&marker, path_map.guest_path(root)).cannot("write", &marker)?;
            confirm.push(program::argv("rm", &["-f", &marker.to_string_lossy()]));
        }

        let home = dirs.agent();
        for copy in job.login.iter().flat_map(|login| login.copies(&home)) {
            let copy = path_map.guest_path(&copy);
            confirm.push(ssh.script(&format!("rm -f {}", quoted(&copy)?))?);
        }

        let mark_entry = quoted(&format!("{}={mark}", launch::STEP_VARIABLE))?;
        let signal = |name: &str| {
            format!(
                "for it in $(grep -lsF {mark_entry} /proc/[0-9]*/environ | cut -d/ -f3); do kill -{name} $it 2>/dev/null; done;"
            )
        };
        let mut script = String::new();
        if is_checkout {
            let [link, file] = [
                path_map.to_guest(&worktree::git_file_content(&repo.git_dir)),
                path_map.guest_path(&root.join(".git")),
            ]
            .map(|it| quoted(&it));
            script = format!("rm -rf {0}; printf %s {1} > {0}; ", file?, link?);
        }
        // The wrapper kills any process that is left, which would hold the SSH connection open.
        let command = launch::wrapper_argv(path_map.guest_path(&files.shared()), &signal("KILL"));
        let script = format!("{script}exec {}", ssh::joined(&command)?);
        let controls = GuestControls {
            interrupt: ssh.script(&signal("INT"))?,
            end: vec![ssh.script(&signal("KILL"))?],
            confirm,
        };
        Ok(HostCommand {
            dir: "/".into(),
            argv: ssh.script(&script)?.into_iter().map(Into::into).collect(),
            variables: environment::allowed(&["SSH_AUTH_SOCK".into()]).into_iter().collect(),
            controls,
            guest: Some(format!("VM {}", ssh.vm)),
            ..HostCommand::default()
        })
    }
}

impl Drop for Proxmox {
    fn drop(&mut self) {
        if let Some(lock) = self.lock.get_mut().ok().and_then(Option::take) {
            // A machine that cannot be released here is listed as a leftover by the cleanup.
            self.cluster.release(lock).or_log("release a virtual machine");
        }
    }
}
