//! An interactive agent's conversation, as the guard knows it.

use serde::{Deserialize, Serialize};

use crate::domain::guard::{Hearing, Stop};

#[derive(Clone, Debug, Default, Serialize, Deserialize)]
pub struct Conversation {
    turn: Option<String>,
    blocks: u32,
    /// The latest.
    pub hearing: Option<Hearing>,
}

impl Conversation {
    /// How often it has been blocked since it was last let through, or its user last spoke.
    pub fn blocks(&self, turn: Option<&str>) -> u32 {
        if self.turn.as_deref() == turn { self.blocks } else { 0 }
    }

    pub(super) fn apply(&mut self, stop: &Stop) {
        let before = self.blocks(stop.turn.as_deref());
        self.blocks = if stop.ruling.blocks() { before.saturating_add(1) } else { 0 };
        self.turn.clone_from(&stop.turn);
        self.hearing = stop.hearing.clone().or(self.hearing.take());
    }
}
