//! How a task's work gets onto its target branch.

use schemars::JsonSchema;
use serde::{Deserialize, Serialize};
use strum::{Display, EnumString, VariantNames};

use super::id::Commit;

/// Who puts a done task in the merge queue.
#[derive(
    Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize, JsonSchema, EnumString, VariantNames,
)]
#[serde(rename_all = "snake_case")]
#[strum(serialize_all = "snake_case")]
pub enum MergeMode {
    Auto,
    Manual,
}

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
    /// It gets only their changes.
    Squash,
}

/// A commit that has passed its validation, and that the target may be moved to.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize, JsonSchema)]
pub struct Candidate {
    /// Where the target must still stand. Absent for a branch with no commit yet.
    pub onto: Option<Commit>,
    pub commit: Commit,
    pub style: MergeStyle,
}

/// A task's work, on its target.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize, JsonSchema)]
pub struct Landing {
    pub target: String,
    /// A commit of the target that holds the work.
    pub commit: Commit,
    pub style: MergeStyle,
    /// Whether it was found there, and not put there by the queue.
    pub found: bool,
}
