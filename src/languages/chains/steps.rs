//! This module lists the simple commands that a command runs, through package scripts, make targets and
//! shell scripts. It takes every condition as met, so its steps are only to be read and never to be run.

use std::collections::HashSet;
use std::ops::Range;

use crate::languages::{ci_checks, javascript, shell};

/// The words that show that a command builds or installs something.
const BUILDING_WORDS: &str = "generate codegen build install sync";
/// The shell commands that print, or change the state of the shell itself.
const SETTINGS: &str = "cd export source . eval echo";
/// The programs and shell keywords that check nothing about the code.
const HOUSEKEEPING: &str = "unset pushd popd printf cat true exit trap rm rimraf mkdir cp mv touch kill \
    sleep which type [ [[ for fi done esac";
/// The longest script that is read.
const MAX_SCRIPT_BYTES: usize = 32 << 10;

/// A `Step` is one simple command.
pub(super) struct Step {
    pub command: String,
    /// The command by which a user would run this step alone, such as `npm run types`.
    pub name: String,
    pub kind: Kind,
}

/// A `Kind` says what a step is for.
#[derive(Clone, Copy, PartialEq)]
pub(super) enum Kind {
    /// The step calls a linter, a formatter or a type checker.
    Linter,
    /// The step builds or installs something, which can fail because of the code.
    Build,
    /// The step prints, or changes the shell's own folder or variables.
    Setting,
    /// The step checks nothing about the code, but may have an effect.
    Housekeeping,
    Other,
}

impl Kind {
    pub fn of(command: &str) -> Self {
        let is_listed = |list: &str, word: &str| list.split(' ').any(|listed| listed == word);
        let (all, words) = (shell::split(command), shell::words(command));
        // The words after `cargo test` or `pytest` name tests.
        let mut first = all.iter().take_while(|word| !word.ends_with("test")).take(3);
        match words.first() {
            _ if command.starts_with("set -") => Self::Setting,
            _ if command.starts_with("command -v") => Self::Housekeeping,
            None => Self::Setting,
            Some(program) if is_listed(SETTINGS, program) => Self::Setting,
            Some(program) if is_listed(HOUSEKEEPING, program) => Self::Housekeeping,
            _ if ci_checks::calls_linter(&words) => Self::Linter,
            _ if first.any(|word| is_listed(BUILDING_WORDS, word)) => Self::Build,
            _ => Self::Other,
        }
    }

    /// Returns true if a step of this kind can find a fault in the code.
    pub fn can_find_faults(self) -> bool {
        matches!(self, Self::Linter | Self::Build | Self::Other)
    }
}

/// A `Chain` holds the steps of a command in order, and which of them a failure keeps from running.
pub(super) struct Chain {
    pub steps: Vec<Step>,
    /// Each pair says that a failure among the first steps keeps the second from running.
    stops: Vec<(Range<usize>, Range<usize>)>,
}

impl Chain {
    /// Reads `command`. `read` returns the text of a file in the command's folder.
    pub fn of(command: &str, read: &dyn Fn(&str) -> String) -> Self {
        let chain = Self { steps: Vec::new(), stops: Vec::new() };
        let ignores_make_errors = command.ends_with(super::IGNORE_ERRORS);
        let mut reader = Reader { chain, read, seen: HashSet::new(), ignores_make_errors };
        reader.add_script(command, "");
        reader.chain
    }

    /// Returns the steps that could find a fault, and that do not run if the step at `failed` fails.
    pub fn skipped_after(&self, failed: usize) -> impl Iterator<Item = &Step> {
        let stops: Vec<_> = self.stops.iter().filter(|stop| stop.0.contains(&failed)).collect();
        let is_skipped = move |at: &usize| stops.iter().any(|stop| stop.1.contains(at));
        let skipped = (0..self.steps.len()).filter(is_skipped).map(|at| &self.steps[at]);
        skipped.filter(|step| step.kind.can_find_faults())
    }
}

struct Reader<'a> {
    chain: Chain,
    read: &'a dyn Fn(&str) -> String,
    /// The scripts that have been read, each with its folder.
    seen: HashSet<(String, String)>,
    ignores_make_errors: bool,
}

impl Reader<'_> {
    fn add_script(&mut self, script: &str, dir: &str) {
        if self.seen.len() >= shell::MAX_SCRIPTS || !self.seen.insert((script.into(), dir.into())) {
            return;
        }
        let shebang = script.lines().next().filter(|line| line.starts_with("#!"));
        let mut exits_on_error = shebang.is_some_and(shell::has_exit_flag);
        let (mut dir, mut stopping) = (dir.to_owned(), Vec::new());
        for Command { text, has_and } in commands_of(&script.replace("$(MAKE)", "make")) {
            let start = self.chain.steps.len();
            self.add_command(&text, &mut dir);
            if text.starts_with("set ") {
                exits_on_error =
                    (exits_on_error || shell::has_exit_flag(&text)) && text != "set +e";
            }
            let handler = text.split_once("||").map(|(_, handler)| handler);
            if handler.map_or(has_and || exits_on_error, |it| it.contains("exit")) {
                stopping.push(start..self.chain.steps.len());
            }
        }
        self.add_stops(stopping);
    }

    /// Adds the steps of one command, and changes `dir` if the command does.
    fn add_command(&mut self, command: &str, dir: &mut String) {
        if let Some(inner) = subshell(command) {
            return self.add_script(inner, dir);
        }
        let words = shell::words(command);
        let folder = shell::named_folder(command).map(|inner| shell::join_path(dir, &inner));
        let folder = folder.unwrap_or_else(|| dir.clone());
        let scripts = called_scripts(&words, &folder, self.read);
        let (start, mut stopping) = (self.chain.steps.len(), Vec::new());
        for script in &scripts {
            let start = self.chain.steps.len();
            self.add_script(script, &folder);
            stopping.push(start..self.chain.steps.len());
        }
        let program = words.first().map_or("", String::as_str);
        if !(self.ignores_make_errors && program == "make") {
            self.add_stops(stopping);
        }
        let steps = &mut self.chain.steps;
        if scripts.is_empty() {
            steps.push(Step {
                command: command.into(),
                name: command.into(),
                kind: Kind::of(command),
            });
        }
        let mut own = steps[start..].iter_mut().filter(|step| step.kind.can_find_faults());
        if let (Some(only), None) = (own.next(), own.next()) {
            only.name = command.into();
        }
        if program == "cd" {
            *dir = folder;
        }
    }

    /// Records that a failure in one of the `stopping` ranges skips the steps that have been added since.
    fn add_stops(&mut self, stopping: Vec<Range<usize>>) {
        let end = self.chain.steps.len();
        self.chain.stops.extend(stopping.into_iter().map(|it| (it.clone(), it.end..end)));
    }
}

/// Returns the shell texts that one simple command runs in `dir`, or none if it is a single tool.
pub(super) fn called_scripts(
    words: &[String],
    dir: &str,
    read: &dyn Fn(&str) -> String,
) -> Vec<String> {
    let scripts = shell::called(words, dir, read);
    let is_one_tool = javascript::workspaces::runs_other_packages(words)
        || scripts.iter().any(|script| script.len() > MAX_SCRIPT_BYTES);
    if is_one_tool { Vec::new() } else { scripts }
}

/// Returns the script inside a command that is in parentheses.
pub(super) fn subshell(command: &str) -> Option<&str> {
    command.strip_prefix('(')?.strip_suffix(')')
}

/// A `Command` is the part of a script between two separators.
pub(super) struct Command {
    pub text: String,
    /// True if `&&` follows the command.
    has_and: bool,
}

/// Splits a script at line ends, `;` and `&&`, except inside brackets or quotes.
pub(super) fn commands_of(script: &str) -> Vec<Command> {
    let script = script.replace("\\\n", " ");
    let (mut commands, mut open) = (Vec::new(), String::new());
    for line in script.lines().filter(|line| !line.trim().starts_with('#')) {
        let parts = line.split_inclusive("&&").flat_map(|part| part.split_inclusive(';'));
        for part in parts.chain(["\n"]) {
            open += part;
            let text = open.strip_suffix("&&").or(open.strip_suffix(';')).unwrap_or(&open).trim();
            let is_closed = text.matches(['(', '{']).count() <= text.matches([')', '}']).count();
            if is_closed && shlex::split(text).is_some() {
                commands.push(Command { text: text.into(), has_and: open.ends_with("&&") });
                open.clear();
            }
        }
    }
    commands.push(Command { text: open.trim().into(), has_and: false });
    commands.retain(|command| !command.text.is_empty());
    commands
}
