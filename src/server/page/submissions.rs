//! This module handles the forms that the page submits.

use std::collections::VecDeque;
use std::fmt::Write;
use std::sync::{Arc, Mutex, OnceLock, PoisonError};
use std::time::Duration;

use axum::Json;
use axum::extract::State;
use axum::extract::rejection::JsonRejection;
use serde::{Deserialize, Serialize};
use serde_json::json;
use tokio::time::timeout;

use super::task_forms::NO_PROJECT;
use super::{PageRequest, parts};
use crate::api::actions::{Action, ActionCall, non_blank};
use crate::api::client::Client;
use crate::api::remote::run_blocking;
use crate::api::task_forms::{EditForm, NewTaskForm};
use crate::domain::error::{Error, Result};
use crate::domain::text::one_line;
use crate::server::AppState;
use crate::server::error::HttpError;

/// How long the page waits for a merge. It then shows the merge's progress, and can withdraw it.
const MERGE_WAIT: Duration = Duration::from_secs(3);
const REMEMBERED_RESPONSES: usize = 256;
const QUOTED_CHARS: usize = 200;

type Form<T> = Result<Json<T>, JsonRejection>;
/// The place for the response to one action. A repeated request waits there for the first one's.
type Slot = Arc<OnceLock<Result<FormResponse>>>;
type Response = Result<Json<FormResponse>, HttpError>;

/// An `ActionForm` is a submission of a form with a task's actions.
#[derive(Deserialize)]
#[serde(deny_unknown_fields)]
pub struct ActionForm {
    action: Action,
    /// The message or reason that the person typed.
    #[serde(default)]
    words: String,
    #[serde(default)]
    budget: String,
    #[serde(default)]
    comments: Vec<LineComment>,
    /// The task's fingerprint at the time when the page first offered a decision.
    #[serde(default)]
    seen: String,
    /// A random name that the browser keeps until it has had an answer.
    key: Option<String>,
}

/// A `LineComment` is a person's comment on a line of the diff, or on a whole file.
#[derive(Deserialize)]
struct LineComment {
    path: String,
    line: Option<u32>,
    /// True if the work removed the line, so that its number is the old file's.
    removed: bool,
    code: String,
    text: String,
}

/// A `FormResponse` tells the page's script what to show after a form has succeeded.
#[derive(Clone, Serialize)]
pub struct FormResponse {
    /// The view to open next. If it is absent, the page stays where it is.
    link: Option<String>,
    /// The message that says what was done.
    news: String,
}

/// `Responses` remembers the latest actions, so that one whose answer was lost is not carried out again.
#[derive(Default)]
pub struct Responses(Mutex<VecDeque<(blake3::Hash, Slot)>>);

impl Responses {
    /// Returns the place for the response to the request with this description.
    fn slot(&self, request: &str) -> Slot {
        let hash = blake3::hash(request.as_bytes());
        let mut all = self.0.lock().unwrap_or_else(PoisonError::into_inner);
        if let Some((_, slot)) = all.iter().find(|(own, _)| *own == hash) {
            return slot.clone();
        }
        all.truncate(REMEMBERED_RESPONSES);
        all.push_front((hash, Arc::default()));
        all[0].1.clone()
    }
}

pub async fn create(request: PageRequest, form: Form<NewTaskForm>) -> Response {
    let mut form = read(form)?;
    respond(move || {
        let mut client = request.client;
        let choices = client.project_choices()?;
        match choices.into_iter().find(|it| it.value == form.project) {
            Some(choice) if choice.folder.is_some() => {
                (client.folder, form.project) = (choice.folder, String::new());
            }
            None if form.project == NO_PROJECT => form.project.clear(),
            _ => {}
        }
        let outcome = client.perform(form.call()?)?;
        let link = outcome.task.map(|task| parts::link(&task.id));
        Ok(FormResponse { link, news: parts::without_hint(&outcome.message) })
    })
    .await
}

/// An `EditSubmission` is an `EditForm`. Saving one twice does no harm, so its key is not needed.
#[derive(Deserialize)]
pub struct EditSubmission {
    #[serde(rename = "key")]
    _key: Option<String>,
    #[serde(flatten)]
    form: EditForm,
}

pub async fn edit(request: PageRequest, form: Form<EditSubmission>) -> Response {
    let form = read(form)?.form;
    respond(move || {
        let task = request.client.show(&request.id)?;
        let news = request.client.perform(form.call(&task)?)?.message;
        Ok(FormResponse { link: Some(parts::link(&task.id)), news })
    })
    .await
}

#[derive(Deserialize)]
pub struct UnpauseForm {
    agent: String,
}

/// Ends the pause of an agent that has met a rate limit.
pub async fn unpause(request: PageRequest, form: Form<UnpauseForm>) -> Response {
    let call =
        ActionCall::new("unpause", json!({ "agent": read(form)?.agent }), "The pause has ended");
    respond(move || Ok(FormResponse { link: None, news: request.client.perform(call)?.message }))
        .await
}

pub async fn act(State(app): AppState, request: PageRequest, form: Form<ActionForm>) -> Response {
    let (form, PageRequest { client, id, .. }) = (read(form)?, request);
    let describe = |key| json!([key, client.caller.actor, id, form.action.label(), form.text()]);
    let slot = form.key.as_ref().map(|key| app.responses.slot(&describe(key).to_string()));
    let (is_merge, news) = (form.action == Action::Merge, format!("The merge of {id} has begun"));
    let response = respond(move || {
        slot.unwrap_or_default().get_or_init(|| form.perform(&client, &id)).clone()
    });
    if !is_merge {
        return response.await;
    }
    timeout(MERGE_WAIT, response).await.unwrap_or(Ok(Json(FormResponse { link: None, news })))
}

impl ActionForm {
    /// Returns what the person wrote, with each comment under its file and line.
    fn text(&self) -> String {
        if self.action == Action::RaiseBudget {
            return self.budget.trim().trim_start_matches('$').into();
        }
        let mut text = self.words.trim().to_owned();
        for LineComment { path, line, removed, code, text: comment } in &self.comments {
            let code = one_line(code, QUOTED_CHARS);
            _ = match line {
                Some(line) if *removed => {
                    write!(text, "\n\n{path}, the removed line {line}:\n> {code}")
                }
                Some(line) => write!(text, "\n\n{path}:{line}\n> {code}"),
                None => write!(text, "\n\n{path}"),
            };
            _ = write!(text, "\n{}", comment.trim());
        }
        text
    }

    /// Carries out the action. If it takes no text, any typed text is added to the task as a comment.
    fn perform(&self, client: &Client, id: &str) -> Result<FormResponse> {
        let task = client.show(id)?;
        let message =
            client.perform(self.action.call(&task, self.seen.clone(), &self.text())?)?.message;
        let mut news = parts::without_hint(&message);
        let is_unused = !self.action.accepts_text() || self.action == Action::RaiseBudget;
        if let Some(words) = non_blank(&self.words).filter(|_| is_unused) {
            let comment =
                ActionCall::new("comment", json!({ "id": task.id, "message": words }), "");
            news = match client.perform(comment) {
                Ok(_) => {
                    format!("{news}; your text is kept as a comment, and was not sent to the agent")
                }
                Err(error) => format!("{news}, but without your comment: {error}"),
            };
        }
        Ok(FormResponse { link: None, news })
    }
}

/// Runs `handle`, and leaves out of its error any hint that is meant for the command line.
async fn respond(handle: impl FnOnce() -> Result<FormResponse> + Send + 'static) -> Response {
    let response = run_blocking(handle).await.map_err(|error| Error {
        hint: error.hint.filter(|hint| !parts::is_for_command_line(hint)),
        ..error
    });
    Ok(Json(response?))
}

fn read<T>(form: Form<T>) -> Result<T> {
    form.map(|json| json.0).map_err(|cause| Error::invalid(cause.body_text()))
}
