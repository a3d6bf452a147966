//! This module finds the failing tests and their messages in a command's output, which may be mostly
//! a build log.

use std::collections::HashSet;

use super::javascript::workspaces;

/// The most lines that are quoted from the start of one failure.
const FAILURE_LINES: usize = 30;
/// The most lines that are quoted from an error outside any test.
const ERROR_LINES: usize = 6;
/// The starts of the lines that show that a failure's message is over.
const ENDS: [&str; 11] = [
    "ok ",
    "✔",
    "✓",
    "(pass)",
    "=== ",
    "--- PASS",
    "PASS ",
    "=====",
    "Test Suites:",
    "# Subtest",
    "failures:",
];
/// The start of the lines in which pytest gives the error, after a traceback of any length.
const PYTEST_ERROR: &str = "E   ";

/// The start of the line with which Gradle introduces any error.
const GRADLE_HEADING: &str = "FAILURE: Build ";

/// Returns the message of each failing test in `output`. If there is none, returns each error.
pub fn failures(output: &str) -> Vec<String> {
    let lines: Vec<_> = output.lines().collect();
    let starts_test =
        |line: &str| super::ALL.iter().find_map(|it| (it.starts_failure)(line.trim()));
    let mut found = sections(&lines, FAILURE_LINES, &starts_test);
    for (label, lines) in workspaces::by_label(&lines) {
        let own = sections(&lines, FAILURE_LINES, &starts_test);
        found.extend(own.iter().map(|section| format!("In {label}:\n{section}")));
    }
    if found.is_empty() {
        found = sections(&lines, ERROR_LINES, &|line| is_error(line).then_some(0));
    }
    // Some test runners repeat every failure at the end.
    let mut seen = HashSet::new();
    found.retain(|section| seen.insert(section.clone()));
    found
}

/// Returns the one line of `output` that best says why the command failed.
pub fn cause(output: &str) -> Option<String> {
    let failures = failures(output).join("\n");
    // In TAP, a long message is a block of lines under its key.
    let failures = failures.replace("error: |-\n", "error:");
    let mut lines = failures.lines().map(str::trim);
    let of_pytest = lines.clone().filter_map(|line| line.strip_prefix(PYTEST_ERROR));
    let error = of_pytest.clone().find(|line| is_error(line)).or(of_pytest.take(1).last());
    let last = || output.lines().rfind(|line| !line.trim().is_empty());
    let error =
        error.or_else(|| lines.clone().find(|it| is_error(it) && !it.starts_with(GRADLE_HEADING)));
    error.or_else(|| lines.next()).or_else(last).map(|line| line.trim().into())
}

/// Returns a section for each line at which `start` finds one, with as many lines before it as
/// `start` returns.
fn sections(lines: &[&str], most: usize, start: &dyn Fn(&str) -> Option<usize>) -> Vec<String> {
    let is_inside = |line: &&&str| {
        start(line).is_none() && !ENDS.iter().any(|end| line.trim_start().starts_with(end))
    };
    let section = |(at, line): (usize, &&str)| {
        let earlier = lines[..at].iter().rev().take(start(line)?).take_while(is_inside).count();
        let later = lines[at + 1..].iter().take_while(is_inside).enumerate();
        let later = later.filter(|(number, line)| *number < most || line.starts_with(PYTEST_ERROR));
        let quoted = lines[at - earlier..=at].iter().chain(later.map(|(_, line)| line));
        Some(quoted.copied().collect::<Vec<_>>().join("\n").trim().to_owned())
    };
    lines.iter().enumerate().filter_map(section).collect()
}

/// Returns true if a line reports an error, and does not merely name a file such as `errors.js` or
/// count no errors.
fn is_error(line: &str) -> bool {
    let lower = line.to_lowercase();
    let words: Vec<_> =
        lower.split([' ', '\t', '[', ']', ',']).filter(|it| !it.is_empty()).collect();
    let is_sign = |at: usize| {
        let word = words[at].trim_end_matches([':', '!', '.']);
        let is_denied = words[..at].last().is_some_and(|it| ["0", "no", "without"].contains(it))
            || words.get(at + 1) == Some(&"0");
        let is_exception = words[at].ends_with("error:") || words[at].ends_with("exception:");
        !is_denied && (is_exception || ["error", "fatal", "fail", "failed"].contains(&word))
    };
    let phrases = [
        "not found",
        "no such file",
        "no module named",
        "undefined: ",
        "cannot find",
        "> could not ",
        "no version is set",
    ];
    let is_warning = words.iter().take(4).any(|word| word.starts_with("warn"));
    !is_warning && ((0..words.len()).any(is_sign) || phrases.iter().any(|it| lower.contains(it)))
}

#[cfg(test)]
mod tests {
    use super::*;

    const LOG: &str =
        "web build: dist/errors.js 2 kB\nweb build: Found 0 errors.\nweb build: Done\n";

    #[test]
    fn the_message_of_a_failure_is_found_after_a_build_log() {
        let traceback = "    step()\n".repeat(100);
        for failure in [
            format!("____ test_a ____\n{traceback}E   assert 1 == 2\n==== summary ===="),
            "FAIL: test_a (a.A)\n---\nAssertionError: 1 == 2".into(),
            "api test:   ● adds\napi test:\napi test:     Expected 1 == 2\napi test: PASS b.js"
                .into(),
            " FAIL  a.test.ts > adds\nAssertionError: 1 == 2".into(),
            "  1 failing\n\n  1) adds:\n     AssertionError: 1 == 2".into(),
            "not ok 1 - adds\n  ---\n  error: 1 == 2\nok 2 - other".into(),
            "(pass) other\nerror: 1 == 2\n(fail) adds".into(),
            "=== RUN   TestA\n    a_test.go:5: 1 == 2\n--- FAIL: TestA (0s)".into(),
            "---- adds stdout ----\npanicked at src/lib.rs:\n1 == 2".into(),
            "[ERROR] adds(ATest)  Time elapsed: 0 s  <<< FAILURE!\nexpected 1 == 2".into(),
            "ATest > adds() FAILED\n    expected 1 == 2".into(),
            "a.ts(1,2): error TS2367: 1 == 2".into(),
        ] {
            let found = failures(&format!("{LOG}{failure}")).join("\n");
            assert!(found.contains("1 == 2"), "{failure} gave {found}");
            assert!(!found.contains("web build") && !found.contains("other"), "{found}");
        }
    }

    #[test]
    fn the_cause_is_never_a_successful_step() {
        for (failure, expected) in [
            ("sh: 1: jest: not found\nmore", "sh: 1: jest: not found"),
            ("npm warn failed to tidy\nnpm error code E401\nmore", "npm error code E401"),
            ("__ ERROR collecting a.py __\nE   KeyError: 'A'\nmore", "KeyError: 'A'"),
            ("No version is set for command a\na 2.0", "No version is set for command a"),
            ("FAILURE: Build failed.\n\n> Could not get a\nBUILD FAILED", "> Could not get a"),
            ("it ended\n", "it ended"),
        ] {
            assert_eq!(cause(&format!("{LOG}{failure}")).unwrap(), expected);
        }
    }
}
