//! This module renders the current state of the engine: its runners, budgets, connections and
//! schedules.

use std::collections::BTreeMap;

use super::style::{Page, Tone, dollars};
use super::{events, maintenance, table};
use crate::domain::budget::Period;
use crate::domain::fleet::Worker;
use crate::domain::money::Spend;
use crate::engine::follow::failure::ConnectionStatus;
use crate::verbs::admin::workers::WorkersView;
use crate::verbs::control::schedule::ScheduleView;
use crate::verbs::control::status::StatusView;
use crate::verbs::views::budget::BudgetView;
use crate::verbs::views::runners::RunnerView;
use crate::verbs::views::usage::UsageView;

/// Writes the output of `status`. For a time in the past, the engine and the inbox are left out.
pub fn overview(page: &mut Page, overview: &StatusView) {
    let engine = match &*overview.engines {
        [] if overview.other_engines > 0 => {
            format!("none here, and {} on other machines", overview.other_engines)
        }
        [] => "not running; `nightsmith run` starts it".into(),
        pids => format!(
            "running, as process {}",
            pids.iter().map(u32::to_string).collect::<Vec<_>>().join(" and ")
        ),
    };
    let rows = [
        ("workspace", overview.workspace.display().to_string()),
        ("engine", engine),
        ("tasks", counts(&overview.tasks)),
        ("inbox", format!("{} waiting, {} rejected", overview.inbox, overview.rejected)),
        ("spent", spent(overview.spend, overview.cost_is_estimate)),
        ("budget", overview.budgets.iter().map(budget).collect::<Vec<_>>().join("\n")),
        ("usage", overview.usage.iter().map(usage).collect::<Vec<_>>().join("\n")),
        ("paused", overview.limits.iter().map(events::agent_pause).collect::<Vec<_>>().join("\n")),
        ("halted", overview.halted.clone().unwrap_or_default()),
        ("waiting", overview.waiting.join("\n")),
        (
            "connections",
            overview.connections.iter().map(connection_status).collect::<Vec<_>>().join("\n"),
        ),
    ];
    let rows = rows.into_iter().filter(|(name, value)| {
        !value.is_empty() && (overview.is_now || !matches!(*name, "engine" | "inbox"))
    });
    page.table("", rows.map(|(name, value)| vec![Tone::Faint.of(name), value.into()]).collect());
    if !overview.running.is_empty() {
        page.plain("");
        runners(page, &overview.running);
    }
}

fn connection_status(
    ConnectionStatus { name, error, since, retry_at }: &ConnectionStatus,
) -> String {
    let next = retry_at
        .map(|time| format!(", next try at {}", events::local_time(time, "%H:%M:%S")))
        .unwrap_or_default();
    match error.as_ref().zip(*since) {
        Some((error, since)) => {
            format!("{name}: failing since {}{next}: {error}", events::date_time(since))
        }
        None => format!("{name}: ok"),
    }
}

/// Lists the number of tasks in each status, such as "2 done, 1 failed".
pub fn counts(counts: &BTreeMap<String, u64>) -> String {
    let counts = counts.iter().filter(|(_, count)| **count > 0);
    let counts: Vec<_> =
        counts.map(|(status, count)| format!("{count} {}", status.replace('_', " "))).collect();
    if counts.is_empty() { "none".into() } else { counts.join(", ") }
}

/// Formats an amount spent, with a note if it is only an estimate.
pub fn spent(spend: Spend, is_estimate: bool) -> String {
    let note = if is_estimate {
        " (an estimate: under a subscription, tokens are not billed)"
    } else {
        ""
    };
    format!("{spend}{note}")
}

/// Says how much of a budget has been spent in its current period.
pub fn budget(budget: &BudgetView) -> String {
    let BudgetView { period, spent_usd, limit_usd, assumed_usd, reserved_usd, .. } = *budget;
    let notes = [
        (
            assumed_usd > 0.0,
            format!(" ({} assumed, for calls of unknown cost)", dollars(assumed_usd)),
        ),
        (reserved_usd > 0.0, format!(", {} reserved", dollars(reserved_usd))),
        (
            spent_usd >= limit_usd,
            format!(", used up until {}", events::date_time(budget.resets_at)),
        ),
        (budget.is_near && spent_usd < limit_usd, ", running out".into()),
        (!budget.holds, " (not enforced)".into()),
    ];
    let notes: String =
        notes.into_iter().filter_map(|(applies, note)| applies.then_some(note)).collect();
    let when = if period == Period::Day { "today".into() } else { format!("this {period}") };
    format!("{} of {} {when}{notes}", dollars(spent_usd), dollars(limit_usd))
}

/// Says how much of one window of a subscription is used.
pub fn usage(usage: &UsageView) -> String {
    let UsageView { agent, window, max_percent, .. } = usage;
    let Some((percent, time)) = usage.percent.zip(usage.reported_at) else {
        return format!(
            "{agent} has not said how much of this {window} is used, so its limit holds nothing back"
        );
    };
    let max = max_percent.map(|max| format!(", of the {max}% allowed")).unwrap_or_default();
    let reset = usage.resets_at.map(|it| format!("; it resets {}", events::date_time(it)));
    let time = events::local_time(time, "%a %H:%M");
    format!("{agent}: {percent:.0}% of its {window} as of {time}{max}{}", reset.unwrap_or_default())
}

pub fn schedules(page: &mut Page, all: &[ScheduleView]) {
    if all.is_empty() {
        return page.plain("no schedules; add them under `schedules:` in the config");
    }
    let row = |it: &ScheduleView| {
        let zone = it.timezone.as_ref().map(|zone| format!(" ({zone})")).unwrap_or_default();
        let last = it
            .last_task
            .as_ref()
            .zip(it.last_status)
            .map(|(id, status)| format!("{id}, {}", status.describe()));
        let skipped = it.skipped.as_ref().map(|reason| format!("skipped: {reason}"));
        vec![
            it.name.as_str().into(),
            format!("{}{zone}", it.description.trim_end_matches('.')).into(),
            it.next_at
                .map_or(if it.enabled { "never" } else { "disabled" }.into(), events::date_time)
                .into(),
            skipped.or(last).unwrap_or("-".into()).into(),
        ]
    };
    table(page, &["NAME", "WHEN", "NEXT, IN LOCAL TIME", "LAST"], all.iter().map(row));
}

fn runners(page: &mut Page, runners: &[RunnerView]) {
    let row = |runner: &RunnerView| {
        vec![
            runner.task.as_str().into(),
            if runner.alive { "alive".into() } else { Tone::Bad.of("dead") },
            events::local_time(runner.since, "%H:%M:%S").into(),
            runner.iteration.to_string().into(),
            runner.step.map_or("-".into(), |step| step.to_string()).into(),
            format!(
                "{}{}",
                runner.machine.as_ref().map(|it| format!("{it}:")).unwrap_or_default(),
                runner.worktree.as_deref().unwrap_or("-".as_ref()).display()
            )
            .into(),
        ]
    };
    table(page, &["TASK", "RUNNER", "SINCE", "ITER", "STEP", "WORKTREE"], runners.iter().map(row));
}

/// Writes the engines, the runners, and the leftovers of dead runners.
pub fn workers(page: &mut Page, found: &WorkersView, program: &str) {
    if !found.engines.is_empty() {
        let list =
            |words: &[String]| if words.is_empty() { "-".into() } else { words.join(", ").into() };
        let row = |it: &Worker| {
            let (machine, pid, slots) = (
                it.machine.as_deref().unwrap_or("this one"),
                it.pid.to_string(),
                it.slots.to_string(),
            );
            vec![
                machine.into(),
                pid.into(),
                slots.into(),
                list(&it.labels),
                list(&it.projects),
                list(&it.agents),
            ]
        };
        table(
            page,
            &["MACHINE", "PID", "SLOTS", "LABELS", "PROJECTS", "AGENTS"],
            found.engines.iter().map(row),
        );
        page.plain("");
    }
    if found.runners.is_empty() {
        page.plain("no runners");
    } else {
        runners(page, &found.runners);
    }
    if found.runners.iter().any(|runner| !runner.alive) {
        page.plain(format!("`{program} run` resumes the tasks of dead runners"));
    }
    maintenance::leftovers(page, &found.leftovers, found.removed);
}
