//! These tests check how a goal gets its plan, either from an interview with the planner or by
//! hand.

use serde_json::{Value, json};

use crate::support::{World, assert_contains, assert_has, pause};

pub const QUESTIONS: &str = r#"{"questions": [{"question": "Which store?\u001b[2J", "choices": ["Files", "SQL"]},
    {"question": "Which port?", "choices": ["80", "8080"]}]}"#;
pub const PLAN: &str = r#"{"plan": {"milestones": [{"title": "Core", "slices": [{"title": "Base", "features": [{"title": "Store"}]}]}]}}"#;

/// Returns a world with the card `goal` and a planner. On each call the planner runs the shell
/// command `prelude` and prints the next of `answers`, repeating the last when they run out.
pub fn with_planner(prelude: &str, answers: &[&str]) -> World {
    let world = World::new();
    for (answer, number) in answers.iter().zip(1..) {
        world.write_home_file(&format!("answer-{number}"), answer);
    }
    let script = format!(
        r#"{prelude}
        touch scribble; echo "$NIGHTSMITH_ROLE" >> "$HOME/calls"; n=$(wc -l < "$HOME/calls"); cat > "$HOME/prompt-$n"
        cat "$HOME/answer-$n" 2>/dev/null || cat "$HOME/answer-{}""#,
        answers.len()
    );
    world.install_script("planner", &script);
    world.configure("agents: {own: {command: planner}}\ntaskDefaults: {agent: own}");
    world.run(&["create", "Build a shop", "--id=goal"]).succeeds();
    world
}

fn id(record: &Value) -> String {
    record["id"].as_str().unwrap().into()
}

#[test]
fn an_interrupted_interview_resumes_until_its_plan_is_accepted() {
    let world = with_planner("", &[QUESTIONS, PLAN]);
    let output = world
        .sh("printf '7\n2\n' | nightsmith plan goal")
        .succeeds()
        .stderr_has("  (2) SQL")
        .stderr_has("the choices are 1 to 2");
    assert!(!(output.stdout + &output.stderr).contains('\x1b'));
    let interview = &world.show("goal")["interview"];
    assert_eq!(
        (&interview["waits_for"], &interview["questions"][0]["answer"]),
        (&json!("answers"), &json!("SQL"))
    );
    assert_eq!(world.json(&["report"])["needs_person"][0]["id"], "goal");

    world.run(&["answer", "goal", "Any free one"]).succeeds();
    world.sh("echo 'Add a cart' | nightsmith plan goal").succeeds().stderr_has("feature: Store");
    assert_contains(&world.read_home_file("prompt-2"), "Which port?\nAnswer: Any free one");
    assert_contains(&world.read_home_file("prompt-3"), "<change_wanted>\nAdd a cart");
    assert_has(
        &world.show("goal"),
        &json!({ "children": [], "interview": { "waits_for": "consent" } }),
    );

    world.sh("echo y | nightsmith plan goal").succeeds().stdout_has("└─ feature F-");
    assert_has(&world.show("goal"), &json!({ "interview": null, "status": "todo", "kind": null }));
    assert_eq!(world.read_home_file("calls"), "plan\nplan\nplan\n");
    assert_eq!(world.git(&["status", "--short"]), "");
    world.run(&["plan", "goal"]).exits(1).stderr_has("has a plan");
}

#[test]
fn the_yes_flag_gets_a_valid_plan_without_asking_the_user() {
    let world =
        with_planner("", &[QUESTIONS, r#"{"plan": {"milestones": [{"title": "Core"}]}}"#, PLAN]);
    let goal = world.json(&["plan", "goal", "--yes"]);
    assert_eq!(goal["hierarchy"][0]["parts"][0]["parts"][0]["title"], "Store");
    assert_contains(&world.read_home_file("prompt-2"), "Answer: Files");
    assert_contains(&world.read_home_file("prompt-3"), "missing field `slices`");
}

#[test]
fn a_planner_is_corrected_three_times_at_most() {
    let world = with_planner("", &["I would rather not."]);
    world.run(&["plan", "goal", "--yes"]).exits(1).stdout_has("no usable plan in 4 tries");
    assert_eq!(world.read_home_file("calls").lines().count(), 4);
    world
        .run(&[
            "plan",
            "goal",
            "-f",
            concat!(env!("CARGO_MANIFEST_DIR"), "/docs/examples/plan.yaml"),
        ])
        .succeeds()
        .stdout_has("Sign-in page");
    assert_has(&world.show("goal"), &json!({ "status": "todo", "interview": null }));
}

#[test]
fn a_killed_planner_is_called_again() {
    let world = with_planner(&pause("planner"), &[PLAN]);
    let _planning = world.start(&["plan", "goal"]);
    world.await_pause("planner");
    world.kill_all("");
    world.resume("planner");
    world.sh("echo no | nightsmith plan goal").succeeds().stderr_has("Store this plan?");
    assert_has(&world.show("goal"), &json!({ "children": [], "interview": null, "iterations": 0 }));
}

#[test]
fn a_plan_recovered_from_a_dead_runner_is_not_mistaken_for_finished_work() {
    let die = r#"cat "$HOME/answer-1"; trap '' INT TERM; kill -9 $(pgrep -f "__runner $NIGHTSMITH_DIR"); exit 0"#;
    let world = with_planner(die, &[PLAN]);
    world.run(&["edit", "goal", "--kind=afk"]).succeeds();
    world.run(&["plan", "goal", "--yes"]).succeeds();
    assert_has(
        &world.show("goal"),
        &json!({ "status": "todo", "interview": null, "iterations": 0 }),
    );
}

#[test]
fn a_hand_written_plan_is_reviewed_against_its_acceptance_criteria() {
    let world = World::new();
    let agent = r#"if [ "$NIGHTSMITH_ROLE" = build ]; then echo fixed > value; exit; fi
        cat > "$HOME/review-$NIGHTSMITH_TASK"
        id=$(grep -o '^A-[0-9a-z]*' "$HOME/review-$NIGHTSMITH_TASK")
        echo '{"findings": [], "assertions": [{"id": "'$id'", "passed": true, "evidence": "value:1"}]}'"#;
    world.install_script("agent", agent);
    world.configure("agents: {own: {command: agent}}\ntaskDefaults: {agent: own}");
    world.run(&["create", "Mend it", "--id=goal", "--validate=grep -qx fixed value"]).succeeds();
    let milestone =
        id(&world.json(&["add-milestone", "goal", "--title=Core", "--verification=All is mended"]));
    let slice = id(&world.json(&["add-slice", "goal", "--milestone", &milestone, "--title=Base"]));
    world.run(&["activate-slice", &slice]).exits(1).stderr_has("has no feature");
    world
        .run(&["add-feature", &milestone, "--title=Value"])
        .exits(1)
        .stderr_has("is a part of a slice");
    let feature = id(&world.json(&[
        "add-feature",
        "--slice",
        &slice,
        "--title=Value",
        "--acceptance=It ends in a newline",
    ]));
    world.json(&[
        "add-assertion",
        &milestone,
        "--assertion=The value is fixed",
        "--features",
        &feature,
    ]);
    world.run(&["run", "--until-idle"]).succeeds().stdout_has("ran no tasks");

    world.run(&["activate-slice", "goal", "--slice", &slice, "--triage", "true"]).succeeds();
    world.run(&["run", "--until-idle"]).succeeds();
    assert_contains(
        &world.read_home_file(&format!("review-{feature}")),
        "<acceptance_criteria>\nIt ends in a newline",
    );
    assert_contains(&world.read_home_file(&format!("review-{slice}")), "All is mended");
    let goal = world.show("goal");
    assert_has(
        &goal,
        &json!({ "column": "ready_to_merge", "verdict": "proven", "branch": "nightsmith/goal" }),
    );
    assert_has(
        &goal["hierarchy"][0]["parts"][1],
        &json!({ "level": "assertion", "outcome": { "passed": true, "evidence": "value:1" } }),
    );
    world.run(&["show", "goal"]).stdout_has("passed  The value is fixed").stdout_has("run 1 at ");
}
