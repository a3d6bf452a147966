//! This module defines how a task's work is merged into its target branch.

use schemars::JsonSchema;
use serde::{Deserialize, Serialize};
use strum::{Display, EnumString, VariantNames};

use super::id::Commit;

/// A `MergeMode` says whether a done task joins the merge queue automatically or on request, or gets a
/// pull request.
#[derive(
    Clone,
    Copy,
    Debug,
    PartialEq,
    Eq,
    Serialize,
    Deserialize,
    JsonSchema,
    Display,
    EnumString,
    VariantNames,
)]
#[serde(rename_all = "snake_case")]
#[strum(serialize_all = "snake_case")]
pub enum MergeMode {
    Auto,
    Manual,
    Pr,
}

/// A `MergeStyle` says whether a merge keeps the task's commits.
#[derive(
    Clone,
    Copy,
    Debug,
    PartialEq,
    Eq,
    Serialize,
    Deserialize,
    JsonSchema,
    Display,
    EnumString,
    VariantNames,
)]
#[serde(rename_all = "snake_case")]
#[strum(serialize_all = "snake_case")]
pub enum MergeStyle {
    /// The target gets the task's commits.
    #[strum(to_string = "merge", serialize = "commit", serialize = "merge_commit")]
    Merge,
    /// The target gets the task's changes as one commit.
    Squash,
}

/// A `MergeCandidate` is a commit that has passed its validation, and to which the target may be
/// moved.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize, JsonSchema)]
pub struct MergeCandidate {
    /// The commit at which the target must still be. Absent for a branch with no commit yet.
    pub onto: Option<Commit>,
    pub commit: Commit,
    pub style: MergeStyle,
    /// A sentence that says which of the project's tests could not be used to check the commit.
    pub skipped: Option<String>,
}

impl MergeCandidate {
    /// Returns the result to record once the branch `target` contains this commit.
    pub fn to_result(&self, target: &str) -> MergeResult {
        let Self { commit, style, skipped, .. } = self.clone();
        MergeResult { target: target.into(), commit, style, found: false, skipped }
    }
}

impl MergeResult {
    /// Returns the result for work that `target` contains at `commit`, but that the merge queue did
    /// not merge.
    pub fn found(target: &str, commit: &Commit, style: MergeStyle) -> Self {
        Self { target: target.into(), commit: commit.clone(), style, found: true, skipped: None }
    }
}

/// A `MergeResult` records that a task's work is on its target branch.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize, JsonSchema)]
pub struct MergeResult {
    pub target: String,
    /// A commit of the target that contains the work.
    pub commit: Commit,
    pub style: MergeStyle,
    /// True if the work was found on the target, and was not merged by the merge queue.
    pub found: bool,
    /// A sentence that says which of the project's tests could not be used to check the commit.
    pub skipped: Option<String>,
}
