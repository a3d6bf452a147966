//! This module is the `github` plugin. It comments on a task's issue with the result, opens one
//! issue for a task that fails, and asks for pull requests, which `pulls` then opens.

use serde_json::{Value, json};

use super::{add_link, ending, failure_link, is_ending, params, proposable};
use crate::connections::Connection;
use crate::connections::notification::{self, Notification};
use crate::domain::caller::Caller;
use crate::domain::config::Config;
use crate::domain::error::{Error, OrLog, Result};
use crate::domain::event::{Event, Record};
use crate::domain::id::random_word;
use crate::domain::input::Switch;
use crate::domain::link::{Link, LinkRole};
use crate::domain::task::{Source, Status};
use crate::engine::follow::follower::{self, Batch};
use crate::engine::intake::{issues, project};
use crate::formats::connections;
use crate::formats::connections::ConnectionEntry;
use crate::formats::plugin_params::{IssueName, RepoName};
use crate::git::{Repo, remote};
use crate::projections::task::Task;
use crate::render::receipt::code_block;
use crate::rules::decision::Decision;
use crate::rules::pulls;
use crate::services::github::{Github, Issue, PLUGIN, Post};
use crate::services::{self, Delivery};
use crate::verbs::Context;
use crate::workspace::{self, Workspace, locate};

// `GithubArgs` holds the arguments of `plugin run github`.
#[derive(clap::Args)]
pub struct GithubArgs {
    #[command(subcommand)]
    action: Option<GithubAction>,
}

#[derive(clap::Subcommand)]
enum GithubAction {
    /// Check that the token reaches the repository [the default]
    Status,
    /// Comment on an issue: 42, OWNER/REPO#42 or its URL
    Comment { issue: IssueName, text: String },
    /// Close an issue
    Close { issue: IssueName },
    /// Push a done task's commit, and open a pull request with its receipt
    Pr { task: String },
}

struct GithubPlugin {
    entry: ConnectionEntry,
    github: Github,
}

pub(super) fn open(entry: &ConnectionEntry) -> Result<Box<dyn Connection>> {
    Ok(Box::new(GithubPlugin::open(entry)?))
}

impl GithubPlugin {
    fn open(entry: &ConnectionEntry) -> Result<Self> {
        let github: Github = entry.keys()?;
        github
            .require_token()
            .and_then(|()| github.repo())
            .map_err(|error| entry.locate_error(error))?;
        Ok(Self { entry: entry.clone(), github })
    }

    /// Comments on the task's issue, or opens an issue if the task failed and has none.
    fn report(
        &self,
        workspace: &mut Workspace,
        record: &Record,
        Notification { task, message }: &Notification,
    ) -> Delivery {
        let (github, task) = (&self.github, workspace.task(&task.id)?);
        let post = Post {
            key: &message.id,
            since: record.time,
            body: &code_block("text", &message.text()),
        };
        match self.issue_of(workspace, &task)? {
            // If the task came from the issue, the webhook connection replies there instead.
            Some((issue, false)) if Switch::is_on(github.comment_on_issues, true) => {
                _ = github.comment(&issue, &post)?;
            }
            None if notification::is_failure(&record.event)
                && Switch::is_on(github.create_issues_on_failure, true) =>
            {
                if let Some(repo) = issues::issue_repo(github, task.spec.project.as_ref())? {
                    let opened = github.open_issue(&repo, &message.title, &post)?;
                    add_link(
                        workspace,
                        None,
                        &task,
                        &self.link(LinkRole::Failure, &repo, &opened),
                    )?;
                }
            }
            _ => {}
        }
        Ok(())
    }

    /// Opens a pull request for a validated task, or else closes its issue, as the settings ask.
    fn ship(&self, workspace: &mut Workspace, at_event: &Task) -> Delivery {
        let Some(task) = proposable(workspace, at_event)? else { return Ok(()) };
        // Merging the pull request closes the issue.
        if task.pull.is_some() {
            return Ok(());
        }
        let is_default = Switch::is_on(self.github.create_pull_requests, false)
            && pulls::may_push(&task)
            && task.is_unmerged()
            && task.queued_merge().is_none()
            && self.code_repo(&task).is_ok();
        if Switch::is_on(params(workspace, &task)?.github_pr, is_default) {
            return Ok(self.request_pull(workspace, &follower::caller(&self.entry.name), &task)?);
        }
        let issue = self
            .issue_of(workspace, &task)?
            .filter(|_| Switch::is_on(self.github.close_issues_on_success, true))
            .filter(|_| task.may_ship_unattended());
        issue.map_or(Ok(()), |(issue, _)| self.github.close(&issue))
    }

    fn link(&self, role: LinkRole, repo: &RepoName, opened: &Value) -> Link {
        self.entry.link(role, format!("{repo}#{}", opened["number"]), opened["html_url"].as_str())
    }

    /// Returns the task's issue, and whether the task came from that issue.
    fn issue_of(&self, workspace: &Workspace, task: &Task) -> Result<Option<(Issue, bool)>> {
        if let Some(name) = params(workspace, task)?.github_issue {
            return issues::resolve(&self.github, name, task.spec.project.as_ref())
                .map(|issue| Some((issue, false)));
        }
        let origin = task
            .links
            .iter()
            .find(|link| link.role == LinkRole::Origin)
            .filter(|_| task.spec.source == Source::GithubWebhook);
        Ok(origin
            .or(failure_link(task, PLUGIN))
            .and_then(|link| Some((Issue::from_link_id(&link.id)?, origin.is_some()))))
    }

    /// Closes the issue of a task whose pull request was merged. GitHub does that itself only for a merge
    /// into the default branch.
    fn close_after_merge(&self, workspace: &mut Workspace, record: &Record) -> Delivery {
        let Some(task) = record.task.as_ref().map(|id| workspace.task(id)).transpose()? else {
            return Ok(());
        };
        let is_due =
            task.was_merged_on_forge() && Switch::is_on(self.github.close_issues_on_success, true);
        let issue = self.issue_of(workspace, &task)?.filter(|_| is_due);
        issue.map_or(Ok(()), |(issue, _)| self.github.close(&issue))
    }

    /// Returns the task's local repository and its name on GitHub. Fails if the configured remote
    /// points elsewhere, so that no code is pushed to another repository.
    fn code_repo(&self, task: &Task) -> Result<(Repo, RepoName)> {
        let (github, project) = (&self.github, task.spec.project.as_ref());
        let name = issues::code_repo(github, project)
            .or(github.repo()?)
            .ok_or_else(issues::no_repo_error)?;
        let is_clone = |repo: &Repo| {
            remote::url(repo, github.remote())
                .ok_or_log("read a project's remote")
                .flatten()
                .is_some_and(|url| name.matches_remote_url(&url))
        };
        let repo = project.and_then(|project| Repo::at(&project.root).ok()).filter(is_clone);
        let wrong_remote = || {
            Error::refused(format!(
                "the project of {} has no remote `{}` that points to {name}",
                task.id,
                github.remote()
            ))
        };
        Ok((repo.ok_or_else(wrong_remote)?, name))
    }

    /// Asks for a pull request with no rounds of repair, unless the task has one.
    fn request_pull(&self, workspace: &mut Workspace, caller: &Caller, task: &Task) -> Result<()> {
        self.code_repo(task)?;
        let request = |decision: &mut Decision| {
            let has_rounds = decision.task(&task.id)?.live_pull().is_some_and(|it| it.has_rounds);
            pulls::request(decision, &task.id, has_rounds)
        };
        workspace.transact(caller, request).map(drop)
    }
}

/// Returns the line with which a pull request names the task's issue, if it has one.
pub fn issue_line(workspace: &Workspace, task: &Task, config: &Config) -> Result<Option<String>> {
    let entry = connections::plugin(config, PLUGIN);
    let plugin = GithubPlugin { github: entry.keys().unwrap_or_default(), entry };
    let verb =
        if Switch::is_on(plugin.github.close_issues_on_success, true) { "Closes" } else { "For" };
    // On another forge, the number is that of an issue in the same repository.
    let by_number = params(workspace, task)?.github_issue.map(|it| format!("#{}", it.number));
    let issue = plugin.issue_of(workspace, task).map_or(by_number, |it| Some(it?.0.to_string()));
    Ok(issue.map(|issue| format!("{verb} {issue}")))
}

impl Connection for GithubPlugin {
    fn follow(&self, workspace: &mut Workspace, batch: &mut Batch) -> Delivery {
        batch.deliver_each(
            workspace,
            |it| is_ending(it) || matches!(it, Event::PullEnded { merged: Some(_) }),
            |workspace, record| {
                if !is_ending(&record.event) {
                    return self.close_after_merge(workspace, record);
                }
                let Some(notification) = ending(workspace, record, &self.entry)? else {
                    return Ok(());
                };
                services::then_unless_failed(self.report(workspace, record, &notification), || {
                    self.ship(workspace, &notification.task)
                })
            },
        )
    }

    fn test(&self, _: &mut Workspace) -> Delivery<String> {
        match self.github.repo()? {
            Some(repo) => {
                self.github.repository(&repo).map(|_| format!("the token reaches {repo}"))
            }
            None => self.github.check_token().map(|()| "GitHub accepts the token".into()),
        }
    }
}

impl GithubArgs {
    pub(super) fn run(self, context: &mut Context, entry: &ConnectionEntry) -> Result<Value> {
        let (plugin, Context { workspace, caller, .. }) = (GithubPlugin::open(entry)?, context);
        let here = project::containing(&locate::current_dir()?, &workspace.config()?)?.project;
        let (github, resolve) =
            (&plugin.github, |name| issues::resolve(&plugin.github, name, Some(&here)));
        Ok(match self.action.unwrap_or(GithubAction::Status) {
            GithubAction::Status => {
                let found = github.repository(
                    &issues::issue_repo(github, Some(&here))?.ok_or_else(issues::no_repo_error)?,
                )?;
                json!({ "repo": found["full_name"], "url": found["html_url"], "may_push": found["permissions"]["push"] })
            }
            GithubAction::Comment { issue, text } => {
                let (issue, key) = (resolve(issue)?, &random_word(&mut fastrand::Rng::new(), 16));
                let comment =
                    github.comment(&issue, &Post { key, since: workspace::now(), body: &text })?;
                json!({ "issue": issue.to_string(), "url": comment["html_url"] })
            }
            GithubAction::Close { issue } => {
                let issue = resolve(issue)?;
                github
                    .close(&issue)
                    .map(|()| json!({ "issue": issue.to_string(), "state": "closed" }))?
            }
            GithubAction::Pr { task } => {
                let task = workspace.find(&task)?;
                if task.status != Status::Done {
                    return Err(Error::refused(format!(
                        "{} is {}, and not done",
                        task.id,
                        task.status.describe()
                    )));
                }
                plugin.request_pull(workspace, caller, &task)?;
                crate::connections::pulls::publish_now(&workspace.dir);
                let task = workspace.task(&task.id)?;
                let wait = task.live_pull().and_then(|pull| pull.wait.as_ref());
                let reason = wait.map(|it| workspace.store.text(&it.reason)).transpose()?;
                let link = task.links.iter().rfind(|it| it.role == LinkRole::PullRequest);
                let link = link.filter(|_| reason.is_none());
                let link = link.ok_or_else(|| {
                    Error::refused(reason.unwrap_or("it has not been pushed".into()))
                })?;
                json!({ "task": task.id, "pull_request": link.id, "url": link.url })
            }
        })
    }
}
