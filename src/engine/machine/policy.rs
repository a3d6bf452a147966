//! This module builds the `Policy` that the rules decide by, from the config and the state of this
//! machine.

use std::path::Path;

use super::{dispatchers, outages};
use crate::agent;
use crate::domain::config::Config;
use crate::domain::error::{OrLog, Result};
use crate::domain::fleet::Worker;
use crate::domain::run::Protocol;
use crate::domain::task::Kind;
use crate::os::clock::ZONE;
use crate::os::volume::Volume;
use crate::rules::admission::{Admission, Claimant};
use crate::rules::agents::HoldCause;
use crate::rules::budgets;
use crate::rules::obstacle::Obstacle;
use crate::rules::policy::{Outage, Policy};
use crate::workspace::{self, Workspace};

pub const MIN_FREE_DISK_MB: u32 = 500;

/// Returns the policy for this process as a worker, at this moment.
pub fn current(workspace: &Workspace, config: Config) -> Policy {
    let has_budget = budgets::period_limits(&config).next().is_some();
    let is_subscribed = |protocol: &Protocol| {
        let account = || agent::adapter(protocol).account(&config, None);
        has_budget && account().is_some_and(|account| account.is_subscription)
    };
    let subscribed =
        agent::names().map(|name| Protocol(name.into())).filter(is_subscribed).collect();
    let worktrees = workspace::worktrees_root(&config).ok_or_log("find the folder for worktrees");
    let mut folders = [&*workspace.dir].into_iter().chain(worktrees.as_deref());
    let low_disk = folders.find_map(|folder| low_disk(folder, &config));
    let locked_tasks =
        workspace.store.server().map(|_| workspace.store.locked_sentinels()).unwrap_or_default();
    let workers = vec![dispatchers::this_worker(workspace, &config)];
    Policy {
        subscribed,
        low_disk,
        workers,
        locked_tasks,
        outages: outages::current(workspace),
        ..Policy::new(config, ZONE.clone())
    }
}

/// Returns the policy for a verb that only reports, which must work even if the config is invalid.
/// Also returns the reason, if any, that an engine would start no task at all.
pub fn for_reporting(workspace: &Workspace) -> (Policy, Option<String>) {
    let config = workspace.config();
    let fault = config.as_ref().err().map(ToString::to_string);
    // If no engine is running, assume a default one, so that the labels a task needs are still
    // named.
    let workers = Some(dispatchers::workers(workspace))
        .filter(|all| !all.is_empty())
        .unwrap_or(vec![Worker::default()]);
    let config = config.unwrap_or_default();
    let policy =
        Policy { workers, hours: config.engine.hours.clone(), ..current(workspace, config) };
    let halt = fault.or(policy.low_disk.clone());
    (policy, halt)
}

/// Returns a sentence for each outage that blocks queued tasks. It names the first such task and
/// what that task waits for.
pub fn describe_outages(workspace: &mut Workspace, policy: &Policy) -> Result<Vec<String>> {
    if policy.outages.is_empty() {
        return Ok(Vec::new());
    }
    let queued: Vec<_> = workspace.read(|state| {
        Ok(state.queue(None, Some(Kind::Afk)).chain(state.merge_queue()).collect())
    })?;
    let sentence = |outage: &Outage| {
        let first = queued.iter().find(|task| outage.affects(task))?;
        let obstacle = outage.obstacle();
        let remedy = obstacle.remedy(&first.id).map(|remedy| format!("; {remedy}"));
        Some(format!("{} {obstacle}{}", first.id, remedy.unwrap_or_default()))
    };
    Ok(policy.outages.iter().filter_map(sentence).collect())
}

/// Returns a sentence for each of the first queued tasks that wait for a period's budget, for a
/// subscription's window or for the engine's hours.
pub fn describe_held_tasks(workspace: &mut Workspace, policy: &Policy) -> Result<Vec<String>> {
    const NAMED: usize = 5;
    let has_shares = policy.config.agents.values().any(|it| it.max_usage_percent.is_some());
    if budgets::period_limits(&policy.config).next().is_none()
        && !has_shares
        && policy.hours.is_none()
    {
        return Ok(Vec::new());
    }
    let now = workspace.now();
    workspace.read(|state| {
        let admission = Admission::new(state, Claimant::Engine(policy, now));
        let held = state.queue(None, Some(Kind::Afk)).filter_map(|task| {
            let obstacle = admission.admit(&task).err()?;
            matches!(
                obstacle,
                Obstacle::Budget { until: Some(_), .. }
                    | Obstacle::Hours(_)
                    | Obstacle::Limited { cause: HoldCause::Usage { .. }, .. }
            )
            .then(|| format!("{} {obstacle}", task.id))
        });
        Ok(held.take(NAMED).collect())
    })
}

/// Returns a warning if the disk of `folder` has less free space than the config requires.
pub fn low_disk(folder: &Path, config: &Config) -> Option<String> {
    let least = config.engine.min_free_disk_mb.map_or(MIN_FREE_DISK_MB, |amount| amount.0);
    let is_low = Volume::of(folder)?.free_mb < least.into();
    is_low.then(|| format!("under {least} MB is free for {}", folder.display()))
}
