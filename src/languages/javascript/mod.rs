//! This module defines JavaScript and TypeScript, with npm, pnpm, yarn and Bun, and with jest,
//! vitest, mocha and the test runners of Node and Bun.
//!
//! `output` counts tests, `package_json` reads the manifest, and `workspaces` separates the output
//! of a monorepo's packages.

mod output;
pub mod package_json;
pub mod workspaces;

use super::functions::Function;
use super::mutants::{FunctionSyntax, returns_value};
use tree_sitter::Node;

use super::allowed_commands::AllowedCommands;
use super::manifest::Manifest;
use super::selection::WantedTests;
use super::syntax::{self, Syntax};
use super::{Installer, Language, ProjectFiles, Version, shell, tap};

/// The programs that run the scripts of a `package.json`.
pub const PACKAGE_MANAGERS: [&str; 6] = ["npm", "pnpm", "yarn", "bun", "run-s", "npm-run-all"];

pub const LANGUAGE: Language = Language {
    syntaxes: &[
        Syntax {
            extensions: &["js", "jsx", "mjs", "cjs"],
            grammar: || tree_sitter_javascript::LANGUAGE.into(),
            test_name,
            functions: &FUNCTIONS,
        },
        Syntax {
            extensions: &["ts", "mts", "cts"],
            grammar: || tree_sitter_typescript::LANGUAGE_TYPESCRIPT.into(),
            test_name,
            functions: &FUNCTIONS,
        },
        Syntax {
            extensions: &["tsx"],
            grammar: || tree_sitter_typescript::LANGUAGE_TSX.into(),
            test_name,
            functions: &FUNCTIONS,
        },
    ],
    test_files: &[
        "**/*.{test,spec}.{js,jsx,ts,tsx,mjs,cjs,mts,cts}",
        "**/{test,tests,test_*,test-*,*_test,*_tests,*-test}.{js,mjs,cjs,ts}",
        "spec/**/*.{js,ts}",
    ],
    skip_markers: &["it.skip", "test.skip", "describe.skip", "t.skip(", ".todo(", "skip: true"],
    exit_statements: &["process.exit(0)", "process.exit()"],
    runner_config: &[
        "**/{jest,vitest}.{config,setup,workspace,projects,preset,base,shared}.*",
        "**/{setupTests,karma.conf,playwright.config,ava.config}.*",
        "**/{.mocharc,.nycrc,.c8rc,.taprc}*",
        "**/{.npmrc,.yarnrc,.yarnrc.yml,bunfig.toml,node.config.json,node_modules}",
        "**/{.eslintrc*,eslint.config.*,.eslintignore}",
    ],
    linter_config: &[
        "**/{.prettier*,prettier.config.*,biome.json*,.oxlintrc*,.stylelint*,dprint.json}",
        "**/{tsconfig*.json,jsconfig.json}",
    ],
    shared_config: &[("vite.config.", "test:")],
    manifests: &[Manifest { name: "package.json", restore: package_json::restore }],
    package_file: Some("package.json"),
    build_folder: Some("node_modules"),
    installer: Some(Installer {
        manifest: "package.json",
        lockfiles: &[
            ("pnpm-lock.yaml", "pnpm install --frozen-lockfile"),
            ("yarn.lock", "yarn install --frozen-lockfile"),
            ("package-lock.json", "npm ci"),
            ("npm-shrinkwrap.json", "npm ci"),
            ("bun.lock", "bun install --frozen-lockfile"),
            ("bun.lockb", "bun install --frozen-lockfile"),
        ],
        test_flags: |_, _| String::new(),
        without_lockfile: |text| {
            package_json::has_dependencies(text).then_some("npm install --no-package-lock")
        },
        inputs: &[
            "package.json",
            "package-lock.",
            "npm-shrinkwrap.",
            "pnpm-",
            "yarn.lock",
            "bun.lock",
            ".npmrc",
            ".yarnrc",
        ],
        local_package_signs: &[
            "\"file:",
            "\"injected\"",
            "install\":",
            "\"prepare\":",
            "\"prepublish\":",
            "patch-package",
            "\"@prisma/client\"",
        ],
    }),
    version: Some(Version { command: "node --version", files: &[".node-version", ".nvmrc"] }),
    test_command,
    only_tests,
    allowed_commands: &[
        AllowedCommands {
            commands: "npm test, npm run test, npm run lint, npm run build, npm run typecheck, npm run check, \
                   pnpm test, pnpm run test, pnpm lint, pnpm build, yarn test, yarn lint, yarn build, \
                   bun test, bun run test, node --test, jest, vitest, vitest run, mocha",
            switches: "-- --ci --run --coverage --silent --verbose --bail --runInBand --watchAll=false",
            options: "-t -g --grep --testNamePattern --testPathPattern",
            takes_names: true,
        },
        AllowedCommands {
            commands: "eslint, prettier --check, tsc --noEmit",
            switches: "--quiet --strict",
            options: "",
            takes_names: true,
        },
    ],
    interpreters: &["node", "tsx", "ts-node"],
    runner_commands: &["jest", "npm test", "node --test", "mocha"],
    readers: &[
        ("jest", output::jest),
        ("vitest", output::vitest),
        ("mocha", output::mocha),
        ("node --test", tap::node),
        ("bun test", output::bun),
    ],
    starts_failure,
    startup_errors: &[
        "npm error Missing script",
        "npm ERR! Missing script",
        "Could not read package.json",
        "To see a list of supported npm commands",
        "ERR_PNPM_NO_SCRIPT",
    ],
    kill_lines: &[
        (
            "A jest worker process ",
            "signal=SIGKILL, exitCode=null. Operating system logs may contain more information on why this occurred.",
        ),
        ("Error: Channel closed", "closed"),
        ("signal: 'SIGKILL'", "'"),
        ("npm error signal SIG", "KILL"),
        ("npm error code 137", "137"),
    ],
    // Husky's install script would point the shared repository's hooks elsewhere.
    isolating_variables: &[("HUSKY", "0")],
    configurable_programs: &["vitest", "node"],
    runner_detection: &[
        "JEST_WORKER_ID",
        "env.VITEST",
        "NODE_TEST_CONTEXT",
        "NODE_ENV === \"test\"",
        "NODE_ENV == \"test\"",
        "NODE_ENV !== \"test\"",
        "NODE_ENV != \"test\"",
        "npm_lifecycle_event",
        "typeof jest ",
        "typeof describe ",
    ],
    ..Language::NONE
};

/// The conditions use `[0].length`, because TypeScript checks code after `if (true) return` as
/// unreachable.
const FUNCTIONS: FunctionSyntax = FunctionSyntax {
    kinds: &[
        "function_declaration",
        "generator_function_declaration",
        "function_expression",
        "generator_function",
        "arrow_function",
        "method_definition",
    ],
    is_test_only: |_, _| false,
    early_returns,
    old_body: "if ([0].length) $",
    skipped: "{ if (![0].length) { $ } }",
    never: "(![0].length && ($))",
    flipped: "(!($))",
    line_comment: "//",
};

/// `JSON.parse` gives a value of any type, so that the statement also compiles as TypeScript.
fn early_returns(function: &Function) -> Vec<String> {
    let values = ["('{}').none"].into_iter().chain(returns_value(function).then_some("('true')"));
    values.map(|value| format!("if ([0].length) return JSON.parse{value};")).collect()
}

fn test_command(project: &dyn ProjectFiles) -> Option<String> {
    let scripts = package_json::scripts(&project.read("package.json"));
    // `npm init` writes a placeholder script that only reports that there are no tests.
    let has_script = scripts
        .iter()
        .any(|(name, script)| name == "test" && !script.contains("no test specified"));
    let has_tests = || {
        let mut names = [".", "src", "test", "tests"].into_iter().flat_map(|it| project.list(it));
        names.any(|name| name.contains(".test.") || name.contains(".spec."))
    };
    match package_manager(project) {
        // `bun test` starts Bun's own test runner, and not the project's script.
        "bun" if has_script => Some("bun run test".into()),
        "bun" => has_tests().then(|| "bun test".into()),
        manager => has_script.then(|| format!("{manager} test")),
    }
}

/// Selects the tests' files where the command names none, since the other files then need not even be
/// loaded. Otherwise selects the tests by their titles.
fn only_tests(command: &str, wanted: &WantedTests) -> Option<String> {
    const FILTERS: [&str; 6] =
        ["-t", "-g", "-f", "--grep", "--testNamePattern", "--test-name-pattern"];
    let words = shell::words(command);
    let (program, arguments) = words.split_first()?;
    let has_filter =
        arguments.iter().any(|it| FILTERS.contains(&it.split('=').next().unwrap_or(it)));
    let names_files = arguments.iter().any(|it| !it.starts_with('-') && it != "run");
    let files = shlex::try_join(wanted.files.iter().copied()).ok();
    let files = files.filter(|files| !files.is_empty() && !names_files);
    let is_node_test = arguments.iter().any(|it| it == "--test");
    match (program.rsplit('/').next()?, files) {
        _ if has_filter => None,
        ("jest" | "vitest", Some(files)) => Some(format!("{command} {files}")),
        ("jest" | "vitest", None) => Some(format!("{command} -t {}", wanted.title_pattern()?)),
        ("mocha", _) => Some(format!("{command} --grep {}", wanted.title_pattern()?)),
        ("node", Some(files)) if is_node_test => Some(format!("{command} {files}")),
        ("node", None) if is_node_test => {
            let flags = format!(" --test --test-name-pattern={} ", wanted.title_pattern()?);
            Some(format!("{command} ").replacen(" --test ", &flags, 1))
        }
        _ => None,
    }
}

/// Returns the package manager that the project's lockfile belongs to.
pub fn package_manager(project: &dyn ProjectFiles) -> &'static str {
    let lockfiles = LANGUAGE.installer.iter().flat_map(|installer| installer.lockfiles);
    let mut present = lockfiles.filter(|(lockfile, _)| project.has_at_or_above(lockfile));
    present.next().and_then(|(_, install)| install.split(' ').next()).unwrap_or("npm")
}

fn starts_failure(line: &str) -> Option<usize> {
    let is_of_mocha = line.strip_suffix(" failing").is_some_and(|it| it.parse::<u32>().is_ok());
    let is_listed = ["● ", "FAIL  ", "✖ "].iter().any(|start| line.starts_with(start));
    match line {
        "● Console" | "✖ failing tests:" => None,
        // Bun prints a test's message before its result.
        _ if line.starts_with("(fail) ") => Some(30),
        _ => (is_of_mocha || is_listed).then_some(0),
    }
}

/// Returns the name in a call such as `it("name", …)` or `test.each(rows)("name", …)`.
fn test_name<'a>(node: Node, source: &'a str) -> Option<&'a str> {
    let callee = syntax::field(node, "call_expression", "function", source)?;
    let is_test = matches!(callee.split(['.', '(']).next(), Some("it" | "test"));
    let name = node.child_by_field_name("arguments")?.named_child(0).filter(|_| is_test)?;
    let is_string = matches!(name.kind(), "string" | "template_string");
    is_string.then(|| syntax::text(name, source).trim_matches(['"', '\'', '`']))
}

/// Returns true if the file at `path` may name set-up files, which a runner loads before any test.
pub fn names_setup_files(path: &str) -> bool {
    let name = path.rsplit('/').next().unwrap_or(path);
    let configs = ["jest.config.", "vitest.config.", "vite.config.", ".mocharc"];
    configs.iter().any(|start| name.starts_with(start)) || path == "package.json"
}
