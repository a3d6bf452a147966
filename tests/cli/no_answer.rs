//! These tests cover validations that give no reliable result, because they are killed, time out,
//! or fail on the base for an unrelated reason.

use serde_json::json;

use crate::support::{FIX, TEST, World, assert_contains, assert_has, pause, wait_for};

/// Returns a shell command that kills its own step on each of its first `times` runs.
fn kill_self(times: u32) -> String {
    format!(
        r#"{{ echo >> "$HOME/kills"; [ $(wc -l < "$HOME/kills") -gt {times} ] || kill -9 $$; }}"#
    )
}

#[test]
fn a_killed_validation_of_the_base_does_not_prove_a_crashed_agents_work() {
    for kills in [1, 2] {
        let world = World::new();
        let flags = ["--validate", &kill_self(kills), "--merge=auto", "--iterations=1"];
        let task = world.do_task("touch half; exit 1", &flags).exits(1).json();
        assert_has(&task, &json!({ "status": "failed", "failure": { "class": "agent" } }));
        assert!(!world.repo.join("half").exists());
    }
}

#[test]
fn a_task_is_not_proven_if_the_validation_of_its_base_times_out() {
    let world = World::new();
    let flags =
        ["--validate", &format!("{TEST} || sleep 60"), "--param=validation_timeout_minutes=0.02"];
    let task = world.do_task(FIX, &flags).succeeds().json();
    assert_eq!(task["verdict"], "passed");
    assert_contains(&task["caveats"], "nothing is proven");
}

#[test]
fn a_validation_killed_twice_fails_the_task_only_if_it_finished_on_the_base() {
    for (validate, status) in
        [(format!("{TEST} && kill -9 $$"), "failed"), ("kill -9 $$".into(), "review")]
    {
        let world = World::new();
        let task = world.do_task(FIX, &["--validate", &validate, "--iterations=1"]).exits(1).json();
        assert_eq!(task["status"], status);
        assert!(!world.events("step_abandoned").is_empty());
    }
}

#[test]
fn a_killed_validation_of_the_target_does_not_excuse_a_failing_merge() {
    let world = World::new();
    world.do_task(&format!("{FIX}; touch stray"), &[]).succeeds();
    world.install_script("check", &format!("test ! -e stray && {}", kill_self(3)));
    world.configure("projects: {my app: {validate: check, mergeRepairs: 0}}");
    world.run(&["merge", "t"]).exits(1);
    world.run(&["run", "--until-idle"]);
    assert_has(&world.show("t"), &json!({ "failure": { "class": "merge" } }));
    assert!(!world.repo.join("stray").exists());
}

#[test]
fn a_killed_validation_of_a_merge_does_not_start_a_repair() {
    for kills in [1, 2] {
        let world = World::new();
        let validate =
            format!("{TEST} && if git log -1 | grep -q Receipt; then {}; fi", kill_self(kills));
        world.submit("t", FIX, &["--validate", &validate, "--merge=auto"]);
        world.run(&["run", "--until-idle"]).succeeds();
        assert_has(&world.show("t"), &json!({ "iterations": 1, "merge": { "state": "merged" } }));
    }
}

#[test]
fn a_task_is_not_proven_if_its_base_failed_only_because_of_a_concurrent_run() {
    let world = World::new();
    // The folder simulates a port, which the first run holds until the second has failed to get it.
    let validate = format!(r#"mkdir "$HOME/port" && {{ {}; rmdir "$HOME/port"; }}"#, pause("port"));
    for id in ["a", "b"] {
        // Tasks with the same validation would share one run of the base.
        let validate = format!("{validate} # {id}");
        world.submit(
            id,
            &format!(r#"until [ -e "$HOME/past-port" ]; do sleep 0.02; done; touch {id}"#),
            &["--validate", &validate, "--iterations=20", "--param=circuit_breaker.enabled=false"],
        );
    }
    let engine = world.start(&["run", "--until-idle", "--concurrency=2"]);
    wait_for("the clash", || !world.events("validation_finished").is_empty());
    world.resume("port");
    engine.finish().succeeds();
    assert!(["a", "b"].iter().all(|id| world.show(id)["verdict"] == "passed"));
}
