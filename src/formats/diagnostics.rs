//! This module compares the output of a linter, a type checker or a formatter on two commits, to find
//! the problems that are new.
//!
//! Tools word their reports differently, so a problem is any line that names a place, a file or an
//! error. Numbers are ignored, because an old problem moves when lines are added above it.

use std::collections::HashMap;

use crate::domain::text::printable;
use crate::languages::javascript::workspaces;

/// The words, in lower case, that are near the start of a line which reports a problem.
const PROBLEM_WORDS: [&str; 7] = ["error", "warning", "warn", "reformat", "×", "✘", "!"];
/// The starts of the lines, in lower case, that only count the problems or report progress.
const SUMMARY_STARTS: &str = "found |✖|checking |checked |compiling |finished |downloading |downloaded |make:|make[|\
    error: could not compile|error: aborting|warning: build failed|warning: `|[warn] code style|\
    your code has been|error  run failed|error command failed";

/// Returns the lines of `now` that report a problem which `before` lacks. `renames` holds the old
/// and the new path of each renamed file.
pub fn new_problems(now: &str, before: &str, renames: &[(String, String)]) -> Vec<String> {
    let before = renames.iter().fold(printable(before), |text, (old, new)| text.replace(old, new));
    let now = printable(now);
    let (now, before) = (without_mere_warnings(&now), before.lines().collect::<Vec<_>>());
    // A tool that names no place has crashed or has a form of its own, so every line counts.
    let has_places = [&now, &before].iter().all(|lines| lines.iter().any(|it| names_place(it)));
    let is_compared = |line: &&str| !is_summary(line) && (!has_places || is_problem(line));
    let mut known = HashMap::<_, i64>::new();
    for line in before.into_iter().filter(is_compared) {
        *known.entry(without_numbers(line)).or_default() += 1;
    }
    let is_new = |line: &&str| {
        let left = known.entry(without_numbers(line)).or_default();
        *left -= 1;
        *left < 0
    };
    now.into_iter().filter(is_compared).filter(is_new).map(|line| line.trim().into()).collect()
}

/// Returns true if the output of a failing tool lists its problems. If the tool printed nothing or
/// gave up early, a new problem would not show.
pub fn lists_problems(output: &str) -> bool {
    printable(output).lines().any(|line| !is_summary(line) && !line.starts_with("> "))
        && !output.contains("errors prevented further checking")
}

/// Returns the lines of `output`, without the warnings if it is errors that make the tool fail.
fn without_mere_warnings(output: &str) -> Vec<&str> {
    let lines: Vec<_> = output.lines().collect();
    let has_errors = lines.iter().any(|line| !is_summary(line) && has_word(line, &["error"]));
    if !has_errors || output.contains("too many warnings") || output.contains("max-warnings") {
        return lines;
    }
    let is_warning = |line: &&str| has_word(line, &["warning"]) && !has_word(line, &["error"]);
    let is_part_of_warning = |at: usize| {
        // ESLint names the file above its problems, and rustc names the place below a problem.
        let mut below = lines[at + 1..].iter().take_while(|line| line.starts_with(' ')).peekable();
        let heads_warnings =
            !lines[at].contains(' ') && below.peek().is_some() && below.all(is_warning);
        let is_place = lines[at].trim_start().starts_with("-->");
        is_warning(&lines[at])
            || heads_warnings
            || is_place && lines[..at].last().is_some_and(is_warning)
    };
    (0..lines.len()).filter(|at| !is_part_of_warning(*at)).map(|at| lines[at]).collect()
}

/// Returns true if a line names a place, a rule such as `F401` or an error, or is a line that a
/// formatter's diff would replace.
fn is_problem(line: &str) -> bool {
    let first = line.split_whitespace().next().unwrap_or_default();
    let number = first.trim_start_matches(char::is_alphabetic);
    let is_rule = number.len() < first.len() && number.len() > 2 && is_number(number);
    is_rule || line.starts_with('-') || names_place(line) || has_word(line, &PROBLEM_WORDS)
}

/// Returns true if a line is a file's name, or has a place such as `a.py:3`, `a.ts(3,1)` or `3:1`.
fn names_place(line: &str) -> bool {
    let is_file = |word: &str| {
        let extension = word.rsplit_once('.').unwrap_or_default().1;
        extension.starts_with(char::is_alphabetic) && extension.chars().all(char::is_alphanumeric)
    };
    let is_place = |(at, word): (usize, &&str)| {
        let (start, rest) = word.split_once([':', '(']).unwrap_or_default();
        at == 0 && is_number(start) && is_number(rest)
            || is_file(start) && rest.starts_with(|c: char| c.is_ascii_digit())
    };
    let words: Vec<_> = line.split_whitespace().collect();
    words.iter().enumerate().any(is_place)
        || words.len() <= 3 && words.last().is_some_and(|it| is_file(it))
}

/// Returns true if one of `wanted` is among the first few words of a line.
fn has_word(line: &str, wanted: &[&str]) -> bool {
    let words =
        line.split([' ', ':', '[', ']']).filter(|word| !word.is_empty() && !is_number(word));
    words.take(4).any(|word| wanted.contains(&&*word.to_lowercase()))
}

/// Returns true if a line is empty, counts problems, reports progress or quotes numbered source code.
/// A monorepo's tool may have put a label such as `web:lint:` before it.
fn is_summary(line: &str) -> bool {
    let labelled = workspaces::split(line)
        .filter(|(label, _)| label.contains([':', ' ']) && !names_place(label));
    [Some(line), labelled.map(|(_, rest)| rest)].into_iter().flatten().any(|text| {
        let text = text.trim().to_lowercase();
        text.split(' ').next().is_some_and(|first| first.is_empty() || is_number(first))
            || SUMMARY_STARTS.split('|').any(|start| text.starts_with(start))
    })
}

fn is_number(word: &str) -> bool {
    word.parse::<u32>().is_ok()
}

/// Returns a line's words, without hashes and the numbers that stand alone. A code such as `E501` stays.
fn without_numbers(line: &str) -> String {
    let is_hash = |word: &str| word.len() >= 12 && word.bytes().all(|it| it.is_ascii_hexdigit());
    let is_kept = |word: &&str| word.starts_with(|c: char| !c.is_ascii_digit()) && !is_hash(word);
    let words = line.split(|c: char| !c.is_alphanumeric() && c != '_');
    words.filter(is_kept).collect::<Vec<_>>().join(" ")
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
        let cases: [(_, &str, &[&str]); _] = [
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
            (
                "web:types: a.ts(1,2): error TS1: A\nweb:types: Found 1 error.\n ERROR  run failed",
                "web:types: a.ts(3,2): error TS1: A\nweb:types: b.ts(9,2): error TS2: B\nweb:types: Found 2 errors.",
                &["web:types: b.ts(9,2): error TS2: B"],
            ),
            (
                "Rule one is broken\nerror: it failed",
                "Rule one is broken\nRule two is broken\nerror: it failed",
                &["Rule two is broken"],
            ),
            (eslint, &format!("{eslint}\n\n/w/b.js\n  2:1  warning  No console  no-console"), &[]),
            (
                "Diff in a.rs:1:\n-fn  a()\n+fn a()",
                "Diff in a.rs:1:\n-fn  a()\n-fn  b()\n+fn a()",
                &["-fn  b()"],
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
