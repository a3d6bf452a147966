//! These tests set up the scenarios of `buttons.mjs`, and check what the buttons have done.

use serde_json::json;

use super::{bearer, browse, start_web};
use crate::plans::{PLAN, with_planner};
use crate::support::http::JSON;
use crate::support::model::{Model, Turn};
use crate::support::scenarios::reports;
use crate::support::{FIX, TEST, World, assert_contains, assert_has, pause};

#[test]
#[ignore = "needs Chromium and Playwright"]
fn a_double_tap_or_a_lost_answer_acts_once_and_typed_text_reaches_the_agent() {
    let world = with_planner("", &[PLAN]);
    world.commit(&[("Makefile", "test:\n\ttrue\n")]);
    world.run(&["plan", "goal"]).succeeds();
    browse(&world, "buttons", "twice");
    let tasks = world.json(&["list", "--text=Only one"]);
    assert_has(&tasks, &json!([{ "validate": "make test" }]));
    let prompt = world.run(&["prompt", tasks[0]["id"].as_str().unwrap()]).stdout;
    assert_eq!(["Only once", "Said at the start"].map(|it| prompt.matches(it).count()), [1, 1]);
    assert_has(
        &world.show("goal")["log"],
        &json!([{ "kind": "steer", "message": "Keep it small" }]),
    );
}

#[test]
#[ignore = "needs Chromium and Playwright"]
fn a_merge_names_what_it_brings_shows_its_repair_and_can_be_withdrawn() {
    let world = World::new();
    let repair = format!("{}; echo repaired > notes", pause("repair"));
    let agent = format!("{FIX}; if [ -e notes ]; then {repair}; else echo theirs > notes; fi");
    world.do_task(&agent, &[]).succeeds();
    world.submit("parent", &format!("{FIX}; touch one"), &[]);
    world.submit("child", "touch two", &["--depends-on=parent"]);
    world.submit("blocked", &format!("{FIX}; echo theirs > draft"), &[]);
    world.run(&["run", "--until-idle"]).succeeds();
    world.commit(&[("notes", "mine\n")]);
    world.write("draft", "mine\n");
    browse(&world, "buttons", "merge");
    assert_eq!(world.git(&["show", "main:notes"]), "repaired");
    assert_eq!(world.events("merge_finished").len(), 1);
}

#[test]
#[ignore = "needs Chromium and Playwright"]
fn whatever_holds_up_a_task_can_be_dealt_with_on_the_page() {
    let world = with_planner("", &[PLAN]);
    world.run(&["plan", "goal", "--yes"]).succeeds();
    world.submit("costly", &reports(&json!({ "cost_usd": 1 })), &["--max-cost=1"]);
    let step = |(id, after): (&str, &[&str])| json!({ "id": id, "prompt": "Step", "depends_on": after, "agent_command": "false", "params": { "max_iterations": 1 } });
    let steps =
        [("a", &[][..]), ("b", &["a"]), ("c", &["b"]), ("d", &["c"]), ("e", &["d"])].map(step);
    let graph = json!({ "dag_id": "g", "tasks": steps }).to_string();
    world.run(&["dag", "-f", &world.write_home_file("graph.json", &graph)]).succeeds();
    world.run(&["run", "--until-idle"]);
    world.sh(
        "set -e; nightsmith archive g.b; nightsmith retry g.a; nightsmith cancel g.a; nightsmith retry g.c
        nightsmith create Card --id=card < /dev/null; nightsmith create Chore --id=chore --kind=hitl < /dev/null
        git clone -q . ~/other; cd ~/other; nightsmith create Elsewhere < /dev/null",
    )
    .succeeds();
    browse(&world, "buttons", "deadEnds");
    assert_has(&world.show("card"), &json!({ "title": "Renamed", "validate": "true" }));
    assert_has(&world.show("costly"), &json!({ "max_cost_usd": 5.0 }));
    assert_has(&world.show("goal"), &json!({ "autopilot": false }));
}

#[test]
fn only_a_person_may_choose_a_repository_that_the_config_does_not_name() {
    let world = World::new();
    world
        .sh("git clone -q . ~/other; cd ~/other; nightsmith create Elsewhere < /dev/null")
        .succeeds();
    world.configure_api("authToken: full", "");
    let form =
        json!({ "title": "More", "kind": "afk", "project": world.home_path("other") }).to_string();
    let headers = ["Authorization: Bearer full", JSON];
    world.serve().send("POST /page/new", &headers, &form).fails(400, "name a path");
    let (api, link) = start_web(&world);
    api.send("POST /page/new", &[&bearer(&link), JSON], &form).ok();
    assert_has(&world.json(&["list", "--any-project"])[1], &json!({ "project": "other" }));
}

#[test]
#[ignore = "needs Chromium and Playwright"]
fn attempts_are_compared_and_another_is_chosen() {
    let world = crate::attempts::with_compared_attempts();
    browse(&world, "buttons", "attempts");
    assert_contains(&world.read_on_branch("t", "app.py"), "n >> 1");
}

#[test]
#[ignore = "needs Chromium and Playwright"]
fn a_draft_the_scroll_position_and_the_sign_in_are_kept() {
    let world = World::new();
    world.do_task(&format!("{FIX}; seq -f 'line %g' 300 > zoo"), &[]).succeeds();
    browse(&world, "buttons", "place");
}

#[test]
#[ignore = "needs Chromium and Playwright"]
fn the_place_in_a_long_diff_is_found_and_kept() {
    let world = World::new();
    let wraps = "and so on ".repeat(9);
    let parts = format!("for n in $(seq 10 39); do seq -f 'line %g {wraps}' 90 > part-$n; done");
    world.do_task(&format!("{FIX}; {parts}"), &[]).succeeds();
    browse(&world, "buttons", "longDiff");
}

#[test]
#[ignore = "needs Chromium and Playwright"]
fn live_output_shows_both_streams_and_keeps_a_selection() {
    let world = World::new();
    let (first, second) = (pause("first"), pause("second"));
    let agent = format!(
        "seq -f 'warning %g' 15 >&2; echo first step; {first}; echo second step; echo later warning >&2; {second}"
    );
    world.submit("t", &agent, &[]);
    let _engine = world.start(&["run"]);
    browse(&world, "buttons", "live");
}

#[test]
#[ignore = "needs Chromium, Playwright and Claude Code"]
fn claude_is_watched_and_steered_from_the_page() {
    let mut world = World::new();
    let bash = |command: &str| Turn::Use("Bash", json!({ "command": command }));
    let turns =
        vec![bash(&format!("echo looking; {}", pause("tool"))), bash(FIX), Turn::Say("Done.")];
    let model = Model::serve(&mut world, turns);
    world.run(&["submit", "Fix the value", "--id=t", "--validate", TEST]).succeeds();
    let _engine = world.start(&["run"]);
    browse(&world, "buttons", "claude");
    assert_contains(&model.requests()[1..].concat(), "Use tabs");
}
