//! This module rewrites a validation so that it runs only some of its tests.
//!
//! A rewritten command never runs a test that the validation itself leaves out. Each language's
//! `only_tests` therefore adds a filter, and gives up if the command has a filter already.

use std::collections::BTreeSet;

use super::javascript::{self, package_json};
use super::{ALL, shell};
use crate::domain::limits;

/// `WantedTests` describes the tests that a command is narrowed to.
#[derive(Default)]
pub struct WantedTests<'a> {
    /// The tests' names, as the source or a test runner spells them.
    pub names: BTreeSet<&'a str>,
    /// The files that define the tests, relative to the project's folder. Empty if they are unknown.
    pub files: Vec<&'a str>,
}

impl WantedTests<'_> {
    /// Returns the name of each test's function, or `None` if a test has no such name.
    pub(super) fn functions(&self) -> Option<Vec<&str>> {
        // The function's name comes after any file or package, and before any parameters or subtest.
        fn function(name: &str) -> Option<&str> {
            let name = name.split(" (").next()?.split('[').next()?;
            let name = name.rsplit([' ', ':']).next()?.split('/').next()?;
            let is_word = name.chars().all(|c| c.is_ascii_alphanumeric() || c == '_');
            (is_word && !name.is_empty()).then_some(name)
        }
        let names = self.names.iter().map(|name| function(name));
        names.collect::<Option<BTreeSet<_>>>().map(Vec::from_iter)
    }

    /// Returns a regular expression, quoted for the shell, that matches each test's title.
    pub(super) fn title_pattern(&self) -> Option<String> {
        let pattern = |name: &&str| {
            // A title comes after its suites, and a placeholder in it stands for any text.
            let title =
                name.rsplit(" › ").next()?.rsplit(" > ").next()?.split(['%', '$']).next()?;
            let escape =
                |c: char| r"\^.|?*+()[]{}/".contains(c).then_some('\\').into_iter().chain([c]);
            (!title.is_empty()).then(|| title.chars().flat_map(escape).collect::<String>())
        };
        let patterns = self.names.iter().map(pattern).collect::<Option<Vec<_>>>()?;
        shlex::try_quote(&patterns.join("|")).ok().map(Into::into)
    }
}

/// Returns a command that runs the `wanted` tests of `validation`, if that ends by calling a test
/// runner which can select tests. `read` returns the text of a file in the project's folder.
pub fn command(
    validation: &str,
    wanted: &WantedTests,
    read: &dyn Fn(&str) -> String,
) -> Option<String> {
    (1..=limits::NAMED_TESTS).contains(&wanted.names.len()).then_some(())?;
    let chain = package_script(validation, read).unwrap_or_else(|| validation.into());
    let (before, last) = chain.split_at(chain.rfind("&&").map_or(0, |at| at + 2));
    let is_plain =
        !chain.contains([';', '\n', '|', '#', '`', '(']) && !last.contains(['&', '<', '>']);
    // The files' paths are wrong for a command that enters another folder.
    let files = if before.contains("cd ") { Vec::new() } else { wanted.files.clone() };
    let wanted = WantedTests { names: wanted.names.clone(), files };
    let narrowed = ALL.iter().find_map(|language| (language.only_tests)(last.trim(), &wanted));
    Some(format!("{before} {}", narrowed.filter(|_| is_plain)?).trim().into())
}

/// Returns the commands that `npm test` or the like would run, without the linters among them.
fn package_script(command: &str, read: &dyn Fn(&str) -> String) -> Option<String> {
    let words: Vec<_> = command.split_whitespace().collect();
    let ([manager, "run", name] | [manager, name]) = words[..] else { return None };
    // `bun test` starts Bun's own test runner, and not the project's script.
    (javascript::PACKAGE_MANAGERS.contains(&manager) && words != ["bun", "test"]).then_some(())?;
    let scripts = package_json::scripts(&read("package.json"));
    let script = |name: &str| scripts.iter().find(|it| it.0 == name).map(|it| it.1.clone());
    let chain: Vec<_> = script(&format!("pre{name}")).into_iter().chain([script(name)?]).collect();
    Some(shell::PACKAGE_PATH.to_owned() + &super::chains::without_linters(&chain.join(" && ")))
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_command_is_narrowed_only_by_a_filter_that_adds_no_test() {
        let wanted = WantedTests { names: ["a", "m::b"].into(), files: vec!["test/x.js"] };
        let package = r#"{"scripts": {"pretest": "make", "test": "eslint . && jest", "t": "x"}}"#;
        for (validation, expected) in [
            ("python3 -m pytest -q", Some("python3 -m pytest -q -k 'a or b'")),
            ("cd api && pytest", Some("cd api && pytest -k 'a or b'")),
            ("pytest -k slow", None),
            ("pytest | tail", None),
            (
                "python3 -m unittest discover -s t",
                Some("python3 -m unittest discover -s t -k a -k b"),
            ),
            ("go test ./...", Some("go test ./... -run '^(a|b)$'")),
            ("cargo test -p app", Some("cargo test -p app -- a b")),
            ("cargo test parse", None),
            ("cargo test -- --skip slow", None),
            ("cargo nextest run", Some("cargo nextest run -- a b")),
            ("npx vitest run", Some("npx vitest run test/x.js")),
            ("jest src", Some("jest src -t 'a|m::b'")),
            ("cd web && jest", Some("cd web && jest -t 'a|m::b'")),
            ("mocha", Some("mocha --grep 'a|m::b'")),
            ("node --test", Some("node --test test/x.js")),
            ("node --test t/", Some("node --test --test-name-pattern='a|m::b' t/")),
            ("npm test", Some("make && jest test/x.js")),
            ("npm run t", None),
            ("make test", None),
        ] {
            let narrowed = command(validation, &wanted, &|_| package.into());
            let narrowed =
                narrowed.map(|it| it.replace(shell::PACKAGE_PATH, "").replace("  ", " "));
            assert_eq!(narrowed.as_deref(), expected, "{validation}");
        }
    }
}
