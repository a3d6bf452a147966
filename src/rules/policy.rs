//! This module defines `Policy`, which holds what the engine's decisions depend on besides the log.

use jiff::tz::TimeZone;
use serde::{Deserialize, Serialize};

use super::agents::Agent;
use super::budgets;
use super::obstacle::Obstacle;
use crate::domain::config::Config;
use crate::domain::fleet::Worker;
use crate::domain::hours::Hours;
use crate::domain::id::TaskId;
use crate::domain::run::Protocol;
use crate::domain::task::Project;
use crate::projections::state::State;
use crate::projections::task::Task;

/// A `Policy` is the config together with the facts about this machine that the rules need.
#[derive(Clone, Debug)]
pub struct Policy {
    pub config: Config,
    /// The time zone in which days, weeks and months begin.
    pub zone: TimeZone,
    /// The hours in which tasks may start. Only an engine has any.
    pub hours: Option<Hours>,
    /// The agents that a subscription pays for.
    pub subscribed: Vec<Protocol>,
    /// A clause that says which disk is nearly full, if one is.
    pub low_disk: Option<String>,
    /// The engines that might take a task. An engine lists only itself.
    pub workers: Vec<Worker>,
    /// The tasks whose locks a runner on this machine still holds, in a fleet.
    pub locked_tasks: Vec<TaskId>,
    pub outages: Vec<Outage>,
}

/// An `Outage` is an external problem that prevents work on a project on this machine.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct Outage {
    /// The affected project, or `None` for the tasks that have no project.
    pub project: Option<Project>,
    /// The affected task, if only that one is known to be affected.
    pub task: Option<TaskId>,
    pub cause: OutageCause,
}

/// An `OutageCause` says what kind of problem an `Outage` is.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub enum OutageCause {
    /// The project's folder has been moved, deleted or unmounted.
    Missing,
    FullDisk,
    /// A problem, described by the text, whose end can be detected only by trying again.
    Other(String),
    /// Like `Other`, but for a sandbox's server. A person may have to start that server, so the
    /// `do` verb does not wait for it.
    Sandbox(String),
}

impl Outage {
    /// Returns an outage that affects every task of `project`.
    pub fn of_project(project: Option<&Project>, cause: OutageCause) -> Self {
        Self { project: project.cloned(), task: None, cause }
    }

    /// Returns true if the outage affects `task`.
    pub fn affects(&self, task: &Task) -> bool {
        match (&self.project, &task.spec.project) {
            _ if self.task.as_ref().is_some_and(|id| *id != task.id) => false,
            (Some(own), Some(theirs)) => own.shares_repository(theirs),
            (own, theirs) => own.is_none() && theirs.is_none(),
        }
    }

    pub fn obstacle(&self) -> Obstacle {
        let root = self.project.as_ref().map(|project| project.root.clone()).unwrap_or_default();
        match &self.cause {
            OutageCause::Missing => Obstacle::MissingProject(root),
            OutageCause::FullDisk => Obstacle::Awaited(format!(
                "free space on the full disk that holds {}",
                root.display()
            )),
            OutageCause::Sandbox(words) => Obstacle::Sandbox(words.clone()),
            OutageCause::Other(words) => Obstacle::Awaited(format!("another try, since {words}")),
        }
    }
}

impl Policy {
    /// Returns true if a subscription is expected to pay for the next call of `agent`.
    pub fn is_covered_by_subscription(&self, state: &State, agent: &Agent) -> bool {
        self.subscribed.contains(&agent.protocol) && budgets::is_covered(state, &agent.protocol)
    }

    pub fn new(config: Config, zone: TimeZone) -> Self {
        let (subscribed, low_disk, workers, locked_tasks, outages) = Default::default();
        Self { config, zone, hours: None, subscribed, low_disk, workers, locked_tasks, outages }
    }
}
