//! This module defines the flags and the argument checks that several verbs share.

use std::path::Path;
use std::rc::Rc;

use jiff::Span;
use schemars::JsonSchema;
use serde::Deserialize;

use crate::domain::budget::Period;
use crate::domain::error::{Error, ErrorKind, IoContext, OrLog, Result};
use crate::domain::input::Count;
use crate::domain::limits;
use crate::domain::task::Source;
use crate::domain::text::{Text, checked_text};
use crate::domain::time::Time;
use crate::engine::intake::project;
use crate::os::clock::ZONE;
use crate::os::files;
use crate::projections::task::Task;
use crate::rules::decision::Decision;
use crate::rules::leases::ClaimProof;
use crate::rules::scope::Scope;
use crate::verbs::Context;
use crate::workspace::Workspace;
use crate::workspace::locate::{self, GitFolders};

// A `TaskArg` names the task that a verb acts on, as a positional argument or with `--task`.
#[derive(clap::Args, Clone, Default, Deserialize, JsonSchema)]
#[serde(default)]
pub struct TaskArg {
    /// A task's id, or a prefix of it
    pub id: Option<String>,
    /// The same as ID
    #[arg(long, value_name = "ID", hide_short_help = true)]
    task: Option<String>,
}

impl TaskArg {
    /// Returns the task's id or id prefix, if one was given.
    pub fn optional(&self) -> Result<Option<&str>> {
        positional_or_flag("the task", self.id.as_deref(), self.task.as_deref())
    }

    /// Returns the task's id or id prefix, or an error if none was given.
    pub fn name(&self) -> Result<&str> {
        self.optional()?.ok_or_else(|| Error::invalid("no task is named").hint("give its id"))
    }

    /// Returns the part of a plan that `flag` names, and checks that it belongs to the goal that
    /// this argument names, if any. Without `flag`, returns the task that this argument names.
    pub fn part(&self, decision: &Decision, flag: Option<&str>) -> Result<Rc<Task>> {
        let Some(name) = flag else { return decision.find(self.name()?) };
        let (part, goal) =
            (decision.find(name)?, self.optional()?.map(|name| decision.find(name)).transpose()?);
        match goal.filter(|goal| decision.state.goal(&part).is_none_or(|own| own.id != goal.id)) {
            Some(other) => {
                Err(Error::refused(format!("{} is not a part of {}", part.id, other.id)))
            }
            None => Ok(part),
        }
    }

    /// Returns the positional argument that follows the id. If `--task` gave the id, clap has
    /// parsed that argument as the id, so it is taken from there.
    pub fn take_next_positional(&mut self, following: Option<String>) -> Option<String> {
        following.or_else(|| self.id.take_if(|_| self.task.is_some()))
    }
}

/// Returns a value that may be given as a positional argument or as a flag, but not as both.
pub fn positional_or_flag<T>(what: &str, word: Option<T>, flag: Option<T>) -> Result<Option<T>> {
    if word.is_some() && flag.is_some() {
        return Err(Error::invalid(format!("{what} is given twice"))
            .hint("put several words in one pair of quotes"));
    }
    Ok(word.or(flag))
}

// `ClaimArgs` names a task that the caller has claimed, and optionally the claim's token.
#[derive(clap::Args, Clone, Default, Deserialize, JsonSchema)]
#[serde(default)]
pub struct ClaimArgs {
    #[command(flatten)]
    #[serde(flatten)]
    pub which: TaskArg,
    /// The token that `claim` printed [default: match the claim by your name]
    #[arg(long)]
    pub token: Option<u64>,
}

impl ClaimArgs {
    /// Returns the evidence that the caller owns the claim: a token if one is known, or else its
    /// name.
    pub fn proof(&self, context: &mut Context) -> Result<ClaimProof> {
        let mut token = self.token;
        if token.is_none() && !context.own_claims.is_empty() {
            let task = context.workspace.find(self.which.name()?)?;
            token = context.own_claims.iter().find(|(id, _)| *id == task.id).map(|(_, own)| *own);
        }
        Ok(token.map_or_else(|| ClaimProof::Name(context.caller.actor.clone()), ClaimProof::Token))
    }
}

// A `ProjectFilter` holds the flags that limit a verb to the tasks of one project.
#[derive(clap::Args, Default, Deserialize, JsonSchema)]
#[serde(default)]
pub struct ProjectFilter {
    /// Include only this project, by name or path [default: the current repository, if any]
    #[arg(long)]
    project: Option<String>,
    /// Include every project in the workspace
    #[arg(long)]
    any_project: bool,
}

impl ProjectFilter {
    pub fn is_given(&self) -> bool {
        self.project.is_some() || self.any_project
    }

    /// Returns the set of tasks that the flags select. The default is the current repository's.
    pub fn scope(&self, workspace: &Workspace, source: Source) -> Result<Scope> {
        self.project.iter().try_for_each(|name| project::refuse_path(source, name))?;
        let here = locate::current_dir()?;
        // In a fleet, a project has a different path on each machine, so it is matched by name.
        let shared = || {
            let found = project::configured_containing(
                &here,
                &workspace
                    .store
                    .server()
                    .and_then(|_| workspace.config().ok_or_log("load the config"))?,
            )
            .ok_or_log("find the current project")?;
            found.project.shared.map(|_| Scope::Named(found.project.name))
        };
        let repository = |it: GitFolders| shared().unwrap_or(Scope::Repository(it.main_checkout));
        Ok(match &self.project {
            Some(_) if self.any_project => {
                return Err(Error::invalid("--project and --any-project exclude each other"));
            }
            Some(path) if project::is_path(path) => {
                let folder = locate::expand(Path::new(path), &here)?.canonicalize();
                let folder =
                    folder.map_err(|cause| Error::invalid(format!("--project {path}: {cause}")))?;
                Scope::Folder(locate::in_main_checkout(&folder).unwrap_or(folder))
            }
            Some(name) => Scope::Named(name.clone()),
            None => GitFolders::around(&here)
                .filter(|_| !self.any_project)
                .map_or(Scope::Any, repository),
        })
    }
}

// `DayRange` holds the `--days` flag of the verbs that report on a period.
#[derive(clap::Args, Default, Deserialize, JsonSchema)]
#[serde(default)]
pub struct DayRange {
    /// The number of days to cover, including today [default: 30]
    #[arg(long, value_name = "N")]
    days: Option<Count<36_500>>,
}

impl DayRange {
    /// Returns the start of the range's first day, in the local time zone.
    pub fn start(&self, now: Time) -> Time {
        let earlier = Span::new().days(self.days.map_or(30, |count| count.0) - 1);
        Period::Day.bounds(&now.in_zone(&ZONE).saturating_sub(earlier)).0
    }
}

/// Checks a reason for waiving the gate. Only a person may give one.
pub fn waiver(context: &mut Context, reason: Option<&str>) -> Result<Option<Text>> {
    let checked = |reason| {
        context
            .require_person("overrule the gate")
            .and_then(|()| required_text("the reason", reason))
    };
    reason.map(checked).transpose()
}

/// Returns text that the caller wrote, or an error about `what` if it is blank or too long.
pub fn required_text(what: &str, text: &str) -> Result<Text> {
    if text.trim().is_empty() {
        return Err(Error::invalid(format!("{what} is empty")));
    }
    checked_text(what, text, limits::PROMPT_BYTES)
}

/// Reads a file that the caller names, where `-` is standard input. External callers are refused.
pub fn read_file(context: &Context, file: &Path) -> Result<Vec<u8>> {
    context.refuse_external(true, "name a file")?;
    let bytes = if file == "-" {
        files::read_stdin(limits::FILE_BYTES)
    } else {
        files::read_up_to(file, limits::FILE_BYTES)
    };
    bytes.cannot("read", file).map_err(|error| error.with_kind(ErrorKind::Invalid))
}
