//! This module builds a census of tests from the output of test runners, or from JUnit files.

use std::collections::HashSet;
use std::ops::Range;

use super::javascript::workspaces;
use super::junit;
use crate::domain::census::{Census, LOAD_FAILURE_SUFFIX};
use crate::domain::text::printable;

/// An `OutputReader` adds what one test runner printed, if anything, to a census. Every reader sees
/// all of the output, because one command may start several runners.
pub type OutputReader = fn(&[&str], &mut CensusBuilder);

/// The phrases with which test runners report too little coverage.
const SHORT_OF_COVERAGE: [&str; 4] = [
    "Coverage failure:",
    "not reached. Total coverage",
    "coverage threshold for",
    "does not meet global threshold",
];

/// Returns the census in a command's output, or `None` if no test runner is recognised.
pub fn read(output: &str) -> Option<Census> {
    let output = printable(output);
    let (mut lines, mut count) = (output.lines().collect::<Vec<_>>(), CensusBuilder::default());
    let mut packages = HashSet::new();
    for (label, lines) in workspaces::by_label(&lines) {
        let mut trial = CensusBuilder::default();
        trial.read(&lines);
        if !trial.census.runners.is_empty() {
            count.read_package(label, &lines);
            packages.insert(label);
        }
    }
    lines.retain(|line| workspaces::split(line).is_none_or(|(label, _)| !packages.contains(label)));
    count.read(&lines);
    count.census.stopped_early |= workspaces::has_stopped_early(&lines);
    count.census.short_of_coverage = SHORT_OF_COVERAGE.iter().any(|sign| output.contains(sign));
    count.finish()
}

/// Returns the census in `files`, which are pairs of a path and a text, or `None` if none of them is a
/// JUnit report. `output` is what was printed by the `command` that wrote them.
pub fn read_junit(
    files: impl Iterator<Item = (String, String)>,
    command: &str,
    output: &str,
) -> Option<Census> {
    let mut count = CensusBuilder::default();
    count.read_runner("JUnit", |count| {
        for (path, xml) in files {
            let known = count.failures.len();
            junit::report(&xml, count);
            // Maven and Gradle write a module's reports under these folders of the module.
            if let Some((module, _)) = path.split_once("/target/").or(path.split_once("/build/")) {
                count.locate_failures(module, known..count.failures.len());
            }
        }
    });
    if count.census.runners.is_empty() {
        return None;
    }
    let output = printable(output);
    let lines: Vec<_> = output.lines().collect();
    for language in super::ALL {
        (language.read_build_log)(command, &lines, &mut count);
    }
    count.finish()
}

/// A `CensusBuilder` collects the counts and names for a census. The agent controls the output, so
/// the numbers in it may be huge and are added with saturation.
#[derive(Default)]
pub struct CensusBuilder {
    pub(super) census: Census,
    pub(super) failures: Vec<String>,
    pub(super) passes: Vec<String>,
    pub(super) files: Vec<String>,
    /// The lengths of `passes` and `files` at the last summary.
    named_at_last_summary: (usize, usize),
    /// Whether some run named its files but not its tests, and whether some run ran tests but named
    /// no files. The list of passes or of files is then incomplete.
    has_unnamed: (bool, bool),
    /// The number of runs that have begun and have not printed their summary.
    pub(super) open: u32,
}

impl CensusBuilder {
    fn read(&mut self, lines: &[&str]) {
        for (runner, read) in super::each(|language| language.readers) {
            self.read_runner(runner, |count| read(lines, count));
        }
    }

    /// Reads the output of one package of a workspace. Each name gets `label` as a prefix, because
    /// two packages may have tests of the same name.
    fn read_package(&mut self, label: &str, lines: &[&str]) {
        let known = [self.failures.len(), self.passes.len(), self.files.len()];
        self.read(lines);
        let lists = [&mut self.failures, &mut self.passes, &mut self.files];
        for name in lists.into_iter().zip(known).flat_map(|(names, known)| &mut names[known..]) {
            *name = format!("{label}: {name}");
        }
    }

    /// Calls `read`, and records `runner` if `read` found a run. Otherwise the passes and files
    /// that `read` added are discarded.
    fn read_runner(&mut self, runner: &str, read: impl FnOnce(&mut Self)) {
        let (suites, listed) = (self.census.suites, (self.passes.len(), self.files.len()));
        self.open = 0;
        read(self);
        self.census.unfinished |= self.open > 0;
        if self.open == 0 && self.census.suites == suites {
            self.passes.truncate(listed.0);
            self.files.truncate(listed.1);
        } else if !self.census.runners.iter().any(|known| known == runner) {
            self.census.runners.push(runner.into());
        }
    }

    /// Records that a run has begun.
    pub(super) fn begin_run(&mut self) {
        self.open += 1;
    }

    /// Records the totals in the summary that ends a run.
    pub(super) fn add_summary(&mut self, ran: u32, failed: u32, skipped: u32) {
        let (census, named) = (&mut self.census, (self.passes.len(), self.files.len()));
        self.has_unnamed.0 |=
            named.0 == self.named_at_last_summary.0 && named.1 > self.named_at_last_summary.1;
        self.has_unnamed.1 |= named.1 == self.named_at_last_summary.1 && ran > 0;
        self.named_at_last_summary = named;
        self.open = self.open.saturating_sub(1);
        census.suites += 1;
        census.ran = census.ran.saturating_add(ran);
        census.failed = census.failed.saturating_add(failed);
        census.skipped = census.skipped.saturating_add(skipped);
    }

    pub(super) fn add_failure(&mut self, name: &str) {
        self.failures.push(name.trim().replace('\n', " "));
    }

    /// Records the build tool's name for a part of the build that failed.
    pub(super) fn add_failed_target(&mut self, name: &str) {
        self.census.failed_targets.get_or_insert_default().push(name.into());
    }

    /// Records that the failures at the positions `range` belong to `target`, since another target
    /// may have tests of the same names.
    pub(super) fn locate_failures(&mut self, target: &str, range: Range<usize>) {
        for name in &self.failures[range] {
            self.census
                .located_failures
                .get_or_insert_default()
                .push(format!("{name} (in {target})"));
        }
    }

    /// Records a file or package whose tests could not be loaded or compiled, and which no summary counts.
    pub(super) fn add_unloaded(&mut self, name: &str) {
        self.census.unloaded += 1;
        self.census.failed = self.census.failed.saturating_add(1);
        self.add_failure(&[name.trim(), LOAD_FAILURE_SUFFIX].concat());
    }

    fn finish(mut self) -> Option<Census> {
        let text = |names: Vec<String>| (!names.is_empty()).then_some(names);
        let lists_all = self.passes.len() + self.failures.len() >= self.census.ran as usize;
        self.files.dedup();
        self.census.passes = text(self.passes).filter(|_| lists_all && !self.has_unnamed.0);
        self.census.files = text(self.files).filter(|_| !self.has_unnamed.1);
        self.census.failures = text(self.failures);
        (!self.census.runners.is_empty()).then_some(self.census)
    }
}

/// Returns the sum of the numbers before any of `words` in a summary such as `2 passed, 1 failed`.
pub(super) fn tally(summary: &str, words: &[&str]) -> u32 {
    let counts = summary.split([',', ';', '|', '(', ':']).filter_map(|part| {
        let (count, word) = part.trim().split_once(' ')?;
        words.contains(&word).then(|| count.parse().ok())?
    });
    counts.fold(0, u32::saturating_add)
}

#[cfg(test)]
mod tests {
    use proptest::prelude::*;

    use super::*;

    #[test]
    fn unrecognised_output_gives_no_census() {
        for output in [
            "",
            "ok: it works",
            "ok",
            "Built 3 modules in 0.2s",
            "not ok, sorry",
            "Tests: none",
            "FAIL: 1",
        ] {
            assert_eq!(read(output), None, "{output}");
        }
        assert_eq!(
            read_junit(
                ["<project/>", "<testsuite"].map(|it| (String::new(), it.into())).into_iter(),
                "",
                ""
            ),
            None
        );
    }

    #[test]
    fn a_failure_is_told_from_one_of_the_same_name_in_another_failing_module() {
        let cargo = |modules: [&[&str]; 2]| {
            let stdout = modules.map(|names| {
                let (list, failed) = (names.join("\n    "), names.len());
                format!("failures:\n    {list}\n\ntest result: FAILED. {failed} failed\n\n")
            });
            let stderr = ["a", "b"].map(|it| format!("error: test failed, to rerun pass `{it}`\n"));
            read(&(stdout.concat() + &stderr.concat())).unwrap()
        };
        let junit = |modules: [&[&str]; 2]| {
            let report = |(module, names): (&str, &[&str])| {
                let case = |name| format!(r#"<testcase name="{name}"><failure/></testcase>"#);
                let cases: String = names.iter().map(case).collect();
                (format!("{module}/target/TEST.xml"), format!("<testsuite>{cases}</testsuite>"))
            };
            read_junit(["a", "b"].into_iter().zip(modules).map(report), "", "").unwrap()
        };
        for census in [cargo, junit] {
            let (before, now) = (census([&["x", "one"], &["y"]]), census([&["x"], &["y", "one"]]));
            assert_eq!(now.newly_located_failures(&before), ["one (in b)"]);
            assert!(census([&["x"], &["y"]]).newly_located_failures(&before).is_empty());
        }
    }

    #[test]
    fn an_old_failure_is_not_taken_for_a_passing_test_of_the_same_name() {
        let passing = "test x ... ok\ntest result: ok. 1 passed\n";
        let failing = "failures:\n    x\n\ntest result: FAILED. 1 failed\n";
        let before = read(&format!("{passing}{failing}")).unwrap();
        assert!(!before.fails_what_passed_in(&before));
        assert!(read(&failing.repeat(2)).unwrap().fails_what_passed_in(&before));
    }

    #[test]
    fn a_cargo_target_without_a_summary_is_never_given_the_failures_of_another() {
        let summary = "failures:\n    x\n\ntest result: FAILED. 1 failed\n\n";
        let error = |target: &str| format!("error: test failed, to rerun pass `{target}`\n");
        let fixed = read(&format!("{summary}{}", error("b"))).unwrap();
        // A crash is reported with its cause. A panic in a target without the test harness is not.
        for (cause, expected) in [("\nCaused by:\n", Some(vec!["x (in b)".to_owned()])), ("", None)]
        {
            let before = read(&format!("{summary}{}{cause}{}", error("a"), error("b"))).unwrap();
            assert_eq!(before.located_failures, expected);
            assert!(fixed.newly_located_failures(&before).is_empty());
        }
    }

    #[test]
    fn mocha_and_tape_name_a_failure_after_its_test() {
        let mocha = "  calc\n    1) a\n\n  1 passing (4ms)\n  1 pending\n  2 failing\n\n  1) root:\n     \
            Error: r\n\n  2) calc\n       add()\n         fails: badly:\n     Error: x\n  1) y:\n";
        let tape =
            "TAP version 13\n# sums\nok 1 is equal\n# halves\nnot ok 2 is equal\n\n1..2\n# tests 2";
        for (output, counts, failures) in [
            (mocha, (3, 2, 1), &["root", "calc > add() > fails: badly"][..]),
            (tape, (2, 1, 0), &["halves (is equal)"]),
        ] {
            let census = read(output).unwrap();
            assert_eq!((census.ran, census.failed, census.skipped), counts);
            assert_eq!(census.failures.unwrap(), failures);
        }
    }

    #[test]
    fn a_runner_that_never_reaches_its_summary_is_unfinished() {
        for output in
            ["running 2 tests\ntest a ... ok", "=== test session starts ===", "1..3\nok 1"]
        {
            assert!(read(output).unwrap().unfinished, "{output}");
        }
    }

    proptest! {
        #[test]
        fn no_output_panics(
            lines in prop::collection::vec(
                "(test result: ok\\.|Ran|Tests:| +Tests |ok|not ok|1\\.\\.|# tests|# pass|--- FAIL:|FAIL\t|  ●|FAILED|ERROR:|OK)? ?(4294967295|1|é)? ?(passed|failed|tests in 1s|\\(skipped=9\\)|# SKIP|- a\\.js)?( in 1s)?",
                0..12,
            )
        ) {
            read(&lines.join("\n"));
        }
    }
}
