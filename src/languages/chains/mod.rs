//! This module reads a chain of commands, such as `ruff check && pytest && mypy`.
//!
//! A chain ends at its first failing step. If that failure is an old one, a new failure in a later step
//! would go unseen. `steps` lists the steps, and `split` makes a command for each linter of a chain.

pub mod split;
mod steps;

use self::steps::{Chain, Kind, Step};
use super::ci_checks;
use crate::domain::census::Census;

/// The test runners that print a summary for each package, and not one for each call.
const SUMMARIES_BY_PACKAGE: [&str; 2] = ["cargo test", "go test"];

/// Returns the names of the steps of `command` that its failing tests have kept from running. `census`
/// was counted from its output, and `read` returns the text of a file in the command's folder.
pub fn steps_after_tests(
    command: &str,
    census: &Census,
    read: &dyn Fn(&str) -> String,
) -> Vec<String> {
    let chain = Chain::of(command, read);
    let positions = |is_wanted: &dyn Fn(&Step) -> bool| -> Vec<usize> {
        let steps = chain.steps.iter().enumerate();
        steps
            .filter(|(_, step)| step.kind == Kind::Other && is_wanted(step))
            .map(|it| it.0)
            .collect()
    };
    let calls = positions(&|step| {
        let words = format!(" {} ", step.command.replace('/', " "));
        census.runners.iter().any(|runner| words.contains(&format!(" {runner} ")))
    });
    let is_by_package = census.runners.iter().any(|it| SUMMARIES_BY_PACKAGE.contains(&&**it));
    let finished = if is_by_package { census.runners.len() } else { census.suites as usize };
    // If no step names its runner, the tests are taken to be the earliest step that could be them.
    let tests = (calls.into_iter().take(finished.max(1)).next_back())
        .or_else(|| {
            positions(&|step| step.command.to_lowercase().contains("test")).first().copied()
        })
        .or_else(|| positions(&|_| true).first().copied());
    tests.into_iter().flat_map(|at| chain.skipped_after(at)).map(|step| step.name.clone()).collect()
}

/// Returns true if one failing tool of `command` may keep another from running.
pub fn may_skip_a_tool(command: &str, read: &dyn Fn(&str) -> String) -> bool {
    let chain = Chain::of(command, read);
    let mut steps = chain.steps.iter().enumerate();
    steps.any(|(at, step)| step.kind.can_find_faults() && chain.skipped_after(at).next().is_some())
}

/// Returns a chain of commands without its linters, formatters and type checkers, which would reject
/// code that was broken on purpose before any test could.
pub fn without_linters(command: &str) -> String {
    let parts: Vec<_> = command.split("&&").filter(|part| !is_linter(part)).collect();
    let is_plain_chain = !command.contains(['|', ';', '\n', '(', '`', '"', '\'']);
    if is_plain_chain && !parts.is_empty() {
        parts.join("&&").trim().into()
    } else {
        command.into()
    }
}

/// Returns true if one simple command may call a linter, a formatter or a type checker, through any
/// launcher. Leaving out such a command is harmless, so this is laxer than `ci_checks::calls_linter`.
fn is_linter(call: &str) -> bool {
    // The words after `cargo test` or `pytest` name tests.
    let words = call.split_whitespace().take_while(|word| !word.ends_with("test"));
    words.flat_map(|word| word.split(':')).take(4).any(ci_checks::is_linter)
}

#[cfg(test)]
mod tests {
    use super::*;

    pub(super) fn read(path: &str) -> String {
        let text = match path {
            "Makefile" => {
                "lint: types\n\tcd a && ruff && black\ntypes:\n\tmypy\nall:\n\t$(A)\n\
                check: style unit types\nstyle:\n\tflake8 $(SRC)\n\t$(RUFF)\nunit:\n\t$(PYTEST)\n\
                both: style types\nline:\n\truff && mypy $(SRC)\nrelease: style\n\tdeploy\n\
                docs:\n\tmkdocs build\n\taws s3 sync a b\ntwice: style\ntwice: release\n\
                fix:\nifdef FIX\n\truff --fix\nelse\n\truff\nendif\nsource: style\n\t. ./upload\n\
                either:\nifdef CI\n\tpytest -q\nelse\n\tpytest\nendif\nall2: unit types"
            }
            "package.json" => {
                r#"{"scripts": {"posttest": "xo", "test": "run-s unit 'e2e:*'", "pretest": "tsc",
                "unit": "jest", "e2e:a": "mocha a", "e2e:b": "mocha b", "all": "pnpm -r all && xo",
                "both": "eslint && tsc", "again": "npm run again && npm run again",
                "own": "xo && tsc $npm_package_name", "prelint": "xo", "lint": "npm run both"}}"#
            }
            "web/package.json" => {
                r#"{"scripts": {"all": "npm run pretty", "pretty": "eslint && tsc"}}"#
            }
            "lint.sh" => "#!/bin/sh\nset -e\n# Lint\n. ./env\nruff .\nmypy .",
            "loop.sh" => "for a in b; do\nruff\ndone",
            "ci.sh" => "set -e\nif [ -f a ]; then\npytest\nfi\nrm -r tmp\nmypy .",
            "guard.sh" => "set -e\nruff .\ngrep -q a b\ndeploy",
            "help.sh" => "set -e\ncat <<EOF\nruff --fix\nEOF\nruff .",
            "plain.sh" => "pytest\nstatus=$?\nfind . -delete\nexit $status",
            "either.sh" => "set -e\nif [ -n \"$CI\" ]; then\npytest -q\nelse\npytest\nfi\nmypy",
            "web/Makefile" => "include more.mk\nlint:\n\truff\n\tmypy",
            "manage.py" => "#!/usr/bin/env python\nimport os && import sys",
            "mvnw" => "#!/bin/sh\nset -e\nuname\nmvn",
            "every.sh" => "pytest || status=1\nmypy || status=1\nexit $status",
            _ => "",
        };
        text.into()
    }

    #[test]
    fn the_steps_after_the_tests_are_found() {
        // The runners are listed once for each summary that they printed.
        for (command, runners, expected) in [
            ("pytest", "pytest", ""),
            ("ruff check tests && pytest", "pytest", ""),
            ("command -v pytest && pytest && echo ok && rm -r tmp", "pytest", ""),
            ("python -c 'a && b' && pytest -k 'a; b'", "pytest", ""),
            ("cargo build && cargo test", "cargo test", ""),
            ("cargo test && cargo build", "cargo test", "cargo build"),
            ("python -m pytest && mypy && ruff", "pytest", "mypy,ruff"),
            ("pytest sync && mypy", "pytest", "mypy"),
            (".venv/bin/pytest a && .venv/bin/pytest b", "pytest", ".venv/bin/pytest b"),
            ("pytest a && pytest b", "pytest,pytest", ""),
            ("(cd a && pytest) && mypy", "pytest", "mypy"),
            ("set -e; pytest; mypy", "pytest", "mypy"),
            ("pytest || { echo no; exit 1; }; mypy", "pytest", "mypy"),
            ("rm -r test/tmp && eslint test && node test/all.js", "TAP", ""),
            ("xo && ava && tsd", "", "tsd"),
            ("npm test", "jest", "mocha a,mocha b,xo"),
            ("STRICT=1 npm test", "jest,mocha,mocha", "xo"),
            ("npm run unit -- a && npm run e2e:a", "jest", "npm run e2e:a"),
            ("npm run again", "jest", ""),
            ("make check", "pytest", "make types"),
            ("make style unit", "pytest", ""),
            ("make -j 2 all2", "pytest", "make types"),
            ("make -k all2", "pytest", ""),
            ("make either", "pytest", ""),
            ("sh either.sh", "pytest", "mypy"),
            ("test -d tests && $RUN", "pytest", ""),
            ("bash ci.sh", "pytest", "mypy ."),
            ("bash -o pipefail -c 'pytest && mypy'", "pytest", "mypy"),
            ("sh every.sh", "pytest", ""),
            ("sh plain.sh", "pytest", ""),
            ("bash -euo pipefail plain.sh", "pytest", "find . -delete"),
            ("./manage.py test", "unittest", ""),
            ("./mvnw test", "JUnit", ""),
        ] {
            let runners: Vec<_> = runners.split_terminator(',').map(String::from).collect();
            let suites = runners.len().try_into().unwrap();
            let census = Census { runners, suites, ..Census::default() };
            assert_eq!(steps_after_tests(command, &census, &read).join(","), expected, "{command}");
        }
    }

    #[test]
    fn only_a_chain_of_several_tools_may_skip_one() {
        for (command, expected) in [
            ("cd a && eslint && echo ok", false),
            ("sh loop.sh", false),
            ("sh every.sh", false),
            ("sh ci.sh", true),
            ("npm run both -- src", true),
            ("make check", true),
        ] {
            assert_eq!(may_skip_a_tool(command, &read), expected, "{command}");
        }
    }
}
