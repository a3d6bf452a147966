//! This module implements `log`, `comment` and `steer`, which each add one kind of note to a task.

use schemars::JsonSchema;
use serde::Deserialize;

use crate::domain::caller::Access;
use crate::domain::card::NoteKind;
use crate::domain::error::Result;
use crate::domain::event::Event;
use crate::domain::input::Name;
use crate::rules::decision::key_reused;
use crate::verbs::flags::common::{self, TaskArg};
use crate::verbs::outputs::ChangedTask;
use crate::verbs::{Context, Verb};

#[derive(clap::Args, Deserialize, JsonSchema)]
#[serde(transparent)]
pub struct Log {
    #[command(flatten)]
    note: NoteArgs,
}

impl Verb for Log {
    const ACCESS: Access = Access::Write;

    type Output = ChangedTask;

    fn run(self, context: &mut Context) -> Result<Self::Output> {
        self.note.add(NoteKind::Log, context)
    }
}

#[derive(clap::Args, Deserialize, JsonSchema)]
#[serde(transparent)]
pub struct Comment {
    #[command(flatten)]
    note: NoteArgs,
}

impl Verb for Comment {
    const ACCESS: Access = Access::Write;

    type Output = ChangedTask;

    fn run(self, context: &mut Context) -> Result<Self::Output> {
        self.note.add(NoteKind::Comment, context)
    }
}

#[derive(clap::Args, Deserialize, JsonSchema)]
#[serde(transparent)]
pub struct Steer {
    #[command(flatten)]
    note: NoteArgs,
}

impl Verb for Steer {
    const ACCESS: Access = Access::Write;

    type Output = ChangedTask;

    fn run(self, context: &mut Context) -> Result<Self::Output> {
        self.note.add(NoteKind::Steer, context)
    }
}

// `NoteArgs` holds the arguments that the three verbs share.
#[derive(clap::Args, Default, Deserialize, JsonSchema)]
#[serde(default, deny_unknown_fields)]
struct NoteArgs {
    #[command(flatten)]
    #[serde(flatten)]
    which: TaskArg,
    /// The text to add
    #[arg(value_name = "MESSAGE")]
    #[serde(skip)]
    words: Option<String>,
    /// The message text
    #[arg(short, long, value_name = "TEXT", allow_hyphen_values = true)]
    message: Option<String>,
    /// An idempotency key: a repeated request with the same key adds nothing
    #[arg(long)]
    key: Option<Name>,
}

impl NoteArgs {
    fn add(mut self, kind: NoteKind, context: &mut Context) -> Result<ChangedTask> {
        let message = common::positional_or_flag(
            "the message",
            self.which.take_next_positional(self.words),
            self.message,
        )?;
        let message = common::required_text("the message", &message.unwrap_or_default())?;
        if kind == NoteKind::Steer && context.workspace.find(self.which.name()?)?.approval.is_some()
        {
            context.require_person("steer a task that needs approval")?;
        }
        if kind == NoteKind::Steer {
            context.require_may_reword(self.which.name()?)?;
        }
        let key = self.key.as_ref().map(|key| &*key.0);
        let task = context.change(self.which.name()?, |decision, task| {
            let Some(request) = key.and_then(|key| decision.state.keyed_request(key)) else {
                let added = Event::NoteAdded { kind, message: message.clone() };
                return Ok(decision.emit_keyed(Some(&task.id), key, added));
            };
            task.notes.contains(&request.seq).then_some(request.seq).ok_or_else(key_reused)
        })?;
        if kind == NoteKind::Steer && task.is_asking() {
            context.note(format!("the agent gets this with your `nightsmith answer {}`", task.id));
        } else if kind == NoteKind::Steer && task.has_ended() {
            context.note(format!(
                "the task has ended; run `nightsmith retry {}` for an agent to act on this message",
                task.id
            ));
        }
        context.changed(&task)
    }
}
