//! This module holds the groups of flags that several verbs share.
//!
//! `card_fields` sets a card's fields, `gate` sets the gate's checks, and `common` has the rest.
//! The structs that derive `clap::Args` have `//` comments, because clap would show a doc comment
//! as the summary of every verb that flattens the struct.

pub mod card_fields;
pub mod common;
mod gate;
pub mod task_settings;
