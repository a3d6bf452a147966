//! This module renders the list of graphs, and draws one graph with the state of each step.

use std::collections::{HashMap, HashSet};
use std::fmt::Write;

use maud::{Markup, html};

use super::layout::{self, GraphLayout, Pixel, STEP_HEIGHT, STEP_WIDTH};
use super::{PageRequest, holdups, parts};
use crate::domain::error::Result;
use crate::domain::id::TaskId;
use crate::domain::task::Status;
use crate::domain::text::{one_line, pluralize};
use crate::render::{self, events, graph};
use crate::verbs::plans::dag::{GraphView, StepView};

/// The most graphs or steps in a list.
const MAX_ROWS: usize = 200;
/// The widest drawing that can still be read when it is shrunk to fit. A wider one scrolls.
const MAX_SHRUNK_WIDTH: i32 = 1600;
const TITLE_CHARS: usize = 120;

pub fn list(request: &PageRequest) -> Result<Markup> {
    let graphs = request.client.graphs()?;
    Ok(html! {
        header.top { h1 { "Graphs" } }
        @if graphs.is_empty() {
            (parts::empty_state("There is no graph yet; `nightsmith dag -f FILE` submits one."))
        } @else {
            ul.rows.panel {
                @for it in graphs.iter().rev().take(MAX_ROWS) {
                    li { a href={ "#/graphs/" (it.id) } {
                        span.what { b { (it.id) } span.faint { (render::status::counts(&it.counts)) } }
                        (parts::pill(&graph::graph_state(it)))
                        span.figures { (events::local_time(it.created_at, "%F")) }
                    } }
                }
            }
            @if graphs.len() > MAX_ROWS { p.faint { (pluralize(graphs.len() - MAX_ROWS, "earlier graph")) " left out" } }
        }
    })
}

/// Draws a graph, and lists the steps that have a reason to show. If the graph is too large to
/// draw, lists its steps instead.
pub fn view(request: &PageRequest) -> Result<Markup> {
    let graph = request.client.graph(&request.id)?;
    let mut numbers = HashMap::new();
    let mut dependencies = Vec::new();
    for step in &graph.steps {
        dependencies
            .push(step.depends_on.iter().filter_map(|id| numbers.get(id).copied()).collect());
        numbers.insert(&step.id, numbers.len());
    }
    let layout = layout::compute(&dependencies);
    let mut listed: Vec<_> =
        graph.steps.iter().filter(|step| layout.is_none() || step.reason.is_some()).collect();
    listed
        .sort_by_key(|step| matches!(step.status, Status::Todo | Status::Done | Status::Canceled));
    Ok(html! {
        header.task {
            h1 { (graph.id) }
            p.marks { (parts::pill(&graph::graph_state(&graph))) span.faint { (render::status::counts(&graph.counts)) } }
        }
        (holdups::view(request, stopped_steps(&graph), false)?)
        @match &layout {
            Some(layout) => div.drawing.panel { (drawing(&graph, layout)) },
            None => p.faint { "The graph is too large to draw. These are the first " (listed.len().min(MAX_ROWS)) " steps, the most pressing first." },
        }
        @if !listed.is_empty() { ul.rows.panel { @for step in listed.iter().take(MAX_ROWS) { (row(step)) } } }
    })
}

/// Returns the steps that have stopped while others wait for them, and then those that are next to start.
fn stopped_steps(graph: &GraphView) -> Vec<TaskId> {
    let awaited: HashSet<_> = graph.steps.iter().flat_map(|step| &step.blocked_by).collect();
    let (queued, others): (Vec<_>, Vec<_>) =
        graph.steps.iter().partition(|it| it.status == Status::Todo);
    let stopped =
        others.iter().filter(|it| it.status != Status::InProgress && awaited.contains(&it.id));
    let next = queued.iter().filter(|step| step.blocked_by.is_empty());
    stopped.chain(next).map(|step| step.id.clone()).collect()
}

fn row(step: &StepView) -> Markup {
    let reason = step.reason.as_deref().unwrap_or(step.id.as_str());
    html! {
        li { a href=(parts::link(&step.id)) {
            span.what { b { (one_line(&step.title, TITLE_CHARS)) } span.faint { (one_line(reason, 2 * TITLE_CHARS)) } }
            (parts::pill(&graph::state(step)))
        } }
    }
}

fn drawing(graph: &GraphView, layout: &GraphLayout) -> Markup {
    html! {
        svg.shrinks[layout.size.0 <= MAX_SHRUNK_WIDTH] width=(layout.size.0) height=(layout.size.1)
            viewBox={ "0 0 " (layout.size.0) " " (layout.size.1) } {
            marker #arrow viewBox="0 0 8 8" refX="8" refY="4" markerWidth="6" markerHeight="6" orient="auto" { path d="M0 0 8 4 0 8z" {} }
            @for edge in &layout.edges { path.edge d=(path(edge)) marker-end="url(#arrow)" {} }
            @for (step, (x, y)) in graph.steps.iter().zip(&layout.steps) {
                @let state = graph::state(step);
                foreignObject x=(x) y=(y) width=(STEP_WIDTH) height=(STEP_HEIGHT) {
                    a.step.(parts::class(state.tone)) href=(parts::link(&step.id)) title=(one_line(&step.title, TITLE_CHARS)) {
                        b { (graph.name(&step.id)) }
                        span.faint { (one_line(&step.title, TITLE_CHARS)) }
                        span { (state.text()) }
                    }
                }
            }
        }
    }
}

/// Returns the SVG path of an edge, which is horizontal within each rank and curved between ranks.
fn path(points: &[Pixel]) -> String {
    let mut path = format!("M{} {}", points[0].0 + STEP_WIDTH, points[0].1);
    for [(left, from), (right, to)] in points.array_windows() {
        let (start, middle) = (left + STEP_WIDTH, (left + STEP_WIDTH).midpoint(*right));
        _ = write!(path, "H{start}C{middle} {from} {middle} {to} {right} {to}");
    }
    path
}
