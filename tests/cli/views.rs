//! These tests check the file views, which are the files in `tasks/` and `logs/` that mirror the
//! log in TaskSmith's formats.

use std::fs;

use serde_json::{Value, json};

use crate::support::{FIX, World, assert_contains, assert_has, pause, wait_for, write};

/// Returns the name and text of every view.
fn views(world: &World) -> String {
    world
        .sh(r#"cd "$HOME/.nightsmith"; ls tasks; tail -n +1 tasks/*/*.yaml logs/*"#)
        .succeeds()
        .stdout
}

#[test]
fn the_engine_keeps_each_task_in_the_folder_of_its_state() {
    let world = World::new();
    let file = |name: &str| world.workspace().join("tasks").join(name);
    world.submit("t", &format!("{}; {FIX}", pause("agent")), &["--param=ticket=42"]);
    world.submit("red", "true", &["--iterations=1"]);
    let engine = world.start(&["run", "--until-idle"]);
    wait_for("the view", || file("active/t.yaml").exists());
    world.resume("agent");
    engine.finish().exits(1);

    assert!(
        !file("active/t.yaml").exists()
            && file("dags").is_dir()
            && file("pending_approval").is_dir()
    );
    assert_contains(&fs::read_to_string(file("failed/red.yaml")).unwrap(), "failure_class: TEST");
    assert!(file("completed/t.yaml").metadata().unwrap().permissions().readonly());
    let again =
        world.json(&["submit", "--id=again", "-f", file("completed/t.yaml").to_str().unwrap()]);
    assert_has(&again, &json!({"prompt": "Fix the value", "validate": "grep -qx fixed value"}));
}

#[test]
fn a_tasks_log_has_tasksmiths_events_and_fields() {
    let world = World::new();
    let agent = format!(
        r#"echo '{{"cost_usd": 0.25}}' > "$NIGHTSMITH_REPORT"; echo All tests pass; [ $NIGHTSMITH_ITERATION = 1 ] || {FIX}"#
    );
    world.do_task(&agent, &[]).succeeds();
    let log = fs::read_to_string(world.workspace().join("logs/task-t.jsonl")).unwrap();
    let lines: Vec<Value> = log.lines().map(|line| serde_json::from_str(line).unwrap()).collect();
    let expected = [
        json!({"event": "task_start", "task": "t", "template": "ralph-loop", "model": "sonnet", "project": "my app", "max_iterations": 5}),
        json!({"event": "iter_start", "iter": 1, "model": "command"}),
        json!({"event": "cc_complete", "iter": 1, "cost": 0.25}),
        json!({"event": "validation", "iter": 1, "cmd": "grep -qx fixed value", "exit_code": 1, "classification": "TEST", "contradiction": true}),
        json!({"event": "iter_end", "iter": 1, "passed": false, "failure_class": "TEST", "cumulative_cost": 0.25}),
        json!({"event": "iter_start", "iter": 2}),
        json!({"event": "cc_complete", "iter": 2}),
        json!({"event": "validation", "exit_code": 0, "classification": "NONE", "contradiction": false}),
        json!({"event": "iter_end", "passed": true, "cumulative_cost": 0.5}),
        json!({"event": "task_end", "status": "completed", "total_cost_usd": 0.5, "iterations_used": 2}),
    ];
    assert_eq!(lines.len(), expected.len());
    lines.iter().zip(&expected).for_each(|(line, expected)| assert_has(line, expected));
}

#[test]
fn the_views_are_the_same_after_a_rebuild_or_a_second_delivery() {
    let world = World::new();
    world.submit("red", "true", &["--iterations=2"]);
    world.sh(r#"nightsmith run --until-idle; cp -r "$HOME/.nightsmith/followers" "$HOME"; nightsmith retry red"#).succeeds();
    world.submit("t", FIX, &[]);
    world.run(&["run", "--until-idle"]).exits(1);
    write(&world.workspace().join("tasks/completed/theirs.yaml"), "id: theirs\n");
    let expected = views(&world);
    for damage in [
        "cp ../followers/* followers; truncate -s -20 logs/task-t.jsonl; nightsmith run --until-idle",
        "rm -r logs tasks/failed tasks/dags; cp tasks/completed/t.yaml tasks/active/stale.yaml; nightsmith rebuild",
    ] {
        world.sh(&format!(r#"cd "$HOME/.nightsmith"; {damage}"#)).succeeds();
        assert_eq!(views(&world), expected, "{damage}");
    }
}

#[test]
fn an_unwritable_view_catches_up_later_without_failing_the_task() {
    let world = World::new();
    write(&world.workspace().join("logs"), "a file in the way");
    world.submit("t", FIX, &[]);
    let _engine = world.start(&["run"]);
    world.await_status("t", "done");
    fs::remove_file(world.workspace().join("logs")).unwrap();
    wait_for("the view", || world.workspace().join("logs/task-t.jsonl").exists());
}
