//! Which events a request yields, whether a task may start, and what a run does next. All of it is
//! pure: time, new ids and whatever was seen of the world come in as arguments.

pub mod admission;
mod breaker;
pub mod claims;
pub mod columns;
pub mod decision;
mod edges;
pub mod edits;
pub mod guard;
pub mod leases;
pub mod lifecycle;
pub mod next;
#[cfg(test)]
pub mod samples;
pub mod scope;
pub mod settings;
pub mod shelf;
#[cfg(test)]
mod tests;
pub mod verdicts;
