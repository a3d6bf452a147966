//! These tests check, for real error messages, which difference is named and which is not.

use std::fs;
use std::path::Path;

use super::{FailedBase, explain};
use crate::domain::run::{ExitReason, Output};
use crate::domain::task::Project;
use crate::gate::run::CommandResult;
use crate::git::{Git, Repo};
use crate::languages::census;
use crate::os::files;
use crate::sandbox::WorkDir;

/// The files that both checkouts have.
const TRACKED: [(&str, &str); 7] = [
    (".gitignore", "*\n!draft.py\n"),
    (
        "package.json",
        r#"{"scripts": {"build": "tsc", "codegen": "sh gen.sh", "test": "jest --watchAll"}}"#,
    ),
    ("package-lock.json", ""),
    (".npmrc", "//registry/:_authToken=${NPM_TOKEN}"),
    ("packages/ui/package.json", r#"{"name": "@app/ui", "main": "./dist/index.js"}"#),
    (
        "src/app/db.py",
        "load_dotenv(); os.environ.get('DATABASE_URL'); os.environ['SHOP_KEY']; connect('app.db')",
    ),
    ("web/package-lock.json", ""),
];
/// The files that only the user has.
const UNTRACKED: [(&str, &str); 17] = [
    ("gradle.properties", "repoDir = /libs"),
    (".env", "SHOP_KEY=1\nexport DATABASE_URL=2\nDEBUG=1"),
    (".envrc", "export ONLY_DIRENV=1"),
    ("config/local.json", ""),
    ("coverage/index.html", ""),
    ("dist/stale.js", ""),
    ("data/app.db", ""),
    ("draft.py", ""),
    ("web/scratch.py", ""),
    ("packages/ui/dist/index.js", ""),
    ("src/app/_version.py", ""),
    ("src/app/version.go", "const Version = 1"),
    ("src/generated/client.ts", ""),
    ("web/node_modules/.bin/vitest", ""),
    ("../shared/data.csv", ""),
    ("../libs/helper.py", ""),
    ("../.tool-versions", ""),
];
const WITHHELD: [(&str, &str); 5] = [
    ("NPM_TOKEN", "1"),
    ("API_SECRET", "1"),
    ("NAME", "1"),
    ("PYTHONPATH", "../libs"),
    ("UNRELATED_KEY", "1"),
];

/// Each case is a failed run's output, and a part of its diagnosis. An empty part means that there
/// must be none. An output that starts with `hang` timed out.
const CASES: [(&str, &str); 40] = [
    ("> Could not get unknown property 'repoDir' for object", r#"copy: ["gradle.properties"]"#),
    ("> Could not get unknown property 'other' for object", ""),
    ("mise ERROR \"foo\" couldn't exec process: No such file or directory", ".tool-versions ."),
    ("a.go:5:12: pattern all:dist: no matching files found", "`dist`"),
    ("sqlite3.OperationalError: unable to open database file", "`data`"),
    ("No module named 'scratch'", ""),
    ("getenv('SHOP_KEY'\nSyntaxError: '(' was never closed", ""),
    ("ImportError: cannot import name 'SHOP_KEY' from 'conf'", ""),
    ("E   assert 'ok' == 'SHOP_KEY is required'\nE   - SHOP_KEY is required", ""),
    ("settings['SHOP_KEY']\nKeyError: 'SHOP_KEY'", ""),
    (
        "E   ModuleNotFoundError: No module named 'app._version'",
        r#"projects: {"shop": {setup: "npm ci && npm run codegen"}}"#,
    ),
    (
        "Cannot find module './generated/client' from 'src/a.ts'",
        r#"setup: "npm ci && npm run codegen""#,
    ),
    ("src/app/a.go:3:2: undefined: Version", "`src/app/version.go`"),
    ("Error: Cannot find module '../dist/stale.js'", r#"setup: "npm ci && npm run build""#),
    (r#"Failed to resolve entry for package "@app/ui"."#, "`packages/ui/dist`"),
    (
        "ENOENT: no such file or directory, open '<worktree>/config/local.json'",
        r#"copy: ["config/**"]"#,
    ),
    ("FileNotFoundError: No such file: 'config/local.json'\n1 failed in 1s", "`config`"),
    ("No module named 'draft'", "--include-dirty"),
    ("sh: 1: vitest: not found", r#"setup: "npm ci && (cd web && npm ci)""#),
    ("No such file or directory: '../shared/data.csv'", "shared ../shared && npm ci"),
    ("<frozen os>:679\nE   KeyError: 'SHOP_KEY'", r#"copy: [".env"]"#),
    ("1 validation error\nE   shop_key\nE     Field required", r#"copy: [".env"]"#),
    ("connection to server at port 5432 failed: Connection refused", "`DATABASE_URL`"),
    ("process.env.API_SECRET.trim()\nTypeError", r#"engine: {passEnv: ["OLD","API_SECRET"]}"#),
    ("npm error code E401", r#"passEnv: ["OLD","NPM_TOKEN"]"#),
    ("No module named 'helper'", "PYTHONPATH"),
    ("ONLY_DIRENV is not set", "direnv exec . bash -c 'npm test'"),
    ("direnv: error .envrc is blocked. Run `direnv allow`", r#"setup: "direnv allow && npm ci""#),
    ("mise ERROR not trusted. Trust them with `mise trust`.", r#"setup: "mise trust && npm ci""#),
    ("No version is set for command node", ".tool-versions ."),
    ("hang", r#"node_modules/.bin:$PATH\"; jest""#),
    ("SyntaxError: Unexpected token", ""),
    ("Cannot find module './stale' from 'src/a.ts'", ""),
    ("Cannot find module '../dist/new.js'", ""),
    ("No module named 'coverage'", ""),
    ("cannot import name 'add' from 'app.db' (<worktree>/src/app/db.py)", ""),
    ("No such file or directory: '/tmp/pytest-1/.env'", ""),
    ("error: NAME is not defined", ""),
    ("setenv('API_SECRET', 'a')\nE   assert 1 == 2\n1 failed in 1s", ""),
    ("ok 1 - a missing config/local.json is fine\nnot ok 2 - adds\n1..2", ""),
];

fn write(root: &Path, entries: &[(&str, &str)]) {
    for (name, text) in entries {
        let path = root.join(name);
        fs::create_dir_all(path.parent().unwrap()).unwrap();
        files::replace(&path, text.as_bytes()).unwrap();
    }
}

#[test]
fn a_difference_is_named_only_if_the_output_points_to_it() {
    let folder = tempfile::tempdir().unwrap();
    let [users, clean] = ["code/shop", "task/shop"].map(|it| folder.path().join(it));
    write(&users, &TRACKED);
    write(&clean, &TRACKED);
    let identity = ["-c", "user.name=A", "-c", "user.email=a@localhost"];
    for args in [&["init"][..], &["add", "--force", "."], &["commit", "--no-gpg-sign", "-mA"]] {
        Git::new(&users).args(identity).args(args).run().unwrap();
    }
    write(&users, &UNTRACKED);
    let project = &Project { name: "shop".into(), root: users, git: true, ..Project::default() };
    let commit = &Repo::at(&project.root).unwrap().resolve("HEAD").unwrap().unwrap();
    for (printed, expected) in CASES {
        let ending = if printed == "hang" { ExitReason::TimedOut } else { ExitReason::Exited(1) };
        let output =
            Output { ending, duration_ms: None, stdout: printed.into(), stderr: String::new() };
        let base = FailedBase {
            result: &CommandResult::new("npm test", output, census::read(printed)),
            work_dir: &WorkDir::checkout(clean.clone(), project),
            project,
            commit,
            validate: "npm test",
            setup: None,
            copy: &[],
            is_on_host: false,
            pass_env: &["OLD".into()],
            withheld: WITHHELD.map(|(name, value)| (name.into(), value.into())).into(),
        };
        let found = explain(&base, "config.yaml".as_ref()).unwrap().unwrap_or_default();
        let is_right = found.contains(expected) && found.is_empty() == expected.is_empty();
        assert!(is_right && !found.contains("UNRELATED"), "{printed}\ngave: {found}");
    }
}
