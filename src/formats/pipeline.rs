//! This module rewrites a shell command so that a pipe cannot hide a failure, as it does in
//! `pytest | tail`.
//!
//! `set -o pipefail` would break pipelines whose last command is the check. In
//! `app --bad | grep -q usage`, the first command is meant to fail. The rewrite therefore applies
//! only to a pipeline that ends in filters, which reformat output and check nothing. Such a
//! pipeline gets the exit status of the command before those filters.

use std::ops::Range;

/// The programs that only reformat or pass on their input.
const FILTERS: [&str; 24] = [
    "tail", "head", "tee", "cat", "less", "more", "sed", "sort", "uniq", "cut", "tr", "nl", "ts",
    "tac", "fold", "fmt", "column", "expand", "wc", "sponge", "strings", "pv", "ansi2txt", "col",
];
const GREPS: [&str; 4] = ["grep", "egrep", "fgrep", "rg"];
/// The words that show that a command runs tests.
const TEST_WORDS: [&str; 13] = [
    "test", "tests", "--test", "pytest", "unittest", "tox", "jest", "vitest", "mocha", "nextest",
    "ctest", "rspec", "phpunit",
];
/// The programs that only run the command in their arguments.
const WRAPPERS: [&str; 4] = ["stdbuf", "unbuffer", "env", "command"];
/// Shell code that defines `stage_status N`, which returns the exit status of the Nth command from
/// the end of the last pipeline. Only bash records those statuses, so any other shell falls back on
/// `pipefail`.
const PRELUDE: &str = r#"if [ -n "$BASH_VERSION" ]; then eval 'stage_status() { return ${PIPESTATUS[@]: -$1:1}; }'; else set -o pipefail; stage_status() { :; }; fi; "#;

/// Rewrites `command` so that no trailing filter hides a failure. Most commands are returned
/// unchanged.
pub fn with_failures_shown(command: &str) -> String {
    // A command that reads `PIPESTATUS` already handles the statuses of its stages.
    if command.contains("PIPESTATUS") {
        return command.into();
    }
    let (mut edits, insert) = (Vec::new(), |at: usize, text: &str| (at..at, text.to_owned()));
    for stages in pipelines(command) {
        edits.extend(stages.last().and_then(|stage| rewrite_capture(command, stage.clone())));
        let texts: Vec<_> = stages.iter().map(|stage| &command[stage.clone()]).collect();
        edits.extend(stages.iter().filter_map(|stage| {
            Some((stage.clone(), rewrite_inner_shell(&command[stage.clone()])?))
        }));
        let end = stages.last().map_or(0, |stage| stage.end);
        let is_followed = !command[end..].trim().is_empty();
        let Some(deciding) = deciding_stage(&texts, is_followed) else { continue };
        for (stage, text) in stages.iter().zip(&texts).skip(deciding + 1) {
            // `head` exits early, which would kill the tests with a broken pipe, so `cat` drains
            // the rest.
            if program(&words(text)) == "head" {
                edits
                    .extend([insert(stage.start, " {"), insert(stage.end, "; cat >/dev/null; } ")]);
            }
        }
        edits.push(insert(end, &format!(" && stage_status {} ", stages.len() - deciding)));
    }
    if edits.is_empty() {
        return command.into();
    }
    edits.sort_by_key(|(range, _)| range.start);
    let (mut rewritten, mut copied) = (PRELUDE.to_owned(), 0);
    for (range, text) in edits {
        rewritten.extend([&command[copied..range.start], &text]);
        copied = range.end;
    }
    rewritten + &command[copied..]
}

/// Rewrites the script in a stage such as `sh -c 'pytest | tail'`. Returns `None` if the script
/// needs no change, or if the outer shell would expand something in it.
fn rewrite_inner_shell(stage: &str) -> Option<String> {
    let [shell, flags, script] = &words(stage)[..] else { return None };
    let is_literal = stage.trim_end().ends_with('\'') || !script.contains(['$', '`']);
    let runs_script = flags.starts_with('-') && flags.ends_with('c');
    if !["sh", "bash"].contains(&&**shell) || !runs_script || !is_literal {
        return None;
    }
    let rewritten = Some(with_failures_shown(script)).filter(|rewritten| rewritten != script)?;
    Some(format!(" ${{BASH:-{shell}}} {flags} {} ", shlex::try_quote(&rewritten).ok()?))
}

/// Rewrites the substitution in a stage such as `out=$(pytest | tail)`, if the rest of the command
/// only prints the variable. Returns the range of the substitution's text, and its replacement.
fn rewrite_capture(command: &str, stage: Range<usize>) -> Option<(Range<usize>, String)> {
    let (name, value) = command[stage.clone()].split_once('=')?;
    let start = stage.start + name.len() + 1 + value.find("$(").filter(|at| *at <= 1)? + 2;
    let script = start..end_of_group(command.as_bytes(), start - 1) - 1;
    let rest = &command[stage.end..];
    let only_prints = |stages: &Vec<Range<usize>>| match &stages[..] {
        [only] => ["echo", "printf", ""].contains(&program(&words(&rest[only.clone()]))),
        _ => false,
    };
    let is_capture = !name.trim().contains(char::is_whitespace) && script.end < stage.end;
    let text = command.get(script.clone()).filter(|_| is_capture)?;
    let rewritten = pipelines(rest).iter().all(only_prints).then(|| with_failures_shown(text))?;
    (rewritten != text).then_some((script, rewritten))
}

/// Returns the index of the stage whose exit status the trailing filters hide, or `None` if the
/// last stage's status is the right one. `is_followed` is true if more commands follow the
/// pipeline.
fn deciding_stage(stages: &[&str], is_followed: bool) -> Option<usize> {
    let (last, earlier) = stages.split_last()?;
    // A pipeline such as `generate | head -3 > out && diff out expected` is left alone, because its
    // producer may never end.
    let takes_sample = program(&words(last)) == "head" && is_followed && writes_file(last);
    // A final `grep` is a check, unless it only drops lines or picks some from a test run's output.
    let selects_lines = is_printing_grep(last)
        && (has_flag(&words(last), 'v', "--invert-match")
            || earlier.first().is_some_and(|first| runs_tests(first)));
    if takes_sample || !(is_filter(last) || selects_lines) {
        return None;
    }
    // The shell ignores the status of a `grep` in the middle, so such a `grep` acts as a filter.
    let selects = |at: usize| is_filter(earlier[at]) || at > 0 && is_printing_grep(earlier[at]);
    (0..earlier.len()).rfind(|at| !selects(*at)).filter(|at| program(&words(earlier[*at])) != "yes")
}

fn is_filter(stage: &str) -> bool {
    if stage.trim_start().starts_with(['(', '{']) || stage.trim_start().starts_with("while ") {
        let is_keyword = |word: &&str| ["while", "do", "done"].contains(word) || word.contains('=');
        let commands = stage.trim().trim_matches(['(', ')', '{', '}']).split([';', '\n']);
        let mut programs =
            commands.filter_map(|it| it.split_whitespace().find(|it| !is_keyword(it)));
        return !stage.contains(['&', '|'])
            && programs
                .all(|it| FILTERS.contains(&it) || ["read", "echo", "printf"].contains(&it));
    }
    let words = words(stage);
    let may_fail = || words.iter().any(|word| word.contains("exit") || word.contains("die"));
    match program(&words) {
        "awk" => !may_fail(),
        "perl" => words.iter().any(|word| word.starts_with("-p") || word == "-ne") && !may_fail(),
        "sort" => !has_flag(&words, 'c', "--check"),
        name => FILTERS.contains(&name),
    }
}

/// Returns true if `stage` names a test runner, or a script or a subcommand for running tests.
fn runs_tests(stage: &str) -> bool {
    let words = words(stage);
    let is_runner = |name: &str| TEST_WORDS.contains(&name);
    program(&words).split(['.', '_', '-']).any(is_runner)
        || words.iter().any(|word| word.split(':').next().is_some_and(is_runner))
}

/// Returns true if `stage` is a `grep` that prints its matches.
fn is_printing_grep(stage: &str) -> bool {
    let words = words(stage);
    GREPS.contains(&program(&words)) && !has_flag(&words, 'q', "--quiet")
}

fn writes_file(stage: &str) -> bool {
    stage.split('>').skip(1).any(|target| !target.starts_with('&') && !target.contains("/dev/"))
}

fn has_flag(words: &[String], short: char, long: &str) -> bool {
    let is_short = |word: &str| word.starts_with('-') && !word.starts_with("--");
    words.iter().any(|word| word == long || is_short(word) && word.contains(short))
}

fn words(stage: &str) -> Vec<String> {
    shlex::split(stage).unwrap_or_default()
}

/// Returns the name of the program that a stage runs, without its folder and without any wrapper or
/// variable assignment before it.
fn program(words: &[String]) -> &str {
    let names = words.iter().filter(|word| !word.contains('=') && !word.starts_with('-'));
    let mut names = names.filter_map(|word| word.rsplit('/').next());
    names.find(|name| !WRAPPERS.contains(name)).unwrap_or_default()
}

/// Returns the byte ranges of the stages of each pipeline in `command`. Quotes and substitutions
/// are skipped, and scanning stops at the body of a here-document.
fn pipelines(command: &str) -> Vec<Vec<Range<usize>>> {
    let bytes = command.as_bytes();
    let (mut found, mut stages) = (Vec::new(), Vec::new());
    let (mut start, mut at, mut subshells, mut has_here_document) = (0, 0, 0_u32, false);
    while let Some(&byte) = bytes.get(at) {
        let (before, after) = (at.checked_sub(1).map(|at| bytes[at]), bytes.get(at + 1).copied());
        let mut next = at + 1;
        let starts_later_stage = || !stages.is_empty() && command[start..at].trim().is_empty();
        match byte {
            b'\\' => next += 1,
            b'(' | b'{' if starts_later_stage() => next = end_of_group(bytes, at),
            b'w' if starts_later_stage() && command[at..].starts_with("while ") => {
                let ends =
                    ["; done", "\ndone"].map(|end| Some(command[at..].find(end)? + end.len()));
                next = at + ends.into_iter().flatten().min().unwrap_or(1);
            }
            b'\'' | b'"' | b'`' => next = end_of_group(bytes, at),
            b'(' | b'{' if matches!(before, Some(b'$' | b'<' | b'>' | b'=')) => {
                next = end_of_group(bytes, at);
            }
            b'<' if after == Some(b'<') => {
                has_here_document |= bytes.get(at + 2) != Some(&b'<');
                next += 2;
            }
            b'&' | b'|' if matches!(before, Some(b'>' | b'<')) => {}
            b'&' if after == Some(b'>') => {}
            b'|' if after != Some(b'|') => {
                stages.push(start..at);
                next += usize::from(after == Some(b'&'));
                start = next;
            }
            // A pipeline continues after a line that ends in `|`.
            b'\n' if starts_later_stage() => {}
            b'#' if !before.is_none_or(|it| it.is_ascii_whitespace() || it == b';') => {}
            b'|' | b'&' | b';' | b'\n' | b'(' | b')' | b'#' => {
                stages.push(start..at);
                // Outside a subshell, `)` ends the patterns of a `case`, in which `|` is not a
                // pipe.
                let is_pattern = byte == b')' && subshells == 0;
                found.extend(Some(std::mem::take(&mut stages)).filter(|_| !is_pattern));
                match byte {
                    b'|' => next += 1,
                    b'(' => subshells += 1,
                    b')' => subshells = subshells.saturating_sub(1),
                    b'#' => next = command[at..].find('\n').map_or(bytes.len(), |end| at + end),
                    b'\n' if has_here_document => return found,
                    _ => {}
                }
                start = next;
            }
            _ => {}
        }
        at = next;
    }
    stages.push(start..bytes.len());
    found.push(stages);
    found
}

/// Returns the offset after the quote or bracket that closes the one at `open`.
fn end_of_group(bytes: &[u8], open: usize) -> usize {
    let closer = |opener| match opener {
        b'(' => b')',
        b'{' => b'}',
        quote => quote,
    };
    let (mut closers, mut at) = (vec![closer(bytes[open])], open + 1);
    while let Some((&byte, &innermost)) = bytes.get(at).zip(closers.last()) {
        match byte {
            _ if byte == innermost => _ = closers.pop(),
            _ if innermost == b'\'' => {}
            b'\\' => at += 1,
            b'(' | b'{' if bytes[at - 1] == b'$' => closers.push(closer(byte)),
            b'(' | b'\'' | b'"' if innermost != b'"' => closers.push(closer(byte)),
            _ => {}
        }
        at += 1;
    }
    at.min(bytes.len())
}

#[cfg(test)]
mod tests {
    use std::process::Command;

    use proptest::prelude::*;

    use super::*;

    #[test]
    fn a_pipeline_exits_as_its_last_stage_that_is_not_a_filter() {
        let functions = "red() { seq 99999; return 3; }; green() { seq 99999; }\n";
        for (command, code) in [
            ("red | tail -20", 3),
            ("red 2>&1 | tee /dev/null | /usr/bin/tail -n 1 # the end", 3),
            ("red |& LC_ALL=C sort | uniq", 3),
            ("red |\n  cat\n", 3),
            ("red | head -1", 3),
            ("red | grep -v noise", 3),
            ("red | grep 7 | awk '{ print $1 }'", 3),
            ("(true && red) | tail", 3),
            ("{ true; red; } | tail", 3),
            ("(cd / && red | tail)", 3),
            ("for it in a; do red | tail; done", 3),
            ("true && red | tail && echo \"a | $(echo ')')\"", 3),
            ("red | grep -q 7 && red | tail", 3),
            ("red | perl -pe 's/1/2/' | stdbuf -oL tail -1", 3),
            ("red | while read line; do echo \"> $line\"; done", 3),
            ("red | (head -1; tail -1)", 3),
            ("red test | grep -E '7|8'", 3),
            ("red -m pytest 2>&1 | tail -1 | grep 99999", 3),
            ("green test | grep absent", 1),
            ("red test | grep -q 7", 0),
            ("out=$(red | tail -5) && echo \"$out\"", 3),
            ("red | tail; exit ${PIPESTATUS[0]}", 3),
            ("sh -c '(exit 3) | tail' 2>&1 | cat; sh -c '(exit 4) | tail'", 4),
            ("red | while read line; do test $line -gt 0 || exit 1; done", 0),
            ("f=$(mktemp) && while echo 1; do :; done | head -1 > $f && rm $f", 0),
            ("green | diff - /dev/null | head -3", 1),
            ("green | head -1 >/dev/null", 0),
            ("green | grep absent | tail", 0),
            ("red | tail || true", 0),
            ("red | grep -q 7", 0),
            ("red | tail -1 | grep 99999", 0),
            ("red | diff - <(green | cat)", 0),
            ("red | awk '/7/ { found = 1 } END { exit !found }'", 0),
            ("test \"$(red | tail -1)\" = 99999", 0),
            ("count=$(grep absent /dev/null | wc -l) && test $count = 0", 0),
            ("yes | head -1", 0),
            ("case tail in head|tail) true;; esac", 0),
            ("grep -qx 'red | tail' <<E\nred | tail\nE", 0),
        ] {
            let script = functions.to_owned() + &with_failures_shown(command);
            let ran = Command::new("bash").args(["-c", &script]).output().unwrap();
            assert_eq!(ran.status.code(), Some(code), "{script}");
        }
    }

    #[test]
    fn a_command_without_a_trailing_filter_is_run_as_written() {
        for command in ["cargo test", "a | grep -q b", "echo 'a | tail'", "a || tail x"] {
            assert_eq!(with_failures_shown(command), command);
        }
    }

    proptest! {
        #[test]
        fn no_command_panics(command in "([|&;()<>{}$#'\"`\\\\\n é]|head|tail|a=\\$\\(|while |; done|sh -c ){0,24}") {
            with_failures_shown(&command);
        }
    }
}
