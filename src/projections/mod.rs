//! This module folds the log's events into the current state, which it keeps in sorted tables. It
//! never reads a file, the config or the clock.
//!
//! `state` defines `State` and its basic queries, and `fold` applies events to it. `tables` stores
//! the rows, and `keys` defines their keys and indexes.
//!
//! `task` defines the row of a task, whose parts are in `work`, `claim`, `merge`, `plan`,
//! `interview`, `questions` and `stranded`. `task_events` and `work_events` apply events to that row. The other
//! rows are in `board`, `conversation`, `finished`, `graph`, `ledger`, `memory` and `schedule`.
//! `search` ranks memories.

pub mod attempts;
mod board;
pub mod claim;
pub mod conversation;
pub mod finished;
pub mod fold;
pub mod graph;
pub mod interview;
mod keys;
pub mod ledger;
pub mod memory;
pub mod merge;
pub mod plan;
pub mod pull;
pub mod questions;
pub mod schedule;
mod search;
pub mod state;
pub mod stranded;
pub mod tables;
pub mod task;
mod task_events;
pub mod work;
mod work_events;

/// A hash of the source of this module and of `domain`, which `build.rs` computes. A snapshot with
/// another version is not used.
pub const VERSION: &str = env!("PROJECTIONS_VERSION");
