//! The program as people use it: real processes, real git, and a home folder for each test.

mod agents;
mod cards;
mod claims;
mod claude;
#[cfg(target_os = "linux")]
mod crashes;
mod done;
mod engine;
mod inbox;
mod intake;
mod iterations;
mod projects;
mod race;
mod replay;
mod store;
mod support;
mod views;
mod worktrees;
