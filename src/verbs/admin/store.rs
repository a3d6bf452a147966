//! This module implements `store`, which moves the log between a local file and PostgreSQL.

use std::path::Path;

use schemars::JsonSchema;
use serde::Deserialize;
use strum::{Display, EnumString, VariantNames};

use crate::domain::error::{Error, Result};
use crate::domain::input::Word;
use crate::domain::task::Status;
use crate::engine::branch::remote_sync;
use crate::engine::machine::dispatchers;
use crate::engine::notice::Notice;
use crate::projections::task::Task;
use crate::store::{Audit, membership};
use crate::verbs::{Context, Verb};
use crate::workspace::{self, fleet};

#[derive(clap::Args, Deserialize, JsonSchema)]
#[serde(deny_unknown_fields)]
pub struct Store {
    /// push moves this workspace's log to PostgreSQL, and pull brings it back
    action: Word<StoreAction>,
    /// The URL of the database [default: the one in use]
    url: Option<String>,
}

#[derive(Clone, Copy, JsonSchema, Display, EnumString, VariantNames)]
#[serde(rename_all = "snake_case")]
#[strum(serialize_all = "snake_case")]
enum StoreAction {
    Push,
    Pull,
}

impl Verb for Store {
    type Output = Audit;

    fn run(self, context: &mut Context) -> Result<Self::Output> {
        // The database may be empty or behind, so nothing is read from it until the move itself.
        context.workspace.store.detach_server();
        context.require_person("move the store")?;
        let workspace = &context.workspace;
        // A push from a fleet member restores events that the server has lost. The member's engines
        // only wait while that happens, so they need not be stopped.
        let is_restoring = matches!(self.action.0, StoreAction::Push)
            && self.url.is_none()
            && membership::is_member(&workspace.dir);
        if !is_restoring {
            dispatchers::refuse_busy(workspace)?;
        }
        let configured_url = fleet::configured_url(&workspace.dir)?;
        if self.url.is_some() && configured_url.is_some() && self.url != configured_url {
            let hint =
                format!("change store.postgres or {}, or leave out the URL", fleet::VARIABLE);
            return Err(Error::invalid("this workspace is set to another database").hint(hint));
        }
        if self.url.is_some()
            && fleet::url(&workspace.dir).is_ok_and(|old| old.is_some() && old != self.url)
        {
            context.note("this URL names a different database; machines that use the old one will not switch to it");
        }
        let missing = || Error::invalid("no database is configured").hint("give its URL");
        let url = self.url.map_or_else(|| fleet::url(&workspace.dir)?.ok_or_else(missing), Ok)?;
        match self.action.0 {
            StoreAction::Push => push(context, &url, configured_url.is_some()),
            StoreAction::Pull => pull(context, url, configured_url.is_some()),
        }
    }
}

/// Moves the log to the database, and sends the commits of unmerged tasks to their remotes.
/// `is_configured` is true if the config or the environment already names the database.
fn push(context: &mut Context, url: &str, is_configured: bool) -> Result<Audit> {
    let workspace = &mut context.workspace;
    workspace.create()?;
    let audit = workspace.store.push(url, &workspace::context(&context.caller))?;
    fleet::remember_url(&workspace.dir, Some(url).filter(|_| !is_configured))?;
    let has_unmerged_work_here = |task: &Task| {
        task.work.machine().is_none() && !task.work.merged && !task.archived && !task.deleted
    };
    let tasks: Vec<_> = workspace
        .read(|state| Ok(state.tasks().filter(|it| has_unmerged_work_here(it)).collect()))?;
    for task in tasks {
        let task = workspace.localized(task);
        let start = task.spec.base.as_ref().and_then(|base| base.commit.as_ref());
        if let Some(commit) = task.work.commit.as_ref().or(task.work.base.as_ref()).or(start) {
            let with_hint = |error: Error| {
                error.about(&task.id).hint(
                    "the log was moved, but not the commits; run `nightsmith store push` again",
                )
            };
            if task.spec.root().is_some_and(Path::exists) {
                let no_claim = 0;
                remote_sync::push_commit(workspace, &task, no_claim, commit).map_err(with_hint)?;
            }
        }
    }
    context.note("this workspace now uses the database; other machines join it with store.postgres in their config");
    Ok(audit)
}

/// Copies the log from the database into a local file, and leaves the fleet.
fn pull(context: &mut Context, url: String, is_configured: bool) -> Result<Audit> {
    let workspace = &mut context.workspace;
    workspace.use_server(Ok(url));
    workspace.store.fetch()?;
    let has_unsaved_work = |task: &Task| task.is_held_by_engine() || task.work.needs_recovery();
    let busy = workspace.read(|state| {
        Ok(state.running().chain(state.with_status(Status::Todo)).find(|it| has_unsaved_work(it)))
    })?;
    if let Some(task) = busy {
        let error = Error::refused(format!(
            "{} has work on a machine of the fleet that is not saved yet",
            task.id
        ));
        return Err(error.hint("let it finish, or pause it"));
    }
    let audit = workspace.store.pull()?;
    fleet::remember_url(&workspace.dir, None)?;
    if is_configured {
        let warning = format!(
            "take store.postgres out of the config and unset {}, or the next command joins again",
            fleet::VARIABLE
        );
        (context.notices)(Notice::Warning(warning));
    }
    context.note("this workspace has the whole log as a file; the database keeps its own copy");
    Ok(audit)
}
