//! This module defines what the gate records: validations, changes to the judge, and reviews.

use schemars::JsonSchema;
use serde::{Deserialize, Serialize};
use strum::Display;

use super::census::{StoredCensus, StoredTestResult, TestResult};
use super::id::{Commit, TaskId};
use super::run::Output;
use super::text::{Text, TextList, find_json_object, pluralize};

/// A `Validation` is the record of one finished run of a test command.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize, JsonSchema)]
pub struct Validation {
    /// The id of the step that ran the command. Absent in logs of earlier releases.
    pub step: Option<String>,
    /// The number of the iteration that was validated, or 0 for the base.
    pub iteration: u32,
    pub kind: ValidationKind,
    /// The commit that was validated. Absent for a task that runs in place. A commit made to
    /// restore the base's judge is on no branch, and is not kept.
    pub commit: Option<Commit>,
    pub command: Text,
    pub output: Output,
    /// The test counts. Absent if they could not be parsed from the output.
    pub census: Option<StoredCensus>,
    /// A hash of the tree, the command, the set-up and the environment. Absent if no later run may
    /// reuse the result.
    pub fingerprint: Option<String>,
    /// The `seq` of the event whose result is repeated here, if the command was not run again.
    pub reused: Option<u64>,
}

/// A `ValidationKind` says which command was run, and on which version of the files.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash, Serialize, Deserialize, JsonSchema, Display)]
#[serde(rename_all = "snake_case")]
pub enum ValidationKind {
    /// The validation of the commit, unchanged.
    #[strum(to_string = "validation")]
    Plain,
    /// The validation of the commit with the base's tests and test runner configuration.
    #[strum(to_string = "validation with the base's tests")]
    Pinned,
    /// The validation of the commit with its own tests and the base's test runner configuration. A
    /// coverage threshold can only be met with the commit's own tests.
    #[strum(to_string = "validation with the base's runner configuration")]
    PinnedConfig,
    /// A repeated run on a commit that passed or, in iteration 0, on a base that failed.
    #[strum(to_string = "a confirming run")]
    Confirmation,
    #[strum(to_string = "the holdout")]
    Holdout,
    /// The command of one of a plan's features, run again on later work.
    #[strum(to_string = "a feature's validation")]
    Feature,
    /// The validation of the commit's tests with the base's code.
    #[strum(to_string = "validation of the new tests on the old code")]
    OldCode,
    /// The tests that may need the commit's change, without the others.
    #[strum(to_string = "validation with only the tests that may need the change")]
    Selected,
    /// The tests that failed in the previous iteration, without the others.
    #[strum(to_string = "validation with only the tests that failed last time")]
    LastFailed,
    /// The validation of the commit with one changed function broken on purpose.
    #[strum(to_string = "validation with a deliberate break")]
    Mutant,
    /// One of the commands in the setting `checks`.
    #[strum(to_string = "the check")]
    Check,
    /// A command in `checks` that failed, run on the base to see whether it failed there too.
    #[strum(to_string = "on the base, the check")]
    BaseCheck,
    /// The validation of one attempt's code with another's tests.
    #[strum(to_string = "validation of one attempt with another's tests")]
    Comparison,
}

impl ValidationKind {
    /// Returns true if an agent is shown the output of such a run when it fails.
    pub fn is_shown_to_agent(self) -> bool {
        !matches!(
            self,
            Self::Holdout
                | Self::OldCode
                | Self::Selected
                | Self::Mutant
                | Self::BaseCheck
                | Self::Comparison
        )
    }
}

impl Validation {
    /// Returns how the command ended and its test counts, without its output.
    pub fn result(&self) -> StoredTestResult {
        TestResult { ending: self.output.ending, census: self.census.clone() }
    }

    /// Returns the texts that may be moved to blobs.
    pub fn texts_mut(&mut self) -> Vec<&mut Text> {
        let names = self.census.iter_mut().flat_map(StoredCensus::texts_mut);
        let always = [&mut self.command, &mut self.output.stdout, &mut self.output.stderr];
        always.into_iter().chain(names).collect()
    }
}

/// `JudgeChanges` lists the changes that a commit made to the judge.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize, JsonSchema)]
pub struct JudgeChanges {
    pub iteration: u32,
    /// The changed files. Each item is `added`, `changed`, `deleted` or `freed` (the task may edit
    /// the file), then a space and a path.
    pub files: TextList,
    /// The diff from the commit with the base's judge restored to the commit itself.
    pub patch: Text,
}

/// A `Review` is a reviewer's answer.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize, JsonSchema)]
pub struct Review {
    /// The faults in the work. Empty if there are none.
    pub findings: Vec<ReviewFinding>,
    /// One result for each assertion.
    #[serde(default)]
    pub assertions: Vec<AssertionResult>,
}

/// An `AssertionResult` says whether one assertion is true of the work.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize, JsonSchema)]
#[schemars(inline)]
pub struct AssertionResult {
    /// The assertion's id.
    pub id: String,
    pub passed: bool,
    /// What in the files shows that the assertion is true or false.
    pub evidence: String,
}

/// A `ReviewFinding` is one fault in the work.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize, JsonSchema)]
#[schemars(inline)]
pub struct ReviewFinding {
    #[serde(default)]
    pub severity: Severity,
    /// The file, and the line if there is one.
    pub place: Option<String>,
    /// What is wrong, and how it shows.
    pub problem: String,
}

/// The severity is `blocking` if the work is wrong or incomplete until the fault is fixed, and
/// otherwise `minor`.
#[derive(
    Clone, Copy, Debug, Default, PartialEq, Eq, Serialize, Deserialize, JsonSchema, Display,
)]
#[serde(rename_all = "snake_case")]
#[strum(serialize_all = "snake_case")]
#[schemars(inline)]
pub enum Severity {
    #[default]
    Blocking,
    Minor,
}

impl Review {
    /// Describes the review in one sentence.
    pub fn summary(&self) -> String {
        let found = match (self.blocking_findings().count(), self.findings.len()) {
            (0, 0) => "nothing".into(),
            (0, minor) => pluralize(minor, "minor fault"),
            (blocking, _) => pluralize(blocking, "blocking fault"),
        };
        format!("A reviewer found {found}.")
    }

    /// Parses the JSON object in a reviewer's answer, which may have other text around it.
    pub fn parse(answer: &str) -> Option<Self> {
        serde_json::from_str(find_json_object(answer)?).ok()
    }

    /// Returns the reviewer's result for the assertion with this id.
    pub fn assertion_result(&self, assertion: &TaskId) -> Option<&AssertionResult> {
        // If the reviewer both passed and failed the assertion, the failure wins.
        let judged = self
            .assertions
            .iter()
            .filter(|it| it.id.trim().eq_ignore_ascii_case(assertion.as_str()));
        judged.min_by_key(|it| it.passed)
    }

    pub fn blocking_findings(&self) -> impl Iterator<Item = &ReviewFinding> {
        self.findings.iter().filter(|finding| finding.severity == Severity::Blocking)
    }
}

impl std::fmt::Display for ReviewFinding {
    fn fmt(&self, f: &mut std::fmt::Formatter<'_>) -> std::fmt::Result {
        self.place.iter().try_for_each(|place| write!(f, "{place}: "))?;
        f.write_str(&self.problem)
    }
}
