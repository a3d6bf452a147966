//! This module turns requests, files and other tools' tasks into new tasks.
//!
//! `drafts` does the conversion, with `project` to resolve the project, `options` to convert the
//! settings, `instructions` to find skills and `connection_checks` to check against the
//! connections. `inbox`, `issues` and `import` read tasks from files, from GitHub and from other
//! tools.

pub mod changes;
pub mod connection_checks;
pub mod drafts;
pub mod import;
pub mod inbox;
pub mod instructions;
pub mod issues;
mod options;
pub mod project;
