//! Getting tasks in and getting them worked: intake, the dispatcher, and its runners.

pub mod briefing;
pub mod dispatcher;
pub mod follower;
pub mod guard;
pub mod hearing;
pub mod inbox;
pub mod intake;
pub mod leftovers;
pub mod library;
pub mod loan;
pub mod notice;
mod picker;
pub mod policy;
pub mod presence;
mod progress;
pub mod project;
pub mod recovery;
pub mod runner;
pub mod spawn;
pub mod submission;
mod symptoms;
mod timekeeper;
mod views;
pub mod workshop;
pub mod worktrees;
