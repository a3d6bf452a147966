//! This module is the `Forge` for Gitea and Forgejo. Their API can neither run a job again, nor tell
//! which job a commit status belongs to, so a check has only its description.

use serde_json::{Value, json};

use super::api::{Api, text_at};
use super::{Check, Comment, Forge, PullContent, PullRequest, github, split_draft};
use crate::domain::error::Error;
use crate::domain::id::Commit;
use crate::domain::merge::MergeStyle;
use crate::services::{Delivery, http};

pub struct Gitea(pub Api);

fn read_pull(json: &Value) -> Delivery<PullRequest> {
    let mut pull = github::read_pull(json)?;
    let (is_draft, title) = split_draft(json["title"].as_str().unwrap_or_default());
    (pull.content.is_draft, pull.content.title) = (is_draft, title.into());
    Ok(pull)
}

fn fields(PullContent { base, title, body, is_draft }: &PullContent) -> Value {
    let prefix = if *is_draft { "WIP: " } else { "" };
    json!({ "base": base, "title": format!("{prefix}{title}"), "body": body })
}

/// Reads a comment on a line. A thread is all the comments on one line, and a line of the old side has
/// a negative number.
fn read_line_comment(comment: &Value) -> Comment {
    let (path, new) = (text_at(comment, "/path"), comment["position"].as_u64().unwrap_or_default());
    let (side, line) = if new > 0 {
        ("", new)
    } else {
        ("-", comment["original_position"].as_u64().unwrap_or_default())
    };
    Comment {
        thread: format!("{side}{line}:{path}"),
        place: Some((path, line)),
        ..github::read_comment("line", comment)
    }
}

impl Forge for Gitea {
    fn find(&self, head: &str) -> Delivery<Option<PullRequest>> {
        let is_own = |it: &&Value| {
            it["head"]["ref"] == head && it["head"]["repo_id"] == it["base"]["repo_id"]
        };
        self.0.list("/pulls?state=open", "")?.iter().find(is_own).map(read_pull).transpose()
    }

    fn get(&self, number: u64) -> Delivery<PullRequest> {
        read_pull(&self.0.get(&format!("/pulls/{number}"))?)
    }

    fn open(&self, head: &str, content: &PullContent) -> Delivery<PullRequest> {
        let mut new = fields(content);
        new["head"] = head.into();
        read_pull(&self.0.send("POST", "/pulls", &new)?)
    }

    fn edit(&self, pull: &PullRequest, content: &PullContent) -> Delivery {
        self.0.send("PATCH", &format!("/pulls/{}", pull.number), &fields(content)).map(drop)
    }

    fn enable_auto_merge(&self, pull: &PullRequest, head: &Commit, style: MergeStyle) -> Delivery {
        let request =
            json!({ "Do": style, "merge_when_checks_succeed": true, "head_commit_id": head });
        match self.0.send("POST", &format!("/pulls/{}/merge", pull.number), &request) {
            // The merge has been scheduled before.
            Err(error) if error.status == Some(409) => Ok(()),
            Err(it) if it.status == Some(405) && it.error.message.contains("try again later") => {
                Err(Error::temporary("Gitea is still checking it for conflicts").into())
            }
            sent => sent.map(drop),
        }
    }

    fn disable_auto_merge(&self, pull: &PullRequest) -> Delivery {
        match self.0.send("DELETE", &format!("/pulls/{}/merge", pull.number), &json!({})) {
            Err(error) if error.status == Some(404) => Ok(()),
            sent => sent.map(drop),
        }
    }

    fn checks(&self, commit: &Commit) -> Delivery<Vec<Check>> {
        github::statuses(&self.0, commit)
    }

    fn set_status(&self, commit: &Commit, has_passed: bool, description: &str) -> Delivery {
        github::set_status(&self.0, commit, has_passed, description)
    }

    fn log(&self, _: u64) -> Delivery<String> {
        Err(Error::refused("Gitea's checks have no jobs").into())
    }

    fn rerun(&self, job: u64) -> Delivery {
        self.log(job).map(drop)
    }

    fn comments(&self, number: u64) -> Delivery<Vec<Comment>> {
        let conversation = self.0.list(&format!("/issues/{number}/comments"), "")?;
        let mut all: Vec<_> =
            conversation.iter().map(|it| github::read_comment("comment", it)).collect();
        for review in self.0.list(&format!("/pulls/{number}/reviews"), "")? {
            if review["state"] == "COMMENT" || review["state"] == "REQUEST_CHANGES" {
                all.push(github::read_comment("review", &review));
            }
            if review["state"] != "PENDING" && review["comments_count"] != 0 {
                let path = format!("/pulls/{number}/reviews/{}/comments", review["id"]);
                let listed = self.0.get(&path)?;
                let resolved = http::items(&listed).iter().filter(|it| it["resolver"].is_object());
                let resolved: Vec<_> = resolved.map(|it| read_line_comment(it).thread).collect();
                // A later review's comment on the same line is a new request.
                let comments = http::items(&listed).iter().map(read_line_comment);
                all.extend(comments.filter(|it| !resolved.contains(&it.thread)));
            }
        }
        Ok(all)
    }

    fn may_write(&self, comment: &Comment) -> Delivery<bool> {
        github::may_write(&self.0, comment)
    }

    fn reply(&self, number: u64, comment: &Comment, body: &str) -> Delivery {
        let Some((path, line)) = &comment.place else {
            return github::add_comment(&self.0, number, body);
        };
        let side = if comment.thread.starts_with('-') { "old_position" } else { "new_position" };
        let review =
            json!({ "event": "COMMENT", "comments": [{ "path": path, side: line, "body": body }] });
        self.0.send("POST", &format!("/pulls/{number}/reviews"), &review).map(drop)
    }
}
