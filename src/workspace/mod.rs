//! A workspace: its store, its config and its folders.

pub mod config;
pub mod holder;
pub mod locate;
pub mod secrets;

use std::fs::File;
use std::io::Write;
use std::path::{Path, PathBuf};
use std::rc::Rc;
use std::time::SystemTime;

use crate::domain::caller::Caller;
use crate::domain::config::Config;
use crate::domain::error::{Attempt, ErrorKind, Result};
use crate::domain::id::TaskId;
use crate::os::disk::{Disk, RealDisk};
use crate::projections::state::State;
use crate::projections::task::Task;
use crate::rules::decision::{Decision, Occasion};
use crate::store::{Committed, LOG_FILE, Store};

/// For a workspace inside a repository: only what the user writes belongs in git.
const GITIGNORE: &str = "/*\n!/config/\n!/directives/\n!/skills/\n";

pub struct Workspace {
    pub dir: PathBuf,
    pub store: Store,
}

impl Workspace {
    /// `dir` is absolute, and need not exist.
    pub fn open(dir: PathBuf) -> Self {
        Self { store: Store::open(Rc::new(RealDisk), dir.clone()), dir }
    }

    pub fn has_log(&self) -> bool {
        self.dir.join(LOG_FILE).exists()
    }

    /// The one way to change anything.
    pub fn transact<T>(
        &mut self,
        caller: &Caller,
        decide: impl Fn(&mut Decision) -> Result<T>,
    ) -> Result<Committed<T>> {
        let occasion = || occasion(caller);
        if !self.has_log() {
            // A request that is refused leaves no workspace behind.
            let state = self.store.read(|state| Ok(state.clone()))?;
            decide(&mut Decision::new(state, &occasion()))?;
            self.create()?;
        }
        self.store.transact(&occasion, decide)
    }

    pub fn rebuild(&mut self, caller: &Caller) -> Result<u64> {
        if !self.has_log() {
            // Nothing to do for a new store, and an error for one that has lost its log.
            return self.store.read(|state| Ok(state.seq));
        }
        self.create()?;
        self.store.rebuild(&occasion(caller))
    }

    pub fn find(&mut self, name: &str) -> Result<Rc<Task>> {
        self.store.read(|state| state.find(name))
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

    pub fn inbox(&self) -> PathBuf {
        self.dir.join("tasks/inbox")
    }

    /// What belongs to processes that are running.
    pub fn runs(&self) -> PathBuf {
        self.dir.join("runs")
    }

    /// The folder for this store's worktrees and checkouts. It need not exist.
    pub fn worktrees(&mut self, config: &Config) -> Result<PathBuf> {
        let default = || Ok(locate::home_workspace()?.join("worktrees"));
        let dir: Result<_> = config.engine.worktree.dir.clone().map_or_else(default, Ok);
        Ok(dir?.join(self.store_id()?))
    }

    fn create(&self) -> Result<()> {
        create_dir(&self.inbox()).map_err(|error| error.of_kind(ErrorKind::Unavailable))?;
        if let Ok(mut file) = File::create_new(self.dir.join(".gitignore")) {
            // Without it, git merely shows more.
            let _ = file.write_all(GITIGNORE.as_bytes());
        }
        Ok(())
    }
}

/// Makes a folder, and its parents, for the user alone.
pub fn create_dir(dir: &Path) -> Result<()> {
    RealDisk.create_dir(dir).cannot("create", dir)
}

fn occasion(caller: &Caller) -> Occasion {
    Occasion { caller: caller.clone(), now: SystemTime::now().into(), seed: fastrand::u64(..) }
}
