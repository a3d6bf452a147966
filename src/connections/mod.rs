//! This module implements connections, the config entries through which Nightsmith sends events to
//! other services and receives tasks from them.
//!
//! `pool` keeps a follower of the log running for each connection. `notification` turns events into
//! messages, and `outbound` sends those to notifiers. `github_webhook`, `slack_events` and
//! `discord_bot` receive requests, the first two through `hook`. `inbound` turns the requests into
//! tasks, and `replies` reports back to their senders. `plugins` holds the plugins, and `pulls`
//! opens and follows pull requests.

mod answers;
pub mod discord_bot;
mod github_webhook;
pub mod hook;
mod inbound;
mod notification;
mod outbound;
pub mod plugins;
mod pool;
pub mod pulls;
mod replies;
mod slack_events;

use serde::Serialize;

use self::discord_bot::DiscordBot;
use self::github_webhook::GithubWebhook;
pub use self::pool::FollowerPool;
use self::slack_events::SlackEvents;
use crate::domain::error::{Error, Result};
use crate::domain::input::closest_match;
use crate::engine::follow::failure::ConnectionStatus;
use crate::engine::follow::follower::{Batch, Follower, FollowerKind};
use crate::engine::intake::inbox::{self, InboxDir};
use crate::formats::connections::{self, ConnectionEntry, Section};
use crate::formats::rest_api;
use crate::services::Delivery;
use crate::workspace::Workspace;

/// The providers from TaskSmith configs that are ignored, because they need no connection or
/// because TaskSmith never implemented them.
const IGNORED_PROVIDERS: [&str; 5] = [rest_api::PROVIDER, "file_drop", "mcp", "sms_twilio", "mem0"];

/// The providers that keep files on their own machine. Each machine of a fleet runs its own
/// follower for them.
const PER_MACHINE_PROVIDERS: [&str; 5] =
    ["metrics", "semantic-memory", inbox::WATCHED_FOLDER, "docker", "proxmox"];

type OpenConnection = fn(&ConnectionEntry) -> Result<Box<dyn Connection>>;

const INBOUND: [(&str, OpenConnection); 4] = [
    (github_webhook::PROVIDER, |entry| Ok(Box::new(GithubWebhook::open(entry)?))),
    (slack_events::PROVIDER, |entry| Ok(Box::new(SlackEvents::open(entry)?))),
    (discord_bot::PROVIDER, |entry| Ok(Box::new(DiscordBot::open(entry)?))),
    (inbox::WATCHED_FOLDER, |entry| Ok(Box::new(WatchedFolder(entry.clone())))),
];

/// A `Connection` is a parsed config entry that can follow the log and test itself.
trait Connection: Send {
    /// Handles a batch of new events.
    fn follow(&self, workspace: &mut Workspace, batch: &mut Batch) -> Delivery;

    /// Returns what identifies the connection's listener, such as its address, if it needs one. The
    /// key stays the same when the entry's name or its other settings change.
    fn listener_key(&self) -> Option<String> {
        None
    }

    /// Checks that whatever the entry refers to on this machine exists.
    fn check(&self, _: &Workspace) -> Result<()> {
        Ok(())
    }

    /// Tries the connection, and returns a description of the result. Only a notifier sends
    /// anything that other people can see.
    fn test(&self, workspace: &mut Workspace) -> Delivery<String>;
}

/// A `ConnectionTest` is the result of `notify --test` for one connection.
#[derive(Serialize)]
pub struct ConnectionTest {
    pub name: String,
    pub ok: bool,
    /// A description of what worked, or the error.
    pub detail: String,
}

/// Returns the config's enabled connections.
pub fn entries(workspace: &Workspace) -> Result<Vec<ConnectionEntry>> {
    let mut entries = connections::enabled(&workspace.config()?);
    entries.retain(|entry| !IGNORED_PROVIDERS.contains(&&*entry.provider));
    Ok(entries)
}

/// Returns the key that identifies the entry's listener, or `None` if the entry needs no listener
/// or is invalid.
pub fn listener_key(entry: &ConnectionEntry) -> Option<String> {
    Some(format!("{} {}", entry.provider, open(entry).ok()?.listener_key()?))
}

/// Returns the entry that has the listener key `key`. The config is read again, so that a changed
/// secret or a disabled entry takes effect at once.
fn entry_for_listener(workspace: &Workspace, key: &str) -> Result<Option<ConnectionEntry>> {
    Ok(entries(workspace)?.into_iter().find(|entry| {
        entry.section == Section::Inbound && listener_key(entry).as_deref() == Some(key)
    }))
}

/// Returns the error in the entry's config, or else the last error that an engine recorded for it.
pub fn current_error(
    workspace: &Workspace,
    entry: &ConnectionEntry,
    statuses: &[ConnectionStatus],
) -> Option<String> {
    let recorded = || statuses.iter().find(|it| it.name == entry.name)?.error.clone();
    follower(workspace, entry).err().map(|error| error.to_string()).or_else(recorded)
}

/// Tries the connection that `entry` describes.
pub fn test(workspace: &mut Workspace, entry: &ConnectionEntry) -> ConnectionTest {
    let found = open(entry).and_then(|connection| Ok(connection.test(workspace)?));
    ConnectionTest {
        name: entry.name.clone(),
        ok: found.is_ok(),
        detail: found.unwrap_or_else(|error| error.to_string()),
    }
}

fn open(entry: &ConnectionEntry) -> Result<Box<dyn Connection>> {
    entry.require_provider()?;
    let known: &[(&str, OpenConnection)] = match entry.section {
        Section::Outbound => &outbound::ALL,
        Section::Inbound => &INBOUND,
        Section::Plugins => return plugins::open(entry),
    };
    let names = || known.iter().map(|(name, _)| *name);
    let unknown = || {
        let suggestion = closest_match(&entry.provider, names())
            .map(|suggestion| format!("did you mean `{suggestion}`?"));
        let hint = suggestion.unwrap_or_else(|| {
            format!("the providers are: {}", names().collect::<Vec<_>>().join(", "))
        });
        entry.section.locate_error(
            Error::invalid(format!("there is no provider {:?}", entry.provider)).hint(hint),
        )
    };
    known.iter().find(|(name, _)| *name == entry.provider).ok_or_else(unknown)?.1(entry)
}

/// Returns a follower that passes the log's events to the connection.
pub fn follower(workspace: &Workspace, entry: &ConnectionEntry) -> Result<Follower> {
    let connection = open(entry)?;
    connection.check(workspace)?;
    let follow = Box::new(move |workspace: &mut Workspace, batch: &mut Batch| {
        connection.follow(workspace, batch)
    });
    let fleet_name =
        (!PER_MACHINE_PROVIDERS.contains(&&*entry.provider)).then(|| entry.fingerprint());
    Ok(Follower { name: entry.name.clone(), fleet_name, origin: FollowerKind::Connection, follow })
}

/// A `WatchedFolder` is the connection for a folder of task files. The dispatcher reads those
/// files, as it does the inbox's, so this only reports when the folder cannot be used.
struct WatchedFolder(ConnectionEntry);

impl Connection for WatchedFolder {
    fn follow(&self, workspace: &mut Workspace, _: &mut Batch) -> Delivery {
        Ok(self.check(workspace)?)
    }

    fn check(&self, workspace: &Workspace) -> Result<()> {
        InboxDir::watched(workspace, &self.0).map(drop)
    }

    fn test(&self, workspace: &mut Workspace) -> Delivery<String> {
        Ok(InboxDir::watched(workspace, &self.0)
            .map(|folder| format!("{} is a folder", folder.dir.display()))?)
    }
}
