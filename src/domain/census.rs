//! This module defines the census, which is what a test runner reports about the tests that it ran.

use std::collections::{HashMap, HashSet};
use std::fmt;

use schemars::JsonSchema;
use serde::{Deserialize, Serialize};

use super::error::Result;
use super::load::{Load, ReadText};
use super::run::ExitReason;
use super::text::{Text, TextList, pluralize};

/// A `Census` holds the counts and the names of the tests in one validation. `L` is the type of a
/// list of names.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize, JsonSchema)]
#[serde(default, bound(deserialize = "L: Deserialize<'de>"))]
#[schemars(bound = "L: JsonSchema + Serialize")]
pub struct Census<L = Vec<String>> {
    /// The test runners whose output was recognized.
    pub runners: Vec<String>,
    /// The number of summaries that the runners printed.
    pub suites: u32,
    /// The number of tests that ran, whether they passed or failed.
    pub ran: u32,
    /// The number of files or packages that ran without listing their tests.
    pub opaque: u32,
    /// The number of tests that failed, plus the number of files that did not load.
    pub failed: u32,
    /// The number of files that did not load.
    pub unloaded: u32,
    /// The number of skipped tests, including those marked as expected to fail or as to do.
    pub skipped: u32,
    /// True if a runner reported that it stopped with tests still to run.
    pub stopped_early: bool,
    /// True if a runner started and never printed its summary.
    pub unfinished: bool,
    /// True if a runner reported code coverage below its threshold.
    pub short_of_coverage: bool,
    /// The names of the tests that failed.
    pub failures: Option<L>,
    /// The names of the tests that passed, if the runner lists them all.
    pub passes: Option<L>,
    /// The names of the files or packages that passed, if the runner does not list every test.
    pub files: Option<L>,
    /// The build tool's names for the parts of the build that failed, such as one module's tests.
    pub failed_targets: Option<L>,
    /// The failing tests, each written as `test (in part)`, if the output shows their parts of the build.
    pub located_failures: Option<L>,
}

/// A `TestResult` is how a validation ended and its test counts, without its output.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize, JsonSchema)]
#[schemars(bound = "L: JsonSchema + Serialize")]
pub struct TestResult<L = Vec<String>> {
    pub ending: ExitReason,
    /// The test counts. Absent if they could not be parsed from the output.
    pub census: Option<Census<L>>,
}

/// A `Census` as the log stores it.
pub type StoredCensus = Census<TextList>;

/// A `TestResult` as the log stores it.
pub type StoredTestResult = TestResult<TextList>;

/// The suffix that marks an entry of `Census::failures` as a file that did not load.
pub const LOAD_FAILURE_SUFFIX: &str = " (did not load)";

impl TestResult {
    /// Converts the result to the form that the log stores.
    pub fn stored(&self) -> StoredTestResult {
        TestResult { ending: self.ending, census: self.census.as_ref().map(Census::stored) }
    }

    /// Returns whether the command succeeded and its census, if it has one, shows that all tests
    /// ran, that there was at least one, and that none failed.
    pub fn is_clean_pass(&self) -> bool {
        let is_clean = |it: &Census| it.is_complete() && it.size() > 0 && it.failed == 0;
        self.ending.is_success() && self.census.as_ref().is_none_or(is_clean)
    }

    /// Returns the result of `again`, a second run of the same commit, with only the failures that
    /// this run had too. Returns `None` if no failure was repeated, which means that the first
    /// failure was flaky or was caused by something outside the run.
    pub fn repeated_failures(&self, again: &Self) -> Option<Self> {
        let mut again =
            (self.ending.is_failure() && again.ending.is_failure()).then(|| again.clone())?;
        let Some(first) = self.census.as_ref().filter(|census| census.failures.is_some()) else {
            return Some(again);
        };
        let census = again.census.as_mut()?;
        let (repeated, _) = census.partition_failures(first);
        census.failures =
            Some((!repeated.is_empty()).then(|| repeated.into_iter().map(Into::into).collect())?);
        census.failed = census.failed.min(first.failed);
        Some(again)
    }
}

impl Load for StoredTestResult {
    type Loaded = TestResult;

    fn load(&self, read: ReadText) -> Result<TestResult> {
        Ok(TestResult { ending: self.ending, census: self.census.load(read)? })
    }
}

impl<L> Default for Census<L> {
    fn default() -> Self {
        Self {
            runners: Vec::new(),
            suites: 0,
            ran: 0,
            opaque: 0,
            failed: 0,
            unloaded: 0,
            skipped: 0,
            stopped_early: false,
            unfinished: false,
            short_of_coverage: false,
            failures: None,
            passes: None,
            files: None,
            failed_targets: None,
            located_failures: None,
        }
    }
}

impl<L> Census<L> {
    /// Returns the number of tests that ran. A file or package that listed no tests counts as one.
    pub fn size(&self) -> u32 {
        self.ran.saturating_add(self.opaque)
    }

    /// Returns whether every file loaded and every runner reached the end of its tests.
    pub fn is_complete(&self) -> bool {
        !self.stopped_early && !self.unfinished && self.unloaded == 0
    }

    fn lists(&self) -> [&Option<L>; 5] {
        [&self.failures, &self.passes, &self.files, &self.failed_targets, &self.located_failures]
    }

    fn with_lists<M>(
        &self,
        [failures, passes, files, failed_targets, located_failures]: [Option<M>; 5],
    ) -> Census<M> {
        let Self {
            suites,
            ran,
            opaque,
            failed,
            unloaded,
            skipped,
            stopped_early,
            unfinished,
            short_of_coverage,
            ..
        } = *self;
        Census {
            runners: self.runners.clone(),
            suites,
            ran,
            opaque,
            failed,
            unloaded,
            skipped,
            stopped_early,
            unfinished,
            short_of_coverage,
            failures,
            passes,
            files,
            failed_targets,
            located_failures,
        }
    }
}

impl StoredCensus {
    /// Returns the texts that may be moved to blobs.
    pub fn texts_mut(&mut self) -> impl Iterator<Item = &mut Text> {
        let Self { failures, passes, files, failed_targets, located_failures, .. } = self;
        let lists = [failures, passes, files, failed_targets, located_failures];
        lists.into_iter().flatten().map(|list| &mut list.0)
    }
}

impl Load for StoredCensus {
    type Loaded = Census;

    fn load(&self, read: ReadText) -> Result<Census> {
        let [failures, passes, files, targets, located] = self.lists().map(|list| list.load(read));
        Ok(self.with_lists([failures?, passes?, files?, targets?, located?]))
    }
}

impl Census {
    /// Converts the census to the form that the log stores.
    pub fn stored(&self) -> StoredCensus {
        self.with_lists(self.lists().map(|names| Some(names.as_ref()?.iter().collect())))
    }

    /// Returns the names of the tests that failed.
    pub fn failures(&self) -> impl Iterator<Item = &str> {
        self.failures.iter().flatten().map(String::as_str)
    }

    /// Returns whether this run included `failure`, a test or file that failed in another run.
    /// Returns `None` if the census cannot tell.
    pub fn has_run(&self, failure: &str) -> Option<bool> {
        // A Rust doctest has no name of its own, and is only named after the code that it
        // documents.
        if failure.contains(".rs - ") {
            return None;
        }
        if self.failures().any(|name| name == failure) {
            return Some(true);
        }
        if let Some(passes) =
            self.passes.as_ref().filter(|_| !failure.ends_with(LOAD_FAILURE_SUFFIX))
        {
            return Some(
                passes.iter().any(|name| unqualified_name(name) == unqualified_name(failure)),
            );
        }
        let folder = failure.strip_suffix(LOAD_FAILURE_SUFFIX).map(|folder| format!("{folder}/"));
        let contains_failure = |file: &str| {
            failure.strip_prefix(file).is_some_and(|rest| rest.starts_with([' ', ':']))
                || folder.as_ref().is_some_and(|folder| file.starts_with(folder))
        };
        Some(
            self.files
                .as_ref()
                .filter(|_| self.failed == 0)?
                .iter()
                .any(|file| contains_failure(file)),
        )
    }

    /// Returns whether `test` passed in this run, either by its own name or as part of a file that
    /// passed.
    pub fn shows_passing(&self, test: &str) -> bool {
        let is_in = |name: &str, file: &str| {
            name.strip_prefix(file).is_some_and(|rest| rest.starts_with([' ', ':']))
        };
        let mut files = self.files.iter().flatten();
        self.passes.iter().flatten().any(|name| name == test)
            || files.any(|file| is_in(test, file) && !self.failures().any(|it| is_in(it, file)))
    }

    /// Splits the failures into those that `earlier` had too and the new ones. Names are counted,
    /// because two tests may share a name.
    pub fn partition_failures(&self, earlier: &Self) -> (Vec<&str>, Vec<&str>) {
        let mut known = HashMap::<_, i64>::new();
        earlier.failures().for_each(|name| *known.entry(name).or_default() += 1);
        self.failures().partition(|name| {
            known.get_mut(*name).is_some_and(|left| {
                *left -= 1;
                *left >= 0
            })
        })
    }

    /// Returns whether this run has a new failure in a test that passed in `earlier`.
    pub fn fails_what_passed_in(&self, earlier: &Self) -> bool {
        self.partition_failures(earlier).1.iter().any(|test| earlier.shows_passing(test))
    }

    /// Returns whether this run has named failures, and `earlier` had every one of them too.
    pub fn has_only_failures_of(&self, earlier: &Self) -> bool {
        let (old, new) = self.partition_failures(earlier);
        !old.is_empty() && new.is_empty() && self.failed <= earlier.failed
    }

    /// Returns the parts of the build that failed in this run and not in `earlier`, if `earlier` names
    /// any. They reveal a failure that is no test.
    pub fn newly_failed_targets(&self, earlier: &Self) -> Vec<&str> {
        added_names(self.failed_targets.as_deref(), earlier.failed_targets.as_deref())
    }

    /// Returns the located failures of this run that `earlier` did not have, if `earlier` locates any.
    /// They reveal a test that has the name of a failing one in another module.
    pub fn newly_located_failures(&self, earlier: &Self) -> Vec<&str> {
        added_names(self.located_failures.as_deref(), earlier.located_failures.as_deref())
    }
}

/// Returns the names that are in `now` and not in `earlier`, if both lists are known.
fn added_names<'a>(now: Option<&'a [String]>, earlier: Option<&[String]>) -> Vec<&'a str> {
    let Some((now, earlier)) = now.zip(earlier) else { return Vec::new() };
    let known: HashSet<_> = earlier.iter().collect();
    now.iter().filter(|name| !known.contains(name)).map(String::as_str).collect()
}

/// Returns a test's name without its module path, so that it still matches after a move.
fn unqualified_name(name: &str) -> &str {
    name.rsplit_once("::").map_or(name, |(_, name)| name)
}

impl<L> fmt::Display for Census<L> {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        let packages = || match self.opaque {
            1 => "1 file or package".to_owned(),
            count => format!("{count} files or packages"),
        };
        match (self.ran, self.opaque) {
            (ran, 0) => write!(f, "{} ran", pluralize(ran, "test"))?,
            (0, _) => write!(f, "{} ran", packages())?,
            (ran, _) => write!(f, "{} and {} ran", pluralize(ran, "test"), packages())?,
        }
        let failed_tests = self.failed.saturating_sub(self.unloaded);
        write!(f, ", {failed_tests} failed, {} skipped", self.skipped)?;
        if self.unloaded > 0 {
            write!(f, ", {} did not load", pluralize(self.unloaded, "file"))?;
        }
        if self.stopped_early || self.unfinished {
            f.write_str(", and then the runner stopped")?;
        }
        Ok(())
    }
}
