//! This module does the merge queue's work on one task.
//!
//! `attempt` makes the merge commit and moves the target. `validation` checks the commit in
//! between, and `repair_brief` describes the other work for an agent that must repair a merge.

pub mod attempt;
pub mod forecast;
mod repair_brief;
pub mod validation;
