//! This module receives tasks from Slack, through a mention of the app, a message that starts with
//! the trigger word, or a slash command.

use std::collections::BTreeSet;
use std::net::SocketAddr;
use std::time::Duration;

use serde::Deserialize;
use serde_json::{Value, json};

use super::hook::{self, HookRequest, InboundHook};
use super::inbound::{self, IntakeResult, ReceivedMessage};
use super::{Connection, answers, replies};
use crate::domain::error::Result;
use crate::domain::input::{List, Name};
use crate::domain::link::LinkRole;
use crate::domain::task::Source;
use crate::engine::follow::follower::Batch;
use crate::formats::chat;
use crate::formats::connections::ConnectionEntry;
use crate::formats::rest_api::Port;
use crate::render::card;
use crate::services::slack::{self, Slack};
use crate::services::{Delivery, Url, signature};
use crate::workspace::{self, Workspace};

pub const PROVIDER: &str = "slack_events";
const PORT: u16 = 8422;
const NO_TRIGGER: &str = "the event has no trigger";

/// `SlackEvents` is the connection that receives tasks from Slack and replies there.
pub struct SlackEvents {
    entry: ConnectionEntry,
    keys: SlackEventsKeys,
}

#[derive(Deserialize)]
#[serde(deny_unknown_fields, rename_all = "camelCase")]
struct SlackEventsKeys {
    host: Option<Name>,
    port: Option<Port>,
    signing_secret: String,
    trigger_prefix: Option<String>,
    #[serde(default)]
    channel_ids: List,
    project: Option<String>,
    bot_token: Option<String>,
    api_url: Option<Url>,
}

struct SlackMessage<'a> {
    channel: &'a str,
    user: &'a str,
    /// An id that is unique in the channel.
    id: &'a str,
    /// The `ts` of the thread to reply in. Empty for a slash command, which leaves no message.
    thread: &'a str,
    text: &'a str,
    /// True if the message has a trigger. Without one, it can only be the answer to a question.
    is_addressed: bool,
}

impl SlackEvents {
    pub fn open(entry: &ConnectionEntry) -> Result<Self> {
        Ok(Self { entry: entry.clone(), keys: entry.keys()? })
    }

    fn client(&self) -> Option<Slack> {
        Some(Slack { api_url: self.keys.api_url.clone(), token: self.keys.bot_token.clone()? })
    }

    /// Handles an event. A message may arrive as two kinds of event, each several times, so it is
    /// identified by its `ts`.
    fn handle_event(&self, workspace: &mut Workspace, payload: &Value) -> Result<IntakeResult> {
        let event = &payload["event"];
        let field = |name: &str| event[name].as_str().unwrap_or_default();
        let is_from_person = event["bot_id"].is_null()
            && matches!(field("subtype"), "" | "file_share" | "thread_broadcast");
        let text = slack::strip_markup(field("text"));
        let words = match field("type") {
            "app_mention" => {
                app_mention(payload, &text).and_then(|own| chat::strip_trigger(&text, &[own]))
            }
            "message" => chat::strip_trigger(
                &text,
                &inbound::triggers(self.keys.trigger_prefix.as_ref(), '/'),
            ),
            _ => None,
        };
        // The answer to a question needs no trigger. One that mentions the app comes as two events.
        let is_reply = field("type") == "message" && !field("thread_ts").is_empty();
        let unmentioned =
            app_mention(payload, &text).and_then(|own| chat::strip_trigger(&text, &[own]));
        let reply = is_reply.then(|| unmentioned.unwrap_or(&text));
        let Some(text) = words.or(reply).filter(|_| is_from_person && !field("ts").is_empty())
        else {
            return Ok(IntakeResult::Ignored(NO_TRIGGER.into()));
        };
        let thread = event["thread_ts"].as_str().unwrap_or(field("ts"));
        self.submit(
            workspace,
            &SlackMessage {
                channel: field("channel"),
                user: field("user"),
                id: field("ts"),
                thread,
                text,
                is_addressed: words.is_some(),
            },
        )
    }

    /// Handles a slash command. Slack shows the response only to the person who typed the command.
    fn handle_command(&self, workspace: &mut Workspace, form: &Value) -> Result<Value> {
        let field = |name: &str| form[name].as_str().unwrap_or_default();
        let text = &slack::strip_markup(field("text"));
        let message = SlackMessage {
            channel: field("channel_id"),
            user: field("user_id"),
            id: field("trigger_id"),
            thread: "",
            text,
            is_addressed: true,
        };
        Ok(slack::plain_message(&match self.submit(workspace, &message)? {
            IntakeResult::Accepted(ids) | IntakeResult::Repeated(ids) => {
                format!("Accepted as {}", card::join_ids(&ids))
            }
            IntakeResult::Answered(id) => format!("Answered the question of {id}"),
            IntakeResult::Rejected(reason) | IntakeResult::Ignored(reason) => {
                format!("No task was made: {reason}")
            }
        }))
    }

    fn submit(&self, workspace: &mut Workspace, message: &SlackMessage) -> Result<IntakeResult> {
        let channels = &self.keys.channel_ids.0;
        if !channels.is_empty() && !channels.iter().any(|channel| channel == message.channel) {
            return Ok(IntakeResult::Ignored("this channel is not in `channelIds`".into()));
        }
        let origin = self.entry.link(
            LinkRole::Origin,
            format!("{}/{}", message.channel, message.thread),
            None,
        );
        let id = &format!("{}/{}", message.channel, message.id);
        let received = ReceivedMessage {
            entry: &self.entry,
            source: Source::SlackEvents,
            sender: message.user,
            id,
            origin,
            text: message.text,
        };
        // A task from a slash command has no thread, so its answer must name it.
        let asking = answers::asking_tasks(workspace, &self.entry, |task, thread| {
            thread == received.origin.id && !message.thread.is_empty()
                || thread.split('/').next() == Some(message.channel)
                    && answers::addressed_to(task, message.text).is_some()
        })?;
        if !asking.is_empty() {
            return received.answer(workspace, &asking);
        }
        if !message.is_addressed {
            return Ok(IntakeResult::Ignored(NO_TRIGGER.into()));
        }
        received.submit(workspace, |workspace, config| {
            inbound::parse_chat(workspace, config, message.text, self.keys.project.as_ref())
        })
    }
}

/// Returns the mention of the app, with the id from the event's `authorizations`. If that id is a
/// person's, a mention is taken to be the app's only if nobody else is mentioned.
fn app_mention(payload: &Value, text: &str) -> Option<String> {
    let installed = &payload["authorizations"][0];
    let mentioned: BTreeSet<_> =
        text.split("<@").skip(1).filter_map(|rest| Some(rest.split_once('>')?.0)).collect();
    let only = mentioned.first().copied().filter(|_| mentioned.len() == 1);
    installed["user_id"]
        .as_str()
        .filter(|_| installed["is_bot"] == true)
        .or(only)
        .map(|id| format!("<@{id}>"))
}

impl InboundHook for SlackEvents {
    fn address(&self) -> Result<SocketAddr> {
        hook::address(self.keys.host.as_ref(), self.keys.port, PORT)
    }

    fn response_timeout(&self) -> Duration {
        Duration::from_millis(2500)
    }

    fn config_warning(&self, _: &Workspace) -> Option<&'static str> {
        self.keys.bot_token.is_none().then_some("without a `botToken`, it sends no replies")
    }

    fn is_signed(&self, request: &HookRequest) -> bool {
        let (signature, timestamp) =
            (request.header("x-slack-signature"), request.header("x-slack-request-timestamp"));
        signature::is_valid_for_slack(
            &self.keys.signing_secret,
            signature,
            timestamp,
            request.body,
            workspace::now(),
        )
    }

    fn answer(&self, workspace: &mut Workspace, request: &HookRequest) -> Result<Value> {
        let payload = request.payload()?;
        match payload["type"].as_str() {
            Some("url_verification") => Ok(json!({ "challenge": payload["challenge"] })),
            None if payload["command"].is_string() => self.handle_command(workspace, &payload),
            _ => self.handle_event(workspace, &payload).map(Into::into),
        }
    }
}

impl Connection for SlackEvents {
    fn listener_key(&self) -> Option<String> {
        Some(self.address().ok()?.to_string())
    }

    fn follow(&self, workspace: &mut Workspace, batch: &mut Batch) -> Delivery {
        let Some(slack) = self.client() else { return Ok(()) };
        replies::follow(workspace, batch, &self.entry, |reply| {
            let (channel, thread) = reply.origin.id.split_once('/').unwrap_or_default();
            slack.post(channel, Some(thread).filter(|thread| !thread.is_empty()), &reply.text)
        })
    }

    fn test(&self, workspace: &mut Workspace) -> Delivery<String> {
        self.client().iter().try_for_each(Slack::check_token)?;
        Ok(format!(
            "`run` listens on {}; {}",
            self.address()?,
            self.config_warning(workspace).unwrap_or("Slack accepts the token")
        ))
    }
}
