//! This module renders a task's events as a timeline, grouped by iteration.

use maud::{Markup, html};

use super::parts;
use crate::agent;
use crate::domain::event::{Cost, Event};
use crate::domain::run::Ruling;
use crate::domain::text::{pluralize, printable};
use crate::render::style::Tone;
use crate::render::{events, replay};
use crate::verbs::history::replay::ReplayEvent;

const MAX_EVENTS: usize = 600;
const QUOTED_LINES: usize = 40;

pub fn view(history: &[ReplayEvent]) -> Markup {
    let shown: Vec<_> = history.iter().filter(|it| !is_bookkeeping(&it.event)).collect();
    let skipped = shown.len().saturating_sub(MAX_EVENTS);
    let stages = shown[skipped..].chunk_by(|last, next| {
        started_iteration(&next.event).is_none() && ruling(&last.event).is_none()
    });
    html! {
        ol #timeline.timeline {
            @if skipped > 0 { li.faint { (pluralize(skipped, "earlier event")) " left out" } }
            @for entries in stages { (stage(entries)) }
        }
    }
}

/// Returns true for the routine events that the timeline leaves out.
fn is_bookkeeping(event: &Event) -> bool {
    matches!(
        event,
        Event::StepStarted(_)
            | Event::SpendReserved { .. }
            | Event::CostRecorded(Cost { micro_usd: None, .. })
            | Event::TaskClaimed { dispatcher: Some(_), .. }
            | Event::ClaimRefreshed { .. }
            | Event::WorktreeAssigned { .. }
            | Event::WorktreeRemoved { .. }
            | Event::MergePrepared(_)
    )
}

/// Returns the number of the iteration that `event` starts, if it starts one.
fn started_iteration(event: &Event) -> Option<u32> {
    match event {
        Event::IterationStarted { iteration, .. }
        | Event::WorkSubmitted { iteration, .. }
        | Event::PartsGathered { iteration, .. } => Some(*iteration),
        _ => None,
    }
}

fn ruling(event: &Event) -> Option<&Ruling> {
    if let Event::IterationFinished { ruling, .. } = event { Some(ruling) } else { None }
}

/// Renders one iteration, or the events between two iterations.
fn stage(history: &[&ReplayEvent]) -> Markup {
    let number = started_iteration(&history[0].event);
    let state = match history.last().and_then(|last| ruling(&last.event)) {
        Some(Ruling::Pass { .. }) => Tone::Good.of("passed"),
        Some(Ruling::Retry { .. }) => Tone::Bad.of("failed"),
        Some(Ruling::NeedsPerson { .. }) => Tone::Caution.of("needs a person"),
        Some(Ruling::Void) => Tone::Plain.of("does not count"),
        None => Tone::Strong.of("open"),
    };
    html! {
        li.stage.(number.map_or("between", |_| parts::class(state.tone))) id={ "stage-" (history[0].seq) } {
            @if let Some(number) = number { h2 { "Iteration " (number) (parts::pill(&state)) } }
            ol { @for event in history { (entry(event)) } }
        }
    }
}

fn entry(ReplayEvent { ts, actor, event, .. }: &ReplayEvent) -> Markup {
    let (tone, sentence) = match event {
        // The stage's heading already shows the iteration's number.
        Event::IterationStarted { protocol, .. }
            if !agent::capabilities(protocol).takes_model_and_mode =>
        {
            (Tone::Plain, "started".into())
        }
        Event::IterationStarted { model, .. } => (Tone::Plain, format!("started, with {model}")),
        _ => events::describe(event),
    };
    let texts = replay::long_texts(event);
    let mut lines = texts.iter().filter_map(|text| text.inline()).flat_map(str::lines).peekable();
    let sentence = html! {
        span.(parts::class(tone)) { (parts::prose(&sentence)) }
        @if events::is_request(event) { span.faint { " · " (printable(actor)) } }
    };
    html! {
        li {
            time datetime=(ts) title=(events::date_time(*ts)) { (events::local_time(*ts, "%H:%M:%S")) }
            @if lines.peek().is_some() {
                details { summary { (sentence) } (parts::output(lines, QUOTED_LINES)) }
            } @else {
                div { (sentence) }
            }
        }
    }
}
