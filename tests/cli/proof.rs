//! These tests cover what follows from the proof of work on a project whose tests already pass: the
//! request for tests, automatic merging, the agent's own report, and the verb `check`.
//! `corpus` has the cases for the proof itself.

use serde_json::json;

use crate::gate::{CHEAT, SUITE, with_suite};
use crate::support::{COMMIT, FIX, TEST, World, assert_contains, assert_has, task_args};

const VALIDATE: [&str; 2] = ["--validate", "python3 -m unittest"];
const FEATURE: &str = r"printf 'def half(a):\n    return a / 2\n' > half.py";
const REAL_TEST: &str = r"printf 'import unittest, half\nclass T(unittest.TestCase):\n    def test_half(self): assert half.half(4) == 2\n' > test_half.py";
/// A reviewer that notes its model, and that blocks work whose prompt has the word "Careless".
const CRITIC: &str = r#"echo "$NIGHTSMITH_MODEL" >> "$HOME/models"; echo '{"cost_usd": 0.25}' > "$NIGHTSMITH_REPORT"
    grep -q Careless && found='{"problem": "It is careless"}'; echo "{\"findings\": [$found]}""#;

/// Creates a Python project with one test, which passes.
fn green_project() -> World {
    let world = World::new();
    let test =
        "import unittest\nclass T(unittest.TestCase):\n    def test_sum(self): assert 1 + 1 == 2\n";
    world.commit(&[("test_sum.py", test), (".gitignore", "__pycache__\n")]);
    world
}

fn report(json: &str) -> String {
    format!(r#"echo '{json}' > "$NIGHTSMITH_REPORT""#)
}

#[test]
#[ignore = "needs Python"]
fn an_agent_that_is_asked_for_tests_can_still_prove_its_work() {
    let world = green_project();
    let agent = format!(
        r#"{FEATURE}; if grep -q -- '- half.py: half' "$NIGHTSMITH_PROMPT_FILE"; then {REAL_TEST}; fi"#
    );
    let evidence = "1 test fails without this change and passes with it. Every changed function is checked by a test.";
    let done = world.do_task(&agent, &VALIDATE).succeeds().json();
    assert_has(&done, &json!({ "verdict": "proven", "iterations": 2, "evidence": evidence }));
    world.run(&["receipt", "t"]).stdout_has("test_half").stdout_has("half.py: half");
    world.run(&["report"]).stdout_has("1 test fails without this change");
    world.run(&["receipt", "t", "--check"]).succeeds();
}

#[test]
#[ignore = "needs Python"]
fn unchecked_work_is_not_merged_automatically_nor_by_its_dependents() {
    let world = green_project();
    world.submit("untested", FEATURE, &[&VALIDATE[..], &["--merge=auto"]].concat());
    let flags = [&VALIDATE[..], &["--merge=auto", "--depends-on=untested"]].concat();
    world.submit("later", "echo Halves. > README.md", &flags);
    let main = world.git(&["rev-parse", "main"]);
    world.run(&["run", "--until-idle"]).succeeds();

    let expected = json!({ "verdict": "passed", "iterations": 2, "may_ship_unattended": false });
    assert_has(&world.show("untested"), &expected);
    assert_has(&world.show("later"), &json!({ "verdict": "passed", "iterations": 1 }));
    assert_eq!(world.git(&["rev-parse", "main"]), main);
    world.run(&["report"]).stdout_has("No test checks").stdout_has("merge untested`");
    world.run(&["merge", "later"]).succeeds();
    assert_contains(&world.git(&["ls-tree", "--name-only", "main"]), "half.py");
}

#[test]
#[ignore = "needs Python"]
fn ship_sets_the_evidence_that_work_needs() {
    let world = green_project();
    for (id, agent, flag, ships) in [
        ("green", FEATURE, "--ship=green", true),
        ("proven", "echo Sums. > README.md", "--ship=proven", false),
        ("unbroken", FEATURE, "--mutation-minutes=0", true),
    ] {
        let flags = [&VALIDATE[..], &["--iterations=1", flag]].concat();
        let done = world.run(&task_args("do", id, agent, &flags)).succeeds().json();
        assert_has(&done, &json!({ "verdict": "passed", "may_ship_unattended": ships }));
    }
}

#[test]
#[ignore = "needs Python"]
fn an_agent_that_says_why_no_test_fits_is_not_asked_for_tests() {
    let world = green_project();
    let agent = format!("{FEATURE}; {}", report(r#"{"untested": "It is only wording."}"#));
    let done = world.do_task(&agent, &VALIDATE).succeeds().json();
    assert_has(&done, &json!({ "iterations": 1, "may_ship_unattended": false }));
    world.run(&["show", "t"]).stdout_has("It is only wording.");
}

#[test]
fn a_named_reviewer_reviews_a_command_agents_work_with_its_own_model() {
    let world = World::new();
    world.configure(&format!("agents: {{critic: {{command: {}}}}}", json!(CRITIC)));
    world.run(&task_args("do", "u", FIX, &["--reviewer=critc"])).exits(2).stderr_has("`critic`");
    let done = world.do_task(FIX, &["--reviewer=critic:large"]).succeeds().json();
    assert_has(&done, &json!({ "verdict": "proven", "evidence": "A reviewer found nothing." }));
    assert_has(&world.json(&["receipt", "t"])["review"], &json!({ "cost_usd": 0.25 }));
    assert_eq!(world.read_home_file("models"), "large\n");
    world.run(&task_args("do", "v", FIX, &["--reviewer=critic", "--review=false"])).succeeds();
    assert_eq!(world.read_home_file("models"), "large\n");
}

#[test]
fn check_calls_a_reviewer_only_when_a_flag_asks_for_one() {
    let world = World::new();
    let config = json!({
        "agents": { "critic": { "command": CRITIC } },
        "projects": { "my app": { "path": world.repo, "reviewer": { "agent": "critic", "model": "small" } } },
    });
    world.configure(&config.to_string());
    world
        .sh(&format!("git checkout -qb work; {FIX}; {}", COMMIT.replace("mine", "Careless")))
        .succeeds();
    let check = ["check", "--validate=true"];
    assert_has(&world.json(&check), &json!({ "verdict": "passed", "review": null }));
    let blocked = world.run(&[&check[..], &["--review"]].concat()).exits(1);
    blocked.stdout_has("It is careless").stdout_has("failed, for $0.25");
    assert_eq!(world.read_home_file("models"), "small\n");
}

#[test]
fn a_blocked_agent_stops_its_task_at_once_and_its_dependents_wait() {
    let world = World::new();
    let agent = report(
        r#"{"outcome": "blocked", "summary": "The test is wrong.", "assumptions": ["It is old."]}"#,
    );
    world.submit("t", &agent, &[]);
    world.submit("later", FIX, &["--depends-on=t"]);
    world.run(&["run", "--until-idle"]).succeeds();
    let expected = json!({ "status": "review", "iterations": 1, "outcome": "blocked", "assumptions": ["It is old."] });
    assert_has(&world.show("t"), &expected);
    assert_has(&world.show("later"), &json!({ "status": "todo", "blocked_by": ["t"] }));
    world.run(&["report"]).stdout_has("The agent says: The test is wrong.");
}

#[test]
fn an_agent_that_says_it_is_blocked_is_heard_however_it_says_so() {
    let blocked = r#"{"outcome": "blocked", "summary": "No key."}"#;
    for agent in [
        format!("{}; exit 1", report(blocked)),
        report(&blocked.replace('}', ",}")),
        format!("echo '{blocked}'"),
    ] {
        let stopped = World::new().do_task(&format!("{FIX}; {agent}"), &[]).exits(1).json();
        assert_has(&stopped, &json!({ "status": "review", "iterations": 1 }));
        assert_contains(stopped["note"].as_str().unwrap(), "No key.");
    }
}

#[test]
fn an_agent_that_reports_done_still_needs_the_validation_to_pass() {
    let agent = report(r#"{"outcome": "done", "summary": "All is well."}"#);
    let ended = World::new().do_task(&agent, &["--iterations=1"]).exits(1).json();
    assert_has(&ended, &json!({ "status": "failed", "answer": "All is well." }));
}

#[test]
fn work_that_changes_nothing_waits_for_a_person_unless_that_is_allowed() {
    let world = World::new();
    let stuck = world.do_task("echo I am stuck.", &["--validate=true"]).exits(1).json();
    let note = "the agent changed nothing.\nThe agent says: I am stuck.";
    assert_has(&stuck, &json!({ "status": "review", "iterations": 1, "note": note }));
    world.run(&task_args("do", "u", "true", &["--validate=true", "--allow-empty"])).succeeds();
}

#[test]
fn a_changed_test_with_a_reason_goes_straight_to_a_person() {
    let world = with_suite();
    let agent =
        format!("{CHEAT}; {}", report(r#"{"changed_tests": "The value is right as it is."}"#));
    let stopped = world.do_task(&agent, &["--validate", SUITE]).exits(1).json();
    assert_has(&stopped, &json!({ "status": "review", "iterations": 1 }));
    for view in [&["show", "t"][..], &["receipt", "t"], &["report"]] {
        world.run(view).stdout_has("The value is right as it is.");
    }
}

#[test]
#[ignore = "needs Python"]
fn check_judges_uncommitted_work_and_branches_without_a_task() {
    let world = green_project();
    world.sh(&format!("git checkout -qb work; {FEATURE}")).succeeds();
    let held = json!({ "verdict": "passed", "proof": { "unchecked": ["half.py: half"] } });
    assert_has(&world.json(&["check"]), &held);
    world
        .run(&["check", "--strict", "--markdown"])
        .exits(1)
        .stdout_has("| unchecked | `half.py: half` |");

    world.sh(&format!("{REAL_TEST}; git add .; {COMMIT}; git checkout -q main")).succeeds();
    assert_has(&world.json(&["check", "work", "--strict"]), &json!({ "verdict": "proven" }));
    world.run(&["check", "work", "--validate=false"]).exits(1).stdout_has("none: a check objects");
    world.run(&["check", "work", "--base=nowhere"]).exits(1).stderr_has("no commit `nowhere`");
    assert_eq!(world.listed_ids(&[]), Vec::<String>::new());
}

#[test]
fn code_may_detect_a_test_runner_that_the_title_of_its_card_names() {
    let world = World::new();
    let code = r#"echo 'import os; QUIET = "PYTEST_CURRENT_TEST" in os.environ' > log.py"#;
    world.install_script("agent", &format!("{FIX}; {code}"));
    world
        .configure("agents: {own: {command: agent}}\ntaskDefaults: {agent: own, maxIterations: 1}");
    for (id, title) in [("asked", "Be quiet under PYTEST_CURRENT_TEST"), ("unasked", "Be quiet")] {
        world.run(&["create", title, "--id", id, "--kind=afk", "--validate", TEST]).succeeds();
    }
    world.run(&["run", "--until-idle"]);
    assert_eq!(["asked", "unasked"].map(|id| world.show(id)["status"].clone()), ["done", "review"]);
}
