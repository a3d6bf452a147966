//! This module reads shell commands, well enough to tell which programs they call and which folders
//! they enter.

use std::collections::BTreeSet;

use super::javascript::{self, package_json};
use super::makefile;

/// Words that can come before the program's name in a command.
const PREFIXES: &str = "env exec time timeout nice command xvfb-run cross-env npx uv poetry run if then else do ! { set";
/// The flags with which a package manager or `make` is told to work in another folder.
const FOLDER_FLAGS: [&str; 6] = ["--prefix", "-C", "--cwd", "--dir", "--directory", "--project"];
/// The start of a command that finds programs as a package script does.
pub const PACKAGE_PATH: &str = r#"export PATH="$PWD/node_modules/.bin:$PATH" && "#;
/// The most scripts that are read for one command.
pub(super) const MAX_SCRIPTS: usize = 200;

/// Returns a command that runs `command` in `folder`, and leaves the shell's own folder as it is.
pub fn in_folder(folder: &str, command: String) -> String {
    let quoted = shlex::try_quote(folder).unwrap_or_default();
    if folder.is_empty() { command } else { format!("(cd {quoted} && {command})") }
}

/// Splits a command into words, starting from the program's name.
pub fn words(command: &str) -> Vec<String> {
    let is_prefix = |word: &String| {
        PREFIXES.split(' ').any(|prefix| prefix == word)
            || word.contains('=')
            || word.starts_with(|c: char| c == '-' || c.is_ascii_digit())
    };
    split(command).into_iter().skip_while(is_prefix).collect()
}

pub(super) fn split(command: &str) -> Vec<String> {
    // The caller may have split a quoted string at a character such as `;`. The quotes are then
    // unbalanced, and are ignored.
    let unquoted =
        || command.replace(['"', '\''], " ").split_whitespace().map(Into::into).collect();
    shlex::split(command).unwrap_or_else(unquoted)
}

/// Joins `path` to `dir`, and resolves `.` and `..` without reading the file system.
pub fn join_path(dir: &str, path: &str) -> String {
    let mut parts = Vec::new();
    for part in dir.split('/').chain(path.trim_start_matches("$PWD").split('/')) {
        match part {
            "" | "." => {}
            ".." => _ = parts.pop(),
            name => parts.push(name),
        }
    }
    parts.join("/")
}

/// Returns the folders that `command` enters when it starts in `dir`, whether by itself or through
/// package scripts, make targets and shell scripts. `read` returns the text of a file. All paths are
/// relative to the repository's root.
pub fn entered_folders(
    command: &str,
    dir: &str,
    read: &dyn Fn(&str) -> String,
) -> BTreeSet<String> {
    let mut pending = vec![(command.to_owned(), dir.to_owned())];
    let (mut seen, mut entered) = (BTreeSet::new(), BTreeSet::new());
    while let Some((script, dir)) = pending.pop().filter(|_| seen.len() < MAX_SCRIPTS) {
        if !seen.insert((script.clone(), dir.clone())) {
            continue;
        }
        let script = script.replace("\\\n", " ").replace("$(MAKE)", "make");
        // Each open parenthesis has a folder of its own.
        let mut dirs = vec![dir];
        for part in script.split_inclusive([';', '&', '|', '\n', '(', ')']) {
            let command = part.trim_end_matches([';', '&', '|', '\n', '(', ')']);
            let (args, depth) = (words(command), dirs.len());
            let dir = named_folder(command).map(|inner| join_path(&dirs[depth - 1], &inner));
            entered.extend(dir.clone());
            let dir = dir.unwrap_or_else(|| dirs[depth - 1].clone());
            match &args[..] {
                [cd, ..] if cd == "cd" || cd == "pushd" => dirs[depth - 1] = dir,
                _ => pending
                    .extend(called(&args, &dir, read).into_iter().map(|it| (it, dir.clone()))),
            }
            match part.chars().next_back() {
                Some('(') => dirs.push(dirs[depth - 1].clone()),
                Some(')') if depth > 1 => _ = dirs.pop(),
                _ => {}
            }
        }
    }
    entered
}

/// Returns the folder that one simple command enters, as the command spells it.
pub(super) fn named_folder(command: &str) -> Option<String> {
    let all = split(command);
    let mut all = all.iter().flat_map(|word| word.splitn(2, '='));
    all.find(|word| ["cd", "pushd"].contains(word) || FOLDER_FLAGS.contains(word))?;
    all.next().filter(|folder| !folder.starts_with('/')).map(Into::into)
}

/// Returns the package scripts, make recipes or shell script that one simple command runs. `read`
/// returns the text of a file in the command's folder.
pub fn called_text(command: &str, read: &dyn Fn(&str) -> String) -> Vec<String> {
    called(&words(command), "", read)
}

/// Returns the shell text that one simple command runs in `dir`.
pub(super) fn called(words: &[String], dir: &str, read: &dyn Fn(&str) -> String) -> Vec<String> {
    let [program, args @ ..] = words else { return Vec::new() };
    let file = |name: &str| read(&join_path(dir, name));
    match &**program {
        "make" => {
            let text = chosen_makefile(words, dir, read);
            let pairs = words.windows(2).filter(|pair| !["-f", "-C"].contains(&&*pair[0]));
            let mut targets: Vec<_> = pairs.map(|pair| &*pair[1]).collect();
            targets.retain(|it| {
                !it.starts_with('-') && !it.contains('=') && it.parse::<u32>().is_err()
            });
            targets.extend(makefile::default_target(&text).filter(|_| targets.is_empty()));
            targets.iter().flat_map(|target| makefile::commands(&text, target)).collect()
        }
        "sh" | "bash" => {
            let count =
                args.iter().take_while(|it| it.starts_with('-') || is_option_name(it)).count();
            let (flags, Some(operand)) = (args[..count].join(" "), args.get(count)) else {
                return Vec::new();
            };
            let script = if has_flag(&flags, 'c') { operand.clone() } else { file(operand) };
            let options = if has_exit_flag(&flags) { "set -e\n" } else { "" };
            Vec::from_iter((!script.is_empty()).then(|| format!("{options}{script}")))
        }
        name if javascript::PACKAGE_MANAGERS.contains(&name) => {
            package_json::called_scripts(&file("package.json"), args)
        }
        name if name.contains('/') => {
            Vec::from_iter(Some(file(name)).filter(|text| text.starts_with("#!")))
        }
        _ => Vec::new(),
    }
}

/// Returns the text of the makefile that a call of make with these `words` reads in `dir`.
pub(super) fn chosen_makefile(
    words: &[String],
    dir: &str,
    read: &dyn Fn(&str) -> String,
) -> String {
    let chosen = words.iter().skip_while(|it| *it != "-f").nth(1);
    makefile::text(&|name| read(&join_path(dir, chosen.map_or(name, String::as_str))))
}

/// Returns true if `word` is a value of the shell's flag `-o`.
fn is_option_name(word: &str) -> bool {
    ["errexit", "nounset", "pipefail", "xtrace"].contains(&word)
}

/// Returns true if `flags` tell a shell to exit when a command fails.
pub(super) fn has_exit_flag(flags: &str) -> bool {
    has_flag(flags, 'e') || flags.contains("-o errexit")
}

/// Returns true if `letter` is among the short flags in `flags`.
fn has_flag(flags: &str, letter: char) -> bool {
    let mut short =
        flags.split(' ').filter(|word| word.starts_with('-') && !word.starts_with("--"));
    short.any(|word| word.contains(letter))
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn the_folders_that_a_command_enters_are_found() {
        let read = |path: &str| match path {
            "package.json" => {
                r#"{"scripts": {"test": "cd web && jest", "docs": "cd docs"}}"#.into()
            }
            "Makefile" => {
                "docs:\n\tcd docs\ntest: unit\n\t@cd web; jest\nunit:\n\tcd api; make test".into()
            }
            "ci.sh" => "#!/bin/sh\ncd api\n./ci.sh".into(),
            "ci.js" => "#!/usr/bin/env node\nexecSync('cd web && jest')".into(),
            _ => String::new(),
        };
        for (command, expected) in [
            ("pytest", ""),
            ("cd 'my web' && npm test", "my web"),
            ("(cd web && jest) && (cd api; pytest)", "api web"),
            ("cd web && jest && cd ../api && pytest", "api web"),
            ("npm --prefix=web test; uv run --directory api pytest", "api web"),
            ("npm test", "web"),
            ("make test", "api web"),
            ("./ci.sh", "api"),
            ("./ci.js", "web"),
            ("sh ci.sh; cd /tmp", "api"),
        ] {
            let found = Vec::from_iter(entered_folders(command, "", &read));
            assert_eq!(found.join(" "), expected, "{command}");
        }
    }
}
