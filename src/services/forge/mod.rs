//! This module defines the `Forge` trait, which is one repository's pull requests on a server.
//!
//! `github`, `gitlab` and `gitea` implement it on top of `api`, which pages and caches. `locate` finds
//! the forge of a git remote, and its token.

mod api;
mod gitea;
mod github;
mod gitlab;
pub mod locate;

use super::Delivery;
use crate::domain::id::Commit;
use crate::domain::merge::MergeStyle;

/// The name of the commit status that holds the verdict.
pub const STATUS_NAME: &str = "nightsmith";

/// A `Forge` gives access to the pull requests of one repository.
pub trait Forge {
    /// Returns the open pull request from the branch `head`, if there is one.
    fn find(&self, head: &str) -> Delivery<Option<PullRequest>>;

    fn get(&self, number: u64) -> Delivery<PullRequest>;

    fn open(&self, head: &str, content: &PullContent) -> Delivery<PullRequest>;

    fn edit(&self, pull: &PullRequest, content: &PullContent) -> Delivery;

    /// Asks the forge to merge the pull request by itself once its rules allow that.
    fn enable_auto_merge(&self, pull: &PullRequest, head: &Commit, style: MergeStyle) -> Delivery;

    /// Turns the forge's auto-merge off, which is no error if it is off already.
    fn disable_auto_merge(&self, pull: &PullRequest) -> Delivery;

    /// Returns the latest result of each check on a commit, including Nightsmith's own status.
    fn checks(&self, commit: &Commit) -> Delivery<Vec<Check>>;

    /// Sets the status `STATUS_NAME`, which is pending unless `has_passed`.
    fn set_status(&self, commit: &Commit, has_passed: bool, description: &str) -> Delivery;

    /// Returns the log of a check that has a `job`.
    fn log(&self, job: u64) -> Delivery<String>;

    fn rerun(&self, job: u64) -> Delivery;

    /// Returns what people have written on a pull request, oldest first within each thread. Approvals
    /// are left out, and so are resolved threads where the forge's REST API tells which those are.
    fn comments(&self, number: u64) -> Delivery<Vec<Comment>>;

    /// Returns the resolved threads, on a forge where `comments` includes those. The request counts
    /// against the rate limit, so it is made only when there is a new comment.
    fn resolved_threads(&self, _number: u64) -> Delivery<Vec<String>> {
        Ok(Vec::new())
    }

    /// Returns true if the author of `comment` may push to the repository.
    fn may_write(&self, comment: &Comment) -> Delivery<bool>;

    /// Adds a comment to the thread of `comment`.
    fn reply(&self, number: u64, comment: &Comment, body: &str) -> Delivery;
}

/// A `PullContent` is the part of a pull request that its author chooses.
#[derive(Clone, PartialEq)]
pub struct PullContent {
    pub base: String,
    /// The title, without any prefix that marks a draft.
    pub title: String,
    pub body: String,
    pub is_draft: bool,
}

/// A `PullRequest` is a pull request as the forge has it now.
pub struct PullRequest {
    pub number: u64,
    /// The id by which GitHub's GraphQL API knows the pull request.
    node_id: String,
    pub url: String,
    pub content: PullContent,
    pub head: Commit,
    pub state: PullState,
}

#[derive(PartialEq)]
pub enum PullState {
    Open,
    Closed,
    /// The pull request was merged, as this commit of its base if the forge names one.
    Merged(Option<Commit>),
}

/// A `Check` is the result of one of a repository's CI jobs or commit statuses.
pub struct Check {
    /// An id that changes when the check is run again.
    pub id: String,
    pub name: String,
    pub state: CheckState,
    pub description: String,
    /// The job of the forge's own CI, which has a log and can be run again.
    pub job: Option<u64>,
}

#[derive(Clone, Copy, PartialEq)]
pub enum CheckState {
    Pending,
    /// The check succeeded, or its result does not count.
    Passed,
    Failed,
}

/// A `Comment` is one comment on a pull request, or the text of one review.
pub struct Comment {
    /// An id that is unique on the pull request.
    pub id: String,
    pub thread: String,
    pub author: String,
    author_id: u64,
    pub is_bot: bool,
    pub body: String,
    /// The file and the line that the comment is on. The line is 0 for the file as a whole.
    pub place: Option<(String, u64)>,
}

/// Splits a title into whether it starts with a prefix that marks a draft, and the rest.
fn split_draft(title: &str) -> (bool, &str) {
    let prefixes = ["Draft:", "[Draft]", "WIP:", "[WIP]"];
    let rest = prefixes.iter().find_map(|prefix| title.strip_prefix(prefix));
    (rest.is_some(), rest.unwrap_or(title).trim_start())
}
