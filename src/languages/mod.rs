//! This module holds what Nightsmith knows about each programming language and its tools.
//!
//! Each language is one `Language` value in a module of its own, and the rest of the program reads
//! `ALL`. To add a language, copy `go` and list the copy in `ALL`. This layer does no I/O, so the
//! code that inspects a tool's folders on disk is in `sandbox::build_cache` and `git::generated`.
//!
//! The other modules apply to all languages. `census`, `junit` and `tap` count tests, and `signs`
//! detects that tests did not run. `roles` classifies paths, `syntax` parses source code,
//! `functions` and `mutants` find changed functions and break them, `literals` finds special cases,
//! `hollow` finds tests that check nothing, `refactoring` follows renames and moves in tests,
//! `manifest` restores test settings, and `allowed_commands` checks commands against an allow list.
//! `shell` and `makefile` read commands, `chains` finds their steps, `selection` narrows them to some tests,
//! `excerpt` finds the failures in their output, and `ci_checks` finds the linters that a project runs.

pub mod allowed_commands;
pub mod census;
pub mod chains;
pub mod ci_checks;
pub mod excerpt;
pub mod functions;
mod go;
pub mod hollow;
mod java;
pub mod javascript;
mod junit;
mod language;
pub mod literals;
pub mod makefile;
pub mod manifest;
pub mod mutants;
mod others;
mod python;
pub mod refactoring;
pub mod roles;
mod rust;
pub mod selection;
pub mod shell;
pub mod signs;
pub mod syntax;
mod tap;

pub use self::language::{InlineTests, Installer, Language, ProjectFiles, Version};

/// All languages. In a project that has several, the first one gives the usual test command.
pub const ALL: [&Language; 6] = [
    &javascript::LANGUAGE,
    &rust::LANGUAGE,
    &go::LANGUAGE,
    &java::LANGUAGE,
    &others::LANGUAGE,
    &python::LANGUAGE,
];

/// Returns the entries of one of the lists in `Language`, for all languages.
pub fn each<T: 'static>(
    list: impl Fn(&Language) -> &'static [T] + Clone,
) -> impl Iterator<Item = &'static T> + Clone {
    ALL.into_iter().flat_map(list)
}

/// Returns the folders in which tools keep installed and built dependencies.
pub fn build_folders() -> impl Iterator<Item = &'static str> + Clone {
    ALL.into_iter().filter_map(|language| language.build_folder)
}

/// Returns the operations on tests inside the source file at `path`, if its language has such
/// tests.
pub fn inline_tests(path: &str) -> Option<&'static dyn InlineTests> {
    let has_file = |language: &&Language| language.syntaxes.iter().any(|it| it.has_file(path));
    ALL.into_iter().find(has_file)?.inline_tests
}

/// Returns the usual test command of each language in a project, the likeliest first.
pub fn test_commands(project: &dyn ProjectFiles) -> Vec<String> {
    let found: Vec<_> =
        ALL.iter().filter_map(|language| (language.test_command)(project)).collect();
    let has_make_target = || project.read("Makefile").lines().any(|line| line.starts_with("test:"));
    if found.is_empty() && has_make_target() { vec!["make test".into()] } else { found }
}

/// Returns the version files of the languages in which a project has no tests.
pub fn version_files_of_other_languages(project: &dyn ProjectFiles) -> Vec<&'static str> {
    let others = ALL.into_iter().filter(|language| (language.test_command)(project).is_none());
    others.flat_map(|language| &language.version).flat_map(|it| it.files).copied().collect()
}

/// Returns how each language's version is chosen and shown.
pub fn versions() -> impl Iterator<Item = &'static Version> {
    ALL.into_iter().filter_map(|language| language.version.as_ref())
}

/// Rewrites a command that stops at its first failure, so that every test runs. Returns `None` if
/// the command needs no change, or already has a flag for this.
pub fn fail_fast_rewrite(command: &str) -> Option<String> {
    ALL.iter().find_map(|language| (language.fail_fast_rewrite)(command))
}

/// Returns `command` with its `fail_fast_rewrite` applied, if it has one.
pub fn without_fail_fast(command: &str) -> String {
    fail_fast_rewrite(command).unwrap_or_else(|| command.into())
}

/// Rewrites a usual test command to run every test that it can, so that two failing runs can be
/// compared.
pub fn for_comparison(command: &str) -> String {
    let mut flags = each(|language| language.keep_going_flags);
    match flags.find(|(ending, _)| command.ends_with(ending)) {
        Some((_, flag)) => format!("{command} {flag}"),
        None => without_fail_fast(command),
    }
}

/// Returns the path of the file that holds `module`, as in `python -m tests.check`.
pub fn module_file(module: &str) -> Option<String> {
    ALL.iter().find_map(|language| (language.module_file)(module))
}

/// Returns true if a file with this name says which packages a project depends on.
pub fn lists_dependencies(name: &str) -> bool {
    const OTHERS: [&str; 5] = ["go.sum", "Cargo.lock", "pom.xml", "build.gradle", "requirements"];
    let installers = ALL.iter().filter_map(|language| language.installer.as_ref());
    let mut starts = installers.flat_map(|installer| installer.inputs).chain(&OTHERS);
    ALL.iter().any(|language| language.package_file == Some(name))
        || syntax::Syntax::of(name).is_none() && starts.any(|start| name.starts_with(start))
}
