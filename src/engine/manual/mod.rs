//! This module supports work that the engine does not run: that of people and of other agents.
//!
//! `manual_claim` equips a holder, and `takeover` a person who opens a task. `submission` runs the
//! gate for `done` on the `submitted_tip`. `guard` validates an
//! interactive agent's working tree, using `dry_run` to run the gate without a claim.

pub mod dry_run;
pub mod guard;
pub mod manual_claim;
pub mod submission;
pub mod submitted_tip;
pub mod takeover;
