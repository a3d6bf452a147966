//! These tests check behaviour that must be the same in every sandbox, and without one.

use serde_json::json;

use crate::support::sandboxed::{Sandboxed, WAIT};
use crate::support::{FIX, TEST, assert_contains, assert_has, wait_for};

in_each!(
    [
        every_step_of_a_task_runs_in_its_sandbox,
        a_cancel_stops_every_process_without_losing_work,
        a_timeout_stops_every_process_without_failing_the_task,
        a_killed_runner_loses_nothing,
        a_runner_killed_with_its_supervisor_loses_nothing,
        cleanup_stops_the_processes_that_a_crash_left
    ]
    in none,
    #[ignore = "needs bubblewrap"] bubblewrap,
    #[ignore = "needs Podman"] podman,
    #[ignore = "needs sshd and rsync"] proxmox
);

const SPEND: &str = r#"echo '{"cost_usd": 0.25}' > "$NIGHTSMITH_REPORT""#;

/// Returns an agent that does half of the work, reports a cost, starts a background process and
/// then waits. When it is run again on that work, it finishes.
fn stuck_agent(world: &Sandboxed) -> String {
    format!("if [ -e half ]; then {FIX}; exit; fi; touch half; {SPEND}; {} & {WAIT}", world.stray)
}

fn every_step_of_a_task_runs_in_its_sandbox(world: &Sandboxed) {
    let inside =
        format!("test '{}' = \"${{IS_SANDBOX-}}\"", if world.name == "none" { "" } else { "1" });
    world.commit(&[("old", ""), (".gitignore", "ready\n")]);
    let agent = format!(
        r#"{inside} && test -e ready || exit 1; {SPEND}; cmp - "$NIGHTSMITH_PROMPT_FILE" || exit 1
        if grep -q 'it is nearly' "$NIGHTSMITH_PROMPT_FILE"; then {FIX}; else echo nearly > value; rm old; fi
        echo "said in $NIGHTSMITH_ITERATION""#
    );
    let services =
        json!({"db": {"start": format!("{inside} && touch up"), "stop": "rm up"}}).to_string();
    let validate =
        format!("{inside} && test -e ready -a -e up && echo \"it is $(cat value)\" && {TEST}");
    let setup = format!("setup={inside} && touch ready");
    let done = world
        .do_task(&agent, &["--validate", &validate, "--param", &setup, "--services", &services])
        .succeeds()
        .json();

    assert_has(
        &done,
        &json!({ "verdict": "proven", "iterations": 2, "cost_usd": 0.5, "answer": "said in 2" }),
    );
    assert_eq!(world.files_on_branch("t"), [".gitignore", "value"]);
    assert_eq!(world.first_parents("nightsmith/t", "%h").len(), 4);
    assert_eq!(world.git(&["status", "--porcelain"]), "");
    world.assert_nothing_is_left();
    world.run(&["receipt", "t", "--check"]).succeeds();
    world.commit(&[("later", "")]);
    world.run(&["merge", "t"]).succeeds();
    assert_eq!(world.git(&["show", "main:value"]), "fixed");
    world.assert_nothing_is_left();
}

fn a_cancel_stops_every_process_without_losing_work(world: &Sandboxed) {
    // The agent gets SIGINT before it is killed, so it can still report its cost.
    let agent =
        format!("last() {{ {SPEND}; exit; }}; trap last INT; touch half; {} & {WAIT}", world.stray);
    world.submit("t", &agent, &[]);
    let engine = world.start(&["run", "--until-idle"]);
    world.await_agent();
    world.run(&["cancel", "t"]).succeeds();
    engine.finish();

    assert_has(&world.show("t"), &json!({ "status": "canceled", "cost_usd": 0.25 }));
    assert_eq!(world.files_on_branch("t"), ["half", "value"]);
    world.assert_nothing_is_left();
}

fn a_timeout_stops_every_process_without_failing_the_task(world: &Sandboxed) {
    world.configure_with("", "taskDefaults: {timeoutMinutes: 0.15}");
    let done =
        world.do_task(&format!("trap '' INT TERM; {}", stuck_agent(world)), &[]).succeeds().json();
    assert_has(&done, &json!({ "verdict": "proven", "iterations": 2, "cost_usd": 0.25 }));
    assert_contains(&world.events("agent_finished")[0], "timed_out");
    world.assert_nothing_is_left();
}

/// Starts a task, then kills the engine and each process whose command line contains one of
/// `victims`.
fn crash(world: &Sandboxed, victims: &[&str]) {
    world.submit("t", &stuck_agent(world), &["--iterations=1"]);
    let engine = world.start(&["run"]);
    world.await_agent();
    engine.kill();
    world.crash(victims);
}

/// Runs the engine again, and asserts that the task finishes with its earlier work and cost.
fn assert_recovers(world: &Sandboxed) {
    world.run(&["run", "--until-idle"]).succeeds();
    assert_has(&world.show("t"), &json!({ "verdict": "proven", "cost_usd": 0.25 }));
    assert_eq!(world.files_on_branch("t"), ["half", "value"]);
    world.assert_nothing_is_left();
}

fn a_killed_runner_loses_nothing(world: &Sandboxed) {
    crash(world, &["__runner"]);
    wait_for("the supervisor to stop the agent", || world.strays().is_empty());
    assert_recovers(world);
}

fn a_runner_killed_with_its_supervisor_loses_nothing(world: &Sandboxed) {
    crash(world, &["__runner", "__supervisor"]);
    assert_recovers(world);
}

fn cleanup_stops_the_processes_that_a_crash_left(world: &Sandboxed) {
    crash(world, &["__runner", "__supervisor"]);
    world.run(&["workers", "--cleanup"]).succeeds();
    world.assert_nothing_is_left();
    assert_has(&world.json(&["cancel", "t"]), &json!({ "cost_usd": 0.25 }));
    assert_eq!(world.files_on_branch("t"), ["half", "value"]);
}
