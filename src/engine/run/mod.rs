//! This module implements the runner, which is the process that works on one task.
//!
//! `spawn` starts the process, `entry` is where it begins, and `runner` is its main loop.
//! `prompt_inputs` builds the agent's prompt from the task and its `history`, and `prompt_files` the
//! files that go with it. `planner` calls the planner, `attempts` runs a task's attempts, and `symptoms`
//! describes an iteration for the circuit breaker.

pub mod attempts;
pub mod entry;
mod history;
pub mod planner;
pub mod prompt_files;
pub mod prompt_inputs;
pub mod runner;
pub mod spawn;
pub mod symptoms;
