//! What can be asked of Nightsmith: one file a verb, and one table of them.
//!
//! A verb's struct is its flags, its JSON request and its schema at once. Defaults and checks
//! belong in its field types or in `run`, never in a clap attribute, which JSON would slip past.

mod cancel;
mod demo;
mod diff;
mod do_;
mod events;
mod list;
mod output;
mod rebuild;
pub mod reply;
mod retry;
mod run;
mod show;
mod status;
mod submit;
mod verify;
pub mod view;
mod workers;

use clap::{ArgMatches, Args, Command};
use schemars::JsonSchema;
use serde::de::DeserializeOwned;

use self::reply::Reply;
use crate::domain::caller::{Access, Caller};
use crate::domain::error::{Error, Result};
use crate::engine::notice::{Notice, Notices};
use crate::workspace::Workspace;

pub struct Context<'a> {
    pub workspace: Workspace,
    pub caller: Caller,
    pub notices: Notices<'a>,
}

impl Context<'_> {
    fn note(&self, note: impl Into<String>) {
        (self.notices)(Notice::Note(note.into()));
    }
}

trait Verb: Args + DeserializeOwned + JsonSchema {
    const ACCESS: Access = Access::Local;

    fn run(self, context: &mut Context) -> Result<Reply>;
}

pub static TABLE: [Entry; 15] = [
    entry::<do_::Do>("do", "Work one task now, and show its progress"),
    entry::<submit::Submit>("submit", "Queue a task for the engine"),
    entry::<run::Run>("run", "Start the engine: work the queue and the inbox"),
    entry::<demo::Demo>("demo", "Watch a task go from red to green in a scratch repository"),
    entry::<list::List>("list", "List tasks"),
    entry::<show::Show>("show", "Show one task"),
    entry::<diff::Diff>("diff", "Print what a task changed"),
    entry::<output::Output>("output", "Print what a task's agent and validation said"),
    entry::<status::Status>("status", "Show the engine, the queue and the spend"),
    entry::<workers::Workers>("workers", "Show the runners, and what dead ones left"),
    entry::<cancel::Cancel>("cancel", "Stop a task for good, keeping its branch"),
    entry::<retry::Retry>("retry", "Queue an ended task again, to go on from its branch"),
    entry::<events::Events>("events", "Print the log"),
    entry::<verify::Verify>("verify", "Check the log, the blobs and the snapshot"),
    entry::<rebuild::Rebuild>("rebuild", "Remake everything that is derived from the log"),
];

pub enum Request<'a> {
    Flags(&'a ArgMatches),
    Json(&'a str),
}

pub struct Entry {
    pub name: &'static str,
    pub about: &'static str,
    pub add_flags: fn(Command) -> Command,
    access: Access,
    run: fn(&Request, &mut Context) -> Result<Reply>,
}

impl Entry {
    pub fn call(&self, request: &Request, context: &mut Context) -> Result<Reply> {
        if context.caller.rights < self.access {
            return Err(Error::refused(format!("this caller may not use `{}`", self.name)));
        }
        (self.run)(request, context)
    }
}

const fn entry<V: Verb>(name: &'static str, about: &'static str) -> Entry {
    Entry { name, about, add_flags: V::augment_args, access: V::ACCESS, run: read_and_run::<V> }
}

fn read_and_run<V: Verb>(request: &Request, context: &mut Context) -> Result<Reply> {
    let verb = match request {
        Request::Flags(flags) => V::from_arg_matches(flags).map_err(|cause| cause.to_string()),
        Request::Json(json) => serde_json::from_str(json).map_err(|cause| cause.to_string()),
    };
    verb.map_err(|cause| Error::invalid(format!("bad request: {cause}")))?.run(context)
}
