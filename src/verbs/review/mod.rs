//! This module holds the verbs that show the evidence for a task's work, and accept or reject it.
//!
//! `receipt` shows the evidence, `approve` holds `approve` and `reject`, and `guard` checks the
//! work of a Claude Code session that Nightsmith did not start.

pub mod approve;
pub mod check;
pub mod choose;
pub mod guard;
pub mod morning;
pub mod receipt;
