//! This module defines Java, with Maven and Gradle. Its tests are counted from the JUnit files that
//! those tools write.

use tree_sitter::Node;

use super::allowed_commands::AllowedCommands;
use super::census::CensusBuilder;
use super::functions::Function;
use super::mutants::FunctionSyntax;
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
    without_fail_fast,
    linter_config: &["**/{checkstyle,spotbugs,pmd}*.xml"],
    starts_failure: |line| {
        let is_of_maven = line.ends_with("<<< FAILURE!") || line.ends_with("<<< ERROR!");
        (is_of_maven || line.contains(" > ") && line.ends_with(" FAILED")).then_some(0)
    },
    read_build_log,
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

/// Adds the flag without which Maven or Gradle stops at its first failing module.
fn without_fail_fast(command: &str) -> Option<String> {
    let (program, arguments) = command.split_once(' ')?;
    let (flag, alternatives): (_, &[_]) = match program.rsplit('/').next()? {
        "mvn" | "mvnw" => ("--fail-at-end", &["--fail-fast", "--fail-never", "-fae", "-ff", "-fn"]),
        "gradle" | "gradlew" => ("--continue", &["--no-continue"]),
        _ => return None,
    };
    let has_choice = arguments.split(' ').any(|it| it == flag || alternatives.contains(&it));
    (!has_choice).then(|| format!("{program} {flag} {arguments}"))
}

/// Records the modules that have no JUnit report, because they did not compile or because the build
/// stopped before them.
fn read_build_log(command: &str, lines: &[&str], count: &mut CensusBuilder) {
    for line in lines {
        if let Some(rest) = line.strip_prefix("Execution failed for task '") {
            // Gradle does not list the tasks that it leaves out.
            count.census.stopped_early |= !command.contains("--continue");
            let task = rest.split('\'').next().unwrap_or_default();
            if task.contains(":compile") {
                count.add_unloaded(task);
            }
        } else if let Some(rest) = line.strip_prefix("[ERROR] Failed to execute goal ")
            && let Some((_, rest)) = rest.split_once(" on project ")
            && let Some((module, _)) = rest.split_once(": Compilation failure")
        {
            count.add_unloaded(module);
        }
        count.census.stopped_early |= line.starts_with("[INFO] ") && line.ends_with(" SKIPPED");
    }
}

/// Returns the name of a method that has an annotation such as `@Test` or `@ParameterizedTest`.
fn test_name<'a>(node: Node, source: &'a str) -> Option<&'a str> {
    let name = syntax::field(node, "method_declaration", "name", source)?;
    let (modifiers, mut cursor) = (node.child(0)?, node.walk());
    let mut annotations =
        modifiers.children(&mut cursor).filter_map(|it| it.child_by_field_name("name"));
    annotations.any(|annotation| syntax::text(annotation, source).ends_with("Test")).then_some(name)
}

#[cfg(test)]
mod tests {
    use crate::languages::{census, without_fail_fast};

    #[test]
    fn a_build_is_told_to_go_on_unless_its_command_has_chosen() {
        for (command, expected) in [
            ("mvn test", Some("mvn --fail-at-end test")),
            ("./mvnw -q verify", Some("./mvnw --fail-at-end -q verify")),
            ("./gradlew test", Some("./gradlew --continue test")),
            ("gradle test --continue", None),
            ("mvn -ff test", None),
            ("make gradle", None),
        ] {
            assert_eq!(without_fail_fast(command).as_deref(), expected, "{command}");
        }
    }

    #[test]
    fn the_build_log_shows_the_modules_that_have_no_report() {
        let report = r#"<testsuite><testcase classname="A" name="one"/></testsuite>"#;
        let failed = |task: &str| format!("Execution failed for task ':b:{task}'.");
        let not_compiled = "[\x1b[1;31mERROR\x1b[m] Failed to execute goal a:b:1:testCompile \
            (default-testCompile) on project \x1b[36mb\x1b[m: Compilation failure";
        for (command, output, stopped_early, unloaded) in [
            ("gradle test", "BUILD SUCCESSFUL in 1s", false, 0),
            ("gradle test", &failed("test"), true, 0),
            ("gradle --continue test", &failed("test"), false, 0),
            ("gradle --continue test", &failed("compileTestKotlin"), false, 1),
            ("mvn test", "[INFO] b ....... SKIPPED", true, 0),
            ("mvn test", not_compiled, false, 1),
        ] {
            let census = census::read_junit([report.into()].into_iter(), command, output).unwrap();
            assert_eq!(
                (census.stopped_early, census.unloaded),
                (stopped_early, unloaded),
                "{output}"
            );
        }
    }
}
