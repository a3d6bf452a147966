//! This module defines a workspace, which is a store together with its config and its folders.
//!
//! `locate` finds the workspace, `config` loads its config, and `fleet` finds its server.
//! `claim_writer` and `recorder` log on behalf of a holder, and `renewal` renews a lease. `secrets`
//! masks secrets, and `diagnostics` writes Nightsmith's own log. `point` parses a point in the log.
//! `reserve` and `token` each manage one file in the workspace.

pub mod claim_writer;
pub mod config;
pub mod diagnostics;
pub mod fleet;
pub mod locate;
mod point;
pub mod recorder;
pub mod renewal;
pub mod reserve;
pub mod secrets;
pub mod token;

use std::cell::OnceCell;
use std::fs::File;
use std::io::Write;
use std::path::{Path, PathBuf};
use std::rc::Rc;

pub use self::point::LogPoint;
use crate::domain::caller::Caller;
use crate::domain::config::Config;
use crate::domain::error::{Error, ErrorKind, IoContext, OrLog, Result};
use crate::domain::id::TaskId;
use crate::domain::task::Project;
use crate::domain::time::Time;
use crate::os::clock;
use crate::os::disk::{Disk, RealDisk};
use crate::projections::state::State;
use crate::projections::task::Task;
use crate::rules::decision::{Decision, DecisionContext};
use crate::store::{Committed, LOG_FILE, Store, membership};

/// The workspace's `.gitignore`. If the workspace is inside a repository, only the files that the
/// user writes belong in git.
const GITIGNORE: &str = "/*\n!/config/\n!/directives/\n!/skills/\n";

/// A `Workspace` gives access to the log, the config and the files in one workspace folder.
pub struct Workspace {
    pub dir: PathBuf,
    pub store: Store,
    /// The state and the time that reads see after a call to `rewind`.
    past: Option<(State, Time)>,
    /// The config as `localized` first read it. It is cached because every lookup of a task needs
    /// it.
    first_config: OnceCell<Config>,
}

impl Workspace {
    /// Opens the workspace in `dir`, which is an absolute path and need not exist.
    pub fn open(dir: PathBuf) -> Self {
        let url = fleet::url(&dir).transpose();
        let mut workspace = Self {
            store: Store::open(Rc::new(RealDisk), dir.clone()),
            dir,
            past: None,
            first_config: OnceCell::new(),
        };
        if let Some(url) = url {
            workspace.use_server(url);
        }
        workspace
    }

    /// Switches the store to the server at `url`.
    pub fn use_server(&mut self, url: Result<String>) {
        if !self.has_log() && url.is_ok() {
            // If this fails, the first read reports the error.
            self.create().or_log("create the workspace");
        }
        self.store.attach_server(url);
    }

    /// Returns true if the log's file exists, after fetching any new events from a server.
    pub fn has_log(&self) -> bool {
        self.store.refresh().or_log("refresh the copy of the log");
        self.dir.join(LOG_FILE).exists()
    }

    /// Runs `decide` and appends its events to the log atomically. Every change of state goes
    /// through this function.
    pub fn transact<T>(
        &mut self,
        caller: &Caller,
        decide: impl Fn(&mut Decision) -> Result<T>,
    ) -> Result<Committed<T>> {
        let context = || context(caller);
        if self.store.server().is_none() && !self.has_log() {
            // Try the decision first, so that a refused request does not create a workspace.
            let state = self.store.read(|state| Ok(state.clone()))?;
            decide(&mut Decision::new(state, &context()))?;
            self.create()?;
        }
        self.store.transact(&context, decide)
    }

    /// Rebuilds the store's state from the log.
    pub fn rebuild(&mut self, caller: &Caller) -> Result<u64> {
        if !self.has_log() {
            // This does nothing for a new store, and fails for a store that has lost its log.
            return self.store.read(|state| Ok(state.seq));
        }
        self.create()?;
        self.store.rebuild(&context(caller))
    }

    /// Calls `question` with the state, in which expired leases count as ended. `question` may be
    /// called twice.
    pub fn read<T>(&mut self, question: impl Fn(&State) -> Result<T>) -> Result<T> {
        let Some((state, time)) = &self.past else {
            // While the server is unreachable, renewals are unknown, so leases are judged as of the
            // last contact.
            let known = self.store.outage().and_then(|_| membership::last_reached(&self.dir));
            return self
                .store
                .read(|state| question(&state.with_deadlines_applied(known.unwrap_or_else(now))));
        };
        let answer = question(&state.with_deadlines_applied(*time));
        let damaged = || {
            Error::new(ErrorKind::Damaged, "the snapshot is damaged")
                .hint("run `nightsmith rebuild`")
        };
        state.is_intact().then_some(answer).ok_or_else(damaged)?
    }

    /// Makes later reads see the store as it was at `point`. Does nothing if `point` is `None`.
    pub fn rewind(&mut self, point: Option<LogPoint>) -> Result<()> {
        let (seq, time) = match point {
            None => return Ok(()),
            Some(LogPoint::Time(time)) => (self.store.seq_at(time)?, time),
            Some(LogPoint::Seq(seq)) => (seq, self.store.hash_and_time(seq)?.1),
        };
        let state = self.store.state_at(seq)?;
        if state.seq < seq {
            return Err(Error::invalid(format!(
                "there is no event {seq}: the log ends at {}",
                state.seq
            )));
        }
        self.past = Some((state, time));
        Ok(())
    }

    /// Returns the time that reads see, which is in the past after a call to `rewind`.
    pub fn now(&self) -> Time {
        self.past.as_ref().map_or_else(now, |(_, time)| *time)
    }

    pub fn is_rewound(&self) -> bool {
        self.past.is_some()
    }

    /// Returns the task that `name` refers to, with its project's path on this machine.
    pub fn find(&mut self, name: &str) -> Result<Rc<Task>> {
        self.read(|state| state.find(name)).map(|task| self.localized(task))
    }

    /// Returns the task with its project's path on this machine. `find` and `task` already do this.
    pub fn localized(&self, mut task: Rc<Task>) -> Rc<Task> {
        // A task that a fleet has worked on keeps using the remote, even after `store pull`.
        let is_fleets = |project: &&Project| {
            self.store.server().is_some()
                || project.machine.is_some()
                || task.work.machine().is_some()
        };
        let project =
            task.spec.project.as_ref().filter(|_| task.spec.base.is_some()).filter(is_fleets);
        let read_config = || self.config().ok_or_log("read the config").unwrap_or_default();
        let config = || self.first_config.get_or_init(read_config);
        if let Some(local) =
            project.and_then(|project| fleet::local_project(&self.dir, project, config()))
        {
            Rc::make_mut(&mut task).spec.project = Some(local);
        }
        task
    }

    pub fn task(&mut self, id: &TaskId) -> Result<Rc<Task>> {
        self.find(id.as_str())
    }

    pub fn store_id(&mut self) -> Result<String> {
        self.store.read(|state: &State| Ok(state.totals.store.clone()))
    }

    pub fn config(&self) -> Result<Config> {
        config::load(&self.dir)
    }

    /// Returns the config, or the default one if it is broken. Use this only where the config
    /// affects neither secrets nor permissions.
    pub fn config_or_default(&self) -> Config {
        self.config().ok_or_log("load the config").unwrap_or_default()
    }

    pub fn inbox(&self) -> PathBuf {
        self.dir.join("tasks/inbox")
    }

    /// Returns the folder for the files of running processes.
    pub fn runs_dir(&self) -> PathBuf {
        self.dir.join("runs")
    }

    /// Returns the folder for this store's worktrees and checkouts, which need not exist.
    pub fn worktrees_dir(&mut self, config: &Config) -> Result<PathBuf> {
        Ok(worktrees_root(config)?.join(self.store_id()?))
    }

    /// Returns the folder in which earlier releases made this store's worktrees by default.
    pub fn earlier_worktrees_dir(&mut self) -> Result<PathBuf> {
        Ok(locate::home_workspace()?.join("worktrees").join(self.store_id()?))
    }

    /// Creates the workspace's folders, its `.gitignore` and its reserved disk space, if they are
    /// missing.
    pub fn create(&self) -> Result<()> {
        create_dir(&self.inbox()).map_err(Error::into_store_error)?;
        // Messages tell the user to add lines to a file in this folder.
        create_dir(&self.dir.join("config")).map_err(Error::into_store_error)?;
        if let Ok(mut file) = File::create_new(self.dir.join(".gitignore")) {
            // Without the file, `git status` only shows more.
            file.write_all(GITIGNORE.as_bytes()).or_log("write the workspace's .gitignore");
        }
        reserve::allocate(&self.dir);
        Ok(())
    }
}

/// Returns the folder that holds the worktrees of every store. The default is not a hidden folder,
/// since some web frameworks refuse to serve files from under one.
pub fn worktrees_root(config: &Config) -> Result<PathBuf> {
    let default = || Ok(locate::home()?.join("nightsmith-worktrees"));
    config.engine.worktree.dir.clone().map_or_else(default, Ok)
}

/// Creates a folder and its parents, which only the user can access.
pub fn create_dir(dir: &Path) -> Result<()> {
    RealDisk.create_dir(dir).cannot("create", dir)
}

pub fn now() -> Time {
    Time(clock::now())
}

/// Returns the context for a decision that `caller` makes now.
pub fn context(caller: &Caller) -> DecisionContext {
    DecisionContext { caller: caller.clone(), now: now(), seed: fastrand::u64(..), machine: None }
}
