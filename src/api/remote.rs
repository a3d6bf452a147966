//! This module calls verbs for callers that have no terminal. The notes and warnings that a
//! terminal would print are collected and returned with the output.

use std::cell::RefCell;
use std::path::Path;

use serde_json::Value;
use tokio::task;

use super::call::{self, AnyOutput, VerbArguments};
use super::table;
use crate::domain::caller::Caller;
use crate::domain::error::{Error, Result};
use crate::domain::id::TaskId;
use crate::engine::notice::{Notice, Notices};
use crate::verbs::outputs::VerbOutput;
use crate::verbs::{Context, Verb};
use crate::workspace::Workspace;

/// `Notes` collects the notes and warnings that a verb emits while it runs.
#[derive(Default)]
pub struct Notes(RefCell<Vec<String>>);

impl Notes {
    /// Keeps the text of a note or a warning, and ignores any other notice.
    pub fn record(&self, notice: Notice) {
        if let Notice::Note(text) | Notice::Warning(text) = notice {
            self.0.borrow_mut().push(text);
        }
    }

    /// Returns the collected notes, and leaves the list empty.
    pub fn take(&self) -> Vec<String> {
        self.0.take()
    }
}

impl<'a> Context<'a> {
    /// Creates a context for a caller that has no standard input and holds no claim.
    pub fn remote(dir: &Path, caller: Caller, notices: Notices<'a>) -> Self {
        Self {
            workspace: Workspace::open(dir.into()),
            caller,
            notices,
            own_claims: Vec::new(),
            owns_stdin: false,
            folder: None,
        }
    }
}

/// Prefixes the request's idempotency key with the caller's source and name, so that one caller
/// never gets the result of another's request. The caller's address is left out, so that a retry
/// from another address still matches.
pub fn with_scoped_key(caller: &Caller, mut request: Value) -> Value {
    if let Some(Value::String(key)) = request.get_mut("key")
        && !key.trim().is_empty()
    {
        let name = caller.actor.split('@').next().unwrap_or_default();
        *key = format!("{}:{name}@{}", caller.source, key.trim());
    }
    request
}

/// Runs `work` on the async runtime's pool of blocking threads, since verbs block.
pub async fn run_blocking<T: Send + 'static>(
    work: impl FnOnce() -> Result<T> + Send + 'static,
) -> Result<T> {
    task::spawn_blocking(work).await.map_err(|cause| Error::failed(cause.to_string()))?
}

/// A `RemoteOutput` is a verb's output, with the notes and warnings that a terminal would have
/// printed beside it.
pub struct RemoteOutput<T = Box<dyn AnyOutput>> {
    pub output: T,
    pub notes: Vec<String>,
}

/// Calls the verb `V`.
pub fn call<V: Verb>(dir: &Path, caller: Caller, request: Value) -> Result<V::Output> {
    let name = table::of::<V>().name;
    let run =
        |request: &VerbArguments, context: &mut Context| call::run::<V>(name, request, context);
    let output = with_context(dir, caller, Vec::new(), request, run)?.output;
    output.remote_error().map_or(Ok(output), Err)
}

/// Calls a verb by its name. `own_claims` lists the task and token of each claim that the server
/// holds for the caller.
pub fn call_named(
    dir: &Path,
    caller: Caller,
    own_claims: Vec<(TaskId, u64)>,
    verb: &str,
    request: Value,
) -> Result<RemoteOutput> {
    let run =
        |request: &VerbArguments, context: &mut Context| table::named(verb).call(request, context);
    let answer = with_context(dir, caller, own_claims, request, run)?;
    answer.output.remote_error().map_or(Ok(answer), Err)
}

/// Calls a verb by its name, as if the caller were in `folder`.
pub fn call_named_in(
    dir: &Path,
    caller: Caller,
    folder: Option<&Path>,
    verb: &str,
    request: Value,
) -> Result<RemoteOutput> {
    let run = |request: &VerbArguments, context: &mut Context| {
        context.folder = folder.map(Into::into);
        table::named(verb).call(request, context)
    };
    let answer = with_context(dir, caller, Vec::new(), request, run)?;
    answer.output.remote_error().map_or(Ok(answer), Err)
}

fn with_context<T>(
    dir: &Path,
    caller: Caller,
    own_claims: Vec<(TaskId, u64)>,
    request: Value,
    run: impl FnOnce(&VerbArguments, &mut Context) -> Result<T>,
) -> Result<RemoteOutput<T>> {
    let request = with_scoped_key(&caller, request);
    let notes = Notes::default();
    let on_notice = |notice: Notice| notes.record(notice);
    let mut context = Context { own_claims, ..Context::remote(dir, caller, &on_notice) };
    let output = run(&VerbArguments::Json(&request), &mut context)?;
    Ok(RemoteOutput { output, notes: notes.take() })
}
