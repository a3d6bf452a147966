//! This module finds the checks that a project already runs, in its CI files and its scripts.

use std::collections::HashSet;

use serde_json::Value;

use super::javascript::{self, package_json};
use super::{ProjectFiles, makefile, shell};

/// The programs and the names of scripts that check code without testing it.
const LINTERS: &str = "lint fmt format typecheck type-check check-types typing types tsc clippy vet gofmt staticcheck \
    golangci-lint ruff black flake8 pyflakes ty pylint isort mypy pyright eslint xo oxlint stylelint prettier biome \
    checkstyle spotless";
/// The programs that rewrite files unless a flag tells them only to check.
const FORMATTERS: &str = "fmt format gofmt black isort prettier";
/// The programs that start a linter which one of their arguments names.
const LAUNCHERS: &str =
    "npm pnpm yarn bun bunx make just python python3 cargo go uvx tox nox pipenv pdm hatch";
/// The words with which such a program does something else with a linter than run it.
const OTHER_VERBS: &str = "install add sync i get test";
/// The words that show that a command rewrites files, runs tests, keeps running or checks nothing.
const UNSUITABLE: &str = "fix --fix --write --watch --version --help pytest jest vitest mocha";
const CI_FILES: [&str; 4] =
    [".gitlab-ci.yml", ".circleci/config.yml", ".travis.yml", "azure-pipelines.yml"];

/// Returns the commands that check types, lint or check formatting. Those in the CI files are
/// preferred, and otherwise they are the project's scripts and make targets.
pub fn propose(project: &dyn ProjectFiles) -> Vec<String> {
    let workflows = project.list(".github/workflows").into_iter();
    let files = workflows.map(|name| format!(".github/workflows/{name}"));
    let mut found = Vec::new();
    for file in files.chain(CI_FILES.map(Into::into)) {
        let document = serde_saphyr::from_str(&project.read(&file)).unwrap_or_default();
        collect_commands(&document, "", &mut found);
    }
    found.retain(|(folder, command)| is_check(folder, command, project));
    if found.is_empty() {
        let (manager, makefile) =
            (javascript::package_manager(project), makefile::text(&|name| project.read(name)));
        let scripts = package_json::scripts(&project.read("package.json")).into_iter();
        let targets = makefile::targets(&makefile).filter(|name| !name.contains([' ', '\t']));
        let commands = scripts.map(|(name, _)| format!("{manager} run {name}"));
        let commands = commands.chain(targets.map(|name| format!("make {name}")));
        found.extend(commands.filter(|it| is_check("", it, project)).map(|it| (String::new(), it)));
    }
    let mut seen = HashSet::new();
    found.retain(|check| seen.insert(check.clone()));
    let in_folder = |(folder, command): (String, String)| match shlex::try_quote(&folder) {
        Ok(quoted) if !folder.is_empty() => format!("cd {quoted} && {command}"),
        _ => command,
    };
    found.into_iter().map(in_folder).collect()
}

/// Returns true if `word` names a linter, a formatter or a type checker.
pub fn is_linter(word: &str) -> bool {
    is_listed(LINTERS, word)
}

/// Returns true if the `words` of a simple command start a linter, by themselves or through a launcher.
pub fn calls_linter(words: &[String]) -> bool {
    let [program, args @ ..] = words else { return false };
    // A program may be named by its path, or by a variable of make such as `$(RUFF)`.
    let program = program.rsplit('/').next().unwrap_or(program);
    let program = program.trim_matches(['$', '(', ')']).to_lowercase();
    let mut args = args.iter().take_while(|word| !is_listed(OTHER_VERBS, word));
    is_linter(&program)
        || is_listed(LAUNCHERS, &program) && args.any(|word| word.split(':').any(is_linter))
}

/// Adds the shell commands in one part of a CI file to `found`, each with the folder that it runs in.
fn collect_commands(part: &Value, outer: &str, found: &mut Vec<(String, String)>) {
    let own = part["working-directory"]
        .as_str()
        .or(part["defaults"]["run"]["working-directory"].as_str());
    let folder = own.unwrap_or(outer);
    if part["continue-on-error"] == true || part["allow_failure"] == true {
        return;
    }
    // This is how the action for Cargo is given its command.
    if let (Some("actions-rs/cargo"), Some(command)) = (
        part["uses"].as_str().and_then(|it| it.split('@').next()),
        part["with"]["command"].as_str(),
    ) {
        let args = part["with"]["args"].as_str().unwrap_or_default();
        found.push((folder.into(), format!("cargo {command} {args}").trim_end().into()));
        return;
    }
    for item in part.as_array().into_iter().flatten() {
        collect_commands(item, folder, found);
    }
    for (key, value) in part.as_object().into_iter().flatten() {
        if ["run", "command", "script"].contains(&&**key) {
            let scripts =
                value.as_array().into_iter().flatten().chain([value]).filter_map(Value::as_str);
            let script = scripts.collect::<Vec<_>>().join("\n").replace("\\\n", "");
            let mut folder = folder.to_owned();
            for line in script.lines().map(str::trim) {
                match line.strip_prefix("cd ").filter(|inner| !inner.contains(['&', ';'])) {
                    Some(inner) => folder = shell::join_path(&folder, inner),
                    None => found.push((shell::join_path("", &folder), line.into())),
                }
            }
        }
        collect_commands(value, folder, found);
    }
}

/// Returns true if `command`, run in `folder`, checks the code, changes nothing, and fails by itself.
fn is_check(folder: &str, command: &str, project: &dyn ProjectFiles) -> bool {
    let read = |name: &str| project.read(&shell::join_path(folder, name));
    let text = format!("{command} {}", shell::called_text(command, &read).join(" "));
    let all = || text.split([' ', ':']);
    let formats =
        all().filter_map(|word| word.rsplit('/').next()).any(|it| is_listed(FORMATTERS, it));
    let only_checks = all().any(|word| word.contains("check") || ["--diff", "-c"].contains(&word));
    let is_launched = calls_linter(&shell::words(command.rsplit("&&").next().unwrap_or(command)));
    // The CI's own variables would not be set, and a pipeline may hide a failure.
    let is_plain = ![folder, command].iter().any(|it| it.contains(['$', '#', '|', ';']));
    is_plain
        && (is_launched || command.contains("pre-commit run --all-files"))
        && !all().any(|word| is_listed(UNSUITABLE, word))
        && (only_checks || !formats)
}

/// Returns true if `word` is one of the words in `list`.
pub(super) fn is_listed(list: &str, word: &str) -> bool {
    list.split(' ').any(|listed| listed == word)
}

#[cfg(test)]
mod tests {
    use super::*;

    impl ProjectFiles for &[(&str, &str)] {
        fn list(&self, folder: &str) -> Vec<String> {
            let names = self.iter().filter_map(|file| file.0.strip_prefix(folder));
            names.map(|name| name[1..].into()).collect()
        }

        fn read(&self, path: &str) -> String {
            self.iter().filter(|file| file.0 == path).map(|file| file.1).collect()
        }

        fn has(&self, path: &str) -> bool {
            self.iter().any(|file| file.0 == path)
        }

        fn has_at_or_above(&self, name: &str) -> bool {
            self.has(name)
        }
    }

    #[test]
    fn only_commands_that_check_without_rewriting_are_proposed() {
        let workflow = "jobs:\n  lint:\n    steps:\n    - run: pip install mypy ruff\n    - name: mypy types\n      \
            run: uv run mypy src\n    - name: Lint\n      run: |\n        ruff check .\n        ruff format .\n        \
            cargo fmt --check\n    - run: mypy ${{ matrix.dir }}\n    - name: Web\n      run: npm run lint\n      \
            working-directory: web";
        let package = r#"{"scripts": {"lint": "eslint .", "lint:fix": "eslint --fix .", "test": "jest",
            "format": "prettier --write .", "format:check": "prettier --check .", "typecheck": "tsc"}}"#;
        let cases: [(&[(&str, &str)], _); _] = [
            (
                &[(".github/workflows/ci.yml", workflow), ("package.json", package)],
                "uv run mypy src, ruff check ., cargo fmt --check, cd web && npm run lint",
            ),
            (
                &[("package.json", package), ("pnpm-lock.yaml", "")],
                "pnpm run lint, pnpm run format:check, pnpm run typecheck",
            ),
            (
                &[(
                    ".github/workflows/a.yml",
                    "jobs: {a: {steps: [{run: uv run tox run -e typing}, \
                    {uses: actions-rs/cargo@v1, with: {command: clippy, args: -- -D warnings}}]}}",
                )],
                "uv run tox run -e typing, cargo clippy -- -D warnings",
            ),
            (
                &[(
                    ".gitlab-ci.yml",
                    "a: {script: ['if ! black --check .; then', ruff --version, mkdir lint, bin/black ., \
                    'eslint || true', mypy src test, pnpm --filter web lint]}",
                )],
                "mypy src test, pnpm --filter web lint",
            ),
            (&[("Makefile", "lint:\n\tflake8\nfmt:\n\tblack .\ntest:\n\tpytest")], "make lint"),
            (&[(".gitlab-ci.yml", "vet:\n  script:\n    - go vet ./...")], "go vet ./..."),
        ];
        for (files, expected) in cases {
            assert_eq!(propose(&files).join(", "), expected);
        }
    }
}
