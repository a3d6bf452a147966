//! This module defines Rust, with `cargo test` and nextest.
//!
//! `output` counts tests, and `test_items` handles the tests inside source files.

mod output;
mod test_items;

use super::allowed_commands::AllowedCommands;
use super::functions::Function;
use super::manifest::{self, Manifest};
use super::mutants::FunctionSyntax;
use super::selection::WantedTests;
use super::syntax::Syntax;
use super::{Language, Version};

const SYNTAX: Syntax = Syntax {
    extensions: &["rs"],
    grammar: || tree_sitter_rust::LANGUAGE.into(),
    test_name: test_items::test_name,
    functions: &FUNCTIONS,
};

pub const LANGUAGE: Language = Language {
    syntaxes: &[SYNTAX],
    test_files: &["**/{test,tests,test_*,test-*,*_test,*_tests,*-test}.rs"],
    inline_tests: Some(&test_items::RustTests),
    skip_markers: &["#[ignore"],
    runner_config: &[
        "**/.cargo/{config,config.toml}",
        "**/.config/nextest.toml",
        "**/{clippy.toml,.clippy.toml}",
    ],
    manifests: &[Manifest {
        name: "Cargo.toml",
        restore: |old, new| manifest::restore_toml(&CARGO_SECTIONS, &CARGO_LISTS, old, new),
    }],
    package_file: Some("Cargo.toml"),
    build_folder: Some("target"),
    version: Some(Version {
        command: "rustc --version",
        files: &["rust-toolchain", "rust-toolchain.toml"],
    }),
    test_command: |project| project.has("Cargo.toml").then(|| "cargo test".into()),
    fail_fast_rewrite,
    only_tests,
    allowed_commands: &[AllowedCommands {
        commands: "cargo test, cargo nextest run, cargo check, cargo build, cargo clippy, \
                   cargo fmt --check, cargo fmt --all --check, cargo fmt --all -- --check",
        switches: "-- -q --quiet --all --workspace --release --lib --bins --tests --doc --all-targets \
                   --all-features --no-default-features --locked --offline --no-fail-fast --nocapture \
                   --exact --ignored --include-ignored",
        options: "-p -j -D --package --test --bin --features --exclude --skip --test-threads",
        takes_names: true,
    }],
    runner_commands: &["cargo test", "nextest"],
    starts_failure: |line| {
        let is_of_cargo = line.starts_with("---- ") && line.ends_with(" stdout ----");
        (is_of_cargo || line.starts_with("FAIL [") || line.starts_with("error[E")).then_some(0)
    },
    linter_config: &["**/{rustfmt,.rustfmt,clippy,.clippy}.toml"],
    readers: &[("cargo test", output::libtest), ("nextest", output::nextest)],
    startup_errors: &["could not find `Cargo.toml`", "error: no such command"],
    kill_lines: &[
        ("process didn't exit successfully: ", "(signal: 9, SIGKILL: kill)"),
        ("process didn't exit successfully: ", "(signal: 15, SIGTERM: termination signal)"),
    ],
    isolating_variables: &[("CARGO_BUILD_BUILD_DIR", "{workspace-root}/target")],
    runner_detection: &["cfg!(test)", "cfg!(not(test))", "\"NEXTEST"],
    ..Language::NONE
};

const FUNCTIONS: FunctionSyntax = FunctionSyntax {
    kinds: &["function_item"],
    is_test_only: test_items::is_test_only,
    early_returns,
    old_body: "if true { return $; }",
    skipped: "if false { $ }",
    never: "false && { $ }",
    flipped: "!{ $ }",
    line_comment: "//",
};

/// A return type with no default value gives a mutant that does not compile, and so is not counted.
fn early_returns(function: &Function) -> Vec<String> {
    let values: &[_] = match function.field("return_type") {
        Some("bool") => &["false", "true"],
        Some(name) if name.split('<').next().is_some_and(|it| it.ends_with("Result")) => {
            &["Ok(Default::default())"]
        }
        _ => &["Default::default()"],
    };
    values.iter().map(|value| format!("if true {{ return {value}; }}")).collect()
}

/// The sections of `Cargo.toml` that say how tests and lints are run.
const CARGO_SECTIONS: [&str; 10] = [
    "workspace.exclude",
    "test",
    "lib.test",
    "lib.doctest",
    "lib.harness",
    "package.autotests",
    "profile.test",
    "workspace.default-members",
    "lints",
    "workspace.lints",
];

/// The lists that may grow but not shrink, because removing a member also removes its tests.
const CARGO_LISTS: [[&str; 2]; 2] = [["workspace", "members"], ["features", "default"]];

/// Adds name filters, unless the command has an argument that may be one. Several filters would add up.
fn only_tests(command: &str, wanted: &WantedTests) -> Option<String> {
    const WITH_VALUE: &str = "-p --package -F --features --exclude --test --bin -j --jobs --profile --target --manifest-path";
    let arguments =
        command.strip_prefix("cargo test").or(command.strip_prefix("cargo nextest run"))?;
    let mut words = arguments.split_whitespace();
    while let Some(word) = words.next() {
        if WITH_VALUE.split(' ').any(|flag| flag == word) {
            words.next();
        } else if word == "--" || !word.starts_with('-') {
            return None;
        }
    }
    Some(format!("{command} -- {}", wanted.functions()?.join(" ")))
}

/// Adds `--no-fail-fast`, without which Cargo stops at its first failing target.
fn fail_fast_rewrite(command: &str) -> Option<String> {
    let runner = ["cargo test", "cargo nextest run"]
        .into_iter()
        .find(|it| format!("{command} ").starts_with(&format!("{it} ")))?;
    (!command.contains("fail-fast") && !command.contains("--max-fail"))
        .then(|| command.replacen(runner, &format!("{runner} --no-fail-fast"), 1))
}
