//! This module holds the rules that decide which events a request produces, whether a task may
//! start, and what a run does next.
//!
//! The rules are pure functions. The time, the seed for new ids and all observations of the outside
//! world are passed in as arguments. The files divide the job as follows.
//!
//! - Transactions: `decision` collects events, and `consequences` adds their effects on other
//!   tasks.
//! - Changing tasks: `lifecycle`, `edits`, `edges`, `columns`, `archive`, `graphs` and `import`.
//! - Starting a task: `admission` returns an `obstacle` or lets the task start. It consults
//!   `policy`, `placement`, `agents` and `budgets`. `scope` selects the projects to pick from.
//! - Claims: `claims` for the engine, `leases` for people and other agents, and `takeover` for a
//!   person who opens a task.
//! - Runs: `settings` and `sandboxes` configure a run, `next` chooses its next step, and `breaker`
//!   stops it early.
//! - Permission: `trust` limits external callers, `approvals` makes tasks wait for a person, and
//!   `verdicts` and `questions` record that person's decision or answer.
//! - Plans: `interviews` makes a plan, `plans` stores it, `autopilot` advances it, and
//!   `plan_blocker` says what it waits for.
//! - Other features: `merges`, `schedules`, `memory`, `guard` and `maintenance`.

pub mod admission;
pub mod agents;
pub mod approvals;
pub mod archive;
pub mod attempts;
pub mod autopilot;
pub mod breaker;
pub mod budgets;
pub mod claims;
pub mod columns;
pub mod consequences;
pub mod decision;
mod edges;
pub mod edits;
pub mod graphs;
pub mod guard;
pub mod import;
pub mod interviews;
pub mod leases;
pub mod lifecycle;
pub mod maintenance;
pub mod memory;
pub mod merges;
pub mod next;
pub mod nights;
pub mod obstacle;
pub mod placement;
pub mod plan_blocker;
pub mod plans;
pub mod policy;
pub mod pulls;
pub mod questions;
#[cfg(test)]
pub mod samples;
pub mod sandboxes;
pub mod schedules;
pub mod scope;
pub mod settings;
pub mod takeover;
#[cfg(test)]
mod tests;
pub mod trust;
pub mod usage;
pub mod verdicts;
