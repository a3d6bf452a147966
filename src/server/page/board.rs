//! This module renders the board's columns, as they are now or were at any point in the log.

use std::collections::BTreeSet;

use maud::{Markup, html};
use serde::Deserialize;
use serde_json::json;

use super::{PageRequest, parts};
use crate::domain::error::Result;
use crate::domain::text::printable;
use crate::render::{board, card, events};
use crate::verbs::cards::board::ColumnView;
use crate::verbs::views::task::TaskView;

/// The number of cards that a column shows at first.
const DEFAULT_LIMIT: u32 = 25;
/// The most cards that a column shows. The user must search to find the others.
const MAX_LIMIT: u32 = 400;

#[derive(Deserialize)]
struct BoardQuery {
    at: Option<u64>,
    text: Option<String>,
    project: Option<String>,
    limit: Option<u32>,
}

pub fn view(request: &PageRequest) -> Result<Markup> {
    let BoardQuery { at, text, project, limit } = request.query()?;
    let (at, limit) = (at.map(|seq| seq.max(1)), limit.unwrap_or(DEFAULT_LIMIT).min(MAX_LIMIT));
    let board = request.client.board(json!({
        "any_project": project.is_none(), "project": project, "at": at, "text": text, "limit": limit,
    }))?;
    let projects = request.client.projects_with_tasks()?.into_iter().map(|it| it.name);
    let projects: BTreeSet<_> = projects.chain(project.clone()).collect();
    let is_empty = board.columns.iter().all(|column| column.count == 0);
    let last = if at.is_some() { request.client.status()?.events } else { board.seq };
    let moment = if at.is_some() {
        events::local_time(board.ts, "%a %Y-%m-%d %H:%M:%S")
    } else {
        "Now".into()
    };
    Ok(html! {
        header.top {
            h1 { "Board" }
            div.buttons {
                select #project name="project" aria-label="Project" data-query {
                    option value="" selected[project.is_none()] { "Every project" }
                    @for name in &projects { option value=(name) selected[project.as_ref() == Some(name)] { (printable(name)) } }
                }
                input #search type="search" name="text" value=[text] placeholder="Search" aria-label="Search" data-query;
            }
        }
        div #questions {
            @for (task, question) in board::questions(&board) {
                p.reason.caution { a href=(parts::link(&task.id)) { (printable(&task.title)) } " asks: " (question) }
            }
        }
        div.slider.panel.past[at.is_some()] {
            label for="at" { "Time" }
            input #at type="range" name="at" min=(last.min(1)) max=(last) value=(at.unwrap_or(last)) aria-valuetext=(moment) data-query;
            span.moment { b { (moment) } span.faint { "event " (board.seq) " of " (last) } }
            button #now type="button" name="at" value="" disabled[at.is_none()] data-query { "Back to now" }
        }
        @if at.is_some() { p #then.faint { "This is the board at an earlier time. A card opens its task as it is now." } }
        div #columns.board {
            @match (is_empty, board.others) {
                (true, 0) => (parts::empty_state("There is no task yet.")),
                (true, _) => (parts::empty_state("No task matches.")),
                (false, _) => @for view in &board.columns { (column(view, limit)) },
            }
        }
    })
}

fn column(view: &ColumnView, limit: u32) -> Markup {
    let more = view.count.saturating_sub(view.tasks.len() as u64);
    html! {
        section.column.(view.column).empty[view.count == 0] id={ "column-" (view.column) } {
            h2 { (board::column_name(view.column)) span.count { (view.count) } }
            ul { @for task in &view.tasks { (card(task)) } }
            @if more > 0 && limit < MAX_LIMIT {
                button type="button" name="limit" value=(limit * 4) data-query { (more) " more" }
            } @else if more > 0 {
                p.faint { (more) " more; search to find them" }
            }
        }
    }
}

fn card(task: &TaskView) -> Markup {
    html! {
        li id={ "card-" (task.id) } {
            a.card id={ "open-" (task.id) } href=(parts::link(&task.id)) {
                b { (printable(&task.title)) }
                span.faint.id { (parts::project(task)) (task.id) }
                span.marks { (parts::pill(&card::state(task))) span.figures { (parts::figures(task)) } }
                @if let Some(holder) = board::engine_holder(task) { span.faint.id { "by " (printable(holder)) } }
            }
        }
    }
}
