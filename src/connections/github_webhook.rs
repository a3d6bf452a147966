//! This module receives tasks from GitHub, when an issue gets a trigger label or a comment starts
//! with the trigger word.

use std::net::SocketAddr;
use std::time::Duration;

use serde::Deserialize;
use serde_json::Value;

use super::hook::{self, HookRequest, InboundHook};
use super::inbound::{self, IntakeResult, ReceivedMessage};
use super::{Connection, answers, replies};
use crate::domain::config::Config;
use crate::domain::error::{Error, OrLog, Result};
use crate::domain::input::{List, Name};
use crate::domain::link::LinkRole;
use crate::domain::task::Source;
use crate::engine::follow::follower::Batch;
use crate::engine::intake::project;
use crate::formats::chat;
use crate::formats::connections::{self, ConnectionEntry};
use crate::formats::rest_api::Port;
use crate::formats::task_file::Draft;
use crate::git::remote;
use crate::render::receipt::code_block;
use crate::services::github::{self, Github, Issue};
use crate::services::{Delivery, Url, signature};
use crate::workspace::Workspace;

pub const PROVIDER: &str = "github_webhook";
const PORT: u16 = 8421;
const LABELS: [&str; 2] = ["nightsmith", "tasksmith"];

/// A `GithubWebhook` is the connection that receives tasks from GitHub issues and replies on them.
pub struct GithubWebhook {
    entry: ConnectionEntry,
    keys: GithubWebhookKeys,
}

#[derive(Deserialize)]
#[serde(deny_unknown_fields, rename_all = "camelCase")]
struct GithubWebhookKeys {
    host: Option<Name>,
    port: Option<Port>,
    webhook_secret: String,
    trigger_labels: Option<List>,
    trigger_comment: Option<String>,
    default_template: Option<Name>,
    default_model: Option<Name>,
    project: Option<String>,
    token: Option<String>,
    api_url: Option<Url>,
}

/// An `IssueTrigger` is a label or a comment that may ask for a task, or answer a question.
struct IssueTrigger<'a> {
    /// An id that is the same each time the event is delivered.
    id: String,
    /// The text after the trigger word in a comment. Empty for a label.
    words: &'a str,
    /// False for a comment with no trigger word, which can only be the answer to a question.
    is_request: bool,
}

impl GithubWebhook {
    pub fn open(entry: &ConnectionEntry) -> Result<Self> {
        Ok(Self { entry: entry.clone(), keys: entry.keys()? })
    }

    /// Returns a client with this entry's token and URL, or else the `github` plugin's. Returns
    /// `None` if there is no token.
    fn client(&self, workspace: &Workspace) -> Result<Option<Github>> {
        let mut github: Github =
            connections::plugin(&workspace.config()?, github::PLUGIN).keys()?;
        github.token = self.keys.token.clone().or(github.token);
        github.api_url = self.keys.api_url.clone().or(github.api_url);
        Ok(github.require_token().is_ok().then_some(github))
    }

    /// Returns the trigger in an event, if it has one. The trigger's id comes from the body,
    /// because the signature does not cover the header that identifies a delivery.
    fn trigger<'a>(
        &self,
        event: &str,
        issue: &Issue,
        payload: &'a Value,
    ) -> Option<IssueTrigger<'a>> {
        let is_trigger = |label: &Value| {
            let is = |name: &str| {
                label["name"]
                    .as_str()
                    .is_some_and(|label| label.to_lowercase() == name.to_lowercase())
            };
            self.keys
                .trigger_labels
                .as_ref()
                .map_or_else(|| LABELS.into_iter().any(is), |own| own.0.iter().any(|name| is(name)))
        };
        let (issue_json, comment) = (&payload["issue"], &payload["comment"]);
        let is_labeled = match (event, payload["action"].as_str()?) {
            ("issue_comment", "created") => {
                let triggers = inbound::triggers(self.keys.trigger_comment.as_ref(), '/');
                let body = comment["body"].as_str().filter(|body| !github::is_marked(body))?;
                let words = chat::strip_trigger(body, &triggers);
                let id = format!("{issue}:{}", comment["id"].as_u64()?);
                return (words.is_some() || payload["sender"]["type"] != "Bot").then(|| {
                    IssueTrigger { id, words: words.unwrap_or(body), is_request: words.is_some() }
                });
            }
            ("issues", "labeled") => is_trigger(&payload["label"]),
            ("issues", "opened") => issue_json["labels"].as_array()?.iter().any(is_trigger),
            _ => false,
        };
        // An issue that is opened with a label causes both events, so its id comes from its
        // content. An issue that Nightsmith opened to report a failure must not start another task.
        let version =
            blake3::hash(format!("{}{}", issue_json["title"], issue_json["body"]).as_bytes());
        (is_labeled && !issue_json["body"].as_str().is_some_and(github::is_marked)).then(|| {
            IssueTrigger {
                id: format!("{issue}:{:.16}", version.to_hex()),
                words: "",
                is_request: true,
            }
        })
    }

    fn drafts(
        &self,
        workspace: &Workspace,
        config: &Config,
        issue: &Issue,
        issue_json: &Value,
        words: &str,
    ) -> Result<Vec<Draft>> {
        if issue_json["pull_request"].is_object() {
            return Err(Error::refused("a task cannot work on a pull request's branch")
                .hint("ask on an issue"));
        }
        let project =
            self.keys.project.clone().unwrap_or_else(|| project_of(workspace, config, issue));
        // In a comment, `in web` means a part of this repository and not another project.
        let mut drafts = chat::parse(words, None)?;
        for draft in &mut drafts {
            github::add_issue_to_draft(draft, issue, issue_json);
            draft.project.get_or_insert_with(|| project.clone());
            draft.template = draft.template.take().or(self.keys.default_template.clone());
            draft.model = draft.model.take().or(self.keys.default_model.clone());
        }
        Ok(drafts)
    }
}

/// Returns the project whose `origin` is the issue's repository, or else the repository's name.
fn project_of(workspace: &Workspace, config: &Config, issue: &Issue) -> String {
    let (mut names, here) =
        (project::names(&workspace.dir, config), workspace.dir.parent().unwrap_or(&workspace.dir));
    // The likeliest name goes first, because checking each project starts a git process.
    names.sort_by_key(|name| !name.eq_ignore_ascii_case(issue.repo.name()));
    let is_clone = |name: &&String| {
        let project = project::resolve(name, here, &workspace.dir, config).ok();
        let url = project.and_then(|project| {
            remote::url(&project.repo?, "origin").ok_or_log("read a project's remote")?
        });
        url.is_some_and(|url| issue.repo.matches_remote_url(&url))
    };
    let same_name = names.first().filter(|name| name.eq_ignore_ascii_case(issue.repo.name()));
    names.iter().find(is_clone).or(same_name).map_or(issue.repo.name(), String::as_str).into()
}

impl InboundHook for GithubWebhook {
    fn address(&self) -> Result<SocketAddr> {
        hook::address(self.keys.host.as_ref(), self.keys.port, PORT)
    }

    fn response_timeout(&self) -> Duration {
        Duration::from_secs(9)
    }

    fn config_warning(&self, workspace: &Workspace) -> Option<&'static str> {
        let warning = "without a `token`, it takes tasks only from a repository's owner, and sends no replies";
        self.client(workspace).is_ok_and(|client| client.is_none()).then_some(warning)
    }

    fn is_signed(&self, request: &HookRequest) -> bool {
        signature::is_valid_for_github(
            &self.keys.webhook_secret,
            request.header("x-hub-signature-256"),
            request.body,
        )
    }

    fn answer(&self, workspace: &mut Workspace, request: &HookRequest) -> Result<Value> {
        super::pulls::hurry(&workspace.dir);
        let payload = request.payload()?;
        let (repository, issue_json) = (&payload["repository"], &payload["issue"]);
        let repo = repository["full_name"].as_str().and_then(|name| name.parse().ok());
        let issue =
            repo.zip(issue_json["number"].as_u64()).map(|(repo, number)| Issue { repo, number });
        let trigger = issue
            .as_ref()
            .and_then(|issue| self.trigger(request.header("x-github-event"), issue, &payload));
        let is_comment = payload["comment"].is_object();
        let asking = answers::asking_tasks(workspace, &self.entry, |_, thread| {
            is_comment && issue.as_ref().is_some_and(|issue| thread == issue.to_string())
        })?;
        let trigger = trigger.filter(|it| it.is_request || !asking.is_empty());
        let Some((issue, trigger)) = issue.zip(trigger) else {
            return Ok(IntakeResult::Ignored("the event has no trigger".into()).into());
        };
        // Write access must be checked with GitHub. A label does not prove it, since an issue
        // template can set labels. Nor does `author_association`, since a member may be read-only.
        let sender = payload["sender"]["login"]
            .as_str()
            .ok_or_else(|| Error::invalid("the event has no sender"))?;
        let refusal = match self.client(workspace)? {
            _ if sender.eq_ignore_ascii_case(issue.repo.owner()) => None,
            Some(github) => {
                (!github.may_write(&issue.repo, sender)?).then_some("has no write access")
            }
            None => {
                Some("is not the owner, and without a token nobody else's access can be checked")
            }
        };
        if let Some(refusal) = refusal {
            return Ok(IntakeResult::Ignored(format!("{sender} {refusal}")).into());
        }
        let origin =
            self.entry.link(LinkRole::Origin, issue.to_string(), issue_json["html_url"].as_str());
        let received = ReceivedMessage {
            entry: &self.entry,
            source: Source::GithubWebhook,
            sender,
            id: &trigger.id,
            origin,
            text: trigger.words,
        };
        if !asking.is_empty() {
            return received.answer(workspace, &asking).map(Into::into);
        }
        received
            .submit(workspace, |workspace, config| {
                self.drafts(workspace, config, &issue, issue_json, trigger.words)
            })
            .map(Into::into)
    }
}

impl Connection for GithubWebhook {
    fn listener_key(&self) -> Option<String> {
        Some(self.address().ok()?.to_string())
    }

    fn follow(&self, workspace: &mut Workspace, batch: &mut Batch) -> Delivery {
        let Some(github) = self.client(workspace)? else { return Ok(()) };
        replies::follow(workspace, batch, &self.entry, |reply| {
            let post = github::Post {
                key: &reply.key,
                since: reply.record.time,
                body: &code_block("text", &reply.text),
            };
            Issue::from_link_id(&reply.origin.id)
                .map_or(Ok(()), |issue| github.comment(&issue, &post).map(drop))
        })
    }

    fn test(&self, workspace: &mut Workspace) -> Delivery<String> {
        let token = self.client(workspace)?.map(|github| github.check_token()).transpose()?;
        let state = token.map_or(
            self.config_warning(workspace).unwrap_or_default(),
            |()| "GitHub accepts the token",
        );
        Ok(format!("`run` listens on {}; {state}", self.address()?))
    }
}
