//! These tests check that work passes only if it would pass in a fresh clone. No cache, stale build
//! output or shell pipe may hide a failure.

use serde_json::json;

use crate::support::{COMMIT, FIX, World, assert_contains, assert_has};

#[test]
fn a_deleted_program_is_not_found_in_cargos_build_cache() {
    let mut world = World::new();
    world.link_cargo();
    world.commit(&[
        (".gitignore", "target\nCargo.lock\n"),
        ("Cargo.toml", "[package]\nname = 'app'\nedition = '2021'\n"),
        ("src/main.rs", "fn main() {}"),
        ("src/bin/helper.rs", "fn main() {}"),
    ]);
    let validate = "cargo build --offline --quiet && target/debug/helper && grep -qx fixed value";
    let flags = ["--validate", validate, "--iterations=1"];
    world.do_task(&format!("{FIX}; rm src/bin/helper.rs"), &flags).exits(1);
}

#[test]
fn a_vendored_crate_is_built_again_when_it_changes() {
    let mut world = World::new();
    world.link_cargo();
    world.commit(&[
        (".gitignore", "target\nCargo.lock\n"),
        (
            ".cargo/config.toml",
            "source.crates-io.replace-with = 'v'\nsource.v.directory = 'vendor'",
        ),
        ("Cargo.toml", "package = { name = 'app', edition = '2021' }\ndependencies.dep = '1'"),
        ("src/main.rs", "fn main() { assert!(dep::OK) }"),
        ("vendor/dep/.cargo-checksum.json", r#"{"files": {}, "package": "00"}"#),
        ("vendor/dep/Cargo.toml", "package = { name = 'dep', version = '1.0.0' }"),
        ("vendor/dep/src/lib.rs", "pub const OK: bool = true;"),
    ]);
    let agent = format!("{FIX}; echo 'pub const OK: bool = false;' > vendor/dep/src/lib.rs");
    let flags = ["--validate", "cargo run --offline && grep -qx fixed value", "--iterations=1"];
    world.do_task(&agent, &flags).exits(1).stdout_has("101");
}

#[test]
fn set_up_output_from_one_commit_is_not_reused_for_the_next() {
    let world = World::new();
    world.commit(&[(".gitignore", "node_modules\n"), ("shared/a", "a"), ("shared/b", "b")]);
    let setup = "--param=setup=mkdir -p node_modules && cp -r shared node_modules/";
    let validate = "test -e node_modules/shared/a && grep -qx fixed value";
    world
        .do_task(&format!("{FIX}; rm shared/a"), &[setup, "--validate", validate, "--iterations=1"])
        .exits(1);
}

#[test]
fn a_merge_must_not_break_the_tests_of_a_second_language() {
    let mut world = World::new();
    world.link_cargo();
    world.commit(&[
        (".gitignore", "target\nCargo.lock\n"),
        ("package.json", r#"{"scripts": {"test": "true"}}"#),
        ("Cargo.toml", "package = { name = 'app', edition = '2021' }"),
        ("src/main.rs", "fn main() {}"),
    ]);
    world.configure("taskDefaults: {mergeRepairs: 0}");
    world.do_task(&format!("{FIX}; echo broken > src/main.rs"), &[]).succeeds();
    world.run(&["merge", "t"]).exits(1).stdout_has("cargo test");
}

#[test]
fn a_revert_is_distinguished_from_a_refactoring_by_file_contents() {
    let revert = &*format!("echo broken > value; {COMMIT}; echo more >> value");
    for (edit, column) in
        [(revert, "ready_to_merge"), ("cat value > all; echo broken > value", "done")]
    {
        let world = World::new();
        world.do_task(FIX, &["--merge=auto"]).succeeds();
        world.sh(&format!("{edit}; {COMMIT}")).succeeds();
        assert_eq!(world.show("t")["column"], column, "{edit}");
    }
}

#[test]
fn build_output_from_one_validation_is_not_reused_by_the_next() {
    for folder in ["target/classes", "node_modules/built", ".venv/built"] {
        let world = World::new();
        world.commit(&[(".gitignore", "target\nnode_modules\n.venv\n"), ("Needed.java", "")]);
        let build = format!("mkdir -p {folder}; cp *.java {folder}; test -e {folder}/Needed.java");
        let flags = ["--validate", &format!("{build} && grep -qx fixed value"), "--iterations=1"];
        world.do_task(&format!("{FIX}; mv Needed.java Other.java"), &flags).exits(1);
    }
}

#[test]
#[ignore = "needs Go"]
fn confirming_runs_bypass_gos_test_cache() {
    let world = World::new();
    world.commit(&[
        ("go.mod", "module app\ngo 1.19\n"),
        ("a.go", "package app\nfunc Ok() bool { return false }\n"),
        ("a_test.go", "package app\nimport \"testing\"\nfunc TestOk(t *testing.T) { if !Ok() { t.Fail() } }\nfunc TestMore(t *testing.T) {}\n"),
    ]);
    let every_second_run = format!(
        "package app\nimport \"syscall\"\nfunc Ok() bool {{ if syscall.Rmdir({0:?}) == nil {{ return false }}; return syscall.Mkdir({0:?}, 0700) == nil }}\n",
        world.home_path("flip")
    );
    let agent = format!("cp {:?} a.go", world.write_home_file("flaky.go", &every_second_run));
    let ended = world.run(&[
        "do",
        "Fix it",
        "--confirm-runs=2",
        "--iterations=1",
        "--agent-command",
        &agent,
    ]);
    ended.exits(1).stderr_has("confirming");
    assert_eq!(world.events("validation_finished")[0]["data"]["census"]["ran"], 2);
}

#[test]
fn piping_the_validation_into_tail_hides_no_failure() {
    for (validate, code) in
        [("sh -c 'exit 1' 2>&1 | tail -20", 1), ("sh -c 'echo usage; exit 1' | grep -q usage", 0)]
    {
        World::new().do_task(FIX, &["--validate", validate, "--iterations=1"]).exits(code);
    }
}

#[test]
fn tests_are_counted_in_the_middle_of_a_long_output() {
    let world = World::new();
    let suite = |name: &str| {
        format!(
            "printf 'running 1 test\\ntest {name} ... ok\\n\\ntest result: ok. 1 passed; 0 failed; 0 ignored\\n'"
        )
    };
    let noise = "yes 'some words that are no test' | head -c 2500000; echo";
    let script = world.write_home_file(
        "run.sh",
        &format!("{}; {noise}; {}; {noise}; {}", suite("a"), suite("b"), suite("c")),
    );
    world.do_task(FIX, &["--validate", &format!("sh {script:?}"), "--no-baseline"]).succeeds();
    assert_eq!(world.events("validation_finished")[0]["data"]["census"]["ran"], 3);
}

fn python_project() -> World {
    let world = World::new();
    world.link_program("pytest");
    world.commit(&[
        (".gitignore", "__pycache__\n.pytest_cache\n"),
        ("pytest.ini", "[pytest]\npythonpath = .\n"),
        ("app.py", "def f(): return 1\n"),
        ("tests/test_a.py", "from app import f\ndef test_f(): assert f() == 1\n"),
        ("tests/test_b.py", "def test_b(): pass\n"),
    ]);
    world
}

#[test]
#[ignore = "needs pytest"]
fn may_edit_exempts_only_the_tests_in_the_files_that_it_names() {
    for (agent, status) in
        [("rm tests/test_a.py", "done"), ("echo >> tests/test_a.py; rm tests/test_b.py", "review")]
    {
        let flags = ["--validate", "pytest", "--may-edit=tests/test_a.py", "--iterations=1"];
        assert_eq!(python_project().do_task(agent, &flags).json()["status"], status, "{agent}");
    }
}

#[test]
#[ignore = "needs pnpm"]
fn tests_are_counted_under_the_workspace_commands_of_npm_and_pnpm() {
    for command in ["npm test --workspaces", "pnpm -r --no-bail test"] {
        let world = World::new();
        world.link_program("pnpm");
        let test = |name: &str, is_ok| {
            format!("require('node:test')('{name}', () => require('assert').ok({is_ok}));\n")
        };
        let package =
            |name: &str| json!({ "name": name, "scripts": { "test": "node --test" } }).to_string();
        world.commit(&[
            ("package.json", r#"{"private": true, "workspaces": ["packages/*"]}"#),
            ("pnpm-workspace.yaml", "packages: [packages/*]\nverifyDepsBeforeRun: false\n"),
            ("packages/a/package.json", &package("a")),
            ("packages/b/package.json", &package("b")),
            ("packages/a/a.test.js", &test("one", true)),
            ("packages/b/b.test.js", &(test("one", true) + &test("two", false))),
        ]);
        world
            .do_task(
                FIX,
                &[
                    "--validate",
                    command,
                    "--allow-failing=baseline",
                    "--param=setup=",
                    "--iterations=1",
                ],
            )
            .succeeds();
        assert_has(
            &world.events("validation_finished")[0]["data"]["census"],
            &json!({ "ran": 3, "failed": 1 }),
        );
    }
}

#[test]
fn a_merge_must_not_break_the_detected_test_command() {
    let world = World::new();
    world.commit(&[("Makefile", "test:\n\ttest ! -e stray\n")]);
    world.configure("taskDefaults: {mergeRepairs: 0}");
    world.do_task(&format!("{FIX}; touch stray"), &[]).succeeds();
    world.run(&["merge", "t"]).exits(1).stdout_has("make test");
    assert!(!world.repo.join("stray").exists());
}

#[test]
#[ignore = "needs npm and Node.js"]
fn a_step_that_old_failures_keep_from_running_is_named_and_never_run() {
    let world = World::new();
    let release = "node release.js";
    let scripts = json!({"scripts": {"posttest": release, "test": "node --test old.js"}});
    world.commit(&[
        ("package.json", &scripts.to_string()),
        ("old.js", "require('node:test')('old', () => require('assert')(false));"),
        ("release.js", "require('fs').writeFileSync(process.env.HOME + '/released', '');"),
    ]);
    world.do_task(FIX, &[]).succeeds();
    world.run(&["merge", "t"]).succeeds();
    assert_contains(&world.json(&["show", "t"])["caveats"][0], release);

    let flags = ["--validate", "npm test", "--allow-failing", "baseline"];
    let waiting = world.run(&crate::support::task_args("do", "u", "touch more", &flags)).json();
    assert_has(&waiting, &json!({"status": "review"}));
    world.run(&["why", "u"]).stdout_has("may have kept `node release.js` from running");
    world.run(&["approve", "u"]).succeeds();
    world.run(&["merge", "u"]).succeeds();
    assert!(!std::path::Path::new(&world.home_path("released")).exists());
}

#[test]
fn a_detected_command_that_cannot_run_on_the_target_becomes_a_caveat() {
    let world = World::new();
    world.commit(&[("Makefile", "test:\n\tno-such-runner\n")]);
    world.do_task(FIX, &[]).succeeds();
    assert_contains(&world.json(&["merge", "t"])["caveats"], "not checked by `make test`");
}

#[test]
fn a_task_whose_merge_is_reverted_counts_as_unmerged() {
    for undo in [&["revert", "--no-edit", "-m1", "HEAD"][..], &["reset", "--hard", "HEAD^"]] {
        let world = World::new();
        world.do_task(FIX, &["--merge=auto"]).succeeds();
        world.git(undo);
        assert_has(&world.show("t"), &json!({ "column": "ready_to_merge", "merge": null }));

        world.submit(
            "later",
            "cp value seen",
            &["--depends-on=t", "--validate", "grep -qx fixed seen"],
        );
        world.run(&["run", "--until-idle"]).succeeds();
        world.run(&["merge", "later"]).succeeds();
        assert_eq!(
            [world.git(&["show", "main:value"]), world.git(&["show", "main:seen"])],
            ["fixed", "fixed"]
        );
    }
}
