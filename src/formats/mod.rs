//! This module parses the text that people and their tools write. Its parsers do no I/O: each takes
//! bytes or text, and returns values or an error that says where the mistake is.
//!
//! `document`, `json_size` and `variables` are the shared groundwork for YAML and JSON.
//!
//! `task_file`, `params`, `plugin_params`, `graph`, `markdown`, `chat` and `plan` read tasks, and
//! `import` reads the files of other trackers.
//!
//! `config_file`, `project_file`, `approval_rule`, `connections`, `rest_api`, `sandbox_keys` and
//! `schedule` read the config.
//!
//! `credentials` and `dotenv` find secrets. `claude_config` and `hook` handle Claude Code's files.
//! `failure` and `diagnostics` read command output, `patch` reads diffs, and `pipeline` handles shell
//! commands.

pub mod approval_rule;
pub mod chat;
pub mod claude_config;
pub mod config_file;
pub mod connections;
pub mod credentials;
pub mod diagnostics;
pub mod document;
pub mod dotenv;
pub mod failure;
mod graph;
pub mod hook;
pub mod import;
pub mod json_size;
pub mod markdown;
pub mod params;
pub mod patch;
pub mod pipeline;
pub mod plan;
pub mod plugin_params;
pub mod project_file;
pub mod rest_api;
pub mod sandbox_keys;
pub mod schedule;
pub mod task_file;
pub mod variables;
