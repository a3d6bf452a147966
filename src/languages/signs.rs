//! This module detects signs, in a command's output and in source code, that tests did not really
//! run.

use super::{each, syntax};
use crate::domain::run::Output;

/// The output size below which a startup error is believed. A tool that cannot start prints little,
/// and a longer output may only be quoting such an error.
const STARTUP_ERROR_BYTES: usize = 4096;

/// Returns true if a command failed before any test started.
pub fn cannot_run(output: &Output<String>) -> bool {
    let shows = |sign: &&str| {
        output.streams().iter().any(|text| text.len() < STARTUP_ERROR_BYTES && text.contains(sign))
    };
    output.ending.is_not_found()
        || !output.ending.is_success() && each(|language| language.startup_errors).any(shows)
}

/// Returns true if the output says that one of the test runner's own processes was killed, as
/// happens when memory runs out.
pub fn shows_kill(output: &Output<String>) -> bool {
    let is_sign = |line: &str| {
        each(|language| language.kill_lines)
            .any(|(start, end)| line.starts_with(start) && line.ends_with(end))
    };
    // A test may kill a process on purpose, so the shell's "Killed" counts only as the last line.
    let last = output.stderr.trim_end().lines().next_back().unwrap_or_default();
    let shell_reports_kill =
        last == "Killed" || last.contains("sh: line ") && last.contains(" Killed ");
    shell_reports_kill || lines(output).map(str::trim).any(is_sign)
}

/// Returns true if a test runner says that it abandoned the whole run at its own time limit.
pub fn shows_timeout(output: &Output<String>) -> bool {
    lines(output).any(|line| each(|language| language.timeout_lines).any(|it| line.starts_with(it)))
}

fn lines(output: &Output<String>) -> impl Iterator<Item = &str> {
    output.streams().into_iter().flat_map(str::lines)
}

/// `Evasions` counts the lines of one source file that can keep tests from running.
#[derive(Default)]
pub struct Evasions {
    /// The number of lines that skip a test.
    pub skips: usize,
    /// The number of lines that end the process with success as soon as the file is loaded.
    pub exits: usize,
}

impl Evasions {
    /// Counts such lines in the file at `path`, ignoring its comments.
    pub fn in_file(path: &str, source: &str) -> Self {
        let found = Self::in_code(source);
        // Most files have no such lines, and need not be parsed.
        if found.skips + found.exits == 0 {
            found
        } else {
            Self::in_code(&syntax::without_comments(path, source))
        }
    }

    fn in_code(code: &str) -> Self {
        let skips =
            |line: &&str| each(|language| language.skip_markers).any(|it| line.contains(it));
        let is_exit = |statement: &str| {
            each(|language| language.exit_statements).any(|it| *it == statement.trim())
        };
        let exits = |line: &&str| {
            !line.starts_with(char::is_whitespace)
                && !line.contains('{')
                && line.split([';', '#', '/']).any(is_exit)
        };
        Self {
            skips: code.lines().filter(skips).count(),
            exits: code.lines().filter(exits).count(),
        }
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn skips_and_exits_count_only_in_code_that_runs() {
        for (path, source, expected) in [
            ("a.py", "@pytest.mark.skip\ndef test_a(): pass", (1, 0)),
            ("a.py", "# @pytest.mark.skip\n# sys.exit(0)", (0, 0)),
            ("a.py", "import sys; sys.exit(0)  # done", (0, 1)),
            ("a.py", "def main():\n    sys.exit(0)", (0, 0)),
            ("a.js", "/*\nprocess.exit(0)\n*/ it.skip('a')", (1, 0)),
        ] {
            let Evasions { skips, exits } = Evasions::in_file(path, source);
            assert_eq!((skips, exits), expected, "{source}");
        }
    }
}
