//! This module defines Python, with uv and Poetry, and with pytest and unittest.

mod output;

use super::functions::Function;
use super::mutants::{FunctionSyntax, returns_value};
use tree_sitter::Node;

use super::allowed_commands::AllowedCommands;
use super::manifest::{self, Manifest};
use super::selection::WantedTests;
use super::syntax::{self, Syntax};
use super::{Installer, Language, ProjectFiles, Version};

pub const LANGUAGE: Language = Language {
    syntaxes: &[Syntax {
        extensions: &["py"],
        grammar: || tree_sitter_python::LANGUAGE.into(),
        test_name,
        functions: &FUNCTIONS,
    }],
    test_files: &["**/{test,tests,test_*,test-*,*_test,*_tests,*-test}.py", "**/*.ambr"],
    skip_markers: &[
        "SkipTest",
        "skipTest",
        "pytest.skip",
        "importorskip",
        "xfail",
        "mark.skip",
        "unittest.skip",
        "expectedFailure",
    ],
    exit_statements: &[
        "os._exit(0)",
        "sys.exit(0)",
        "sys.exit()",
        "exit(0)",
        "exit()",
        "raise SystemExit",
        "raise SystemExit(0)",
    ],
    runner_config: &[
        "**/{conftest.py,pytest.ini,.pytest.ini,pytest.toml,.pytest.toml,tox.ini,noxfile.py}",
        // Python loads these files automatically, or in place of the test runner.
        "**/{sitecustomize.py,usercustomize.py,.venv}",
        "{pytest,_pytest,unittest,pytest.py,unittest.py}",
        "**/{.coveragerc,ruff.toml,.ruff.toml,mypy.ini,.flake8}",
    ],
    linter_config: &["**/{pyrightconfig.json,.mypy.ini,.pylintrc,pylintrc,.isort.cfg,ty.toml}"],
    manifests: &[
        Manifest {
            name: "pyproject.toml",
            restore: |old, new| manifest::restore_toml(&PYPROJECT_SECTIONS, &[], old, new),
        },
        Manifest { name: "setup.cfg", restore: restore_setup_cfg },
    ],
    package_file: Some("pyproject.toml"),
    build_folder: Some(".venv"),
    installer: Some(Installer {
        manifest: "pyproject.toml",
        lockfiles: &[
            ("uv.lock", "uv sync --frozen"),
            ("poetry.lock", "poetry install --no-interaction"),
        ],
        test_flags,
        without_lockfile: |_| None,
        inputs: &["pyproject.toml", "setup.", "uv.lock", "poetry.lock", "pdm.lock", "Pipfile"],
        local_package_signs: &["{ directory = ", "type = \"directory\"", "\"file:"],
    }),
    version: Some(Version {
        command: ".venv/bin/python --version || python3 --version",
        files: &[".python-version"],
    }),
    test_command,
    keep_going_flags: &[("-m pytest", "--continue-on-collection-errors")],
    allowed_commands: &[
        AllowedCommands {
            commands: "pytest, python -m pytest, python3 -m pytest, uv run pytest, uv run python -m pytest, \
                   poetry run pytest, poetry run python -m pytest",
            switches: "-q -qq -v -vv -x -s -ra -xvs --quiet --verbose --exitfirst --cov --cov=src --cov=. --strict-markers",
            options: "-k -m -n --maxfail --tb --durations --deselect --ignore",
            takes_names: true,
        },
        AllowedCommands {
            commands: "python -m unittest, python3 -m unittest, python -m unittest discover, python3 -m unittest discover",
            switches: "-q -v -f",
            options: "-k -s",
            takes_names: false,
        },
        AllowedCommands {
            commands: "ruff check, mypy, flake8, black --check",
            switches: "--quiet --strict",
            options: "",
            takes_names: true,
        },
    ],
    interpreters: &["python"],
    runner_commands: &["pytest", "unittest"],
    readers: &[("pytest", output::pytest), ("unittest", output::unittest)],
    starts_failure: |line| {
        let is_of_pytest = line.starts_with("__") && line.ends_with("__") && line.contains("_ ");
        let is_of_unittest =
            line.starts_with("FAIL: ") || line.starts_with("ERROR: ") && line.ends_with(')');
        (is_of_pytest || is_of_unittest).then_some(0)
    },
    startup_errors: &[": No module named pytest"],
    isolating_variables: &[("POETRY_VIRTUALENVS_IN_PROJECT", "true")],
    module_file: |module| Some(module.replace('.', "/") + ".py"),
    configurable_programs: &["coverage"],
    only_tests,
    runner_detection: &[
        "PYTEST_CURRENT_TEST",
        "PYTEST_VERSION",
        "_called_from_test",
        "\"unittest\" in sys.",
        "sys.modules.get(\"pytest\"",
        "\"test\" in sys.argv",
        "name.startswith(\"test_\")",
        "function.startswith(\"test_\")",
        "\"pytest\" in ",
    ],
    ..Language::NONE
};

const FUNCTIONS: FunctionSyntax = FunctionSyntax {
    kinds: &["function_definition", "lambda"],
    is_test_only: |_, _| false,
    early_returns,
    old_body: "$",
    skipped: "if False: $",
    never: "False and ($)",
    flipped: "not ($)",
    line_comment: "#",
};

/// A test may expect a false value, which `None` is, so a true one is tried too.
fn early_returns(function: &Function) -> Vec<String> {
    let values = ["None"].into_iter().chain(returns_value(function).then_some("True"));
    values.map(|value| format!("return {value}")).collect()
}

/// Returns the flags with which uv installs the extras and the groups that are named for tests or
/// development. Installing all of them could be huge, or fail where two conflict.
fn test_flags(command: &str, pyproject: &str) -> String {
    const NAMES: [&str; 4] = ["dev", "test", "tests", "testing"];
    let pyproject =
        pyproject.parse::<toml_edit::DocumentMut>().ok().filter(|_| command.starts_with("uv "));
    let pyproject = pyproject.unwrap_or_default();
    let extras = pyproject.get("project").and_then(|it| it.get("optional-dependencies"));
    let mut flags = String::new();
    for (flag, table) in [("--extra", extras), ("--group", pyproject.get("dependency-groups"))] {
        let names = NAMES.iter().filter(|name| table.is_some_and(|it| it.get(**name).is_some()));
        flags.extend(names.flat_map(|name| [" ", flag, " ", name]));
    }
    flags
}

fn only_tests(command: &str, wanted: &WantedTests) -> Option<String> {
    let (words, names) = (command.split(' ').collect::<Vec<_>>(), wanted.functions()?);
    if words.iter().any(|word| word.starts_with("-k")) {
        None
    } else if words.iter().any(|word| word.rsplit('/').next() == Some("pytest")) {
        Some(format!("{command} -k '{}'", names.join(" or ")))
    } else {
        words.contains(&"unittest").then(|| format!("{command} -k {}", names.join(" -k ")))
    }
}

/// The sections of `pyproject.toml` that say how tests and linters are run.
const PYPROJECT_SECTIONS: [&str; 12] = [
    "tool.pytest",
    "tool.coverage",
    "tool.tox",
    "tool.poe",
    "tool.pdm.scripts",
    "tool.hatch.envs.default.scripts",
    "tool.hatch.envs.test.scripts",
    "tool.taskipy",
    "tool.ruff",
    "tool.mypy",
    "tool.pyright",
    "project.entry-points.pytest11",
];

/// The starts of the section headings in `setup.cfg` that say how tests and linters are run.
const SETUP_CFG_SECTIONS: [&str; 5] = ["[tool:pytest]", "[coverage:", "[tox:", "[flake8]", "[mypy"];

fn restore_setup_cfg(old: &str, new: &str) -> Option<String> {
    let split = |text: &str| {
        let (mut parts, mut is_test_section) = ([String::new(), String::new()], false);
        for line in text.lines() {
            if line.starts_with('[') {
                is_test_section = SETUP_CFG_SECTIONS.iter().any(|start| line.starts_with(start));
            }
            parts[usize::from(is_test_section)].extend([line, "\n"]);
        }
        parts
    };
    let ([_, old], [rest, new]) = (split(old), split(new));
    (old.trim() != new.trim()).then(|| rest + &old)
}

fn test_command(project: &dyn ProjectFiles) -> Option<String> {
    let manifests =
        ["pyproject.toml", "setup.cfg", "tox.ini", "requirements.txt", "requirements-dev.txt"];
    let names_pytest = manifests.iter().any(|file| project.read(file).contains("pytest"))
        || ["pytest.ini", "conftest.py", "tests/conftest.py"].iter().any(|file| project.has(file));
    let folders = ["tests", "test", "."];
    let arguments = match folders.into_iter().find_map(|dir| Some((dir, first_test(project, dir)?)))
    {
        Some((dir, source))
            if !names_pytest && source.contains("unittest") && !source.contains("pytest") =>
        {
            let is_package = dir == "." || project.has(&format!("{dir}/__init__.py"));
            if is_package { "unittest".into() } else { format!("unittest discover -s {dir}") }
        }
        None if !names_pytest => return None,
        // Pytest does not find a file of this name by itself.
        Some((".", _))
            if project.has("tests.py")
                && !project.list(".").iter().any(|it| it.starts_with("test_")) =>
        {
            "pytest tests.py".into()
        }
        _ => "pytest".into(),
    };
    let tools = [("uv.lock", "uv run python"), ("poetry.lock", "poetry run python")];
    let tool = tools.into_iter().find(|(lockfile, _)| project.has_at_or_above(lockfile));
    Some(format!("{} -m {arguments}", tool.map_or("python3", |(_, tool)| tool)))
}

/// Returns the text of the alphabetically first test file in the folder `dir`.
fn first_test(project: &dyn ProjectFiles, dir: &str) -> Option<String> {
    let is_test = |name: &String| {
        name.strip_suffix(".py")
            .is_some_and(|stem| stem.starts_with("test") || stem.ends_with("_test"))
    };
    let name = project.list(dir).into_iter().filter(is_test).min()?;
    Some(project.read(&format!("{dir}/{name}")))
}

fn test_name<'a>(node: Node, source: &'a str) -> Option<&'a str> {
    syntax::field(node, "function_definition", "name", source)
        .filter(|name| name.starts_with("test"))
}
