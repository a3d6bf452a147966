//! This module defines the questions that an agent or a planner asks a person.

use schemars::JsonSchema;
use serde::{Deserialize, Serialize};

use super::text::Text;

/// A `Question` is something that an agent or a planner needs to know before it can go on.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize, JsonSchema)]
pub struct Question {
    pub question: Text,
    /// The suggested answers, with the asker's preferred one first.
    pub choices: Vec<Text>,
}

impl Question {
    /// Returns the texts that may be moved to blobs.
    pub fn texts_mut(&mut self) -> Vec<&mut Text> {
        [&mut self.question].into_iter().chain(&mut self.choices).collect()
    }
}
