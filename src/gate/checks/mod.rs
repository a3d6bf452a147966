//! This module lists the gate's checks, and chooses which of them run for each purpose.
//!
//! `contents`, `conflicts` and `fitting` inspect the commit's files. `validation`, `judge`,
//! `project_checks`, `holdout` and `proof` run commands. `ending` reads the agent's report, and `review`
//! calls a second agent.
//!
//! To add a check, write a function `fn(&mut GateRun) -> Result<Option<Finding>>`, give it a
//! variant of `Check`, and list that in `for_purpose` for each purpose that needs it. Work in place
//! has no commits to compare, so `GateRun::commits` is `None` for it. A finding for the agent needs a
//! `FailureClass`. Use `Test` for a broken rule, or a class whose `has_one_retry` is true if a
//! person should decide after one more try. All the checks of one class share that try. Avoid adding a
//! class, because an earlier release cannot read a new one in the log. To tell the agent of a rule in advance, add it in `prompt`.

mod conflicts;
mod contents;
pub mod ending;
pub mod fitting;
mod holdout;
pub mod judge;
pub mod project_checks;
pub(super) mod proof;
pub mod review;
pub mod validation;

use super::finding::Finding;
use super::input::GatePurpose;
use super::run::GateRun;
use crate::domain::error::Result;

/// A `Check` is one condition that the gate tests. A check that is turned off finds nothing.
#[derive(Clone, Copy, Debug, PartialEq)]
pub enum Check {
    /// The commit adds no secret and no huge file, and does not delete the project.
    Contents,
    /// The conflicts that the work was given are resolved.
    Conflicts,
    /// The validation passes.
    Validation,
    /// The validations of a plan's merged features still pass.
    Features,
    /// The work passes with the base's tests and runner configuration, and has lost no test.
    Judge,
    /// The work changes something, unless the task allows it not to.
    NotEmpty,
    /// The code neither detects a test runner nor singles out the inputs of a test.
    Fitting,
    /// The tests notice when a changed function is broken.
    Proof,
    /// The commands in the setting `checks` find nothing new.
    ProjectChecks,
    /// The command that the agent never sees passes.
    Holdout,
    /// The validation passes again, as often as `confirm_runs` says.
    Confirmation,
    /// The commit has every file that the agent wrote.
    Completeness,
    /// A second agent finds no fault.
    Review,
}

/// Returns the checks for a purpose, in the order in which they run.
pub fn for_purpose(purpose: GatePurpose) -> &'static [Check] {
    use Check::{
        Completeness, Confirmation, Conflicts, Contents, Features, Fitting, Holdout, Judge,
        NotEmpty, ProjectChecks, Proof, Review, Validation,
    };
    match purpose {
        GatePurpose::Task => &[
            Contents,
            Conflicts,
            Validation,
            Features,
            Judge,
            Fitting,
            ProjectChecks,
            Holdout,
            Confirmation,
            Completeness,
            NotEmpty,
            Proof,
            Review,
        ],
        // The work in a slice or a merge has already been through all the checks, task by task.
        GatePurpose::Slice => &[Validation, Features, ProjectChecks, Holdout, Review],
        GatePurpose::Merge => &[Validation, ProjectChecks, Holdout],
        GatePurpose::ValidationOnly => &[Validation],
        // The other checks are slow, or must not be run whenever the agent likes. `done` runs them.
        GatePurpose::Guard => &[Contents, Validation, Judge],
    }
}

impl Check {
    pub(super) fn run(self, gate: &mut GateRun) -> Result<Option<Finding>> {
        match self {
            Self::Contents => contents::check(gate),
            Self::Conflicts => conflicts::check(gate),
            Self::Validation => validation::check(gate),
            Self::Features => validation::check_features(gate),
            Self::Judge => judge::check(gate),
            Self::NotEmpty => Ok(ending::check_empty(&gate.input)),
            Self::Fitting => fitting::check(gate),
            Self::Proof => proof::check(gate),
            Self::ProjectChecks => project_checks::check(gate),
            Self::Holdout => holdout::check(gate),
            Self::Confirmation => validation::confirm(gate),
            Self::Completeness => contents::check_completeness(gate),
            // The reviewer runs concurrently with the other checks, on its own thread: see
            // `Reviewer`.
            Self::Review => Ok(None),
        }
    }
}
