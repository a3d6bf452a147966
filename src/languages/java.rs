//! This module defines Java, with Maven and Gradle. Its tests are counted from the JUnit files that
//! those tools write.

use super::functions::Function;
use super::mutants::FunctionSyntax;
use tree_sitter::Node;

use super::allowed_commands::AllowedCommands;
use super::syntax::{self, Syntax};
use super::{Language, ProjectFiles};

pub const LANGUAGE: Language = Language {
    syntaxes: &[Syntax {
        extensions: &["java"],
        grammar: || tree_sitter_java::LANGUAGE.into(),
        test_name,
        functions: &FUNCTIONS,
    }],
    test_files: &["**/*{Test,Tests}.{java,kt,scala}"],
    skip_markers: &["@Disabled", "@Ignore"],
    test_command,
    keep_going_flags: &[
        ("mvn test", "--fail-at-end"),
        ("mvnw test", "--fail-at-end"),
        ("gradle test", "--continue"),
        ("gradlew test", "--continue"),
    ],
    linter_config: &["**/{checkstyle,spotbugs,pmd}*.xml"],
    starts_failure: |line| {
        let is_of_maven = line.ends_with("<<< FAILURE!") || line.ends_with("<<< ERROR!");
        (is_of_maven || line.contains(" > ") && line.ends_with(" FAILED")).then_some(0)
    },
    skipped_module_lines: &[("[INFO] ", " SKIPPED")],
    allowed_commands: &[AllowedCommands {
        commands: "mvn test, mvn verify, ./mvnw test, ./mvnw verify, gradle test, gradle check, \
                   ./gradlew test, ./gradlew check",
        switches: "-q --quiet --offline",
        options: "-Dtest --tests --filter",
        takes_names: false,
    }],
    runner_detection: &["\"org.junit", "\"surefire", "\"org.gradle.test"],
    ..Language::NONE
};

const FUNCTIONS: FunctionSyntax = FunctionSyntax {
    kinds: &["method_declaration", "constructor_declaration"],
    is_test_only: |_, _| false,
    early_returns,
    old_body: "if (true) $",
    skipped: "{ if (false) { $ } }",
    never: "(false && ($))",
    flipped: "(!($))",
    line_comment: "//",
};

fn early_returns(function: &Function) -> Vec<String> {
    let values: &[_] = match function.field("type") {
        None | Some("void") => &[""],
        Some("boolean") => &["false", "true"],
        Some("byte" | "short" | "int" | "long" | "char" | "float" | "double") => &["0"],
        Some(_) => &["null"],
    };
    values.iter().map(|value| format!("if (true) return {value};")).collect()
}

fn test_command(project: &dyn ProjectFiles) -> Option<String> {
    let tools = [
        ("gradlew", "./gradlew test"),
        ("mvnw", "./mvnw test"),
        ("pom.xml", "mvn test"),
        ("build.gradle", "gradle test"),
        ("build.gradle.kts", "gradle test"),
    ];
    tools.into_iter().find(|(file, _)| project.has(file)).map(|(_, command)| command.into())
}

/// Returns the name of a method that has an annotation such as `@Test` or `@ParameterizedTest`.
fn test_name<'a>(node: Node, source: &'a str) -> Option<&'a str> {
    let name = syntax::field(node, "method_declaration", "name", source)?;
    let (modifiers, mut cursor) = (node.child(0)?, node.walk());
    let mut annotations =
        modifiers.children(&mut cursor).filter_map(|it| it.child_by_field_name("name"));
    annotations.any(|annotation| syntax::text(annotation, source).ends_with("Test")).then_some(name)
}
