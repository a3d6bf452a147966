//! This module renders the morning's inbox: questions and decisions, then work that is ready to merge,
//! running work and failures. Each row has the buttons that deal with it.

use maud::{Markup, html};
use serde::Deserialize;
use serde_json::json;

use super::{PageRequest, forms, markdown, parts};
use crate::api::actions::Action;
use crate::domain::error::Result;
use crate::domain::task::{Column, Status};
use crate::domain::text::{one_line, printable};
use crate::render::{card, events, report};
use crate::verbs::views::task::TaskView;

/// The label of each tab, and its value for `since`.
const SPANS: [(&str, &str); 3] = [("Last 24 hours", "24h"), ("3 days", "3d"), ("7 days", "7d")];
/// The actions that a row offers where they apply. A plan is read on the task's own view first.
const ROW_ACTIONS: [Action; 10] = [
    Action::Answer,
    Action::Approve,
    Action::Merge,
    Action::Finish,
    Action::RaiseBudget,
    Action::SendBack,
    Action::Retry,
    Action::Withdraw,
    Action::Reject,
    Action::Archive,
];
/// The most tasks in a section.
const MAX_ROWS: u32 = 50;
const DETAIL_CHARS: usize = 240;

#[derive(Deserialize)]
struct ReportQuery {
    since: Option<String>,
}

pub fn view(request: &PageRequest) -> Result<Markup> {
    let since = request.query::<ReportQuery>()?.since.unwrap_or(SPANS[0].1.into());
    let report =
        request.client.report(json!({ "since": since, "limit": MAX_ROWS, "earlier": true }))?;
    let (tasks, counts, running) = (&report.tasks, &report.counts, running(request)?);
    let sections = [
        ("Needs you", "caution", &tasks.needs_person, counts.needs_person),
        ("Ready to merge", "good", &tasks.ready_to_merge, counts.ready_to_merge),
        ("Running", "strong", &running, running.len()),
        ("Failed", "bad", &tasks.failed, counts.failed),
        ("Merged, or with nothing to merge", "plain", &tasks.done, counts.done),
    ];
    Ok(html! {
        header.top {
            div {
                h1 { "Morning" }
                p.faint { "Since " (events::date_time(report.since)) " · " (report.todo) " to do" }
            }
            (parts::tabs("Since", SPANS.map(|(name, span)| (name, format!("#/morning?since={span}"), span == since))))
        }
        div.tiles.counts {
            @for (name, tone, _, count) in &sections[..4] {
                div.tile { span { (name) } b.(if *count > 0 { *tone } else { "faint" }) { (count) } }
            }
            div.tile {
                span { @if report.cost.cost_is_estimate { "Cost, as an estimate" } @else { "Cost" } }
                b { (report.cost.spend) }
                @if let Some(budget) = report.budgets.first() { (parts::budget(budget)) }
            }
        }
        div #waiting {
            @for waiting in &report.waiting { p.blocker { (parts::prose(&parts::without_hint(waiting))) } }
            @for skipped in &report.skipped_schedules { p.blocker { "A schedule was skipped. " (printable(skipped)) } }
        }
        @for ((name, _, tasks, count), number) in sections.iter().zip(1..).filter(|((.., count), _)| *count > 0) {
            section id={ "section-" (number) } {
                h2 { (name) }
                ul.rows.inbox.panel { @for task in *tasks { (row(task)) } }
                @if *count > tasks.len() { p { a href="#/board" { (count - tasks.len()) " more on the board" } } }
            }
        }
        @if sections.iter().all(|(.., count)| *count == 0) {
            (parts::empty_state("No task has ended, and none needs you."))
        } @else {
            p #keys.faint { kbd { "j" } " " kbd { "k" } " next and previous task · " kbd { "m" } " merge · " kbd { "b" } " send back" }
        }
    })
}

/// Returns the tasks that are being worked on, without those that wait for the person who opened them.
fn running(request: &PageRequest) -> Result<Vec<TaskView>> {
    let board = request.client.board(json!({ "any_project": true, "limit": MAX_ROWS }))?;
    let column = board.columns.into_iter().filter(|it| it.column == Column::InProgress);
    Ok(column.flat_map(|it| it.tasks).filter(|task| !task.is_opened).collect())
}

fn row(task: &TaskView) -> Markup {
    let mut actions = forms::offered(task);
    let is_asking = actions.contains(&Action::Answer);
    actions.retain(|action| match action {
        _ if is_asking => *action == Action::Answer,
        Action::Merge => !task.has_unread_repair,
        Action::Reject => task.status != Status::Done,
        Action::Archive => task.status == Status::Failed,
        _ => ROW_ACTIONS.contains(action),
    });
    let has_diff = task.diff.is_some_and(|diff| diff.files > 0);
    let opens_diff = has_diff && !is_asking && matches!(task.status, Status::Done | Status::Review);
    let is_running = task.status == Status::InProgress && !task.is_opened;
    let detail = one_line(&parts::without_hint(&report::detail(task, "nightsmith")), DETAIL_CHARS);
    let will_run = card::will_run(task).join("\n");
    html! {
        li id={ "row-" (task.id) } {
            a id={ "open-" (task.id) } href={ (parts::link(&task.id)) @if opens_diff { "?tab=Diff" } } {
                span.what {
                    b { (parts::project(task)) (printable(&task.title)) }
                    @if !is_asking && !is_running {
                        span.faint { (parts::prose(&detail)) }
                        @if let Some(summary) = report::summary(task) { span.faint { (one_line(&markdown::plain_text(summary), DETAIL_CHARS)) } }
                    }
                }
                (parts::pill(&card::state(task)))
                span.figures { (parts::figures(task)) }
            }
            @if !will_run.is_empty() { pre.will-run { (printable(&will_run)) } }
            @if !actions.is_empty() { (forms::compact(task, &actions)) }
        }
    }
}
