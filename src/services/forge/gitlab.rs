//! This module is the `Forge` for GitLab, which calls a pull request a merge request.

use serde_json::{Value, json};

use super::api::{Api, escaped, text_at};
use super::{
    Check, CheckState, Comment, Forge, PullContent, PullRequest, PullState, STATUS_NAME,
    split_draft,
};
use crate::domain::error::Error;
use crate::domain::id::Commit;
use crate::domain::merge::MergeStyle;
use crate::services::{Delivery, http};

/// The access level of a Developer, which is the lowest role that may push.
const DEVELOPER: u64 = 30;

pub struct Gitlab(pub Api);

fn read_pull(pull: &Value) -> Delivery<PullRequest> {
    let (is_draft, title) = split_draft(pull["title"].as_str().unwrap_or_default());
    let merged_as = pull["merge_commit_sha"].as_str().or(pull["squash_commit_sha"].as_str());
    Ok(PullRequest {
        number: pull["iid"].as_u64().unwrap_or_default(),
        node_id: String::new(),
        url: http::required_text(pull, "/web_url")?,
        content: PullContent {
            base: text_at(pull, "/target_branch"),
            title: title.into(),
            body: text_at(pull, "/description"),
            is_draft,
        },
        head: Commit(text_at(pull, "/sha")),
        state: match pull["state"].as_str() {
            Some("merged") => PullState::Merged(merged_as.map(|id| Commit(id.into()))),
            Some("closed") => PullState::Closed,
            _ => PullState::Open,
        },
    })
}

fn fields(PullContent { base, title, body, is_draft }: &PullContent) -> Value {
    let prefix = if *is_draft { "Draft: " } else { "" };
    json!({ "target_branch": base, "title": format!("{prefix}{title}"), "description": body })
}

fn read_note(discussion: &Value, note: &Value) -> Comment {
    let (position, author) = (&note["position"], text_at(note, "/author/username"));
    let line = position["new_line"].as_u64().or(position["old_line"].as_u64()).unwrap_or_default();
    Comment {
        id: format!("note-{}", note["id"]),
        thread: text_at(discussion, "/id"),
        author_id: note["author"]["id"].as_u64().unwrap_or_default(),
        // These are the names of the users behind project and group tokens.
        is_bot: author.contains("_bot_")
            && (author.starts_with("project_") || author.starts_with("group_")),
        author,
        body: text_at(note, "/body"),
        place: position["new_path"].as_str().map(|path| (path.into(), line)),
    }
}

impl Forge for Gitlab {
    fn find(&self, head: &str) -> Delivery<Option<PullRequest>> {
        let open =
            self.0.get(&format!("/merge_requests?state=opened&source_branch={}", escaped(head)))?;
        let is_own = |it: &&Value| it["source_project_id"] == it["target_project_id"];
        http::items(&open).iter().find(is_own).map(read_pull).transpose()
    }

    fn get(&self, number: u64) -> Delivery<PullRequest> {
        read_pull(&self.0.get(&format!("/merge_requests/{number}"))?)
    }

    fn open(&self, head: &str, content: &PullContent) -> Delivery<PullRequest> {
        let mut new = fields(content);
        new["source_branch"] = head.into();
        read_pull(&self.0.send("POST", "/merge_requests", &new)?)
    }

    fn edit(&self, pull: &PullRequest, content: &PullContent) -> Delivery {
        self.0.send("PUT", &format!("/merge_requests/{}", pull.number), &fields(content)).map(drop)
    }

    fn enable_auto_merge(&self, pull: &PullRequest, head: &Commit, style: MergeStyle) -> Delivery {
        // GitLab 17.11 renamed the second flag to the first.
        let request = json!({
            "auto_merge": true,
            "merge_when_pipeline_succeeds": true,
            "sha": head,
            "squash": style == MergeStyle::Squash,
        });
        match self.0.send("PUT", &format!("/merge_requests/{}/merge", pull.number), &request) {
            // GitLab answers this until it has made the pipeline of a new commit.
            Err(error) if error.status == Some(405) => {
                Err(Error::temporary("GitLab does not accept auto-merge for it yet").into())
            }
            sent => sent.map(drop),
        }
    }

    fn disable_auto_merge(&self, pull: &PullRequest) -> Delivery {
        let path = format!("/merge_requests/{}/cancel_merge_when_pipeline_succeeds", pull.number);
        match self.0.send("POST", &path, &json!({})) {
            Err(error) if error.status == Some(406) => Ok(()),
            sent => sent.map(drop),
        }
    }

    fn checks(&self, commit: &Commit) -> Delivery<Vec<Check>> {
        let read = |status: &Value| Check {
            id: format!("status-{}", status["id"]),
            name: text_at(status, "/name"),
            state: match status["status"].as_str() {
                Some("failed") if status["allow_failure"] != true => CheckState::Failed,
                Some("created" | "pending" | "preparing" | "running" | "waiting_for_resource") => {
                    CheckState::Pending
                }
                _ => CheckState::Passed,
            },
            description: text_at(status, "/description"),
            // The list has GitLab's own jobs under their ids. Only an outside service gives an address.
            job: status["id"].as_u64().filter(|_| status["target_url"].is_null()),
        };
        let statuses = self.0.list(&format!("/repository/commits/{commit}/statuses"), "")?;
        Ok(statuses.iter().map(read).collect())
    }

    fn set_status(&self, commit: &Commit, has_passed: bool, description: &str) -> Delivery {
        let state = if has_passed { "success" } else { "pending" };
        let status = json!({ "state": state, "name": STATUS_NAME, "description": description });
        self.0.send("POST", &format!("/statuses/{commit}"), &status).map(drop)
    }

    fn log(&self, job: u64) -> Delivery<String> {
        self.0.text(&format!("/jobs/{job}/trace"))
    }

    fn rerun(&self, job: u64) -> Delivery {
        self.0.send("POST", &format!("/jobs/{job}/retry"), &json!({})).map(drop)
    }

    fn comments(&self, number: u64) -> Delivery<Vec<Comment>> {
        let mut all = Vec::new();
        for discussion in self.0.list(&format!("/merge_requests/{number}/discussions"), "")? {
            let is_open = |note: &&Value| note["system"] != true && note["resolved"] != true;
            let notes = http::items(&discussion["notes"]).iter().filter(is_open);
            all.extend(notes.map(|note| read_note(&discussion, note)));
        }
        Ok(all)
    }

    fn may_write(&self, comment: &Comment) -> Delivery<bool> {
        match self.0.get(&format!("/members/all/{}", comment.author_id)) {
            Err(error) if error.status == Some(404) => Ok(false),
            member => Ok(member?["access_level"].as_u64() >= Some(DEVELOPER)),
        }
    }

    fn reply(&self, number: u64, comment: &Comment, body: &str) -> Delivery {
        let path =
            format!("/merge_requests/{number}/discussions/{}/notes", escaped(&comment.thread));
        self.0.send("POST", &path, &json!({ "body": body })).map(drop)
    }
}
