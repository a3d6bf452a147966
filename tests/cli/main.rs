//! The program as people use it: real processes, real git, and a home folder for each test.

mod agents;
mod claude;
#[cfg(target_os = "linux")]
mod crashes;
mod engine;
mod inbox;
mod intake;
mod iterations;
mod projects;
mod store;
mod support;
mod worktrees;
