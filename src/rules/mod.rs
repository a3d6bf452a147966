//! Which events a request yields, whether a task may start, and what a run does next. All of it is
//! pure: time, new ids and whatever was seen of the world come in as arguments.

pub mod admission;
pub mod claims;
pub mod decision;
pub mod lifecycle;
pub mod next;
#[cfg(test)]
pub mod samples;
pub mod settings;
#[cfg(test)]
mod tests;
