//! This module reads a chain of commands, such as `ruff check && pytest && mypy`.
//!
//! A chain ends at its first failing step. If that failure is an old one, a new failure in a later step
//! would go unseen. The functions here find such steps, and `split` makes a command for each.

pub mod split;

use std::collections::HashSet;

use super::{ci_checks, javascript, shell};

/// The words that show that a command prepares for the later ones.
const PREPARING_WORDS: &str = "cd export source eval echo generate codegen build install sync";
/// The programs and shell keywords that check nothing about the code.
const HOUSEKEEPING: &str = "cd pushd popd export unset source . eval echo printf cat true exit trap \
    rm rimraf mkdir cp mv touch sleep kill [ [[ for fi done esac }";

/// Returns the first step of `command` that failing tests keep from running. `runners` names the test
/// runners that were seen in its output, and `read` returns the text of a file in the command's folder.
pub fn step_after_tests(
    command: &str,
    runners: &[String],
    read: &dyn Fn(&str) -> String,
) -> Option<String> {
    let steps = steps(command, read);
    let first = |is_wanted: &dyn Fn(&str) -> bool| {
        steps.iter().position(|step| !is_linter(step) && !is_preparation(step) && is_wanted(step))
    };
    let calls = |step: &str, runner: &str| {
        format!(" {} ", step.replace('/', " ")).contains(&format!(" {runner} "))
    };
    let tests = (runners.iter().filter_map(|runner| first(&|step| calls(step, runner))).max())
        .or_else(|| first(&|step| step.to_lowercase().contains("test")))
        .or_else(|| first(&|_| true))?;
    steps.get(tests + 1).filter(|_| ends_chain(&steps[tests])).cloned()
}

/// Returns true if one failing tool of `command` may keep another from running.
pub fn may_skip_a_tool(command: &str, read: &dyn Fn(&str) -> String) -> bool {
    let steps = steps(command, read);
    steps.iter().filter(|step| !is_preparation(step)).rev().skip(1).any(|step| ends_chain(step))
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

/// Returns true if one simple command calls a linter, a formatter or a type checker.
fn is_linter(call: &str) -> bool {
    // The words after `cargo test` or `pytest` name tests.
    let words = call.split_whitespace().take_while(|word| !word.ends_with("test"));
    words.flat_map(|word| word.split(':')).take(4).any(ci_checks::is_linter)
}

/// Returns true if one simple command prepares for the later ones.
fn is_preparation(call: &str) -> bool {
    let all = shell::split(call);
    let mut words = all.iter().take_while(|word| !word.ends_with("test")).take(3);
    shell::words(call).first().is_none_or(|program| program == ".")
        || words.any(|word| PREPARING_WORDS.split(' ').any(|it| it == word))
}

/// Returns false if `step` handles its own failure, as `mypy || status=1` does.
fn ends_chain(step: &str) -> bool {
    step.split_once("||").is_none_or(|(_, otherwise)| otherwise.contains("exit"))
}

/// Returns the simple commands that `command` runs, in order and without housekeeping. It follows
/// package scripts, make targets and shell scripts, and takes every condition as met, so the steps are
/// only to be read and never to be run.
fn steps(command: &str, read: &dyn Fn(&str) -> String) -> Vec<String> {
    let mut steps = Vec::new();
    add_steps(command, "", read, &mut HashSet::new(), &mut steps);
    steps
}

/// Adds the `steps` of a script that runs in `dir`, unless it has been `seen`.
fn add_steps(
    script: &str,
    dir: &str,
    read: &dyn Fn(&str) -> String,
    seen: &mut HashSet<(String, String)>,
    steps: &mut Vec<String>,
) {
    if seen.len() >= shell::MAX_SCRIPTS || !seen.insert((script.into(), dir.into())) {
        return;
    }
    let mut dir = dir.to_owned();
    for command in commands_of(&script.replace("$(MAKE)", "make")) {
        let words = shell::words(&command);
        let folder = shell::named_folder(&command).map(|inner| shell::join_path(&dir, &inner));
        let folder = folder.unwrap_or_else(|| dir.clone());
        let called = called_scripts(&words, &folder, read);
        match (subshell(&command), &words[..]) {
            (Some(inner), _) => add_steps(inner, &dir, read, seen, steps),
            (None, [cd, ..]) if cd == "cd" => dir = folder,
            // A target without prerequisites gives a call of `make` with no target.
            (None, [make]) if make == "make" => {}
            (None, [program, ..]) if !HOUSEKEEPING.split(' ').any(|it| it == program) => {
                for text in &called {
                    add_steps(text, &folder, read, seen, steps);
                }
                steps.extend(called.is_empty().then_some(command));
            }
            _ => {}
        }
    }
}

/// Returns the shell texts that one simple command runs in `dir`.
fn called_scripts(words: &[String], dir: &str, read: &dyn Fn(&str) -> String) -> Vec<String> {
    let mut texts = shell::called(words, dir, read);
    if javascript::workspaces::runs_other_packages(words) {
        texts.clear();
    } else if words.first().is_some_and(|program| program == "sh" || program == "bash") {
        // The other texts are the shell's flags and the script's name.
        texts.retain(|text| text.contains(char::is_whitespace));
    }
    texts
}

/// Returns the script inside a command that is in parentheses.
fn subshell(command: &str) -> Option<&str> {
    command.strip_prefix('(')?.strip_suffix(')')
}

/// Splits a script at line ends and at `&&`, except inside parentheses or quotes.
fn commands_of(script: &str) -> Vec<String> {
    let script = script.replace("\\\n", " ");
    let (mut commands, mut open) = (Vec::new(), String::new());
    for line in script.lines().filter(|line| !line.trim().starts_with('#')) {
        for part in line.split_inclusive("&&").chain(["\n"]) {
            open += part;
            let command = open.trim().trim_end_matches("&&").trim_end();
            let is_closed = command.matches('(').count() <= command.matches(')').count();
            if is_closed && shlex::split(command).is_some() {
                commands.push(command.to_owned());
                open.clear();
            }
        }
    }
    commands.push(open.trim().into());
    commands.retain(|command| !command.is_empty() && !command.starts_with("set -"));
    commands
}

#[cfg(test)]
mod tests {
    use super::*;

    pub(super) fn read(path: &str) -> String {
        let text = match path {
            "Makefile" => {
                "lint: types\n\tcd a && ruff && black\ntypes:\n\tmypy\nall:\n\t$(A)\n\
                check: style unit types\nstyle:\n\tflake8 $(SRC)\nunit:\n\t$(PYTEST)"
            }
            "package.json" => {
                r#"{"scripts": {"posttest": "xo", "test": "run-s unit 'e2e:*'", "pretest": "tsc",
                "unit": "jest", "e2e:a": "mocha a", "e2e:b": "mocha b", "all": "pnpm -r all && xo",
                "both": "eslint && tsc", "again": "npm run again && npm run again"}}"#
            }
            "web/package.json" => {
                r#"{"scripts": {"all": "npm run pretty", "pretty": "eslint && tsc"}}"#
            }
            "lint.sh" => "#!/bin/sh\nset -e\n# Lint\n. ./env\nruff .\nmypy .",
            "loop.sh" => "for a in b; do\nruff\ndone",
            "ci.sh" => "set -e\nif [ -f a ]; then\npytest\nfi\nrm -r tmp\nmypy .",
            "guard.sh" => "ruff .\ngrep -q a b && deploy",
            "every.sh" => "pytest || status=1\nmypy || status=1\nexit $status",
            _ => "",
        };
        text.into()
    }

    #[test]
    fn the_step_after_the_tests_is_found() {
        for (command, runners, expected) in [
            ("pytest", "pytest", None),
            ("ruff check tests && pytest", "pytest", None),
            ("pytest && echo ok && rm -r tmp", "pytest", None),
            ("python -c 'a && b' && pytest -k 'a && b'", "pytest", None),
            ("cargo build && cargo test", "cargo test", None),
            ("cargo test && cargo build", "cargo test", Some("cargo build")),
            ("python -m pytest && mypy", "pytest", Some("mypy")),
            ("pytest sync && mypy", "pytest", Some("mypy")),
            (".venv/bin/pytest a && .venv/bin/pytest b", "pytest", Some(".venv/bin/pytest b")),
            ("(cd a && pytest) && mypy", "pytest", Some("mypy")),
            ("rm -r test/tmp && eslint test && node test/all.js", "TAP", None),
            ("xo && ava && tsd", "", Some("tsd")),
            ("jest && mocha", "jest,mocha", None),
            ("npm test", "jest", Some("mocha a")),
            ("STRICT=1 npm test", "jest,mocha", Some("mocha b")),
            ("npm run unit -- a", "jest", None),
            ("npm run again", "jest", None),
            ("make check", "pytest", Some("mypy")),
            ("make style unit", "pytest", None),
            ("bash -e ci.sh", "pytest", Some("mypy .")),
            ("sh -c 'pytest && mypy'", "pytest", Some("mypy")),
            ("sh every.sh", "pytest", None),
        ] {
            let runners: Vec<_> = runners.split_terminator(',').map(String::from).collect();
            assert_eq!(
                step_after_tests(command, &runners, &read).as_deref(),
                expected,
                "{command}"
            );
        }
    }

    #[test]
    fn only_a_chain_of_several_tools_may_skip_one() {
        for (command, expected) in [
            ("cd a && npm run build && eslint", false),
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
