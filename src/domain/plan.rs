//! This module defines the parts of a goal's plan. Each part is a task with a `parent` edge.

use schemars::JsonSchema;
use serde::{Deserialize, Serialize};
use strum::Display;

/// A `Level` says what kind of part of a plan a task is.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize, JsonSchema, Display)]
#[serde(rename_all = "snake_case")]
#[strum(serialize_all = "snake_case")]
pub enum Level {
    /// A group of slices, which is done when they all are.
    Milestone,
    /// A group of features that are built in parallel, and then checked together.
    Slice,
    /// A piece of work that is run like any other task.
    Feature,
    /// A statement that a reviewer must find true once the features that it depends on are merged.
    Assertion,
}

impl Level {
    /// Returns the level of a part's parent, or `None` for a milestone, whose parent is the goal.
    pub fn parent_level(self) -> Option<Self> {
        match self {
            Self::Milestone => None,
            Self::Slice | Self::Assertion => Some(Self::Milestone),
            Self::Feature => Some(Self::Slice),
        }
    }

    /// Returns the prefix of the ids of parts at this level.
    pub fn id_prefix(self) -> &'static str {
        match self {
            Self::Milestone => "ML",
            Self::Slice => "SL",
            Self::Feature => "F",
            Self::Assertion => "A",
        }
    }
}
