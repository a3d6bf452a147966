//! This module defines shell, make, and the languages that Nightsmith has no grammar for and
//! recognises only by file name.

use super::allowed_commands::AllowedCommands;
use super::{Language, ProjectFiles, tap};

pub const LANGUAGE: Language = Language {
    test_files: &[
        "testing",
        "**/*.{snap,bats}",
        "**/{test,tests}.{sh,rb,c,lua}",
        "**/{test_,test-}*.{sh,rb,c,cc,cpp,lua}",
        "**/*{_test,_tests,-test}.{sh,rb,c,cc,cpp,exs,dart}",
        "**/*{Test,Tests}.{cs,swift,php}",
        "**/*_spec.{rb,lua}",
        "spec/**/*.{rb,lua}",
    ],
    skip_markers: &["# SKIP"],
    runner_config: &["**/{.rspec,phpunit.xml,phpunit.xml.dist,.gitignore}"],
    test_command,
    allowed_commands: &[
        AllowedCommands {
            commands: "rspec, bundle exec rspec, mix test",
            switches: "--fail-fast",
            options: "-e --example --tag --only",
            takes_names: true,
        },
        AllowedCommands {
            commands: "dotnet test, swift test",
            switches: "-q --quiet --offline",
            options: "--filter",
            takes_names: false,
        },
        AllowedCommands {
            commands: "make test, make check, make lint, rake test, bundle exec rake test, deno test, zig build test",
            switches: "",
            options: "",
            takes_names: false,
        },
    ],
    interpreters: &["ruby", "perl", "php", "lua"],
    linter_config: &["**/{.ignore,.editorconfig,.pre-commit-config.yaml,.shellcheckrc,.rubocop*}"],
    readers: &[("TAP", tap::tap)],
    starts_failure: |line| (line.starts_with("not ok ") && !line.contains("# TODO")).then_some(0),
    startup_errors: &[
        "No rule to make target 'test'.",
        "No rule to make target 'check'.",
        "No targets specified and no makefile found",
        "bash: -c: line ",
        "bash: line 1: cd: ",
    ],
    kill_lines: &[
        ("make", "] Killed"),
        ("make", "] Terminated"),
        ("make", "] Error 137"),
        ("make", "] Error 143"),
    ],
    ..Language::NONE
};

fn test_command(project: &dyn ProjectFiles) -> Option<String> {
    let tools =
        [("mix.exs", "mix test"), ("Package.swift", "swift test"), (".rspec", "bundle exec rspec")];
    tools.into_iter().find(|(file, _)| project.has(file)).map(|(_, command)| command.into())
}
