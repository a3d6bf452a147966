//! This module renders the morning report: what is ready to merge, what needs a person, what
//! failed, and what it all cost.

use maud::{Markup, html};
use serde::Deserialize;
use serde_json::json;

use super::{PageRequest, parts};
use crate::domain::error::Result;
use crate::domain::text::{one_line, pluralize, printable};
use crate::render::{board, card, events, report};
use crate::verbs::views::task::TaskView;

/// The label of each tab, and its value for `since`.
const SPANS: [(&str, &str); 3] = [("Last 24 hours", "24h"), ("3 days", "3d"), ("7 days", "7d")];
/// The captions under the counts of the first three sections.
const CAPTIONS: [&str; 3] =
    ["To answer, approve or review", "Done, each on a branch", "To retry or archive"];
/// The most tasks in a section.
const MAX_ROWS: u32 = 25;
const DETAIL_CHARS: usize = 240;

#[derive(Deserialize)]
struct ReportQuery {
    since: Option<String>,
}

pub fn view(request: &PageRequest) -> Result<Markup> {
    let since = request.query::<ReportQuery>()?.since.unwrap_or(SPANS[0].1.into());
    let report = request.client.report(json!({ "since": since, "limit": MAX_ROWS }))?;
    let (tasks, counts) = (&report.tasks, &report.counts);
    let sections = [
        ("Needs you", "caution", &tasks.needs_person, counts.needs_person),
        ("Ready to merge", "good", &tasks.ready_to_merge, counts.ready_to_merge),
        ("Failed", "bad", &tasks.failed, counts.failed),
        ("Merged, or with nothing to merge", "plain", &tasks.done, counts.done),
    ];
    Ok(html! {
        header.top {
            div {
                h1 { "Morning" }
                p.faint { "Since " (events::date_time(report.since)) " · " (report.running) " running · " (report.todo) " to do" }
            }
            (parts::tabs("Since", SPANS.map(|(name, span)| (name, format!("#/morning?since={span}"), span == since))))
        }
        div.tiles {
            @for ((name, tone, _, count), caption) in sections.iter().zip(CAPTIONS) {
                div.tile {
                    span { (name) }
                    b.(if *count > 0 { *tone } else { "faint" }) { (count) }
                    span { (caption) }
                }
            }
            div.tile {
                span { @if report.cost.cost_is_estimate { "Cost, as an estimate" } @else { "Cost" } }
                b { (report.cost.spend) }
                @if let Some(budget) = report.budgets.first() { (parts::budget(budget)) }
            }
        }
        @for waiting in &report.waiting { p.blocker { (printable(waiting)) } }
        @for skipped in &report.skipped_schedules { p.blocker { "A schedule was skipped. " (printable(skipped)) } }
        @for (name, _, tasks, count) in sections.iter().filter(|(.., count)| *count > 0) {
            section {
                h2 { (name) }
                ul.rows.panel { @for task in *tasks { (row(task)) } }
                @if *count > tasks.len() { p { a href="#/board" { (count - tasks.len()) " more on the board" } } }
            }
        }
        @if sections.iter().all(|(.., count)| *count == 0) { (parts::empty_state("No task has ended, and none needs you.")) }
        @if report.ready_earlier > 0 {
            p { a href="#/board" { (pluralize(report.ready_earlier, "earlier task")) " still to merge" } }
        }
    })
}

fn row(task: &TaskView) -> Markup {
    html! {
        li id={ "row-" (task.id) } {
            a href=(parts::link(&task.id)) {
                span.what {
                    b { @if let Some(name) = &task.project { span.faint { (printable(name)) ": " } } (printable(&task.title)) }
                    span.faint { (parts::prose(&one_line(&report::detail(task, "nightsmith"), DETAIL_CHARS))) }
                    @if let Some(summary) = report::summary(task) { span.faint { (one_line(summary, DETAIL_CHARS)) } }
                }
                (parts::pill(&card::state(task)))
                span.figures { (board::stats(task)[1..].join(" · ")) }
            }
        }
    }
}
