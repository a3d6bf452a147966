//! This module tracks which dispatchers are alive. Each holds the lock on a file in
//! `runs/dispatchers/`, and in a fleet each engine also renews a row on the server.

use std::collections::BTreeSet;
use std::fs::{self, File};
use std::path::{Path, PathBuf};
use std::process;
use std::sync::mpsc::{self, Receiver, RecvTimeoutError, Sender};
use std::thread::{self, JoinHandle};
use std::time::Duration;

use crate::agent;
use crate::domain::config::Config;
use crate::domain::error::{Error, IoContext, OrLog, Result};
use crate::domain::fleet::Worker;
use crate::domain::list_items;
use crate::os::files;
use crate::rules::agents::Agent;
use crate::rules::placement;
use crate::store::membership;
use crate::workspace::{self, Workspace};

/// The folder under `runs/` that holds the dispatchers' lock files.
pub const FOLDER: &str = "dispatchers";
/// The file extension for an engine, which runs any task.
const ENGINE: &str = "engine";
/// The file extension for a dispatcher that runs only its own tasks, such as `nightsmith do`.
const GUEST: &str = "guest";

/// A `DispatcherLock` shows other processes that a dispatcher is alive, until it is dropped.
pub struct DispatcherLock {
    path: PathBuf,
    _lock: File,
    /// The thread that renews the engine's row on the server, and the channel whose closing stops
    /// it.
    heartbeat: Option<(Sender<()>, JoinHandle<()>)>,
}

impl DispatcherLock {
    /// Registers this process as a dispatcher. `engine` has the slots, mode and labels from an
    /// engine's flags, and is `None` for a dispatcher that runs only its own tasks.
    pub fn acquire(workspace: &Workspace, engine: Option<Worker>) -> Result<Self> {
        let dir = workspace.runs_dir().join(FOLDER);
        workspace::create_dir(&dir)?;
        // While the folder is locked, an unlocked file belongs to a dead dispatcher and not to one
        // that is just starting.
        let _dir_lock = files::lock(&dir).cannot("lock", &dir)?;
        for dead in entries(workspace).filter(|path| !files::is_locked(path)) {
            files::discard(&dead);
        }
        // The name has a random part, because a server process may run several dispatchers at once.
        let kind = if engine.is_some() { ENGINE } else { GUEST };
        let path = dir.join(format!("{}.{}.{kind}", process::id(), fastrand::u64(..)));
        let lock = File::create(&path).and_then(|_| files::lock(&path)).cannot("create", &path)?;
        let Some(Worker { slots, labels, mode, .. }) = engine else {
            return Ok(Self { path, _lock: lock, heartbeat: None });
        };
        let describe = move |workspace: &Workspace, config: &Config| {
            let worker = this_worker(workspace, config);
            Worker {
                slots,
                mode,
                labels: list_items::labels(worker.labels.iter().chain(&labels)),
                ..worker
            }
        };
        let worker = describe(workspace, &workspace.config()?);
        fs::write(&path, serde_json::to_vec(&worker).unwrap_or_default()).cannot("write", &path)?;
        let heartbeat = workspace.store.server().map(|_| {
            let ((alive, dropped), dir) = (mpsc::channel(), workspace.dir.clone());
            (
                alive,
                thread::spawn(move || send_heartbeats(&Workspace::open(dir), &dropped, describe)),
            )
        });
        Ok(Self { path, _lock: lock, heartbeat })
    }
}

/// Renews the engine's row on the server until `dropped` closes. A missed heartbeat only removes
/// the engine from the list of workers.
fn send_heartbeats(
    workspace: &Workspace,
    dropped: &Receiver<()>,
    describe: impl Fn(&Workspace, &Config) -> Worker,
) {
    loop {
        let config = workspace.config().ok_or_log("read the config").unwrap_or_default();
        let (worker, lease_ms) = (describe(workspace, &config), placement::lease_ms(&config));
        let register = |ms| {
            if let Some(server) = workspace.store.server() {
                server
                    .register_worker(&worker, ms)
                    .or_log("update this engine's row on the server");
            }
        };
        register(lease_ms);
        if dropped.recv_timeout(Duration::from_millis(lease_ms / 3))
            != Err(RecvTimeoutError::Timeout)
        {
            return register(0);
        }
    }
}

impl Drop for DispatcherLock {
    fn drop(&mut self) {
        files::discard(&self.path);
        if let Some((alive, thread)) = self.heartbeat.take() {
            drop(alive);
            _ = thread.join();
        }
    }
}

/// Returns true if the process `pid` is a live dispatcher of this workspace.
pub fn is_alive(workspace: &Workspace, pid: u32) -> bool {
    entries(workspace).any(|path| pid_of(&path) == Some(pid) && files::is_locked(&path))
}

/// Returns the process IDs of the engines that run on this machine.
pub fn engine_pids(workspace: &Workspace) -> Vec<u32> {
    engine_files(workspace).filter_map(|path| pid_of(&path)).collect()
}

/// Returns every engine of the fleet. If the server lists none or cannot be reached, or there is no
/// fleet, returns this machine's engines.
pub fn workers(workspace: &Workspace) -> Vec<Worker> {
    let server = workspace.store.server().filter(|_| workspace.store.outage().is_none());
    server
        .and_then(|server| server.workers().ok_or_log("list the fleet's engines"))
        .filter(|all| !all.is_empty())
        .unwrap_or_else(|| local_workers(workspace).collect())
}

/// Returns the number of tasks that this machine's engines run at once, or `None` if it has none.
pub fn local_slots(workspace: &Workspace) -> Option<usize> {
    local_workers(workspace).map(|worker| worker.slots).reduce(usize::saturating_add)
}

fn local_workers(workspace: &Workspace) -> impl Iterator<Item = Worker> {
    engine_files(workspace).filter_map(|path| serde_json::from_slice(&fs::read(path).ok()?).ok())
}

fn engine_files(workspace: &Workspace) -> impl Iterator<Item = PathBuf> {
    entries(workspace)
        .filter(|path| path.extension() == Some(ENGINE.as_ref()) && files::is_locked(path))
}

fn pid_of(path: &Path) -> Option<u32> {
    path.file_prefix()?.to_str()?.parse().ok()
}

fn entries(workspace: &Workspace) -> impl Iterator<Item = PathBuf> {
    files::entries(&workspace.runs_dir().join(FOLDER)).into_iter()
}

/// Fails if an engine or a runner is running in this workspace.
pub fn refuse_busy(workspace: &Workspace) -> Result<()> {
    if engine_pids(workspace).is_empty() && workspace.store.locked_sentinels().is_empty() {
        return Ok(());
    }
    Err(Error::refused("an engine or a runner is at work in this workspace").hint("stop it first"))
}

/// Describes this process as a worker, from the config alone and without an engine's flags.
pub fn this_worker(workspace: &Workspace, config: &Config) -> Worker {
    let labels = list_items::labels(config.engine.labels.iter().flat_map(|list| &list.0));
    let worker = Worker { pid: process::id(), slots: 1, labels, ..Worker::default() };
    workspace.store.refresh().or_log("refresh the copy of the log");
    let Some(machine) = workspace.store.machine().cloned() else { return worker };
    let has = |name: &&str| {
        Agent::named(name, config).is_ok_and(|it| {
            it.command.is_some() || agent::find_program(agent::adapter(&it.protocol)).is_ok()
        })
    };
    let agents: BTreeSet<_> = config.agent_names().chain(agent::names()).filter(has).collect();
    Worker {
        machine: Some(machine),
        projects: config
            .projects
            .iter()
            .filter(|(_, it)| it.remote.is_some())
            .map(|(name, _)| name.clone())
            .collect(),
        agents: agents.into_iter().map(Into::into).collect(),
        is_founder: membership::is_founder(&workspace.dir),
        ..worker
    }
}
