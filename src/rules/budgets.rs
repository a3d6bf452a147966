//! This module decides how much an agent call may spend.
//!
//! The amount is reserved before the call starts, so that concurrent calls cannot together exceed a
//! budget.

use super::attempts;
use super::decision::Decision;
use super::obstacle::Obstacle;
use super::policy::Policy;
use crate::agent;
use crate::domain::budget::{BudgetWarning, Period};
use crate::domain::config::Config;
use crate::domain::error::Result;
use crate::domain::event::Event;
use crate::domain::id::TaskId;
use crate::domain::input::Dollars;
use crate::domain::money::MicroUsd;
use crate::domain::run::Protocol;
use crate::domain::task::Options;
use crate::domain::time::Time;
use crate::projections::ledger::Tally;
use crate::projections::state::State;
use crate::projections::task::Task;

/// The default percentage of a budget at which a warning is logged.
pub const WARN_AT_PERCENT: u32 = 80;
/// By default, a call reserves at most `1 / SHARES` of a period's budget, which leaves room for
/// later tasks.
const SHARES: usize = 4;

/// A `BudgetUsage` says how much of the budget for a day, week or month is spent and reserved.
#[derive(Clone, Copy, Debug, PartialEq)]
pub struct BudgetUsage {
    pub period: Period,
    pub start: Time,
    pub end: Time,
    pub limit: MicroUsd,
    pub spent: Tally,
    pub reserved: Tally,
}

/// Returns the usage of each period's budget at the time `now`.
pub fn period_usage(state: &State, policy: &Policy, now: Time) -> Vec<BudgetUsage> {
    let usage = |(period, limit): (Period, MicroUsd)| {
        let (start, end) = period.bounds(&now.in_zone(&policy.zone));
        BudgetUsage {
            period,
            start,
            end,
            limit,
            spent: state.charged_in(start, end),
            reserved: state.reserved(start),
        }
    };
    period_limits(&policy.config).map(usage).collect()
}

/// Returns each period that has a budget, with its limit.
pub fn period_limits(config: &Config) -> impl Iterator<Item = (Period, MicroUsd)> {
    let budget = config.task_defaults.budget;
    let limits = [
        (Period::Day, budget.daily_usd),
        (Period::Week, budget.weekly_usd),
        (Period::Month, budget.monthly_usd),
    ];
    limits.into_iter().filter_map(|(period, limit)| Some((period, amount(limit)?)))
}

/// Returns the task's own budget, or else the default one. A budget of zero means no limit.
pub fn own_limit(task: &Task, config: &Config) -> Option<MicroUsd> {
    task.spec.options.max_micro_usd.or(default_limit(config)).filter(|limit| limit.0 > 0)
}

/// Returns the budget of a task that sets none of its own.
pub fn default_limit(config: &Config) -> Option<MicroUsd> {
    amount(config.task_defaults.max_cost_usd)
}

/// Returns true if a task asks for a larger budget than the default, or lifts the default limit.
pub fn exceeds_default(options: &Options, config: &Config) -> bool {
    let limits = options.max_micro_usd.zip(default_limit(config));
    limits.is_some_and(|(own, default)| own.0 == 0 || own > default)
}

fn amount(dollars: Option<Dollars>) -> Option<MicroUsd> {
    dollars.map(Dollars::to_micro_usd).filter(|amount| amount.0 > 0)
}

fn enforce(config: &Config) -> Option<bool> {
    config.task_defaults.budget.enforce.map(|switch| switch.0)
}

/// Returns true if the budgets of periods stop work, and false if they only warn.
pub fn periods_are_enforced(config: &Config, subscription: bool) -> bool {
    enforce(config).unwrap_or(!subscription)
}

/// Returns true if a subscription is expected to cover the next call of an agent that is logged in
/// to one. That is the case unless the agent's latest such call was billed.
pub fn is_covered(state: &State, protocol: &Protocol) -> bool {
    !state.totals.billed_logins.contains(protocol)
}

fn is_subscribed(state: &State, task: &Task, protocol: &Protocol) -> bool {
    task.work.has_subscription_for(protocol) && is_covered(state, protocol)
}

/// Returns true if the task's next call is exempt from a period's budget only because a
/// subscription is expected to cover it.
pub fn is_exempt_by_subscription(
    state: &State,
    task: &Task,
    protocol: &Protocol,
    config: &Config,
) -> bool {
    enforce(config).is_none()
        && period_limits(config).next().is_some()
        && is_subscribed(state, task, protocol)
}

/// Returns the amount that counts against a budget. Calls that a subscription covers count only if
/// the config sets `enforce: true`.
pub fn counted(tally: Tally, config: &Config) -> MicroUsd {
    if enforce(config) == Some(true) { tally.all } else { tally.billed }
}

/// Returns the most that the task's next call may spend, or `None` if nothing limits it. Returns an
/// obstacle if a budget has nothing left.
pub fn allowance(
    task: &Task,
    usages: &[BudgetUsage],
    Policy { config, zone, .. }: &Policy,
    subscription: bool,
) -> Result<Option<MicroUsd>, Obstacle> {
    let mut left = own_remaining(task, config)?;
    for usage in usages.iter().filter(|_| periods_are_enforced(config, subscription)) {
        let BudgetUsage { period, limit, end, .. } = *usage;
        let spent = counted(usage.spent, config);
        match limit - spent - counted(usage.reserved, config) {
            MicroUsd(0) => {
                return Err(Obstacle::Budget {
                    period,
                    limit,
                    until: (spent >= limit).then(|| end.in_zone(zone)),
                });
            }
            rest => left = Some(left.map_or(rest, |left| left.min(rest))),
        }
    }
    Ok(left)
}

/// Returns what is left of the task's own budget, or `None` if none is enforced. Returns an
/// obstacle if the budget is used up.
pub fn own_remaining(task: &Task, config: &Config) -> Result<Option<MicroUsd>, Obstacle> {
    match own_limit(task, config).filter(|_| enforce(config) != Some(false)) {
        Some(limit) if task.charged >= limit => {
            Err(Obstacle::OwnBudget { limit, is_assumed: task.charged > task.spend.known })
        }
        limit => Ok(limit.map(|limit| limit - task.charged)),
    }
}

/// The number of calls of an ACP agent among which a task's budget is divided.
const ACP_SHARES: usize = 8;

/// Reserves an amount for the agent call `step`, and returns it as the call's cap. Returns `None`
/// if nothing limits the call.
pub fn reserve(
    decision: &mut Decision,
    task: &Task,
    step: &str,
    protocol: &Protocol,
    policy: &Policy,
) -> Result<Option<MicroUsd>, Obstacle> {
    let (config, state) = (&policy.config, &decision.state);
    let usages = period_usage(state, policy, decision.context.now);
    let subscription = is_subscribed(state, task, protocol);
    let of_attempt = attempts::budget_share(state, task, config)?;
    let left = allowance(task, &usages, policy, subscription)?.into_iter().chain(of_attempt).min();
    let Some(left) = left else { return Ok(None) };
    let share = || {
        let smallest = usages
            .iter()
            .map(|it| it.limit)
            .min()
            .filter(|_| own_limit(task, config).or(of_attempt).is_none())?;
        Some(MicroUsd(smallest.0.div_ceil(state.running().count().max(SHARES) as u64)))
    };
    // Most ACP agents state no cost, so one call would be charged the task's whole budget.
    let share_of_own = || {
        let whole = state.attempted(task);
        let attempts = whole.as_ref().map_or(1, |it| it.pending_attempts().len().max(1));
        let limit = own_limit(whole.as_deref().unwrap_or(task), config)?;
        let speaks_acp = agent::capabilities(protocol).speaks_acp;
        speaks_acp.then(|| MicroUsd(limit.0.div_ceil((ACP_SHARES * attempts) as u64)))
    };
    let wanted =
        amount(config.task_defaults.budget.reserve_usd).or_else(share).or_else(share_of_own);
    let micro_usd = wanted.map_or(left, |wanted| wanted.min(left));
    let billed = (task.work.uses_subscription() && !subscription).then_some(true);
    decision.emit(&task.id, Event::SpendReserved { step: step.into(), micro_usd, billed });
    Ok(Some(micro_usd))
}

/// Emits a warning for each budget that is near its limit, unless that warning was already given.
pub fn warn(decision: &mut Decision, id: &TaskId, policy: &Policy) -> Result<()> {
    let (task, config) = (decision.task(id)?, &policy.config);
    let is_covered = |protocol| is_subscribed(&decision.state, &task, &protocol);
    let is_enforced = periods_are_enforced(config, task.work.protocol().is_some_and(is_covered));
    let task = decision.state.attempted(&task).unwrap_or(task);
    let of_period = |it: BudgetUsage| BudgetWarning {
        period: Some(it.period),
        since: Some(it.start),
        spent_micro_usd: if is_enforced { counted(it.spent, config) } else { it.spent.all },
        limit_micro_usd: it.limit,
        holds: is_enforced,
    };
    let own = own_limit(&task, config).map(|limit| BudgetWarning {
        period: None,
        since: None,
        spent_micro_usd: task.charged,
        limit_micro_usd: limit,
        holds: enforce(config) != Some(false),
    });
    let usages = period_usage(&decision.state, policy, decision.context.now);
    for warning in usages.into_iter().map(of_period).chain(own) {
        let mut given = decision.state.totals.warnings.iter().chain(task.warning.as_deref());
        if is_near_limit(warning.spent_micro_usd, warning.limit_micro_usd, config)
            && !given.any(|it| warning.repeats(it))
        {
            decision.emit(&task.id, Event::BudgetWarned(warning));
        }
    }
    Ok(())
}

/// Returns true if `spent` has reached the percentage of `limit` at which a warning is due.
pub fn is_near_limit(spent: MicroUsd, limit: MicroUsd, config: &Config) -> bool {
    let percent = config.task_defaults.budget.warn_at_percent.map_or(WARN_AT_PERCENT, |it| it.0);
    spent.0.saturating_mul(100) >= limit.0.saturating_mul(percent.into())
}
