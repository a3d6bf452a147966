//! The parts that a goal is broken into. Each is a task, under a `parent` edge.

use schemars::JsonSchema;
use serde::{Deserialize, Serialize};
use strum::Display;

use super::text::Text;

#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize, JsonSchema, Display)]
#[serde(rename_all = "snake_case")]
#[strum(serialize_all = "snake_case")]
pub enum Level {
    /// Done when its slices are.
    Milestone,
    /// Features that are built side by side, and then checked together.
    Slice,
    /// Worked as any task is.
    Feature,
    /// Something that a reviewer must find true, once the features that it depends on have landed.
    Assertion,
}

impl Level {
    /// That of its parent. A milestone's is the goal, which has none.
    pub fn above(self) -> Option<Self> {
        match self {
            Self::Milestone => None,
            Self::Slice | Self::Assertion => Some(Self::Milestone),
            Self::Feature => Some(Self::Slice),
        }
    }

    pub fn id_prefix(self) -> &'static str {
        match self {
            Self::Milestone => "ML",
            Self::Slice => "SL",
            Self::Feature => "F",
            Self::Assertion => "A",
        }
    }
}

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize, JsonSchema)]
pub struct Question {
    pub question: Text,
    /// The planner's own choice comes first.
    pub choices: Vec<Text>,
}

impl Question {
    pub fn texts_mut(&mut self) -> Vec<&mut Text> {
        [&mut self.question].into_iter().chain(&mut self.choices).collect()
    }
}
