//! This module lists every verb, grouped by purpose. Each entry has the verb's name, summary, schemas
//! and access level, and the function through which every interface calls it.

use std::any::TypeId;

use clap::Command;
use schemars::{JsonSchema, Schema, SchemaGenerator};

use super::call::{self, AnyOutput, VerbArguments};
use crate::domain::caller::Access;
use crate::domain::error::Result;
use crate::render::Render;
use crate::verbs::admin::{
    backup, cc, doctor, export, gc, health, import, info, projects, rebuild, repair, service,
    setup, store, token, verify, workers,
};
use crate::verbs::cards::{
    archive, attach, board, create, delete, duplicate, edit, list, logs, next_id, show,
};
use crate::verbs::claims::{claim, done, move_, refresh, release, wontfix};
use crate::verbs::control::{
    answer, cancel, diff, note, open, output, pause, retry, schedule, status, why,
};
use crate::verbs::history::{
    costs, directives, events, insights, memory, metrics, prompt, replay, report,
};
use crate::verbs::plans::{add, autopilot, dag, plan};
use crate::verbs::review::{approve, check, choose, guard, morning, receipt};
use crate::verbs::work::pr;
use crate::verbs::work::{demo, do_, merge, run, submit};
use crate::verbs::{Context, Verb};

/// A `VerbGroup` is a set of verbs that the help lists under one heading.
pub struct VerbGroup {
    pub purpose: &'static str,
    pub verbs: &'static [VerbEntry],
}

/// All verbs, in the order of the help. The last group is for people who come from other tools.
pub static GROUPS: [VerbGroup; 9] = [
    VerbGroup {
        purpose: "Start here",
        verbs: &[
            entry::<demo::Demo>("demo", "Run a sample task in a scratch repository"),
            entry::<do_::Do>("do", "Run one task now, and show its progress"),
            entry::<submit::Submit>("submit", "Queue a task for the engine"),
            entry::<run::Run>("run", "Start the engine, which runs the queued tasks"),
            entry::<report::Report>(
                "report",
                "Summarize what finished, what failed and what needs you",
            ),
            entry::<morning::Review>(
                "review",
                "Go through the tasks that wait for you, one by one",
            ),
            entry::<board::Board>("board", "Show the task board, and act on tasks from it"),
            entry::<merge::Merge>(
                "merge",
                "Merge done tasks into their target, if they pass there",
            ),
            entry::<pr::Pr>("pr", "Open a pull request for a task, and follow it"),
            entry::<list::List>("list", "List tasks"),
            entry::<show::Show>("show", "Show one task"),
        ],
    },
    VerbGroup {
        purpose: "Build something larger",
        verbs: &[
            entry::<dag::Dag>("dag", "Submit, list or draw graphs of tasks"),
            entry::<plan::Plan>("plan", "Break a goal into parts, through an interview"),
            entry::<autopilot::Autopilot>(
                "autopilot",
                "Turn automatic planning and building of a goal on or off",
            ),
            entry::<add::AddMilestone>("add-milestone", "Add a milestone to a goal"),
            entry::<add::AddSlice>("add-slice", "Add a slice to a milestone"),
            entry::<add::AddFeature>("add-feature", "Add a feature to a slice"),
            entry::<add::AddAssertion>(
                "add-assertion",
                "Add a statement that a reviewer must confirm",
            ),
            entry::<autopilot::ActivateSlice>("activate-slice", "Start the work on one slice"),
        ],
    },
    VerbGroup {
        purpose: "Follow and direct the work",
        verbs: &[
            entry::<status::Status>("status", "Show the engine, the queue and the spend"),
            entry::<diff::Diff>("diff", "Print what a task changed"),
            entry::<output::Output>("output", "Print what a task's agent and validation printed"),
            entry::<why::Why>("why", "Explain why a task is waiting or has stopped"),
            entry::<schedule::Schedule>("schedule", "Show the schedules, and when each runs next"),
            entry::<note::Steer>("steer", "Send a message to a task's agent, even while it runs"),
            entry::<answer::Answer>("answer", "Answer a question from an agent or a planner"),
            entry::<open::Open>("open", "Take a task over, in a worktree of its branch"),
            entry::<pause::Pause>("pause", "Keep a task from starting, and stop its runner"),
            entry::<pause::Unpause>("unpause", "Resume a paused task"),
            entry::<cancel::Cancel>("cancel", "Cancel a task, keeping its branch"),
            entry::<retry::Retry>(
                "retry",
                "Give a task back to its agent, to continue from its branch",
            ),
        ],
    },
    VerbGroup {
        purpose: "Check the result",
        verbs: &[
            entry::<receipt::ReceiptArgs>(
                "receipt",
                "Print the evidence for a task's verdict, or check it again",
            ),
            entry::<check::CheckArgs>("check", "Put a branch or your own changes through the gate"),
            entry::<approve::Approve>(
                "approve",
                "Let a task start, or accept work that is in review",
            ),
            entry::<choose::Choose>("choose", "Take another of a task's attempts as its work"),
            entry::<approve::Reject>("reject", "Turn a task down, or discard its unmerged work"),
            entry::<guard::Guard>(
                "guard",
                "Keep Claude Code from stopping early, as its Stop hook",
            ),
        ],
    },
    VerbGroup {
        purpose: "Keep a board",
        verbs: &[
            entry::<create::Create>("create", "Create a card on the board"),
            entry::<edit::Edit>("edit", "Change a card, or triage it with --kind"),
            entry::<note::Comment>("comment", "Comment on a task"),
            entry::<attach::Attach>("attach", "Attach a file to a task"),
            entry::<duplicate::Duplicate>("duplicate", "Create a card as a copy of another"),
            entry::<archive::Archive>("archive", "Take a task off the board"),
            entry::<archive::Unarchive>("unarchive", "Put an archived task back on the board"),
            entry::<delete::Delete>("delete", "Delete a task; its history stays in the log"),
        ],
    },
    VerbGroup {
        purpose: "Take work yourself",
        verbs: &[
            entry::<claim::Claim>("claim", "Claim a task, or the best ready one with --next"),
            entry::<refresh::Refresh>("refresh", "Extend your claim"),
            entry::<release::Release>("release", "Release your claim on a task"),
            entry::<done::Done>("done", "Finish a task that you worked on, if it passes the gate"),
        ],
    },
    VerbGroup {
        purpose: "Look back",
        verbs: &[
            entry::<costs::Costs>("costs", "Show spending by period, model, project and task"),
            entry::<metrics::Metrics>(
                "metrics",
                "Show how tasks went, by model, skill and project",
            ),
            entry::<insights::Insights>(
                "insights",
                "Find repeated failures, flaky tests and poor models",
            ),
            entry::<replay::Replay>("replay", "Show the full history of one task"),
            entry::<prompt::Prompt>(
                "prompt",
                "Print a task's full prompt, and the source of each part",
            ),
            entry::<memory::Memory>("memory", "Search and edit what is remembered for later tasks"),
            entry::<directives::Directives>(
                "directives",
                "Print your standing instructions to every agent",
            ),
            entry::<events::Events>("events", "Print the log"),
        ],
    },
    VerbGroup {
        purpose: "Look after the workspace",
        verbs: &[
            entry::<setup::Setup>("setup", "Create a first config by answering a few questions"),
            entry::<setup::Init>("init", "Give this project a workspace of its own"),
            entry::<import::Import>("import", "Import another tool's tasks, without starting them"),
            entry::<export::Export>("export", "Write the tasks as JSON, or as Markdown files"),
            entry::<info::Info>("info", "Show each setting, and where it comes from"),
            entry::<projects::Projects>("projects", "List the named projects, or show one"),
            entry::<cc::Install>("cc-install", "Add the MCP server and the guard to Claude Code"),
            entry::<cc::Uninstall>(
                "cc-uninstall",
                "Remove the MCP server and the guard from Claude Code",
            ),
            entry::<health::Health>("health", "Check quickly that the store can be read"),
            entry::<doctor::Doctor>(
                "doctor",
                "Check that everything is set up for unattended work",
            ),
            entry::<token::Token>("token", "Print the token that the HTTP server asks for"),
            entry::<service::Service>("service", "Print a systemd or launchd unit for the engine"),
            entry::<workers::Workers>(
                "workers",
                "Show the engines, the runners and leftovers of dead runners",
            ),
            entry::<store::Store>(
                "store",
                "Move the log to PostgreSQL for a fleet, or back to a file",
            ),
            entry::<gc::Gc>("gc", "Remove old transcripts, merged branches and idle worktrees"),
            entry::<backup::Backup>(
                "backup",
                "Back up the log and your settings, even while agents run",
            ),
            entry::<repair::Repair>("repair", "Recover as much as possible from a damaged log"),
            entry::<verify::Verify>("verify", "Check the log, the blobs and the snapshot"),
            entry::<rebuild::Rebuild>("rebuild", "Rebuild everything that is derived from the log"),
        ],
    },
    VerbGroup {
        purpose: "For users of noetic and mentat",
        verbs: &[
            entry::<move_::Move>("move", "Move a card to a column"),
            entry::<note::Log>("log", "Add a progress note to a task"),
            entry::<logs::Logs>("logs", "Print a task's notes and comments"),
            entry::<wontfix::Wontfix>(
                "wontfix",
                "Cancel a task that you claimed, without doing it",
            ),
            entry::<next_id::NextId>("next-id", "Print the id that `create --id next` would take"),
        ],
    },
];

/// Returns every verb, in the order of the help.
pub fn all() -> impl Iterator<Item = &'static VerbEntry> {
    GROUPS.iter().flat_map(|group| group.verbs)
}

/// Returns the verb called `name`.
///
/// Panics if there is no such verb, so `name` must never come unchecked from a request.
pub fn named(name: &str) -> &'static VerbEntry {
    all().find(|entry| entry.name == name).expect("a verb's name")
}

/// Returns the entry of the verb `V`.
pub fn of<V: Verb>() -> &'static VerbEntry {
    all().find(|entry| entry.type_id == TypeId::of::<V>()).expect("every verb is in the table")
}

/// A `SchemaFn` returns the JSON Schema of a type.
pub type SchemaFn = fn(&mut SchemaGenerator) -> Schema;

/// Returns a schema that refers to the schema of `T`. This function is a `SchemaFn`.
pub fn schema_of<T: JsonSchema>(generator: &mut SchemaGenerator) -> Schema {
    generator.subschema_for::<T>()
}

/// A `VerbEntry` describes and runs one verb, for a caller that knows the verb only by its name.
pub struct VerbEntry {
    pub name: &'static str,
    /// The one-line summary that the help shows.
    pub about: &'static str,
    /// Adds the verb's flags to a clap command.
    pub add_flags: fn(Command) -> Command,
    /// The rights that a caller needs.
    pub access: Access,
    pub request_schema: SchemaFn,
    pub output_schema: SchemaFn,
    type_id: TypeId,
    run: fn(&str, &VerbArguments, &mut Context) -> Result<Box<dyn AnyOutput>>,
}

impl VerbEntry {
    pub fn call(
        &self,
        request: &VerbArguments,
        context: &mut Context,
    ) -> Result<Box<dyn AnyOutput>> {
        (self.run)(self.name, request, context)
    }
}

const fn entry<V: Verb<Output: Render>>(name: &'static str, about: &'static str) -> VerbEntry {
    VerbEntry {
        name,
        about,
        add_flags: V::augment_args,
        access: V::ACCESS,
        request_schema: V::json_schema,
        output_schema: schema_of::<V::Output>,
        type_id: TypeId::of::<V>(),
        run: |name, request, context| Ok(Box::new(call::run::<V>(name, request, context)?)),
    }
}
