//! This module renders the forms with a task's actions. `submissions` handles them.

use maud::{Markup, html};
use strum::VariantArray;

use super::markdown;
use crate::api::actions::{self, Action};
use crate::domain::task::Status;
use crate::domain::text::printable;
use crate::verbs::views::task::TaskView;

/// Returns the actions that the page offers for `task`. Send back and Retry differ only in whether a
/// message is needed, so finished work gets the first, and failed work the second.
pub fn offered(task: &TaskView) -> Vec<Action> {
    let has_stopped = matches!(task.status, Status::Failed | Status::Canceled);
    let left_out = [Action::Choose, if has_stopped { Action::SendBack } else { Action::Retry }];
    let all = Action::VARIANTS.iter().copied();
    all.filter(|action| action.applies_to(task) && !left_out.contains(action)).collect()
}

/// Renders the form on a task's own view, with a button for each action that applies.
pub fn actions(task: &TaskView) -> Markup {
    let offered = offered(task);
    let prompt = match () {
        () if offered.contains(&Action::Answer) => "Your own answer",
        () if task.status == Status::AwaitingApproval => "Your reason",
        () if offered.contains(&Action::Approve) => "A message for the agent, or your reason",
        () => "A message for the agent",
    };
    let takes_text = offered.iter().any(|it| it.accepts_text() && *it != Action::RaiseBudget);
    let visible_warnings = [Action::Approve, Action::Start, Action::Merge, Action::Finish];
    html! {
        form #actions.actions.panel hidden[offered.is_empty()] data-post={ "/tasks/" (task.id) } data-task=(task.id) {
            (seen(task, &offered))
            @if offered.contains(&Action::Answer) { (question(task)) }
            div #comments {}
            textarea #words name="words" rows="1" placeholder=(prompt) aria-label=(prompt) hidden[!takes_text] {}
            div #buttons.buttons {
                @for action in &offered {
                    @if *action == Action::RaiseBudget { (budget_field()) }
                    (button(task, *action, Some(&format!("action-{action}"))))
                }
            }
            @for action in offered.iter().filter(|it| visible_warnings.contains(it)) {
                @if let Some(warning) = action.warning(task) { p.faint { (warning) } }
            }
        }
    }
}

/// Renders a form with these actions, for a row of a list. An action that needs a message shows its
/// field only when it is chosen.
pub fn compact(task: &TaskView, actions: &[Action]) -> Markup {
    let with_message = actions.iter().find(|it| it.needs_text() && **it != Action::RaiseBudget);
    html! {
        form.compact id={ "form-" (task.id) } data-post={ "/tasks/" (task.id) } data-task=(task.id) {
            (seen(task, actions))
            @if actions.contains(&Action::Answer) { (question(task)) }
            @for action in actions.iter().filter(|it| Some(*it) != with_message) {
                @if *action == Action::RaiseBudget { (budget_field()) }
                (button(task, *action, None))
            }
            @if let Some(action) = with_message {
                @let label = if *action == Action::Answer { "Your own answer" } else { "A message for the agent" };
                details open[*action == Action::Answer && task.question.as_ref().is_some_and(|it| it.choices.is_empty())] {
                    summary { @if *action == Action::Answer { "Answer in your own words" } @else { (action.label()) } "…" }
                    div.buttons { textarea name="words" rows="1" placeholder=(label) aria-label=(label) {} (button(task, *action, None)) }
                }
            }
        }
    }
}

/// Renders the form that makes the attempt with this number the task's work.
pub fn choose(task: &TaskView, number: usize) -> Markup {
    html! {
        form.compact id={ "choose-" (number) } data-post={ "/tasks/" (task.id) } {
            button name="action" value=(Action::Choose) data-words=(number) { "Choose attempt " (number) }
        }
    }
}

/// Renders the field that says which state of the task a decision is about.
fn seen(task: &TaskView, offered: &[Action]) -> Markup {
    let has_decision = offered.iter().any(|action| action.is_decision());
    html! { input type="hidden" name="seen" value=[has_decision.then(|| actions::fingerprint(task))]; }
}

/// Renders the task's open question, with a button for each choice.
fn question(task: &TaskView) -> Markup {
    html! {
        @if let Some(open) = &task.question {
            div.question {
                (markdown::render(&open.question))
                div.buttons {
                    @for choice in &open.choices {
                        button.choice name="action" value=(Action::Answer) data-words=(choice) { (printable(choice)) }
                    }
                }
            }
        }
    }
}

fn budget_field() -> Markup {
    html! { input.budget-field name="budget" inputmode="decimal" placeholder="New budget, $" aria-label="New budget in dollars"; }
}

fn button(task: &TaskView, action: Action, id: Option<&str>) -> Markup {
    use Action::{
        Accept, Answer, Approve, Cancel, Discard, Finish, Merge, RaiseBudget, Reject, Start,
    };
    let class = match action {
        Approve | Merge | Finish | Start | Answer | Accept | RaiseBudget => "primary",
        Reject | Discard | Cancel => "danger",
        _ => "usual",
    };
    let (label, warning) = (action.button_label(task), action.warning(task));
    // A row does not show an action's warning, so its button asks instead.
    let asks = action.needs_confirmation(task) || id.is_none() && warning.is_some();
    let question =
        || format!("{label}: “{}”?\n\n{}", printable(&task.title), warning.unwrap_or_default());
    html! { button.(class) id=[id] name="action" value=(action) data-confirm=[asks.then(question)] { (label) } }
}
