//! What the store needs of anything that keeps lines in one order.

use std::time::Duration;

use super::line::{Line, Position};
use crate::domain::error::{Error, Result};

pub trait Log {
    /// Passes on each line of each whole, durable transaction after `position`, and moves
    /// `position` past them. It stops after the transaction that holds the line `until`.
    fn read_between(
        &self,
        position: &mut Position,
        until: u64,
        each: &mut dyn FnMut(Line),
    ) -> Result<Rest>;

    fn read_after(&self, position: &mut Position, each: &mut dyn FnMut(Line)) -> Result<Rest> {
        self.read_between(position, u64::MAX, each)
    }

    /// Adds one transaction, durably, if the log still ends at `expected`. False if it does not.
    fn append(&self, expected: &Position, lines: &[u8], end: &Position) -> Result<bool>;

    /// Returns when there may be lines after `seq`, or `timeout` has passed.
    fn wait(&mut self, seq: u64, timeout: Duration);
}

/// What follows the last whole transaction.
pub enum Rest {
    Nothing,
    /// Part of a transaction that nobody was told of. Its writer may still be at work.
    Torn,
    Damaged(Error),
}

impl Rest {
    pub fn unless_damaged(self) -> Result<Self> {
        match self {
            Self::Damaged(error) => Err(error),
            other => Ok(other),
        }
    }
}
