//! This module splits a chain of linters into one command for each.
//!
//! These commands are run although an earlier one has failed. So a chain is split only if it holds nothing
//! but known linters and what prepares for them, and each linter then does what it does in the chain.

use super::steps::{Chain, Kind, called_scripts, commands_of, subshell};
use crate::languages::javascript;
use crate::languages::shell::{self, PACKAGE_PATH};

/// The words that start a command which decides whether the later ones run.
const CONTROL_WORDS: [&str; 4] = ["if", "while", "!", "{"];
/// The texts with which a script reads variables that are lost outside it.
const OWN_VARIABLES: [&str; 7] = ["$0", "$1", "${1", "$@", "$*", "BASH_SOURCE", "npm_"];
/// The starts of the lines with which a makefile changes how every recipe runs.
const MAKE_SETTINGS: [&str; 3] = ["export", ".ONESHELL", ".EXPORT"];
/// How deep scripts that call scripts are followed.
const MAX_DEPTH: u32 = 5;

/// Returns a command for each linter that `command` chains, whether by itself or through package scripts,
/// make targets and shell scripts. `read` returns the text of a file in the command's folder.
pub fn tools(command: &str, read: &dyn Fn(&str) -> String) -> Vec<String> {
    let tools = only_lints(command, read).then(|| tools_in(command, "", read, MAX_DEPTH)).flatten();
    tools.filter(|tools| tools.len() > 1).unwrap_or_else(|| vec![command.into()])
}

/// Returns a form of a call of `make` that runs every linter, if it has one. That form then fails, so that
/// the gate compares the problems that the linters print with those on the base.
pub fn ignoring_errors(tool: &str, read: &dyn Fn(&str) -> String) -> Option<String> {
    let last = commands_of(tool).pop()?.text;
    let is_make = shell::words(&last).first()? == "make" && !last.contains(['|', '>', '#']);
    let going_on = format!("{tool} --ignore-errors");
    (is_make && only_lints(tool, read) && !super::may_skip_a_tool(&going_on, read))
        .then(|| going_on + "; false")
}

/// Returns true if `command` does nothing but call linters, which must all pass, and prepare for them.
fn only_lints(command: &str, read: &dyn Fn(&str) -> String) -> bool {
    let chain = Chain::of(command, read);
    let mut after_start = chain
        .steps
        .iter()
        .skip_while(|step| matches!(step.kind, Kind::Setting | Kind::Sourcing | Kind::Install));
    chain.is_complete
        && after_start.all(|step| matches!(step.kind, Kind::Setting | Kind::Linter))
        && !chain.steps.iter().any(|step| step.command.contains("||"))
}

/// Does what `tools` does for a script that runs in `dir`. Returns `None` if it cannot be split.
fn tools_in(
    script: &str,
    dir: &str,
    read: &dyn Fn(&str) -> String,
    depth: u32,
) -> Option<Vec<String>> {
    // The commands that prepare for the later ones are repeated before each tool.
    let (mut dir, mut preparation, mut tools) = (dir.to_owned(), String::new(), Vec::new());
    for command in commands_of(script).into_iter().map(|command| command.text) {
        let words = shlex::split(&command)?;
        if CONTROL_WORDS.contains(&&**words.first()?) || command.contains("||") {
            return None;
        }
        if let [cd, inner] = &words[..]
            && cd == "cd"
        {
            dir = shell::join_path(&dir, inner);
        }
        let kind = Kind::of(&command);
        if subshell(&command).is_none() && matches!(kind, Kind::Setting | Kind::Sourcing) {
            preparation.extend([&command, " && "]);
            continue;
        }
        let called = called_tools(&command, &dir, read, depth);
        let called = called.unwrap_or_else(|| vec![command.clone()]);
        tools.extend(called.iter().map(|tool| format!("{preparation}{tool}")));
        if kind == Kind::Install {
            preparation.extend([&command, " && "]);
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
    let (program, texts) = (words.first()?, called_scripts(&words, dir, read));
    let has = |part: &str| texts.iter().any(|text| text.contains(part));
    let has_settings = || {
        let makefile = shell::chosen_makefile(&words, dir, read);
        makefile.lines().any(|line| MAKE_SETTINGS.iter().any(|it| line.starts_with(it)))
    };
    // Only make can expand its variables and pass them on.
    if program == "make" && (has("$") || has_settings()) || OWN_VARIABLES.into_iter().any(has) {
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

#[cfg(test)]
mod tests {
    use super::super::tests::read;
    use super::*;

    #[test]
    fn the_tools_of_a_chain_are_found() {
        for (command, expected) in [
            ("ruff check && mypy", &["ruff check", "mypy"][..]),
            ("make lint", &["mypy", "cd a && ruff", "cd a && black"]),
            ("make both", &["make style", "mypy"]),
            ("cd web && npm run all", &["cd web && eslint", "cd web && tsc"]),
            ("npm run lint", &["xo", "eslint", "tsc"]),
            ("sh lint.sh", &["set -e && . ./env && ruff .", "set -e && . ./env && mypy ."]),
            ("ruff 'a && b' && .venv/bin/mypy", &["ruff 'a && b'", ".venv/bin/mypy"]),
            ("(cd a && ruff && black) && mypy", &["cd a && ruff", "cd a && black", "mypy"]),
            ("uv sync && ruff && mypy", &["uv sync", "uv sync && ruff", "uv sync && mypy"]),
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
            "sh help.sh",
            "npm run own",
            "make release",
            "make docs",
            "make fix",
            "cd web && make lint",
            "ruff && rm -r types",
            "ruff && aws s3 sync . there && mypy",
            "ruff && [ -n \"$RELEASE\" ] && deploy",
            "ruff && mypy || true",
            "ruff && echo 'open",
        ] {
            assert_eq!(tools(command, &read), [command]);
        }
    }

    #[test]
    fn make_ignores_errors_only_if_that_runs_every_linter_and_nothing_else() {
        for (command, expected) in [
            ("make style", true),
            ("make line", false),
            ("make release", false),
            ("make twice", false),
            ("make source", false),
            ("cd web && make lint", false),
            ("make -f web/Makefile lint", false),
            ("make style | cat", false),
        ] {
            assert_eq!(ignoring_errors(command, &read).is_some(), expected, "{command}");
        }
    }
}
