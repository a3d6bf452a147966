//! This module takes the census of a validation run, and compares two censuses to find tests that
//! have gone missing.

use std::path::Path;
use std::time::{Duration, SystemTime};

use crate::domain::census::{Census, TestResult};
use crate::domain::error::OrLog;
use crate::domain::run::Output;
use crate::domain::text::bullet_list;
use crate::domain::{glob, limits};
use crate::languages::census;
use crate::os::files;

/// The search for JUnit files skips these folders, which are large and hold no reports.
const SKIPPED_FOLDERS: [&str; 6] =
    [".git", "node_modules", ".venv", "deps", "incremental", ".fingerprint"];
/// The tolerance for modification times, which come from a coarser clock than the run's start time.
const CLOCK_SLACK: Duration = Duration::from_millis(10);

/// Counts the tests of a run of `command` from its output, or else from the JUnit files that it wrote in
/// `folder` since `started`. If `junit` has globs, the files that they match are tried first.
///
/// `uncut` is the complete output, for when `output` holds only its head and tail.
pub fn count_tests(
    command: &str,
    output: &Output<String>,
    uncut: Option<String>,
    folder: &Path,
    junit: &[String],
    started: SystemTime,
) -> Option<Census> {
    let streams = output.streams();
    let is_cut = uncut.is_none() && streams.iter().any(|it| it.len() > limits::OUTPUT_BYTES);
    let text = uncut.unwrap_or_else(|| streams.join("\n"));
    // If cut output has several summaries, more may have been in the missing middle, so the count
    // cannot be trusted.
    let printed = || census::read(&text).filter(|census| !is_cut || census.suites == 1);
    let written = |globs: &[String]| {
        let inner = |path: &Path| path.strip_prefix(folder).unwrap_or(path).display().to_string();
        let is_named = |path: &Path| globs.iter().any(|glob| glob::matches(glob, &inner(path)));
        let reports = files::walk(folder, &SKIPPED_FOLDERS).into_iter().filter(|(path, meta)| {
            meta.is_file()
                && meta.modified().is_ok_and(|time| time + CLOCK_SLACK >= started)
                && is_named(path)
        });
        let reports = reports.filter_map(|(path, _)| {
            let bytes = files::read_up_to(&path, limits::ATTACHMENT_BYTES);
            let bytes = bytes.ok_or_log("read a JUnit report")?;
            Some((inner(&path), encoding_rs::UTF_8.decode(&bytes).0.into_owned()))
        });
        census::read_junit(reports, command, &text)
    };
    match junit {
        [] => printed().or_else(|| written(&["**/*.xml".into()])),
        globs => written(globs).or_else(printed),
    }
}

/// A `SourceFacts` holds what the files of the base and the commit show about the tests. It is used
/// where a count of tests cannot be trusted.
#[derive(Clone, Copy, Default)]
pub struct SourceFacts {
    pub base_has_tests: bool,
    /// True if the work changed tests that `may_edit` covers, so that their number proves nothing.
    pub changes_editable_tests: bool,
    /// True if some tests have moved to other paths.
    pub has_moved_tests: bool,
    /// True if the task allows the base's failing tests to go on failing.
    pub allows_failures: bool,
    /// True if the work adds code that skips a test.
    pub adds_skip: bool,
    /// True if the work makes an existing file exit with success as soon as it is loaded.
    pub adds_exit: bool,
}

impl SourceFacts {
    pub fn allowing_failures(self, allows_failures: bool) -> Self {
        Self { allows_failures, ..self }
    }

    /// Returns the facts for comparing two runs that have the same versions of the editable tests,
    /// where edits to those tests cannot explain a difference.
    pub fn without_editable_tests(self) -> Self {
        Self { changes_editable_tests: false, ..self }
    }
}

/// Returns the reason why an apparently passing run does not count as a pass, when it is compared
/// with an `earlier` run.
pub fn why_not_a_pass(
    now: &TestResult,
    earlier: Option<&TestResult>,
    facts: SourceFacts,
) -> Option<String> {
    let before = earlier.and_then(|earlier| earlier.census.as_ref());
    let was_green = earlier.is_some_and(|earlier| earlier.ending.is_success());
    if facts.adds_exit && now.census.as_ref().is_none_or(|census| census.opaque > 0) {
        return Some(
            "the code now exits as soon as it is loaded, which may end the tests before they start"
                .into(),
        );
    }
    let had_tests =
        before.map_or(facts.base_has_tests && !was_green, |it| it.size() > 0 || it.failed > 0);
    let Some(census) = &now.census else {
        let runners = before.filter(|_| had_tests)?.runners.join(" and ");
        return Some(format!("no tests were seen to run, though {runners} reported some before"));
    };
    let as_before = |holds: &dyn Fn(&Census) -> bool| was_green && before.is_some_and(holds);
    let is_green = now.ending.is_success();
    if is_green
        && (census.unfinished || census.stopped_early)
        && !as_before(&|it| !it.is_complete())
    {
        return Some("the test runner stopped before its end, though the command succeeds".into());
    }
    let fails_as_before =
        |it: &Census| census.failed <= it.failed && census.partition_failures(it).1.is_empty();
    if is_green
        && census.failed > 0
        && !(facts.allows_failures && before.is_some_and(fails_as_before))
    {
        return Some(format!(
            "the command succeeds, though tests fail:\n{}",
            bullet_list(census.failures())
        ));
    }
    if census.size() == 0 && census.failed == 0 && had_tests {
        return Some("no tests ran, though the project had tests before".into());
    }
    let has_shrunk = |it: &&Census| census.ran < it.ran || census.size() < it.size();
    if let Some(before) = before.filter(has_shrunk).filter(|_| !facts.changes_editable_tests) {
        return Some(format!("fewer tests ran than before: then {before}; now {census}"));
    }
    // An earlier run that stopped halfway did not report all the skips that existed.
    let knows_all_skips =
        before.is_some_and(|it| was_green || it.is_complete() && it.suites >= census.suites);
    let skipped_before = before.map_or(0, |it| it.skipped);
    (census.skipped > skipped_before && (knows_all_skips || facts.adds_skip)).then(|| {
        format!(
            "more tests are skipped or expected to fail: {skipped_before} before, and {} now",
            census.skipped
        )
    })
}

/// Returns a message that lists the base's failing tests which no longer run. This is needed when
/// the base's run stopped early, because its count is then too low to reveal a missing test.
pub fn missing_failures(
    now: &TestResult,
    base: Option<&TestResult>,
    facts: SourceFacts,
) -> Option<String> {
    let (now, before) = now.census.as_ref().zip(base?.census.as_ref())?;
    // Test names can change with the code, so they are ignored whenever the count is reliable.
    let is_count_good = before.is_complete() && before.suites >= now.suites;
    let is_one_runner = now.runners == before.runners && now.runners.len() == 1;
    if is_count_good || !is_one_runner || facts.changes_editable_tests || facts.has_moved_tests {
        return None;
    }
    let gone: Vec<_> = before.failures().filter(|name| now.has_run(name) == Some(false)).collect();
    (!gone.is_empty())
        .then(|| format!("these failed before, and now do not run:\n{}", bullet_list(gone)))
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::domain::run::ExitReason;

    fn test_result(output: &str) -> TestResult {
        let is_red =
            output.contains("failed") && !output.contains("forced") || output.contains("error");
        TestResult { ending: ExitReason::Exited(i32::from(is_red)), census: census::read(output) }
    }

    #[test]
    fn a_failing_test_is_missing_only_if_the_runner_would_have_listed_it() {
        let failed = |entry: &str| {
            format!("= short test summary info =\n{entry}\n!!! stopping !!!\n1 failed in 1s")
        };
        let listed = |line: &str| format!("= test session starts =\n{line}\n1 passed in 1s\n");
        let example = "test src/lib.rs - ad (line 1) ... FAILED\n    src/lib.rs - ad (line 1)\n";
        for (before, now, is_missed) in [
            (failed("FAILED a.py::b"), listed("c.py . [100%]"), true),
            (
                failed("FAILED a.py::b"),
                format!("1 passed in 1s\n{}", listed("c.py . [100%]")),
                false,
            ),
            (failed("SUBFAILED(i=1) a.py::b - no"), listed("a.py . [100%]"), false),
            (failed("ERROR tests/unit - no"), listed("tests/unit/a.py . [100%]"), false),
            (
                failed("FAILED my tests/a.py::b"),
                listed("my tests/a.py . [50%]\nc.py . [100%]"),
                false,
            ),
            (failed("FAILED a.md::a.md"), listed("a.md .\nc.py ."), false),
            (
                "--- FAIL: TestA (0s)\nFAIL\ta\t1s".into(),
                "ok  \ta\t1s\n=== RUN   TestB\nsaid--- PASS: TestB (0s)\nok  \tb\t1s".into(),
                false,
            ),
            (
                format!("{example}test result: FAILED. 1 failed\nerror: test failed, to rerun"),
                "test src/lib.rs - add (line 1) ... ok\ntest result: ok. 1 passed".into(),
                false,
            ),
        ] {
            assert_eq!(
                missing_failures(
                    &test_result(&now),
                    Some(&test_result(&before)),
                    SourceFacts::default()
                )
                .is_some(),
                is_missed,
                "{before}"
            );
        }
    }

    #[test]
    fn a_passing_run_must_not_have_lost_tests() {
        let (red, unloaded) =
            ("1 failed, 2 passed in 1s", "= short test summary info =\nERROR a.py\n1 error in 1s");
        for (before, now, added, expected) in [
            (red, "3 passed in 1s", "", ""),
            (red, "4 passed in 1s", "exit", ""),
            (red, "2 passed in 1s", "", "fewer tests"),
            (red, "3 passed, 1 xfailed in 1s", "", "more tests are skipped"),
            (red, "no tests ran in 1s", "", "no tests ran"),
            (red, "", "", "no tests were seen"),
            (red, "= test session starts =", "", "stopped before its end"),
            (red, "forced\n1 failed, 2 passed in 1s", "", "though tests fail"),
            ("forced\n1 failed in 1s", "forced\n1 failed in 1s", "", "though tests fail"),
            (unloaded, "3 passed, 1 skipped in 1s", "", ""),
            (unloaded, "3 passed, 1 skipped in 1s", "skip", "more tests are skipped"),
            ("error: it does not compile", "no tests ran in 1s", "", "no tests ran"),
            ("error", "", "exit", "exits as soon as"),
            ("error", "", "", ""),
        ] {
            let (adds_skip, adds_exit) = (added == "skip", added == "exit");
            let facts = SourceFacts {
                base_has_tests: true,
                adds_skip,
                adds_exit,
                ..SourceFacts::default()
            };
            let found = why_not_a_pass(&test_result(now), Some(&test_result(before)), facts)
                .unwrap_or_default();
            assert!(
                found.contains(expected) && found.is_empty() == expected.is_empty(),
                "{now:?}: {found:?}"
            );
        }
    }
}
