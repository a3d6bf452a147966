//! This module holds the verbs that follow and direct work that is queued or running.
//!
//! Each file is named after its verb. `pause` also holds `unpause`, and `note` holds `log`,
//! `comment` and `steer`.

pub mod answer;
pub mod cancel;
pub mod diff;
pub mod note;
pub mod open;
pub mod output;
pub mod pause;
pub mod retry;
pub mod schedule;
pub mod status;
pub mod why;
