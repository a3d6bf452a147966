//! This module splits a chain of commands, such as `ruff check && pytest && mypy`, into its tools.
//!
//! A chain ends at its first failing tool. If that failure is an old one, the gate runs the later tools
//! by themselves, since they may have new failures.

use super::shell::{self, PACKAGE_PATH};
use super::{ci_checks, javascript};

/// The words that start a construct whose commands cannot be run apart.
const CONTROL_WORDS: [&str; 6] = ["if", "for", "while", "case", "function", "{"];
/// The words that show that a command prepares for the later ones.
const PREPARING_WORDS: [&str; 9] =
    ["cd", "export", "source", "echo", "generate", "codegen", "build", "install", "sync"];
/// How deep scripts that call scripts are followed.
const MAX_DEPTH: u32 = 5;

/// Returns a command for each tool that `command` chains, whether by itself or through package scripts,
/// make targets and shell scripts. `read` returns the text of a file in the command's folder.
pub fn tools(command: &str, read: &dyn Fn(&str) -> String) -> Vec<String> {
    tools_in(command, "", read, MAX_DEPTH)
}

/// Returns a command for each tool that `command` chains after its first test runner. `runners` names
/// those that were seen in its output.
pub fn tools_after_tests(
    command: &str,
    runners: &[String],
    read: &dyn Fn(&str) -> String,
) -> Vec<String> {
    let tools = tools(command, read);
    let may_test = |tool: &String| !is_linter(last_call(tool)) && last_call(tool).contains("test");
    let first = tools.iter().position(|tool| is_runner(tool, runners));
    let Some(first) = first.or_else(|| tools.iter().position(may_test)) else { return Vec::new() };
    // The tools before the tests have succeeded, and may have built what the later ones need.
    let earlier: String = tools[..first].iter().flat_map(|tool| ["(", tool, ") && "]).collect();
    let later = tools[first + 1..].iter().map(|it| super::without_fail_fast(it));
    later.map(|tool| format!("{earlier}{tool}")).collect()
}

/// Returns true if `tool` is a call of one of the test `runners`.
pub fn is_runner(tool: &str, runners: &[String]) -> bool {
    let words = format!(" {} ", last_call(tool).replace('/', " "));
    !is_linter(last_call(tool)) && runners.iter().any(|it| words.contains(&format!(" {it} ")))
}

/// Returns a tool's command without the commands that prepare for it.
fn last_call(tool: &str) -> &str {
    tool.rsplit("&&").next().unwrap_or(tool)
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

/// Splits a script into its commands, and keeps a subshell or a quoted text in one piece. Returns
/// `None` if the commands cannot be run apart.
fn commands_of(script: &str) -> Option<Vec<String>> {
    let script = script.replace("\\\n", " ");
    let (mut commands, mut open) = (Vec::new(), String::new());
    for line in script.lines().filter(|line| !line.trim().starts_with('#')) {
        for part in line.split_inclusive("&&").chain(["\n"]) {
            open += part;
            let command = open.trim().trim_end_matches("&&").trim_end();
            let is_closed = command.matches('(').count() <= command.matches(')').count();
            let Some(words) = shlex::split(command).filter(|_| is_closed) else { continue };
            match words.first() {
                Some(word) if CONTROL_WORDS.contains(&&**word) => return None,
                Some(_) if !command.starts_with("set -") => commands.push(command.into()),
                _ => {}
            }
            open.clear();
        }
    }
    open.is_empty().then_some(commands)
}

/// Does what `tools` does for a script that runs in `dir`.
fn tools_in(script: &str, dir: &str, read: &dyn Fn(&str) -> String, depth: u32) -> Vec<String> {
    let Some(commands) = commands_of(script) else { return vec![script.into()] };
    // The commands that prepare for the later ones are repeated before each tool.
    let (mut dir, mut preparation, mut tools) = (dir.to_owned(), String::new(), Vec::new());
    for (at, command) in commands.iter().enumerate() {
        let all = shell::split(command);
        if let [cd, inner] = &all[..]
            && cd == "cd"
        {
            dir = shell::join_path(&dir, inner);
        }
        let is_preparation = !command.starts_with('(')
            && (shell::words(command).is_empty()
                || all.iter().take(3).any(|word| PREPARING_WORDS.contains(&&**word)));
        if is_preparation && at + 1 < commands.len() {
            preparation.extend([command, " && "]);
        } else {
            let called = called_tools(command, &dir, read, depth);
            let called = called.unwrap_or_else(|| vec![command.clone()]);
            tools.extend(called.iter().map(|tool| format!("{preparation}{tool}")));
        }
    }
    tools
}

/// Returns the tools in what one command calls, or `None` if it is itself a single tool.
fn called_tools(
    command: &str,
    dir: &str,
    read: &dyn Fn(&str) -> String,
    depth: u32,
) -> Option<Vec<String>> {
    let (words, depth) = (shell::words(command), depth.checked_sub(1)?);
    if let Some(subshell) = command.strip_prefix('(').and_then(|it| it.strip_suffix(')')) {
        return Some(tools_in(subshell, dir, read, depth));
    }
    let (program, texts) = (words.first()?, shell::called(&words, dir, read));
    let has_variables = texts.iter().any(|text| text.contains('$'));
    let (prefix, texts) = match &**program {
        // Only make can expand its variables. This form runs every tool and then fails, so that the
        // gate compares the problems that they print with those on the base.
        "make" if has_variables => return Some(vec![format!("{command} --ignore-errors; false")]),
        "make" => {
            let (prerequisites, recipe) = texts.split_first()?;
            let targets = prerequisites.split_whitespace().skip(1).map(|it| format!("make {it}"));
            ("", targets.chain(recipe.iter().cloned()).collect())
        }
        _ if javascript::workspaces::runs_other_packages(&words) => return None,
        name if javascript::PACKAGE_MANAGERS.contains(&name) => (PACKAGE_PATH, texts),
        _ => ("", texts.into_iter().take(1).collect()),
    };
    // A script's arguments and its own path are lost outside it.
    let can_run_inline =
        |text: &String| !["$0", "$1", "$@", "BASH_SOURCE"].iter().any(|it| text.contains(it));
    (texts.iter().all(can_run_inline) && shell::named_folder(command).is_none()).then_some(())?;
    let tools = texts.iter().flat_map(|text| tools_in(text, dir, read, depth));
    // A script that another one calls has set the path already.
    let with_prefix = |tool: String| format!("{prefix}{}", tool.trim_start_matches(prefix));
    Some(tools.map(with_prefix).collect()).filter(|it: &Vec<_>| !it.is_empty())
}

#[cfg(test)]
mod tests {
    use super::*;

    fn read(path: &str) -> String {
        let text = match path {
            "Makefile" => "lint: types\n\tcd a && ruff && black\ntypes:\n\tmypy\nall:\n\t$(A)",
            "package.json" => {
                r#"{"scripts": {"posttest": "xo", "test": "run-s unit 'e2e:*'", "pretest": "tsc",
                "unit": "jest", "e2e:a": "jest a", "e2e:b": "jest b", "all": "pnpm -r all && xo"}}"#
            }
            "web/package.json" => {
                r#"{"scripts": {"all": "npm run pretty", "pretty": "eslint && tsc"}}"#
            }
            "lint.sh" => "#!/bin/sh\nset -e\n# Lint\nruff .\nmypy .",
            "loop.sh" => "for a in b; do\nruff\ndone",
            _ => "",
        };
        text.into()
    }

    fn without_paths(tools: &[String]) -> Vec<String> {
        tools.iter().map(|it| it.replace(PACKAGE_PATH, "")).collect()
    }

    #[test]
    fn the_tools_of_a_chain_are_found() {
        for (command, expected) in [
            ("ruff check && mypy", &["ruff check", "mypy"][..]),
            ("make lint", &["mypy", "cd a && ruff", "cd a && black"]),
            ("make all", &["make all --ignore-errors; false"]),
            ("cd web && npm run all", &["cd web && eslint", "cd web && tsc"]),
            ("npm test", &["tsc", "jest", "jest a", "jest b", "xo"]),
            ("pnpm all", &["pnpm -r all", "xo"]),
            ("sh lint.sh", &["ruff .", "mypy ."]),
            ("sh loop.sh", &["for a in b; do\nruff\ndone"]),
            ("grep 'a && b' c && mypy", &["grep 'a && b' c", "mypy"]),
            ("(cd a && ruff && black) && mypy", &["cd a && ruff", "cd a && black", "mypy"]),
            ("cargo clippy && cargo build", &["cargo clippy", "cargo build"]),
            ("ruff && echo 'open", &["ruff && echo 'open"]),
        ] {
            assert_eq!(without_paths(&tools(command, &read)), expected, "{command}");
        }
    }

    #[test]
    fn the_tools_after_the_tests_are_found() {
        for (command, runner, expected) in [
            ("pytest", "pytest", &[][..]),
            ("ruff check tests && pytest", "pytest", &[]),
            ("python -m pytest && mypy", "pytest", &["mypy"]),
            (".venv/bin/pytest a && .venv/bin/pytest b", "pytest", &[".venv/bin/pytest b"]),
            ("rm -r test/tmp && mocha && xo", "mocha", &["(rm -r test/tmp) && xo"]),
            ("eslint test && node test/all.js && tsc", "TAP", &["(eslint test) && tsc"]),
            ("npm test", "jest", &["(tsc) && jest a", "(tsc) && jest b", "(tsc) && xo"]),
        ] {
            let tools = tools_after_tests(command, &[runner.into()], &read);
            assert_eq!(without_paths(&tools), expected, "{command}");
        }
    }
}
