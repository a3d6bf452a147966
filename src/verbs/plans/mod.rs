//! This module holds the verbs for graphs of tasks, and for goals with plans.
//!
//! `dag` handles graphs. `plan` makes a plan through an interview, `add` writes one by
//! hand, and `autopilot` starts the work on it.

pub mod add;
pub mod autopilot;
pub mod dag;
pub mod plan;
