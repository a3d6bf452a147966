//! This module declares each of the gate's settings once, in a table.
//!
//! One entry gives a setting its flag, its key in task files (also under their `params` key), its
//! key in a project's config, its field in the log, and its schemas. The entry must also say
//! whether an external caller may set it, and which new values weaken the gate. The entry's doc
//! comment is the flag's help, and must be a single line.
//!
//! `declare` has the macro that expands the table into types such as `GateSettings` and `LoadedGateSettings`.
//! `values`, `commands` and `reviewer` have the types that a setting can have, and `keys` reads the
//! settings from files.
//!
//! `weakens` is a function of a new value and of the value that applied before, if there was one.
//! For a minimum it is `|new, old| Some(new) < old`, and for a maximum it is
//! `|new, old| old.is_some_and(|old| new > old)`.
//!
//! To add a setting, add an entry at the end of the table, and read `gate.input.checks.<name>` in a
//! check, as `gate::checks` describes. Name the setting in `docs/tasks.md`. `UPDATE=1 cargo test`
//! then rewrites the schemas and the command reference.

pub mod commands;
mod declare;
pub mod keys;
pub mod reviewer;
pub mod values;

use self::commands::{Commands, Services};
use self::declare::gate_settings;
use self::reviewer::ReviewerChoice;
use self::values::{AllowFailing, Glob, ShellCommand};
use super::input::{Count, List, Runs, Switch, Word};
use super::proof::Ship;

gate_settings! {
    /// Also require the work to pass with the base's version of these files
    protect: List {
        value_name: "GLOB",
        external: ExternalPolicy::Allowed,
        weakens: |new, old| old.is_some_and(|old| old != new),
    }
    /// Allow the task to change these tests or runner configuration files
    may_edit: List {
        value_name: "GLOB",
        external: ExternalPolicy::Allowed,
        weakens: |new, old| old != Some(new),
    }
    /// Also require this command to pass, and never show it to the agent
    holdout: ShellCommand {
        value_name: "COMMAND",
        external: ExternalPolicy::ListedCommandsOnly,
        weakens: |new, old| old.is_some_and(|old| old != new),
    }
    /// `baseline` lets the tests that fail on the base keep failing
    allow_failing: Word<AllowFailing> {
        value_name: "WHICH",
        external: ExternalPolicy::Allowed,
        weakens: |new, old| *new == AllowFailing::Baseline && old != Some(new),
    }
    /// Once the validation passes, run it this many more times
    confirm_runs: Runs {
        value_name: "N",
        external: ExternalPolicy::Allowed,
        weakens: |new, old| Some(new) < old,
    }
    /// Have a second agent look for faults in the work
    review: Switch {
        value_name: "BOOL",
        external: ExternalPolicy::Allowed,
        weakens: |new, old| !new && old != Some(&false),
    }
    /// Count tests from these JUnit files, and not from the output
    junit: Glob {
        value_name: "GLOB",
        external: ExternalPolicy::Allowed,
        weakens: |new, old| old != Some(new),
    }
    /// What work needs to merge or deploy by itself: green, checked or proven
    ship: Word<Ship> {
        value_name: "LEVEL",
        external: ExternalPolicy::Allowed,
        weakens: |new, old| *new < old.copied().unwrap_or_default(),
    }
    /// The time for breaking changed functions to see if a test notices; 0 for none
    mutation_minutes: Count<600, 0> {
        value_name: "N",
        external: ExternalPolicy::Never,
        weakens: |new, old| *new < old.copied().unwrap_or(10),
    }
    /// Let the task be done though it changed nothing
    allow_empty: Switch {
        value_name: "BOOL",
        external: ExternalPolicy::Allowed,
        weakens: |new, old| *new && old != Some(&true),
    }
    /// The agent and the model that review the work
    reviewer: ReviewerChoice {
        value_name: "AGENT[:MODEL]",
        external: ExternalPolicy::Never,
        weakens: |new, old| old != Some(new),
    }
    /// Also require these commands, such as a linter, to find nothing new
    checks: Commands {
        value_name: "COMMAND",
        external: ExternalPolicy::Never,
        weakens: |new, old| old.is_some_and(|old| old != new),
    }
    /// What the tests need to have running, by name, with its start, ready, stop and env
    services: Services {
        value_name: "JSON",
        external: ExternalPolicy::Never,
        weakens: |new, old| old != Some(new),
    }
}

/// An `ExternalPolicy` says whether an external request may set a setting.
///
/// A value that weakens the project's own setting always waits for a person's approval.
#[derive(Clone, Copy, PartialEq)]
pub enum ExternalPolicy {
    Allowed,
    /// The value is a command, which waits for approval unless `engine.allowedCommands` lists it.
    ListedCommandsOnly,
    /// The request is refused.
    Never,
}

/// A `SettingDeclaration` holds what flags, files and trust rules need to know about one setting.
pub struct SettingDeclaration {
    pub key: &'static str,
    pub help: &'static str,
    pub value_name: &'static str,
    pub flag: values::FlagKind,
    pub external: ExternalPolicy,
}

impl GateSettings {
    /// Returns these settings as a task stores them, which is `None` if none is set.
    pub fn boxed(self) -> Option<Box<Self>> {
        (self != Self::default()).then(|| Box::new(self))
    }

    /// Returns whether there is a holdout. An empty command means that there is none.
    pub fn has_holdout(&self) -> bool {
        self.holdout.as_ref().is_some_and(|command| command.inline() != Some(""))
    }

    /// Returns whether the validation also tests work outside this task. The task then passes if it
    /// adds no new failures.
    pub fn is_partial(&self) -> bool {
        self.partial == Some(true)
    }

    /// Returns whether the tests that fail on the base may keep failing.
    pub fn allows_failing(&self) -> bool {
        self.allow_failing == Some(AllowFailing::Baseline) || self.is_partial()
    }
}

impl LoadedGateSettings {
    /// Returns whether the tests that fail on the base may keep failing.
    pub fn allows_failing(&self) -> bool {
        self.allow_failing == Some(AllowFailing::Baseline) || self.is_partial
    }
}
