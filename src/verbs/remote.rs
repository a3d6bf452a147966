//! Calling a verb for a client that is no terminal, and takes its notes with its answer.

use std::cell::RefCell;
use std::path::Path;

use serde_json::Value;
use tokio::task;

use super::Context;
use super::reply::Reply;
use super::table::{Entry, Request};
use crate::domain::caller::Caller;
use crate::domain::error::{Error, Result};
use crate::domain::id::TaskId;
use crate::engine::notice::{Notice, Notices};
use crate::workspace::Workspace;

pub struct Answer {
    pub reply: Reply,
    pub notes: Vec<String>,
}

#[derive(Default)]
pub struct Notes(RefCell<Vec<String>>);

impl Notes {
    pub fn hear(&self, notice: Notice) {
        if let Notice::Note(text) | Notice::Warning(text) = notice {
            self.0.borrow_mut().push(text);
        }
    }

    pub fn take(&self) -> Vec<String> {
        self.0.take()
    }
}

impl<'a> Context<'a> {
    pub fn remote(dir: &Path, caller: Caller, notices: Notices<'a>) -> Self {
        Self {
            workspace: Workspace::open(dir.into()),
            caller,
            notices,
            own_claims: Vec::new(),
            owns_stdin: false,
        }
    }
}

pub fn call(
    dir: &Path,
    caller: Caller,
    own_claims: Vec<(TaskId, u64)>,
    verb: &Entry,
    request: Value,
) -> Result<Answer> {
    let request = with_own_key(&caller, request);
    let notes = Notes::default();
    let hear = |notice: Notice| notes.hear(notice);
    let mut context = Context { own_claims, ..Context::remote(dir, caller, &hear) };
    let reply = verb.call(&Request::Json(&request), &mut context)?;
    refuse_unmerged(&reply).map(|()| Answer { reply, notes: notes.take() })
}

/// Such a client has no exit code to tell it.
fn refuse_unmerged(reply: &Reply) -> Result<()> {
    let Reply::Merged(tasks) = reply else { return Ok(()) };
    let Some(task) = tasks.all().iter().find(|task| !task.has_landed()) else { return Ok(()) };
    let failure = task.failure.as_ref().map(|it| &it.reason);
    let reason =
        failure.or(task.merge.as_ref().and_then(|it| it.reason.as_ref())).or(task.note.as_ref());
    let reason = reason.cloned().unwrap_or_else(|| format!("it is {}", task.status.spoken()));
    Err(Error::refused(format!("{} was not merged: {reason}", task.id)))
}

/// Each name has idempotency keys of its own, wherever it calls from, so that none gets another's answer.
pub(super) fn with_own_key(caller: &Caller, mut request: Value) -> Value {
    if let Some(Value::String(key)) = request.get_mut("key")
        && !key.trim().is_empty()
    {
        let name = caller.actor.split('@').next().unwrap_or_default();
        *key = format!("{}:{name}@{}", caller.source, key.trim());
    }
    request
}

/// For a surface that runs on an async runtime, since verbs block.
pub async fn aside<T: Send + 'static>(
    work: impl FnOnce() -> Result<T> + Send + 'static,
) -> Result<T> {
    task::spawn_blocking(work).await.map_err(|cause| Error::failed(cause.to_string()))?
}
