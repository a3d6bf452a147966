//! The program as people use it: real processes, real git, and a home folder for each test.

mod agents;
mod approvals;
mod breaker;
mod budgets;
mod cards;
mod census;
mod claims;
mod claude;
mod codex;
mod corpus;
#[cfg(target_os = "linux")]
mod crashes;
mod done;
mod engine;
mod gate;
mod guard;
mod inbox;
mod intake;
mod iterations;
mod limits;
mod memory;
mod morning;
mod projects;
mod prompts;
mod race;
mod replay;
mod review;
mod schedules;
mod setup;
mod store;
mod support;
mod views;
mod worktrees;
