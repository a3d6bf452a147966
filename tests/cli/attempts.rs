//! These tests work on one task through several attempts, and check which one is chosen.

use serde_json::{Value, json};

use crate::support::scenarios::reports;
use crate::support::{FIX, TEST, World, assert_contains, assert_has, pause, wait_for};

/// Each attempt's `half`, and the inputs that its own test tries. Only `right` rounds -3 towards zero,
/// and it has the longest diff. The test of `floor` also calls a helper that only it has.
const ATTEMPTS: [(&str, &str, &str); 3] = [
    ("floor", "def two(): return 2\ndef half(n): return n // two()", "half(5) == app.two()"),
    ("right", "# It rounds\n# towards\n# zero.\ndef half(n): return int(n / 2)", "half(-3) == -1"),
    ("shift", "def half(n): return n >> 1", "half(8) == 4"),
];
const TASK: [&str; 4] =
    ["Add half", "--id=t", "--attempts=floor,right,shift", "--validate=python3 -m unittest"];

/// Returns a world with an agent for each of `ATTEMPTS`, which waits at the pause of its own name.
fn with_three_agents() -> World {
    let world = World::new();
    world.link_program("python3");
    let old = "import unittest\nclass T(unittest.TestCase):\n  def test_old(self): pass\n";
    world.commit(&[("app.py", ""), ("test_old.py", old), (".gitignore", "__pycache__\n")]);
    for (name, code, check) in ATTEMPTS {
        let test = format!(
            "import app, unittest\nclass T(unittest.TestCase):\n  def test_{name}(self): assert app.{check}"
        );
        let report = r#"echo '{"cost_usd": 0.25}' > "$NIGHTSMITH_REPORT""#;
        let work = format!("echo '{code}' > app.py; echo '{test}' > test_half.py; echo By {name}.");
        world.install_script(&format!("by-{name}"), &format!("{}; {work}; {report}", pause(name)));
    }
    world.configure(
        "agents: {floor: {command: by-floor}, right: {command: by-right}, shift: {command: by-shift}}",
    );
    world
}

/// Returns a world in which the task `t` is done, with the work of the second of its three attempts.
pub fn with_compared_attempts() -> World {
    let world = with_three_agents();
    for (name, ..) in ATTEMPTS {
        world.resume(name);
    }
    world.run(&[&["do"], &TASK[..]].concat()).succeeds();
    world
}

fn results(world: &World) -> Vec<Value> {
    let attempts = world.json(&["receipt", "t"])["attempts"].take();
    let row = |it: &Value| json!([it["chosen"], it["result"]["survived"], it["result"]["faced"]]);
    attempts.as_array().unwrap().iter().map(row).collect()
}

#[test]
fn the_right_attempt_is_chosen_whichever_ends_first_and_despite_kills() {
    for (order, victims) in [([0, 2, 1], &[][..]), ([1, 0, 2], &["__runner", "__supervisor"])] {
        let world = with_three_agents();
        world.run(&[&["submit"], &TASK[..]].concat()).succeeds();
        let mut engine = world.start(&["run", "--until-idle"]);
        for (name, ..) in ATTEMPTS {
            world.await_pause(name);
        }
        assert_eq!(world.listed_ids(&["--all"]), ["t"]);
        assert_has(&world.json(&["status"])["tasks"], &json!({ "in_progress": 1, "todo": 0 }));
        for index in order {
            world.resume(ATTEMPTS[index].0);
            world.await_status(&format!("t-attempt-{}", index + 1), "done");
            if index == order[0] {
                engine.kill();
                for victim in victims {
                    world.kill_all(victim);
                }
                engine = world.start(&["run", "--until-idle"]);
            }
        }
        engine.finish().succeeds();
        let expected =
            json!({ "verdict": "proven", "answer": "By right.", "branch": "nightsmith/t" });
        assert_has(&world.show("t"), &expected);
        assert_contains(&world.read_on_branch("t", "app.py"), "int(n / 2)");
        assert_eq!(
            results(&world),
            [json!([false, 1, 2]), json!([true, 1, 1]), json!([false, 0, 1])]
        );
    }
}

#[test]
fn a_person_chooses_another_attempt_which_then_merges_as_the_tasks_work() {
    let world = with_compared_attempts();
    assert_has(&world.show("t"), &json!({ "cost_usd": 0.75, "iterations": 1 }));
    world.run(&["receipt", "t"]).stdout_has("2, chosen").stdout_has("fails test_right");
    world.run(&["merge", "t-attempt-1"]).exits(1);
    world.run(&["choose", "t", "4"]).stderr_has("no attempt 4");

    world.run(&["choose", "t", "3"]).succeeds();
    assert_has(&world.show("t"), &json!({ "verdict": "proven", "answer": "By shift." }));
    world.run(&["receipt", "t", "--check"]).succeeds();
    let branches = || world.git(&["branch", "--list", "*attempt*"]).lines().count();
    world.run(&["gc", "--older-than=0"]).succeeds();
    assert_eq!(branches(), 3);
    world.run(&["merge", "t"]).succeeds();
    assert_contains(&world.git(&["show", "main:app.py"]), "n >> 1");
    world.run(&["choose", "t", "2"]).stderr_has("merged");
    world.run(&["gc", "--older-than=0"]).succeeds();
    assert_eq!(branches(), 0);
}

#[test]
fn code_that_hangs_or_fails_on_anothers_test_loses_whatever_names_that_test_uses() {
    let nested = "def half(n):\n  def result(): return int(n / 2)\n  return result()";
    let test = "import app, unittest\nclass T(unittest.TestCase):\n  def test_it(self):\n    result = app.half(-3)\n    assert result == -1";
    for wrong in ["while n < 0: pass", "pass"] {
        let world = with_three_agents();
        world.install_script(
            "by-right",
            &format!("echo '{nested}' > app.py; echo '{test}' > test_half.py"),
        );
        let own_test = "echo 'import app, unittest\nclass T(unittest.TestCase):\n  def test_it(self): assert app.half(8) == 4' > test_half.py";
        world.install_script(
            "by-shift",
            &format!("echo 'def half(n):\n  {wrong}\n  return n >> 1' > app.py; {own_test}"),
        );
        let flags = [
            "--attempts=shift,right",
            TASK[3],
            "--mutation-minutes=0",
            "--param=validation_timeout_minutes=0.1",
        ];
        world.run(&[&["do", "Add half", "--id=t"], &flags[..]].concat()).succeeds();
        assert_eq!(results(&world), [json!([false, 0, 1]), json!([true, 1, 1])]);
    }
}

#[test]
fn an_agent_over_its_share_holds_up_no_other_attempt() {
    let world = World::new();
    let usage = json!({ "usage": { "week": { "percent": 80, "resets_at": 4_000_000_000_u64 } } });
    world.install_script("spent", &format!("{FIX}; {}", reports(&usage)));
    world.install_script("free", FIX);
    world.configure(
        "agents: {spent: {command: spent, maxUsagePercent: {week: 70}}, free: {command: free}}",
    );
    world.run(&["do", "First", "--agent=spent", "--validate", TEST]).succeeds();
    world
        .run(&["submit", "Second", "--id=t", "--attempts=spent,free", "--validate", TEST])
        .succeeds();
    world.run(&["run", "--until-idle"]);
    assert_has(&world.show("t"), &json!({ "verdict": "proven", "agent": "free" }));
}

#[test]
fn a_test_that_needs_its_own_module_or_parameter_counts_against_nobody() {
    for check in ["import util", "app.half(4, exact=True)"] {
        let world = with_three_agents();
        world.commit(&[("app.py", "# Nothing is exact yet.\ndef other(exact): pass\n")]);
        let test = format!(
            "import app, unittest\nclass T(unittest.TestCase):\n  def test_it(self):\n    {check}\n    assert app.half(4) == 2"
        );
        let work = "echo 'def half(n,  # a number\n  exact=False): return n // 2' >> app.py; echo 'TWO = 2' > util.py";
        world.install_script("by-right", &format!("{work}; echo '{test}' > test_half.py"));
        world.resume("shift");
        world.run(&["do", "Add half", "--id=t", "--attempts=shift,right", TASK[3]]).succeeds();
        assert_eq!(results(&world), [json!([true, 0, 0]), json!([false, 1, 1])], "{check}");
    }
}

#[test]
fn finished_work_does_not_wait_for_the_budget_of_another_month() {
    let world = World::new();
    world.configure("taskDefaults: {budget: {monthlyUsd: 10, reserveUsd: 1}}");
    let wait_for_first = r#"until [ -e "$HOME/first" ]; do sleep 0.05; done"#;
    let spend_all = reports(&json!({ "cost_usd": 10 }));
    let agent = format!(
        "case $NIGHTSMITH_TASK in *1) {FIX}; touch ~/first;; *) {wait_for_first}; {spend_all};; esac"
    );
    assert_eq!(world.do_task(&agent, &["--attempts=2"]).succeeds().json()["verdict"], "proven");
    assert_eq!(world.show("t-attempt-2")["status"], "canceled");
}

#[test]
fn open_takes_the_best_work_that_the_attempts_have_so_far() {
    let world = World::new();
    let agent =
        format!("case $NIGHTSMITH_TASK in *1) touch half; {};; *) {FIX};; esac", pause("slow"));
    world.submit("t", &agent, &["--attempts=2"]);
    let engine = world.start(&["run", "--until-idle"]);
    world.await_pause("slow");
    world.await_status("t-attempt-2", "done");
    let folder = world.json(&["open", "t", "--path"])["path"].take();
    engine.finish();
    world.sh(&format!("cd {folder} && grep fixed value && touch mine")).succeeds();
    assert_eq!(world.json(&["done", "t"])["verdict"], "proven");
    assert_eq!(world.files_on_branch("t"), ["mine", "value"]);
    assert!(world.files_on_branch("t-attempt-1").contains(&"half".into()));
}

#[test]
fn open_takes_the_most_work_of_attempts_that_were_killed_or_canceled() {
    for is_canceled in [false, true] {
        let world = World::new();
        let work = "case $NIGHTSMITH_TASK in *1) echo 1 > stub;; *) seq 9 > more;; esac";
        world.submit("t", &format!("{work}; {}", pause("$NIGHTSMITH_TASK")), &["--attempts=2"]);
        let engine = world.start(&["run", "--until-idle"]);
        world.await_pause("t-attempt-1");
        world.await_pause("t-attempt-2");
        if is_canceled {
            world.run(&["cancel", "t"]).succeeds();
            engine.finish();
        } else {
            engine.kill();
            world.kill_all("__runner");
            world.kill_all("__supervisor");
        }
        world.run(&["open", "t", "--path"]).succeeds();
        assert_eq!(world.files_on_branch("t"), ["more", "value"]);
        let status = if is_canceled { "canceled" } else { "todo" };
        assert_eq!(world.json(&["release", "t"])["status"], status);
    }
}

#[test]
fn a_real_failure_counts_although_its_test_has_a_variable_named_like_a_parameter() {
    let world = with_three_agents();
    let tests = "import app, unittest\nclass T(unittest.TestCase):\n  def test_own(self): app.half(4, exact=True)\n  def test_it(self):\n    exact = app.half(-3)\n    assert exact == -1";
    let work =
        "echo '# It rounds\n# to zero.\ndef half(n, exact=False): return int(n / 2)' > app.py";
    world.install_script("by-right", &format!("{work}; echo '{tests}' > test_half.py"));
    world.resume("shift");
    world.run(&["do", "Add half", "--id=t", "--attempts=shift,right", TASK[3]]).succeeds();
    assert_eq!(results(&world), [json!([false, 0, 1]), json!([true, 1, 1])]);
}

#[test]
fn a_question_is_preferred_to_giving_up_and_is_quoted_if_it_loses() {
    let asks = reports(&json!({ "outcome": "question", "question": "Drop the table?" }));
    let gives_up = format!("touch junk; {}", reports(&json!({ "outcome": "blocked" })));
    for (other, status) in [(&*gives_up, "review"), (FIX, "done")] {
        let world = World::new();
        world.do_task(
            &format!("case $NIGHTSMITH_TASK in *1) {other};; *) {asks};; esac"),
            &["--attempts=2"],
        );
        assert_eq!(world.show("t")["status"], status);
        assert_eq!(world.show("t")["question"].is_object(), status == "review");
        world.run(&["receipt", "t"]).stdout_has("asked: Drop the table?");
    }
}

#[test]
fn an_attempt_that_has_heard_a_message_is_preferred_to_one_that_ended_before_it() {
    let world = World::new();
    let slow = format!("grep -q 'Use tabs' && touch tabs; {}", pause("slow"));
    world.submit(
        "t",
        &format!("{FIX}; case $NIGHTSMITH_TASK in *2) {slow};; esac"),
        &["--attempts=2"],
    );
    let engine = world.start(&["run", "--until-idle"]);
    world.await_pause("slow");
    world.await_status("t-attempt-1", "done");
    world.run(&["cancel", "t"]).succeeds();
    engine.finish();
    world.run(&["gc", "--older-than=0"]).succeeds();
    world.resume("slow");
    world.run(&["retry", "t", "-m", "Use tabs"]).succeeds();
    world.run(&["run", "--until-idle"]).succeeds();
    assert_has(&world.show("t"), &json!({ "verdict": "proven", "iterations": 1 }));
    assert_eq!(world.files_on_branch("t"), ["tabs", "value"]);
    assert_eq!(world.files_on_branch("t-attempt-1"), ["value"]);
    world.run(&["create", "Next", "--depends-on=t-attempt-1"]).stderr_has("only an attempt");
}

#[test]
fn an_approval_rule_sees_every_attempt() {
    let world = with_three_agents();
    world.configure("agents: {a: {command: a}}\nengine: {approvalGates: {requireApproval: [{params: {model: dear}}]}}");
    let task = world.json(&["submit", "Work", "--attempts=a:cheap,a:dear", "--no-validate"]);
    assert_has(&task, &json!({ "status": "awaiting_approval" }));
}

#[test]
fn only_work_that_passed_competes_and_a_task_whose_attempts_all_fail_keeps_one() {
    let world = World::new();
    let second_only = format!("touch tried; case $NIGHTSMITH_TASK in *2) {FIX};; esac");
    world.do_task(&second_only, &["--attempts=2", "--iterations=1"]).succeeds();
    let progress = world.run(&[
        "do",
        "Again",
        "--id=u",
        "--attempts=2",
        "--agent-command",
        FIX,
        "--validate",
        TEST,
    ]);
    progress.stderr_has("u-attempt-2  iteration 1");
    assert_eq!(world.read_on_branch("t", "value"), "fixed");
    world.run(&["choose", "t", "1"]).stderr_has("did not pass the gate");

    world.run(&["retry", "t", "--fresh"]).succeeds();
    world.run(&["run", "--until-idle"]).exits(1);
    assert_has(&world.show("t"), &json!({ "status": "failed", "failure": { "class": "test" } }));
    assert_eq!(world.files_on_branch("t"), ["tried", "value"]);
}

#[test]
fn attempts_share_the_tasks_budget_and_go_on_when_it_is_raised() {
    let world = World::new();
    let spend_all = r#"echo "{\"cost_usd\": $NIGHTSMITH_MAX_COST_USD}" > "$NIGHTSMITH_REPORT""#;
    let all_started = r#"touch "$HOME/$NIGHTSMITH_TASK"
        until [ "$(ls "$HOME" | grep -c attempt)" = 3 ]; do sleep 0.05; done"#;
    let agent = format!("{all_started}; {spend_all}; [ $NIGHTSMITH_ITERATION = 1 ] || {FIX}");
    let waiting = world.do_task(&agent, &["--attempts=3", "--max-cost=3"]).exits(1).json();
    assert_has(&waiting, &json!({ "status": "todo", "cost_usd": 3.0 }));
    assert_has(&world.events("budget_warned")[0], &json!({ "task": "t" }));
    world.run(&["edit", "t", "--max-cost=6"]).succeeds();
    world.run(&["run", "--until-idle"]).succeeds();
    let done = world.show("t");
    assert_has(&done, &json!({ "verdict": "proven" }));
    assert!(done["cost_usd"].as_f64().is_some_and(|usd| usd > 3.0 && usd <= 6.0));
}

#[test]
fn a_message_and_a_cancel_reach_every_attempt() {
    let world = World::new();
    let agent =
        format!("grep -q 'Use tabs' && {FIX}; touch started; {}", pause("$NIGHTSMITH_TASK"));
    world.submit("t", &agent, &["--attempts=2"]);
    let engine = world.start(&["run", "--until-idle"]);
    let attempts = ["t-attempt-1", "t-attempt-2"];
    for id in attempts {
        world.await_pause(id);
    }
    world.run(&["steer", "t", "Use tabs"]).succeeds();
    world.run(&["cancel", "t"]).succeeds();
    engine.finish().succeeds();
    wait_for("the agents' end", || world.processes().is_empty());
    assert!(attempts.iter().all(|id| world.files_on_branch(id).contains(&"started".into())));

    for id in attempts {
        world.resume(id);
    }
    world.run(&["retry", "t"]).succeeds();
    world.run(&["run", "--until-idle"]).succeeds();
    assert_has(&world.show("t"), &json!({ "verdict": "proven", "iterations": 1 }));
}

#[test]
fn an_attempt_whose_agent_is_missing_does_not_hold_up_the_others() {
    let world = World::new();
    world.configure(&format!(
        "agents: {{own: {{command: {FIX}}}, gone: {{command: no-such-agent}}}}"
    ));
    let task = ["do", "Fix", "--id=t", "--validate", crate::support::TEST, "--attempts=gone,own"];
    world.run(&task).succeeds();
    assert_has(&world.show("t"), &json!({ "verdict": "proven", "agent": "own" }));
}
