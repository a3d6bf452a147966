//! This module receives tasks from Discord messages that start with a mention of the bot or with
//! its prefix.

use std::convert::Infallible;
use std::fs::File;
use std::path::PathBuf;
use std::thread;
use std::time::{Duration, Instant};

use serde::Deserialize;
use serde_json::Value;

use super::inbound::{self, ReceivedMessage};
use super::{Connection, answers, replies};
use crate::domain::error::{Error, ErrorKind, IoContext, OrLog, Result};
use crate::domain::input::List;
use crate::domain::link::LinkRole;
use crate::domain::task::Source;
use crate::engine::follow::failure;
use crate::engine::follow::follower::{self, Batch};
use crate::formats::chat;
use crate::formats::connections::ConnectionEntry;
use crate::os::files;
use crate::services::discord::Discord;
use crate::services::discord_gateway::Gateway;
use crate::services::{Delivery, Url};
use crate::workspace::{self, Workspace};

pub(super) const PROVIDER: &str = "discord_bot";
/// A gateway connection that lasts this long resets the count of failures, however it ends.
const STABLE_AFTER: Duration = Duration::from_mins(1);
/// How often a fatal error is recorded again.
const RECORD_ERROR_INTERVAL: Duration = Duration::from_secs(10);

/// A `DiscordBot` is the connection that receives tasks from Discord and replies there.
pub(super) struct DiscordBot {
    entry: ConnectionEntry,
    keys: DiscordBotKeys,
}

#[derive(Deserialize)]
#[serde(deny_unknown_fields, rename_all = "camelCase")]
struct DiscordBotKeys {
    bot_token: String,
    command_prefix: Option<String>,
    #[serde(default)]
    allowed_guild_ids: List,
    #[serde(default)]
    allowed_channel_ids: List,
    channel_id: Option<String>,
    project: Option<String>,
    api_url: Option<Url>,
}

/// Starts a thread that receives messages for as long as the process lives. If several engines run,
/// only one at a time is connected.
pub fn listen(dir: PathBuf, entry: &ConnectionEntry, listener_key: String) {
    let Ok(bot) = DiscordBot::open(entry) else { return };
    thread::spawn(move || {
        let mut workspace = Workspace::open(dir);
        let Err(error) = bot.stay_connected(&mut workspace, &listener_key);
        // Editing the entry clears the recorded error but does not reconnect the bot, so the error
        // is recorded again and again.
        loop {
            record_status(
                &workspace,
                &listener_key,
                Some(&error.clone().about("off until the engine is restarted")),
            );
            thread::sleep(RECORD_ERROR_INTERVAL);
        }
    });
}

/// Records `error` as the status of the listener's connection, or clears the status.
fn record_status(workspace: &Workspace, listener_key: &str, error: Option<&Error>) {
    let entry = super::entry_for_listener(workspace, listener_key).ok_or_log("read the config");
    if let Some(entry) = entry.flatten() {
        failure::record_setup_failure(&workspace.dir, &entry.name, error);
    }
}

impl DiscordBot {
    pub fn open(entry: &ConnectionEntry) -> Result<Self> {
        let mut keys: DiscordBotKeys = entry.keys()?;
        keys.allowed_channel_ids.0.extend(keys.channel_id.take());
        if keys.allowed_guild_ids.0.is_empty() && keys.allowed_channel_ids.0.is_empty() {
            let error =
                Error::invalid("the bot is off, since anyone who can message it could run tasks");
            return Err(entry
                .locate_error(error.hint("set `allowedGuildIds`, `allowedChannelIds` or both")));
        }
        Ok(Self { entry: entry.clone(), keys })
    }

    fn client(&self) -> Discord {
        Discord { api_url: self.keys.api_url.clone(), token: self.keys.bot_token.clone() }
    }

    /// Listens to the gateway, and reconnects whenever it drops. Returns only on a fatal error.
    fn stay_connected(&self, workspace: &mut Workspace, listener_key: &str) -> Result<Infallible> {
        let path = workspace.dir.join("followers").join(listener_key);
        path.parent().map(workspace::create_dir).transpose()?;
        let _lock = File::create(&path).and_then(|_| files::lock(&path)).cannot("lock", &path)?;
        let (mut gateway, mut mentions, mut failures) =
            (Gateway::new(self.client()), Vec::new(), 0);
        loop {
            let started = Instant::now();
            let ended = gateway.listen(&mut |event, data| {
                match event {
                    "MESSAGE_CREATE" => handle_message(workspace, listener_key, data, &mentions)?,
                    "READY" | "RESUMED" => record_status(workspace, listener_key, None),
                    _ => {}
                }
                update_mentions(&mut mentions, event, data);
                Ok(())
            });
            failures = if started.elapsed() > STABLE_AFTER { 1 } else { failures + 1 };
            let retry_after = match ended {
                Err(error) if error.error.kind == ErrorKind::Forbidden => {
                    return Err(error.error);
                }
                Err(error) => {
                    // Discord drops every connection now and then, so a single failure is not
                    // reported.
                    record_status(
                        workspace,
                        listener_key,
                        Some(&error.error).filter(|_| failures > 1),
                    );
                    error.retry_after
                }
                Ok(()) => None,
            };
            thread::sleep(retry_after.unwrap_or_default().max(follower::backoff(failures)));
        }
    }
}

/// Takes `message` as the answer to a question, or submits its tasks if it is addressed to the bot. It
/// must come from an allowed place.
fn handle_message(
    workspace: &mut Workspace,
    listener_key: &str,
    message: &Value,
    mentions: &[String],
) -> Result<()> {
    let field = |name: &str| message[name].as_str().unwrap_or_default();
    let Some(entry) = super::entry_for_listener(workspace, listener_key)? else { return Ok(()) };
    let keys = DiscordBot::open(&entry)?.keys;
    let allows = |list: &List, name| list.0.is_empty() || list.0.iter().any(|id| id == field(name));
    let is_from_person = message["author"]["bot"] != true && message["webhook_id"].is_null();
    if !is_from_person || !allows(&keys.allowed_guild_ids, "guild_id") {
        return Ok(());
    }
    let is_allowed_channel = allows(&keys.allowed_channel_ids, "channel_id");
    let triggers = [mentions, &inbound::triggers(keys.command_prefix.as_ref(), '@')].concat();
    let words = chat::strip_trigger(field("content"), &triggers);
    let text = words.unwrap_or(field("content"));
    // A reply refers to the request, or to the bot's message that refers to it. A thread that was
    // started from the request has that message's id as its own.
    let replied_to = [message, &message["referenced_message"]]
        .map(|it| it["message_reference"]["message_id"].as_str().unwrap_or_default());
    let asking = answers::asking_tasks(workspace, &entry, |task, origin| {
        let (channel, request) = origin.split_once('/').unwrap_or_default();
        let is_reply = replied_to.contains(&request) || answers::addressed_to(task, text).is_some();
        request == field("channel_id")
            || is_allowed_channel && channel == field("channel_id") && is_reply
    })?;
    let origin =
        entry.link(LinkRole::Origin, format!("{}/{}", field("channel_id"), field("id")), None);
    let sender = message["author"]["username"].as_str().unwrap_or_default();
    let received = ReceivedMessage {
        entry: &entry,
        source: Source::DiscordBot,
        sender,
        id: field("id"),
        origin,
        text,
    };
    if !asking.is_empty() {
        return received.answer(workspace, &asking).map(drop);
    }
    if words.is_none() || !is_allowed_channel {
        return Ok(());
    }
    received
        .submit(workspace, |workspace, config| {
            inbound::parse_chat(workspace, config, text, keys.project.as_ref())
        })
        .map(drop)
}

/// Updates the list of mentions that address the bot. Mentions of the bot's user come first.
/// Mentions of its role follow, because Discord's menu offers the role under the same name.
fn update_mentions(mentions: &mut Vec<String>, event: &str, data: &Value) {
    let id = |value: &Value| value.as_str().unwrap_or_default().to_owned();
    match event {
        "READY" => {
            *mentions =
                ["", "!"].map(|sign| format!("<@{sign}{}>", id(&data["user"]["id"]))).into();
        }
        "GUILD_CREATE" => {
            let own = mentions.first().cloned();
            let is_own = |role: &&Value| Some(format!("<@{}>", id(&role["tags"]["bot_id"]))) == own;
            let roles = data["roles"].as_array().into_iter().flatten().filter(is_own);
            mentions.extend(roles.map(|role| format!("<@&{}>", id(&role["id"]))));
        }
        _ => {}
    }
}

impl Connection for DiscordBot {
    fn listener_key(&self) -> Option<String> {
        Some(format!("{:.8}", blake3::hash(self.keys.bot_token.as_bytes()).to_hex()))
    }

    fn follow(&self, workspace: &mut Workspace, batch: &mut Batch) -> Delivery {
        replies::follow(workspace, batch, &self.entry, |reply| {
            let (channel, message) = reply.origin.id.split_once('/').unwrap_or_default();
            self.client().reply(channel, message, &reply.text, &reply.key)
        })
    }

    fn test(&self, _: &mut Workspace) -> Delivery<String> {
        self.client().gateway().map(|_| "Discord accepts the token".into())
    }
}
