//! This module is the client for GitHub's REST API.
//!
//! Everything that it posts starts with a hidden marker, through which a retry finds the earlier
//! post and avoids a duplicate.

use std::fmt;
use std::time::Duration;

use serde::Deserialize;
use serde_json::{Value, json};

use super::http::{self, HttpRequest, Url};
use super::{Delivery, DeliveryError, or_variable, required};
use crate::domain::error::{Error, ErrorKind, Result};
use crate::domain::input::{List, Switch, Word};
use crate::domain::limits;
use crate::domain::pull::{ForgeConfig, ForgeKind};
use crate::domain::text::truncate_bytes;
use crate::domain::time::{HOUR_MS, Time};
use crate::formats::plugin_params::{IssueName, RepoName};
use crate::formats::task_file::Draft;

pub const PLUGIN: &str = "github";
const API: &str = "https://api.github.com";
const TOKEN_VARIABLES: [&str; 2] = ["GITHUB_TOKEN", "GH_TOKEN"];
const MARKER: &str = "<!-- nightsmith:";
const TITLE_BYTES: usize = 256;
/// The longest body to send. GitHub allows 65,536 characters, including the marker.
const BODY_BYTES: usize = 65_000;
/// The wait that GitHub advises after a secondary rate limit that gives no time.
const SECONDARY_WAIT: Duration = Duration::from_mins(1);
/// The timeout of a permission check, which runs inside a webhook that must be answered within ten
/// seconds.
const PERMISSION_WAIT: Duration = Duration::from_secs(7);

/// `Github` is the config of the `github` plugin, and the client that uses it.
#[derive(Clone, Default, Deserialize)]
#[serde(default, deny_unknown_fields, rename_all = "camelCase")]
pub struct Github {
    pub token: Option<String>,
    pub api_url: Option<Url>,
    owner: Option<String>,
    repo: Option<String>,
    labels: List,
    remote: Option<String>,
    pub create_issues_on_failure: Option<Switch>,
    pub close_issues_on_success: Option<Switch>,
    pub comment_on_issues: Option<Switch>,
    pub create_pull_requests: Option<Switch>,
}

/// An `Issue` identifies an issue or a pull request on GitHub.
#[derive(Clone, PartialEq)]
pub struct Issue {
    pub repo: RepoName,
    pub number: u64,
}

/// A `Post` is the body of an issue or a comment that must be posted only once.
pub struct Post<'a> {
    /// The key in the post's marker, which is the same at each attempt.
    pub key: &'a str,
    /// A time no later than the first attempt. The search for an earlier post starts there.
    pub since: Time,
    pub body: &'a str,
}

impl Issue {
    /// Parses a link's id, which has the form `owner/repo#42`.
    pub fn from_link_id(id: &str) -> Option<Self> {
        let IssueName { repo, number } = id.parse().ok()?;
        Some(Self { repo: repo?, number })
    }

    fn path(&self, rest: &str) -> String {
        format!("/repos/{}/issues/{}{rest}", self.repo, self.number)
    }
}

impl fmt::Display for Issue {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(f, "{}#{}", self.repo, self.number)
    }
}

/// Returns true if `body` starts with Nightsmith's marker.
pub fn is_marked(body: &str) -> bool {
    body.starts_with(MARKER)
}

/// Appends an issue's title and body to the draft's prompt. A draft with neither a prompt nor a
/// title also gets the issue's title.
pub fn add_issue_to_draft(draft: &mut Draft, issue: &Issue, found: &Value) {
    let field = |name: &str| found[name].as_str().unwrap_or_default().replace('\0', "");
    let own = draft.prompt.take().unwrap_or_default();
    draft.title = draft.title.take().or(own.trim().is_empty().then(|| field("title")));
    draft.prompt = Some(
        format!("{own}\n\nGitHub issue {issue}: {}\n\n{}", field("title"), field("body"))
            .trim()
            .into(),
    );
}

impl Post<'_> {
    fn marker(&self) -> String {
        format!("{MARKER}{} -->\n", self.key)
    }

    fn marked_body(&self) -> String {
        self.marker() + &truncate_bytes(self.body, BODY_BYTES)
    }
}

impl Github {
    /// Returns the plugin's server and token, for the pull requests on that server.
    pub fn forge_config(&self) -> ForgeConfig {
        ForgeConfig {
            kind: Some(Word(ForgeKind::Github)),
            api_url: Some(Url::join(self.api_url.as_ref(), API, "")),
            token: or_variable(self.token.as_ref(), &TOKEN_VARIABLES),
        }
    }
    /// Fails unless the config or the environment has a token.
    pub fn require_token(&self) -> Result<()> {
        required("token", self.token.as_ref(), &TOKEN_VARIABLES).map(drop)
    }

    /// Returns the name of the git remote to push to.
    pub fn remote(&self) -> &str {
        self.remote.as_deref().unwrap_or("origin")
    }

    /// Returns the repository in the config, whose `repo` key may also have the form `owner/repo`.
    pub fn repo(&self) -> Result<Option<RepoName>> {
        let Some(repo) = &self.repo else { return Ok(None) };
        let owner = self.owner.as_ref().filter(|_| !repo.contains('/'));
        let name = owner.map_or(repo.clone(), |owner| format!("{owner}/{repo}"));
        name.parse()
            .map(Some)
            .map_err(|cause| Error::invalid(cause).hint("give `owner` and `repo`"))
    }

    /// Returns the repository that a git remote's URL points to, if it is on this GitHub server.
    pub fn repo_at(&self, remote_url: &str) -> Option<RepoName> {
        let (host, repo) = RepoName::from_remote_url(remote_url)?;
        let api = Url::join(self.api_url.as_ref(), API, "");
        let own = api.split(['/', ':']).nth(3)?;
        host.eq_ignore_ascii_case(own.strip_prefix("api.").unwrap_or(own)).then_some(repo)
    }

    /// Checks the token by asking for the rate limit, which any kind of token may do. An Enterprise
    /// Server without rate limits answers with a particular 404, but only to a valid token.
    pub fn check_token(&self) -> Delivery {
        match send_with_rate_limit(self.request("GET", "/rate_limit")) {
            Err(it)
                if it.status == Some(404)
                    && it.error.message.contains("Rate limiting is not enabled") =>
            {
                Ok(())
            }
            response => response.map(drop),
        }
    }

    /// Returns the repository's JSON. Fails unless the token has access to the repository.
    pub fn repository(&self, repo: &RepoName) -> Delivery<Value> {
        let found = send_with_rate_limit(self.request("GET", &format!("/repos/{repo}")))?.body;
        http::required_text(&found, "/full_name").map(|_| found)
    }

    /// Returns true if the user `login` has write access to `repo`.
    pub fn may_write(&self, repo: &RepoName, login: &str) -> Delivery<bool> {
        let login =
            percent_encoding::utf8_percent_encode(login, percent_encoding::NON_ALPHANUMERIC)
                .to_string();
        let path = format!(
            "/repos/{repo}/collaborators/{}/permission",
            login.replace("%2D", "-").replace("%5F", "_")
        );
        let response = send_with_rate_limit(self.request("GET", &path).timeout(PERMISSION_WAIT))?;
        // GitHub reports the maintain role as `write` here, and the triage role as `read`.
        Ok(matches!(response.body["permission"].as_str(), Some("admin" | "write")))
    }

    /// Returns the issue's JSON.
    pub fn issue(&self, issue: &Issue) -> Delivery<Value> {
        self.send_for_json(self.request("GET", &issue.path("")))
    }

    /// Comments on the issue, unless an earlier attempt did, and returns the comment's JSON.
    pub fn comment(&self, issue: &Issue, post: &Post) -> Delivery<Value> {
        let path = issue.path("/comments");
        if let Some(earlier) = self.find_post(|| self.request("GET", &path), post)? {
            return Ok(earlier);
        }
        self.send_for_json(self.request("POST", &path).json(&json!({ "body": post.marked_body() })))
    }

    /// Closes an issue as completed. Refuses to close a pull request.
    pub fn close(&self, issue: &Issue) -> Delivery {
        // This API treats a pull request as an issue too.
        if self.issue(issue)?["pull_request"].is_object() {
            return Err(Error::refused(format!(
                "{issue} is a pull request, and only issues can be closed"
            ))
            .into());
        }
        let closed = json!({ "state": "closed", "state_reason": "completed" });
        self.send_for_json(self.request("PATCH", &issue.path("")).json(&closed)).map(drop)
    }

    /// Opens an issue, unless an earlier attempt did, and returns the issue's JSON.
    pub fn open_issue(&self, repo: &RepoName, title: &str, post: &Post) -> Delivery<Value> {
        let path = format!("/repos/{repo}/issues");
        if let Some(earlier) =
            self.find_post(|| self.request("GET", &path).query("state", "all"), post)?
        {
            return Ok(earlier);
        }
        let new = json!({ "title": truncate_bytes(title, TITLE_BYTES), "body": post.marked_body(), "labels": self.labels.0 });
        self.send_for_json(self.request("POST", &path).json(&new))
    }

    /// Returns the item that has the marker of `post`, among those that the request `list` returns.
    fn find_post(&self, list: impl Fn() -> HttpRequest, post: &Post) -> Delivery<Option<Value>> {
        // The extra hour allows for a difference between GitHub's clock and this machine's.
        let since = format!("{:.0}", post.since.before(HOUR_MS).timestamp());
        let is_ours = |item: &&Value| {
            item["body"].as_str().is_some_and(|body| body.starts_with(post.marker().trim_end()))
        };
        for page in 1..=limits::SERVICE_PAGES {
            let request = list()
                .query("since", &since)
                .query("per_page", "100")
                .query("page", &page.to_string());
            let response = self.send(request)?;
            let found = http::items(&response.body).iter().find(is_ours);
            if found.is_some()
                || !response.header("link").is_some_and(|links| links.contains("rel=\"next\""))
            {
                return Ok(found.cloned());
            }
        }
        Ok(None)
    }

    fn send_for_json(&self, request: HttpRequest) -> Delivery<Value> {
        self.send(request).map(|response| response.body)
    }

    /// Sends a request. If the token is valid but the target is locked, moved, deleted or hidden,
    /// the error is `Refused`, so that it does not block later events.
    fn send(&self, request: HttpRequest) -> Delivery<http::HttpResponse> {
        send_with_rate_limit(request).map_err(|error| {
            let is_inaccessible =
                matches!(error.status, Some(301 | 403 | 404 | 410)) && error.retry_after.is_none();
            if is_inaccessible && self.check_token().is_ok() {
                error.of_kind(ErrorKind::Refused)
            } else {
                error
            }
        })
    }

    fn request(&self, method: &str, path: &str) -> HttpRequest {
        HttpRequest::new(method, Url::join(self.api_url.as_ref(), API, path))
            .header("accept", "application/vnd.github+json")
            .header("x-github-api-version", "2022-11-28")
            .bearer(or_variable(self.token.as_ref(), &TOKEN_VARIABLES).as_deref())
    }
}

/// Sends a request. A refusal that names a rate limit gets a pause, even if it gives no time.
pub(super) fn send_with_rate_limit(request: HttpRequest) -> Delivery<http::HttpResponse> {
    request.send().map_err(|error| {
        let is_limited = error.status == Some(429) || error.error.message.contains("rate limit");
        DeliveryError {
            retry_after: error.retry_after.or(is_limited.then_some(SECONDARY_WAIT)),
            ..error
        }
    })
}
