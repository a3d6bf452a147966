//! This module lists the simple commands that a command runs, through package scripts, make targets and
//! shell scripts. It lists the steps of every branch, since it evaluates no condition.

use std::ops::Range;

use crate::languages::ci_checks::{self, is_listed};
use crate::languages::{javascript, makefile, shell};

/// The programs that install a project's dependencies.
const INSTALLERS: &str = "npm pnpm yarn bun uv poetry pdm pip";
/// The programs and shell keywords that check nothing about the code.
const HOUSEKEEPING: &str = "unset pushd popd printf cat true exit trap rm rimraf mkdir cp mv touch kill \
    sleep which type test [ [[ for fi done esac";
/// The shell scripts that only download and start a build tool.
const WRAPPERS: &str = "mvnw gradlew";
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
    /// The step installs the project's dependencies.
    Install,
    /// The step runs a file or a text in the shell itself, usually to set variables.
    Sourcing,
    /// The step prints, or changes the shell's own folder or variables.
    Setting,
    /// The step checks nothing about the code, but may have an effect.
    Housekeeping,
    Other,
}

impl Kind {
    pub fn of(command: &str) -> Self {
        let words = shell::words(command);
        let installs = match &shell::split(command)[..] {
            [program, verb, ..] => {
                is_listed(INSTALLERS, program) && is_listed("ci install sync", verb)
            }
            _ => false,
        };
        match words.first() {
            _ if command.starts_with("set -") => Self::Setting,
            _ if command.starts_with("command -v") => Self::Housekeeping,
            _ if installs => Self::Install,
            None => Self::Setting,
            Some(program) if is_listed("cd export echo", program) => Self::Setting,
            Some(program) if is_listed("source . eval", program) => Self::Sourcing,
            Some(program) if is_listed(HOUSEKEEPING, program) => Self::Housekeeping,
            _ if ci_checks::calls_linter(&words) => Self::Linter,
            _ => Self::Other,
        }
    }

    /// Returns true if a step of this kind can find a fault in the code.
    pub fn can_find_faults(self) -> bool {
        matches!(self, Self::Linter | Self::Install | Self::Other)
    }
}

/// A `Chain` holds the steps of a command in order, and which of them a failure keeps from running.
pub(super) struct Chain {
    pub steps: Vec<Step>,
    /// False if the command may have steps that could not be read.
    pub is_complete: bool,
    /// Each pair says that a failure among the first steps keeps the second from running.
    stops: Vec<(Range<usize>, Range<usize>)>,
    /// Each pair holds a branch of a condition and the branches after it, which do not run with it.
    branches: Vec<(Range<usize>, Range<usize>)>,
}

impl Chain {
    /// Reads `command`. `read` returns the text of a file in the command's folder.
    pub fn of(command: &str, read: &dyn Fn(&str) -> String) -> Self {
        let chain =
            Self { steps: Vec::new(), is_complete: true, stops: Vec::new(), branches: Vec::new() };
        let (make_flags, conditions) = (Vec::new(), Vec::new());
        let mut reader = Reader { chain, read, scripts: 0, make_flags, conditions };
        reader.add_script(command, "");
        reader.chain
    }

    /// Returns the steps that could find a fault, and that do not run if the step at `failed` fails.
    pub fn skipped_after(&self, failed: usize) -> impl Iterator<Item = &Step> {
        let [stops, branches] = [&self.stops, &self.branches].map(|pairs| {
            pairs
                .iter()
                .filter(|pair| pair.0.contains(&failed))
                .map(|pair| &pair.1)
                .collect::<Vec<_>>()
        });
        let is_skipped = move |at: &usize| {
            stops.iter().any(|it| it.contains(at)) && !branches.iter().any(|it| it.contains(at))
        };
        let skipped = (0..self.steps.len()).filter(is_skipped).map(|at| &self.steps[at]);
        skipped.filter(|step| step.kind.can_find_faults())
    }
}

struct Reader<'a> {
    chain: Chain,
    read: &'a dyn Fn(&str) -> String,
    /// The number of scripts that have been read.
    scripts: usize,
    /// The flags of the calls of make that are being read.
    make_flags: Vec<String>,
    /// For each open condition, the step at which each of its branches starts.
    conditions: Vec<Vec<usize>>,
}

impl Reader<'_> {
    fn add_script(&mut self, script: &str, dir: &str) {
        self.scripts += 1;
        if self.scripts > shell::MAX_SCRIPTS {
            self.chain.is_complete = false;
            return;
        }
        let shebang = script.lines().next().filter(|line| line.starts_with("#!"));
        let mut exits_on_error = shebang.is_some_and(shell::has_exit_flag);
        let (mut dir, mut stopping) = (dir.to_owned(), Vec::new());
        for Command { text, has_and } in commands_of(&script.replace("$(MAKE)", "make")) {
            let start = self.chain.steps.len();
            self.note_branch(&text);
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

    /// Records that `command` starts or ends a branch of a condition, if it does.
    fn note_branch(&mut self, command: &str) {
        let at = self.chain.steps.len();
        match (command.split(' ').next(), self.conditions.last_mut()) {
            (Some("if"), _) => self.conditions.push(vec![at + 1]),
            (Some("else" | "elif"), Some(starts)) => starts.push(at),
            (Some("fi"), _) => {
                let starts = self.conditions.pop().unwrap_or_default();
                self.chain.branches.extend(starts.windows(2).map(|it| (it[0]..it[1], it[1]..at)));
            }
            _ => {}
        }
    }

    /// Adds the steps of the `scripts` that one call of make runs in `dir`.
    fn add_make(&mut self, words: &[String], scripts: &[String], dir: &str) {
        let text = shell::chosen_makefile(words, dir, self.read);
        self.chain.is_complete &= makefile::includes(&text).next().is_none();
        let outer_flags = self.make_flags.len();
        self.make_flags.extend(words.iter().filter(|word| word.starts_with('-')).cloned());
        let has_flag = |flags: &str| self.make_flags.iter().any(|flag| is_listed(flags, flag));
        let has_no_recipe = scripts.iter().all(|script| script.starts_with("make "));
        let goes_on =
            has_flag("-i --ignore-errors") || has_flag("-k --keep-going") && has_no_recipe;
        let ranges = self.add_scripts(scripts, dir);
        self.make_flags.truncate(outer_flags);
        if !goes_on {
            self.add_stops(ranges);
        }
    }

    /// Adds the steps of each script, and returns their positions.
    fn add_scripts(&mut self, scripts: &[String], dir: &str) -> Vec<Range<usize>> {
        let add = |script: &String| {
            let start = self.chain.steps.len();
            self.add_script(script, dir);
            start..self.chain.steps.len()
        };
        scripts.iter().map(add).collect()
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
        let (start, program) = (self.chain.steps.len(), words.first().map_or("", String::as_str));
        if program == "make" {
            self.add_make(&words, &scripts, &folder);
        } else {
            let ranges = self.add_scripts(&scripts, &folder);
            self.add_stops(ranges);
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
    let mut names =
        words.iter().filter(|it| !it.contains(' ')).filter_map(|it| it.rsplit('/').next());
    let is_one_tool = javascript::workspaces::runs_other_packages(words)
        || names.any(|name| is_listed(WRAPPERS, name))
        || scripts.iter().any(|it| it.len() > MAX_SCRIPT_BYTES || is_in_another_language(it));
    if is_one_tool { Vec::new() } else { scripts }
}

/// Returns true if the first line of `script` names an interpreter that is no shell.
fn is_in_another_language(script: &str) -> bool {
    let shebang = script.lines().next().and_then(|line| line.strip_prefix("#!"));
    shebang.is_some_and(|it| !it.split(['/', ' ']).any(|word| is_listed("sh bash dash zsh", word)))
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
