//! This module sends notifications to the notifiers listed under `communication.outbound`.

use serde::de::DeserializeOwned;
use serde_json::Value;

use super::notification::{self, Notification};
use super::{Connection, OpenConnection};
use crate::domain::config::TaskDefaults;
use crate::domain::error::{OrLog, Result};
use crate::domain::event::Event;
use crate::domain::id::random_word;
use crate::engine::follow::follower::Batch;
use crate::formats::connections::ConnectionEntry;
use crate::projections::task::Task;
use crate::services::discord::DiscordWebhook;
use crate::services::email::Email;
use crate::services::ntfy::Ntfy;
use crate::services::slack::SlackWebhook;
use crate::services::webhook::Webhook;
use crate::services::{Channel, Delivery, Message, MessageLevel};
use crate::workspace::{self, Workspace};

pub(super) const ALL: [(&str, OpenConnection); 5] = [
    ("ntfy", open::<Ntfy>),
    ("slack_webhook", open::<SlackWebhook>),
    ("discord_webhook", open::<DiscordWebhook>),
    ("email", open::<Email>),
    ("webhook_generic", open::<Webhook>),
];

struct Notifier {
    entry: ConnectionEntry,
    channel: Box<dyn Channel>,
}

fn open<C: Channel + DeserializeOwned + 'static>(
    entry: &ConnectionEntry,
) -> Result<Box<dyn Connection>> {
    Ok(Box::new(Notifier { entry: entry.clone(), channel: Box::new(entry.keys::<C>()?) }))
}

impl Notifier {
    /// Returns true if this notifier should report `event`. A task's own `notify` list overrides
    /// the defaults.
    fn is_wanted(&self, event: &Event, task: &Task, defaults: &TaskDefaults) -> bool {
        let default = match event {
            // The user either canceled the task, or was notified of the failure that canceled it.
            Event::TaskCanceled { .. } => return false,
            _ if event.is_workspace_wide() => return true,
            Event::TaskResolved { .. } => defaults.notify_on_complete,
            Event::TaskFailed(_) => defaults.notify_on_failure,
            _ => None,
        };
        match &task.spec.options.notify {
            Some(targets) => targets.iter().any(|target| self.entry.matches_notify_target(target)),
            None => default.is_none_or(|switch| switch.0),
        }
    }
}

impl Connection for Notifier {
    fn follow(&self, workspace: &mut Workspace, batch: &mut Batch) -> Delivery {
        let matters =
            |it: &Event| notification::is_notable(it) || matches!(it, Event::NightEnded { .. });
        batch.deliver_each(workspace, matters, |workspace, record| {
            if let Some(message) = notification::for_night(workspace, record)? {
                return self.channel.send(&message);
            }
            let defaults =
                workspace.config().ok_or_log("read the config").unwrap_or_default().task_defaults;
            match notification::for_record(workspace, record, &self.entry)? {
                Some(Notification { task, message })
                    if self.is_wanted(&record.event, &task, &defaults) =>
                {
                    self.channel.send(&message)
                }
                _ => Ok(()),
            }
        })
    }

    fn test(&self, _: &mut Workspace) -> Delivery<String> {
        let message = Message {
            id: format!("test-{}", random_word(&mut fastrand::Rng::new(), 16)),
            event: "test",
            time: workspace::now(),
            level: MessageLevel::Good,
            title: "A test from Nightsmith".into(),
            body: format!("Notifications reach you through {}.", self.entry.name),
            task: None,
            details: Value::Null,
        };
        self.channel.send(&message).map(|()| "sent a message".into())
    }
}
