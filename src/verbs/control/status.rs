//! This module implements `status`, which summarizes the engines, the queue and the spending.

use std::collections::BTreeMap;
use std::path::PathBuf;

use schemars::JsonSchema;
use serde::{Deserialize, Serialize};
use strum::VariantArray;

use crate::domain::caller::Access;
use crate::domain::error::Result;
use crate::domain::event::AgentPause;
use crate::domain::money::Spend;
use crate::domain::task;
use crate::engine::follow::failure::{self, ConnectionStatus};
use crate::engine::intake::inbox;
use crate::engine::machine::{dispatchers, policy};
use crate::rules::nights;
use crate::verbs::outputs::VerbOutput;
use crate::verbs::views::budget::{self, BudgetView};
use crate::verbs::views::runners::{RunnerView, limits, runners};
use crate::verbs::views::usage;
use crate::verbs::views::usage::UsageView;
use crate::verbs::{Context, Verb};
use crate::workspace::LogPoint;

#[derive(clap::Args, Deserialize, JsonSchema)]
#[serde(deny_unknown_fields)]
pub struct Status {
    /// Show the state at this event or time
    #[arg(long, value_name = "SEQ|TIME")]
    at: Option<LogPoint>,
}

impl Verb for Status {
    const ACCESS: Access = Access::Read;

    type Output = StatusView;

    fn run(self, context: &mut Context) -> Result<Self::Output> {
        context.workspace.rewind(self.at)?;
        let workspace = &mut context.workspace;
        let (totals, events) = workspace.read(|state| Ok((state.totals.clone(), state.seq)))?;
        let ((policy, halt), now) = (policy::for_reporting(workspace), workspace.now());
        let budgets = workspace.read(|state| Ok(budget::all(state, &policy, now)))?;
        let usage = workspace.read(|state| Ok(usage::all(state, &policy.config, now)))?;
        let limits = limits(&workspace.store, &totals, now)?;
        let counts =
            task::Status::VARIANTS.iter().map(|status| (status.to_string(), totals.count(*status)));
        // The log does not record the inbox's files or idle engines, so a view of the past omits
        // them.
        let is_now = self.at.is_none();
        let (inbox, rejected) = if is_now { inbox::counts(workspace) } else { (0, 0) };
        Ok(StatusView {
            workspace: workspace.dir.clone(),
            engines: if is_now { dispatchers::engine_pids(workspace) } else { Vec::new() },
            other_engines: if is_now {
                dispatchers::workers(workspace)
                    .iter()
                    .filter(|it| it.machine.as_ref() != workspace.store.machine())
                    .count()
            } else {
                0
            },
            is_now,
            tasks: counts.collect(),
            running: runners(workspace)?,
            inbox,
            rejected,
            events,
            limits,
            budgets,
            usage,
            waiting: if is_now {
                let hours = nights::outside_hours(&policy, workspace.now());
                let hours = hours.map(|obstacle| format!("Every queued task {obstacle}"));
                hours.into_iter().chain(policy::describe_outages(workspace, &policy)?).collect()
            } else {
                Vec::new()
            },
            halted: halt.filter(|_| is_now),
            connections: if is_now {
                failure::connection_statuses(&workspace.dir)
            } else {
                Vec::new()
            },
            cost_is_estimate: totals.charged.covered_calls > 0,
            cost_usd: totals.charged.spend().usd(),
            spend: totals.charged.spend(),
        })
    }
}

/// A `StatusView` is the output of `status`.
#[derive(Serialize, JsonSchema)]
pub struct StatusView {
    pub workspace: PathBuf,
    /// The PIDs of the engines that are running on this machine.
    pub engines: Vec<u32>,
    /// The number of engines that are running on the fleet's other machines.
    pub other_engines: usize,
    /// The number of tasks with each status.
    pub tasks: BTreeMap<String, u64>,
    pub running: Vec<RunnerView>,
    /// The number of task files that wait in the inbox.
    pub inbox: usize,
    /// The number of task files that the inbox has rejected.
    pub rejected: usize,
    pub events: u64,
    /// The agents that are paused for a rate limit.
    pub limits: Vec<AgentPause>,
    pub budgets: Vec<BudgetView>,
    /// How much of each subscription is used.
    pub usage: Vec<UsageView>,
    /// The reason why no task can start: a nearly full disk, or an error in the config.
    pub halted: Option<String>,
    /// The hours and the outages that queued tasks are waiting for, each as a sentence.
    pub waiting: Vec<String>,
    /// The status of each connection, as recorded by the last process that ran it.
    pub connections: Vec<ConnectionStatus>,
    /// True if a subscription covers some of the cost. That part is what the tokens would have
    /// cost.
    pub cost_is_estimate: bool,
    /// False if `--at` asked for a view of the past.
    #[serde(skip)]
    pub is_now: bool,
    pub cost_usd: Option<f64>,
    #[serde(skip)]
    pub spend: Spend,
}

impl VerbOutput for StatusView {}
