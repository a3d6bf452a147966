//! This module splits a chain of commands into one command for each of its tools.
//!
//! These commands are run, so a script is split only if each tool then does what it does in the chain.

use super::{called_scripts, commands_of, is_preparation, subshell};
use crate::languages::javascript;
use crate::languages::shell::{self, PACKAGE_PATH};

/// The words that start a command which decides whether, or where, the later ones run.
const CONTROL_WORDS: &str = "if for while case function { [ [[ test exit trap pushd";
/// The texts with which a script reads its arguments or its own path, which are lost outside it.
const OWN_VARIABLES: [&str; 6] = ["$0", "$1", "${1", "$@", "$*", "BASH_SOURCE"];
/// How deep scripts that call scripts are followed.
const MAX_DEPTH: u32 = 5;

/// Returns a command for each tool that `command` chains, whether by itself or through package scripts,
/// make targets and shell scripts. `read` returns the text of a file in the command's folder.
pub fn tools(command: &str, read: &dyn Fn(&str) -> String) -> Vec<String> {
    let tools = tools_in(command, "", read, MAX_DEPTH).filter(|tools| tools.len() > 1);
    tools.unwrap_or_else(|| vec![command.into()])
}

/// Returns a form of a call of `make` that runs every tool. It then fails, so that the gate compares the
/// problems that they print with those on the base.
pub fn ignoring_errors(tool: &str) -> Option<String> {
    let is_make = shell::words(commands_of(tool).last()?).first()? == "make";
    is_make.then(|| format!("{tool} --ignore-errors; false"))
}

/// Does what `tools` does for a script that runs in `dir`. Returns `None` if it cannot be split.
fn tools_in(
    script: &str,
    dir: &str,
    read: &dyn Fn(&str) -> String,
    depth: u32,
) -> Option<Vec<String>> {
    let commands = commands_of(script);
    let is_control = |command: &String| {
        let words = shlex::split(command).unwrap_or_default();
        words.first().is_none_or(|first| CONTROL_WORDS.split(' ').any(|word| word == first))
    };
    // In a script of several lines, `a && b` is a condition, since a failure of `a` does not end it.
    let has_condition =
        script.contains("||") || script.trim().contains('\n') && script.contains("&&");
    if has_condition || commands.iter().any(is_control) {
        return None;
    }
    // The commands that prepare for the later ones are repeated before each tool.
    let (mut dir, mut preparation, mut tools) = (dir.to_owned(), String::new(), Vec::new());
    for (at, command) in commands.iter().enumerate() {
        if let [cd, inner] = &shell::split(command)[..]
            && cd == "cd"
        {
            dir = shell::join_path(&dir, inner);
        }
        if subshell(command).is_none() && is_preparation(command) && at + 1 < commands.len() {
            preparation.extend([command, " && "]);
        } else {
            let called = called_tools(command, &dir, read, depth);
            let called = called.unwrap_or_else(|| vec![command.clone()]);
            tools.extend(called.iter().map(|tool| format!("{preparation}{tool}")));
        }
    }
    Some(tools)
}

/// Returns the tools in what one command calls, or `None` if it must be run as a whole.
fn called_tools(
    command: &str,
    dir: &str,
    read: &dyn Fn(&str) -> String,
    depth: u32,
) -> Option<Vec<String>> {
    let depth = depth.checked_sub(1)?;
    if let Some(inner) = subshell(command) {
        return tools_in(inner, dir, read, depth);
    }
    let words = Some(shell::split(command)).filter(|words| is_bare_call(words))?;
    let (program, mut texts) = (words.first()?, called_scripts(&words, dir, read));
    if program == "make" {
        let has_settings = |line: &str| ["export", "include"].iter().any(|it| line.starts_with(it));
        // Only make can expand its variables and pass them on.
        if texts.iter().any(|text| text.contains('$'))
            || read(&shell::join_path(dir, "Makefile")).lines().any(has_settings)
        {
            return None;
        }
        texts = texts.iter().flat_map(|text| one_target_each(text)).collect();
    }
    if texts.iter().any(|text| OWN_VARIABLES.iter().any(|it| text.contains(it))) {
        return None;
    }
    let prefix = if javascript::PACKAGE_MANAGERS.contains(&&**program) { PACKAGE_PATH } else { "" };
    let tools: Option<Vec<_>> = texts.iter().map(|text| tools_in(text, dir, read, depth)).collect();
    // A script that another one calls has set the path already.
    let with_prefix = |tool: &String| format!("{prefix}{}", tool.trim_start_matches(prefix));
    Some(tools?.concat().iter().map(with_prefix).collect()).filter(|it: &Vec<_>| !it.is_empty())
}

/// Returns true if the `words` of a command name scripts or targets, and give them no arguments, flags
/// or variables.
fn is_bare_call(words: &[String]) -> bool {
    let [program, args @ ..] = words else { return false };
    let args: Vec<_> =
        args.iter().filter(|it| !["run", "-s", "--silent"].contains(&&***it)).collect();
    let takes_several = ["make", "run-s", "npm-run-all"].contains(&&**program);
    (takes_several || args.len() <= 1)
        && !args.iter().any(|it| it.starts_with('-') || it.contains('='))
}

/// Turns a call of `make` for several targets into one call for each, and leaves other texts as they are.
fn one_target_each(text: &str) -> Vec<String> {
    let words = shell::split(text);
    match &words[..] {
        [make, targets @ ..]
            if make == "make" && is_bare_call(&words) && !text.contains(['&', ';']) =>
        {
            targets.iter().map(|target| format!("make {target}")).collect()
        }
        _ => vec![text.into()],
    }
}

#[cfg(test)]
mod tests {
    use super::super::tests::read;
    use super::*;

    #[test]
    fn the_tools_of_a_chain_are_found() {
        for (command, expected) in [
            ("ruff check && mypy", &["ruff check", "mypy"][..]),
            ("make lint", &["mypy", "cd a && ruff", "cd a && black"]),
            ("make check", &["make style", "make unit", "mypy"]),
            ("cd web && npm run all", &["cd web && eslint", "cd web && tsc"]),
            ("npm test", &["tsc", "jest", "mocha a", "mocha b", "xo"]),
            ("pnpm all", &["pnpm -r all", "xo"]),
            ("sh lint.sh", &[". ./env && ruff .", ". ./env && mypy ."]),
            ("grep 'a && b' c && mypy", &["grep 'a && b' c", "mypy"]),
            ("(cd a && ruff && black) && mypy", &["cd a && ruff", "cd a && black", "mypy"]),
            ("cargo clippy && cargo build", &["cargo clippy", "cargo build"]),
        ] {
            let tools = tools(command, &read).into_iter().map(|it| it.replace(PACKAGE_PATH, ""));
            assert_eq!(tools.collect::<Vec<_>>(), expected, "{command}");
        }
    }

    #[test]
    fn a_chain_stays_whole_if_a_tool_would_do_something_else_by_itself() {
        for command in [
            "make all",
            "make lint SRC=a",
            "uv run make lint",
            "npm run both -- src",
            "yarn both src",
            "STRICT=1 npm run both",
            "sh loop.sh",
            "sh guard.sh",
            "ruff && [ -n \"$RELEASE\" ] && deploy",
            "ruff && mypy || true",
            "ruff && echo 'open",
        ] {
            assert_eq!(tools(command, &read), [command]);
        }
    }
}
