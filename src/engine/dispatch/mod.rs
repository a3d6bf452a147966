//! This module decides which tasks run, and starts them.
//!
//! `dispatcher` has the main loop. It uses `picker` to choose tasks, `scheduler` to fire schedules
//! and expire leases, and `progress` to report what the agents are doing.

pub mod dispatcher;
pub mod picker;
pub mod progress;
pub mod scheduler;
