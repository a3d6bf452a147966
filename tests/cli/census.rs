//! These tests check that the census counts tests correctly in the output of real test runners.

use serde_json::{Value, json};

use crate::support::{World, assert_contains, assert_has, task_args};

/// Asserts that the census is right for each pair of validation command and expected runner.
/// `files` must define two tests that pass, one that is skipped, and `needs_fix`, which passes once
/// `value` is fixed.
fn assert_census(programs: &[&str], files: &[(&str, &str)], commands: &[(&str, &str)]) {
    let mut world = World::new();
    world.link_cargo();
    world.link_programs(programs);
    world.commit(files);
    for (at, (command, runner)) in commands.iter().enumerate() {
        let receipt = run_fixing_task(&world, &format!("t{at}"), command);
        let before =
            json!({"runners": [runner], "ran": 3, "failed": 1, "skipped": 1, "unfinished": false});
        assert_has(&receipt, &json!({"verdict": "proven", "before": {"tests": before}}));
        assert_has(
            &receipt["after"]["tests"],
            &json!({"ran": 3, "failed": 0, "skipped": 1, "failures": null}),
        );
        let name = receipt["before"]["tests"]["failures"].as_str().unwrap();
        assert!(name.contains("needs_fix") && !name.contains('\n'), "{command}: {name}");
        assert_contains(&world.read_home_file("prompt"), &format!("<failing_before>\n- {name}\n"));
    }
}

/// Runs a task that fixes `value` and is validated by `command`, and returns its receipt.
fn run_fixing_task(world: &World, id: &str, command: &str) -> Value {
    let agent = r#"cat > "$HOME/prompt"; echo fixed > value"#;
    world.run(&task_args("do", id, agent, &["--iterations=1", "--validate", command]));
    world.json(&["receipt", id])
}

const RUST: [(&str, &str); 2] = [
    ("Cargo.toml", "[package]\nname = 'app'\nedition = '2024'\n[lib]\ndoctest = false\n"),
    (
        "src/lib.rs",
        r#"#[test] fn a() {} #[test] #[should_panic] fn b() { panic!() } #[test] #[ignore] fn c() {}
           #[test] fn needs_fix() { assert_eq!(include_str!("../value"), "fixed\n") }"#,
    ),
];
const PYTHON: (&str, &str) = (
    "test_app.py",
    "import unittest\nclass T(unittest.TestCase):\n def test_a(self): pass\n def test_b(self): pass\n \
     @unittest.expectedFailure\n def test_c(self): assert 0\n \
     def test_needs_fix(self): assert open('value').read() == 'fixed\\n'\n",
);
const JAVASCRIPT: &str = "test('a', () => {}); test('b', () => {}); test.skip('c', () => {});
    test('needs_fix', () => require('assert').equal(require('fs').readFileSync('value', 'utf8'), 'fixed\\n'));";

#[test]
fn cargo_test_output_is_counted() {
    assert_census(
        &[],
        &RUST,
        &[("cargo test", "cargo test"), ("cargo test -q -- --color=always", "cargo test")],
    );
}

#[test]
#[ignore = "needs cargo-nextest"]
fn nextest_output_is_counted() {
    assert_census(&["cargo-nextest"], &RUST, &[("cargo nextest run --no-fail-fast", "nextest")]);
}

#[test]
#[ignore = "needs pytest"]
fn python_test_output_is_counted() {
    let commands = [
        ("pytest", "pytest"),
        ("pytest -q --color=yes", "pytest"),
        ("python3 -m unittest", "unittest"),
        ("python3 -m unittest -v", "unittest"),
        ("pytest --junitxml=out/report.xml > /dev/null", "JUnit"),
    ];
    assert_census(&["pytest"], &[PYTHON], &commands);
}

#[test]
#[ignore = "needs Node.js, jest and vitest"]
fn jest_and_vitest_output_is_counted() {
    let commands =
        [("jest", "jest"), ("jest --verbose --colors", "jest"), ("vitest run --globals", "vitest")];
    assert_census(
        &["node", "jest", "vitest"],
        &[("package.json", "{}"), ("app.test.js", JAVASCRIPT)],
        &commands,
    );
}

#[test]
#[ignore = "needs Node.js"]
fn node_test_output_is_counted() {
    let tests = format!("const test = require('node:test'); {JAVASCRIPT}");
    let commands =
        ["tap", "spec"].map(|reporter| format!("node --test --test-reporter={reporter}"));
    assert_census(
        &["node"],
        &[("app.test.js", &tests)],
        &commands.each_ref().map(|it| (&**it, "node --test")),
    );
}

#[test]
#[ignore = "needs Perl"]
fn tap_output_is_counted() {
    let tests = r#"use Test::More; ok 1; ok 1, "b"; SKIP: { skip "later", 1 } is `cat value`, "fixed\n", "needs_fix"; done_testing;"#;
    assert_census(&[], &[("app.t", tests)], &[("perl app.t", "TAP")]);
}

#[test]
#[ignore = "needs Go"]
fn go_test_output_is_counted() {
    let tests = r#"package app
        import ("os"; "testing")
        func TestA(t *testing.T) {}
        func TestB(t *testing.T) {}
        func TestC(t *testing.T) { t.Skip() }
        func Test_needs_fix(t *testing.T) { if v, _ := os.ReadFile("value"); string(v) != "fixed\n" { t.Fail() } }"#;
    let files = [
        ("go.mod", "module app\ngo 1.19\n"),
        ("app_test.go", tests),
        ("other/a.go", "package other"),
    ];
    assert_census(&["go"], &files, &[("go test -v ./...", "go test")]);

    let world = World::new();
    world.link_program("go");
    world.commit(&files);
    let receipt = run_fixing_task(&world, "t", "go test ./...");
    assert_has(
        &receipt["before"]["tests"],
        &json!({"opaque": 1, "failures": "app Test_needs_fix"}),
    );
    assert_has(
        &receipt,
        &json!({"verdict": "proven", "after": {"tests": {"ran": 0, "opaque": 1}}}),
    );
    assert_contains(&receipt["caveats"], "only by file or package");
}

#[test]
#[ignore = "needs pytest, Node.js, jest and vitest"]
fn a_test_file_that_fails_to_load_counts_as_one_failure() {
    let load = "if (require('fs').readFileSync('value', 'utf8') != 'fixed\\n') throw 1;";
    let python = format!("assert open('value').read() == 'fixed\\n'\n{}", PYTHON.1);
    let (globals, own) = (
        format!("{load} {JAVASCRIPT}"),
        format!("const test = require('node:test'); {load} {JAVASCRIPT}"),
    );
    let world = World::new();
    world.link_programs(&["pytest", "node", "jest", "vitest"]);
    world.commit(&[
        (PYTHON.0, &python),
        ("package.json", "{}"),
        ("a.spec.js", &globals),
        ("b_test.js", &own),
    ]);
    for (at, command) in
        ["pytest", "python3 -m unittest", "jest", "vitest run --globals", "node --test b_test.js"]
            .iter()
            .enumerate()
    {
        let expected = json!({
            "verdict": "proven",
            "before": {"tests": {"ran": 0, "failed": 1, "unloaded": 1}},
            "after": {"tests": {"ran": 3, "skipped": 1}},
        });
        assert_has(&run_fixing_task(&world, &format!("t{at}"), command), &expected);
    }
}

#[test]
#[ignore = "needs pytest, Node.js, jest and vitest"]
fn tests_that_failed_on_the_base_must_still_run() {
    let world = World::new();
    world.link_programs(&["pytest", "node", "jest", "vitest"]);
    // Each runner gets its list of test files from `py` or `js`, which are not part of the judge.
    world.commit(&[
        ("package.json", "{}"),
        ("test_a.py", "import missing"),
        ("test_b.py", "def test_b(): pass"),
        ("a.test.js", "require('./missing')"),
        ("b.test.js", "test('b', () => {})"),
        ("py", "test_a.py test_b.py"),
        ("js", "a.test b.test"),
    ]);
    let commands = [
        "pytest $(cat py)",
        "pytest -v $(cat py)",
        "jest $(cat js)",
        "vitest run --globals $(cat js)",
    ];
    for (at, command) in commands.iter().enumerate() {
        let flags = ["--iterations=1", "--validate", command];
        let ended = world.run(&task_args(
            "do",
            &format!("t{at}"),
            "echo test_b.py > py; echo b.test > js",
            &flags,
        ));
        assert_contains(&ended.json()["note"], "these failed before, and now do not run");
    }
}

#[test]
fn an_old_cargo_failure_cannot_hide_a_new_one() {
    let mut world = World::new();
    world.link_cargo();
    world.commit(&[
        RUST[0],
        RUST[1],
        ("other", "1"),
        ("tests/late.rs", r#"#[test] fn late() { assert_eq!(include_str!("../other"), "1") }"#),
    ]);
    let flags = |command| ["--iterations=1", "--allow-failing=baseline", "--validate", command];
    let broken = world
        .do_task("echo 2 > other", &flags("cargo test"))
        .exits(1)
        .stderr_has("cargo test --no-fail-fast");
    assert_eq!(broken.json()["failure"]["class"], "test");

    let hidden = world
        .run(&task_args("do", "u", "echo 2 > other", &flags("env cargo test")))
        .exits(1)
        .json();
    assert_eq!(hidden["status"], "review");
    assert_contains(&hidden["note"], "other tests may never have run");

    let plain = ["--iterations=1", "--validate", "cargo test"];
    let failed = world.run(&task_args("do", "v", "echo new > note", &plain)).exits(1).json();
    assert_contains(&failed["failure"]["reason"], "`allow_failing: baseline` would let them");
    world.run(&["retry", "v", "--allow-failing=baseline"]).succeeds();
    world.run(&["run", "--until-idle"]).succeeds();
    assert_has(
        &world.show("v"),
        &json!({"status": "done", "validate": "cargo test --no-fail-fast"}),
    );
}

#[test]
fn an_old_failure_does_not_excuse_a_test_of_the_same_name_in_another_target() {
    let mut world = World::new();
    world.link_cargo();
    let test =
        |file| format!(r#"#[test] fn works() {{ assert_eq!(include_str!("../{file}"), "1\n") }}"#);
    world.commit(&[
        RUST[0],
        ("src/lib.rs", &test("value")),
        ("other", "1\n"),
        ("tests/late.rs", &test("other")),
    ]);
    world.submit(
        "t",
        "echo 1 > value; echo 2 > other",
        &["--iterations=1", "--validate=cargo test"],
    );
    world.run(&["edit", "t", "--allow-failing=baseline"]).succeeds();
    world.run(&["run", "--until-idle"]);
    let task = world.show("t");
    assert_has(&task, &json!({"status": "review", "validate": "cargo test --no-fail-fast"}));
    assert_contains(&task["note"], "`--test late`, which did not fail on the base");
}

#[test]
fn an_old_failure_on_the_target_does_not_let_a_merge_break_the_build() {
    // Nightsmith adds `--no-fail-fast` only to the first of these.
    for command in ["cargo test", "env cargo test"] {
        let mut world = World::new();
        world.link_cargo();
        world.commit(&[RUST[0], RUST[1], (".nightsmith.yaml", &format!("validate: {command}"))]);
        world.do_task("echo oops >> src/lib.rs", &["--validate=test -f value"]).succeeds();
        let before = world.git(&["rev-parse", "main"]);
        world.run(&["merge", "t"]).exits(1).stderr_has("cargo test");
        assert_eq!(world.git(&["rev-parse", "main"]), before, "{command}");
    }
}

#[test]
#[ignore = "needs Bun"]
fn bun_is_counted() {
    let tests = "import { test, expect } from 'bun:test'
        test('one', () => {}); test('two', () => {}); test.skip('later', () => {})
        test('needs_fix', async () => expect(await Bun.file('value').text()).toBe('fixed\\n'))";
    assert_census(&["bun"], &[("a.test.ts", tests)], &[("bun test", "bun test")]);
}
