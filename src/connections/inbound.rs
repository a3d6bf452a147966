//! This module turns a received message into tasks.
//!
//! The outcome is written to the log, and `replies` later answers the sender from there.

use crate::domain::caller::{Access, Caller};
use crate::domain::config::Config;
use crate::domain::error::{Error, Result};
use crate::domain::event::Event;
use crate::domain::id::TaskId;
use crate::domain::link::Link;
use crate::domain::task::Source;
use crate::domain::text::one_line;
use crate::engine::intake::drafts::Intake;
use crate::engine::intake::project;
use crate::formats::chat;
use crate::formats::connections::ConnectionEntry;
use crate::formats::task_file::Draft;
use crate::rules::decision::Decision;
use crate::rules::lifecycle::{self, NewTask};
use crate::rules::trust;
use crate::sandbox::environment;
use crate::workspace::Workspace;
use crate::workspace::secrets::Secrets;

const SENDER_CHARS: usize = 40;

/// A `ReceivedMessage` is a message from someone who is allowed to submit tasks.
pub struct ReceivedMessage<'a> {
    pub entry: &'a ConnectionEntry,
    pub source: Source,
    pub sender: &'a str,
    /// An id that is the same each time the message is delivered.
    pub id: &'a str,
    /// The link to the place where replies go.
    pub origin: Link,
    /// The text that follows the trigger.
    pub text: &'a str,
}

/// An `IntakeResult` says what became of a received message.
pub enum IntakeResult {
    /// The message created these tasks.
    Accepted(Vec<TaskId>),
    /// The message answered this task's question.
    Answered(TaskId),
    /// An earlier delivery of the message created these tasks.
    Repeated(Vec<TaskId>),
    /// The message was refused for this reason, which is logged.
    Rejected(String),
    /// The message is not addressed to Nightsmith, or its sender may not submit tasks. Nothing is
    /// logged.
    Ignored(String),
}

/// Returns the words that address Nightsmith: the configured one, or else the default names with
/// `sign` in front.
pub fn triggers(configured: Option<&String>, sign: char) -> Vec<String> {
    configured.map_or_else(
        || ["nightsmith", "tasksmith"].map(|name| format!("{sign}{name}")).into(),
        |configured| vec![configured.clone()],
    )
}

/// Parses a chat message into tasks. `project` is the project of any task that names none.
pub fn parse_chat(
    workspace: &Workspace,
    config: &Config,
    text: &str,
    project: Option<&String>,
) -> Result<Vec<Draft>> {
    let mut drafts = chat::parse(text, Some(&project::names(&workspace.dir, config)))?;
    for draft in &mut drafts {
        draft.project = draft.project.take().or(project.cloned());
    }
    Ok(drafts)
}

impl ReceivedMessage<'_> {
    /// Submits the tasks that `read` returns, or logs why the message is rejected. An `Err` is
    /// never the message's fault, and means that the message should be delivered again.
    pub fn submit(
        &self,
        workspace: &mut Workspace,
        read: impl FnOnce(&Workspace, &Config) -> Result<Vec<Draft>>,
    ) -> Result<IntakeResult> {
        let (config, key) = (workspace.config()?, self.key());
        if let Some(earlier) = workspace.store.read(|state| Ok(state.keyed_request(&key)))? {
            return Ok(IntakeResult::Repeated(earlier.tasks));
        }
        let caller = self.caller();
        let intake = |drafts| {
            Intake::unattended(&workspace.dir, &config, self.source, &|_| {}).tasks(drafts)
        };
        let tasks = read(workspace, &config)
            .and_then(intake)
            .and_then(|tasks| trust::restrict_to_projects(self.entry, tasks));
        match tasks
            .and_then(|tasks| workspace.transact(&caller, |it| self.accept(it, &tasks, &key)))
        {
            Ok(committed) => Ok(committed.answer),
            Err(error) if error.kind.is_store_error() => Err(error),
            Err(error) => self.reject(workspace, &caller, &key, &error),
        }
    }

    /// Returns the idempotency key of whatever the message causes.
    pub(super) fn key(&self) -> String {
        format!("{}:{}", self.source, self.id)
    }

    pub(super) fn caller(&self) -> Caller {
        let actor = format!("{}@{}", one_line(self.sender, SENDER_CHARS), self.source);
        Caller { actor, source: self.source, rights: Access::Submit }
    }

    fn accept(
        &self,
        decision: &mut Decision,
        tasks: &[NewTask],
        key: &str,
    ) -> Result<IntakeResult> {
        if let Some(earlier) = decision.state.keyed_request(key) {
            return Ok(IntakeResult::Repeated(earlier.tasks));
        }
        let (ids, origin) =
            (lifecycle::submit(decision, tasks, Some(key))?, Box::new(self.origin.clone()));
        for id in &ids {
            decision.emit(id, Event::LinkAdded(origin.clone()));
        }
        decision.emit_keyed(None, Some(key), Event::MessageAccepted { origin });
        Ok(IntakeResult::Accepted(ids))
    }

    /// Logs the rejection under a key of its own. The message's key stays unused, so the message
    /// can be delivered again once the cause is fixed.
    pub(super) fn reject(
        &self,
        workspace: &mut Workspace,
        caller: &Caller,
        key: &str,
        error: &Error,
    ) -> Result<IntakeResult> {
        let secrets = Secrets::of(environment::secrets(&workspace.dir));
        let reason = secrets
            .masked(error.to_string().replace(&*workspace.dir.to_string_lossy(), "WORKSPACE"));
        let key = format!("{key}:{:.16}", blake3::hash(reason.as_bytes()).to_hex());
        let event = Event::MessageRejected {
            origin: Box::new(self.origin.clone()),
            text: secrets.masked(self.text).into(),
            reason: reason.as_str().into(),
        };
        workspace.transact(caller, |decision| {
            if decision.state.keyed_request(&key).is_none() {
                decision.emit_keyed(None, Some(&key), event.clone());
            }
            Ok(())
        })?;
        Ok(IntakeResult::Rejected(reason))
    }
}
