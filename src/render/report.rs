//! This module renders the output of `report`, `costs`, `metrics` and `insights`.

use super::status::{budget, spent};
use super::style::{Page, Span, Tone, dollars};
use super::{card, events, table};
use crate::domain::task::{Status, Verdict};
use crate::domain::text::{one_line, pluralize};
use crate::domain::time::format_duration;
use crate::verbs::history::costs::{CostGroup, CostTotal, CostsView};
use crate::verbs::history::insights::InsightsView;
use crate::verbs::history::metrics::{MetricsView, TaskStats};
use crate::verbs::history::report::NightReport;
use crate::verbs::views::task::TaskView;

const TITLE_CHARS: usize = 60;
const DETAIL_CHARS: usize = 400;
const BAR_CELLS: u8 = 30;

fn heading(page: &mut Page, text: impl AsRef<str>) {
    page.plain("");
    page.line([Tone::Strong.of(text)]);
}

fn facts(page: &mut Page, rows: impl IntoIterator<Item = (&'static str, String)>) {
    card::table(page, "", rows.into_iter().filter(|(_, value)| !value.is_empty()).collect());
}

/// Describes a total cost, and the number of agent calls that it covers.
pub fn total(total: &CostTotal) -> String {
    let unknown =
        (total.unknown_calls > 0).then(|| format!(", {} of unknown cost", total.unknown_calls));
    let spent = spent(total.spend, total.cost_is_estimate);
    format!("{spent}, in {}{}", pluralize(total.calls, "agent call"), unknown.unwrap_or_default())
}

fn lines<T>(items: &[T], line: impl Fn(&T) -> String) -> String {
    items.iter().map(line).collect::<Vec<_>>().join("\n")
}

pub fn report(page: &mut Page, report: &NightReport, program: &str) {
    let NightReport { tasks, counts, running, todo, .. } = report;
    page.line([Tone::Strong.of(format!("Since {}", events::date_time(report.since)))]);
    let merges_locally = tasks.ready_to_merge.iter().any(|task| task.pull_request.is_none());
    let how_to_merge = if merges_locally { "review, or merge ID" } else { "show ID" };
    let sections = [
        ("Needs you", &tasks.needs_person, counts.needs_person, "review, or show ID"),
        ("Ready to merge", &tasks.ready_to_merge, counts.ready_to_merge, how_to_merge),
        ("Failed", &tasks.failed, counts.failed, "open ID, or retry ID -m \"…\""),
        ("Merged, or with nothing to merge", &tasks.done, counts.done, "show ID"),
    ];
    if sections.iter().all(|(_, _, count, _)| *count == 0) {
        page.plain("No task has ended, and none needs you.");
    }
    for (name, tasks, count, next) in sections.into_iter().filter(|(_, _, count, _)| *count > 0) {
        page.plain("");
        page.line([
            Tone::Strong.of(format!("{name} ({count})")),
            Tone::Faint.of(format!("  {program} {next}")),
        ]);
        let row = |task: &TaskView| {
            let project = task.project.as_ref().map(|name| format!("{name}: ")).unwrap_or_default();
            let title = project + &one_line(&task.title, TITLE_CHARS);
            let details = [Some(detail(task, program)), summary(task).map(Into::into)];
            let details = details.into_iter().flatten().map(|it| one_line(&it, DETAIL_CHARS));
            let text = [title].into_iter().chain(details).collect::<Vec<_>>().join("\n");
            vec![
                task.id.as_str().into(),
                card::state(task),
                task.spend.to_string().into(),
                text.into(),
            ]
        };
        page.table("  ", tasks.iter().map(row).collect());
        if count > tasks.len() {
            page.line([Tone::Faint
                .of(format!("  and {} more; raise --limit to see them", count - tasks.len()))]);
        }
    }
    page.plain("");
    let engine = if report.has_engine { "" } else { "; no engine is running" };
    let earlier = [(report.ready_earlier, "ready to merge"), (report.failed_earlier, "failed")];
    let earlier = earlier.iter().filter(|(count, _)| *count > 0);
    let earlier: Vec<_> = earlier.map(|(count, state)| format!("{count} more {state}")).collect();
    facts(
        page,
        [
            ("cost", total(&report.cost)),
            ("budget", lines(&report.budgets, budget)),
            ("usage", lines(&report.usage, super::status::usage)),
            ("queue", format!("{running} running, {todo} to do{engine}")),
            ("earlier", earlier.join(", ")),
            ("paused", lines(&report.limits, events::agent_pause)),
            ("waiting", report.waiting.join("\n")),
            ("skipped", report.skipped_schedules.join("\n")),
            ("halted", report.halted.clone().unwrap_or_default()),
        ],
    );
}

/// Returns the agent's summary of its work, unless `detail` has it already.
pub fn summary(task: &TaskView) -> Option<&str> {
    let summary = task.answer.as_deref().map(str::trim).filter(|it| !it.is_empty())?;
    let start: String = one_line(summary, DETAIL_CHARS).chars().take(TITLE_CHARS).collect();
    (!one_line(&detail(task, ""), 2 * DETAIL_CHARS).contains(&start)).then_some(summary)
}

/// Returns the line under a task in the report, which says why it needs attention or what it
/// produced.
pub fn detail(task: &TaskView, program: &str) -> String {
    let (changes, id) = (task.diff.filter(|diff| diff.files > 0), &task.id);
    match (task.status, &task.failure, &task.approval) {
        (_, Some(failure), _) => {
            format!("{}: {} {}", failure.class, failure.reason, task.caveats.join(" "))
        }
        (Status::Review, ..) if let Some(question) = &task.question => {
            format!("{question}\n(`{program} answer {id} TEXT`)")
        }
        (Status::InProgress, ..) => format!(
            "you have opened it; `{program} done {id}` checks your work, and `retry` hands it back"
        ),
        (Status::AwaitingApproval, _, Some(approval)) => {
            format!(
                "approval {}; `{program} show {id}` says what would run",
                card::describe_approval(approval)
            )
        }
        (Status::Todo, ..) if let Some(note) = task.note.as_ref().filter(|_| task.is_goal) => {
            note.clone()
        }
        (Status::Todo, ..) if task.interview.is_some() => {
            let question = task.question.as_ref().map(|it| format!("{it}\n")).unwrap_or_default();
            format!(
                "{question}its plan waits for you; `{program} plan {id}` continues the interview"
            )
        }
        (Status::Done, ..) if let Some(other) = task.stopped_dependency() => format!(
            "it cannot be merged, since it is built on {}, which is {}",
            other.id,
            other.status.describe()
        ),
        (Status::Done, ..) if let Some(pull) = &task.pull_request => {
            format!("pull request {}", card::pull_request(pull))
        }
        _ if let Some(merge) = task.merge.as_ref().filter(|it| it.reason.is_some()) => {
            card::merge(merge)
        }
        (Status::Todo, ..) if !task.blocked_by.is_empty() => format!(
            "it waits for {}, which cannot finish without your help",
            card::join_ids(&task.blocked_by)
        ),
        (Status::Todo, ..) => {
            format!("its own budget is used up; `{program} edit {id} --max-cost USD` raises it")
        }
        (Status::Review, ..) => {
            task.caveats.iter().chain(&task.note).cloned().collect::<Vec<_>>().join(" ")
        }
        _ if !task.kept_worktrees.is_empty() => {
            format!("work that is not on its branch is in {}", task.kept_worktrees[0].display())
        }
        _ if let Some(merge) = &task.merge => match &task.evidence {
            Some(evidence) => format!("{}. {evidence}", card::merge(merge)),
            None => card::merge(merge),
        },
        _ => match changes.zip(task.branch.as_ref()) {
            Some((diff, branch)) => {
                let is_held = task.verdict == Some(Verdict::Passed) && !task.may_ship_unattended;
                let command = is_held.then(|| format!("`{program} merge {id}` merges it."));
                let sentences = task.evidence.iter().chain(&task.caveats).chain(&command);
                format!("{branch} ({diff}) {}", sentences.cloned().collect::<Vec<_>>().join(" "))
            }
            None => task.answer.clone().unwrap_or_default(),
        },
    }
}

pub fn costs(page: &mut Page, costs: &CostsView) {
    let trend = costs
        .trend_percent
        .map(|percent| format!("{percent:+}% over the last seven days, against the seven before"));
    facts(
        page,
        [
            ("since", events::local_time(costs.since, "%F")),
            ("cost", total(&costs.total)),
            ("trend", trend.unwrap_or_default()),
            (
                "forecast",
                format!(
                    "{} this month, at the pace of the last seven days",
                    dollars(costs.forecast_usd)
                ),
            ),
            ("budget", lines(&costs.budgets, budget)),
        ],
    );
    let period = costs.period.to_string();
    let groups = [
        (&*period, &costs.by_period),
        ("model", &costs.by_model),
        ("project", &costs.by_project),
        ("task", &costs.by_task),
    ];
    for (name, shares) in groups.into_iter().filter(|_| costs.total.calls > 0) {
        heading(page, format!("By {name}"));
        let cell =
            shares.iter().map(|it| it.total.cost_usd).fold(0.0, f64::max) / f64::from(BAR_CELLS);
        let row = |CostGroup { name, total }: &CostGroup| {
            let bar: String = (0..BAR_CELLS)
                .filter(|at| f64::from(*at) * cell < total.cost_usd)
                .map(|_| '█')
                .collect();
            vec![
                one_line(name, TITLE_CHARS).into(),
                total.spend.to_string().into(),
                Tone::Good.of(bar),
            ]
        };
        page.table("  ", shares.iter().map(row).collect());
    }
}

pub fn metrics(page: &mut Page, metrics: &MetricsView) {
    let TaskStats { tasks, done, proven, review, failed, .. } = metrics.all;
    let classes: Vec<_> =
        metrics.by_failure_class.iter().map(|(class, count)| format!("{count} {class}")).collect();
    facts(
        page,
        [
            ("since", events::local_time(metrics.since, "%F")),
            (
                "ended",
                format!(
                    "{tasks}: {done} done ({proven} proven), {review} in review, {failed} failed"
                ),
            ),
            ("failures", classes.join(", ")),
        ],
    );
    let row = |(name, it): (&String, &TaskStats)| -> Vec<Span> {
        let cells = [
            Some(one_line(name, TITLE_CHARS)),
            Some(it.tasks.to_string()),
            it.success_rate.map(|rate| format!("{:.0}%", rate * 100.0)),
            it.mean_iterations.map(|mean| format!("{mean:.1}")),
            it.median_duration_ms.map(format_duration),
            Some(it.spend.to_string()),
            it.cost_per_done_usd.map(dollars),
        ];
        cells.map(|cell| cell.unwrap_or("-".into()).into()).into()
    };
    let groups = [
        ("MODEL", &metrics.by_model),
        ("TEMPLATE", &metrics.by_template),
        ("PROJECT", &metrics.by_project),
    ];
    for (name, records) in groups.into_iter().filter(|_| tasks > 0) {
        page.plain("");
        table(
            page,
            &[name, "TASKS", "DONE", "ITERATIONS", "MEDIAN TIME", "COST", "PER DONE TASK"],
            records.iter().map(row),
        );
    }
}

pub fn insights(page: &mut Page, findings: &InsightsView) {
    let groups = [
        ("Recurring failures", &findings.recurring_failures),
        ("Models that cost too much or fail too often", &findings.models),
        ("Flaky validations", &findings.flaky_validations),
    ];
    for (name, insights) in groups {
        page.line([
            Tone::Strong.of(name),
            if insights.is_empty() { ": none found" } else { "" }.into(),
        ]);
        for insight in insights {
            page.plain(format!("  {}", insight.finding));
            page.line([Tone::Faint.of(format!(
                "    {} ({})",
                insight.advice,
                card::join_ids(&insight.tasks)
            ))]);
        }
    }
}
