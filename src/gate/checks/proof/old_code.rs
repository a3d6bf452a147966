//! This module finds the tests that fail without the work's change and pass with it.

use std::collections::BTreeSet;

use super::OwnRun;
use super::selection::{self, Selection};
use crate::domain::census::{Census, LOAD_FAILURE_SUFFIX, TestResult};
use crate::domain::checks::ValidationKind;
use crate::domain::error::Result;
use crate::domain::id::Commit;
use crate::domain::time::MINUTE_MS;
use crate::gate::checks::judge::files::ChangedFile;
use crate::gate::checks::judge::pin::Judge;
use crate::gate::run::{CommandRun, GateRun};
use crate::languages::{self, syntax};

/// `NeedingTests` holds the tests that do not pass without the change.
#[derive(Default)]
pub(super) struct NeedingTests {
    /// The tests that ran without the change and failed, by the test runner's names for them.
    pub failed: BTreeSet<String>,
    /// The tests that could not be loaded or compiled without the change, by their names in the
    /// source. Such a test counts only once it notices a break.
    pub unloaded: BTreeSet<String>,
    /// True if the base's own tests could not be loaded, so that every test is like those.
    pub is_base_unloaded: bool,
    /// True if `failed` holds the base's own tests, which the work may have moved to another module.
    is_from_base: bool,
    /// A command that runs all of these tests and few others, if one is known yet.
    pub selection: Option<Selection>,
}

impl NeedingTests {
    /// Returns true if the test that a test runner calls `name` is one of these.
    pub fn contains(&self, name: &str) -> bool {
        let is_moved = |old: &String| old.rsplit("::").next() == name.rsplit("::").next();
        self.is_base_unloaded
            || self.failed.contains(name)
            || self.is_from_base && self.failed.iter().any(is_moved)
            || self.unloaded.iter().any(|defined| is_named_after(name, defined))
    }

    /// Returns the names of the tests that count as proof, given those that noticed a break.
    pub fn with_noticing(&self, noticing: &BTreeSet<String>) -> Vec<String> {
        let others = noticing.iter().filter(|it| !self.is_from_base && !self.failed.contains(*it));
        self.failed.iter().chain(others).cloned().collect()
    }

    pub fn is_empty(&self) -> bool {
        self.failed.is_empty() && self.unloaded.is_empty() && !self.is_base_unloaded
    }
}

/// Finds the tests among the base's failures, or else by running the work's tests on the base's
/// code.
pub(super) fn tests_that_need_the_change(
    gate: &mut GateRun,
    judge: &Judge,
    own: &OwnRun,
) -> Result<NeedingTests> {
    let mut tests = NeedingTests::default();
    let base = gate.confirmed_base_failures()?;
    tests.failed = base.iter().flat_map(|base| fixed_failures(base, own.census)).collect();
    if !tests.failed.is_empty() {
        return Ok(NeedingTests { is_from_base: true, ..tests });
    }
    tests.is_base_unloaded = base.as_ref().is_some_and(has_load_failure);
    // The tests inside a new source file disappear with it.
    let new_sources = judge.files().iter().filter(|file| file.is_new() && !judge.is_test(file));
    tests.unloaded = new_sources.flat_map(changed_tests).map(Into::into).collect();
    let Some(commit) = old_code_with_new_tests(judge)? else { return Ok(tests) };
    if let Some(selection) = selection::of_changed_files(gate, judge, own)?
        && add_failures(&mut tests, gate, judge, own, (&commit, &selection.command))?
    {
        tests.selection = Some(selection).filter(|_| !tests.is_base_unloaded);
    } else {
        add_failures(&mut tests, gate, judge, own, (&commit, &own.command))?;
    }
    let following = following_tests(judge);
    tests.failed.retain(|name| !following.iter().any(|defined| is_named_after(name, defined)));
    tests.unloaded.retain(|name| !following.contains(name));
    Ok(tests)
}

/// Runs a command on the old code, and adds the tests that do not pass there to `tests`. Returns true
/// if there are any.
fn add_failures(
    tests: &mut NeedingTests,
    gate: &mut GateRun,
    judge: &Judge,
    own: &OwnRun,
    (commit, command): (&Commit, &str),
) -> Result<bool> {
    // A test of a fix for an endless loop never ends on the old code.
    let limit_ms = Some((3 * own.duration_ms).max(MINUTE_MS));
    let run = CommandRun::new(ValidationKind::OldCode, gate.input.iteration, Some(commit), command);
    let run = CommandRun { limit_ms, ..run };
    let first = gate.known_or_run(run, 0)?;
    if first.is_setup_failure || !first.output.ending.is_failure() {
        return Ok(false);
    }
    let is_unloaded = has_load_failure(&first.summary());
    if is_unloaded {
        tests.unloaded.extend(possibly_unloaded(judge));
    }
    if fixed_failures(&first.summary(), own.census).next().is_some() {
        // A failure counts only if it is repeated while no other validation is running.
        let again = gate.known_or_run(CommandRun { is_exclusive: true, ..run }, 1)?;
        let repeated = first.summary().repeated_failures(&again.summary());
        tests.failed = repeated.iter().flat_map(|run| fixed_failures(run, own.census)).collect();
    }
    Ok(is_unloaded || !tests.failed.is_empty())
}

/// Returns the base's tests that the work left as they were, but for following a refactoring, in the
/// files that had to follow one.
fn following_tests(judge: &Judge) -> BTreeSet<String> {
    let (refactoring, mut names) = (judge.refactoring(), BTreeSet::new());
    for ChangedFile { path, old, new, .. } in
        judge.files().iter().filter(|_| !refactoring.is_empty())
    {
        let updated = refactoring.update_test(path, old, new);
        if updated != *old {
            let followed = syntax::tests(path, &updated);
            let same = syntax::tests(path, new).into_iter().filter(|test| followed.contains(test));
            names.extend(same.map(|(name, _)| name.to_owned()));
        }
    }
    names
}

/// Returns the tests that failed in `run`, and that passed in the run with the census `own`.
fn fixed_failures<'a>(run: &'a TestResult, own: &'a Census) -> impl Iterator<Item = String> + 'a {
    let failures = run.census.iter().flat_map(Census::failures);
    let is_fixed = |name: &&str| {
        !name.ends_with(LOAD_FAILURE_SUFFIX)
            && own.has_run(name) != Some(false)
            && own.failures().all(|failure| failure != *name)
    };
    failures.filter(is_fixed).map(Into::into)
}

/// Returns true if a failed run did not get as far as running all its tests.
fn has_load_failure(run: &TestResult) -> bool {
    run.census.as_ref().is_none_or(|it| it.unloaded > 0 || it.unfinished || it.size() == 0)
}

/// Returns the tests that the work added or changed. If there are none, it changed a table or a
/// helper that any test in the same file may use.
pub fn possibly_unloaded(judge: &Judge) -> Vec<String> {
    let mut names: Vec<_> = judge.files().iter().flat_map(changed_tests).collect();
    if names.is_empty() {
        let test_files = judge.files().iter().filter(|file| judge.is_test(file));
        names.extend(test_files.flat_map(ChangedFile::new_tests));
    }
    names.into_iter().map(Into::into).collect()
}

pub(super) fn changed_tests(file: &ChangedFile) -> Vec<&str> {
    let old = syntax::tests(&file.path, &file.old);
    let new = syntax::tests(&file.path, &file.new).into_iter();
    new.filter(|test| !old.contains(test)).map(|(name, _)| name).collect()
}

/// Returns true if a test runner's `name` for a test ends with the test's `defined` name, but for any
/// parameters or subtests. In a name with placeholders, such as `%s`, the part before them must occur.
pub fn is_named_after(name: &str, defined: &str) -> bool {
    if let Some((fixed, _)) = defined.split_once(['%', '$']) {
        return fixed.len() > 3 && name.contains(fixed);
    }
    name.match_indices(defined).any(|(at, _)| {
        let (before, after) = (&name[..at], &name[at + defined.len()..]);
        let starts_part = before.is_empty() || before.ends_with([':', ' ', '.', '#']);
        starts_part
            && (after.is_empty() || after.starts_with(['[', '(', '/']) || after.starts_with(" ("))
    })
}

/// Makes a commit with the base's code, and with the work's tests, test configuration and
/// dependencies. Returns `None` unless the work changed both tests and something else.
fn old_code_with_new_tests(judge: &Judge) -> Result<Option<Commit>> {
    let (repo, mut entries, mut has_tests) = (&judge.commits().repo, Vec::new(), false);
    for file in judge.files() {
        let with_new_tests = || file.inline_tests()?.restore(&file.new, &file.old);
        if judge.is_test(file) {
            has_tests |= file.change.new.is_some();
            continue;
        } else if judge.is_config(file) || languages::lists_dependencies(file.name()) {
            continue;
        }
        if let (Some(_), Some(_), Some(text)) =
            (&file.change.old, &file.change.new, with_new_tests())
        {
            has_tests = true;
            entries.push((&*file.change.path, Some(repo.store(text)?)));
        } else {
            entries.push((&*file.change.path, file.change.old.clone()));
        }
    }
    let is_worth_running = has_tests && !entries.is_empty();
    is_worth_running
        .then(|| repo.commit_with_entries(&judge.commits().commit, &entries))
        .transpose()
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_test_runners_name_is_matched_with_the_name_in_the_source() {
        for (name, defined, expected) in [
            ("tests/test_a.py::TestA::test_b[1-2]", "test_b", true),
            ("tests/test_a.py::test_both", "test_b", false),
            ("example.com/a TestSum/empty", "TestSum", true),
            ("a.test.js > sums > adds 1 and 2", "adds %i and %i", true),
            ("tests/test_b.py::test_a", "test_b", false),
            ("parse::tests::old", "parse", false),
            ("test_b (test_a.T)", "test_b", true),
            ("a.test.js > anything", "${name}", false),
        ] {
            assert_eq!(is_named_after(name, defined), expected, "{name}");
        }
    }
}
