//! This module lists, opens and runs plugins, and holds the helpers that they share.
//!
//! `community` runs external programs named `nightsmith-plugin-NAME`, and `scaffold` creates one.
//! `sandboxes` holds the `docker` and `proxmox` plugins. Each other file is one bundled plugin.

mod cloudflare;
pub mod community;
mod github;
mod jira;
mod metrics;
mod postgres;
mod sandboxes;
pub mod scaffold;
mod semantic;

use std::collections::BTreeSet;
use std::ffi::OsString;
use std::path::PathBuf;
use std::rc::Rc;

use serde::Serialize;
use serde_json::Value;

use self::community::CommunityPlugin;
use super::notification::{self, Notification};
use super::{Connection, OpenConnection};
use crate::api::call::AnyOutput;
use crate::domain::caller::Caller;
use crate::domain::error::{Error, Result};
use crate::domain::event::{Event, Record};
use crate::domain::link::{Link, LinkRole};
use crate::engine::follow::failure;
use crate::engine::follow::follower::{self, Batch};
use crate::formats::connections::{self, ConnectionEntry};
use crate::formats::plugin_params::PluginParams;
use crate::formats::sandbox_keys;
use crate::projections::task::Task;
use crate::rules::merges;
use crate::services::{self, Delivery};
use crate::verbs::Context;
use crate::workspace::Workspace;

/// The name, description and constructor of each bundled plugin.
const BUNDLED: [(&str, &str, OpenConnection); 8] = [
    (
        services::github::PLUGIN,
        "Issues for failures, comments, and pull requests with receipts",
        github::open,
    ),
    (jira::PLUGIN, "Tickets for failures, comments and transitions", jira::open),
    (cloudflare::PLUGIN, "Deploys validated commits to Cloudflare Pages", cloudflare::open),
    (postgres::PLUGIN, "Task history as SQL tables", postgres::open),
    (metrics::PLUGIN, "Keeps the figures of `metrics` in a file", metrics::open),
    (
        services::embeddings::PLUGIN,
        "Searches memory by meaning as well as by words",
        semantic::open,
    ),
    (sandbox_keys::DOCKER, "Runs tasks in containers", sandboxes::open_docker),
    (sandbox_keys::PROXMOX, "Runs the tasks that ask in virtual machines", sandboxes::open_proxmox),
];

// A `PluginCommand` is a subcommand of `plugin run`. Its doc comments are the help text.
#[derive(clap::Subcommand)]
pub enum PluginCommand {
    /// Check the token, comment on or close an issue, or open a pull request
    Github(github::GithubArgs),
    /// Check the token, or create, comment on or move a ticket
    Jira(jira::JiraArgs),
    /// Deploy a task's commit, list or roll back deployments, or purge the cache
    #[command(visible_alias = "cf")]
    Cloudflare(cloudflare::CloudflareArgs),
    /// List the latest tasks in the table, or rebuild it
    #[command(visible_alias = "pg")]
    Postgres(postgres::PostgresArgs),
    /// Show how tasks went, and write the file
    Metrics(metrics::MetricsArgs),
    /// Search memory by meaning
    #[command(visible_alias = "semantic")]
    SemanticMemory(semantic::SemanticMemoryArgs),
    /// Show the sandbox's settings, and its containers
    Docker,
    /// Check the token, and list the sandbox's machines
    Proxmox,
    #[command(external_subcommand)]
    Community(Vec<OsString>),
}

/// A `PluginOutput` is what a plugin's command returns for printing.
pub enum PluginOutput {
    /// The output of a verb, which is printed as that verb prints it.
    Verb(Box<dyn AnyOutput>),
    /// A JSON object, or a list of objects.
    Facts(Value),
}

pub(super) use self::github::issue_line;

/// A `PluginRow` is one line of `plugin list`.
#[derive(Serialize)]
pub struct PluginRow {
    pub name: String,
    pub enabled: bool,
    /// The plugin's program, or `None` if the plugin is bundled or is not found.
    pub path: Option<PathBuf>,
    /// The description of a bundled plugin.
    pub about: Option<&'static str>,
    pub error: Option<String>,
}

pub(super) fn open(entry: &ConnectionEntry) -> Result<Box<dyn Connection>> {
    match BUNDLED.iter().find(|(name, ..)| *name == entry.provider) {
        Some((.., open)) => open(entry),
        None => Ok(Box::new(CommunityPlugin::open(entry)?)),
    }
}

/// Returns true if `name` is the name or an alias of a bundled plugin.
pub fn is_bundled(name: &str) -> bool {
    <PluginCommand as clap::Subcommand>::augment_subcommands(clap::Command::new(""))
        .find_subcommand(name)
        .is_some()
}

/// Returns the plugins that are bundled, on the `PATH`, or in the config.
pub fn list(workspace: &Workspace) -> Result<Vec<PluginRow>> {
    let mut entries = super::entries(workspace)?;
    entries.retain(|entry| {
        entry.section == connections::Section::Plugins && !entry.provider.is_empty()
    });
    let (statuses, bundled) =
        (failure::connection_statuses(&workspace.dir), BUNDLED.map(|(name, ..)| name.to_owned()));
    let others: BTreeSet<_> =
        community::installed().chain(entries.iter().map(|entry| entry.provider.clone())).collect();
    let listed = |name: String| {
        let (entry, about) = (
            entries.iter().find(|it| it.provider == name),
            BUNDLED.iter().find(|it| it.0 == name).map(|it| it.1),
        );
        let error = entry.and_then(|entry| super::current_error(workspace, entry, &statuses));
        PluginRow {
            enabled: entry.is_some(),
            path: community::program(&name).filter(|_| about.is_none()),
            about,
            error,
            name,
        }
    };
    Ok(bundled
        .clone()
        .into_iter()
        .chain(others.into_iter().filter(|name| !bundled.contains(name)))
        .map(listed)
        .collect())
}

impl PluginCommand {
    /// Runs the command. A community plugin replaces this process, so for one of those this returns
    /// only on an error.
    pub fn run(self, context: &mut Context) -> Result<PluginOutput> {
        let config = context.workspace.config()?;
        let entry = |name| connections::plugin(&config, name);
        match self {
            Self::Github(it) => {
                it.run(context, &entry(services::github::PLUGIN)).map(PluginOutput::Facts)
            }
            Self::Jira(it) => it.run(&entry(jira::PLUGIN)).map(PluginOutput::Facts),
            Self::Cloudflare(it) => {
                it.run(context, &entry(cloudflare::PLUGIN)).map(PluginOutput::Facts)
            }
            Self::Postgres(it) => {
                it.run(&mut context.workspace, &entry(postgres::PLUGIN)).map(PluginOutput::Facts)
            }
            Self::Metrics(it) => it
                .run(context, &entry(metrics::PLUGIN))
                .map(|output| PluginOutput::Verb(Box::new(output))),
            Self::SemanticMemory(it) => it.run(context, &entry(services::embeddings::PLUGIN)),
            Self::Docker => sandboxes::docker(&context.workspace).map(PluginOutput::Facts),
            Self::Proxmox => sandboxes::proxmox(&context.workspace).map(PluginOutput::Facts),
            Self::Community(words) => {
                let (name, args) =
                    words.split_first().ok_or_else(|| Error::invalid("no plugin is named"))?;
                Err(CommunityPlugin::open(&entry(&name.to_string_lossy()))?
                    .replace_process(&context.workspace, args))
            }
        }
    }
}

/// Calls `report` for each task in `batch` that is done, has failed or is in review. The parts of a
/// plan are skipped, since their goal is reported.
fn follow_endings(
    workspace: &mut Workspace,
    batch: &mut Batch,
    entry: &ConnectionEntry,
    report: impl Fn(&mut Workspace, &Record, &Notification) -> Delivery,
) -> Delivery {
    batch.deliver_each(workspace, is_ending, |workspace, record| {
        let notification = ending(workspace, record, entry)?;
        notification.map_or(Ok(()), |notification| report(workspace, record, &notification))
    })
}

fn is_ending(event: &Event) -> bool {
    event.ends_task() && !matches!(event, Event::TaskCanceled { .. })
}

fn ending(
    workspace: &mut Workspace,
    record: &Record,
    entry: &ConnectionEntry,
) -> Result<Option<Notification>> {
    Ok(notification::for_record(workspace, record, entry)?
        .filter(|it| it.task.spec.level.is_none()))
}

/// Returns the link to the issue or the ticket that `plugin` opened when the task failed.
fn failure_link<'a>(task: &'a Task, plugin: &str) -> Option<&'a Link> {
    task.links.iter().find(|link| link.role == LinkRole::Failure && link.provider == plugin)
}

fn params(workspace: &Workspace, task: &Task) -> Result<PluginParams> {
    let json =
        task.spec.options.params.as_ref().map(|params| workspace.store.text(params)).transpose()?;
    // Invalid params are refused when a task is submitted.
    Ok(PluginParams::parse(json.as_deref()).unwrap_or_default())
}

/// Returns the task's current state, if its work may be published without a person's decision.
/// Returns `None` if the task has been deleted or retried since it was `at_event`, or was not
/// validated.
fn shippable(workspace: &mut Workspace, at_event: &Task) -> Result<Option<Rc<Task>>> {
    let Some(task) = proposable(workspace, at_event)? else { return Ok(None) };
    let may_ship =
        workspace.read(|state| Ok(merges::may_ship_with_dependencies(state, task.clone())))?;
    Ok(may_ship.then_some(task))
}

/// Does what `shippable` does, but also accepts work that the tests show too little about. Such work
/// may be offered to a person in a draft pull request.
fn proposable(workspace: &mut Workspace, at_event: &Task) -> Result<Option<Rc<Task>>> {
    let now = workspace.task(&at_event.id)?;
    Ok((at_event.may_be_proposed()
        && now.may_be_proposed()
        && now.work.commit == at_event.work.commit
        && !now.deleted)
        .then_some(now))
}

/// Returns true if the task came from the user, or a person has approved it.
fn is_trusted(task: &Task) -> bool {
    !task.spec.source.is_external()
        || task.approval.as_ref().is_some_and(|approval| approval.is_granted)
}

/// Adds `link` to the task, unless the task already has it.
fn add_link(
    workspace: &mut Workspace,
    caller: Option<&Caller>,
    task: &Task,
    link: &Link,
) -> Result<()> {
    let caller = caller.cloned().unwrap_or_else(|| follower::caller(&link.connection));
    let added = workspace.transact(&caller, |decision| {
        if !decision.task(&task.id)?.links.contains(link) {
            decision.emit(&task.id, Event::LinkAdded(Box::new(link.clone())));
        }
        Ok(())
    });
    added.map(drop)
}
