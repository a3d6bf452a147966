//! This module defines Java, with Maven and Gradle. Its tests are counted from the JUnit files that
//! those tools write.

use tree_sitter::Node;

use super::allowed_commands::AllowedCommands;
use super::census::CensusBuilder;
use super::functions::Function;
use super::mutants::FunctionSyntax;
use super::syntax::{self, Syntax};
use super::{Language, ProjectFiles, Version};

pub const LANGUAGE: Language = Language {
    syntaxes: &[Syntax {
        extensions: &["java"],
        grammar: || tree_sitter_java::LANGUAGE.into(),
        test_name,
        functions: &FUNCTIONS,
    }],
    test_files: &["**/*{Test,Tests}.{java,kt,scala}"],
    skip_markers: &["@Disabled", "@Ignore"],
    version: Some(Version { command: "java --version", files: &[".java-version"] }),
    test_command,
    fail_fast_rewrite,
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

/// Adds the flag without which Maven or Gradle stops at its first failing module. Also drops Maven's
/// flag for quiet output, which hides the modules that it skips.
fn fail_fast_rewrite(command: &str) -> Option<String> {
    let (program, arguments) = command.split_once(' ')?;
    let mut words: Vec<_> = arguments.split(' ').collect();
    let (flag, alternatives): (_, &[_]) = match program.rsplit('/').next()? {
        "mvn" | "mvnw" => {
            // A later word may belong to another command, or be quoted.
            let own = words.iter().position(|it| it.contains(['&', '|', ';', '"', '\'']));
            let later = words.split_off(own.unwrap_or(words.len()));
            words.retain(|it| !["-q", "--quiet"].contains(it));
            words.extend(later);
            ("--fail-at-end", &["--fail-fast", "--fail-never", "-fae", "-ff", "-fn"])
        }
        "gradle" | "gradlew" => ("--continue", &["--no-continue"]),
        _ => return None,
    };
    if !words.iter().any(|it| *it == flag || alternatives.contains(it)) {
        words.insert(0, flag);
    }
    Some(format!("{program} {}", words.join(" "))).filter(|rewritten| rewritten != command)
}

/// Records the Gradle tasks and Maven goals that failed, and whether the build may have left out tests.
fn read_build_log(command: &str, lines: &[&str], count: &mut CensusBuilder) {
    let has = |is_sign: fn(&str) -> bool| lines.iter().any(|line| is_sign(line));
    // Gradle does not list the tasks that it leaves out, and Maven does so only if it is not quiet.
    let gradle_went_on = command.contains("--continue");
    let maven_went_on = has(|it| it.ends_with("[INFO] BUILD FAILURE"));
    let last_step = last_step(command);
    for line in lines {
        let failed = (failed_gradle_task(line).map(|it| (it, gradle_went_on)))
            .or_else(|| failed_maven_goal(line).map(|it| (it, maven_went_on)));
        let Some((target, went_on)) = failed else { continue };
        let step = target.rsplit(':').next().unwrap_or_default();
        // Both tools leave out the steps that follow a failed one, and those may run tests too.
        count.census.stopped_early |= !went_on || last_step != Some(step);
        if step.to_lowercase().contains("compile") {
            count.add_unloaded(&target);
        }
        count.add_failed_target(&target);
    }
    count.census.stopped_early |= has(|it| it.contains("[INFO] ") && it.ends_with(" SKIPPED"));
    count.census.unfinished |= has(|it| {
        it.contains("The forked VM terminated without properly saying goodbye")
            || it.contains("'Gradle Test Executor ") && it.contains("non-zero exit value")
    });
}

/// Returns the last Gradle task or Maven phase that a command asks for, without its module.
fn last_step(command: &str) -> Option<&str> {
    const TAKING_VALUES: [&str; 10] =
        ["-pl", "--projects", "-f", "-s", "-P", "-T", "-p", "-x", "--tests", "--console"];
    let words: Vec<_> = command.split_whitespace().collect();
    let is_step = |pair: &&[&str]| !pair[1].starts_with('-') && !TAKING_VALUES.contains(&pair[0]);
    words.windows(2).rfind(is_step)?[1].rsplit(':').next()
}

/// Returns the path of the task, such as `:cart:test`, whose failure a line of Gradle's reports.
fn failed_gradle_task(line: &str) -> Option<String> {
    Some(line.strip_prefix("Execution failed for task '")?.split_once('\'')?.0.into())
}

/// Returns the module and the goal, such as `cart:test`, whose failure a line of Maven's reports. A
/// module whose dependencies are missing fails before any goal.
fn failed_maven_goal(line: &str) -> Option<String> {
    // A line may start with the time.
    let (_, rest) = line.split_once("[ERROR] Failed to execute goal ")?;
    let (plugin, rest) = rest.split_once("on project ")?;
    let goal = plugin.split(' ').next()?.rsplit(':').next().filter(|it| !it.is_empty());
    Some(format!("{}:{}", rest.split(':').next()?, goal.unwrap_or("dependencies")))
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
    use crate::languages::{census, fail_fast_rewrite};

    #[test]
    fn a_build_is_told_to_go_on_unless_its_command_has_chosen() {
        for (command, expected) in [
            ("mvn test", Some("mvn --fail-at-end test")),
            ("./mvnw -q verify", Some("./mvnw --fail-at-end verify")),
            ("mvn -fae -q test && grep -q a b", Some("mvn -fae test && grep -q a b")),
            ("./gradlew test", Some("./gradlew --continue test")),
            ("gradle test --continue", None),
            ("mvn -ff test", None),
            ("make gradle", None),
        ] {
            assert_eq!(fail_fast_rewrite(command).as_deref(), expected, "{command}");
        }
    }

    #[test]
    fn the_build_log_shows_what_the_reports_cannot() {
        let report = r#"<testsuite><testcase classname="A" name="one"/></testsuite>"#;
        let task = |name: &str| format!("Execution failed for task ':b:{name}'.");
        let goal = |name: &str| {
            format!(
                "[\x1b[1;31mERROR\x1b[m] Failed to execute goal {name}on project \x1b[36mb\x1b[m: No"
            )
        };
        let tests = goal("a:surefire:2:test (default-test) ");
        let aloud = |text: &str| format!("[INFO] BUILD FAILURE\n{text}");
        let crash = "\n> Process 'Gradle Test Executor 2' finished with non-zero exit value 3";
        for (command, output, target, is_complete, unloaded) in [
            ("gradle test", "BUILD SUCCESSFUL in 1s".into(), "", true, 0),
            ("gradle test", task("test"), ":b:test", false, 0),
            ("gradle --continue test", task("test"), ":b:test", true, 0),
            ("gradle --continue test", task("test") + crash, ":b:test", false, 0),
            ("gradle --continue check", task("test"), ":b:test", false, 0),
            ("gradle --continue clean :b:unit --tests A", task("unit"), ":b:unit", true, 0),
            ("gradle --continue test", task("compileTestJava"), ":b:compileTestJava", false, 1),
            ("mvn test", aloud(&tests), "b:test", true, 0),
            ("mvn test -pl b", format!("1 [INFO] BUILD FAILURE\n2 {tests}"), "b:test", true, 0),
            ("mvn verify", aloud(&tests), "b:test", false, 0),
            ("mvn -q test", tests.clone(), "b:test", false, 0),
            ("mvn test", aloud(&tests) + "\n[INFO] c ... SKIPPED", "b:test", false, 0),
            ("mvn test", aloud(&goal("")), "b:dependencies", false, 0),
            ("mvn test", aloud(&goal("a:c:1:testCompile (x) ")), "b:testCompile", false, 1),
        ] {
            let census =
                census::read_junit([(String::new(), report.into())].into_iter(), command, &output)
                    .unwrap();
            let targets = census.failed_targets.clone().unwrap_or_default().concat();
            let found = (&*targets, census.is_complete(), census.unloaded);
            assert_eq!(found, (target, is_complete, unloaded), "{output}");
        }
    }
}
