//! This module renders the list of graphs, and the steps of one graph.

use super::status::counts;
use super::style::{Page, Span, Tone};
use super::{events, table};
use crate::domain::task::{Column, Status};
use crate::domain::text::{headline, one_line};
use crate::verbs::plans::dag::{GraphView, StepView};

const TITLE_CHARS: usize = 60;
const REASON_CHARS: usize = 120;

pub fn list(page: &mut Page, graphs: &[GraphView]) {
    if graphs.is_empty() {
        return page.plain("no graphs");
    }
    let row = |it: &GraphView| {
        vec![
            it.id.as_str().into(),
            graph_state(it),
            events::local_time(it.created_at, "%F %R").into(),
            counts(&it.counts).into(),
        ]
    };
    table(page, &["ID", "STATE", "CREATED", "STEPS"], graphs.iter().map(row));
}

/// Writes a graph's status, followed by a table of its steps.
pub fn steps(page: &mut Page, graph: &GraphView) {
    page.line([
        Tone::Strong.of(graph.id.as_str()),
        "  ".into(),
        graph_state(graph),
        format!("  {}", counts(&graph.counts)).into(),
    ]);
    let row = |step: &StepView| {
        let after: Vec<_> = step.depends_on.iter().map(|id| graph.name(id)).collect();
        let reason = step.reason.as_ref().map(|it| format!("\n{}", one_line(it, REASON_CHARS)));
        let title = headline(&step.title, TITLE_CHARS) + &reason.unwrap_or_default();
        vec![
            step.id.as_str().into(),
            state(step),
            headline(&after.join(", "), TITLE_CHARS).into(),
            title.into(),
        ]
    };
    table(page, &["ID", "STATE", "AFTER", "TITLE"], graph.steps.iter().map(row));
}

/// Returns a step's state as a short label, with its verdict once it is done.
pub fn state(step: &StepView) -> Span {
    match step.verdict {
        Some(verdict) if step.column == Column::ReadyToMerge => {
            Tone::Good.of(format!("done, {verdict}, ready to merge"))
        }
        Some(verdict) => Tone::Good.of(format!("done, {verdict}")),
        None if step.status == Status::Todo && !step.blocked_by.is_empty() => "blocked".into(),
        None => status(step.status),
    }
}

/// Returns a graph's state as a short label.
pub fn graph_state(graph: &GraphView) -> Span {
    if graph.blocked { Tone::Caution.of("blocked") } else { status(graph.status) }
}

fn status(status: Status) -> Span {
    match status {
        Status::Todo => "queued".into(),
        Status::InProgress => Tone::Strong.of("running"),
        Status::Done => Tone::Good.of("done"),
        Status::Failed => Tone::Bad.of("failed"),
        other => Tone::Caution.of(other.describe()),
    }
}
