//! This module holds the views: the JSON shapes that the outputs of several verbs contain.
//!
//! `task` is the main view. `approval`, `gate_runs`, `interview`, `merge`, `notes` and `plan` build
//! parts of it. `budget` and `runners` describe the workspace as a whole.

pub mod approval;
pub mod attempts;
pub mod budget;
pub mod gate_runs;
pub mod interview;
pub mod merge;
pub mod notes;
pub mod plan;
pub mod pull;
pub mod question;
pub mod runners;
pub mod task;
pub mod usage;
