//! This module counts the tests in the output of `cargo test` and nextest.

use std::mem;
use std::ops::Range;

use crate::languages::census::{CensusBuilder, tally};

pub fn libtest(lines: &[&str], count: &mut CensusBuilder) {
    // Nextest quotes libtest's summary for each failing test, which must not be counted again.
    if lines.iter().any(|line| nextest_summary(line).is_some()) {
        return;
    }
    let (mut examples, mut failures_of_runs) = (0, Vec::new());
    for (at, line) in lines.iter().enumerate() {
        match line.strip_prefix("test ").and_then(|it| it.rsplit_once(" ... ")) {
            Some((name, "ok")) => {
                count
                    .passes
                    .push(without_line_number(name.trim_end_matches(" - should panic")).into());
            }
            // An ignored documentation example is not meant to run, so it does not count as
            // skipped.
            Some((name, "ignored")) => examples += u32::from(name.contains(" (line ")),
            _ => {}
        }
        let announced = line.strip_prefix("running ").and_then(|rest| rest.split_once(' '));
        if announced
            .is_some_and(|(n, word)| n.parse::<u32>().is_ok() && matches!(word, "test" | "tests"))
        {
            count.begin_run();
        } else if let Some((_, summary)) =
            line.strip_prefix("test result: ").and_then(|it| it.split_once(". "))
        {
            let failed = tally(summary, &["failed"]);
            count.add_summary(
                tally(summary, &["passed", "failed"]),
                failed,
                tally(summary, &["ignored"]).saturating_sub(mem::take(&mut examples)),
            );
            let known = count.failures.len();
            let above = lines[..at].iter().rev().skip_while(|line| line.is_empty());
            for name in above.map_while(|line| line.strip_prefix("    ")).take(failed as usize) {
                count.add_failure(without_line_number(name));
            }
            failures_of_runs.extend((failed > 0).then_some(known..count.failures.len()));
        }
    }
    add_failed_targets(lines, failures_of_runs, count);
    let has_error =
        |words: &str| lines.iter().any(|line| line.starts_with("error: ") && line.contains(words));
    count.census.stopped_early |= has_error("test failed, to rerun")
        && !has_error("target failed:")
        && !has_error("targets failed:");
}

/// Records the targets that Cargo reports as failed. It names them on another stream than their failures,
/// so the two are paired by their order, unless a target without the test harness makes that ambiguous.
fn add_failed_targets(
    lines: &[&str],
    failures_of_runs: Vec<Range<usize>>,
    count: &mut CensusBuilder,
) {
    let mut with_summary = Vec::new();
    for (at, line) in lines.iter().enumerate() {
        let error = line.strip_prefix("error: ");
        if let Some((_, target)) = error.and_then(|it| it.split_once("test failed, to rerun pass "))
        {
            let target = target.trim_matches('`');
            count.add_failed_target(target);
            let has_crashed = lines.get(at + 2) == Some(&"Caused by:");
            with_summary.extend((!has_crashed).then_some(target));
        }
    }
    if with_summary.len() == failures_of_runs.len() {
        for (target, failures) in with_summary.iter().zip(failures_of_runs) {
            count.locate_failures(target, failures);
        }
    }
}

/// Removes the line number from the name of a documentation test, because any edit may change it.
fn without_line_number(name: &str) -> &str {
    name.split_once(" (line ").map_or(name, |(name, _)| name)
}

pub fn nextest(lines: &[&str], count: &mut CensusBuilder) {
    for (at, line) in lines.iter().enumerate() {
        let passed = line.trim_start().strip_prefix("PASS [").and_then(|it| it.split_once("s] "));
        count.passes.extend(passed.map(|(_, name)| without_position(name).into()));
        let Some((run, summary)) = nextest_summary(line) else { continue };
        let failed = tally(summary, &["failed", "timed out", "exec failed"]);
        count.add_summary(
            tally(summary, &["passed"]).saturating_add(failed),
            failed,
            tally(summary, &["skipped"]),
        );
        count.census.stopped_early |= run.contains('/');
        let below = lines[at + 1..].iter().map_while(|line| line.split_once("s] "));
        for (_, name) in below
            .filter(|(status, _)| !["FLAKY", "SLOW", "LEAK ["].iter().any(|it| status.contains(it)))
        {
            count.add_failure(without_position(name));
        }
    }
}

/// Returns the text before and after `run:` in a line such as
/// `Summary [ 0.06s] 1/4 tests run: 0 passed, …`.
fn nextest_summary(line: &str) -> Option<(&str, &str)> {
    line.trim_start().strip_prefix("Summary [")?.split_once("] ")?.1.split_once(" run: ")
}

/// Removes the test's position in this run, such as `(1/4)`, from the start of its name.
fn without_position(name: &str) -> &str {
    name.strip_prefix('(').and_then(|it| it.split_once(") ")).map_or(name, |(_, name)| name)
}
