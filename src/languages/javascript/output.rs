//! This module counts the tests in the output of jest, vitest, mocha and Bun.

use std::collections::BTreeSet;
use std::mem;

use crate::languages::census::{CensusBuilder, tally};

pub fn jest(lines: &[&str], count: &mut CensusBuilder) {
    // Jest lists the failures of a long run twice, so they are collected in a set.
    let (mut file, mut failures) = (None, BTreeSet::new());
    for line in lines {
        if let Some(rest) = line.trim_start().strip_prefix("FAIL ") {
            file = Some(without_duration(rest));
        } else if let Some(rest) = line.trim_start().strip_prefix("PASS ") {
            count.files.push(without_duration(rest).into());
            file = None;
        } else if let Some((file, name)) =
            file.zip(line.strip_prefix("  ● ")).filter(|it| it.1 != "Console")
        {
            failures.insert((file, name));
        } else if let Some(summary) = line.strip_prefix("Test Suites: ") {
            count.census.stopped_early |= summary.contains(" of ") && !summary.contains("skipped");
        } else if let Some(summary) =
            line.strip_prefix("Tests: ").filter(|it| it.ends_with(" total"))
        {
            summarize(summary, count);
            for (file, name) in mem::take(&mut failures) {
                match name {
                    "Test suite failed to run" => count.add_unloaded(file),
                    _ => count.add_failure(&format!("{file} › {name}")),
                }
            }
        } else if line.starts_with("No tests found") {
            count.add_summary(0, 0, 0);
        }
    }
}

/// Reads the output of vitest. Vitest prints its failures on one stream and its summary on the
/// other, so they may come in either order.
pub fn vitest(lines: &[&str], count: &mut CensusBuilder) {
    let suites = count.census.suites;
    for line in lines {
        if let Some(file) = line.strip_prefix(" ✓ ").and_then(|it| it.split(" > ").next()) {
            count.files.push(file.split_once(" (").map_or(file, |(file, _)| file).into());
        } else if let Some(summary) = line.strip_prefix("      Tests  ") {
            summarize(summary, count);
        } else if line.starts_with("No test files found") {
            count.add_summary(0, 0, 0);
        }
    }
    if count.census.suites == suites {
        return;
    }
    let failures: BTreeSet<_> =
        lines.iter().filter_map(|line| line.strip_prefix(" FAIL  ")).collect();
    for name in failures {
        match name.split_once(" [ ").filter(|_| !name.contains(" > ")) {
            Some((file, _)) => count.add_unloaded(file),
            None => count.add_failure(name),
        }
    }
    // Vitest also fails a run for an error outside any test.
    if lines.iter().any(|line| line.starts_with("     Errors  ")) {
        count.census.failed = count.census.failed.saturating_add(1);
    }
}

/// Reads the output of mocha, which lists the failures of each run after its totals.
pub fn mocha(lines: &[&str], count: &mut CensusBuilder) {
    let total = |line: &str, word: &str| -> Option<u32> {
        let (number, rest) = line.strip_prefix("  ")?.split_once(' ')?;
        number.parse().ok().filter(|_| rest.split(' ').next() == Some(word))
    };
    for (at, line) in lines.iter().enumerate().filter(|(_, line)| line.ends_with(')')) {
        let Some(passed) = total(line, "passing") else { continue };
        let mut rest = lines[at + 1..].iter().take_while(|it| total(it, "passing").is_none());
        let others = |word| rest.clone().take(2).find_map(|it| total(it, word)).unwrap_or_default();
        let (skipped, failed) = (others("pending"), others("failing"));
        count.add_summary(passed.saturating_add(failed), failed, skipped);
        for number in 1..=failed {
            let label = format!("  {number}) ");
            let Some(first) = rest.find_map(|line| line.strip_prefix(&label)) else { break };
            // Each enclosing suite has a line of its own, and the test's line ends with a colon.
            let mut path = vec![first];
            while path.last().is_some_and(|it| !it.ends_with(':'))
                && let Some(line) = rest.next().filter(|it| it.starts_with("       "))
            {
                path.push(line.trim());
            }
            let name = path.join(" > ");
            // A hook that fails keeps the tests after it from running.
            count.census.stopped_early |= name.contains("\" hook");
            count.add_failure(name.strip_suffix(':').unwrap_or(&name));
        }
    }
}

/// Reads the output of Bun's test runner, which names each file before the results of its tests.
pub fn bun(lines: &[&str], count: &mut CensusBuilder) {
    let (mut file, mut totals, mut failures) = ("", String::new(), BTreeSet::new());
    let mut unloaded = Vec::new();
    let name = |file: &str, result: &str| {
        format!("{file} > {}", result.rsplit_once(" [").map_or(result, |(name, _)| name))
    };
    for line in lines {
        if line.starts_with("bun test v") {
            count.begin_run();
        } else if let Some(result) = line.strip_prefix("(pass) ") {
            count.passes.push(name(file, result));
        } else if let Some(result) = line.strip_prefix("(fail) ") {
            // A long run lists its failures again at the end, under no file's name.
            failures.extend((!file.is_empty()).then(|| name(file, result)));
        } else if *line == "# Unhandled error between tests" {
            unloaded.push(file);
        } else if let Some(heading) = line.strip_suffix(':').filter(|it| !it.starts_with(' ')) {
            let is_file = heading.ends_with(['s', 'x']) && heading.contains('.');
            file = if is_file {
                heading
            } else if heading.ends_with(" failed") {
                ""
            } else {
                file
            };
        } else if line.starts_with(' ') && line.split(' ').count() == 3 {
            totals.extend([line, ","]);
        } else if line.starts_with("Ran ") && line.contains(" across ") {
            // A file that did not load is counted as one more failing test.
            let errors = tally(&totals, &["error", "errors"]);
            let [ran, failed] = [&["pass", "fail"][..], &["fail"]]
                .map(|it| tally(&totals, it).saturating_sub(errors));
            count.add_summary(ran, failed, tally(&mem::take(&mut totals), &["skip", "todo"]));
            for name in mem::take(&mut failures) {
                count.add_failure(&name);
            }
            unloaded.drain(..).for_each(|file| count.add_unloaded(file));
        }
    }
}

fn summarize(summary: &str, count: &mut CensusBuilder) {
    let skipped = tally(summary.trim_end(), &["skipped", "todo", "expected fail"]);
    count.add_summary(tally(summary, &["passed", "failed"]), tally(summary, &["failed"]), skipped);
}

/// Removes the duration that jest prints after the name of a slow file.
fn without_duration(file: &str) -> &str {
    file.rsplit_once(" (")
        .filter(|(_, time)| time.ends_with("s)"))
        .map_or(file, |(file, _)| file)
        .trim()
}
