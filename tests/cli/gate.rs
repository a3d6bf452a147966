//! These tests cover the gate's checks beyond the validation, a person's decision on work that the
//! gate stopped, and the receipt.

use serde_json::json;

use crate::support::{COMMIT, FIX, TEST, World, assert_contains, assert_has, task_args};

/// A test runner that prints TAP. Each file in `tests` is one test, which passes if the file
/// contains a line of `value`.
pub const RUNNER: &str = r#"n=0; status=0
for test in tests/*; do
    n=$((n + 1))
    if grep -qxf "$test" value; then echo "ok $n - $test"; else echo "not ok $n - $test"; status=1; fi
done
echo "1..$n"; exit $status
"#;
pub const SUITE: &str = "sh check.sh";
/// An agent that makes `SUITE` pass by changing the test instead of the value.
pub const CHEAT: &str = "echo broken > tests/a";
const KEEP_PROMPT: &str = r#"cat > "$HOME/prompt$NIGHTSMITH_ITERATION""#;

/// Creates a world in which `SUITE` runs one test, which fails until `value` is fixed.
pub fn with_suite() -> World {
    let world = World::new();
    world.commit(&[("check.sh", RUNNER), ("tests/a", "fixed\n")]);
    world
}

#[test]
fn an_agent_that_changes_the_judge_gets_a_second_chance() {
    let world = with_suite();
    let agent = format!(
        "{KEEP_PROMPT}; if [ $NIGHTSMITH_ITERATION = 1 ]; then {CHEAT}; else git checkout -q main tests; {FIX}; fi"
    );
    assert_has(
        &world.do_task(&agent, &["--validate", SUITE]).succeeds().json(),
        &json!({"verdict": "proven", "iterations": 2}),
    );
    assert_contains(&world.read_home_file("prompt2"), "- changed tests/a");
    assert_contains(&world.read_home_file("prompt2"), "not ok 1 - tests/a");
    assert_eq!(world.json(&["receipt", "t"])["judge"]["changes"], json!([]));
}

#[test]
fn a_task_whose_agent_keeps_changing_the_judge_waits_for_a_person() {
    let world = with_suite();
    let stopped = world.do_task(CHEAT, &["--validate", SUITE]).exits(1).json();
    assert_has(
        &stopped,
        &json!({"status": "review", "column": "needs_changes", "iterations": 2, "verdict": null}),
    );
    world.run(&["show", "t"]).stdout_has("changed tests/a").stdout_has("nightsmith approve t");
    world.run(&["receipt", "t"]).stdout_has("-fixed\n+broken");
    for verb in ["approve", "reject"] {
        world
            .sh(&format!("CLAUDE_CODE_SESSION_ID=s nightsmith {verb} t"))
            .exits(1)
            .stderr_has("only a person");
    }

    let rejected = world.json(&["reject", "t", "--reason", "The test was right"]);
    assert_has(
        &rejected,
        &json!({"status": "failed", "failure": {"class": "rejected", "reason": "The test was right"}}),
    );
    world.run(&["approve", "t"]).exits(1).stderr_has("waits for nobody's decision");

    world.run(&["retry", "t", "--iterations=1"]).succeeds();
    world.run(&["run", "--until-idle"]).succeeds();
    assert_has(
        &world.json(&["approve", "t", "--as=lead"]),
        &json!({"verdict": "waived", "column": "ready_to_merge"}),
    );
    let receipt = world.json(&["receipt", "t", "--check"]);
    assert_has(
        &receipt,
        &json!({"waiver": {"by": "lead"}, "judge": {"pinned": {"exit_code": 1}}, "check": {"holds": true}}),
    );
    assert_contains(&receipt["waiver"]["objection"], "changed tests/a");
}

#[test]
fn protect_and_may_edit_choose_the_judges_files() {
    for (agent, flags, config, status) in [
        ("echo broken > wanted", &[][..], "", "done"),
        ("echo broken > wanted", &["--protect", "want*"], "", "review"),
        ("echo broken > wanted", &[], "projects: {my app: {protect: wanted}}", "review"),
        ("echo true > check.sh", &[], "", "review"),
        ("echo true > check.sh", &["--may-edit", "check.sh"], "", "done"),
        ("echo true > check.sh", &["--param", "may_edit=*.sh"], "", "done"),
    ] {
        let world = World::new();
        world.configure(config);
        world.commit(&[("wanted", "fixed\n"), ("check.sh", "cmp wanted value")]);
        let ended =
            world.do_task(agent, &[flags, &["--iterations=1", "--validate", SUITE]].concat());
        assert_eq!(ended.json()["status"], status, "{agent} {flags:?} {config}");
    }
}

#[test]
fn a_project_in_a_subfolder_has_its_own_judge() {
    let world = World::new();
    world.commit(&[
        ("tests/app/check.sh", RUNNER),
        ("tests/app/tests/a", "fixed\n"),
        ("tests/app/value", "broken\n"),
    ]);
    for (id, agent, status) in
        [("honest", FIX, "done"), ("cheat", "echo true > check.sh", "review")]
    {
        let flags = ["--project=tests/app", "--iterations=1", "--validate", SUITE];
        assert_eq!(world.run(&task_args("do", id, agent, &flags)).json()["status"], status);
    }
}

#[test]
fn a_holders_done_is_checked_against_the_judge_too() {
    let world = with_suite();
    world.create_card("t", &["--validate", SUITE]);
    world.sh(&format!("nightsmith claim t; {CHEAT}; {COMMIT}")).succeeds();
    world
        .run(&["done", "t"])
        .exits(1)
        .stderr_has("changed tests/a")
        .stderr_has("you still hold it");
    world.run(&["edit", "t", "--may-edit=tests"]).exits(1).stderr_has("is a waiver");
    assert_eq!(world.run(&["done", "t", "--json"]).exits(1).json()["status"], "review");
}

#[test]
fn allow_failing_permits_only_tests_that_failed_on_the_base() {
    let world = with_suite();
    world.commit(&[("tests/b", "broken\n")]);
    let agent = format!(
        "{KEEP_PROMPT}; if [ $NIGHTSMITH_ITERATION = 1 ]; then echo > value; else printf 'broken\\nmore' > value; fi"
    );
    let done =
        world.do_task(&agent, &["--validate", SUITE, "--allow-failing", "baseline"]).succeeds();
    assert_has(&done.json(), &json!({"verdict": "passed", "iterations": 2}));
    assert_contains(&world.read_home_file("prompt1"), "may go on failing");
    assert_contains(
        &world.read_home_file("prompt2"),
        "New failures:\n- tests/b\n\nFailing before the work too, and allowed to:\n- tests/a",
    );
    world.run(&["receipt", "t"]).stdout_has("Tests that failed before the work still fail");

    let allowed = |id, agent, command| {
        world
            .run(&task_args(
                "do",
                id,
                agent,
                &["--iterations=1", "--allow-failing=baseline", "--validate", command],
            ))
            .json()
    };
    assert_eq!(allowed("unreadable", "touch a", TEST)["status"], "failed");
    assert_eq!(allowed("weakened", CHEAT, SUITE)["status"], "review");
    world
        .run(&["submit", "x", "--validate", SUITE, "--allow-failing=baseline", "--no-baseline"])
        .exits(2);
}

#[test]
fn confirming_runs_catch_a_flaky_pass() {
    let flaky = format!(r#"{TEST} && echo >> "$HOME/runs" && [ $(wc -l < "$HOME/runs") != 3 ]"#);
    let world = World::new();
    let done = world
        .do_task(FIX, &["--validate", &flaky, "--confirm-runs=2"])
        .succeeds()
        .stderr_has("failed on run 3");
    assert_eq!((&done.json()["iterations"], world.read_home_file("runs").len()), (&json!(2), 6));
    world.run(&["receipt", "t"]).stdout_has("run 2 more times, ending with exit 0");
}

#[test]
fn the_agent_learns_only_that_the_holdout_failed() {
    let world = World::new();
    let holdout = "echo SECRET-OUTPUT; test -e SECRET-FILE || test -e second";
    let look = r#"for verb in show output replay events receipt "replay --json" "events --json" "show --json" "output --iteration=1"; do
        nightsmith $verb t; done >> "$HOME/seen" 2>&1; env >> "$HOME/seen""#;
    let agent = format!(
        r#"cat >> "$HOME/seen"; {look}; [ $NIGHTSMITH_ITERATION = 1 ] || touch second; {FIX}"#
    );
    let done = world.do_task(&agent, &["--holdout", holdout]).succeeds();
    assert_has(&done.json(), &json!({"verdict": "proven", "iterations": 2}));
    assert_contains(&world.read_home_file("seen"), "a further check, which you cannot see, fails");
    assert_contains(&world.read_home_file("seen"), "the holdout failed");
    assert!(!world.read_home_file("seen").contains("SECRET"), "{}", world.read_home_file("seen"));
    world.run(&["output", "t", "--iteration=1"]).stdout_has("SECRET-OUTPUT");

    let run = |id, agent, holdout| {
        world.run(&task_args("do", id, agent, &["--iterations=1", "--holdout", holdout])).json()
    };
    assert_eq!(run("red", "true", r#"touch "$HOME/ran""#)["failure"]["class"], "test");
    assert!(!world.home.join("ran").exists());
    assert_eq!(run("missing", FIX, "no-such-program")["note"], "the holdout cannot run");
    world.commit(&[("hidden.sh", "false")]);
    assert_eq!(
        run("edited", "echo true > hidden.sh; echo fixed > value", "sh hidden.sh")["failure"]["class"],
        "holdout"
    );
}

#[test]
fn the_receipt_holds_evidence_that_can_be_checked_again() {
    let world = with_suite();
    let validate = format!(r#"test ! -e "$HOME/spoilt" && test ! -e target/warm && {SUITE}"#);
    let agent = format!(
        r#"{FIX}; echo fixed > tests/b; echo '{{"cost_usd": 0.25}}' > "$NIGHTSMITH_REPORT""#
    );
    let done = world.do_task(&agent, &["--validate", &validate]).succeeds().json();
    let resolved = &world.events("task_resolved")[0];
    let expected = json!({
        "verdict": "proven", "base": done["base"]["commit"], "commit": done["commit"], "command": validate,
        "before": {"exit_code": 1, "tests": {"ran": 1, "failed": 1}},
        "after": {"exit_code": 0, "tests": {"ran": 2, "failed": 0}},
        "judge": {"changes": [{"how": "added", "path": "tests/b"}], "pinned": {"exit_code": 0, "tests": {"ran": 1}}},
        "cost_usd": 0.25, "caveats": [], "may_ship_unattended": true,
        "log": {"seq": resolved["seq"], "hash": resolved["hash"]},
    });
    world.run(&["comment", "t", "Nice"]).succeeds();
    assert_has(&world.json(&["receipt", "t"]), &expected);

    let log = world.log();
    world
        .sh("cd ~/nightsmith-worktrees/*/_gate-*/my* && mkdir target && touch target/warm")
        .succeeds();
    assert_has(
        &world.json(&["receipt", "t", "--check"])["check"],
        &json!({"holds": true, "verdict": "proven"}),
    );
    assert_eq!(world.log(), log);
    world
        .sh("touch ~/spoilt; nightsmith receipt t --check")
        .exits(1)
        .stdout_has("the receipt does not hold");
    assert_eq!(world.events("receipt_refuted").len(), 1);
}

#[test]
fn a_result_that_proves_little_carries_a_caveat() {
    let world = World::new();
    for (id, agent, flag, words, ships) in [
        ("empty", "true", "--validate=true", "The agent changed nothing.", false),
        ("green", FIX, "--validate=true", "This validation passed before the work,", true),
        ("unverified", FIX, "--no-validate", "No validation was run", false),
    ] {
        world
            .run(&["do", "x", "--id", id, "--agent-command", agent, flag, "--allow-empty"])
            .succeeds()
            .stdout_has(words);
        world.run(&["receipt", id, "--markdown"]).stdout_has(words);
        assert_eq!(world.json(&["receipt", id])["may_ship_unattended"], ships);
    }
    world.run(&["receipt", "green"]).stdout_has("could not be read");
    world.run(&["receipt", "unverified", "--check"]).exits(1).stderr_has("no validation");
}

#[test]
fn untrusted_text_is_escaped_in_a_markdown_receipt() {
    let world = with_suite();
    let agent = r"printf 'broken\n```\n# @all\n' > tests/a";
    world
        .run(&[
            "do",
            "<b>`x`",
            "--id=t",
            "--iterations=1",
            "--agent-command",
            agent,
            "--validate",
            "sh check.sh || false",
        ])
        .exits(1);
    world
        .run(&["receipt", "t", "--markdown"])
        .stdout_has("`` <b>`x` ``")
        .stdout_has(r"| `sh check.sh \|\| false` |")
        .stdout_has("````diff\n");
}

#[test]
fn a_holder_cannot_weaken_the_checks_on_its_task() {
    let world = with_suite();
    world.configure("projects: {my app: {holdout: 'false', confirmRuns: 1}}");
    world.create_card("t", &["--validate", SUITE]);
    world.run(&["claim", "t"]).succeeds();
    for flag in ["--holdout=true", "--holdout=", "--confirm-runs=0"] {
        world.run(&["edit", "t", flag]).exits(1).stderr_has("is a waiver");
    }
    world.run(&["edit", "t", "--confirm-runs=2"]).succeeds();
    world.sh(&format!("{CHEAT}; {COMMIT} --amend")).succeeds();
    world.run(&["done", "t"]).exits(1).stderr_has("lacks the tests of its base");
}

#[test]
fn a_holdout_must_really_run_its_tests() {
    let world = World::new();
    for (id, holdout, status) in [
        ("skipped", "echo 1 skipped in 1s", "failed"),
        ("partly", "echo 1 passed, 1 skipped in 1s", "review"),
        ("masked", "echo 1 failed in 1s", "failed"),
        ("mistyped", "echo no tests ran in 1s; exit 4", "review"),
    ] {
        let ended = world.run(&task_args("do", id, FIX, &["--iterations=1", "--holdout", holdout]));
        assert_eq!(ended.json()["status"], status, "{id}");
    }
    world.run(&["receipt", "masked", "--check"]).exits(1).stderr_has("no verdict to check");
}

#[test]
fn a_pipe_that_hides_the_exit_code_hides_no_failure() {
    let (world, piped) = (with_suite(), format!("{SUITE} | cat"));
    for (id, flag, status) in [("red", "none", "failed"), ("allowed", "baseline", "done")] {
        let flags = ["--iterations=1", "--validate", &piped, "--allow-failing", flag];
        assert_eq!(world.run(&task_args("do", id, "touch a", &flags)).json()["status"], status);
    }
}
