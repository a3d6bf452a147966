//! This module renders the view of one task: its state, its actions, and the selected tab.

use maud::{Markup, html};
use serde::Deserialize;
use strum::{Display, IntoStaticStr, VariantArray};

use super::{PageRequest, attempts, diff, forms, holdups, markdown, parts, timeline};
use crate::domain::error::{ErrorKind, Result};
use crate::domain::id::TaskId;
use crate::domain::task::Status;
use crate::domain::text::printable;
use crate::render::style::{Page, Tone};
use crate::render::{self, card, hierarchy, receipt};
use crate::verbs::control::output::StepOutput;
use crate::verbs::views::task::TaskView;

const OUTPUT_LINES: usize = 2000;
const LIVE_LINES: usize = 14;
const LIVE_ERROR_LINES: usize = 4;
/// The facts that lead the view, and are not repeated among its details.
const LEADING: [&str; 5] = ["answer", "assumed", "evidence", "untested", card::QUESTION];
/// The facts that explain the task's state. They are shown at the top of the view.
const REASONS: [&str; 5] = ["approval", card::WILL_RUN, "beware", "failure", "note"];

#[derive(Clone, Copy, PartialEq, Deserialize, Display, IntoStaticStr, VariantArray)]
enum TaskTab {
    Timeline,
    Diff,
    Receipt,
    Output,
    Attempts,
    Plan,
}

#[derive(Deserialize)]
struct TaskQuery {
    tab: Option<TaskTab>,
    iteration: Option<u32>,
}

pub fn view(request: &PageRequest) -> Result<Markup> {
    let (TaskQuery { tab, iteration }, task) =
        (request.query()?, request.client.show(&request.id)?);
    let has_plan = task.hierarchy.is_some() || task.interview.is_some();
    let tab = tab.unwrap_or(if has_plan { TaskTab::Plan } else { TaskTab::Timeline });
    let facts = card::facts(&task, true).into_iter().filter(|(name, _)| !LEADING.contains(name));
    let (reasons, facts): (Vec<_>, Vec<_>) = facts.partition(|(name, _)| REASONS.contains(name));
    let content = match tab {
        TaskTab::Timeline => timeline_tab(request, &task, &facts),
        TaskTab::Diff => diff::view(request, &task),
        TaskTab::Attempts => Ok(attempts::view(&task)),
        TaskTab::Receipt => receipt_tab(request, &task),
        TaskTab::Output => Ok(output_tab(request, &task, iteration)),
        TaskTab::Plan => Ok(plan_tab(&task)),
    };
    let content = content.or_else(|error| {
        if error.kind == ErrorKind::Refused {
            Ok(parts::empty_state(&error.message))
        } else {
            Err(error)
        }
    })?;
    let tabs = TaskTab::VARIANTS.iter().filter(|it| match it {
        TaskTab::Plan => has_plan,
        TaskTab::Attempts => !task.attempts.is_empty(),
        _ => true,
    });
    let tabs =
        tabs.map(|it| (it.into(), format!("{}?tab={it}", parts::link(&task.id)), *it == tab));
    Ok(html! {
        (header(&task))
        (holdups::view(request, waiting_tasks(&task), true)?)
        div #reasons {
            @for (name, reason) in &reasons {
                p.reason.(if task.status == Status::Failed { "bad" } else { "caution" }) tabindex="0" {
                    b { (name) ": " }
                    @if *name == card::WILL_RUN { (printable(reason)) } @else { (parts::prose(reason)) }
                }
            }
            @if task.has_unread_repair {
                p.reason.caution { a href={ (parts::link(&task.id)) "?tab=Diff&since=1" } { "Show only what the repair changed" } }
            }
        }
        (lead(&task))
        (forms::actions(&task))
        div #tabs { (parts::tabs("Views of the task", tabs)) }
        div id={ "side-" (tab) } { (content) }
    })
}

/// Returns the task itself if it waits, and any work that it is built on which cannot land.
fn waiting_tasks(task: &TaskView) -> Vec<TaskId> {
    let is_waiting = task.status == Status::Todo && task.interview.is_none()
        || task.merge.as_ref().is_some_and(|it| it.commit.is_none() && task.claim.is_none());
    let held = task.merged_first.iter().filter(|it| !it.may_land).map(|it| &it.id);
    held.chain(is_waiting.then_some(&task.id)).filter(|_| !task.archived).cloned().collect()
}

fn header(task: &TaskView) -> Markup {
    let pull = task.pull_request.as_ref().and_then(|it| it.url.as_ref().zip(it.number));
    html! {
        header.task {
            h1 { (printable(&task.title)) }
            p.marks {
                (parts::pill(&card::state(task)))
                span.faint.id { (parts::project(task)) (task.id) }
                span.figures { (parts::figures(task)) }
                @if let Some(goal) = &task.parent { a href=(parts::link(goal)) { "Part of " (goal) } }
                @if let Some(own) = &task.attempt_of { a href={ (parts::link(own)) "?tab=Attempts" } { "An attempt at " (own) } }
                @if let Some(graph) = &task.graph { a href={ "#/graphs/" (graph) } { "In the graph " (graph) } }
                @if let Some((url, number)) = pull.filter(|(url, _)| url.starts_with("http")) {
                    a href=(url) { "Pull request " (number) }
                }
                @if task.attempt_of.is_none() && task.status != Status::Done && !task.deleted {
                    a href={ (parts::link(&task.id)) "/edit" } { "Edit" }
                }
            }
        }
    }
}

/// Renders what the agent says of its work, beside what the tests and the reviewer show.
fn lead(task: &TaskView) -> Markup {
    let summary = task
        .answer
        .as_ref()
        .filter(|it| !it.trim().is_empty() && task.status != Status::InProgress);
    let summary =
        summary.filter(|it| task.question.as_ref().is_none_or(|open| open.question != **it));
    let has_evidence = task.verdict.is_some() || task.evidence.is_some();
    html! {
        div #lead {
            @if summary.is_some() || !task.assumptions.is_empty() {
                section.panel tabindex="0" aria-labelledby="summary" {
                    h2 #summary { "The agent's summary" }
                    @if let Some(summary) = summary { (markdown::render(summary)) }
                    @if !task.assumptions.is_empty() {
                        h2 { "It assumed" }
                        ul.bullets { @for it in &task.assumptions { li { (markdown::render(it)) } } }
                    }
                }
            }
            @if has_evidence {
                section.panel.evidence {
                    h2 { "The evidence" }
                    @if let Some(verdict) = task.verdict { p.sentence { (card::verdict(verdict)) "." } }
                    @if let Some(evidence) = &task.evidence { p { (printable(evidence)) } }
                    @if let Some(reason) = &task.untested { p.faint { "The agent on what is untested: " (printable(reason)) } }
                }
            }
        }
    }
}

fn step_heading(step: &StepOutput) -> Markup {
    html! { h2.live[step.ending.is_none()] { span.sentence { (parts::prose(&render::output::step_heading(step))) } } }
}

/// Renders the last lines of a step's two streams. Each has a box, so that neither hides the other.
fn streams(step: &StepOutput, output_lines: usize, error_lines: usize) -> Markup {
    html! {
        @if !step.lines.is_empty() || step.stderr.is_empty() {
            (parts::output(step.lines.iter().map(String::as_str), output_lines))
        }
        @if !step.stderr.is_empty() {
            p.faint.stream { "Standard error" }
            (parts::output(step.stderr.lines(), if step.lines.is_empty() { output_lines } else { error_lines }))
        }
    }
}

/// Renders the timeline tab: the output of any running step, the task's events and its details.
fn timeline_tab(
    request: &PageRequest,
    task: &TaskView,
    facts: &[(&str, String)],
) -> Result<Markup> {
    let history = request.client.replay(&request.id)?;
    let output = task.claim.as_ref().and_then(|_| request.client.output(&request.id, None).ok());
    let running =
        output.as_ref().and_then(|output| output.steps.iter().find(|step| step.ending.is_none()));
    Ok(html! {
        div.split data-live[task.claim.is_some()] {
            div {
                @if let Some(step) = running {
                    section #live.panel {
                        (step_heading(step))
                        (streams(step, LIVE_LINES, LIVE_ERROR_LINES))
                    }
                }
                (timeline::view(&history.events))
            }
            section.panel { h2 { "Details" } (parts::facts(facts)) }
        }
    })
}

/// Renders the receipt tab. It leaves out the task's own caveats, which are at the top of the view.
fn receipt_tab(request: &PageRequest, task: &TaskView) -> Result<Markup> {
    let receipt = request.client.receipt(&request.id)?;
    Ok(html! {
        @for caveat in receipt.caveats.iter().filter(|it| !task.caveats.contains(it)) { p.reason.caution { (caveat) } }
        section.panel { (parts::facts(&receipt::facts(&receipt))) }
    })
}

fn output_tab(request: &PageRequest, task: &TaskView, iteration: Option<u32>) -> Markup {
    let output = request.client.output(&request.id, iteration);
    let shown = output.as_ref().map(|it| it.iteration).ok().or(iteration);
    let names: Vec<_> = (0..=task.iterations)
        .map(|at| if at == 0 { "Base".into() } else { format!("Iteration {at}") })
        .collect();
    let link = |at| format!("{}?tab={}&iteration={at}", parts::link(&task.id), TaskTab::Output);
    let tabs = names.iter().zip(0..).map(|(name, at)| (name.as_str(), link(at), shown == Some(at)));
    html! {
        div data-live[task.claim.is_some()] {
            (parts::tabs("Iterations", tabs))
            @match &output {
                Err(error) => (parts::empty_state(&error.message)),
                Ok(output) => @for step in &output.steps {
                    section.panel {
                        (step_heading(step))
                        (streams(step, OUTPUT_LINES, OUTPUT_LINES))
                    }
                },
            }
        }
    }
}

fn plan_tab(task: &TaskView) -> Markup {
    let mut page = Page::default();
    hierarchy::plan(&mut page, task);
    if page.lines.is_empty() {
        return parts::empty_state("The planner has not asked a question or proposed a plan yet.");
    }
    html! {
        pre.tree.panel tabindex="0" {
            @for line in &page.lines {
                @for span in &line.spans {
                    @match span.text().parse().ok().filter(|_| span.tone == Tone::Strong && span.text().contains('-')) {
                        Some(id) => a href=(parts::link(&id)) { (id) },
                        None => span.(parts::class(span.tone)) { (span.text()) },
                    }
                }
                "\n"
            }
        }
    }
}
