//! Replies as words for people, which the command line, the board and the page share.

pub mod board;
pub mod card;
mod context;
pub mod diff;
pub mod graph;
pub mod hierarchy;
mod import;
pub mod morning;
pub mod receipt;
pub mod replay;
mod setup;
pub mod story;
pub mod style;
mod upkeep;

use std::collections::BTreeMap;

use serde_json::Value;

use self::style::{Page, Span, Tone, dollars};
use crate::domain::budget::Period;
use crate::domain::fleet::Worker;
use crate::domain::money::Spend;
use crate::domain::task::Status;
use crate::domain::text::{counted, headline};
use crate::engine::follower::trouble::Standing;
use crate::verbs::budget::BudgetView;
use crate::verbs::reply::{IterationOutput, Overview, Reply, Runner, StepOutput, Workers};
use crate::verbs::schedule::ScheduleView;
use crate::verbs::view::TaskView;

const TITLE_CHARS: usize = 60;

pub fn reply(page: &mut Page, reply: &Reply, program: &str) {
    match reply {
        Reply::Shown(task) => card::card(page, task, program, true),
        Reply::Listed(tasks) if tasks.is_empty() => page.plain("no tasks"),
        Reply::Listed(tasks) => list(page, tasks),
        Reply::Tsv(tasks) => tasks.iter().for_each(|task| page.plain(tsv(task))),
        Reply::Finished(task) | Reply::Planned(task) => card::card(page, task, program, false),
        Reply::Notes(notes) => notes.iter().for_each(|note| page.plain(card::note(note))),
        Reply::Why(why) => page.plain(why.reason.replace("`nightsmith ", &format!("`{program} "))),
        Reply::Story(story) => replay::replay(page, story, program),
        Reply::NextId(next) => page.plain(next.id.as_str()),
        Reply::Unpaused(it) => page.plain(format!("{} may work again", it.agent)),
        Reply::Projects(all) => context::projects(page, all),
        Reply::Directives(all) => context::directives(page, all),
        Reply::Health(it) => setup::health(page, it),
        Reply::Registered(it) => setup::registered(page, it),
        Reply::Schedules(all) if all.is_empty() => {
            page.plain("no schedules; add them under `schedules:` in the config");
        }
        Reply::Schedules(all) => schedules(page, all),
        Reply::Board(it) => board::text(page, it),
        Reply::Morning(it) => morning::report(page, it, program),
        Reply::Costs(it) => morning::costs(page, it),
        Reply::Metrics(it) => morning::metrics(page, it),
        Reply::Insights(it) => morning::insights(page, it),
        Reply::Furnished(it) => setup::furnished(page, it, program),
        Reply::Info(it) => setup::info(page, it),
        Reply::Checks(it) => setup::checks(page, it),
        Reply::Unit(unit) => page.plain(&unit.text),
        Reply::Prompt(view) => context::prompt(page, view),
        Reply::Hot(hot) if hot.text.is_empty() => page.plain("hot memory is empty"),
        Reply::Hot(hot) => page.plain(&hot.text),
        Reply::Memories(all) => context::memories(page, all),
        Reply::Remembered { done, memory } => {
            let scope = memory.project.as_deref().unwrap_or("every project");
            page.plain(format!("{done} {}, for {scope}: {}", memory.id, memory.content));
        }
        Reply::Changed(tasks) => tasks.all().iter().for_each(|task| page.line(card::summary(task))),
        Reply::Worked(tasks) => {
            for task in tasks.all() {
                page.plain("");
                card::card(page, task, program, false);
            }
        }
        Reply::Merged(tasks) if tasks.all().is_empty() => page.plain("no task is ready to merge"),
        Reply::Merged(tasks) => {
            tasks.all().iter().for_each(|task| card::merged(page, task, program));
        }

        Reply::Graph(it) => graph::steps(page, it),
        Reply::Graphs(all) => graph::list(page, all),
        Reply::Drawing(it) => page.plain(&it.mermaid),
        Reply::Shift(shift) if shift.tasks.is_empty() => page.plain("ran no tasks"),
        Reply::Shift(shift) => list(page, &shift.tasks),
        Reply::Status(overview) => status(page, overview),
        Reply::Workers(found) => workers(page, found, program),
        Reply::Diff(diff) => patch(page, &diff.patch),
        Reply::Output(iteration) => output(page, iteration),
        Reply::Imported(it) => import::imported(page, it, program),
        Reply::Written(it) => {
            page.plain(format!("wrote {} to {}", counted(it.files, "file"), it.folder.display()));
        }
        Reply::Verified(audit) => upkeep::verified(page, audit),
        Reply::Collected(it) => upkeep::collected(page, it),
        Reply::Copied(it) => upkeep::copied(page, it),
        Reply::Repaired(it) => upkeep::repaired(page, it, program),
        Reply::Rebuilt { events } => {
            page.plain(format!("rebuilt from {}", counted(*events, "event")));
        }
        Reply::Receipt(it) => receipt::text(page, it),
        Reply::Markdown(it) => receipt::markdown(page, it),
        Reply::Hook(_) | Reply::Exported(_) | Reply::Streamed => {}
    }
}

pub fn table(page: &mut Page, headings: &[&str], rows: impl Iterator<Item = Vec<Span>>) {
    let headings = headings.iter().map(|heading| Tone::Faint.of(heading)).collect();
    page.table("", [headings].into_iter().chain(rows).collect());
}

fn list(page: &mut Page, tasks: &[TaskView]) {
    let row = |task: &TaskView| {
        vec![
            task.id.as_str().into(),
            card::state(task),
            task.priority.to_string().into(),
            headline(task.project.as_deref().unwrap_or("-"), TITLE_CHARS).into(),
            task.iterations.to_string().into(),
            task.spend.to_string().into(),
            headline(&task.title, TITLE_CHARS).into(),
        ]
    };
    table(
        page,
        &["ID", "STATE", "PRIORITY", "PROJECT", "ITER", "COST", "TITLE"],
        tasks.iter().map(row),
    );
}

fn tsv(task: &TaskView) -> String {
    let status = match task.status {
        Status::Canceled => "wontfix".into(),
        status => status.to_string().replace('_', "-"),
    };
    let kind = task.kind.map(|kind| kind.to_string().to_uppercase()).unwrap_or_default();
    let holder = task.claim.as_ref().map_or("", |claim| &claim.holder);
    [task.id.as_str(), &status, &kind, holder].join("\t")
}

fn status(page: &mut Page, overview: &Overview) {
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
        ("paused", overview.limits.iter().map(story::paused).collect::<Vec<_>>().join("\n")),
        ("halted", overview.halted.clone().unwrap_or_default()),
        ("connections", overview.connections.iter().map(standing).collect::<Vec<_>>().join("\n")),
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

fn standing(Standing { name, error, since, retry_at }: &Standing) -> String {
    let next = retry_at
        .map(|time| format!(", next try at {}", story::local(time, "%H:%M:%S")))
        .unwrap_or_default();
    match error.as_ref().zip(*since) {
        Some((error, since)) => {
            format!("{name}: failing since {}{next}: {error}", story::moment(since))
        }
        None => format!("{name}: ok"),
    }
}

/// An object as a table of its fields, or a list of them as one of rows.
pub fn facts(page: &mut Page, facts: &Value) {
    let cell = |value: &Value| match value {
        Value::Null => "-".into(),
        value => value.as_str().map_or_else(|| value.to_string(), Into::into),
    };
    let rows: Vec<_> =
        facts.as_array().into_iter().flatten().filter_map(Value::as_object).collect();
    match (facts.as_object(), rows.first()) {
        (Some(fields), _) => card::table(
            page,
            "",
            fields.iter().map(|(name, value)| (&**name, cell(value))).collect(),
        ),
        (_, Some(first)) => {
            let headings: Vec<_> = first.keys().map(|name| name.to_uppercase()).collect();
            let rows = rows.iter().map(|row| {
                first
                    .keys()
                    .map(|name| cell(row.get(name).unwrap_or(&Value::Null)).into())
                    .collect()
            });
            table(page, &headings.iter().map(String::as_str).collect::<Vec<_>>(), rows);
        }
        _ => page.plain("none"),
    }
}

/// Of tasks, by status.
pub fn counts(counts: &BTreeMap<String, u64>) -> String {
    let counts = counts.iter().filter(|(_, count)| **count > 0);
    let counts: Vec<_> =
        counts.map(|(status, count)| format!("{count} {}", status.replace('_', " "))).collect();
    if counts.is_empty() { "none".into() } else { counts.join(", ") }
}

pub fn spent(spend: Spend, is_estimate: bool) -> String {
    let note = if is_estimate {
        " (an estimate: under a subscription, tokens are not billed)"
    } else {
        ""
    };
    format!("{spend}{note}")
}

pub fn budget(budget: &BudgetView) -> String {
    let BudgetView { period, spent_usd, limit_usd, assumed_usd, reserved_usd, .. } = *budget;
    let notes = [
        (
            assumed_usd > 0.0,
            format!(" ({} assumed, for calls of unknown cost)", dollars(assumed_usd)),
        ),
        (reserved_usd > 0.0, format!(", {} reserved", dollars(reserved_usd))),
        (spent_usd >= limit_usd, format!(", used up until {}", story::moment(budget.resets_at))),
        (budget.is_near && spent_usd < limit_usd, ", running out".into()),
        (!budget.holds, " (only warns)".into()),
    ];
    let notes: String =
        notes.into_iter().filter_map(|(applies, note)| applies.then_some(note)).collect();
    let when = if period == Period::Day { "today".into() } else { format!("this {period}") };
    format!("{} of {} {when}{notes}", dollars(spent_usd), dollars(limit_usd))
}

fn schedules(page: &mut Page, all: &[ScheduleView]) {
    let row = |it: &ScheduleView| {
        let zone = it.timezone.as_ref().map(|zone| format!(" ({zone})")).unwrap_or_default();
        let last = it
            .last_task
            .as_ref()
            .zip(it.last_status)
            .map(|(id, status)| format!("{id}, {}", status.spoken()));
        let skipped = it.skipped.as_ref().map(|reason| format!("skipped: {reason}"));
        vec![
            it.name.as_str().into(),
            format!("{}{zone}", it.description.trim_end_matches('.')).into(),
            it.next_at
                .map_or(if it.enabled { "never" } else { "disabled" }.into(), story::moment)
                .into(),
            skipped.or(last).unwrap_or("-".into()).into(),
        ]
    };
    table(page, &["NAME", "WHEN", "NEXT, IN LOCAL TIME", "LAST"], all.iter().map(row));
}

fn runners(page: &mut Page, runners: &[Runner]) {
    let row = |runner: &Runner| {
        vec![
            runner.task.as_str().into(),
            if runner.alive { "alive".into() } else { Tone::Bad.of("dead") },
            story::local(runner.since, "%H:%M:%S").into(),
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

fn workers(page: &mut Page, found: &Workers, program: &str) {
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
    upkeep::leftovers(page, &found.leftovers, found.removed);
}

pub fn patch(page: &mut Page, patch: &str) {
    for line in patch.lines() {
        let tone = match line.as_bytes() {
            [b'd', ..] | [b'+', b'+', b'+', ..] | [b'-', b'-', b'-', ..] => Tone::Strong,
            [b'+', ..] => Tone::Good,
            [b'-', ..] => Tone::Bad,
            [b'@', ..] => Tone::Faint,
            _ => Tone::Plain,
        };
        page.line([tone.of(style::visible(line))]);
    }
}

pub fn output(page: &mut Page, output: &IterationOutput) {
    for step in &output.steps {
        page.line([Tone::Strong.of(format!(
            "== iteration {}: {}",
            output.iteration,
            step_heading(step)
        ))]);
        step.said().for_each(|line| page.plain(line));
    }
}

pub fn step_heading(step: &StepOutput) -> String {
    let command = step.command.as_ref().map(|it| format!(" `{}`", headline(it, TITLE_CHARS)));
    let ending = step.ending.map_or("is running".into(), |ending| ending.to_string());
    let kind = step.validation.map_or(step.kind.to_string(), |kind| kind.to_string());
    format!("{kind}{} {ending}", command.unwrap_or_default())
}
