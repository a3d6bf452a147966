//! This module defines the types that every other layer shares. It does no I/O.
//!
//! `event` defines the log's format, and `event_kind` and `event_text` add methods to its events.
//! The data inside events is split by subject: `task`, `card`, `plan`, `link` and `memory` describe
//! tasks; `agent_report`, `question` and `commit_message` hold what agents say; `run`, `sandbox`,
//! `breaker`, `budget` and `fleet` describe runs; and `checks`, `census`,
//! `gate_settings`, `guard` and `merge` describe how work is checked and merged.
//!
//! `config`, `input` and `list_items` parse what users type. `caller`, `skill` and `tool_set`
//! describe callers, skills and sets of MCP tools. The other files hold basic values and helpers:
//! `error`, `glob`, `id`, `limits`, `load`, `money`, `text` and `time`.

pub mod agent_report;
pub mod attempts;
pub mod breaker;
pub mod budget;
pub mod caller;
pub mod card;
pub mod census;
pub mod checks;
pub mod commit_message;
pub mod config;
pub mod error;
pub mod event;
mod event_kind;
pub mod event_text;
pub mod fleet;
pub mod gate_settings;
pub mod glob;
pub mod guard;
pub mod hours;
pub mod id;
pub mod input;
pub mod limits;
pub mod link;
pub mod list_items;
pub mod load;
pub mod memory;
pub mod merge;
pub mod money;
pub mod plan;
pub mod proof;
pub mod pull;
pub mod question;
pub mod run;
pub mod sandbox;
pub mod skill;
pub mod task;
pub mod text;
pub mod time;
pub mod tool_set;
pub mod usage;
