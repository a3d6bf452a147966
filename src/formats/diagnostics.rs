//! This module compares the output of a linter, a type checker or a formatter on two commits, to find
//! the problems that are new.
//!
//! Tools word their reports differently, so a problem is any line that names a place, a file or an
//! error. Numbers are ignored, because an old problem moves when lines are added above it.

use std::collections::HashMap;

use crate::domain::text::printable;

/// The starts of the lines, in lower case, that report a problem.
const PROBLEM_STARTS: [&str; 8] =
    ["error", "warning", "[warn]", "[error]", "would reformat", "diff in ", "× ", "! "];
/// The starts of the lines, in lower case, that only count the problems or report progress.
const SUMMARY_STARTS: &str = "found |✖|checking |checked |compiling |finished |download|error: could not \
    compile|error: aborting|warning: build failed|warning: `|[warn] code style|your code has been|make:|make[";

/// Returns the lines of `now` that report a problem which `before` lacks. `renames` holds the old
/// and the new path of each renamed file.
pub fn new_problems(now: &str, before: &str, renames: &[(String, String)]) -> Vec<String> {
    let before = renames.iter().fold(printable(before), |text, (old, new)| text.replace(old, new));
    let now = printable(now);
    // A tool that fails with no problem in a known form may have crashed, so every line counts.
    let has_problems = [&now, &before].iter().all(|text| text.lines().any(is_problem));
    let is_compared = |line: &&str| is_problem(line) || !has_problems && !is_summary(line);
    let mut known = HashMap::<_, i64>::new();
    for line in before.lines().filter(is_compared) {
        *known.entry(without_numbers(line)).or_default() += 1;
    }
    let is_new = |line: &&str| {
        let left = known.entry(without_numbers(line)).or_default();
        *left -= 1;
        *left < 0
    };
    now.lines().filter(is_compared).filter(is_new).map(|line| line.trim().into()).collect()
}

fn is_problem(line: &str) -> bool {
    let line = line.trim().to_lowercase();
    let first = line.trim_start_matches("--> ").split(' ').next().unwrap_or_default();
    let is_place =
        first.split([':', '(']).skip(1).any(|it| it.starts_with(|c: char| c.is_ascii_digit()));
    let has_extension = first
        .rsplit_once('.')
        .is_some_and(|(_, it)| !it.is_empty() && it.chars().all(char::is_alphabetic));
    let is_file = has_extension && first == line;
    let code = first.trim_start_matches(char::is_alphabetic);
    let is_rule = code.len() < first.len() && code.len() > 2 && code.parse::<u32>().is_ok();
    let has_start = PROBLEM_STARTS.iter().any(|start| line.starts_with(start));
    !is_summary(&line) && (is_place || is_file || is_rule || has_start)
}

fn is_summary(line: &str) -> bool {
    let line = line.trim().to_lowercase();
    // This also matches a numbered line of quoted source code.
    let is_count = line.split(' ').next().is_some_and(|word| word.parse::<u32>().is_ok());
    line.is_empty() || is_count || SUMMARY_STARTS.split('|').any(|start| line.starts_with(start))
}

/// Returns a line's words, without the numbers that stand alone. A code such as `E501` stays.
fn without_numbers(line: &str) -> String {
    let words = line.split(|c: char| !c.is_alphanumeric() && c != '_');
    let words = words.filter(|word| word.starts_with(|c: char| !c.is_ascii_digit()));
    words.collect::<Vec<_>>().join(" ")
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn only_a_problem_that_the_base_lacks_is_new() {
        let mypy =
            "a.py:3: error: Bad type  [misc]\nFound 1 error in 1 file (checked 2 source files)";
        let eslint =
            "/w/a.js\n  1:7  error  'x' is unused  no-unused-vars\n\n✖ 1 problem (1 error)";
        let ruff =
            "F401 [*] `os` is unused\n --> a.py:1:8\n  |\n1 | import os\n2 | a.b\nFound 1 error.";
        let cases: [(_, _, &[&str]); _] = [
            (
                mypy,
                "a.py:9: error: Bad type  [misc]\nFound 1 error in 1 file (checked 3 source files)",
                &[],
            ),
            (mypy, "moved.py:3: error: Bad type  [misc]", &["moved.py:3: error: Bad type  [misc]"]),
            (
                mypy,
                "a.py:3: error: Bad type  [misc]\na.py:7: error: Bad type  [misc]",
                &["a.py:7: error: Bad type  [misc]"],
            ),
            (mypy, "a.py:3: error: Other  [misc]", &["a.py:3: error: Other  [misc]"]),
            (mypy, "Traceback (most recent call last)", &["Traceback (most recent call last)"]),
            ("old.py:1: error: Bad", "new.py:1: error: Bad", &[]),
            (eslint, "/w/a.js\n  10:7  error  'x' is unused  no-unused-vars", &[]),
            (
                eslint,
                "/w/a.js\n  1:7  error  'y' is unused  no-unused-vars",
                &["1:7  error  'y' is unused  no-unused-vars"],
            ),
            (ruff, "F401 [*] `os` is unused\n --> a.py:2:8\n  |\n2 | import os\n3 | c.d", &[]),
            (ruff, "F401 [*] `re` is unused\n --> a.py:1:8", &["F401 [*] `re` is unused"]),
            ("a.ts(1,2): error TS2304: No x", "a.ts(4,2): error TS2304: No x", &[]),
            (
                "[warn] a.js\n[warn] Code style issues found in the above file",
                "[warn] a.js\n[warn] b.js\n[warn] Code style issues found in 2 files",
                &["[warn] b.js"],
            ),
            ("a.go", "a.go\nb.go", &["b.go"]),
            ("TODO in the parser", "TODO in the parser\nTODO in the lexer", &["TODO in the lexer"]),
        ];
        for (before, now, expected) in cases {
            let renames = [("old.py".into(), "new.py".into())];
            assert_eq!(new_problems(now, before, &renames), expected, "{now}");
        }
    }
}
