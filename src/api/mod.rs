//! This module is the one way in which the command line, the servers and the board call verbs.
//!
//! `table` lists every verb, and `call` runs one. `remote` runs a verb for a caller that has no
//! terminal, and `batch` groups such callers' submissions into one transaction. `client` gives the
//! terminal board and the web page a typed method for each verb that they use, and `actions`
//! defines the actions that both offer on a task.

pub mod actions;
pub mod batch;
pub mod call;
pub mod client;
pub mod holdups;
pub mod remote;
pub mod table;
pub mod task_forms;
