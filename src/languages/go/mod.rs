//! This module defines Go, whose tests run with `go test`.

mod output;

use super::functions::Function;
use super::mutants::FunctionSyntax;
use tree_sitter::Node;

use super::allowed_commands::AllowedCommands;
use super::syntax::{self, Syntax};
use super::{Language, Version};

pub const LANGUAGE: Language = Language {
    syntaxes: &[Syntax {
        extensions: &["go"],
        grammar: || tree_sitter_go::LANGUAGE.into(),
        test_name,
        functions: &FUNCTIONS,
    }],
    test_files: &["**/*{_test,_tests,-test}.go", "**/*.golden"],
    skip_markers: &["t.Skip"],
    runner_config: &["**/.golangci.*"],
    package_file: Some("go.mod"),
    version: Some(Version { command: "go version", files: &[".go-version"] }),
    // Without `-v`, Go lists only its packages and not its tests.
    test_command: |project| project.has("go.mod").then(|| "go test -v ./...".into()),
    allowed_commands: &[
        AllowedCommands {
            commands: "go test, go vet, go build",
            switches: "-v -race -short -cover -failfast",
            options: "-run -skip -count -timeout -tags",
            takes_names: true,
        },
        AllowedCommands {
            commands: "golangci-lint run",
            switches: "--quiet --strict",
            options: "",
            takes_names: true,
        },
    ],
    runner_commands: &["go test"],
    // With `-v`, a test's messages come before its result.
    starts_failure: |line| {
        (line.starts_with("--- FAIL: ") || line.starts_with("panic: ")).then_some(20)
    },
    linter_config: &["**/{.golangci.*,staticcheck.conf}"],
    readers: &[("go test", output::go_test)],
    kill_lines: &[("signal: killed", "killed"), ("signal: terminated", "terminated")],
    timeout_lines: &["panic: test timed out after "],
    only_tests: |command, wanted| {
        let names = wanted.functions()?;
        let is_plain = command.starts_with("go test ") && !command.contains("-run");
        is_plain.then(|| format!("{command} -run '^({})$'", names.join("|")))
    },
    runner_detection: &["testing.Testing()", "Lookup(\"test.", "os.Args[0], \".test\""],
    ..Language::NONE
};

const FUNCTIONS: FunctionSyntax = FunctionSyntax {
    kinds: &["function_declaration", "method_declaration", "func_literal"],
    is_test_only: |_, _| false,
    early_returns,
    old_body: "if true $;",
    skipped: "if false { $ }",
    never: "false && ($)",
    flipped: "!($)",
    line_comment: "//",
};

/// `*new(T)` is the zero value of any type `T`.
fn early_returns(function: &Function) -> Vec<String> {
    let Some(result) = function.node.child_by_field_name("result") else {
        return vec!["if true { return }".into()];
    };
    let mut types = Vec::new();
    if result.kind() == "parameter_list" {
        for declaration in result.named_children(&mut result.walk()) {
            let names = declaration.children_by_field_name("name", &mut result.walk()).count();
            types.extend(declaration.child_by_field_name("type").map(|it| vec![it; names.max(1)]));
        }
    } else {
        types.push(vec![result]);
    }
    let zero = |node: &Node| format!("*new({})", syntax::text(*node, function.source));
    let zeros = types.iter().flatten().map(zero).collect::<Vec<_>>().join(", ");
    let values = [&*zeros].into_iter().chain((zeros == "*new(bool)").then_some("true"));
    values.map(|values| format!("if true {{ return {values} }}")).collect()
}

fn test_name<'a>(node: Node, source: &'a str) -> Option<&'a str> {
    let name = syntax::field(node, "function_declaration", "name", source)?;
    ["Test", "Fuzz", "Example"].iter().any(|start| name.starts_with(start)).then_some(name)
}
