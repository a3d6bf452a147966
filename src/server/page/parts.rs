//! This module holds the components that several views share.

use maud::{Markup, html};

use crate::domain::id::TaskId;
use crate::domain::task::Priority;
use crate::domain::text::{head_and_tail, pluralize, printable};
use crate::render;
use crate::render::style::{Span, Tone};
use crate::verbs::views::budget::BudgetView;
use crate::verbs::views::task::TaskView;

/// The longest line that is shown in full. The middle of a longer line is left out.
pub const LINE_BYTES: usize = 8 * 1024;

/// Returns the CSS class for `tone`.
pub fn class(tone: Tone) -> &'static str {
    match tone {
        Tone::Plain => "plain",
        Tone::Strong => "strong",
        Tone::Faint => "faint",
        Tone::Bad => "bad",
        Tone::Good => "good",
        Tone::Caution => "caution",
    }
}

/// Renders a state as a coloured badge.
pub fn pill(state: &Span) -> Markup {
    html! { span.pill.(class(state.tone)) { (prose(state.text())) } }
}

/// Renders a sentence, with the command between its two backticks as code. If there are more
/// backticks, some may belong to the command, so the text is left as it is.
pub fn prose(text: &str) -> Markup {
    let text = printable(text);
    html! {
        @if let [before, command, after] = text.split('`').collect::<Vec<_>>()[..] { (before) code { (command) } (after) }
        @else { (text) }
    }
}

/// Returns true if `text` tells the reader to run a verb or pass a flag, for which the page has buttons.
pub fn is_for_command_line(text: &str) -> bool {
    text.contains("`nightsmith ") || text.contains("pass --")
}

/// Returns a sentence without the clauses that are meant for the command line.
pub fn without_hint(sentence: &str) -> String {
    let clauses: Vec<_> = sentence.split("; ").collect();
    let kept: Vec<_> = (clauses.iter().zip(0..))
        .filter(|(clause, index)| *index == 0 || !is_for_command_line(clause))
        .map(|(clause, _)| *clause)
        .collect();
    // The last clause may have closed a bracket that an earlier one opened.
    let is_open =
        kept.len() < clauses.len() && kept.last().is_some_and(|it| it.rfind('(') > it.rfind(')'));
    kept.join("; ") + if is_open { ")" } else { "" }
}

/// Renders the name of a task's project, as it stands before the title.
pub fn project(task: &TaskView) -> Markup {
    html! { @if let Some(name) = &task.project { span.faint { (printable(name)) ": " } } }
}

/// Returns a task's priority if that is unusual, and its iterations and cost once it has them.
pub fn figures(task: &TaskView) -> String {
    let spend = task.spend_with_parts.unwrap_or(task.spend);
    let figures = [
        (task.priority != Priority::default()).then(|| format!("{} priority", task.priority)),
        (task.iterations > 0).then(|| pluralize(task.iterations, "iteration")),
        spend.usd().filter(|_| spend.calls > 0).map(|_| spend.to_string()),
    ];
    figures.into_iter().flatten().collect::<Vec<_>>().join(" · ")
}

/// Returns the link to a task's view. A task id contains nothing that needs URL encoding.
pub fn link(id: &TaskId) -> String {
    format!("#/tasks/{id}")
}

/// Renders labelled values as a definition list.
pub fn facts(rows: &[(&str, String)]) -> Markup {
    html! { dl.facts { @for (name, value) in rows { dt { (name) } dd { @if *name == "claim" { (prose(value)) } @else { (printable(value)) } } } } }
}

/// Renders a row of tabs. Each item is a name, a link, and whether that tab is the current one.
pub fn tabs<'a>(label: &str, all: impl IntoIterator<Item = (&'a str, String, bool)>) -> Markup {
    html! {
        nav.tabs aria-label=(label) {
            @for (name, link, is_shown) in all { a href=(link) aria-current=[is_shown.then_some("page")] { (name) } }
        }
    }
}

/// Renders the message of a view that has nothing to show.
pub fn empty_state(message: &str) -> Markup {
    html! { p.blank { (prose(message)) } }
}

/// Returns `part` as a percentage of `whole`, for a length in an SVG. Bars are drawn in SVG because
/// the Content Security Policy forbids inline styles.
pub fn percent(part: f64, whole: f64) -> String {
    format!("{:.2}%", if whole > 0.0 { (100.0 * part / whole).min(100.0) } else { 0.0 })
}

/// Renders a horizontal bar that is filled to `part` of `whole`.
pub fn bar(part: f64, whole: f64, tone: Tone) -> Markup {
    html! { svg.bar.(class(tone)) aria-hidden="true" { rect width=(percent(part, whole)) height="100%" rx="4" {} } }
}

pub fn budget(budget: &BudgetView) -> Markup {
    let tone = match budget {
        _ if budget.spent_usd >= budget.limit_usd => Tone::Bad,
        _ if budget.is_near => Tone::Caution,
        _ => Tone::Strong,
    };
    html! { div.budget { span { (render::status::budget(budget)) } (bar(budget.spent_usd, budget.limit_usd, tone)) } }
}

/// Renders the last `max_lines` lines of what a step printed.
pub fn output<'a>(lines: impl Iterator<Item = &'a str>, max_lines: usize) -> Markup {
    let lines: Vec<_> = lines.collect();
    let skipped = lines.len().saturating_sub(max_lines);
    html! {
        pre.output tabindex="0" {
            @if skipped > 0 { span.faint { (pluralize(skipped, "earlier line")) " left out\n" } }
            @for line in &lines[skipped..] { (printable(&head_and_tail(line, LINE_BYTES))) "\n" }
        }
    }
}
