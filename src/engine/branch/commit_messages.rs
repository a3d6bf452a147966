//! This module chooses the message of each commit that is made for a task, with secrets masked.

use std::path::PathBuf;

use crate::domain::commit_message::CommitMessage;
use crate::domain::error::Result;
use crate::domain::run::CallOutcome;
use crate::domain::text::Text;
use crate::projections::task::Task;
use crate::store::Store;
use crate::workspace::secrets::Secrets;

/// Returns the one message for all the work of `task`: its agent's, or else one made from its title.
pub fn of_task(store: &Store, secrets: &Secrets, task: &Task) -> Result<CommitMessage> {
    let written = store.load(&task.work.commit_message)?;
    let written =
        written.and_then(|it| CommitMessage::written(&secrets.masked_for_publishing(&it)));
    // A title that was cut from the prompt may end in the middle of a token, where masking would
    // miss it. The subject is then made from the prompt.
    let (title, prompt) = (store.text(&task.spec.title)?, store.text(&task.spec.prompt)?);
    let is_cut =
        title.strip_suffix('…').is_some_and(|start| prompt.trim_start().starts_with(start));
    let prose = secrets.masked_for_publishing(if is_cut { &prompt } else { &title });
    let of_id = || CommitMessage::from_prose(&format!("Do the task {}", task.id));
    let message = written.or_else(|| CommitMessage::from_prose(&prose)).or_else(of_id);
    message.ok_or_else(|| task.missing_error("title"))
}

/// Returns the function that writes the message of the task's next commit, given the files that the
/// commit changes.
pub fn of_iteration(
    store: &Store,
    secrets: &Secrets,
    task: &Task,
) -> Result<impl Fn(&[PathBuf]) -> String + use<>> {
    let (message, trailers) = (described(store, secrets, task)?, trailers(task));
    Ok(move |files: &[PathBuf]| {
        format!("{}{trailers}", message.clone().unwrap_or_else(|| CommitMessage::from_files(files)))
    })
}

/// Returns the trailers that tie a commit to the task's current iteration.
pub fn trailers(task: &Task) -> String {
    format!("Nightsmith-Task: {}\nNightsmith-Iteration: {}\n", task.id, task.work.iteration())
}

/// Returns what is known about the current iteration's changes, other than their files.
fn described(store: &Store, secrets: &Secrets, task: &Task) -> Result<Option<CommitMessage>> {
    let work = &task.work;
    let Some(current) =
        work.current.as_ref().filter(|it| it.outcome == Some(CallOutcome::Completed))
    else {
        return Ok(None);
    };
    let masked = |text: &Option<Text>| {
        store.load(text).map(|text| text.map(|it| secrets.masked_for_publishing(&it)))
    };
    let report = work.report.as_deref();
    // An agent repeats the task's message in each iteration, and then only its summary says what is new.
    let own = report.filter(|_| !current.repeats_commit_message || !work.has_changes());
    let own = own.map(|it| masked(&it.commit_message)).transpose()?.flatten();
    match own.and_then(|text| CommitMessage::written(&text)) {
        Some(message) => Ok(Some(message)),
        None if !work.has_changes() => of_task(store, secrets, task).map(Some),
        None if report.is_some_and(|it| it.question.is_none()) => {
            Ok(masked(&work.answer)?.and_then(|summary| CommitMessage::from_prose(&summary)))
        }
        None => Ok(None),
    }
}
