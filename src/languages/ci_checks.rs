//! This module finds the checks that a project already runs, in its CI files and its scripts.

use super::javascript::{self, package_json};
use super::{ProjectFiles, shell};

/// The programs and the names of scripts that check code without testing it.
const LINTERS: &str = "lint fmt format typecheck type-check types tsc clippy vet gofmt staticcheck \
    golangci-lint ruff black flake8 pylint isort mypy pyright eslint prettier biome checkstyle spotless";
/// The programs that rewrite files unless a flag tells them only to check.
const FORMATTERS: &str = "fmt format gofmt black isort prettier";
/// The words that show that a command installs, rewrites, tests or keeps running.
const UNSUITABLE: &str = "install add sync component echo test pytest fix --fix --write -w --watch";
const CI_FILES: [&str; 4] =
    [".gitlab-ci.yml", ".circleci/config.yml", ".travis.yml", "azure-pipelines.yml"];

/// Returns the commands that check types, lint or check formatting. Those in the CI files are
/// preferred, and otherwise they are the project's scripts and make targets.
pub fn propose(project: &dyn ProjectFiles) -> Vec<String> {
    let workflows = project.list(".github/workflows").into_iter();
    let files = workflows.map(|name| format!(".github/workflows/{name}"));
    let texts: Vec<_> = files.chain(CI_FILES.map(Into::into)).map(|it| project.read(&it)).collect();
    let mut found: Vec<_> = texts.iter().flat_map(|text| ci_commands(text)).collect();
    found.retain(|command| is_check(command, project));
    if found.is_empty() {
        let (manager, makefile) = (javascript::package_manager(project), project.read("Makefile"));
        let scripts = package_json::scripts(&project.read("package.json")).into_iter();
        let targets = makefile.lines().filter_map(|line| Some(line.split_once(':')?.0));
        let targets = targets.filter(|name| !name.contains([' ', '\t']));
        found.extend(scripts.map(|(name, _)| format!("{manager} run {name}")));
        found.extend(targets.map(|name| format!("make {name}")));
        found.retain(|command| is_check(command, project));
    }
    let mut seen = std::collections::HashSet::new();
    found.retain(|command| seen.insert(command.clone()));
    found
}

/// Returns true if `word` names a linter, a formatter or a type checker.
pub fn is_linter(word: &str) -> bool {
    is_listed(LINTERS, word)
}

/// Returns the one-line shell commands in a CI file, except those that run in another folder or use
/// the CI's own variables.
fn ci_commands(yaml: &str) -> Vec<String> {
    let steps = yaml.split("- name:").flat_map(|part| part.split("- uses:"));
    let lines =
        steps.filter(|step| !step.contains("working-directory:")).flat_map(|it| it.lines().skip(1));
    let command = |line: &str| {
        let line = line.trim().trim_start_matches("- ");
        let line = ["run:", "command:", "script:"]
            .iter()
            .find_map(|key| line.strip_prefix(key))
            .unwrap_or(line);
        let line = line.split(" #").next()?.trim();
        let line = line.strip_prefix('"').and_then(|it| it.strip_suffix('"')).unwrap_or(line);
        let is_plain = !line.contains(": ") && !line.contains('$') && !line.ends_with([':', '\\']);
        (is_plain && line.contains(' ') && !line.starts_with(['#', '-'])).then(|| line.to_owned())
    };
    lines.filter_map(command).collect()
}

fn is_check(command: &str, project: &dyn ProjectFiles) -> bool {
    let words = shell::words(command);
    let name = words.last().map_or("", |word| word);
    let script = match words.first().map(String::as_str) {
        Some("make") => shell::make_recipe(&project.read("Makefile"), name).join(" "),
        Some(program) if javascript::PACKAGE_MANAGERS.contains(&program) => {
            let mut scripts = package_json::scripts(&project.read("package.json")).into_iter();
            scripts.find(|script| script.0 == name).map(|script| script.1).unwrap_or_default()
        }
        _ => String::new(),
    };
    let text = format!("{command} {script}");
    let all = || text.split([' ', ':']);
    let formats = all().any(|word| is_listed(FORMATTERS, word));
    let only_checks = all().any(|word| word.contains("check") || word == "--diff");
    words.iter().take(3).flat_map(|word| word.split(':')).any(is_linter)
        && !all().any(|word| is_listed(UNSUITABLE, word))
        && (only_checks || !formats)
}

fn is_listed(list: &str, word: &str) -> bool {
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
                "uv run mypy src, ruff check ., cargo fmt --check",
            ),
            (
                &[("package.json", package), ("pnpm-lock.yaml", "")],
                "pnpm run lint, pnpm run format:check, pnpm run typecheck",
            ),
            (&[("Makefile", "lint:\n\tflake8\nfmt:\n\tblack .\ntest:\n\tpytest")], "make lint"),
            (&[(".gitlab-ci.yml", "vet:\n  script:\n    - go vet ./...")], "go vet ./..."),
        ];
        for (files, expected) in cases {
            assert_eq!(propose(&files).join(", "), expected);
        }
    }
}
