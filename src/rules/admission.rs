//! This module decides whether a task may be claimed and, if not, which obstacle prevents it.

use std::cell::OnceCell;
use std::rc::Rc;

use strum::VariantArray;

use super::agents::{self, Agent};
use super::attempts;
use super::attempts::Progress;
use super::budgets::{self, BudgetUsage};
use super::nights;
use super::obstacle::{Obstacle, WriteSetConflict};
use super::policy::Policy;
use super::{autopilot, edges, merges, placement};
use crate::domain::glob;
use crate::domain::task::{Kind, Priority, Status};
use crate::domain::time::Time;
use crate::projections::state::State;
use crate::projections::task::Task;

/// A `Claimant` is whoever would hold the claim. The engine is subject to more checks than others.
#[derive(Clone, Copy)]
pub enum Claimant<'a> {
    /// The engine, with its policy and the current time.
    Engine(&'a Policy, Time),
    /// A person or an agent that uses the `claim` verb.
    Other,
}

/// An `Admission` checks any number of tasks against one state, and caches the lookups that the
/// checks share.
pub struct Admission<'a> {
    state: &'a State,
    claimant: Claimant<'a>,
    budget_usage: OnceCell<Vec<BudgetUsage>>,
    running: OnceCell<Vec<Rc<Task>>>,
    held_writers: OnceCell<Vec<Rc<Task>>>,
    /// For each priority, the queued tasks whose write sets overlap that of a claimed task.
    waiting: [OnceCell<Vec<Rc<Task>>>; Priority::VARIANTS.len()],
}

impl<'a> Admission<'a> {
    pub fn new(state: &'a State, claimant: Claimant<'a>) -> Self {
        let (budget_usage, running, held_writers, waiting) = Default::default();
        Self { state, claimant, budget_usage, running, held_writers, waiting }
    }

    /// Returns the first obstacle that keeps the claimant from claiming `task`, as an error.
    pub fn admit(&self, task: &Task) -> Result<(), Obstacle> {
        if self.is_engine() && task.claim.is_none() && task.queued_merge().is_some() {
            return merges::obstacle(self.state, task, self.running())
                .or_else(|| self.placement_obstacle(task))
                .map_or(Ok(()), Err);
        }
        self.check_own_state(task)?;
        // A task that is to be canceled gets a runner only to save its work, so these obstacles do
        // not apply to it.
        let other_obstacle = || {
            (self.plan_obstacle(task).or_else(|| self.folder_conflict(task)))
                .or_else(|| self.write_set_conflict(task))
                .or_else(|| self.write_set_reservation(task))
                .or_else(|| self.check_resources(task).err())
        };
        self.placement_obstacle(task)
            .or_else(|| task.stop.is_none().then(other_obstacle).flatten())
            .map_or(Ok(()), Err)
    }

    fn placement_obstacle(&self, task: &Task) -> Option<Obstacle> {
        let Claimant::Engine(policy, now) = self.claimant else { return None };
        placement::obstacle(self.state, task, policy, now)
    }

    /// Checks that there is an agent to call, a budget to pay for the call, and enough disk space.
    fn check_resources(&self, task: &Task) -> Result<(), Obstacle> {
        let Claimant::Engine(policy, now) = self.claimant else { return Ok(()) };
        let (options, config) = (&task.spec.options, &policy.config);
        if let Some(disk) = policy.low_disk.clone().filter(|_| !task.work.needs_recovery()) {
            return Err(Obstacle::LowDisk(disk));
        }
        if let Some(time) =
            nights::obstacle(task, policy, now).filter(|_| !task.work.needs_recovery())
        {
            return Err(time);
        }
        if !task.pending_attempts().is_empty() {
            let progress = attempts::progress(self.state, self, task);
            return if let Progress::Blocked(obstacle) = progress { Err(obstacle) } else { Ok(()) };
        }
        // An unknown agent is no obstacle here, because the task's runner reports that error.
        let needs_agent = task.work.needs_agent() && !task.is_merging();
        let Some(own) = Agent::of(options, config).ok().filter(|_| needs_agent) else {
            return Ok(());
        };
        budgets::own_remaining(task, config)?;
        // A new task's first run only makes its attempts, each of which is admitted with its own agent.
        if task.work.base.is_none() && options.attempts.as_ref().is_some_and(|it| it.len() > 1) {
            return Ok(());
        }
        attempts::budget_share(self.state, task, config)?;
        let reviewer = task.work.next_reviewer().map(|settings| Agent::in_use(&settings));
        let agent = match reviewer.clone() {
            Some(reviewer) => reviewer.hold(self.state, config, now).map_or(Ok(reviewer), Err),
            None => agents::available_agent(self.state, options, own, config, now),
        };
        let agent = agent.map_err(|hold| Obstacle::limited(hold, &policy.zone))?;
        let budget_usage =
            self.budget_usage.get_or_init(|| budgets::period_usage(self.state, policy, now));
        // The task's last run may have shown that its project's settings make the agent's calls
        // billed, despite the subscription.
        let is_in_run = reviewer.is_some() || task.work.protocol() == Some(agent.protocol.clone());
        let was_billed = is_in_run && !task.work.has_subscription_for(&agent.protocol);
        budgets::allowance(
            task,
            budget_usage,
            policy,
            policy.is_covered_by_subscription(self.state, &agent) && !was_billed,
        )
        .map(drop)
    }

    /// Returns the obstacle that comes from the task's place in a plan or under a parent.
    fn plan_obstacle(&self, task: &Task) -> Option<Obstacle> {
        autopilot::obstacle(self.state, task)
            .or_else(|| self.blocked_parent(task))
            .or((task.is_built_from_parts() && !self.is_engine()).then_some(Obstacle::EngineOnly))
    }

    /// Returns an obstacle if one of the task's ancestors is paused, or has dependencies that are
    /// not done.
    fn blocked_parent(&self, task: &Task) -> Option<Obstacle> {
        let holds_parts = |it: &Rc<Task>| it.paused && !it.has_ended() && task.spec.level.is_none();
        if let Some(paused) = edges::ancestors(self.state, task).find(holds_parts) {
            return Some(Obstacle::Ancestor(paused.id.clone(), Box::new(Obstacle::Paused)));
        }
        let mut open = edges::inherited(self.state, task);
        open.retain(|(_, other)| other.status != Status::Done);
        let ancestor = open.first()?.0.clone();
        let blockers =
            open.iter().filter(|it| it.0 == ancestor).map(|(_, it)| (it.id.clone(), it.status));
        Some(Obstacle::Ancestor(
            ancestor.clone(),
            Box::new(Obstacle::Dependencies(blockers.collect())),
        ))
    }

    fn running(&self) -> &[Rc<Task>] {
        self.running.get_or_init(|| self.state.running().collect())
    }

    fn is_engine(&self) -> bool {
        matches!(self.claimant, Claimant::Engine(..))
    }

    /// Checks the task's own status, flags and dependencies.
    fn check_own_state(&self, task: &Task) -> Result<(), Obstacle> {
        let is_engine = self.is_engine();
        Err(match &task.claim {
            Some(claim) => Obstacle::Held { holder: claim.holder.clone(), until: claim.expires_at },
            None if task.deleted => Obstacle::Deleted,
            None if task.is_asking() => Obstacle::Question,
            None if task.status != Status::Todo => Obstacle::Status(task.status),
            None if is_engine && task.stop.is_some() => return Ok(()),
            None if task.archived => Obstacle::Archived,
            None if task.paused => Obstacle::Paused,
            None if task.interview.as_ref().is_some_and(|it| !is_engine || !it.needs_planner())
                && !(is_engine && task.work.needs_recovery()) =>
            {
                Obstacle::Interview
            }
            None if task.spec.is_outline() => Obstacle::Outline,
            None if task.spec.kind.is_none() && task.interview.is_none() => {
                if task.spec.level.is_some() { Obstacle::Inactive } else { Obstacle::Untriaged }
            }
            None if !task.blocked_by.is_empty() => Obstacle::dependencies(self.state, task),
            None if is_engine && task.spec.kind == Some(Kind::Hitl) && task.interview.is_none() => {
                Obstacle::NeedsPerson
            }
            None if !is_engine && (task.stop.is_some() || task.work.needs_recovery()) => {
                Obstacle::NeedsRecovery
            }
            None => return Ok(()),
        })
    }

    /// Returns an obstacle if the task runs in place, and a running task works in the same folder
    /// or in one above or below it.
    fn folder_conflict(&self, task: &Task) -> Option<Obstacle> {
        let folder = task.spec.in_place_folder().filter(|_| self.is_engine())?;
        let shares = |other: &&Rc<Task>| {
            let other = other.spec.in_place_folder();
            other.is_some_and(|other| other.starts_with(&folder) || folder.starts_with(other))
        };
        self.running().iter().find(shares).map(|other| Obstacle::FolderInUse(other.id.clone()))
    }

    /// Returns an obstacle if another claimed task may change the same files as `task`.
    pub fn write_set_conflict(&self, task: &Task) -> Option<Obstacle> {
        task.touches.first()?;
        self.held_writers().iter().find_map(|other| overlap(task, other)).map(Obstacle::WriteSet)
    }

    /// Returns an obstacle if a more urgent task is waiting for the same files. Without this rule,
    /// a stream of small tasks could starve the urgent one.
    fn write_set_reservation(&self, task: &Task) -> Option<Obstacle> {
        task.touches.first().and(self.held_writers().first())?;
        let waiting = |priority: &Priority| {
            self.waiting[*priority as usize].get_or_init(|| {
                let queued = self.state.queued_writers(*priority);
                queued.filter(|other| self.write_set_conflict(other).is_some()).collect()
            })
        };
        let mut ahead = Priority::VARIANTS[..task.spec.priority as usize].iter().flat_map(waiting);
        ahead.find_map(|other| overlap(task, other)).map(Obstacle::WriteSetReserved)
    }

    fn held_writers(&self) -> &[Rc<Task>] {
        self.held_writers.get_or_init(|| self.state.claimed_writers().collect())
    }
}

/// Returns the first pair of globs by which the two tasks' write sets overlap.
fn overlap(task: &Task, other: &Task) -> Option<WriteSetConflict> {
    // A task with no project might be worked on in any repository.
    let is_elsewhere = task.spec.root().and(other.spec.root()).is_some()
        && !task.spec.shares_repository(&other.spec);
    if task.id == other.id || is_elsewhere {
        return None;
    }
    let theirs = globs_from_root(other);
    globs_from_root(task).into_iter().find_map(|ours| {
        let theirs = theirs.iter().find(|theirs| glob::can_overlap(&ours, theirs))?.clone();
        Some(WriteSetConflict { task: other.id.clone(), theirs, ours })
    })
}

/// Returns the task's write set relative to the repository's root, so that it can be compared with
/// those of other projects in the same repository.
fn globs_from_root(task: &Task) -> Vec<String> {
    let subfolder = task.spec.project.as_ref().and_then(|project| project.subfolder.as_ref());
    let start = subfolder.map(|folder| format!("{}/", folder.display())).unwrap_or_default();
    task.touches.iter().map(|glob| format!("{start}{glob}")).collect()
}
