//! Getting tasks in and getting them worked: intake, the dispatcher, and its runners.

pub mod dispatcher;
pub mod inbox;
pub mod intake;
pub mod leftovers;
pub mod notice;
pub mod presence;
mod progress;
mod project;
pub mod recovery;
pub mod runner;
pub mod spawn;
mod worktrees;
