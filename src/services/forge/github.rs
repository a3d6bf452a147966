//! This module is the `Forge` for GitHub and GitHub Enterprise Server. Gitea copies much of this API,
//! and shares the functions that read it.

use serde_json::{Value, json};

use super::api::{Api, escaped, text_at};
use super::{Check, CheckState, Comment, Forge, PullContent, PullRequest, PullState, STATUS_NAME};
use crate::domain::error::Error;
use crate::domain::id::Commit;
use crate::domain::limits;
use crate::domain::merge::MergeStyle;
use crate::services::github::send_with_rate_limit;
use crate::services::{Delivery, http};

/// The thread of the comments that are on no line.
pub(super) const CONVERSATION: &str = "conversation";

/// Asks which of a pull request's threads are resolved. A thread has the id of its first comment.
const THREADS_QUERY: &str = "query($id: ID!, $cursor: String) { node(id: $id) { ... on PullRequest { \
    reviewThreads(first: 100, after: $cursor) { pageInfo { hasNextPage endCursor } \
    nodes { isResolved comments(first: 1) { nodes { fullDatabaseId } } } } } } }";

pub struct Github(pub Api);

pub(super) fn read_pull(pull: &Value) -> Delivery<PullRequest> {
    let merge_commit = pull["merge_commit_sha"].as_str().map(|id| Commit(id.into()));
    Ok(PullRequest {
        number: pull["number"].as_u64().unwrap_or_default(),
        node_id: text_at(pull, "/node_id"),
        url: http::required_text(pull, "/html_url")?,
        content: PullContent {
            base: text_at(pull, "/base/ref"),
            title: text_at(pull, "/title"),
            body: text_at(pull, "/body"),
            is_draft: pull["draft"] == true,
        },
        head: Commit(text_at(pull, "/head/sha")),
        state: match pull["state"].as_str() {
            _ if pull["merged"] == true => PullState::Merged(merge_commit),
            Some("closed") => PullState::Closed,
            _ => PullState::Open,
        },
    })
}

/// Reads a comment or a review. `kind` keeps apart the ids of different lists.
pub(super) fn read_comment(kind: &str, comment: &Value) -> Comment {
    Comment {
        id: format!("{kind}-{}", comment["id"]),
        thread: CONVERSATION.into(),
        author: text_at(comment, "/user/login"),
        author_id: comment["user"]["id"].as_u64().unwrap_or_default(),
        is_bot: comment["user"]["type"] == "Bot",
        body: text_at(comment, "/body"),
        place: None,
    }
}

/// Returns the latest commit status of each name.
pub(super) fn statuses(api: &Api, commit: &Commit) -> Delivery<Vec<Check>> {
    let read = |status: &Value| Check {
        id: format!("status-{}", status["id"]),
        name: text_at(status, "/context"),
        // Gitea calls the field `status`.
        state: match status["state"].as_str().or(status["status"].as_str()) {
            Some("pending") => CheckState::Pending,
            Some("failure" | "error") => CheckState::Failed,
            _ => CheckState::Passed,
        },
        description: text_at(status, "/description"),
        job: None,
    };
    Ok(api.list(&format!("/commits/{commit}/status"), "/statuses")?.iter().map(read).collect())
}

pub(super) fn set_status(
    api: &Api,
    commit: &Commit,
    has_passed: bool,
    description: &str,
) -> Delivery {
    let state = if has_passed { "success" } else { "pending" };
    let status = json!({ "state": state, "context": STATUS_NAME, "description": description });
    api.send("POST", &format!("/statuses/{commit}"), &status).map(drop)
}

pub(super) fn may_write(api: &Api, comment: &Comment) -> Delivery<bool> {
    match api.get(&format!("/collaborators/{}/permission", escaped(&comment.author))) {
        Err(error) if error.status == Some(404) => Ok(false),
        found => Ok(matches!(found?["permission"].as_str(), Some("admin" | "owner" | "write"))),
    }
}

pub(super) fn add_comment(api: &Api, number: u64, body: &str) -> Delivery {
    api.send("POST", &format!("/issues/{number}/comments"), &json!({ "body": body })).map(drop)
}

impl Github {
    fn jobs(&self, commit: &Commit) -> Delivery<Vec<Value>> {
        let runs = self.0.list(&format!("/actions/runs?head_sha={commit}"), "/workflow_runs")?;
        let jobs = runs
            .iter()
            .map(|run| self.0.list(&format!("/actions/runs/{}/jobs", run["id"]), "/jobs"));
        Ok(jobs.collect::<Delivery<Vec<_>>>()?.concat())
    }

    /// Calls the GraphQL API, for what the REST API cannot do, and returns the answer's data.
    fn graphql(&self, query: &str, variables: &Value) -> Delivery<Value> {
        let url = format!("{}/graphql", self.0.root.trim_end_matches("/v3"));
        let body = json!({ "query": query, "variables": variables });
        let mut answer = send_with_rate_limit(self.0.request_to("POST", &url).json(&body))?.body;
        match answer.pointer("/errors/0/message").and_then(Value::as_str) {
            Some(message) => Err(Error::refused(format!("GitHub says: {message}")).into()),
            None => Ok(answer.get_mut("data").map(Value::take).unwrap_or_default()),
        }
    }

    fn mutate(&self, name: &str, input: &Value) -> Delivery {
        let input_type = format!("{}{}Input", name[..1].to_uppercase(), &name[1..]);
        let query = format!(
            "mutation($input: {input_type}!) {{ {name}(input: $input) {{ clientMutationId }} }}"
        );
        self.graphql(&query, &json!({ "input": input })).map(drop)
    }
}

impl Forge for Github {
    fn find(&self, head: &str) -> Delivery<Option<PullRequest>> {
        let owner = self.0.repository.split('/').nth(2).unwrap_or_default();
        let open = self.0.get(&format!("/pulls?head={}", escaped(&format!("{owner}:{head}"))))?;
        http::items(&open).first().map(read_pull).transpose()
    }

    fn get(&self, number: u64) -> Delivery<PullRequest> {
        read_pull(&self.0.get(&format!("/pulls/{number}"))?)
    }

    fn open(&self, head: &str, content: &PullContent) -> Delivery<PullRequest> {
        let PullContent { base, title, body, is_draft } = content;
        let new =
            json!({ "head": head, "base": base, "title": title, "body": body, "draft": is_draft });
        read_pull(&self.0.send("POST", "/pulls", &new)?)
    }

    fn edit(&self, pull: &PullRequest, content: &PullContent) -> Delivery {
        let mut changes = json!({ "body": content.body });
        if content.base != pull.content.base {
            changes["base"] = json!(content.base);
        }
        self.0.send("PATCH", &format!("/pulls/{}", pull.number), &changes)?;
        let id = json!({ "pullRequestId": pull.node_id });
        match (pull.content.is_draft, content.is_draft) {
            (true, false) => self.mutate("markPullRequestReadyForReview", &id),
            (false, true) => self.mutate("convertPullRequestToDraft", &id),
            _ => Ok(()),
        }
    }

    fn enable_auto_merge(&self, pull: &PullRequest, head: &Commit, style: MergeStyle) -> Delivery {
        let method = style.to_string().to_uppercase();
        let input = json!({ "pullRequestId": pull.node_id, "mergeMethod": method, "expectedHeadOid": head });
        self.mutate("enablePullRequestAutoMerge", &input)
    }

    fn disable_auto_merge(&self, pull: &PullRequest) -> Delivery {
        if self.0.get(&format!("/pulls/{}", pull.number))?["auto_merge"].is_null() {
            return Ok(());
        }
        self.mutate("disablePullRequestAutoMerge", &json!({ "pullRequestId": pull.node_id }))
    }

    fn checks(&self, commit: &Commit) -> Delivery<Vec<Check>> {
        let read = |run: &Value| Check {
            id: format!("run-{}", run["id"]),
            name: text_at(run, "/name"),
            state: match run["conclusion"].as_str() {
                None => CheckState::Pending,
                Some("failure" | "timed_out") => CheckState::Failed,
                Some(_) => CheckState::Passed,
            },
            description: ["title", "summary", "text"]
                .map(|it| text_at(&run["output"], &format!("/{it}")))
                .join("\n"),
            // A check run of GitHub Actions has the id of its job.
            job: run["id"]
                .as_u64()
                .filter(|_| run["app"]["slug"] == "github-actions" || run["run_id"].is_u64()),
        };
        let runs = match self.0.list(&format!("/commits/{commit}/check-runs"), "/check_runs") {
            // A fine-grained token cannot read check runs, but may read the jobs of GitHub Actions.
            Err(error) if error.status == Some(403) && error.retry_after.is_none() => {
                self.jobs(commit)?
            }
            runs => runs?,
        };
        Ok(statuses(&self.0, commit)?.into_iter().chain(runs.iter().map(read)).collect())
    }

    fn set_status(&self, commit: &Commit, has_passed: bool, description: &str) -> Delivery {
        set_status(&self.0, commit, has_passed, description)
    }

    fn log(&self, job: u64) -> Delivery<String> {
        self.0.text(&format!("/actions/jobs/{job}/logs"))
    }

    fn rerun(&self, job: u64) -> Delivery {
        self.0.send("POST", &format!("/actions/jobs/{job}/rerun"), &json!({})).map(drop)
    }

    fn comments(&self, number: u64) -> Delivery<Vec<Comment>> {
        let on_line = |comment: &Value| {
            let line = comment["line"].as_u64().or(comment["original_line"].as_u64());
            Comment {
                thread: comment["in_reply_to_id"]
                    .as_u64()
                    .or(comment["id"].as_u64())
                    .unwrap_or_default()
                    .to_string(),
                place: Some((text_at(comment, "/path"), line.unwrap_or_default())),
                ..read_comment("line", comment)
            }
        };
        let list = |path: String| self.0.list(&path, "");
        let mut reviews = list(format!("/pulls/{number}/reviews"))?;
        reviews.retain(|it| it["state"] == "COMMENTED" || it["state"] == "CHANGES_REQUESTED");
        let mut all: Vec<_> = reviews.iter().map(|it| read_comment("review", it)).collect();
        all.extend(
            list(format!("/issues/{number}/comments"))?
                .iter()
                .map(|it| read_comment("comment", it)),
        );
        all.extend(list(format!("/pulls/{number}/comments"))?.iter().map(on_line));
        Ok(all)
    }

    fn resolved_threads(&self, number: u64) -> Delivery<Vec<String>> {
        let (id, mut cursor, mut resolved) = (self.get(number)?.node_id, Value::Null, Vec::new());
        for _ in 0..limits::SERVICE_PAGES {
            let data = self.graphql(THREADS_QUERY, &json!({ "id": id, "cursor": cursor }))?;
            let page = &data["node"]["reviewThreads"];
            let threads = http::items(&page["nodes"]).iter().filter(|it| it["isResolved"] == true);
            resolved.extend(threads.map(|it| text_at(it, "/comments/nodes/0/fullDatabaseId")));
            if page["pageInfo"]["hasNextPage"] != true {
                break;
            }
            cursor = page["pageInfo"]["endCursor"].clone();
        }
        Ok(resolved)
    }

    fn may_write(&self, comment: &Comment) -> Delivery<bool> {
        may_write(&self.0, comment)
    }

    fn reply(&self, number: u64, comment: &Comment, body: &str) -> Delivery {
        if comment.place.is_none() {
            return add_comment(&self.0, number, body);
        }
        let path = format!("/pulls/{number}/comments/{}/replies", comment.thread);
        self.0.send("POST", &path, &json!({ "body": body })).map(drop)
    }
}
