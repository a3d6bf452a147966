//! These tests cover autopilot, which takes a goal through its plan to a branch that is ready to
//! merge.

use std::fs;
use std::sync::Arc;

use serde_json::{Value, json};

use crate::support::fake_forge::{Dialect, FakeForge};
use crate::support::forge::TestForge;
use crate::support::model::{Model, Turn, bash};
use crate::support::{World, assert_contains, assert_has, pause, wait_for, write};

const VALIDATE: &str = "test -e one -a -e two -a -e three";

/// Returns a plan in which each feature creates the file that it is named after. The last feature
/// needs the files of the first slice.
fn plan() -> Value {
    let feature = |name: &str| json!({ "title": name, "description": format!("MAKE-{name}") });
    json!({ "milestones": [{
        "title": "Files",
        "slices": [
            { "title": "First", "features": [feature("one"), feature("two")] },
            { "title": "Second", "features": [feature("three")] },
        ],
        "assertions": [{ "assertion": "The first is guarded", "features": ["one"] }],
    }] })
}

/// Creates a world with the task `goal`, whose plan is `plan()`. The agent runs the shell command
/// `before` ahead of its work. As a reviewer, it passes the assertion if the shell command `holds`
/// succeeds.
fn with_goal(before: &str, holds: &str) -> World {
    let world = World::new();
    let agent = format!(
        r#"prompt=$(cat); name=$(echo "$prompt" | sed -n 's/^MAKE-//p')
        if [ "$NIGHTSMITH_ROLE" = review ]; then
            id=$(echo "$prompt" | grep -o '^A-[0-9a-z]*'); {holds} && passed=true || passed=false
            echo '{{"findings": [], "assertions": [{{"id": "'$id'", "passed": '$passed', "evidence": "no guard"}}]}}'; exit
        fi
        {before}
        case "$name" in three) cat one two > three;; "") echo more >> guard;; *) echo "$name" > "$name";; esac"#
    );
    world.install_script("agent", &agent);
    world.configure("agents: {own: {command: agent}}\ntaskDefaults: {agent: own}");
    world.run(&["create", "Make files", "--id=goal", "--validate", VALIDATE]).succeeds();
    world
        .run(&["plan", "goal", "-f", &world.write_home_file("plan.json", &plan().to_string())])
        .succeeds();
    world
}

/// Returns the goal's slice at the index `number`, as `show` prints it.
fn slice(world: &World, number: usize) -> Value {
    world.show("goal")["hierarchy"][0]["parts"][number].clone()
}

fn run_until_idle(world: &World) {
    world.run(&["run", "--until-idle", "--concurrency=2"]).succeeds();
}

#[test]
fn a_goal_lands_as_one_pull_request_that_lists_its_features() {
    let mut world = with_goal("", "true");
    let forge = FakeForge::start(&mut world, Dialect::Github);
    world.run(&["edit", "goal", "--merge=pr"]).succeeds();
    world.run(&["autopilot", "goal", "on"]).succeeds();
    run_until_idle(&world);
    assert_has(&world.show("goal"), &json!({ "pull_request": { "number": 1, "state": "open" } }));
    let body = forge.pull(&world, 1)["body"].as_str().unwrap().to_owned();
    assert_contains(
        &body,
        "- one\n- two\n- three\n<!-- /nightsmith:features -->\n\n**Task**\n\n> Make files\n",
    );

    let slice = slice(&world, 1)["id"].as_str().unwrap().to_owned();
    world.run(&["edit", &slice, "--merge=auto"]).exits(1).stderr_has("is a part of a plan");
    world.run(&["add-feature", &slice, "--title=four", "--description=MAKE-four"]).succeeds();
    run_until_idle(&world);
    assert_contains(&forge.pull(&world, 1)["body"], "- four");

    forge.squash(&world, 1);
    run_until_idle(&world);
    assert_has(&world.show("goal"), &json!({ "column": "done", "merge": { "target": "main" } }));
}

#[test]
fn an_assertion_that_still_fails_after_three_fixes_blocks_its_slice() {
    let world = with_goal("", "test -e \"$HOME/lenient\"");
    world.run(&["autopilot", "goal", "on"]).succeeds();
    run_until_idle(&world);
    let first = slice(&world, 0);
    assert_contains(&first["note"], "blocked after 3 fixes");
    assert_contains(&first["note"], "no guard");
    let features = first["parts"].as_array().unwrap();
    let lineage: Vec<_> = features.iter().map(|it| it["fixes"][0].clone()).collect();
    assert_eq!(
        lineage,
        [&Value::Null, &Value::Null, &features[0]["id"], &features[2]["id"], &features[3]["id"]]
            .map(Value::clone)
    );
    assert_eq!(
        (first["runs"].as_array().unwrap().len(), &slice(&world, 1)["parts"][0]["iterations"]),
        (4, &json!(0))
    );
    assert_eq!(world.json(&["report"])["needs_person"][0]["id"], first["id"]);

    world.write_home_file("lenient", "");
    world.run(&["approve", first["id"].as_str().unwrap()]).succeeds();
    run_until_idle(&world);
    assert_eq!(world.show("goal")["column"], "ready_to_merge");
}

#[test]
fn editing_the_plan_midway_loses_no_work() {
    let world = with_goal(&format!("if [ \"$name\" = one ]; then {}; fi", pause("one")), "true");
    world.run(&["autopilot", "on", "goal"]).succeeds();
    let engine = world.start(&["run", "--until-idle"]);
    world.await_pause("one");
    world.run(&["autopilot", "off", "goal"]).succeeds();
    world.resume("one");
    engine.finish().succeeds();
    assert_eq!(world.files_on_branch("goal"), ["one", "value"]);

    let add = |number, name: &str| {
        let slice = slice(&world, number);
        world.json(&[
            "add-feature",
            slice["id"].as_str().unwrap(),
            "--title",
            name,
            "-d",
            &format!("MAKE-{name}"),
        ])
    };
    add(0, "added");
    world.run(&["cancel", add(1, "dropped")["id"].as_str().unwrap()]).succeeds();
    world.run(&["autopilot", "goal", "--enabled=on"]).succeeds();
    run_until_idle(&world);
    assert_eq!(world.files_on_branch("goal"), ["added", "one", "three", "two", "value"]);
    assert_eq!(world.listed_ids(&["--column=ready_to_merge"]), ["goal"]);

    // The goal's verdict does not cover a feature that is added later, so the goal is reopened.
    add(0, "late");
    assert_eq!(world.show("goal")["status"], "todo");
    run_until_idle(&world);
    world.run(&["merge", "goal"]).succeeds();
    assert!(world.repo.join("late").exists());
    world.run(&["verify"]).succeeds();
}

#[test]
fn a_goal_gets_its_own_agent_if_its_validation_fails_after_its_parts() {
    let world = with_goal("", "true");
    world.run(&["edit", "goal", "--validate", &format!("{VALIDATE} -a -e guard")]).succeeds();
    world.run(&["autopilot", "on", "goal"]).succeeds();
    run_until_idle(&world);
    assert_has(
        &world.show("goal"),
        &json!({ "verdict": "proven", "iterations": 2, "diff": { "files": 4 } }),
    );
    assert_eq!(slice(&world, 0)["parts"][0]["verdict"], "unverified");
}

fn id(part: &Value) -> &str {
    part["id"].as_str().unwrap()
}

#[test]
fn a_milestones_assertions_are_checked_even_if_its_last_slice_is_canceled() {
    let world = with_goal("", "true");
    world
        .run(&["add-assertion", id(&world.show("goal")["hierarchy"][0]), "--title=All of it"])
        .succeeds();
    world.run(&["activate-slice", id(&slice(&world, 0))]).succeeds();
    run_until_idle(&world);
    assert_eq!(slice(&world, 0)["status"], "done");
    world.run(&["cancel", id(&slice(&world, 1))]).succeeds();
    run_until_idle(&world);
    // The first slice has gained the milestone's assertion, and the scripted reviewer can answer
    // only one of the two.
    assert_eq!([&slice(&world, 0)["status"], &world.show("goal")["status"]], ["review", "todo"]);
}

#[test]
fn a_stuck_plan_names_the_part_that_blocks_it() {
    let world = with_goal("", "true");
    let (first, second) = (slice(&world, 0), slice(&world, 1));
    let is_stuck_on = |part: &Value, cause: &str| {
        run_until_idle(&world);
        let words = format!("waits for its part {}, which {cause}", id(part));
        world.run(&["why", "goal"]).stdout_has(&words);
        world.run(&["report"]).stdout_has(&words);
    };
    world.run(&["edit", id(&first), "--depends-on", id(&second)]).succeeds();
    world.run(&["cancel", id(&second["parts"][0])]).succeeds();
    world.run(&["autopilot", "on", "goal"]).succeeds();
    is_stuck_on(&second, "has no parts");

    world.run(&["pause", id(&first)]).succeeds();
    world.run(&["edit", id(&first), "--depends-on="]).succeeds();
    is_stuck_on(&first["parts"][0], &format!("is a part of {}, which is paused", id(&first)));
    world.run(&["edit", id(&first["parts"][1]), "--kind=hitl"]).succeeds();
    world.run(&["unpause", id(&first)]).succeeds();
    is_stuck_on(&first["parts"][1], "needs a person");
    assert_eq!(world.show(id(&first["parts"][1]))["validate"], VALIDATE);
}

#[test]
fn a_features_own_validation_must_keep_passing() {
    let breaks = r#"case "$name" in one) [ "$NIGHTSMITH_ITERATION" = 1 ] || touch own;; three) rm own;; "") touch own;; esac
        echo "$prompt" > "$HOME/prompt-$name""#;
    let world = with_goal(breaks, "true");
    world.run(&["autopilot", "on", "goal"]).succeeds();
    world.run(&["edit", id(&slice(&world, 0)["parts"][0]), "--validate=test -e own"]).succeeds();
    world.run(&["steer", "goal", "Mind the gap"]).succeeds();
    run_until_idle(&world);
    assert_has(&slice(&world, 0)["parts"][0], &json!({ "verdict": "proven", "iterations": 2 }));
    assert_contains(&slice(&world, 1)["runs"][0]["reason"], "a feature's validation `test -e own`");
    assert!(world.files_on_branch("goal").contains(&"own".into()));
    assert_contains(&world.read_home_file("prompt-three"), "Mind the gap");
}

#[test]
fn approving_a_features_test_changes_makes_the_goal_waived() {
    let world =
        with_goal(r#"if [ "$name" = one ]; then echo 'test -e one' > tests/check.sh; fi"#, "true");
    world.commit(&[("tests/check.sh", "test ! -e one")]);
    world.run(&["edit", "goal", "--validate=sh tests/check.sh"]).succeeds();
    world.run(&["autopilot", "on", "goal"]).succeeds();
    run_until_idle(&world);
    world.run(&["edit", "goal", "--validate=true"]).exits(1).stderr_has("is a waiver");
    world.run(&["approve", id(&slice(&world, 0)["parts"][0])]).succeeds();
    run_until_idle(&world);
    assert_has(
        &world.show("goal"),
        &json!({ "column": "ready_to_merge", "verdict": "waived", "iterations": 1 }),
    );
}

#[test]
fn a_manual_plan_replaces_planning_that_has_not_started() {
    let world = with_goal("", "true");
    world.run(&["create", "Other", "--id=other"]).succeeds();
    world.run(&["autopilot", "on", "other"]).succeeds();
    world.run(&["autopilot", "off", "other"]).succeeds();
    let milestone = world.json(&["add-milestone", "other", "--title=M"]);
    let slice = world.json(&["add-slice", id(&milestone), "--title=S"]);
    world.run(&["add-feature", id(&slice), "--title=F"]).succeeds();
    world.run(&["autopilot", "on", "other"]).succeeds();
    run_until_idle(&world);
    assert_eq!(world.show("other")["column"], "ready_to_merge");
}

#[test]
fn a_slice_that_cannot_be_checked_fails_once() {
    let world = with_goal("", "true");
    world.run(&["autopilot", "on", "goal"]).succeeds();
    run_until_idle(&world);
    world.run(&["autopilot", "off", "goal"]).succeeds();
    let first = slice(&world, 0);
    let added = world.json(&["add-feature", id(&first), "--title=More"]);
    world.run(&["done", id(&added), "--waive=By hand"]).succeeds();
    world.git(&["branch", "--move", "nightsmith/goal", "elsewhere"]);
    world.run(&["autopilot", "on", "goal"]).succeeds();
    world.run(&["run", "--until-idle"]).exits(1);
    assert_eq!(world.events("task_failed").len(), 1);
}

#[test]
fn may_edit_on_one_feature_does_not_let_another_weaken_the_tests() {
    let world = with_goal(r#"if [ "$name" = two ]; then echo true > tests/check.sh; fi"#, "true");
    world.commit(&[("tests/check.sh", "test -e never")]);
    world.run(&["edit", "goal", "--validate=sh tests/check.sh"]).succeeds();
    let features = &slice(&world, 0)["parts"];
    world.run(&["edit", id(&features[0]), "--may-edit=docs/**"]).succeeds();
    world.run(&["edit", id(&features[1]), "--validate=test -e two"]).succeeds();
    world.run(&["autopilot", "on", "goal"]).succeeds();
    run_until_idle(&world);
    assert_contains(&world.show("goal")["note"], "passes only with its own changes to the tests");
}

/// Returns the phase of autopilot that a request belongs to, and the model's response to it. The
/// phase is empty for a request that only reports a tool's result.
fn script(body: &str, is_fixed: bool) -> (&'static str, Turn) {
    let answer = |answer| Turn::Use("StructuredOutput", answer);
    let make =
        ["one", "two", "three"].into_iter().find(|name| body.contains(&format!("MAKE-{name}")));
    let assertion = body.split_once("<assertions>\\n").and_then(|(_, rest)| rest.split(':').next());
    match (assertion, make) {
        _ if body.contains("\"tool_result\"") => ("", Turn::Say("Done.")),
        _ if body.contains("You are planning a goal") => {
            ("plan", answer(json!({ "plan": plan() })))
        }
        (Some(id), _) => {
            let judged =
                json!({ "id": id, "passed": is_fixed, "evidence": "as the file `guard` shows" });
            ("check", answer(json!({ "findings": [], "assertions": [judged] })))
        }
        _ if body.contains("You are reviewing") => ("review", answer(json!({ "findings": [] }))),
        (_, Some("three")) => ("build", bash("cat one two > three")),
        (_, Some(name)) => ("build", bash(&format!("echo {name} > {name}"))),
        _ => ("fix", bash("echo guarded > guard")),
    }
}

#[test]
#[ignore = "needs Claude Code from npm"]
fn claude_finishes_a_goal_though_the_engine_is_killed_in_each_phase() {
    let mut world = World::new();
    let home = world.home.clone();
    Model::serve_script(
        &mut world,
        Arc::new(move |body, _| {
            let (phase, turn) = script(body, home.join("past-fix").exists());
            if !phase.is_empty() {
                write(&home.join(format!("at-{phase}")), "");
                wait_for(phase, || home.join(format!("past-{phase}")).exists());
            }
            turn
        }),
    );
    let is_goals = r#"grep -q '"parts_gathered","task":"goal"' "$HOME/.nightsmith/events.jsonl""#;
    let validate = format!(
        "if git log -1 --format=%B | grep -q Nightsmith-Receipt; then {}; fi; if {is_goals}; then {}; fi; {VALIDATE}",
        pause("merge"),
        pause("goal")
    );
    world.run(&["create", "Make files", "--id=goal", "--validate", &validate]).succeeds();
    world.run(&["autopilot", "on", "goal"]).succeeds();
    for phase in ["plan", "build", "review", "merge", "check", "fix", "goal"] {
        let _engine = world.start(&["run", "--concurrency=2"]);
        world.await_pause(phase);
        world.kill_all("nightsmith");
        world.resume(phase);
    }
    run_until_idle(&world);

    assert_has(&world.show("goal"), &json!({ "column": "ready_to_merge", "verdict": "proven" }));
    assert_eq!(world.files_on_branch("goal"), ["guard", "one", "three", "two", "value"]);
    assert_eq!(world.read_on_branch("goal", "three"), "one\ntwo");
    let first = slice(&world, 0);
    let judged: Vec<_> = first["runs"]
        .as_array()
        .unwrap()
        .iter()
        .map(|run| &run["assertions"][0]["passed"])
        .collect();
    assert_eq!(judged, [false, true]);
    assert_eq!(first["parts"][2]["fixes"], json!([first["parts"][0]["id"]]));
    assert_eq!((world.events("merge_finished").len(), world.events("plan_accepted").len()), (4, 1));
    assert!(world.events("claim_expired").len() >= 7);
    assert_eq!(fs::read_to_string(world.repo.join("value")).unwrap(), "broken\n");
    world.run(&["verify"]).succeeds();
}
