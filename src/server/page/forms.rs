//! This module renders the page's forms, and handles their submissions.

use axum::Json;
use axum::extract::rejection::JsonRejection;
use maud::{Markup, html};
use serde::{Deserialize, Serialize};
use serde_json::json;
use strum::{VariantArray, VariantNames};

use super::{PageRequest, parts};
use crate::api::actions::{self, ASSIGNEES, Action, ActionCall, NewTaskForm};
use crate::api::remote::run_blocking;
use crate::domain::error::{Error, Result};
use crate::domain::task::Priority;
use crate::domain::text::printable;
use crate::server::error::HttpError;
use crate::verbs::views::task::TaskView;

/// A `FormInput` is a submission of the form with a task's actions.
#[derive(Deserialize)]
#[serde(deny_unknown_fields)]
pub struct FormInput {
    action: Action,
    /// The message or reason that the person typed.
    #[serde(default)]
    words: String,
    /// The task's fingerprint at the time when the page first offered a decision.
    seen: String,
}

/// A `FormResponse` tells the page's script what to show after a form has succeeded.
#[derive(Serialize)]
pub struct FormResponse {
    /// The view to open next. If it is absent, the page stays where it is.
    link: Option<String>,
    /// The message that says what was done.
    news: String,
}

/// Renders the form with a button for each action that applies to `task`.
pub fn actions(task: &TaskView) -> Markup {
    let offered: Vec<_> =
        <Action as VariantArray>::VARIANTS.iter().filter(|it| it.applies_to(task)).collect();
    let question = task.question.as_ref().filter(|_| Action::Answer.applies_to(task));
    let prompt = if question.is_some() {
        "The number of a choice, or your own answer"
    } else {
        "A comment for the agent, or your reason"
    };
    html! {
        form #actions.actions.panel hidden[offered.is_empty()] data-post={ "/tasks/" (task.id) } {
            input type="hidden" name="seen" value=[offered.iter().any(|it| it.is_decision()).then(|| actions::fingerprint(task))];
            @if let Some(question) = question { p.question { (printable(&question.to_string())) } }
            textarea #words name="words" rows="1" placeholder=(prompt) aria-label=(prompt) hidden[!offered.iter().any(|it| it.accepts_text())] {}
            div #buttons.buttons {
                @for action in &offered {
                    button.(button_class(**action)) id={ "action-" (action) } name="action" value=(action)
                        data-confirm=[(**action == Action::Cancel).then_some("Cancel this task? Its branch is kept.")] { (action.label()) }
                }
            }
            @for warning in offered.iter().filter_map(|it| it.warning(task)) { p.faint { (warning) } }
        }
    }
}

/// Returns the CSS class of an action's button.
fn button_class(action: Action) -> &'static str {
    match action {
        Action::Approve
        | Action::Merge
        | Action::Finish
        | Action::Start
        | Action::Answer
        | Action::Accept => "primary",
        Action::Reject | Action::Discard | Action::Cancel => "danger",
        Action::Revise | Action::Steer | Action::SendBack | Action::Retry | Action::Archive => {
            "usual"
        }
    }
}

/// Renders the form for a new task.
pub fn new_task(request: &PageRequest) -> Result<Markup> {
    let projects = request.client.projects()?;
    Ok(html! {
        header.top { h1 { "New task" } }
        form.new.panel data-post="/new" {
            label { "Title" input name="title" required autocomplete="off" placeholder="Fix the JWT refresh race"; }
            label { "Description" textarea name="description" rows="6" placeholder="What should be done, and how to tell that it is done" {} }
            label {
                "Validation"
                input.mono name="validate" autocomplete="off" autocapitalize="off" spellcheck="false" placeholder="The project's usual test command";
            }
            div.choices {
                label { "For" select name="kind" { @for (name, kind) in ASSIGNEES { option value=(kind) { (name) } } } }
                label {
                    "Priority"
                    select name="priority" { option value="" { "usual" } @for it in <Priority as VariantNames>::VARIANTS { option { (it) } } }
                }
                label {
                    "Project"
                    select name="project" {
                        option value="" { "where the server runs" }
                        @for it in &projects { option value=(it.name) { (printable(&it.name)) } }
                    }
                }
            }
            div.buttons { button.primary { "Create" } }
        }
    })
}

/// Handles the form for a new task.
pub async fn create(
    request: PageRequest,
    form: Result<Json<NewTaskForm>, JsonRejection>,
) -> Result<Json<FormResponse>, HttpError> {
    let call = read(form)?.call()?;
    let outcome = run_blocking(move || request.client.perform(call)).await?;
    Ok(Json(FormResponse {
        link: outcome.task.map(|task| parts::link(&task.id)),
        news: outcome.message,
    }))
}

/// Handles the form with a task's actions. If the action takes no text, any typed text is added to
/// the task as a comment.
pub async fn act(
    request: PageRequest,
    form: Result<Json<FormInput>, JsonRejection>,
) -> Result<Json<FormResponse>, HttpError> {
    let FormInput { action, words, seen } = read(form)?;
    let act = move || {
        let (client, task) = (&request.client, request.client.show(&request.id)?);
        let mut message = client.perform(action.call(&task, seen, &words)?)?.message;
        if !action.accepts_text() && !words.trim().is_empty() {
            let comment =
                ActionCall::new("comment", json!({ "id": task.id, "message": words }), "");
            if let Err(error) = client.perform(comment) {
                message = format!("{message}, but without your comment: {error}");
            }
        }
        Ok(FormResponse { link: None, news: message })
    };
    Ok(Json(run_blocking(act).await?))
}

fn read<T>(form: Result<Json<T>, JsonRejection>) -> Result<T> {
    form.map(|json| json.0).map_err(|cause| Error::invalid(cause.body_text()))
}
