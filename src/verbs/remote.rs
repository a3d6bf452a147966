//! Calling a verb for a client that is no terminal, and takes its notes with its answer.

use std::cell::RefCell;
use std::path::Path;

use serde_json::Value;

use super::Context;
use super::reply::Reply;
use super::table::{Entry, Request};
use crate::domain::caller::Caller;
use crate::domain::error::Result;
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
    request: &Value,
) -> Result<Answer> {
    let notes = Notes::default();
    let hear = |notice: Notice| notes.hear(notice);
    let mut context = Context { own_claims, ..Context::remote(dir, caller, &hear) };
    verb.call(&Request::Json(request), &mut context)
        .map(|reply| Answer { reply, notes: notes.take() })
}
