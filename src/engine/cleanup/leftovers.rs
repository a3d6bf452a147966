//! This module finds and removes the claims, worktrees, files and virtual machines that no runner
//! uses any more.

use std::collections::HashSet;
use std::path::PathBuf;
use std::rc::Rc;

use schemars::JsonSchema;
use serde::Serialize;

use super::caches::IdleCache;
use crate::domain::caller::Caller;
use crate::domain::config::Config;
use crate::domain::error::Result;
use crate::domain::event::Event;
use crate::domain::id::TaskId;
use crate::engine::branch::worktrees;
use crate::engine::claim::stranded_work;
use crate::engine::machine::{dispatchers, outages, recovery};
use crate::gate::lock;
use crate::os::files;
use crate::projections::task::Task;
use crate::sandbox::ports;
use crate::sandbox::{self, proxmox, step};
use crate::workspace::Workspace;

/// A `Leftover` is something that a task or a runner has left behind and no longer uses.
#[derive(Debug, Serialize, JsonSchema)]
pub struct Leftover {
    pub kind: LeftoverKind,
    pub task: Option<TaskId>,
    pub path: PathBuf,
    /// Why it cannot be removed, or null if it can.
    pub kept: Option<String>,
}

/// A `LeftoverKind` says what kind of thing was left behind.
#[derive(Clone, Copy, Debug, PartialEq, Serialize, JsonSchema, strum::Display)]
#[serde(rename_all = "snake_case")]
#[strum(serialize_all = "snake_case")]
pub enum LeftoverKind {
    /// A dead runner's claim, and any processes that it left.
    Claim,
    Worktree,
    /// A checkout that the gate used, a spare worktree, or a project's saved dependencies.
    Checkout,
    /// The files of a step whose result is in the log.
    Files,
    /// The files of a task's worktree that git ignores.
    Ignored,
    /// A virtual machine that was not released.
    Machine,
    /// The branch of a merged task. The path is the branch's name.
    Branch,
}

impl Leftover {
    pub fn new(kind: LeftoverKind, task: Option<&Task>, path: PathBuf) -> Self {
        Self { kind, task: task.map(|task| task.id.clone()), path, kept: None }
    }
}

/// Finds the leftovers. If `remove` is set, also removes those that need not be kept.
pub fn sweep(workspace: &mut Workspace, caller: &Caller, remove: bool) -> Result<Vec<Leftover>> {
    let config = workspace.config()?;
    let mut sweep = LeftoverScan { workspace, caller, remove, found: Vec::new() };
    if sweep.workspace.has_log() {
        sweep.claims()?;
        if remove {
            stranded_work::recover_all(sweep.workspace, caller)?;
        }
        sweep.worktrees()?;
        sweep.checkouts(&config)?;
        sweep.files()?;
        sweep.machines(&config);
    }
    Ok(sweep.found)
}

struct LeftoverScan<'a> {
    workspace: &'a mut Workspace,
    caller: &'a Caller,
    remove: bool,
    found: Vec<Leftover>,
}

impl LeftoverScan<'_> {
    fn tasks(&mut self, is_wanted: fn(&Task) -> bool) -> Result<Vec<Rc<Task>>> {
        self.workspace.read(|state| Ok(state.tasks().filter(|task| is_wanted(task)).collect()))
    }

    fn claims(&mut self) -> Result<()> {
        for task in recovery::claimed_tasks(self.workspace)? {
            if recovery::is_runner_dead(self.workspace, &task)? {
                let sentinel = self.workspace.store.sentinel_path(&task.id);
                self.found.push(Leftover::new(LeftoverKind::Claim, Some(&task), sentinel));
                if self.remove {
                    recovery::release_dead_claim(self.workspace, self.caller, &task)?;
                }
            }
        }
        Ok(())
    }

    fn worktrees(&mut self) -> Result<()> {
        let mut tasks = self.tasks(|task| !task.work.worktrees.is_empty())?;
        for task in &mut tasks {
            // A preview does not release dead claims, so treat them as released here.
            if !self.remove && self.found.iter().any(|it| it.task.as_ref() == Some(&task.id)) {
                Rc::make_mut(task).claim = None;
            }
        }
        for task in tasks.into_iter().filter(|task| task.claim.is_none()) {
            let task = self.workspace.localized(task);
            let project = task
                .spec
                .project
                .as_ref()
                .filter(|_| recovery::is_on_this_machine(self.workspace, &task));
            let Some(project) = project else { continue };
            for worktree in &task.work.worktrees {
                let mut kept =
                    worktrees::reason_to_keep(&task, project, worktree).map(String::from);
                if self.remove && kept.is_none() {
                    let event = worktrees::clean_up(&task, project, worktree);
                    if let Event::WorktreeKept { reason, .. } = &event {
                        kept = reason.inline().map(Into::into);
                    }
                    self.workspace
                        .transact(self.caller, |it| Ok(it.emit(&task.id, event.clone())))?;
                }
                let found =
                    Leftover::new(LeftoverKind::Worktree, Some(&task), worktree.path.clone());
                self.found.push(Leftover { kept, ..found });
            }
        }
        Ok(())
    }

    fn checkouts(&mut self, config: &Config) -> Result<()> {
        let pools =
            [self.workspace.worktrees_dir(config)?, self.workspace.earlier_worktrees_dir()?];
        let mut idle = Vec::new();
        for pool in pools.iter().filter_map(|pool| pool.canonicalize().ok()) {
            idle.extend(IdleCache::all(&self.workspace.runs_dir(), &pool)?);
        }
        for cache in idle {
            let path = match &cache {
                IdleCache::Checkout(checkout) => &checkout.work_dir.root,
                IdleCache::Folder { dir, .. } => dir,
            };
            self.found.push(Leftover::new(LeftoverKind::Checkout, None, path.clone()));
            if self.remove {
                cache.remove()?;
            }
        }
        Ok(())
    }

    fn machines(&mut self, config: &Config) {
        for held in proxmox::abandoned(self.workspace) {
            let (found, reason) = (
                Leftover::new(LeftoverKind::Machine, None, held.dir.clone()),
                held.reason_to_keep(),
            );
            let kept = if self.remove {
                held.release(self.workspace, config).err().map(|it| it.to_string())
            } else {
                reason
            };
            self.found.push(Leftover { kept, ..found });
        }
    }

    fn files(&mut self) -> Result<()> {
        // The files are listed before the log is read, so the log knows of every listed file that
        // is in use.
        let paths = files::entries(&self.workspace.runs_dir());
        let tasks =
            self.tasks(|task| task.claim.is_some() || task.work.all_steps().next().is_some())?;
        let tokens = tasks.iter().filter_map(|task| task.token()).map(|token| token.to_string());
        let steps = tasks.iter().flat_map(|task| task.work.all_steps()).map(|step| step.id.clone());
        let in_use: HashSet<_> = tokens
            .chain(steps)
            .chain(
                [
                    dispatchers::FOLDER,
                    proxmox::FOLDER,
                    outages::FOLDER,
                    lock::FOLDER,
                    ports::FOLDER,
                ]
                .map(Into::into),
            )
            .collect();
        for path in paths {
            let name = path.file_name().unwrap_or_default().to_string_lossy();
            let label = name.split('-').next().unwrap_or_default();
            if !in_use.contains(&*name)
                && !in_use.contains(label)
                && !files::is_locked(&path.with_file_name(label))
            {
                if self.remove {
                    let mark = step::mark(&self.workspace.store_id()?, &name);
                    sandbox::stop_all(&self.workspace.runs_dir(), &mark, &[])?;
                    files::discard(&path);
                }
                self.found.push(Leftover::new(LeftoverKind::Files, None, path));
            }
        }
        Ok(())
    }
}
