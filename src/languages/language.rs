//! This module defines `Language`, which holds everything that differs between languages.

use super::allowed_commands::AllowedCommands;
use super::census::{CensusBuilder, OutputReader};
use super::manifest::Manifest;
use super::selection::WantedTests;
use super::syntax::Syntax;

/// A `Language` describes one programming language, with its package managers and test runners.
///
/// A definition fills in what applies, and takes the rest from `Language::NONE`.
pub struct Language {
    /// The grammars of the language's source files.
    pub syntaxes: &'static [Syntax],
    /// Globs of the language's test files, beyond those in a folder with a name such as `tests`.
    pub test_files: &'static [&'static str],
    /// The operations on tests that share a file with the code, if the language allows that.
    pub inline_tests: Option<&'static dyn InlineTests>,
    /// Code that skips a test, or that expects it to fail.
    pub skip_markers: &'static [&'static str],
    /// Statements that end the process with success.
    pub exit_statements: &'static [&'static str],

    /// Globs of the files that configure the language's test runners and linters.
    pub runner_config: &'static [&'static str],
    /// Globs of further files that configure linters, formatters and type checkers. The work may need
    /// to change them for its tests, so they are restored only for the setting `checks`.
    pub linter_config: &'static [&'static str],
    /// The files that configure tests only if they contain a certain text. Each entry is the start
    /// of a file name, and that text.
    pub shared_config: &'static [(&'static str, &'static str)],
    /// The files in which only some sections say how tests are run.
    pub manifests: &'static [Manifest],
    /// The name of the file that makes its folder a package.
    pub package_file: Option<&'static str>,

    /// The folder in which the language's tools keep dependencies. A reused checkout keeps it.
    pub build_folder: Option<&'static str>,
    /// The variables that keep the language's tools in one checkout from affecting another.
    pub isolating_variables: &'static [(&'static str, &'static str)],
    /// How dependencies are installed, if a fresh checkout needs that.
    pub installer: Option<Installer>,
    /// How the version of the compiler or the interpreter is chosen and shown.
    pub version: Option<Version>,

    /// Returns the project's usual test command, if the project is in this language.
    pub test_command: fn(&dyn ProjectFiles) -> Option<String>,
    /// Rewrites a command that would stop at its first failing target.
    pub fail_fast_rewrite: fn(&str) -> Option<String>,
    /// Rewrites a single call of a test runner to run only those of its tests that are wanted.
    pub only_tests: fn(&str, &WantedTests) -> Option<String>,
    /// Code that finds out whether it is being tested. Strings are written in double quotes.
    pub runner_detection: &'static [&'static str],
    /// The ending of a usual test command, and the flag that makes it continue after an error.
    pub keep_going_flags: &'static [(&'static str, &'static str)],
    /// The commands that an external caller may use as a validation without approval.
    pub allowed_commands: &'static [AllowedCommands],
    /// The programs that run the script which their argument names.
    pub interpreters: &'static [&'static str],
    /// Given a module's name as a command line spells it, returns the path of its file.
    pub module_file: fn(&str) -> Option<String>,
    /// The programs, besides `runner_commands`, whose `--config` flag names a file of the judge.
    pub configurable_programs: &'static [&'static str],
    /// The phrases which show that a script starts a test runner.
    pub runner_commands: &'static [&'static str],

    /// The name of each test runner, and the function that reads its output.
    pub readers: &'static [(&'static str, OutputReader)],
    /// Given a trimmed line that names a failing test, returns how many of the lines before it may
    /// belong to the test's message. Returns `None` for any other line.
    pub starts_failure: fn(&str) -> Option<usize>,
    /// Given a command and the lines of its output, adds what its JUnit reports cannot show.
    pub read_build_log: fn(&str, &[&str], &mut CensusBuilder),
    /// The messages that the language's tools print if a command fails before any test starts.
    pub startup_errors: &'static [&'static str],
    /// The start and the end of each line in which a tool reports that a child process was killed.
    pub kill_lines: &'static [(&'static str, &'static str)],
    /// The start of each line in which a test runner reports that it reached its own time limit.
    pub timeout_lines: &'static [&'static str],
}

impl Language {
    /// A language about which nothing is known.
    pub const NONE: Self = Self {
        syntaxes: &[],
        test_files: &[],
        inline_tests: None,
        skip_markers: &[],
        exit_statements: &[],
        runner_config: &[],
        linter_config: &[],
        shared_config: &[],
        manifests: &[],
        package_file: None,
        build_folder: None,
        isolating_variables: &[],
        installer: None,
        version: None,
        test_command: |_| None,
        fail_fast_rewrite: |_| None,
        only_tests: |_, _| None,
        runner_detection: &[],
        keep_going_flags: &[],
        allowed_commands: &[],
        interpreters: &[],
        module_file: |_| None,
        configurable_programs: &[],
        runner_commands: &[],
        readers: &[],
        starts_failure: |_| None,
        read_build_log: |_, _, _| {},
        startup_errors: &[],
        kill_lines: &[],
        timeout_lines: &[],
    };
}

/// A `Version` describes how the version of a language is chosen and shown.
pub struct Version {
    /// The command whose first line of output is the version.
    pub command: &'static str,
    /// The files from which version managers pick the version of this language alone.
    pub files: &'static [&'static str],
}

/// An `Installer` describes how a language's dependencies are installed into its `build_folder`.
pub struct Installer {
    /// The name of the file that lists the dependencies.
    pub manifest: &'static str,
    /// Each lockfile's name, and the command that installs from it. The first that exists is used.
    pub lockfiles: &'static [(&'static str, &'static str)],
    /// Given an install command and the manifest's text, returns the flags with which that command
    /// also installs what the tests need.
    pub test_flags: fn(&str, &str) -> String,
    /// Given the manifest's text, returns the command to use if there is no lockfile.
    pub without_lockfile: fn(&str) -> Option<&'static str>,
    /// The name prefixes of all files that can change what is installed.
    pub inputs: &'static [&'static str],
    /// Text in a manifest or a lockfile which shows that the install copies the project's own files.
    pub local_package_signs: &'static [&'static str],
}

/// `ProjectFiles` gives read access to a project's files, in a folder or in a commit. Paths are
/// relative to the project's folder.
pub trait ProjectFiles {
    /// Returns the names of the files directly in `folder`.
    fn list(&self, folder: &str) -> Vec<String>;

    /// Returns the text of a file, or an empty string if there is no such file.
    fn read(&self, path: &str) -> String;

    fn has(&self, path: &str) -> bool;

    /// Returns true if the project's folder, or one above it in the repository, has a file with
    /// this name.
    fn has_at_or_above(&self, name: &str) -> bool;
}

/// `InlineTests` provides the operations on source files that contain their own tests. Paths are
/// relative to the repository's root.
pub trait InlineTests: Sync {
    /// Returns `new` with the tests of `old` and no others, or `None` if it has those already.
    fn restore(&self, old: &str, new: &str) -> Option<String>;

    /// Returns `old` without the test items that `new` lacks, and then those items. Returns `None`
    /// if `new` lacks none.
    fn split_off_removed(&self, old: &str, new: &str) -> Option<(String, String)>;

    /// Returns the name of the module in the file at `path`, and the paths of the files that may
    /// declare it.
    fn declaration_of(&self, path: &str) -> Option<(String, Vec<String>)>;

    /// Returns the modules that `source` declares and that have files of their own.
    fn declared_modules(&self, source: &str) -> Vec<String>;

    /// Returns true if `source` declares the module `name` only for tests.
    fn declares_for_tests(&self, source: &str, name: &str) -> bool;

    /// Returns the path suffixes that the file of a module with this name may have.
    fn module_files(&self, name: &str) -> Vec<String>;

    /// Returns true if the file at `path` is compiled only when another file declares it.
    fn needs_declaration(&self, path: &str) -> bool;

    /// Returns a git pathspec for the source files, and a regular expression that finds those with
    /// tests.
    fn search_terms(&self) -> (&'static str, &'static str);
}
